"""Model format 2: the estimators' records. The `*_records` modules declare the records that these contain.

Every stored field has a dtype, a shape and a valid range; `fields` explains the notation. The record names and the
keywords are the stored names. They never change: after renaming an attribute, pass its new name as `attribute`. See
"Changing the schema" in docs/models.md.
"""

from saddlecut.persistence import invariants
from saddlecut.persistence.fields import (
    NON_NEGATIVE,
    POSITIVE,
    Array,
    Field,
    Float,
    Integer,
    ListOf,
    Nested,
    Record,
    Size,
    SparseArray,
    Value,
)
from saddlecut.persistence.index_records import BRUTE_FORCE_INDEX, COORDINATE_BOUNDS
from saddlecut.persistence.input_records import COLUMNS
from saddlecut.persistence.published_records import (
    DECISION_GRAPH,
    KNN_LISTS,
    MIN_MAX_PCA,
    SPECTRAL_NET_MODEL,
    UNPROJECTED_POINT_SET,
)
from saddlecut.persistence.stage_records import STAGES

FORMAT = 2

# Parameters are stored by their public names, and need no fields.
_ESTIMATOR: dict[str, Field] = {
    "n_features": Size("n_features", attribute="n_features_in_"),
    "feature_names": Array("object", "n_features", attribute="feature_names_in_", if_set=True),
    "columns": Nested(COLUMNS, attribute="columns_", optional=True, if_set=True),
}
_CLUSTERER = _ESTIMATOR | {
    "n_clusters": Size("n_clusters", attribute="n_clusters_"),
    "labels": Array("int64", "n_rows", index="n_clusters", padded=True, attribute="labels_"),
    "cluster_names": ListOf(Field(optional=True), attribute="cluster_names_", optional=True, if_set=True),
    "generated_names": ListOf(Value(str), attribute="generated_names_", if_set=True),
    "diagnostics": Value(dict, attribute="diagnostics_"),
}
_DENSITY_PEAKS = _CLUSTERER | {
    "decision_graph": Nested(DECISION_GRAPH, attribute="_decision_graph"),
    "centers": Array("int64", "n_clusters", index="n_rows", attribute="centers_"),
    "rho": Array("float64", "n_rows", attribute="rho_"),
    "delta": Array("float64", "n_rows", attribute="delta_"),
    "gamma": Array("float64", "n_rows", attribute="gamma_"),
    "dc": Float(attribute="dc_", optional=True),
}
_UNPROJECTED = {"n_coordinates": "n_features"}

