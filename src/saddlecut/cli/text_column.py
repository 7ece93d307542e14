"""Embed a column of free text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.io.number_parsing import find_missing_cells
from saddlecut.io.table import Table, has_text_form
from saddlecut.preprocessing.text.embedders import Embedder, TfidfEmbedder, embed_texts
from saddlecut.utils.arrays import Bools, Matrix
from saddlecut.utils.formatting import format_count
from saddlecut.utils.threads import limit_threads


class EmbeddedColumn(NamedTuple):
    """The vectors of the rows that have usable text."""

    X: Matrix  # (n_embedded_rows, n_dimensions)
    is_embedded: Bools  # (table.n_rows,)
    embedder: Embedder
    notes: list[str]


def embed_text_column(
    table: Table, name: str, embedder: Embedder | str, missing_markers: Sequence[str], n_jobs: int | None
) -> EmbeddedColumn:
    """Embed the column `name` with a fitted `embedder`, or with a new one if it is a value of --embedding-model."""
    column = table.cells[name]
    if not has_text_form(column.dtype):
        raise ValueError(f"Column {name!r} of {table.display_name} has type {column.dtype}, not text.")
    is_embedded = (~find_missing_cells(column, missing_markers)).to_numpy(writable=True)
    texts = column.cast(pl.String).filter(is_embedded).to_list()
    if not texts:
        raise ValueError(f"Column {name!r} of {table.display_name} has no text. Select another with --text.")
    with limit_threads(n_jobs):
        embedder, X = embed_texts(embedder, texts)
    notes = [f"Embedded the text in column {name!r} with {embedder.name}."]
    if isinstance(embedder, TfidfEmbedder):
        has_known_word = np.diff(sp.csr_array(X).indptr) > 0
        if not has_known_word.any():
            raise ValueError(f"No text in column {name!r} of {table.display_name} has a word that the model knows.")
        if n_unknown := int(np.count_nonzero(~has_known_word)):
            notes.append(f"Treated {format_count(n_unknown, 'text')} with no word from the vocabulary as missing.")
            is_embedded[is_embedded] = has_known_word.copy()
            X = X[np.flatnonzero(has_known_word)]
    return EmbeddedColumn(X, is_embedded, embedder, notes)
