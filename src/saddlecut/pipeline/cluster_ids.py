"""Carry cluster ids from one fit to the next, and list what changed."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Bools, Floats, Ints, SparseMatrix

# A cluster inherits an id only with this fraction of the old cluster's rows; an unfamiliar one needs the second.
_MIN_INHERITED_FRACTION = 0.1
_MIN_UNFAMILIAR_INHERITED_FRACTION = 0.5
# An old cluster without an heir has vanished, rather than merged, if less than this fraction of it remains.
_MIN_MERGED_FRACTION = 0.25
# A cluster is unfamiliar if its fraction of old rows is below this multiple of the overall fraction...
_MIN_RELATIVE_OLD_FRACTION = 0.4
# ...and its mean familiarity is below this. Fresh rows of an old cluster average 0.75.
_MIN_FAMILIARITY = 0.45
# Above 0, so that a cluster that has drifted as a whole can keep its id.
_MIN_ROW_FAMILIARITY = 0.02
# A cluster is remote if the lower quartile of its outlier scores exceeds this multiple of the threshold.
_REMOTE_SCORE_RATIO = 1.25


class ClusterOverlap(NamedTuple):
    """The evidence for matching the new clusters to the old ones."""

    weights: SparseMatrix  # (n_new, n_old): the weight of the rows that they share
    is_unfamiliar: Bools  # (n_new,): most of its rows are unlike the old rows
    old_fractions: Floats  # (n_old,): each old cluster's share of the old rows


class ClusterIds(NamedTuple):
    """The ids of one fit."""

    ids: Ints  # (n_clusters,)
    changes: list[dict[str, Any]]
    next_id: int  # above every id that this fit or an earlier one has used

    @classmethod
    def from_count(cls, n_clusters: int) -> "ClusterIds":
        """Return the ids of a first fit, which equal its labels."""
        return cls(np.arange(n_clusters, dtype=np.int64), [], n_clusters)


def measure_stored_overlap(labels: Ints, old_labels: Ints, weights: Floats, old_fractions: Floats) -> ClusterOverlap:
    """Return the overlap of rows whose `old_labels` are known; -1 marks a row that is new or was noise."""
    is_old = old_labels >= 0
    overlap = _sum_pair_weights(labels, old_labels, weights, len(old_fractions))
    return ClusterOverlap(overlap, _has_few_old_rows(labels, is_old, weights), old_fractions)


def measure_predicted_overlap(
    labels: Ints,
    old_labels: Ints,
    weights: Floats,
    old_fractions: Floats,
    *,
    is_old: Bools,
    scores: Floats,
    old_scores: Floats,
    old_threshold: float,
) -> ClusterOverlap:
    """Return the overlap of rows whose `old_labels` and outlier `scores` the old model predicted.

    `is_old` marks the rows that the old model was fitted to, and `old_scores` are those of its own rows.
    """
    tail_fractions = 1 - np.searchsorted(np.sort(old_scores), scores) / len(old_scores)
    familiarity = np.where(is_old, 1, np.clip(2 * tail_fractions, _MIN_ROW_FAMILIARITY, 1)) * (old_labels >= 0)
    is_unfamiliar = _compute_cluster_means(labels, familiarity, weights) < _MIN_FAMILIARITY
    is_unfamiliar |= _has_few_old_rows(labels, is_old & (old_labels >= 0), weights)
    is_near = is_old | (scores <= _REMOTE_SCORE_RATIO * old_threshold)
    is_remote = _compute_cluster_means(labels, is_near, weights) < 0.25
    overlap = _sum_pair_weights(labels, old_labels, weights * familiarity * ~is_remote[labels], len(old_fractions))
    return ClusterOverlap(overlap, is_unfamiliar, old_fractions)


def assign_cluster_ids(overlap: ClusterOverlap, old_ids: Ints, next_id: int) -> ClusterIds:
    """Give as many rows as possible their old id. Every other cluster gets an id from `next_id` on."""
    old_of_new = _match_clusters(overlap)
    is_new = old_of_new < 0
    ids = np.where(is_new, next_id + np.cumsum(is_new) - 1, old_ids[old_of_new])
    return ClusterIds(ids, _list_changes(overlap, old_of_new, ids, old_ids), next_id + int(is_new.sum()))


def _match_clusters(overlap: ClusterOverlap) -> Ints:
    """Return the old cluster whose id each new cluster inherits, or -1."""
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    n_new, n_old = overlap.weights.shape
    pairs = overlap.weights.tocoo()
    inherited_fractions = pairs.data / overlap.weights.sum(axis=0)[pairs.col]
    min_fractions = np.where(overlap.is_unfamiliar, _MIN_UNFAMILIAR_INHERITED_FRACTION, _MIN_INHERITED_FRACTION)
    is_eligible = inherited_fractions >= min_fractions[pairs.row]
    # Each new cluster also has a column of its own, so a full matching exists. A weight must not be 0.
    gains = 1 + pairs.data[is_eligible] / pairs.data.max(initial=0)
    indices = pairs.row[is_eligible].astype(np.int32), pairs.col[is_eligible].astype(np.int32)
    graph = sp.hstack([sp.csr_array((gains, indices), (n_new, n_old)), sp.eye_array(n_new)], format="csr")
    _, columns = min_weight_full_bipartite_matching(graph, maximize=True)
    return np.where(columns < n_old, columns, -1)


def _list_changes(overlap: ClusterOverlap, old_of_new: Ints, ids: Ints, old_ids: Ints) -> list[dict[str, Any]]:
    """Return one entry per new cluster, in the order of the labels, and then one per vanished cluster."""
    weights = overlap.weights
    old_weights = weights.sum(axis=0)
    is_retired = ~np.isin(np.arange(len(old_ids)), old_of_new)
    has_merged = is_retired & (old_weights > _MIN_MERGED_FRACTION * overlap.old_fractions * old_weights.sum())
    main_successors = weights.argmax(axis=0)
    main_sources = weights.argmax(axis=1)
    has_source = ~overlap.is_unfamiliar & (weights.sum(axis=1) > 0)

    changes = []
    for label, cluster_id in enumerate(ids.tolist()):
        absorbed_ids = old_ids[has_merged & (main_successors == label)].tolist()
        if old_of_new[label] >= 0:
            change = "merged" if absorbed_ids else "continued"
            previous_ids = [cluster_id]
        elif has_source[label]:
            change = "split"
            previous_ids = [int(old_ids[main_sources[label]])]
        else:
            change = "appeared"
            previous_ids = []
        previous_ids += [old_id for old_id in absorbed_ids if old_id not in previous_ids]
        changes.append({"cluster": cluster_id, "change": change, "previous": previous_ids})
    for old_id in old_ids[is_retired & ~has_merged].tolist():
        changes.append({"cluster": old_id, "change": "vanished", "previous": [old_id]})
    return changes


def _has_few_old_rows(labels: Ints, is_old: Bools, weights: Floats) -> Bools:
    overall_fraction = np.average(is_old, weights=weights)
    return _compute_cluster_means(labels, is_old, weights) < _MIN_RELATIVE_OLD_FRACTION * overall_fraction


def _compute_cluster_means(labels: Ints, values: np.ndarray, weights: Floats) -> Floats:
    return np.bincount(labels, weights * values) / np.bincount(labels, weights)


def _sum_pair_weights(labels: Ints, old_labels: Ints, weights: Floats, n_old: int) -> SparseMatrix:
    is_counted = (old_labels >= 0) & (weights > 0)
    pairs = labels[is_counted], old_labels[is_counted]
    return sp.csr_array((weights[is_counted], pairs), (labels.max() + 1, n_old))
