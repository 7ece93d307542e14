"""Signals of how well each level of a merge tree divides the data. Higher is better for all of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.hierarchy.tree import MergeTree
from saddlecut.preprocessing.svd import compute_principal_components
from saddlecut.selection.sample import CoordinateSample, SampleGraph
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import sum_rows_by_label
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

_MAX_LEVEL = 400
_MIN_DRAWS_PER_CLUSTER = 6
_N_GAUSSIAN_COMPONENTS = 16
# From this silhouette of the best level, the groups are distinct enough that their sizes need no prior.
_DISTINCT_SILHOUETTE = 1 / 3
_LIKELIHOOD_SCALE = 5


class SignalWeights(NamedTuple):
    """The weight of each column of `compute_level_signals`."""

    conductance: float
    silhouette: float
    direction_silhouette: float
    balance: float
    likelihood: float

    @property
    def uses_coordinates(self) -> bool:
        return any(self[1:])


class TopSplits(NamedTuple):
    """The top of a merge tree. Node 0 is the root, and split s makes the nodes 2s + 1 and 2s + 2."""

    parents: Ints  # (n_splits,)
    leaf_of_draw: Ints  # (n_draws,): the node of each draw after all splits

    @classmethod
    def from_tree(cls, tree: MergeTree, leaves: Ints, n_clusters: int) -> "TopSplits":
        n_splits = n_clusters - 1
        nodes = np.zeros(len(tree.size), np.int64)
        nodes[tree.children[::-1][:n_splits].ravel()] = 1 + np.arange(2 * n_splits)
        cluster_of_draw = tree.cut_labels(n_clusters)[leaves]
        return cls(nodes[::-1][:n_splits].copy(), nodes[tree.find_roots(n_clusters)][cluster_of_draw])

    @property
    def n_nodes(self) -> int:
        return 2 * len(self.parents) + 1

    def sum_by_node(self, values: Floats) -> Floats:
        """Return the sum of the rows of `values` over the draws of each node."""
        return self.add_children(sum_rows_by_label(values, self.leaf_of_draw, self.n_nodes))

    def add_children(self, sums: Floats) -> Floats:
        """Complete per-node `sums` in place, given those of the leaves."""
        for split in range(len(self.parents) - 1, -1, -1):
            sums[self.parents[split]] = sums[2 * split + 1] + sums[2 * split + 2]
        return sums

    def sum_by_level(self, node_values: Floats) -> Floats:
        """Return the sum of `node_values` over the clusters of the levels 2, 3, …."""
        return node_values[0] + np.cumsum(node_values[1::2] + node_values[2::2] - node_values[self.parents])


def get_max_sampled_level(hierarchy: ClusterHierarchy, sample: CoordinateSample) -> int:
    """Return the finest level that `sample` can judge."""
    return min(hierarchy.max_clusters, _MAX_LEVEL, max(len(sample.points) // _MIN_DRAWS_PER_CLUSTER, 2))


def compute_level_signals(hierarchy: ClusterHierarchy, sample_graph: SampleGraph, conductance_scores: Floats) -> Floats:
    """Return the signals of the levels 2 to `get_max_sampled_level`, with one column per field of `SignalWeights`."""
    sample = sample_graph.sample
    max_level = get_max_sampled_level(hierarchy, sample)
    splits = TopSplits.from_tree(hierarchy.tree, hierarchy.basin_of_point[sample.points], max_level)
    coordinates = sample_graph.centered_coordinates

    fractions = splits.sum_by_node(np.ones((len(coordinates), 1), np.float32))[:, 0] / len(coordinates)
    log_evenness = splits.sum_by_level(entr(fractions)) - np.log(np.arange(2, max_level + 1))
    overlap = 1 - np.clip(compute_silhouettes(splits, coordinates).max() / _DISTINCT_SILHOUETTE, 0, 1)
    likelihoods = compute_likelihoods(splits, coordinates)
    return np.column_stack(
        [
            conductance_scores[: max_level - 1],
            compute_silhouettes(splits, sample_graph.smoothed_coordinates),
            compute_silhouettes(splits, sample_graph.smoothed_directions),
            overlap * log_evenness,
            # Real data is not Gaussian, so a large difference in likelihood is compressed.
            -np.log1p(_LIKELIHOOD_SCALE * (likelihoods.max() - likelihoods)),
        ]
    )


def compute_silhouettes(splits: TopSplits, coordinates: Floats) -> Floats:
    """Return each level's mean silhouette, by root mean squared distances to the members of a cluster."""
    coordinates = coordinates - coordinates.mean(axis=0)
    squared_norms = np.einsum("ij,ij->i", coordinates, coordinates)
    sums = splits.sum_by_node(np.column_stack([np.ones_like(squared_norms), squared_norms, coordinates]))
    counts = sums[:, 0]
    means = sums / np.maximum(counts, 1)[:, None]
    mean_squared_norms = np.where(counts > 0, means[:, 1], np.inf).astype(np.float32)
    centroids = np.ascontiguousarray(means[:, 2:].T, np.float32)
    node_parents = np.append(0, np.repeat(splits.parents, 2))

    def sum_block(start: int, stop: int) -> Floats:
        squared_distances = coordinates[start:stop] @ (-2 * centroids)
        squared_distances += mean_squared_norms
        squared_distances += squared_norms[start:stop, None]
        return _sum_silhouettes(squared_distances, splits.leaf_of_draw[start:stop], splits.parents, node_parents)

    return np.sum(map_blocks(sum_block, len(coordinates), size=512), axis=0) / len(coordinates)


