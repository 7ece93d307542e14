"""The part of `schema` that holds SaddleCut's hyperparameters and stages."""

import numpy as np

from saddlecut.density.outliers import ClusterDensityStats
from saddlecut.graph.affinity import AffinityParams, LocalStatistics
from saddlecut.graph.isolation import Isolation
from saddlecut.graph.neighbor_graph import GraphParams, NeighborGraph
from saddlecut.graph.queries import QueryEdges
from saddlecut.hierarchy.agglomeration_state import LinkageParams
from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, HierarchyParams
from saddlecut.hierarchy.tree import MergeTree
from saddlecut.neighbors import Edges
from saddlecut.persistence import invariants
from saddlecut.persistence.fields import (
    BOOLEAN,
    NON_NEGATIVE,
    POSITIVE,
    UNIT_INTERVAL,
    Array,
    Choice,
    Float,
    Integer,
    ListOf,
    Nested,
    Record,
    Size,
)
from saddlecut.persistence.input_records import (
    FEATURE_POINT_SET,
    LABEL_CONSTRAINTS,
    PRECOMPUTED_POINT_SET,
    ROW_MAPS,
)
from saddlecut.persistence.table_records import ROW_CLASSIFIER, TABLE_MODEL, check_table_stages
from saddlecut.pipeline.background_removal import Background
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.refinement.consensus import PartitionMethod
from saddlecut.refinement.partition import Partition, RefinementParams
from saddlecut.refinement.propagation import MAX_MEMBERSHIPS, Memberships
from saddlecut.selection.level_selection import LevelSelection
from saddlecut.selection.sample import CoordinateSample
from saddlecut.selection.single_cluster import SingleClusterResult
from saddlecut.selection.tree_levels import LevelScores

# Within these bounds the merge scores are finite, which the kernels assume.
_EXPONENT = Float((-10, 10))
_FACTOR = Float((1e-6, 1e6))
_LOG_DENSITY = (-1e6, 1e6)

# ---- Hyperparameters

AFFINITY_PARAMS = Record(
    "affinity_params",
    AffinityParams,
    tail_weight=_EXPONENT,
    non_mutual_weight=_FACTOR,
    density_ratio_exponent=Float((0, 10)),
    shared_neighbor_exponent=_EXPONENT,
)
GRAPH_PARAMS = Record(
    "graph_params",
    GraphParams,
    dimension=_FACTOR,
    n_neighbors=Size("n_neighbors"),
    n_bandwidth_neighbors=Integer(1),
    n_density_neighbors=Integer(1),
    affinity=Nested(AFFINITY_PARAMS),
)
LINKAGE_PARAMS = Record(
    "linkage_params", LinkageParams, size_exponent=_EXPONENT, weak_link_bias=_FACTOR, size_product_exponent=_EXPONENT
)
HIERARCHY_PARAMS = Record(
    "hierarchy_params",
    HierarchyParams,
    n_parent_candidates=Integer(),
    max_log_density_step=Float(),
    density_exponent=_EXPONENT,
    min_points=Integer(),
    linkage=Nested(LINKAGE_PARAMS),
)
REFINEMENT_PARAMS = Record(
    "refinement_params", RefinementParams, balance_exponent=Float((0, 1)), uses_consensus=BOOLEAN
)

# ---- Stages

