"""Spread known labels over a graph by an absorbing random walk."""

from functools import singledispatch

import numpy as np
import scipy.linalg

from saddlecut.neighbors.top_k import allocate_top_k, insert_candidate, unpack_keys
from saddlecut.refinement.propagation import MAX_MEMBERSHIPS, Memberships
from saddlecut.utils.arrays import EdgeArray, Floats, Ints
from saddlecut.utils.jit import kernel

# A walk ends without a label at this rate per step, so that near labels count more than many distant ones.
TERMINATION_RATE = 0.02
# The absorption weight of a labeled point, in mean degrees.
SEED_WEIGHT = 2.0
_MIN_PROBABILITY = 1e-3


def compute_absorption_probabilities(adjacency: Floats, sizes: Floats, label_counts: Floats) -> Memberships:
    """Return the labels at which a random walk from each vertex of a small, dense graph most probably ends.

    Vertex v has `sizes[v]` points, of which `label_counts[v, c]` have the label c.
    """
    volumes = np.maximum(adjacency.sum(axis=1), np.finfo(float).tiny)
    absorption_weights = SEED_WEIGHT * (volumes / sizes)[:, None] * label_counts
    laplacian = np.diag((1 + TERMINATION_RATE) * volumes + absorption_weights.sum(axis=1)) - adjacency
    scores = np.maximum(scipy.linalg.cho_solve(scipy.linalg.cho_factor(laplacian), absorption_weights), 1e-300)
    scores /= np.sqrt(sizes @ scores)  # otherwise a label at the center of the data would dominate
    top_labels = np.argsort(-scores, axis=1, kind="stable")[:, :MAX_MEMBERSHIPS]
    probabilities = np.take_along_axis(scores, top_labels, axis=1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    is_kept = probabilities > _MIN_PROBABILITY
    memberships = Memberships.from_labels(top_labels[:, 0])
    memberships.clusters[:, : top_labels.shape[1]] = np.where(is_kept, top_labels, -1)
    memberships.probabilities[:, : top_labels.shape[1]] = np.where(is_kept, probabilities, 0)
    return memberships


@singledispatch
def add_reverse_edges(indices: EdgeArray, weights: EdgeArray) -> tuple[EdgeArray, EdgeArray]:
    """Return the lists of k neighbors, each followed by the k incoming edges of the highest weight."""
    return append_key_edges(indices, weights, find_reverse_keys(indices, weights, len(indices)))


def find_reverse_keys(indices: Ints, weights: Floats, n_points: int) -> Ints:
    """Return the top-k keys of the incoming edges of each of `n_points`, by inverse weight."""
    keys = allocate_top_k(n_points, indices.shape[1])
    _insert_reverse_edges(indices, weights, keys)
    return keys[:, : indices.shape[1]]


def append_key_edges(indices: Ints, weights: Floats, keys: Ints) -> tuple[Ints, Floats]:
    """Return the neighbor lists, each followed by the edges in its `keys`."""
    sources, inverse_weights = unpack_keys(keys, indices.shape[1])
    return np.hstack([indices, sources]), np.hstack([weights, 1 / inverse_weights])


@kernel
def _insert_reverse_edges(indices: Ints, weights: Floats, keys: Ints) -> None:
    for i in range(len(indices)):
        for slot in range(indices.shape[1]):
            if indices[i, slot] >= 0:
                insert_candidate(keys, indices[i, slot], np.float32(1 / weights[i, slot]), i)
