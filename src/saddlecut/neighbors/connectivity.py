"""The shortest edges that connect the components of a neighbor graph."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlecut.neighbors.base import Edges, NeighborIndex
from saddlecut.utils.arrays import Ints
from saddlecut.utils.indexing import take_rows


def find_connecting_edges(index: NeighborIndex, component_labels: Ints) -> Edges:
    """Connect the components by Borůvka's algorithm. `component_labels` holds 0, 1, … per point.

    Components without a known distance between them are connected at distance infinity.
    """
    edges_per_round = [Edges(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    while (n_components := component_labels.max() + 1) > 1:
        edges = index.find_outgoing_edges(component_labels)
        if not len(edges.sources):
            edges_per_round.append(_connect_to_largest_component(component_labels))
            break
        by_distance = np.argsort(edges.distances, kind="stable")
        _, first_per_component = np.unique(component_labels[edges.sources[by_distance]], return_index=True)
        shortest = by_distance[first_per_component]
        sources = component_labels[edges.sources[shortest]]
        targets = component_labels[edges.targets[shortest]]
        pair_keys = np.minimum(sources, targets) * np.int64(n_components) + np.maximum(sources, targets)
        _, first_per_pair = np.unique(pair_keys, return_index=True)
        selected = shortest[first_per_pair]
        edges_per_round.append(Edges(edges.sources[selected], edges.targets[selected], edges.distances[selected]))
        adjacency = sp.csr_array((np.ones(len(shortest)), (sources, targets)), shape=(n_components, n_components))
        _, merged_labels = connected_components(adjacency, directed=False)
        component_labels = take_rows(merged_labels, component_labels)
    return Edges(
        sources=np.concatenate([edges.sources for edges in edges_per_round]),
        targets=np.concatenate([edges.targets for edges in edges_per_round]),
        distances=np.concatenate([edges.distances for edges in edges_per_round]),
    )


def _connect_to_largest_component(component_labels: Ints) -> Edges:
    _, first_points, sizes = np.unique(component_labels, return_index=True, return_counts=True)
    sources = np.delete(first_points, sizes.argmax()).astype(np.int32)
    targets = np.full_like(sources, first_points[sizes.argmax()])
    return Edges(sources, targets, np.full(len(sources), np.inf, np.float32))