LOCAL_STATISTICS = Record(
    "local_statistics",
    LocalStatistics,
    bandwidth=Array("float32", "n_points", (5e-19, 2e18)),
    kth_distance=Array("float32", "n_points", NON_NEGATIVE),
    log_density=Array("float32", "n_points", _LOG_DENSITY),
)
NEIGHBOR_GRAPH = Record(
    "neighbor_graph",
    NeighborGraph,
    indices=Array("int32", "n_points, n_neighbors", index="n_points", padded=True),
    weights=Array("float32", "n_points, n_neighbors", UNIT_INTERVAL),
    statistics=Nested(LOCAL_STATISTICS),
    log_weights=Array("float32", "n_points", optional=True),
    params=Nested(GRAPH_PARAMS),
)
MERGE_TREE = Record(
    "merge_tree",
    MergeTree,
    check=invariants.check_merge_tree,
    children=Array("int32", "n_basins - 1, 2", index="2 * n_basins - 2", onto=True),
    cut_weight=Array("float64", "n_basins - 1", NON_NEGATIVE),
    linkage_score=Array("float64", "n_basins - 1", NON_NEGATIVE),
    size=Array("float64", "2 * n_basins - 1", POSITIVE),
    mass=Array("float64", "2 * n_basins - 1", POSITIVE),
    volume=Array("float64", "2 * n_basins - 1", POSITIVE),
    boundary_weight=Array("float64", "2 * n_basins - 1", NON_NEGATIVE),
)
EDGES = Record(
    "edges",
    Edges,
    sources=Array("int32", "n_connecting_edges", index="n_points"),
    targets=Array("int32", "n_connecting_edges", index="n_points"),
    distances=Array("float32", "n_connecting_edges", NON_NEGATIVE),
)
HIERARCHY = Record(
    "hierarchy",
    ClusterHierarchy,
    check=invariants.check_hierarchy,
    graph=Nested(NEIGHBOR_GRAPH),
    params=Nested(HIERARCHY_PARAMS),
    vertex_weights=Array("float64", "n_points", (1e-40, 1e40)),
    point_masses=Array("float64", "n_points", POSITIVE),
    min_cluster_size=Float(POSITIVE, optional=True),
    basin_of_point=Array("int32", "n_points", index="n_basins", onto=True),
    tree=Nested(MERGE_TREE),
    connecting_edges=Nested(EDGES),
    n_components=Integer(1),
    max_clusters=Size("n_levels"),
)
SAMPLE = Record(
    "sample",
    CoordinateSample,
    check=invariants.check_sample,
    points=Array("int32", "n_draws", index="n_points"),
    coordinates=Array("float32", "n_draws, _", (-1e16, 1e16)),
    is_embedding=BOOLEAN,
)
SINGLE_CLUSTER_RESULT = Record(
    "single_cluster_result", SingleClusterResult, is_single_cluster=BOOLEAN, relative_cut=Float()
)
LEVEL_SCORES = Record(
    "level_scores",
    LevelScores,
    values=Array("float64", "n_levels - 1"),
    single_cluster=Nested(SINGLE_CLUSTER_RESULT),
)
LEVEL_SELECTION = Record(
    "level_selection",
    LevelSelection,
    scores=Nested(LEVEL_SCORES),
    n_clusters=Size("n_clusters"),
    candidate_counts=ListOf(Integer(1, "n_points")),
)
MEMBERSHIPS = Record(
    "memberships",
    Memberships,
    check=invariants.check_memberships,
    clusters=Array("int32", f"n_points, {MAX_MEMBERSHIPS}", index="n_clusters", padded=True),
    probabilities=Array("float32", f"n_points, {MAX_MEMBERSHIPS}", (0, 1.001)),
)
DENSITY_STATS = Record(
    "density_stats",
    ClusterDensityStats,
    mode_index=Array("int64", "n_clusters", index="n_points"),
    median_log_density=Array("float32", "n_clusters"),
    noise_threshold=Array("float64", "n_clusters"),
)
PARTITION = Record(
    "partition",
    Partition,
    memberships=Nested(MEMBERSHIPS),
    log_density=Array("float32", "n_points"),
    is_noise=Array("bool", "n_points", optional=True),
    density_stats=Nested(DENSITY_STATS),
    label_map=Array("int32", "n_clusters", index="n_clusters", onto=True),
    confidence=Array("float64", "n_clusters", UNIT_INTERVAL),
    method=Choice({method.value: method for method in PartitionMethod}),
    n_gaussian_clusters=Integer(),
    classifier=Nested(ROW_CLASSIFIER, optional=True),
    log_isolation=Array("float32", "n_points", optional=True),
    typical_log_isolation=Array("float64", "n_clusters", optional=True),
)
QUERY_EDGES = Record(
    "query_edges",
    QueryEdges,
    check=invariants.check_query_edges,
    point_of_row=ROW_MAPS["point_of_row"],
    indices=Array("int32", "n_unmatched, n_neighbors", index="n_points", padded=True),
    weights=Array("float32", "n_unmatched, n_neighbors", UNIT_INTERVAL),
    log_density=Array("float32", "n_unmatched"),
    log_isolation=Array("float32", "n_unmatched", optional=True),
    codes=Array("uint8", "n_unmatched, n_variables", optional=True),
    outlier_factors=Array("float32", "n_rows", (1, np.inf), optional=True),
)
_RESIDUALS = Array("float32", "n_points", NON_NEGATIVE, optional=True)
ISOLATION = Record(
    "isolation",
    Isolation,
    residuals=_RESIDUALS,
    log_density=Array("float32", "n_points"),
    log_isolation=Array("float32", "n_points"),
)
BACKGROUND = Record(
    "background",
    Background,
    all_points=Nested((FEATURE_POINT_SET, PRECOMPUTED_POINT_SET)),
    all_residuals=_RESIDUALS,
    log_density=Float(),
)
# The points that include the background have their own index and transform.
_ALL_POINTS_SIZES = {
    name: f"{name}_with_background"
    for name in (
        "n_points",
        "n_keys",
        "n_coordinates",
        "n_kd_leaves",
        "n_cells",
        "n_upper_cells",
        "n_used_columns",
        "n_discrete_columns",
        "n_discrete_levels",
    )
}
STAGES = Record(
    "stages",
    FittedStages,
    check=check_table_stages,
    point_set=Nested((FEATURE_POINT_SET, PRECOMPUTED_POINT_SET)),
    constraints=Nested(LABEL_CONSTRAINTS, optional=True),
    hierarchy=Nested(HIERARCHY),
    sample=Nested(SAMPLE, optional=True),
    refinement_params=Nested(REFINEMENT_PARAMS),
    selection=Nested(LEVEL_SELECTION),
    partition=Nested(PARTITION),
    training_edges=Nested(QUERY_EDGES),
    table=Nested(TABLE_MODEL, optional=True),
    isolation=Nested(ISOLATION, optional=True),
    background=Nested(BACKGROUND, _ALL_POINTS_SIZES, optional=True),
)