SADDLE_CUT = Record(
    "SaddleCut",
    "saddlecut:SaddleCut",
    _CLUSTERER,
    check=invariants.check_cluster_ids,
    stages=Nested(STAGES, attribute="_stages"),
    probabilities=Array("float64", "n_rows", attribute="probabilities_"),
    outlier_scores=Array("float64", "n_rows", attribute="outlier_scores_"),
    candidate_counts=ListOf(Integer(1, "n_points"), attribute="candidate_counts_"),
    exemplars=Array("int64", "n_clusters", index="n_rows", attribute="exemplars_"),
    outlier_threshold=Float(attribute="outlier_threshold_"),
    cluster_ids=Array("int64", "n_clusters", NON_NEGATIVE, attribute="cluster_ids_"),
    cluster_changes=ListOf(Value(dict), attribute="cluster_changes_"),
    next_cluster_id=Integer(1, attribute="_next_cluster_id"),
)
DENSITY_PEAKS = Record(
    "DensityPeaks",
    "saddlecut:DensityPeaks",
    _DENSITY_PEAKS,
    check=invariants.check_density_peaks,
    point_set=Nested(UNPROJECTED_POINT_SET, attribute="_point_set"),
    min_max_pca=Nested(MIN_MAX_PCA, attribute="_min_max_pca", optional=True),
    knn_lists=Nested(KNN_LISTS, attribute="_knn_lists", optional=True),
    halo_cutoff=Float(POSITIVE, attribute="_halo_cutoff", optional=True),
)
IDPCA = Record(
    "IDPCA",
    "saddlecut:IDPCA",
    _DENSITY_PEAKS,
    point_set=Nested(UNPROJECTED_POINT_SET, _UNPROJECTED, attribute="_point_set"),
    knn_lists=Nested(KNN_LISTS, attribute="_knn_lists"),
    core_radius=Float(POSITIVE, attribute="_core_radius"),
    stage_indices=Array("int8", "n_points", index="4", attribute="_stage_indices"),
    r=Float(POSITIVE, attribute="r_"),
    r_scores=Value(dict, attribute="r_scores_"),
)
GRAPH_SPECTRAL = Record(
    "GraphSpectral",
    "saddlecut:GraphSpectral",
    _CLUSTERER,
    check=invariants.check_graph_spectral,
    point_set=Nested(UNPROJECTED_POINT_SET, _UNPROJECTED, attribute="_point_set", optional=True),
    graph=SparseArray("float64", "n_points, n_points", attribute="_graph"),
    embedding=Array("float64", "n_rows, _", attribute="embedding_"),
    eigenvalues=Array("float64", "_", attribute="eigenvalues_"),
)
PROTOTYPE_SPECTRAL = Record(
    "PrototypeSpectral",
    "saddlecut:PrototypeSpectral",
    _CLUSTERER,
    index=Nested(BRUTE_FORCE_INDEX, _UNPROJECTED, attribute="_index"),
    unit=Float(POSITIVE, attribute="_unit"),
    prototypes=Array("float64", "n_points, n_features", attribute="prototypes_"),
    prototype_labels=Array("int64", "n_points", index="n_clusters", attribute="prototype_labels_"),
    graph=SparseArray("float64", "n_points, n_points", attribute="affinity_matrix_"),
    embedding=Array("float64", "n_points, _", attribute="embedding_"),
    eigenvalues=Array("float64", "_", attribute="eigenvalues_"),
)
REDUCED_GRAPH = Record(
    "ReducedGraph",
    "saddlecut:ReducedGraph",
    _ESTIMATOR,
    point_set=Nested(UNPROJECTED_POINT_SET, _UNPROJECTED, attribute="_point_set"),
    graph=SparseArray("float64", "n_rows, n_rows", attribute="graph_"),
    output_graph=SparseArray("float64", "n_rows, n_rows", attribute="_output_graph"),
    points=Array("float64", "n_rows, n_features", COORDINATE_BOUNDS, attribute="_points"),
    unit=Float(POSITIVE, attribute="_unit"),
    point_sigma=Array("float64", "n_rows", attribute="_sigma"),
    reach=Array("float64", "n_rows", attribute="reach_"),
    sigma=Array("float64", "n_rows", attribute="sigma_"),
    threshold=Array("float64", "n_rows", attribute="threshold_"),
    distance_bins=Array("float64", "_", attribute="distance_bins_"),
    affinity_bins=Array("float64", "_", attribute="affinity_bins_"),
)
SPECTRAL_NET = Record(
    "SpectralNet",
    "saddlecut:SpectralNet",
    _CLUSTERER,
    model=Nested(SPECTRAL_NET_MODEL, attribute="_model"),
    cluster_centers=Array("float64", "n_clusters, n_clusters", attribute="cluster_centers_"),
    loss_curves=Value(dict, attribute="loss_curves_"),
)

ESTIMATORS = {
    record.name: record
    for record in (SADDLE_CUT, DENSITY_PEAKS, IDPCA, GRAPH_SPECTRAL, PROTOTYPE_SPECTRAL, REDUCED_GRAPH, SPECTRAL_NET)
}
# The sizes that cannot be 0.
NON_ZERO_SIZES = ("n_rows", "n_points", "n_features", "n_coordinates", "n_neighbors", "n_cells", "n_levels")
