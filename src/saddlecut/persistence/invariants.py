"""The conditions between fields that the kernels rely on. Each check runs after all shapes and ranges have passed."""

from typing import Any

import numpy as np

from saddlecut.graph.queries import QueryEdges
from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.hierarchy.tree import MergeTree
from saddlecut.neighbors.ivf import InvertedLists
from saddlecut.neighbors.kd_tree import KDTree
from saddlecut.neighbors.kd_tree_search import LEAF_SIZE
from saddlecut.neighbors.metric import Metric
from saddlecut.persistence.fields import Scope
from saddlecut.preprocessing.dequantization import Dequantizer
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.refinement.propagation import Memberships
from saddlecut.selection.sample import CoordinateSample
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, kernel


def check_kd_tree(tree: KDTree, scope: Scope) -> None:
    """The leaves divide the points into runs of LEAF_SIZE, each of which the search reads whole."""
    n_points = scope.get_size("n_points")
    starts = np.arange(0, n_points, LEAF_SIZE)
    expected_ranges = np.c_[starts, np.minimum(starts + LEAF_SIZE, n_points)]
    leaf_ranges = tree.node_ranges[len(tree.node_ranges) // 2 :]
    scope.require(np.array_equal(np.sort(leaf_ranges, axis=0), expected_ranges), "has invalid leaves")
    sizes = leaf_ranges[:, 1] - leaf_ranges[:, 0]
    scope.require(((sizes > 0) & (sizes <= LEAF_SIZE)).all(), "has invalid leaves")
    scope.require((tree.node_ranges[:, 0] < n_points).all(), "has an empty node")
    scope.require(tree.columns.shape[1] == len(starts) * LEAF_SIZE, "is not padded to whole leaves")
    scope.require(np.isfinite(tree.columns[:, :n_points]).all(), "has a coordinate that is not finite")


def check_inverted_lists(inverted_lists: InvertedLists, scope: Scope) -> None:
    """The cells divide the points."""
    starts, stops = inverted_lists.cell_ranges[np.lexsort(inverted_lists.cell_ranges.T[::-1])].T
    is_partition = np.array_equal(np.r_[starts, scope.get_size("n_points")], np.r_[0, stops])
    scope.require(is_partition, "has cells that overlap or leave a gap")


def check_feature_transform(transform: FeatureTransform, scope: Scope) -> None:
    """The output has the number of coordinates that the index or the network reads."""
    if transform.metric in (Metric.MIXED, Metric.HAVERSINE):  # its input is computed from the columns
        n_inputs = 0 if transform.center is None else len(transform.center)
        _check_transform_widths(transform, n_inputs, scope.get_size("n_coordinates"), scope)
    elif "n_features" in scope.sizes:  # `check_spectral_net_model` covers a network stage with sparse input
        _check_transform_widths(transform, scope.get_size("n_features"), scope.get_size("n_coordinates"), scope)


def _check_transform_widths(transform: FeatureTransform, n_inputs: int, n_outputs: int, scope: Scope) -> None:
    scope.require(transform.center is None or len(transform.center) == n_inputs, "has a center of the wrong length")
    width = n_inputs
    if transform.used_columns is not None:
        scope.require(transform.used_columns.max(initial=0) < n_inputs, "uses a column that the input lacks")
        width = len(transform.used_columns)
    if transform.components is None:
        scope.require(width == n_outputs, f"transforms rows to {width} coordinates, not {n_outputs}")
    else:
        scope.require(transform.components.shape == (width, n_outputs), "has components of the wrong shape")


def check_precomputed_index(index: Any, scope: Scope) -> None:
    """A query has one distance per fitted row."""
    scope.bind_size("n_features", scope.get_size("n_rows"))


def check_label_constraints(constraints: LabelConstraints, scope: Scope) -> None:
    """The labeled points are sorted and unique, and determine `max_clusters`."""
    scope.require(len(constraints.points) and (np.diff(constraints.points) > 0).all(), "has unsorted points")
    n_unlabeled = scope.get_size("n_points") - len(constraints.points)
    scope.require(constraints.max_clusters == constraints.n_labels + n_unlabeled, "has a wrong max_clusters")


def check_merge_tree(tree: MergeTree, scope: Scope) -> None:
    """Children precede their parent, so the tree has no cycle."""
    parents = np.arange(tree.n_leaves, len(tree.size))
    scope.require((tree.children < parents[:, None]).all(), "merges a node before it exists")


def check_hierarchy(hierarchy: ClusterHierarchy, scope: Scope) -> None:
    """The graph is connected by edges of positive weight, which merging it again requires."""
    scope.require(hierarchy.max_clusters <= hierarchy.tree.n_leaves, "has more levels than basins")
    graph = hierarchy.graph
    edges = hierarchy.connecting_edges
    n_components = _count_components(graph.indices, graph.weights, edges.sources, edges.targets)
    scope.require(n_components >= 0, "has an edge of weight 0, or an edge after the padding")
    scope.require(n_components == 1, "has a disconnected graph")


def check_sample(sample: CoordinateSample, scope: Scope) -> None:
    """A graph can be built from the sample, and its classifiers apply to the points."""
    min_draws = min(scope.get_size("n_neighbors") + 1, scope.get_size("n_points"))
    scope.require(len(sample.points) >= min_draws and sample.coordinates.size, "is too small")
    if not sample.is_embedding:
        scope.require(sample.coordinates.shape[1] == scope.sizes.get("n_coordinates"), "has the wrong width")


def check_dequantizer(dequantizer: Dequantizer, scope: Scope) -> None:
    """Every column has a level."""
    scope.require(np.all(np.diff(dequantizer.indptr) > 0), "has a column without levels")


def check_memberships(memberships: Memberships, scope: Scope) -> None:
    """Every point has a cluster."""
    scope.require(memberships.labels.min() >= 0, "has a point without a cluster")


def check_query_edges(edges: QueryEdges, scope: Scope) -> None:
    """Exactly the unmatched rows have edges."""
    scope.bind_size("n_unmatched", int(np.count_nonzero(edges.point_of_row < 0)))


def check_cluster_ids(model: Any, scope: Scope) -> None:
    """The ids are distinct, and the next one is unused."""
    ids = model.cluster_ids_
    scope.require(len(np.unique(ids)) == len(ids) and np.all(ids < model._next_cluster_id), "reuses a cluster id")


def check_density_peaks(model: Any, scope: Scope) -> None:
    """Without PCA, the points have the columns of the input."""
    if model._min_max_pca is None or model._min_max_pca.basis is None:
        scope.bind_size("n_coordinates", scope.get_size("n_features"))


def check_graph_spectral(model: Any, scope: Scope) -> None:
    """`predict` uses the labels as column indices of a sparse matrix."""
    scope.require(model.labels_.min() >= 0, "has a row without a cluster")
    if model._point_set is None:
        scope.bind_size("n_points", scope.get_size("n_rows"))
        scope.bind_size("n_features", scope.get_size("n_rows"))


def check_network(network: Any, scope: Scope) -> None:
    """The arrays are numeric, and have the shapes that the architecture implies."""
    from saddlecut.nn.network import list_array_shapes

    scope.require(network.architecture.hidden, "has no hidden layer")
    has_dtypes = all(array.dtype in (np.float32, np.float64, np.int64) for array in network.arrays)
    has_shapes = [array.shape for array in network.arrays] == list_array_shapes(network.architecture)
    scope.require(has_dtypes and has_shapes, "has arrays that do not match its architecture")


def check_spectral_net_model(model: Any, scope: Scope) -> None:
    """Each stage reads the outputs of the one before, and the last has one output per cluster."""
    scope.require(model.stages, "has no network")
    widths = [scope.get_size("n_features")] + [stage.network.architecture.n_outputs for stage in model.stages]
    scope.bind_size("n_clusters", widths[-1])
    for stage, width in zip(model.stages, widths[:-1], strict=True):
        _check_transform_widths(stage.feature_transform, width, stage.network.architecture.n_inputs, scope)


@inline_kernel
def _unite(parent: Ints, first: int, second: int) -> bool:
    """Join two sets of a union-find structure, by Rem's algorithm. Return whether they were separate."""
    while parent[first] != parent[second]:
        if parent[first] < parent[second]:
            first, second = second, first
        next_node = parent[first]
        parent[first] = parent[second]
        if next_node == first:
            return True
        first = next_node
    return False


@kernel
def _count_components(indices: Ints, weights: Floats, sources: Ints, targets: Ints) -> int:
    """Count the components of a neighbor graph with the extra edges, or return -1 if a neighbor list is invalid."""
    parent = np.arange(len(indices))
    n_components = len(indices)
    for point in range(len(indices)):
        is_padding = False
        for slot in range(indices.shape[1]):
            if indices[point, slot] < 0:
                is_padding = True
            elif is_padding or weights[point, slot] == 0:
                return -1
            else:
                n_components -= _unite(parent, point, np.int64(indices[point, slot]))  # type: ignore[arg-type]
    for edge in range(len(sources)):
        n_components -= _unite(parent, np.int64(sources[edge]), np.int64(targets[edge]))  # type: ignore[arg-type]
    return n_components
