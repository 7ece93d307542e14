"""The part of `schema` that holds the stages of the published methods."""

import numpy as np

from saddlecut.density.decision_graph import DecisionGraph
from saddlecut.density.knn_lists import KnnLists
from saddlecut.nn.config import Architecture
from saddlecut.persistence import invariants
from saddlecut.persistence.fields import (
    BOOLEAN,
    FINITE,
    NON_NEGATIVE,
    POSITIVE,
    Array,
    Integer,
    ListOf,
    Nested,
    Record,
    Size,
    Value,
)
from saddlecut.persistence.index_records import (
    COORDINATE_BOUNDS,
    DENSE_INDEXES,
)
from saddlecut.persistence.input_records import (
    FEATURE_TRANSFORM,
    ROW_HASHES,
    WEIGHTED_POINTS,
)
from saddlecut.preprocessing.min_max_pca import MinMaxPCA
from saddlecut.preprocessing.unprojected import UnprojectedPointSet

UNPROJECTED_POINT_SET = Record(
    "unprojected_point_set",
    UnprojectedPointSet,
    WEIGHTED_POINTS,
    ROW_HASHES,
    index=Nested(DENSE_INDEXES),
    points=Array("float64", "n_points, n_coordinates", COORDINATE_BOUNDS),
)
MIN_MAX_PCA = Record(
    "min_max_pca",
    MinMaxPCA,
    offset=Array("float64", "n_features", FINITE),
    scale=Array("float64", "n_features", POSITIVE),
    basis=Array("float64", "n_features, n_coordinates", (-2, 2), keep_order=True, optional=True),
)
DECISION_GRAPH = Record(
    "decision_graph",
    DecisionGraph,
    rho=Array("float64", "n_points"),
    delta=Array("float64", "n_points"),
    log_gamma=Array("float64", "n_points"),
    parent=Array("int32", "n_points", index="n_points", padded=True),
    order=Array("int64", "n_points", index="n_points", onto=True),
)
KNN_LISTS = Record(
    "knn_lists",
    KnnLists,
    indices=Array("int32", "n_vertices, n_neighbors", index="n_vertices"),
    distances=Array("float64", "n_vertices, n_neighbors", NON_NEGATIVE),
    point_of_vertex=Array("int32 | int64", "n_vertices", index="n_points", onto=True),
)
ARCHITECTURE = Record(
    "architecture",
    Architecture,
    n_inputs=Size("n_coordinates"),
    hidden=ListOf(Integer(1), tuple),
    n_outputs=Integer(1),
    published=BOOLEAN,
    n_landmarks=Integer(),
    softmax=BOOLEAN,
)
NETWORK = Record(
    "network",
    "saddlecut.nn.network:NetworkWeights",
    extra="torch",
    check=invariants.check_network,
    architecture=Nested(ARCHITECTURE),
    arrays=ListOf(Value(np.ndarray)),
)
INFERENCE_STAGE = Record(
    "inference_stage",
    "saddlecut.nn.model:InferenceStage",
    extra="torch",
    feature_transform=Nested(FEATURE_TRANSFORM),
    network=Nested(NETWORK),
)
CLUSTER_ASSIGNMENT = Record(
    "cluster_assignment",
    "saddlecut.nn.assignment:ClusterAssignment",
    extra="torch",
    orthonormalization=Array("float64", "n_clusters, n_clusters", keep_order=True),
    centers=Array("float64", "n_clusters, n_clusters"),
)
SPECTRAL_NET_MODEL = Record(
    "spectral_net_model",
    "saddlecut.nn.model:SpectralNetModel",
    extra="torch",
    check=invariants.check_spectral_net_model,
    stages=ListOf(Nested(INFERENCE_STAGE), own_sizes=True),
    assignment=Nested(CLUSTER_ASSIGNMENT),
)
