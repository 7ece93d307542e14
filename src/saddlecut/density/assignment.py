"""The label assignment steps of IDPCA and FKNN-DPC."""

import numpy as np

from saddlecut.density.best_first import propagate_best_first
from saddlecut.density.knn_lists import KnnLists
from saddlecut.neighbors import build_high_recall_index
from saddlecut.neighbors.distances import compute_pair_distances
from saddlecut.neighbors.ranked import find_nearest_of_lower_rank
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel

IDPCA_STAGES = ("core", "search", "statistical", "noise")


def assign_idpca_labels(
    point_set: UnprojectedPointSet, knn_lists: KnnLists, centers: Ints, core_radius: float
) -> tuple[Ints, Ints]:
    """Return each point's label, and the index in `IDPCA_STAGES` of the step that assigned it."""
    points = point_set.points
    groups = find_nearest_center(points, centers, points)
    groups[centers] = np.arange(len(centers))
    center_distances = compute_pair_distances(points, np.arange(len(points)), centers[groups, None])[:, 0]
    group_weights = np.bincount(groups, point_set.weights)
    mean_distances = np.bincount(groups, center_distances * point_set.weights) / group_weights

    # From here on the arrays have one entry per vertex of `knn_lists`.
    groups = groups[knn_lists.point_of_vertex]
    center_distances = center_distances[knn_lists.point_of_vertex]
    is_core = center_distances <= core_radius * mean_distances[groups]
    labels = np.where(is_core, groups, np.int32(-1))
    stages = (labels < 0).astype(np.int8)

    core_vertices = np.flatnonzero(is_core)
    core_vertices = core_vertices[np.argsort(center_distances[core_vertices], kind="stable")]
    _search_from_core(core_vertices, knn_lists.indices, labels)
    stages += labels < 0

    similarities = _compute_similarities(knn_lists, point_set.unit)
    propagate_best_first(labels, knn_lists.indices, similarities, np.ones(len(labels)))
    stages += labels < 0
    return _fill_unlabeled(point_set, labels), stages[: len(points)]


def assign_fknn_labels(point_set: UnprojectedPointSet, knn_lists: KnnLists, centers: Ints) -> Ints:
    """Return each point's label by the two assignment strategies of Xie et al. (2016)."""
    labels = np.full(len(knn_lists.indices), -1, np.int32)
    labels[centers] = np.arange(len(centers))
    kth_distances = knn_lists.distances[:, -1]
    is_outlier = kth_distances > kth_distances.mean()
    # A negative limit rejects every edge into an outlier.
    max_edge_lengths = np.where(is_outlier, -1.0, knn_lists.distances.mean(axis=1))
    _search_short_edges(centers.astype(np.int64), knn_lists.indices, knn_lists.distances, max_edge_lengths, labels)
    similarities = _compute_similarities(knn_lists, point_set.unit)
    propagate_best_first(labels, knn_lists.indices, similarities**2, similarities.sum(axis=1))
    return _fill_unlabeled(point_set, labels)


def find_nearest_center(points: Floats, centers: Ints, queries: Floats) -> Ints:
    """Return, for each query, the index in `centers` of the nearest of `points[centers]`."""
    index = build_high_recall_index(points[centers])
    return index.order[index.query(queries, 1).indices[:, 0]]


def _compute_similarities(knn_lists: KnnLists, unit: float) -> Floats:
    """Return 1 / (1 + d) with d in input units, multiplied by a constant that prevents overflow."""
    denominators = knn_lists.distances * min(unit, 1) + 1 / max(unit, 1)
    return np.reciprocal(denominators, out=denominators)


def _fill_unlabeled(point_set: UnprojectedPointSet, vertex_labels: Ints) -> Ints:
    """Return one label per point, replacing -1 by the label of the nearest labeled point."""
    labels = vertex_labels[: len(point_set)]
    is_unlabeled = labels < 0
    if not is_unlabeled.any():
        return labels
    nearest_labeled, _ = find_nearest_of_lower_rank(point_set.points, point_set.index, is_unlabeled)
    return np.where(is_unlabeled, labels[nearest_labeled], labels)


@kernel
def _search_from_core(core_vertices: Ints, indices: Ints, labels: Ints) -> None:
    """Extend `labels` breadth first from `core_vertices`, reading each neighbor list up to its first labeled entry."""
    queue = np.empty(len(labels), np.int64)
    head = 0
    tail = len(core_vertices)
    for i in range(tail):
        queue[i] = core_vertices[i]
    while head < tail:
        vertex = queue[head]
        head += 1
        for neighbor in indices[vertex]:
            if labels[neighbor] >= 0:
                break
            labels[neighbor] = labels[vertex]
            queue[tail] = neighbor
            tail += 1


@kernel
def _search_short_edges(
    centers: Ints, indices: Ints, distances: Floats, max_edge_lengths: Floats, labels: Ints
) -> None:
    """Extend `labels` breadth first from each center in turn.

    The search follows every edge of the center, and any other edge within `max_edge_lengths` of its target.
    """
    queue = np.empty(len(labels), np.int64)
    for center in centers:
        queue[0] = center
        head = 0
        tail = 1
        while head < tail:
            vertex = queue[head]
            head += 1
            for slot in range(indices.shape[1]):
                neighbor = indices[vertex, slot]
                if labels[neighbor] >= 0:
                    continue
                if vertex == center or distances[vertex, slot] <= max_edge_lengths[neighbor]:
                    labels[neighbor] = labels[vertex]
                    queue[tail] = neighbor
                    tail += 1
