"""How the command read the file that a model was fitted on, so that `saddlecut predict` reads new files alike."""

from typing import NamedTuple

from saddlecut.preprocessing.text.embedders import Embedder


class InputFormat(NamedTuple):
    """The reading options and the text embedder of a fit, stored as `columns_.input_format_`. None means unused."""

    decimal_mark: str | None = None
    missing_markers: tuple[str, ...] = ()
    array_name: str | None = None
    cofactor: float | None = None
    text_column: str | None = None
    embedder: Embedder | None = None
