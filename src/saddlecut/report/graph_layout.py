"""Force-directed 2-D layout of a neighbor graph by SGD with negative sampling, as in LargeVis and UMAP."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import kernel

_NEIGHBOR_COUNT = 15
_MAX_SOURCE_POINTS = 200_000  # points whose edges enter the contracted graph
_EDGE_SAMPLES_PER_VERTEX = 64
_EDGE_BATCH_COUNT = 16  # each epoch uses one batch of the sampled edges
_EPOCH_COUNT = 240
_NEGATIVE_SAMPLE_COUNT = 5
_SOFTENING = 0.1  # keeps the repulsion between coincident vertices finite
_REPULSION = 2.0
_CENTERING_RATE = 0.002  # keeps connected components from drifting apart
_SMOOTHING_ITERATIONS = 300


def compute_layout(neighbors: Ints, vertices: Ints, points: Floats | None) -> Floats:
    """Compute 2-D coordinates for a subset of the points. Cluster labels are not used.

    Parameters
    ----------
    neighbors : ndarray of shape (n_points, n_neighbors)
        Neighbor indices of all points, nearest first, padded with -1.
    vertices : ndarray of shape (n_vertices,)
        Indices of the points to lay out.
    points : ndarray of shape (n_points, n_features) or None
        Coordinates for the initialization, if the points have any.

    Returns
    -------
    ndarray of shape (n_vertices, 2)
    """
    rng = np.random.default_rng(0)
    transitions = contract_graph(neighbors[:, :_NEIGHBOR_COUNT], vertices)
    vertex_points = None if points is None else points[vertices]
    coordinates = _initialize_coordinates(transitions, vertex_points, rng)
    head_batches, tail_batches = _sample_edges(transitions, rng)
    # Each epoch takes a random window of one pool of negative samples; drawing new ones takes as long as the descent.
    max_batch_size = len(head_batches[0])
    sample_pool = rng.integers(len(vertices), size=(2 * max_batch_size, _NEGATIVE_SAMPLE_COUNT), dtype=np.int32)
    for epoch, offset in enumerate(rng.integers(max_batch_size + 1, size=_EPOCH_COUNT)):
        heads = head_batches[epoch % _EDGE_BATCH_COUNT]
        tails = tail_batches[epoch % _EDGE_BATCH_COUNT]
        learning_rate = 1 - epoch / _EPOCH_COUNT
        negative_samples = sample_pool[offset : offset + len(heads)]
        # Weak repulsion in the early epochs lets clusters form before they are spread out.
        repulsion = _REPULSION * min(0.1 + 2 * epoch / _EPOCH_COUNT, 1)
        run_sgd_epoch(coordinates, heads, tails, negative_samples, learning_rate, repulsion)
        coordinates *= 1 - _CENTERING_RATE * learning_rate
    return coordinates


def contract_graph(neighbors: Ints, vertices: Ints) -> SparseMatrix:
    """Contract every point into its nearest entry of `vertices`, and return the row-stochastic transition matrix.

    The row of a vertex without edges is empty.
    """
    vertex_of_point = _assign_points_to_vertices(neighbors, vertices)
    stride = -(-len(neighbors) // _MAX_SOURCE_POINTS)
    sources = np.union1d(vertices, np.arange(0, len(neighbors), stride))
    tails = vertex_of_point[neighbors[sources]]
    heads = np.broadcast_to(vertex_of_point[sources, None], tails.shape)
    weights = np.broadcast_to(1 / np.arange(2, neighbors.shape[1] + 2), tails.shape)
    is_edge = (heads >= 0) & (tails >= 0) & (heads != tails)
    graph = sp.csr_array((weights[is_edge], (heads[is_edge], tails[is_edge])), shape=(len(vertices), len(vertices)))
    graph.data /= np.repeat(graph.sum(axis=1), np.diff(graph.indptr))
    return graph


def _assign_points_to_vertices(neighbors: Ints, vertices: Ints) -> Ints:
    """Return the vertex that each point reaches in the fewest hops, or -1 if it reaches none."""
    vertex_of_point = np.full(len(neighbors) + 1, -1, np.int32)  # the last entry serves the padding index -1
    vertex_of_point[vertices] = np.arange(len(vertices))
    unassigned = np.flatnonzero(vertex_of_point[:-1] < 0)
    while len(unassigned):
        neighbor_vertices = vertex_of_point[neighbors[unassigned]]
        first_assigned = (neighbor_vertices >= 0).argmax(axis=1)
        assignments = neighbor_vertices[np.arange(len(unassigned)), first_assigned]
        if (assignments < 0).all():
            break
        vertex_of_point[unassigned] = assignments
        unassigned = unassigned[assignments < 0]
    return vertex_of_point


def _initialize_coordinates(transitions: SparseMatrix, points: Floats | None, rng: np.random.Generator) -> Floats:
    """Return two principal components of `points` or, without them, random coordinates smoothed over the graph."""
    coordinates = rng.normal(size=(transitions.shape[0], 2))
    if points is not None and min(points.shape) > 2:
        centered = points - np.median(points, axis=0).astype(np.float64)
        norms = np.linalg.norm(centered, axis=1, keepdims=True)
        max_norm = 2 * np.median(norms) or 1
        centered /= np.maximum(norms / max_norm, 1)  # so that no outlier determines a component
        coordinates = randomized_svd(centered, 2, random_state=0)[0]
    else:
        for _ in range(_SMOOTHING_ITERATIONS):
            coordinates = (coordinates + transitions @ coordinates) / 2
    coordinates -= coordinates.mean(axis=0)
    coordinates = 4 * coordinates / np.maximum(coordinates.std(axis=0), np.finfo(float).tiny)
    jitter = rng.normal(0, 0.01, coordinates.shape)
    return np.ascontiguousarray(np.clip(coordinates, -12, 12) + jitter)


def _sample_edges(transitions: SparseMatrix, rng: np.random.Generator) -> tuple[list[Ints], list[Ints]]:
    """Repeat each edge in proportion to its weight, and return shuffled batches of heads and of tails."""
    edges = transitions.tocoo()
    repeat_counts = (edges.data * _EDGE_SAMPLES_PER_VERTEX + rng.random(edges.nnz)).astype(int)
    sampled_edges = rng.permutation(np.repeat(np.arange(edges.nnz), repeat_counts))
    heads = edges.row[sampled_edges].astype(np.int32)
    tails = edges.col[sampled_edges].astype(np.int32)
    return np.array_split(heads, _EDGE_BATCH_COUNT), np.array_split(tails, _EDGE_BATCH_COUNT)


@kernel
def run_sgd_epoch(
    coordinates: Floats, heads: Ints, tails: Ints, negative_samples: Ints, learning_rate: float, repulsion: float
) -> None:
    """Update `coordinates` in place: attract the ends of each edge, and repel its head from its negative samples.

    The attraction descends log(1 + d²). `negative_samples` has shape (n_edges, n_negative_samples).
    """
    for edge in range(len(heads)):
        head = heads[edge]
        tail = tails[edge]
        x = coordinates[head, 0]
        y = coordinates[head, 1]
        dx = coordinates[tail, 0] - x
        dy = coordinates[tail, 1] - y
        attraction = learning_rate / (1 + dx * dx + dy * dy)
        step_x = attraction * dx
        step_y = attraction * dy
        coordinates[tail, 0] -= step_x
        coordinates[tail, 1] -= step_y
        for sample_index in range(negative_samples.shape[1]):
            other = negative_samples[edge, sample_index]
            dx = x - coordinates[other, 0]
            dy = y - coordinates[other, 1]
            squared_distance = dx * dx + dy * dy
            force = learning_rate * repulsion / ((_SOFTENING + squared_distance) * (1 + squared_distance))
            step_x += force * dx
            step_y += force * dy
        coordinates[head, 0] = x + step_x
        coordinates[head, 1] = y + step_y
