"""Combine the feature finders of a sample into named descriptions."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from saddlecut.description.categories import CategoryFinder
from saddlecut.description.columns import Column, find_coordinate_columns
from saddlecut.description.effect_sizes import Groups
from saddlecut.description.features import Candidate, ClusterDescription, Feature, FeatureKind
from saddlecut.description.keywords import KeywordFinder
from saddlecut.description.locations import LocationFinder
from saddlecut.description.markers import MarkerFinder
from saddlecut.description.measurement import FeatureMeasurer
from saddlecut.description.naming import assign_unique_names, select_name_features
from saddlecut.description.numeric import NumberFinder
from saddlecut.description.sample import Sample
from saddlecut.utils.arrays import Floats, Ints

_CLUSTERS_PER_BATCH = 256  # bounds the arrays of shape (n_clusters, n_terms)
_MAX_TEXT_COLUMNS = 3
# Listed features per source; the sources after the first list fewer.
_MAX_FEATURES = 5
_MAX_SECONDARY_FEATURES = 3
_MAX_TERMS = 8


class Finder(Protocol):
    """Finds the distinguishing features of one kind."""

    def find_candidates(self, groups: Groups) -> list[list[Candidate]]:
        """Return the candidates of each group, best first."""


class Describer:
    """Ranks the columns of a sample once, and then describes any clustering of it.

    Parameters
    ----------
    sample : Sample
    weights : ndarray of shape (n_rows,), default=None
        The positive weight that each sampled row represents.
    counts : ndarray of shape (n_rows,), default=None
        The number of observations that each sampled row is.
    """

    def __init__(self, sample: Sample, weights: Floats | None = None, counts: Floats | None = None) -> None:
        ones = np.ones(len(sample.rows))
        weights = ones if weights is None else weights
        self._sample = sample
        self._weights = weights / weights.sum()
        self._counts = ones if counts is None else counts
        self._sources = self._build_sources()

    def describe_groups(
        self, descriptions: list[ClusterDescription], members: list[Ints], measurer: FeatureMeasurer
    ) -> list[ClusterDescription]:
        """Return `descriptions` with names and features. `members` holds each one's indices into the sample."""
        descriptions = list(descriptions)
        name_features: list[list[Feature]] = [[] for _ in descriptions]
        nameable_features: list[list[Feature]] = [[] for _ in descriptions]
        sampled_clusters = [cluster for cluster, indices in enumerate(members) if len(indices)]
        for start in range(0, len(sampled_clusters), _CLUSTERS_PER_BATCH):
            clusters = sampled_clusters[start : start + _CLUSTERS_PER_BATCH]
            groups = Groups.from_members([members[cluster] for cluster in clusters], self._weights, self._counts)
            candidates = [[finder.find_candidates(groups) for finder in finders] for finders in self._sources]
            for group, cluster in enumerate(clusters):
                sources = [_merge_candidates([lists[group] for lists in source]) for source in candidates]
                selected = select_name_features(sources, group)
                listed = _select_listed_features(sources, selected)
                features = tuple(measurer.fill_values(feature, cluster) for feature in listed)
                descriptions[cluster] = replace(descriptions[cluster], features=features)
                # Names list their columns in one order, so that they are easy to compare.
                selected.sort(key=lambda feature: self._sample.column_order.get(feature.column, -1))
                name_features[cluster] = [features[listed.index(feature)] for feature in selected]
                nameable_phrases = {entry.feature.phrase for source in sources for entry in source if entry.is_nameable}
                nameable_features[cluster] = [feature for feature in features if feature.phrase in nameable_phrases]
        return assign_unique_names(descriptions, name_features, nameable_features)

    def _build_sources(self) -> list[list[Finder]]:
        """Return the finders for the named columns of X, then for `table`, then for the anonymous columns of X."""
        sample = self._sample
        named_finders: list[Finder] = []
        anonymous_finders: list[Finder] = []
        finders_of_input = named_finders if sample.has_names else anonymous_finders
        finders_of_input += self._build_column_finders(sample.clustered_columns, sample.is_geographic)
        if sample.matrix_names and not sample.is_text_encoding:
            if sample.has_markers:
                finder = MarkerFinder(sample.matrix, sample.matrix_names, sample.has_names, self._weights)
                finders_of_input.append(finder)
            else:
                kinds: dict[str, FeatureKind] = dict.fromkeys(sample.matrix_names, "number")
                anonymous_finders.append(NumberFinder(kinds, sample.get_numbers, self._weights, sample.has_names))
        text_columns = sample.text_columns[:_MAX_TEXT_COLUMNS]
        keyword_finders: list[Finder] = [KeywordFinder(column, self._weights) for column in text_columns]
        table_finders = self._build_column_finders(sample.other_columns, is_geographic=False)
        if sample.is_text_encoding:
            sources = [keyword_finders, named_finders, table_finders, anonymous_finders]
        else:
            sources = [named_finders, keyword_finders, table_finders, anonymous_finders]
        return [finders for finders in sources if finders]

    def _build_column_finders(self, columns: list[Column], is_geographic: bool) -> list[Finder]:
        finders: list[Finder] = []
        kinds: dict[str, FeatureKind] = {
            column.name: "date" if column.kind == "date" else "number" for column in columns if column.is_numeric
        }
        if coordinates := find_coordinate_columns(columns, is_geographic):
            finders.append(LocationFinder(*coordinates, self._weights))
            for column in coordinates:
                del kinds[column.name]
        if kinds:
            finders.append(NumberFinder(kinds, self._sample.get_numbers, self._weights))
        if any(column.kind == "category" or column.values.has_nulls() for column in columns):
            finders.append(CategoryFinder(columns, self._weights))
        return finders


def _merge_candidates(candidate_lists: list[list[Candidate]]) -> list[Candidate]:
    """Sort the candidates by score, and keep the first of those that share a phrase."""
    candidates = [candidate for candidates in candidate_lists for candidate in candidates]
    candidates.sort(key=lambda candidate: -round(candidate.score, 6))
    candidate_of_phrase: dict[str, Candidate] = {}
    for candidate in candidates:
        candidate_of_phrase.setdefault(candidate.feature.phrase, candidate)
    return list(candidate_of_phrase.values())


def _select_listed_features(sources: list[list[Candidate]], name_features: list[Feature]) -> list[Feature]:
    """Return the best features of each source, including all of `name_features`, whose source comes first."""
    feature_lists = [[candidate.feature for candidate in source] for source in sources if source]
    feature_lists.sort(key=lambda features: not name_features or name_features[0] not in features)
    listed: list[Feature] = []
    for features in feature_lists:
        limit = _MAX_SECONDARY_FEATURES if listed else _MAX_FEATURES
        if features[0].kind in ("keyword", "marker"):
            limit = _MAX_TERMS
        by_priority = sorted(features, key=lambda feature: feature not in name_features)
        listed += by_priority[:limit]
    return listed
