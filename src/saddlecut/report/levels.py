"""The slider's levels: the labels of all rows at several numbers of clusters."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from saddlecut.report.graph import ReportGraph
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

# Each level costs several percent of a fit, and together they are most of a large report's time.
_LEVEL_COUNT = 20
_LARGE_INPUT_LEVEL_COUNT = 3
_LARGE_INPUT_ROWS = 200_000


class Level(NamedTuple):
    """One clustering of all rows."""

    labels: Ints  # shape (n_samples,); -1 for noise
    sizes: Ints  # shape (n_clusters,)
    peak_rows: Ints  # shape (n_clusters,); the densest row of each cluster, or -1 for an empty cluster

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    @property
    def noise_count(self) -> int:
        return len(self.labels) - int(self.sizes.sum())


def compute_levels(model: Any, graph: ReportGraph) -> tuple[list[Level], int]:
    """Return the levels by increasing number of clusters, and the index of the fitted level."""
    peak_rows = getattr(model, "exemplars_", getattr(model, "centers_", None))
    fitted_level = _build_level(model.labels_, peak_rows, graph)
    fitted_count = fitted_level.n_clusters
    candidate_counts = getattr(model, "candidate_counts_", [])
    counts = select_slider_counts(fitted_count, candidate_counts, graph.max_clusters, len(fitted_level.labels))
    counts.remove(fitted_count)
    levels = [fitted_level, *_cut_levels(model, counts, graph)]
    levels.sort(key=lambda level: level.n_clusters)
    fitted_index = sum(level.n_clusters < fitted_count for level in levels)
    return levels, fitted_index


def select_slider_counts(fitted_count: int, candidate_counts: list[int], max_clusters: int, n_rows: int) -> list[int]:
    """Return `fitted_count`, `candidate_counts` and a geometric grid up to twice `fitted_count`, sorted.

    An input that is not large gets a finer grid, and `fitted_count` ± 1.
    """
    max_count = min(max(2 * fitted_count, 10), max_clusters)
    is_large = n_rows > _LARGE_INPUT_ROWS
    grid_size = _LARGE_INPUT_LEVEL_COUNT if is_large else _LEVEL_COUNT
    extra_counts = np.geomspace(2, max(max_count, 2), grid_size).round().astype(int).tolist()
    if not is_large:
        extra_counts += [fitted_count - 1, fitted_count + 1]
    extra_counts = [count for count in extra_counts if 1 < count <= max_count]
    return sorted({fitted_count, *candidate_counts, *extra_counts})


def _cut_levels(model: Any, counts: list[int], graph: ReportGraph) -> list[Level]:
    """Return a level for each of `counts`, or none if `model` cannot change its number of clusters without a refit."""
    if hasattr(model, "choose"):
        model_copy = deepcopy(model)  # `choose` mutates the model
        return [_build_level(model_copy.choose(count).labels_, model_copy.centers_, graph) for count in counts]
    if not hasattr(model, "cut"):
        return []

    def cut_level(index: int, _: int) -> Level | None:
        try:
            labels = model.cut(counts[index])
        except ValueError:  # min_cluster_size or known_labels excludes this count
            return None
        return _build_level(labels, None, graph)

    return [level for level in map_blocks(cut_level, len(counts), size=1) if level is not None]


def _build_level(labels: Ints, peak_rows: Ints | None, graph: ReportGraph) -> Level:
    labels = np.maximum(labels, -1).astype(np.int32)
    min_clusters = 0 if peak_rows is None else len(peak_rows)
    sizes = np.bincount(labels + 1, minlength=min_clusters + 1)[1:]
    if peak_rows is None:
        peak_rows = _find_densest_rows(labels, graph.log_density, len(sizes))
    return Level(labels, sizes, peak_rows)


def _find_densest_rows(labels: Ints, log_density: Floats, n_clusters: int) -> Ints:
    # The last entry of both arrays serves the label -1.
    max_log_density = np.full(n_clusters + 1, -np.inf)
    densest_rows = np.full(n_clusters + 1, -1)
    np.maximum.at(max_log_density, labels, log_density)
    rows = np.flatnonzero(log_density == max_log_density[labels])[::-1]  # reversed, so that the first tied row wins
    densest_rows[labels[rows]] = rows
    return densest_rows[:-1]
