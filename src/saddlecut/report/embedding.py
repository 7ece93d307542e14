"""Compute the 2-D coordinates of the drawn rows."""

from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.description.columns import convert_to_floats
from saddlecut.description.sample import Sample
from saddlecut.report.geography import unwrap_longitudes
from saddlecut.report.graph import ReportGraph
from saddlecut.report.graph_layout import compute_layout
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.formatting import format_cell, format_count

_MAX_RELATIVE_OFFSET = 5  # in ranges of the central 98%; a row beyond would compress all others into a dot
_MAX_COLUMNS_FOR_GEOGRAPHIC_MAP = 4
_MIN_WIDE_MAP_RATIO = 1.8
_MAX_AXIS_LABEL_LENGTH = 60


class Embedding2D(NamedTuple):
    """The coordinates of the drawn rows, and how to read them."""

    coordinates: Floats  # shape (n_rows, 2); NaN for a row that is omitted
    caption: str
    axis_labels: tuple[str | None, str | None] = (None, None)  # None hides an axis that has no meaning
    aspect_ratio: float | None = 1.0  # screen length of one x unit per y unit; None stretches both axes
    is_geographic: bool = False

    @property
    def is_wide(self) -> bool:
        """Whether this is a geographic map that needs the full width of the page, as a world map does."""
        if not self.is_geographic or self.aspect_ratio is None:
            return False
        width, height = np.nanmax(self.coordinates, axis=0) - np.nanmin(self.coordinates, axis=0)
        return bool(width * self.aspect_ratio > _MIN_WIDE_MAP_RATIO * height)


def compute_embedding(
    graph: ReportGraph, sample: Sample, labels: Ints, peak_indices: Ints, preferred: Embedding2D | None
) -> Embedding2D:
    """Return the first that applies of `preferred`, a geographic map, one or two columns, and a graph layout.

    `labels` are those of the sample, and the rows at `peak_indices` are never omitted as outliers.
    """
    embedding = preferred or _embed_by_location_columns(sample, labels) or _embed_by_columns(graph, sample)
    embedding = embedding or _embed_by_graph(graph, sample.rows)
    coordinates = _mask_outliers(embedding.coordinates, peak_indices)
    caption = embedding.caption
    if omitted_count := int(np.isnan(coordinates).any(axis=1).sum()):
        caption += f" The map omits {format_count(omitted_count, 'row')} with extreme or missing values."
    return embedding._replace(coordinates=coordinates, caption=caption)


def _embed_by_location_columns(sample: Sample, labels: Ints) -> Embedding2D | None:
    if not sample.coordinate_names or len(sample.clustered_columns) > _MAX_COLUMNS_FOR_GEOGRAPHIC_MAP:
        return None
    latitudes, longitudes = map(sample.get_numbers, sample.coordinate_names)
    return embed_by_location(latitudes, longitudes, labels)


def embed_by_location(latitudes: Floats, longitudes: Floats, labels: Ints) -> Embedding2D | None:
    """Return a geographic map with longitude on x, or None if no row has both coordinates."""
    is_located = np.isfinite(latitudes) & np.isfinite(longitudes)
    if not is_located.any():
        return None
    coordinates = np.full((len(labels), 2), np.nan)
    coordinates[is_located, 0] = unwrap_longitudes(longitudes[is_located], labels[is_located])
    coordinates[is_located, 1] = latitudes[is_located]
    aspect_ratio = max(float(np.cos(np.radians(np.median(latitudes[is_located])))), 0.2)
    caption = "Each row is drawn at its longitude and latitude."
    return Embedding2D(coordinates, caption, ("longitude", "latitude"), aspect_ratio, is_geographic=True)


def _embed_by_columns(graph: ReportGraph, sample: Sample) -> Embedding2D | None:
    """Draw the user's values if they correspond to the fitted columns and at most two of those vary."""
    dtypes = {column.name: column.cells.dtype for column in sample.clustered_columns}
    names = sample.matrix_names or [name for name, dtype in dtypes.items() if dtype.is_numeric() or dtype == pl.Boolean]
    # Under metric="mixed", X holds encoded rows, which have other columns.
    n_fitted_columns = len(dtypes) + len(sample.matrix_names) if graph.metric == "mixed" else graph.X.shape[1]
    if graph.metric == "precomputed" or n_fitted_columns != len(names):
        return None
    fitted = None if graph.metric == "mixed" else graph.X[sample.rows]
    varying = np.arange(len(names)) if fitted is None else np.flatnonzero((fitted[1:] != fitted[:-1]).sum(axis=0))
    if len(varying) > 2:
        return None
    varying = varying if len(varying) else np.array([0])
    values = np.column_stack([convert_to_floats(sample.get_column(names[index]).cells) for index in varying])
    if np.isnan(values).any():
        return None
    axis_labels = [format_cell(names[index], _MAX_AXIS_LABEL_LENGTH) for index in varying]
    if len(varying) == 1:
        coordinates = np.c_[values, _jitter_by_density(values[:, 0])]
        caption = "Each row is drawn at its value. The height shows how many rows have similar values."
        return Embedding2D(coordinates, caption, (axis_labels[0], None), aspect_ratio=None)
    is_unscaled = fitted is not None and np.allclose(values, sp.csr_array(fitted[:, varying]).toarray())
    caption = "Each row is drawn at its two values."
    return Embedding2D(values, caption, (axis_labels[0], axis_labels[1]), 1.0 if is_unscaled else None)


def _jitter_by_density(values: Floats) -> Floats:
    """Return a random height for each of `values`, up to the height of their histogram."""
    halves = values / 2  # so that no range overflows
    low, high = np.quantile(halves, [0.001, 0.999], method="nearest")
    edges = np.linspace(low, high, int(len(values) ** 0.4) + 2)
    counts = np.bincount(np.searchsorted(edges[1:-1], halves), minlength=len(edges) - 1)
    heights = np.interp(halves, edges[:-1] + np.diff(edges) / 2, counts)
    return np.asarray(heights * np.random.default_rng(0).random(len(values)))


def _embed_by_graph(graph: ReportGraph, rows: Ints) -> Embedding2D:
    points = graph.point_of_row[rows]
    is_fitted = points >= 0
    vertices, vertex_of_row = np.unique(points[is_fitted], return_inverse=True)
    coordinates = np.full((len(rows), 2), np.nan)
    coordinates[is_fitted] = compute_layout(graph.neighbors, vertices, graph.points)[vertex_of_row]
    return Embedding2D(coordinates, "Similar rows are drawn close together. Directions and gap widths have no meaning.")


def _mask_outliers(coordinates: Floats, peak_indices: Ints) -> Floats:
    """Replace by NaN the rows that are far outside the range of the central 98% and the peaks."""
    scaled = coordinates / (4 * _MAX_RELATIVE_OFFSET)  # so that no product overflows
    reference = np.r_[np.nanquantile(scaled, [0.01, 0.99], axis=0, method="nearest"), scaled[peak_indices]]
    low = np.nanmin(reference, axis=0)
    high = np.nanmax(reference, axis=0)
    is_outlier = (np.abs(scaled - (low + high) / 2) > _MAX_RELATIVE_OFFSET * (high - low)) & (high > low)
    return np.where(is_outlier.any(axis=1, keepdims=True), np.nan, coordinates)
