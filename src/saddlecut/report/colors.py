"""Assign cluster colors that stay stable between adjacent slider levels."""

import colorsys
import itertools

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Ints

# Gray is reserved for noise.
PALETTE = [
    "#3b6fc4",
    "#f08c28",
    "#2f9e63",
    "#d8434e",
    "#8d62c9",
    "#22b0c4",
    "#e377b8",
    "#b5b023",
    "#94603e",
    "#1d3f7a",
    "#8ccf6b",
    "#f2c230",
    "#8f1f52",
    "#8fb8f0",
    "#11685f",
    "#f5a3a0",
    "#5a2d91",
    "#b84a10",
    "#7fd8c0",
    "#c9a8ec",
]
_GOLDEN_RATIO_CONJUGATE = 0.6180339887
_LIGHTNESS_CYCLE = (0.38, 0.52, 0.66)
_SATURATION = 0.62


def assign_level_colors(level_labels: list[Ints], cluster_counts: list[int], fitted_index: int) -> list[list[str]]:
    """Return a hex color for each cluster of each level.

    The level at `fitted_index` takes the palette in order. Every other level inherits from the adjacent level that is
    nearer to it.
    """
    color_indices = {fitted_index: np.arange(cluster_counts[fitted_index])}
    coarser = [(level, level + 1) for level in reversed(range(fitted_index))]
    finer = [(level, level - 1) for level in range(fitted_index + 1, len(level_labels))]
    for level, source in coarser + finer:
        color_indices[level] = _inherit_color_indices(
            level_labels[source], color_indices[source], level_labels[level], cluster_counts[level]
        )
    return [[_get_color(index) for index in color_indices[level].tolist()] for level in range(len(level_labels))]


def _inherit_color_indices(source_labels: Ints, source_indices: Ints, labels: Ints, n_clusters: int) -> Ints:
    """Match clusters greedily by overlap. An unmatched cluster takes the lowest unused color index."""
    is_clustered = (source_labels >= 0) & (labels >= 0)
    pairs = (source_labels[is_clustered], labels[is_clustered])
    overlaps = sp.coo_array((np.ones(is_clustered.sum()), pairs), shape=(len(source_indices), n_clusters))
    overlaps.sum_duplicates()
    color_indices = np.full(n_clusters, -1)
    used_indices = set()
    for pair in np.argsort(-overlaps.data, kind="stable"):
        color_index = source_indices[overlaps.row[pair]]
        cluster = overlaps.col[pair]
        if color_indices[cluster] < 0 and color_index not in used_indices:
            color_indices[cluster] = color_index
            used_indices.add(color_index)
    unused_indices = (index for index in itertools.count() if index not in used_indices)
    color_indices[color_indices < 0] = list(itertools.islice(unused_indices, n_clusters - len(used_indices)))
    return color_indices


def _get_color(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    hue = index * _GOLDEN_RATIO_CONJUGATE % 1
    lightness = _LIGHTNESS_CYCLE[index % len(_LIGHTNESS_CYCLE)]
    channels = colorsys.hls_to_rgb(hue, lightness, _SATURATION)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
