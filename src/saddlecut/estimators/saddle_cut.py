"""The default method as a scikit-learn estimator."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from saddlecut.backends import select_backend
from saddlecut.backends.dask import is_dask
from saddlecut.backends.local import LocalBackend
from saddlecut.backends.stored import StoredRowBackend
from saddlecut.density.outliers import compute_outlier_threshold
from saddlecut.estimators.previous_model import (
    check_previous_columns,
    check_previous_metric,
    match_predicted_clusters,
    match_stored_clusters,
    store_cluster_ids,
)
from saddlecut.graph.queries import QueryEdges
from saddlecut.neighbors.metric import Metric
from saddlecut.persistence import Saveable
from saddlecut.pipeline.appending import fit_appended_stages
from saddlecut.pipeline.backend import PredictFunction
from saddlecut.pipeline.cluster_ids import ClusterIds
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.fitting import FitOptions, fit_stages
from saddlecut.pipeline.isolated_rows import count_isolated_rows, label_rows
from saddlecut.pipeline.recutting import build_partition_linkage, recut_hierarchy
from saddlecut.pipeline.stability import compute_stability
from saddlecut.pipeline.training_rows import TrainingRows, encode_table_rows
from saddlecut.preprocessing.known_labels import check_known_labels
from saddlecut.preprocessing.validation import check_weights, rollback_on_error
from saddlecut.refinement.partition import Partition
from saddlecut.refinement.prediction import Prediction, predict_probabilities
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.parameters import (
    BOOLEAN,
    DEVICE,
    N_JOBS,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    check_parameters,
    one_of,
)
from saddlecut.utils.progress import show_progress, start_stage
from saddlecut.utils.threads import limit_threads

NClusters: TypeAlias = int | tuple[int, int] | None


class SaddleCut(Saveable, ClusterMixin, BaseEstimator):
    """Find clusters of any shape without tuning.

    Each point is linked to a denser neighbor, which groups the points into basins around density peaks. The basins are
    merged into a tree, most strongly connected first, and the tree is cut where the connections are weak. There is no
    seed: the same rows, in any order and on any number of threads, give the same clusters.

    Parameters
    ----------
    n_clusters : int, (int, int) or None, default=None
        The number of clusters. A pair (minimum, maximum) selects the best number in that range, and None the best of
        all.
    metric : {"euclidean", "cosine", "manhattan", "mixed", "haversine", "precomputed"}, default="euclidean"
        With "mixed", X is a data frame or an array of numbers in any units, categories and missing values.
        With "haversine", X holds a latitude and a longitude in degrees.
        With "precomputed", X is a square matrix of distances or a sparse graph of distances to neighbors.
    min_cluster_size : float or None, default=None
        The minimum number of rows (or total `sample_weight`) per cluster. With None, a cluster has fewer than six
        unique rows only if `n_clusters` requires it.
    noise : bool, default=False
        Give the label -1 to a structureless background, and to rows that are much sparser than their cluster.
    n_jobs : int or None, default=None
        The number of threads; -1 for all cores. None uses what threadpoolctl and the CPU affinity allow.
    device : str, default="cpu"
        Where `fit` projects and searches: "cpu", or with PyTorch "cuda" or "cuda:N". A fitted model runs on the CPU.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row; 0 is the largest. Noise, and a row without any neighbor, has -1.
    cluster_ids_ : ndarray of shape (n_clusters_,)
        The id of each label. A cluster that continues one of `previous_model`, or of the fit before `partial_fit`,
        keeps its id. Any other gets an id that was never used. In a first fit the ids equal the labels.
    cluster_changes_ : list of dict
        One entry per cluster and per vanished cluster, with its id as "cluster", the ids that it comes from as
        "previous", and a "change": "continued", "merged", "split", "appeared" or "vanished". Empty after a first fit.
    n_clusters_ : int
        The number of clusters.
    candidate_counts_ : list of int
        Three to five good numbers of clusters, the best first, then finer and coarser ones; pass one to `cut`.
    probabilities_ : ndarray of shape (n_samples,)
        The estimated probability that each row stays in its cluster in a refit, from 0 to 1; 0 for noise.
    outlier_scores_ : ndarray of shape (n_samples,)
        Each row's distance to its nearest neighbors, relative to that of a typical row: 1 is typical.
    outlier_threshold_ : float
        The outlier score below which 99% of the rows from the fitted distribution fall.
    exemplars_ : ndarray of shape (n_clusters_,)
        The index of the row at each cluster's density peak.
    diagnostics_ : dict
        The value of each automatic choice.

    Examples
    --------
    >>> from saddlecut import SaddleCut
    >>> model = SaddleCut().fit([[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 10], [10, 9]])
    >>> model.labels_
    array([0, 0, 0, 0, 1, 1, 1])
    >>> model.predict([[8, 8]])
    array([1])
    """

    def __init__(
        self,
        n_clusters: NClusters = None,
        *,
        metric: str = "euclidean",
        min_cluster_size: float | None = None,
        noise: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.min_cluster_size = min_cluster_size
        self.noise = noise
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        known_labels: Any = None,
        previous_model: "SaddleCut | None" = None,
    ) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows; under ``metric="precomputed"``, the distances between them.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w equals w copies of the row. A row of weight 0 is labeled as `predict` would label it.
        known_labels : array-like of shape (n_samples,), default=None
            The labels of some rows, from 0, and -1 for the others. Rows with the same label share a cluster and rows
            with different labels do not. Clusters without a known label are still found.
        previous_model : SaddleCut, default=None
            An earlier fit with the same columns and metric, to any rows. It determines `cluster_ids_` and
            `cluster_changes_`, and has no effect on the clusters.

        Returns
        -------
        self : SaddleCut
        """
        self._check_parameters()
        if previous_model is not None:
            if not isinstance(previous_model, SaddleCut):
                raise TypeError(
                    f"previous_model must be a fitted SaddleCut, not a {type(previous_model).__name__}. "
                    "Open a file with saddlecut.load, and pass the last step of a pipeline."
                )
            check_is_fitted(previous_model, "labels_", msg="previous_model is not fitted. Fit it first, or pass None.")
            check_previous_metric(previous_model, self.metric)
            previous_model = copy(previous_model)  # it may be `self`
        backend = select_backend(X, str(self.device))
        with rollback_on_error(self), limit_threads(self.n_jobs) as n_threads, show_progress(self.verbose):
            start_stage("Reading rows")
            metric = Metric(self.metric)
            validated = backend.read_input(self, X, metric, reset=True)
            if previous_model is not None:
                check_previous_columns(previous_model, self)
            row_labels = check_known_labels(known_labels, validated.shape[0])
            weights = check_weights(sample_weight, validated.shape[0])
            rows = TrainingRows(validated, metric, backend, weights, row_labels)
            if metric is Metric.MIXED:
                rows = encode_table_rows(rows, self.columns_.schema_, LocalBackend())
            stages = fit_stages(rows, self._get_fit_options())
            if previous_model is None:
                cluster_ids = ClusterIds.from_count(stages.partition.n_clusters)
            else:
                cluster_ids = match_predicted_clusters(stages, previous_model, X)
            self._store_results(stages, cluster_ids, n_threads)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the stored ones, and cluster them all again. The clusters keep their `cluster_ids_`.

        The first call equals `fit`, and fixes the scaling, the projection and the categories. Afterwards `labels_` and
        the other results have one entry per row of all calls, in order.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The new rows, with the columns of the first call.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        self : SaddleCut
        """
        self._check_parameters()
        if self.metric == Metric.PRECOMPUTED:
            raise ValueError("partial_fit needs features, not metric='precomputed'. Call fit with all distances.")
        if not hasattr(self, "labels_"):
            return self.fit(X, sample_weight=sample_weight)
        check_previous_metric(self, self.metric, "This model")
        if is_dask(X):
            raise ValueError("partial_fit adds rows in this process. Pass X.compute(), or call fit with all rows.")
        backend = select_backend(X, str(self.device))
        with rollback_on_error(self), limit_threads(self.n_jobs) as n_threads, show_progress(self.verbose):
            start_stage("Reading rows")
            rows = LocalBackend().read_input(self, X, Metric(self.metric), reset=False)
            weights = check_weights(sample_weight, rows.shape[0])
            options = self._get_fit_options()
            stages = fit_appended_stages(self._stages, rows, weights, options, StoredRowBackend(backend))
            previous_labels = self.labels_
            self._store_results(stages, match_stored_clusters(stages, self), n_threads)
            self._move_known_names(previous_labels)
        return self

    def describe_clusters(
        self, X: Any, *, columns: Sequence[Any] | None = None, table: Any = None, sample_weight: Any = None
    ) -> Any:
        """Name each cluster, and list the columns, categories or keywords that distinguish it.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or None, of shape (n_samples, n_columns)
            The fitted rows, in order: the input of `fit`, or other values of those rows, such as the unscaled columns,
            the genes or the texts. Precomputed distances are ignored.
        columns : sequence of str of length n_columns, default=None
            The column names of X. By default those of a data frame.
        table : data frame or dict of columns, default=None
            Further columns that were not clustered.
        sample_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        pandas.DataFrame or polars.DataFrame
            One row per cluster and feature, as `saddlecut.description.describe_clusters` returns it. Its column
            `cluster` holds `cluster_ids_`.
        """
        from saddlecut.description.fitted_model import build_model_dataset, describe_model
        from saddlecut.description.frame import convert_to_frame, prefers_pandas

        metric = self.get_stages().point_set.metric
        if is_dask(X) or is_dask(table):
            raise ValueError("describe_clusters reads rows in this process. Pass X.compute(), or some of its columns.")
        n_rows = len(self.labels_)
        use_pandas = prefers_pandas(X, table)
        if metric is Metric.PRECOMPUTED and np.shape(X) in ((n_rows, n_rows), (n_rows * (n_rows - 1) // 2,)):
            X = None
        dataset = build_model_dataset(self, X, columns, table, is_geographic=metric is Metric.HAVERSINE)
        with limit_threads(self.n_jobs):
            descriptions, _ = describe_model(self, dataset, self.labels_, check_weights(sample_weight, n_rows))
        return convert_to_frame(descriptions, use_pandas)

    def cut(self, n_clusters: NClusters) -> Ints:
        """Return the labels of a fit with another `n_clusters`, without a new neighbor search.

        Parameters
        ----------
        n_clusters : int, (int, int) or None
            As in the constructor.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        stages = self.get_stages()
        with limit_threads(self.n_jobs):
            return label_rows(self._recut_partition(n_clusters), stages.training_edges).labels

    def to_linkage(self, n_leaves: int | None = None) -> Floats:
        """Return the top of the tree for `scipy.cluster.hierarchy.dendrogram`.

        Parameters
        ----------
        n_leaves : int or None, default=None
            Leaf i is cluster i of ``cut(n_leaves)``. None uses `n_clusters_`, or 2 if that is 1.

        Returns
        -------
        linkage : ndarray of shape (n_leaves - 1, 4)
        """
        stages = self.get_stages()
        if n_leaves is None:
            n_leaves = max(self.n_clusters_, 2)
        with limit_threads(self.n_jobs):
            return build_partition_linkage(stages, self._recut_partition(n_leaves))

    def predict(self, X: Any) -> Ints:
        """Label new rows by a weighted vote of their fitted neighbors. A fitted row gets its own label.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows; under ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A Dask array if X is a Dask collection.
        """
        return self.assess(X).labels

    def assess(self, X: Any) -> Prediction:
        """Return the labels, probabilities and outlier scores of new rows, in one pass.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `predict`.

        Returns
        -------
        prediction : named tuple of three arrays of shape (n_samples,)
            `labels`, `probabilities` and `outlier_scores`.
        """
        return Prediction._make(self._predict_rows(X, label_rows))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each cluster for new rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_clusters_)
            Each row sums to 1.
        """
        (probabilities,) = self._predict_rows(X, _predict_probability_tuple)
        return probabilities

    def stability(self, X: Any, n_resamples: int = 10) -> Floats:
        """Measure how well each cluster is reproduced in subsamples.

        Each subsample has two thirds of the unique rows and is clustered into `n_clusters_` clusters, which takes a
        little less time than a fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input of `fit`.
        n_resamples : int, default=10
            The number of subsamples.

        Returns
        -------
        stability : ndarray of shape (n_clusters_,)
            Each cluster's mean Jaccard index with its best match, from 0 to 1. Trust those above about 0.85.
        """
        stages = self.get_stages()
        if not POSITIVE_INTEGER.accepts(n_resamples):
            raise ValueError(f"n_resamples must be {POSITIVE_INTEGER.expected}, not {n_resamples!r}.")
        backend = select_backend(X, str(self.device))
        with limit_threads(self.n_jobs):
            X = stages.encode_rows(backend.read_input(self, X, stages.point_set.metric, reset=False), backend)
            if not stages.point_set.was_built_from(X, backend):
                raise ValueError("X is not the input that was fitted. Pass the same rows in the same order.")
            return compute_stability(X, stages, n_resamples, backend)

    def get_stages(self) -> FittedStages:
        """Return the intermediate results of `fit`, such as the neighbor graph and the merge tree.

        Returns
        -------
        stages : named tuple
            Read-only. Its fields may change between versions.
        """
        check_is_fitted(self, "labels_")
        return self._stages

    def _get_fit_options(self) -> FitOptions:
        return FitOptions(self.n_clusters, self.min_cluster_size, self.noise)

    def _store_results(self, stages: FittedStages, cluster_ids: ClusterIds, n_threads: int) -> None:
        point_set = stages.point_set
        self._stages = stages
        self.labels_, self.probabilities_, self.outlier_scores_ = label_rows(stages.partition, stages.training_edges)
        self.outlier_threshold_ = compute_outlier_threshold(
            self.outlier_scores_, point_set.row_of_point, point_set.weights
        )
        self.n_clusters_ = stages.partition.n_clusters
        self.candidate_counts_ = list(stages.selection.candidate_counts)
        self.exemplars_ = point_set.row_of_point[stages.partition.density_stats.mode_index]
        self.diagnostics_ = stages.get_diagnostics() | count_isolated_rows(stages) | {"threads": n_threads}
        store_cluster_ids(self, cluster_ids)
        self.__dict__.pop("generated_names_", None)

    def _move_known_names(self, previous_labels: Ints) -> None:
        """Reorder the `cluster_names_` that the command stored, which follow the rows with known labels."""
        previous_names = self.__dict__.pop("cluster_names_", None)
        if previous_names and self._stages.constraints is not None:
            self.cluster_names_: list[str | None] = [None] * self.n_clusters_
            for row in self._stages.point_set.row_of_point[self._stages.constraints.points]:
                self.cluster_names_[self.labels_[row]] = previous_names[previous_labels[row]]

    def _recut_partition(self, n_clusters: NClusters) -> Partition:
        partition = recut_hierarchy(self._stages, n_clusters, self.noise)
        return self._stages.apply_isolation(partition) if self.noise else partition

    def _predict_rows(self, X: Any, predict: PredictFunction) -> Sequence[Any]:
        stages = self.get_stages()
        with limit_threads(self.n_jobs):
            return select_backend(X).predict_rows(self, X, stages, predict)

    def _check_parameters(self) -> None:
        check_parameters(
            self,
            metric=one_of(*(metric.value for metric in Metric)),
            min_cluster_size=NONE | POSITIVE,
            noise=BOOLEAN,
            n_jobs=N_JOBS,
            device=DEVICE,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != Metric.MIXED
        tags.input_tags.allow_nan = self.metric == Metric.MIXED
        tags.input_tags.string = self.metric == Metric.MIXED
        tags.input_tags.pairwise = self.metric == Metric.PRECOMPUTED
        tags.input_tags.positive_only = self.metric == Metric.PRECOMPUTED
        return tags


def _predict_probability_tuple(partition: Partition, edges: QueryEdges) -> tuple[Floats]:
    return (predict_probabilities(partition, edges),)
