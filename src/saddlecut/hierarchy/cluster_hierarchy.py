"""The density basins of a neighbor graph and their merge tree. Nothing here depends on the number of clusters."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from saddlecut.density.basins import assign_basins, find_modes
from saddlecut.graph.affinity import compute_affinities
from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.hierarchy.agglomeration_state import LinkageParams
from saddlecut.hierarchy.contraction import Links, build_symmetric_graph, contract_graph, contract_neighbor_lists
from saddlecut.hierarchy.merging import PartialTree, finish_merging, start_merging
from saddlecut.hierarchy.tree import MergeTree, PointTree
from saddlecut.neighbors import Edges, NeighborIndex, Neighbors
from saddlecut.neighbors.connectivity import find_connecting_edges
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.indexing import take_rows

# In vertex weights, log densities are clipped to this distance from their mean, so that no sum overflows.
_MAX_LOG_DENSITY_DEVIATION = 35.0


class HierarchyParams(NamedTuple):
    """The hyperparameters of the basins and their tree."""

    n_parent_candidates: int  # see `assign_basins`
    max_log_density_step: float
    density_exponent: float  # a point's vertex weight is its density to the power density_exponent / 2
    min_points: int  # per cluster, if min_cluster_size is None
    linkage: LinkageParams


class ClusterHierarchy(NamedTuple):
    """A neighbor graph, its basins and the tree in which they merge."""

    graph: NeighborGraph
    params: HierarchyParams
    vertex_weights: Floats  # (n_points,): in the tree, an edge's weight is multiplied by those of both its ends
    point_masses: Floats  # (n_points,): the point weights if min_cluster_size is set, otherwise 1
    min_cluster_size: float | None
    basin_of_point: Ints  # (n_points,)
    tree: MergeTree  # its leaves are the basins
    connecting_edges: Edges  # between the components of the graph
    n_components: int
    max_clusters: int  # the highest level at which every cluster has `min_mass`

    @property
    def n_points(self) -> int:
        return len(self.basin_of_point)

    @property
    def min_mass(self) -> float:
        """The minimum sum of `point_masses` per cluster."""
        return self.params.min_points if self.min_cluster_size is None else self.min_cluster_size

    @property
    def basin_tree(self) -> PointTree:
        return PointTree(self.tree, self.basin_of_point)

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that describe the graph and the tree."""
        return {
            "dimension": self.graph.params.dimension,
            "neighbors": self.graph.params.n_neighbors,
            "pieces": self.n_components,
            "basins": self.tree.n_leaves,
            "min_cluster_size": self.min_mass,
        }


def build_hierarchy(
    index: NeighborIndex,
    point_weights: Floats,
    graph: NeighborGraph,
    params: HierarchyParams,
    min_cluster_size: float | None = None,
) -> ClusterHierarchy:
    """Find the density basins of `graph`, and merge them into one tree."""
    vertex_weights = _compute_vertex_weights(graph.statistics.log_density, params.density_exponent)
    point_masses = np.broadcast_to(1.0, len(point_weights)) if min_cluster_size is None else point_weights
    min_mass = params.min_points if min_cluster_size is None else min_cluster_size
    basin_of_point = _assign_graph_basins(graph, params)
    partial_tree = _start_merging_groups(graph, vertex_weights, point_masses, basin_of_point, min_mass, params.linkage)

    vertex_of_point = take_rows(partial_tree.contracted.vertex_of_leaf, basin_of_point)
    n_components, component_of_vertex = connected_components(partial_tree.contracted.graph, directed=False)
    connecting_edges = find_connecting_edges(index, take_rows(component_of_vertex, vertex_of_point))
    links = _contract_connecting_edges(connecting_edges, graph, vertex_weights, vertex_of_point)
    tree = finish_merging(partial_tree, links)
    return ClusterHierarchy(
        graph=graph,
        params=params,
        vertex_weights=vertex_weights,
        point_masses=point_masses,
        min_cluster_size=min_cluster_size,
        basin_of_point=basin_of_point,
        tree=tree,
        connecting_edges=connecting_edges,
        n_components=int(n_components),
        max_clusters=tree.find_max_clusters(min_mass),
    )


