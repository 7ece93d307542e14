"""Convert a stored model of format 1, which held each object's attributes under their names, to the current format.

This module handles only stored names. The result is validated like any other file.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from saddlecut.persistence.codec import StoredRecord, require

# The constructor parameters of each estimator in format 1, apart from n_jobs.
_PEAK_PARAMETERS = "n_clusters centers min_rho min_delta dc dc_quantile n_neighbors verbose"
_PARAMETERS = {
    "SaddleCut": "n_clusters metric min_cluster_size noise device verbose",
    "DensityPeaks": f"{_PEAK_PARAMETERS} variant pca halo",
    "IDPCA": f"{_PEAK_PARAMETERS} r core_radius",
    "GraphSpectral": "n_clusters graph mu0 n_neighbors assign_labels random_state verbose",
    "PrototypeSpectral": "n_clusters n_prototypes prototypes similarity random_state verbose",
    "ReducedGraph": "connect",
    "SpectralNet": "n_clusters pairs n_neighbors mu0 training autoencoder metric hidden learning_rate max_steps "
    "random_state device verbose",
}


class _OldRecord:
    """The fields of a format 1 record. Reading a missing one reports a damaged file."""

    def __init__(self, stored: Any, *names: str) -> None:
        require(isinstance(stored, StoredRecord) and stored.name in names, f"expected a record among {names}")
        self.name = stored.name
        self.fields = stored.fields
        self._read_names: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        require(name in self.fields, f"the record {self.name} has no field {name}")
        self._read_names.add(name)
        return self.fields[name]

    def get_typed(self, name: str, expected_type: Any) -> Any:
        """Return a field that the migration itself computes with."""
        require(isinstance(self[name], expected_type), f"{self.name}.{name} has the wrong type")
        return self[name]

    def select(self, *unchanged_names: str, **old_names: str) -> dict[str, Any]:
        """Return the fields `unchanged_names`, and each of `old_names` under its keyword."""
        return {name: self[name] for name in unchanged_names} | {name: self[old] for name, old in old_names.items()}

    def get_unread_fields(self) -> dict[str, Any]:
        """Return the fields that were never read."""
        return {name: value for name, value in self.fields.items() if name not in self._read_names}


def migrate_model(stored: Any, format_number: int) -> Any:
    """Return the stored model in the current format."""
    return _migrate_estimator(_OldRecord(stored, *_PARAMETERS)) if format_number == 1 else stored


def _make_record(record_name: str, fields: dict[str, Any] | None = None, /, **more_fields: Any) -> StoredRecord:
    return StoredRecord(record_name, (fields or {}) | more_fields)


def _rename_record(stored: Any, old_name: str, new_name: str, /, *unchanged_names: str, **old_names: str) -> Any:
    """Migrate a record, or None, whose fields are only renamed."""
    return (
        None
        if stored is None
        else _make_record(new_name, _OldRecord(stored, old_name).select(*unchanged_names, **old_names))
    )


def _migrate_estimator(old: _OldRecord) -> StoredRecord:
    fields = {"parameters": old.select("n_jobs", *_PARAMETERS[old.name].split()), "n_features": old["n_features_in_"]}
    if old.name != "ReducedGraph":
        fields |= old.select(n_clusters="n_clusters_", labels="labels_", diagnostics="diagnostics_")
    if "feature_names_in_" in old.fields:
        fields["feature_names"] = old["feature_names_in_"]
    if old.fields.get("columns_") is not None:
        fields |= _migrate_columns(_OldRecord(old["columns_"], "columns"))
    fields |= _ESTIMATOR_MIGRATIONS[old.name](old)
    return _make_record(old.name, fields, attributes=old.get_unread_fields())


def _migrate_columns(old: _OldRecord) -> dict[str, Any]:
    scaling = _rename_record(old["scaling"], "scaling", "standardizer", "unit", mean="centre", std="spread")
    fields = {"columns": _make_record("columns", names=old["names"], standardize=scaling is not None, scaling=scaling)}
    if old["cluster_names"] is not None:
        fields["cluster_names"] = old["cluster_names"]
    return fields


# ---- Search indexes and point sets


def _migrate_index(stored: Any, metric: str = "euclidean") -> StoredRecord:
    """`metric` is that of the point set; format 1 stored only whether it was Manhattan."""
    old = _OldRecord(stored, "tree_index", "blocked_index", "cell_index", "listed_index")
    if old.name == "listed_index":
        return _make_record("sparse_manhattan_index", old.select("order", rows="items"))
    fields = {"order": old["order"], "metric": metric}
    if old.name == "tree_index":
        tree = _rename_record(old["tree"], "kd_tree", "kd_tree", "columns", node_ranges="spans", node_bounds="boxes")
        return _make_record("kd_tree_index", fields, tree=tree)
    if old.name == "blocked_index":
        return _make_record("brute_force_index", fields, points=old["points"])
    cells = _OldRecord(old["cells"], "cells")
    inverted_lists = _make_record(
        "inverted_lists",
        cells.select("recall", cell_ranges="spans", n_probes="n_visits"),
        centers=_migrate_index(cells["centres"], metric),
    )
    return _make_record("ivf_index", fields, points=old["points"], inverted_lists=inverted_lists)


def _migrate_transform(stored: Any, is_manhattan: bool = False) -> StoredRecord:
    old = _OldRecord(stored, "frame")
    metric = "cosine" if old.get_typed("cosine", bool) else "euclidean"
    fields = old.select("dtype", center="centre", scale="unit", used_columns="columns", components="basis")
    fields |= {"dequantizer": None, "normalizes_projection": False}
    return _make_record("feature_transform", fields, metric="manhattan" if is_manhattan else metric)


def _migrate_point_set(stored: Any) -> StoredRecord:
    old = _OldRecord(stored, "feature_space", "distance_space")
    index = _OldRecord(old["index"], "tree_index", "blocked_index", "cell_index", "listed_index")
    fields = old.select("point_of_row", "row_of_point", "weights", "unit")
    # These were class attributes unless the input set them.
    fields |= {name: old.fields.get(name, math.inf) for name in ("max_dimension", "max_neighbors")}
    if old.name == "distance_space":
        index_fields = old.select("point_of_row", "row_of_point", scale="unit")
        precomputed_index = _make_record("precomputed_index", index_fields, order=index["order"])
        return _make_record("precomputed_point_set", fields, metric="precomputed", index=precomputed_index)
    transform = _migrate_transform(old["frame"], index.name == "listed_index" or index.get_typed("manhattan", bool))
    metric = transform.fields["metric"]
    fields |= old.select("keys", "point_of_key")
    new_index = _migrate_index(old["index"], metric)
    return _make_record("feature_point_set", fields, metric=metric, index=new_index, feature_transform=transform)


def _migrate_unprojected_point_set(stored: Any) -> StoredRecord | None:
    if stored is None:
        return None
    old = _OldRecord(stored, "cloud")
    fields = old.select("points", "point_of_row", "row_of_point", "weights", "unit", "keys", "point_of_key")
    return _make_record("unprojected_point_set", fields, index=_migrate_index(old["index"]))


# ---- SaddleCut


def _migrate_hyperparameters(old: _OldRecord) -> tuple[StoredRecord, StoredRecord]:
    """Return those of the graph and of the hierarchy. The literal value was a constant of version 0.1.0."""
    affinity = _rename_record(
        old["kernel"],
        "kernel",
        "affinity_params",
        tail_weight="tail",
        non_mutual_weight="one_way",
        density_ratio_exponent="jump",
        shared_neighbor_exponent="shared",
    )
    linkage = _rename_record(
        old["linking"],
        "linking",
        "linkage_params",
        size_exponent="balance",
        weak_link_bias="doubt",
        size_product_exponent="restraint",
    )
    graph = old.select(
        "dimension",
        n_neighbors="neighbors",
        n_bandwidth_neighbors="scale_neighbors",
        n_density_neighbors="density_neighbors",
    )
    hierarchy = old.select("min_points", max_log_density_step="steepest", density_exponent="emphasis")
    return (
        _make_record("graph_params", graph, affinity=affinity),
        _make_record("hierarchy_params", hierarchy, n_parent_candidates=2, linkage=linkage),
    )


def _migrate_hierarchy(old: _OldRecord) -> StoredRecord:
    graph_params, hierarchy_params = _migrate_hyperparameters(_OldRecord(old["recipe"], "recipe"))
    statistics = _rename_record(
        old["surroundings"], "surroundings", "local_statistics", "log_density", bandwidth="scale", kth_distance="radius"
    )
    graph = old.select("indices", "weights", "log_weights")
    tree = _OldRecord(old["tree"], "merge_tree").select(
        "children", "size", "mass", "volume", cut_weight="cut", linkage_score="strength", boundary_weight="outside"
    )
    fields = old.select(
        vertex_weights="emphasis",
        point_masses="mass",
        min_cluster_size="min_size",
        basin_of_point="basin",
        n_components="n_pieces",
        max_clusters="most_clusters",
    )
    return _make_record(
        "hierarchy",
        fields,
        graph=_make_record("neighbor_graph", graph, statistics=statistics, params=graph_params),
        params=hierarchy_params,
        tree=_make_record("merge_tree", tree),
        connecting_edges=_rename_record(old["bridges"], "edges", "edges", "sources", "targets", "distances"),
    )


def _migrate_selection(estimator: _OldRecord, hierarchy: _OldRecord) -> StoredRecord:
    threshold = _OldRecord(hierarchy["recipe"], "recipe").get_typed("featureless", Real)
    require(threshold > 0, "the single-cluster threshold is not positive")
    single_cluster = _make_record(
        "single_cluster_result",
        is_single_cluster=hierarchy["featureless"],
        relative_cut=hierarchy.get_typed("saddle", Real) / float(threshold),
    )
    scores = _make_record("level_scores", values=hierarchy["scores"], single_cluster=single_cluster)
    fields = estimator.select(n_clusters="n_clusters_", candidate_counts="candidate_counts_")
    return _make_record("level_selection", fields, scores=scores)


def _migrate_partition(old: _OldRecord) -> StoredRecord:
    statistics = _OldRecord(old["profiles"], "profiles").select(
        mode_index="peak", median_log_density="typical", noise_threshold="background"
    )
    return _make_record(
        "partition",
        old.select("log_density", "is_noise", label_map="number", n_gaussian_clusters="n_modelled"),
        memberships=_rename_record(
            old["memberships"], "memberships", "memberships", "clusters", probabilities="shares"
        ),
        confidence=np.ones(len(old.get_typed("number", np.ndarray).ravel())),
        method="tree",
        density_stats=_make_record("density_stats", statistics),
    )


def _migrate_saddle_cut(old: _OldRecord) -> dict[str, Any]:
    hierarchy = _OldRecord(old["_landscape"], "landscape")
    stages = _make_record(
        "stages",
        point_set=_migrate_point_set(hierarchy["space"]),
        constraints=_rename_record(
            old["_guide"], "guide", "label_constraints", "points", "labels", "n_labels", max_clusters="most_clusters"
        ),
        hierarchy=_migrate_hierarchy(hierarchy),
        sample=None,
        refinement_params=_make_record("refinement_params", balance_exponent=0.0, uses_consensus=False),
        selection=_migrate_selection(old, hierarchy),
        partition=_migrate_partition(_OldRecord(old["_partition"], "partition")),
        training_edges=_rename_record(
            old["_rows"], "placement", "query_edges", "indices", "weights", "log_density", point_of_row="point"
        ),
    )
    scores = old.get_typed("outlier_scores_", np.ndarray)
    require(scores.dtype == np.float64 and scores.size, "the outlier scores are invalid")
    n_clusters = old.get_typed("exemplars_", np.ndarray).size
    fields = {
        "stages": stages,
        "outlier_threshold": float(np.quantile(scores, 0.99, method="higher")),
        "cluster_ids": np.arange(n_clusters, dtype=np.int64),
        "cluster_changes": [],
        "next_cluster_id": n_clusters,
    }
    return fields | old.select(
        probabilities="probabilities_",
        outlier_scores="outlier_scores_",
        candidate_counts="candidate_counts_",
        exemplars="exemplars_",
    )


# ---- The published methods


def _migrate_peak_method(old: _OldRecord) -> dict[str, Any]:
    return old.select(centers="centers_", rho="rho_", delta="delta_", gamma="gamma_", dc="dc_") | {
        "point_set": _migrate_unprojected_point_set(old["_cloud"]),
        "decision_graph": _rename_record(
            old["_decision"], "decision", "decision_graph", "rho", "delta", "log_gamma", "order", parent="uphill"
        ),
        "knn_lists": _rename_record(
            old["_lists"], "neighbor_lists", "knn_lists", "indices", "distances", point_of_vertex="point"
        ),
    }


def _migrate_density_peaks(old: _OldRecord) -> dict[str, Any]:
    min_max_pca = None
    if _OldRecord(old["_preparation"], "preparation")["low"] is not None:
        min_max_pca = _rename_record(
            old["_preparation"], "preparation", "min_max_pca", "basis", offset="low", scale="span"
        )
    return _migrate_peak_method(old) | {"min_max_pca": min_max_pca, "halo_cutoff": old["_halo_cutoff"]}


def _migrate_idpca(old: _OldRecord) -> dict[str, Any]:
    fields = old.select(stage_indices="_stages", r="r_", r_scores="r_scores_")
    return _migrate_peak_method(old) | fields | {"core_radius": old.get_typed("diagnostics_", dict).get("core_radius")}


def _migrate_graph_spectral(old: _OldRecord) -> dict[str, Any]:
    fields = old.select(graph="_graph", embedding="embedding_", eigenvalues="eigenvalues_")
    return fields | {"point_set": _migrate_unprojected_point_set(old["_cloud"])}


def _migrate_prototype_spectral(old: _OldRecord) -> dict[str, Any]:
    return {"index": _migrate_index(old["_index"])} | old.select(
        unit="_unit",
        prototypes="prototypes_",
        prototype_labels="prototype_labels_",
        graph="affinity_matrix_",
        embedding="embedding_",
        eigenvalues="eigenvalues_",
    )


def _migrate_reduced_graph(old: _OldRecord) -> dict[str, Any]:
    return {"point_set": _migrate_unprojected_point_set(old["_cloud"])} | old.select(
        graph="graph_",
        output_graph="_output",
        points="_points",
        unit="_unit",
        point_sigma="_scale",
        reach="reach_",
        sigma="sigma_",
        threshold="threshold_",
        distance_bins="distance_bins_",
        affinity_bins="affinity_bins_",
    )


def _migrate_inference_stage(old: _OldRecord) -> StoredRecord:
    weights = _OldRecord(old["network"], "net_weights")
    architecture = _OldRecord(weights["shape"], "net_shape").select(
        "n_inputs", "hidden", "n_outputs", "published", "n_landmarks", "softmax"
    )
    arrays = list(weights.get_typed("arrays", dict).values())
    network = _make_record("network", architecture=_make_record("architecture", architecture), arrays=arrays)
    return _make_record("inference_stage", feature_transform=_migrate_transform(old["frame"]), network=network)


def _migrate_spectral_net(old: _OldRecord) -> dict[str, Any]:
    old.select("_n_features_out")  # it is derived from n_clusters_ now, and must not remain as an attribute
    model = _OldRecord(old["_model"], "net_model")
    stages = [
        _migrate_inference_stage(_OldRecord(stage, "net_mapping")) for stage in model.get_typed("mappings", tuple)
    ]
    assignment = _rename_record(
        model["assignment"], "net_assignment", "cluster_assignment", orthonormalization="last_layer", centers="centres"
    )
    fields = old.select(cluster_centers="cluster_centers_", loss_curves="loss_curves_")
    return fields | {"model": _make_record("spectral_net_model", stages=stages, assignment=assignment)}


_ESTIMATOR_MIGRATIONS = {
    "SaddleCut": _migrate_saddle_cut,
    "DensityPeaks": _migrate_density_peaks,
    "IDPCA": _migrate_idpca,
    "GraphSpectral": _migrate_graph_spectral,
    "PrototypeSpectral": _migrate_prototype_spectral,
    "ReducedGraph": _migrate_reduced_graph,
    "SpectralNet": _migrate_spectral_net,
}
