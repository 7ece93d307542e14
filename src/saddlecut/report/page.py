"""The `Report` class, and the rendering of its HTML template."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bokeh.resources import Resources
from jinja2 import Environment, PackageLoader, StrictUndefined

from saddlecut.utils.atomic import write_atomically
from saddlecut.utils.formatting import format_count


@dataclass(frozen=True)
class Report:
    """An HTML page that needs no other file and no network access. A notebook displays it.

    Attributes
    ----------
    html : str
        The source of the page.
    """

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page atomically.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced only after the new one is complete.
        """
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # The iframe isolates the page's styles and scripts from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts allow-downloads" '
            'title="Cluster report" style="width: 100%; height: 820px; border: 0"></iframe>'
        )


def render_page(**context: Any) -> Report:
    """Render the template with `context`. The template escapes all text, and the script inserts only text nodes."""
    environment = Environment(loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined)
    environment.globals["format_count"] = format_count
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    bokeh_scripts = Resources(mode="inline", components=["bokeh", "bokeh-api"], log_level="warn").js_raw
    page = environment.get_template("page.html").render(bokeh_scripts=bokeh_scripts, **context)
    return Report(page.encode(errors="replace").decode())  # a file name in the title can hold lone surrogates