def merge_groups(hierarchy: ClusterHierarchy, groups: Ints, min_mass: float = 0) -> PointTree:
    """Return the tree whose leaves are the `groups` of points. Clusters below `min_mass` merge first."""
    graph = hierarchy.graph
    vertex_weights = hierarchy.vertex_weights
    min_mass = max(min_mass, hierarchy.min_mass)
    linkage = hierarchy.params.linkage
    partial_tree = _start_merging_groups(graph, vertex_weights, hierarchy.point_masses, groups, min_mass, linkage)
    vertex_of_point = take_rows(partial_tree.contracted.vertex_of_leaf, groups)
    links = _contract_connecting_edges(hierarchy.connecting_edges, graph, vertex_weights, vertex_of_point)
    return PointTree(finish_merging(partial_tree, links), groups)


def get_tree_with_min_leaves(hierarchy: ClusterHierarchy, n_leaves: int) -> PointTree:
    """Return the tree of the basins if there are at least `n_leaves`, and otherwise a tree of single points."""
    if n_leaves <= hierarchy.tree.n_leaves:
        return hierarchy.basin_tree
    return merge_groups(hierarchy, np.arange(hierarchy.n_points, dtype=np.int32))


def build_group_graph(hierarchy: ClusterHierarchy, groups: Ints) -> SparseMatrix:
    """Return the connected graph between `groups` of points, with their internal weights on its diagonal."""
    graph = hierarchy.graph
    links = _contract_connecting_edges(hierarchy.connecting_edges, graph, hierarchy.vertex_weights, groups)
    return contract_graph(graph.indices, graph.weights, hierarchy.vertex_weights, groups) + links


def _assign_graph_basins(graph: NeighborGraph, params: HierarchyParams) -> Ints:
    n_candidates = params.n_parent_candidates
    candidates = graph.indices[:, :n_candidates]  # on Dask, only these columns are fetched
    return assign_basins(candidates, graph.statistics.log_density, n_candidates, params.max_log_density_step)


def _compute_vertex_weights(log_density: Floats, density_exponent: float) -> Floats:
    deviations = log_density.astype(np.float64)
    deviations -= deviations.mean()
    return np.exp(density_exponent / 2 * np.clip(deviations, -_MAX_LOG_DENSITY_DEVIATION, _MAX_LOG_DENSITY_DEVIATION))


def _start_merging_groups(
    graph: NeighborGraph,
    vertex_weights: Floats,
    point_masses: Floats,
    groups: Ints,
    min_mass: float,
    params: LinkageParams,
) -> PartialTree:
    group_graph = contract_neighbor_lists(graph.indices, graph.weights, vertex_weights, groups)
    n_groups = group_graph.n_vertices
    sizes = np.bincount(groups, minlength=n_groups)
    masses = np.bincount(groups, point_masses, n_groups)
    return start_merging(group_graph, sizes, masses, min_mass, params)


def _contract_connecting_edges(
    edges: Edges, graph: NeighborGraph, vertex_weights: Floats, groups: Ints
) -> SparseMatrix:
    """Weight `edges` like those of `graph`, and return them as a symmetric graph between `groups`."""
    neighbors = Neighbors(edges.targets[:, None], edges.distances[:, None])
    source_statistics = graph.statistics.select_rows(edges.sources)
    affinities = compute_affinities(
        neighbors, source_statistics, graph.statistics, graph.indices, graph.params.affinity
    )
    weights = affinities[:, 0] * vertex_weights[edges.sources] * vertex_weights[edges.targets]
    # An edge is attached to the modes of its ends. An end may be an outlier whose own edges are all weaker.
    source_groups = groups[find_modes(edges.sources, graph.indices, graph.statistics.log_density)]
    target_groups = groups[find_modes(edges.targets, graph.indices, graph.statistics.log_density)]
    return build_symmetric_graph(Links(source_groups, target_groups, weights), int(groups.max()) + 1)
