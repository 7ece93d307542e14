"""The entry points: from data and labels to descriptions, as objects or as a data frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from saddlecut.description.dataset import Dataset
from saddlecut.description.describer import Describer
from saddlecut.description.features import ClusterDescription
from saddlecut.description.frame import convert_to_frame, prefers_pandas
from saddlecut.description.measurement import FeatureMeasurer, GroupedRows
from saddlecut.description.sampling import draw_stratified_sample
from saddlecut.preprocessing.validation import check_weights
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import limit_threads


def describe_clusters(
    X: Any,
    labels: Any,
    *,
    columns: Sequence[Any] | None = None,
    table: Any = None,
    sample_weight: Any = None,
    cluster_ids: Any = None,
    geographic: bool = False,
) -> Any:
    """Name each cluster, and list the columns, categories or keywords that distinguish it from the other rows.

    Parameters
    ----------
    X : data frame, array-like, sparse matrix or None, of shape (n_samples, n_features)
        The clustered columns in the user's units. A frame may hold numbers, categories, Booleans, dates, free text and
        missing values. The columns of a sparse matrix are markers, such as genes or terms: only high ones are listed.
    labels : array-like of int, of shape (n_samples,)
        The cluster of each row, or -1 for none.
    columns : sequence of str of length n_features, default=None
        The column names of X. By default those of a data frame.
    table : data frame or dict of columns, default=None
        Further columns that were not clustered, such as the texts behind an embedding. They name a cluster only if the
        columns of X are anonymous or do not distinguish it. A column whose name is also in X is ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of w equals w copies of the row.
    cluster_ids : array-like of int, of shape (n_clusters,), default=None
        The number to report for each label. By default the label itself.
    geographic : bool, default=False
        Whether X is latitude and longitude in degrees. Columns with such names are recognized in any case.

    Returns
    -------
    pandas.DataFrame or polars.DataFrame
        A pandas frame if X is one, or if `table` is one and X is no frame. It has one row per cluster and feature, in
        the order of the labels and then of importance. A cluster without features has one row. The columns are
        `cluster`, `name`, `size`, `fraction`, `kind`, `column`, `value`, `direction`, `statistic`, `cluster_value`,
        `overall_value`, `effect_size` and `description`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from saddlecut.description import describe_clusters
    >>> iris = load_iris()
    >>> frame = describe_clusters(iris.data[:, 2:], iris.target, columns=iris.feature_names[2:])
    >>> frame["name"].unique(maintain_order=True).to_list()[:2]
    ['low petal length, low petal width', 'medium petal length, medium petal width']
    """
    descriptions = compute_descriptions(
        X,
        labels,
        columns=columns,
        table=table,
        sample_weight=sample_weight,
        cluster_ids=cluster_ids,
        geographic=geographic,
    )
    return convert_to_frame(descriptions, prefers_pandas(X, table))


def compute_descriptions(
    X: Any,
    labels: Any,
    *,
    columns: Sequence[Any] | None = None,
    table: Any = None,
    sample_weight: Any = None,
    cluster_ids: Any = None,
    geographic: bool = False,
) -> list[ClusterDescription]:
    """Return the content of `describe_clusters`, which has the same parameters, as one object per cluster.

    Returns
    -------
    list of ClusterDescription
        One for each non-negative value in `labels`, in increasing order.
    """
    labels = _check_labels(labels)
    dataset = Dataset(len(labels), X, columns, table, geographic)
    weights = check_weights(sample_weight, len(labels))
    descriptions, _ = describe_dataset(dataset, labels, weights, _check_cluster_ids(cluster_ids, labels))
    return descriptions


def describe_dataset(
    dataset: Dataset, labels: Ints, weights: Floats | None, cluster_ids: Ints | None
) -> tuple[list[ClusterDescription], FeatureMeasurer]:
    """Describe validated inputs. The measurer indexes clusters as the returned list does."""
    cluster_labels, members, noise_rows = _group_rows(labels)
    row_weights = np.ones(len(labels)) if weights is None else weights
    total_weight = float(row_weights.sum())
    descriptions = []
    for label, rows in zip(cluster_labels, members, strict=True):
        size = len(rows) if weights is None else float(weights[rows].sum())
        cluster_id = label if cluster_ids is None else int(cluster_ids[label])
        descriptions.append(ClusterDescription(label, cluster_id, "", size, size / total_weight, ()))

    with limit_threads():
        strata = [*members, noise_rows] if len(noise_rows) else members
        sampled_rows, sample_weights, sample_counts = draw_stratified_sample(dataset, strata, row_weights)
        sample = dataset.take_sample(sampled_rows)
        sample_index_of_row = np.full(len(labels), -1, np.int32)
        sample_index_of_row[sampled_rows] = np.arange(len(sampled_rows))
        sample_members = [indices[indices >= 0] for indices in (sample_index_of_row[rows] for rows in members)]
        if len(sampled_rows) == len(labels):
            measurer = FeatureMeasurer(sample, GroupedRows(sample_members, weights))
        else:
            grouped_sample = GroupedRows(sample_members, sample_weights)
            measurer = FeatureMeasurer(sample, grouped_sample, GroupedRows(members, weights), dataset.read_numbers)
        describer = Describer(sample, sample_weights, sample_counts)
        descriptions = describer.describe_groups(descriptions, sample_members, measurer)
    if len(descriptions) == 1 and not len(noise_rows):
        descriptions = [replace(descriptions[0], name="all rows")]
    return descriptions, measurer


def _group_rows(labels: Ints) -> tuple[list[int], list[Ints], Ints]:
    """Return the distinct non-negative labels, the rows of each, and the rows with a negative label."""
    labels = np.maximum(labels, -1)
    if labels.max() <= np.iinfo(np.int16).max:
        labels = labels.astype(np.int16)  # NumPy's stable sort is a radix sort up to 16 bits
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    noise_count = int(np.searchsorted(sorted_labels, 0))
    starts = np.flatnonzero(np.diff(sorted_labels, prepend=-1))
    return sorted_labels[starts].tolist(), np.split(order, starts)[1:], order[:noise_count]


def _check_labels(labels: Any) -> Ints:
    labels = np.asarray(labels)
    if labels.ndim != 1 or not len(labels):
        raise ValueError(f"labels has shape {labels.shape}. Pass one label for each row, and at least one row.")
    if labels.dtype.kind not in "biu":
        raise ValueError(f"labels has dtype {labels.dtype}. Pass integers, with -1 for a row without a cluster.")
    return np.asarray(labels, np.int64)


def _check_cluster_ids(cluster_ids: Any, labels: Ints) -> Ints | None:
    if cluster_ids is None:
        return None
    cluster_ids = np.asarray(cluster_ids)
    if cluster_ids.ndim != 1 or len(cluster_ids) <= labels.max():
        raise ValueError(
            f"cluster_ids has shape {cluster_ids.shape}, but the largest label is {labels.max()}. "
            "Pass one id per label."
        )
    if len(np.unique(cluster_ids)) < len(cluster_ids):
        raise ValueError("cluster_ids has duplicates. Pass a different id for each label.")
    return np.asarray(cluster_ids)
