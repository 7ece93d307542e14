"""What the summary says about each fitted cluster beyond its size: its name, features, stability and history."""

from collections.abc import Mapping
from contextvars import Context
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.backends.local import LocalBackend
from saddlecut.backends.stored import StoredRowBackend
from saddlecut.cli.described_data import DescribedData
from saddlecut.cli.methods import get_metric
from saddlecut.description.features import ClusterDescription
from saddlecut.description.fitted_model import build_model_dataset, describe_model
from saddlecut.description.frame import convert_to_frame, get_feature_fields
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.pipeline.stability import estimate_stability
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.preprocessing.stored_rows import StoredRows
from saddlecut.utils.arrays import Floats
from saddlecut.utils.progress import start_stage
from saddlecut.utils.threads import limit_threads

# A small sample of a neighbor graph has no edges, so each subsample takes about as long as the fit.
_MAX_RESAMPLED_GRAPH_ROWS = 100_000
_STABILITY_DECIMALS = 2


class ClusterDetails(NamedTuple):
    """One description and one stability per label."""

    descriptions: list[ClusterDescription]
    stability: list[float | None] | None  # None for a method without it; an entry is None if it was not measured
    changes: list[dict[str, Any]]

    def list_names(self, n_clusters: int) -> list[str]:
        """Return the name of each label."""
        name_of_label = {description.label: description.name for description in self.descriptions}
        return [name_of_label.get(label, f"cluster {label}") for label in range(n_clusters)]

    def extend_summary(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `summary`, from `summarize_clusters`, that these details add or change."""
        clusters = [dict(cluster) for cluster in summary["clusters"]]
        for description in self.descriptions:
            cluster = clusters[description.label]
            cluster["cluster"] = description.cluster_id
            if self.stability is not None:
                cluster["stability"] = self.stability[description.label]
            cluster["name"] = description.name
            cluster["features"] = list(map(get_feature_fields, description.features))
        return {"clusters": clusters} | ({"cluster_changes": self.changes} if self.changes else {})

    def build_frame(self) -> pl.DataFrame:
        """Return the frame of `describe_clusters`, with the stability and the changes after the sizes."""
        vanished_ids = [entry["cluster"] for entry in self.changes if entry["change"] == "vanished"]
        vanished = [ClusterDescription(-1, cluster_id, "", 0, 0.0, ()) for cluster_id in vanished_ids]
        frame: pl.DataFrame = convert_to_frame(self.descriptions + vanished)
        added_columns: dict[str, tuple[dict[int, Any], Any]] = {}
        if self.stability is not None:
            ids = [description.cluster_id for description in self.descriptions]
            added_columns["stability"] = (dict(zip(ids, self.stability, strict=True)), pl.Float64)
        if self.changes:
            changes = {entry["cluster"]: entry["change"] for entry in self.changes}
            previous_ids = {entry["cluster"]: " ".join(map(str, entry["previous"])) or None for entry in self.changes}
            added_columns |= {"change": (changes, pl.String), "previous": (previous_ids, pl.String)}
        for offset, (name, (value_of_id, dtype)) in enumerate(added_columns.items()):
            values = [value_of_id.get(cluster_id) for cluster_id in frame["cluster"]]
            frame.insert_column(frame.get_column_index("fraction") + 1 + offset, pl.Series(name, values, dtype))
        return frame


def compute_cluster_details(model: Any, X: Any, data: DescribedData) -> ClusterDetails:
    """Describe the clusters of `model`, which was fitted to X, and estimate their stability."""
    start_stage("Describing the clusters")
    is_geographic = get_metric(model) == "haversine"
    dataset = build_model_dataset(model, data.values, data.columns, data.table, is_geographic=is_geographic)
    with limit_threads(model.n_jobs):
        descriptions, _ = describe_model(model, dataset, model.labels_)
    if not isinstance(model, SaddleCut):
        return ClusterDetails(descriptions, None, [])
    start_stage("Measuring their stability")
    # In an empty context, the stages of the subsamples show no progress bars.
    values = Context().run(_estimate_stability, model, X).round(_STABILITY_DECIMALS).tolist()
    stability = [None if np.isnan(value) else value for value in values]
    return ClusterDetails(descriptions, stability, model.cluster_changes_)


def _estimate_stability(model: SaddleCut, X: Any) -> Floats:
    stages = model.get_stages()
    point_set = stages.point_set
    backend = LocalBackend()
    with limit_threads(model.n_jobs):
        if isinstance(point_set, FeaturePointSet):
            rows = StoredRows.from_point_set(point_set, None, point_set.point_of_row)
            return estimate_stability(rows, stages, StoredRowBackend(backend), allows_small_samples=True)
        if sp.issparse(X) and X.shape[0] > _MAX_RESAMPLED_GRAPH_ROWS:
            return np.full(model.n_clusters_, np.nan)
        distances = backend.read_input(model, X, point_set.metric, reset=False)
        is_complete = np.isinf(point_set.max_neighbors)
        return estimate_stability(distances, stages, backend, allows_small_samples=is_complete)
