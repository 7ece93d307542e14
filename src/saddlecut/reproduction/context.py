"""Data loading, repeated runs, tables and figures for the experiments."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from saddlecut.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class ExperimentContext:
    """The input and output directories, and the number of seeds for each randomized method."""

    data_directory: Path
    output_directory: Path
    n_runs: int

    def load_dataset(self, name: str) -> tuple[Floats, Ints]:
        """Return the rows and the first labeling of a data set such as "tables/iris"."""
        path = self.data_directory / f"{name}.npz"
        if not path.is_file():
            raise ValueError(f"{path} is missing. docs/reproduction.md lists the data sets and the directory layout.")
        with np.load(path) as arrays:
            if not {"X", "y"} <= set(arrays):
                raise ValueError(f"{path} must contain the rows as X and their labels as y.")
            return arrays["X"].astype(np.float64), np.atleast_2d(arrays["y"])[0]

    def score_runs(self, make_model: Callable[..., Any], X: Floats, y: Ints) -> Floats:
        """Return the ARI of `make_model(random_state=seed)` for each seed. `y` is used only for scoring."""
        predictions = (make_model(random_state=seed).fit_predict(X) for seed in range(self.n_runs))
        return np.array([adjusted_rand_score(y, labels) for labels in predictions])

    @contextmanager
    def create_figure(self, name: str, n_columns: int, n_rows: int = 1, **subplot_options: Any) -> Iterator[Any]:
        """Yield a grid of axes, then save the figure as `name`.png."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(min(3.3 * n_columns, 11), 2.7 * n_rows), layout="constrained")
        yield figure.subplots(n_rows, n_columns, **subplot_options)
        figure.savefig(self.output_directory / f"{name}.png", dpi=80)


def format_mean_std(values: Floats) -> str:
    """Return 'mean ± standard deviation'."""
    return f"{values.mean():.3f} ± {values.std():.3f}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    separator = ["---"] * len(header)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, separator, *rows])
