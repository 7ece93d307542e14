"""Best-first label propagation: repeatedly label the vertex with the highest score for any one label."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, kernel


def propagate_best_first(labels: Ints, indices: Ints, edge_weights: Floats, normalizer: Floats) -> None:
    """Replace each reachable -1 in `labels`. An edge adds its weight over `normalizer[v]` to a score of vertex v.

    As published, a vertex's initial scores come from the labeled vertices in its own row of `indices`, and later
    updates from the newly labeled vertices whose rows list it.
    """
    # A vertex-by-label table would not be linear in size, so each vertex has a linked list of (label, score) nodes.
    # The node pool is only reserved: its pages are touched as it fills.
    capacity = min(len(labels) * (int(labels.max()) + 1), 2 * indices.size)
    node_label = np.empty(capacity, np.int32)
    node_score = np.empty(capacity)
    next_node = np.empty(capacity, np.int64)
    _propagate_labels(labels, indices, edge_weights, normalizer, node_label, node_score, next_node)


@inline_kernel
def _has_priority(scores: Floats, vertex: int, other: int) -> bool:
    return scores[vertex] > scores[other] or (scores[vertex] == scores[other] and vertex < other)


@inline_kernel
def _sift_up(heap: Ints, slot_of_vertex: Ints, scores: Floats, vertex: int, slot: int) -> None:
    """Insert `vertex` at `slot` of the one-based max-heap, and move it up until the heap order holds."""
    while slot > 1 and _has_priority(scores, vertex, heap[slot >> 1]):
        heap[slot] = heap[slot >> 1]
        slot_of_vertex[heap[slot]] = slot
        slot >>= 1
    heap[slot] = vertex
    slot_of_vertex[vertex] = slot


@inline_kernel
def _pop_max(heap: Ints, slot_of_vertex: Ints, scores: Floats, heap_size: int) -> int:
    """Remove and return the root of the heap in slots 1 to `heap_size`."""
    root = heap[1]
    slot = 1
    while 2 * slot < heap_size:
        child = 2 * slot
        child += child + 1 < heap_size and _has_priority(scores, heap[child + 1], heap[child])
        heap[slot] = heap[child]
        slot_of_vertex[heap[child]] = slot
        slot = child
    _sift_up(heap, slot_of_vertex, scores, heap[heap_size], slot)
    return root


@kernel
def _propagate_labels(
    labels: Ints,
    indices: Ints,
    edge_weights: Floats,
    normalizer: Floats,
    node_label: Ints,
    node_score: Floats,
    next_node: Ints,
) -> None:
    n_vertices = len(labels)
    first_node = np.full(n_vertices, -1)
    n_nodes = 0
    best_score = np.zeros(n_vertices)
    best_label = np.zeros(n_vertices, np.int32)
    heap = np.zeros(n_vertices + 1, np.int32)
    slot_of_vertex = np.zeros(n_vertices, np.int32)  # 0 for a vertex that never entered the heap
    heap_size = 0
    # One loop serves both phases: the initial scoring of each unlabeled vertex, then labeling in heap order.
    n_initialized = 0
    while n_initialized < n_vertices or heap_size:
        is_initializing = n_initialized < n_vertices
        if is_initializing:
            vertex = n_initialized
            n_initialized += 1
            if labels[vertex] >= 0:
                continue
        else:
            vertex = _pop_max(heap, slot_of_vertex, best_score, heap_size)
            heap_size -= 1
            labels[vertex] = best_label[vertex]
        for column in range(indices.shape[1]):
            neighbor = indices[vertex, column]
            target = vertex if is_initializing else neighbor
            label = labels[neighbor] if is_initializing else labels[vertex]
            if label < 0 or labels[target] >= 0:
                continue
            node = first_node[target]
            while node >= 0 and node_label[node] != label:
                node = next_node[node]
            if node < 0:
                node = n_nodes
                n_nodes += 1
                node_label[node] = label
                node_score[node] = 0.0
                next_node[node] = first_node[target]
                first_node[target] = node
            node_score[node] += edge_weights[vertex, column] / normalizer[target]
            if node_score[node] > best_score[target]:
                best_score[target] = node_score[node]
                best_label[target] = label
                heap_size += slot_of_vertex[target] == 0
                _sift_up(heap, slot_of_vertex, best_score, target, slot_of_vertex[target] or heap_size)