@kernel
def _sum_silhouettes(squared_distances: Floats, leaf_of_draw: Ints, parents: Ints, node_parents: Ints) -> Floats:
    """Return the summed silhouette per level, given `squared_distances` of shape (n_draws, n_nodes)."""
    n_splits = len(parents)
    sums = np.zeros(n_splits)
    is_ancestor = np.zeros(len(node_parents), np.bool_)
    # The distance to each cluster of the current level but the draw's own, and infinity for the other nodes.
    other_distances = np.empty(len(node_parents), np.float32)
    for draw in range(len(leaf_of_draw)):
        is_ancestor[:] = False
        node = leaf_of_draw[draw]
        while node:
            is_ancestor[node] = True
            node = node_parents[node]
        own_node = 0
        nearest_node = 0
        other_distances[0] = np.inf
        silhouette = 0.0
        for split in range(n_splits):
            previous_nodes = (own_node, nearest_node)
            other_distances[parents[split]] = np.inf
            for child in range(2 * split + 1, 2 * split + 3):
                own_node = child if is_ancestor[child] else own_node
                other_distances[child] = np.inf if is_ancestor[child] else squared_distances[draw, child]
            first_candidate = 0 if nearest_node == parents[split] else 2 * split + 1
            for node in range(first_candidate, 2 * split + 3):
                nearest_node = node if other_distances[node] < other_distances[nearest_node] else nearest_node
            if (own_node, nearest_node) != previous_nodes:
                inside = np.sqrt(max(squared_distances[draw, own_node], 1e-30))
                outside = np.sqrt(max(other_distances[nearest_node], 1e-30))
                silhouette = (outside - inside) / max(inside, outside) if outside < np.inf else 0.0
            sums[split] += silhouette
    return sums


def compute_likelihoods(splits: TopSplits, coordinates: Floats) -> Floats:
    """Return each level's log likelihood per draw under one Gaussian per cluster, less the penalty of the BIC."""
    components = compute_principal_components(coordinates, _N_GAUSSIAN_COMPONENTS)
    n_draws, n_features = components.shape
    extended = np.column_stack([components, np.ones(n_draws)])
    moments = splits.add_children(_sum_outer_products(extended, splits.leaf_of_draw, splits.n_nodes))
    counts = np.maximum(moments[:, -1, -1], 1e-9)
    sums = moments[:, -1, :-1]
    scatter = moments[:, :-1, :-1] - sums[:, :, None] * sums[:, None, :] / counts[:, None, None]

    # Each covariance is shrunk to the pooled one of the finest level, so that the nodes' terms can be added.
    leaves = np.unique(splits.leaf_of_draw)
    pooled = scatter[leaves].sum(axis=0) / max(n_draws - len(leaves), 1)
    pooled += np.eye(n_features) * (0.01 * np.trace(pooled) / n_features + 1e-12 * np.trace(scatter[0]) + 1e-30)
    prior_count = n_features + 2
    covariances = (scatter + prior_count * pooled) / (counts + prior_count)[:, None, None]
    log_likelihoods = counts * (np.log(counts) - np.linalg.slogdet(covariances)[1] / 2)
    n_parameters = (n_features + 1) * (n_features + 2) / 2
    return splits.sum_by_level(log_likelihoods - n_parameters * np.log(n_draws) / 2) / n_draws


@kernel
def _sum_outer_products(rows: Floats, labels: Ints, n_labels: int) -> Floats:
    n_columns = rows.shape[1]
    sums = np.zeros((n_labels, n_columns, n_columns))
    for i in range(len(rows)):
        for first in range(n_columns):
            for second in range(n_columns):
                sums[labels[i], first, second] += rows[i, first] * rows[i, second]
    return sums
