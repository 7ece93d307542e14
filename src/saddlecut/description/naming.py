"""Select the features that name a cluster, and make the names unique."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from saddlecut.description.features import Candidate, ClusterDescription, Feature
from saddlecut.description.phrases import format_column_name
from saddlecut.utils.arrays import Floats
from saddlecut.utils.formatting import format_number

_TERM_KINDS = ("keyword", "marker")
_MAX_PHRASES = 3
_MIN_SOURCE_SCORE = 0.4  # a source with only weaker candidates yields to the next source
_MIN_SECOND_SCORE = 0.3
_MIN_SECOND_SCORE_RATIO = 0.5  # relative to the first phrase
_MIN_THIRD_OVERLAP_REDUCTION = 0.5
_REDUNDANT_GAIN = 0.25  # the gain of a phrase that excludes no further cluster
_MIN_VERY_EFFECT_DIFFERENCE = 0.15


def select_name_features(sources: list[list[Candidate]], group: int) -> list[Feature]:
    """Return up to three features that distinguish the cluster at index `group` from the other clusters.

    `sources` holds lists of candidates, each best first, in order of preference. One source supplies the whole name.
    """
    sources = [[candidate for candidate in source if candidate.is_nameable] for source in sources]
    sources = [source for source in sources if source]
    if not sources:
        return []
    strong_sources = (
        source for source in sources if source[0].score >= _MIN_SOURCE_SCORE or source[0].feature.kind in _TERM_KINDS
    )
    candidates = next(strong_sources, max(sources, key=lambda source: source[0].score))
    first = candidates[0]
    if first.feature.kind in _TERM_KINDS:
        terms = [candidate.feature for candidate in candidates if candidate.feature.kind == first.feature.kind]
        return terms[:_MAX_PHRASES]

    selected = [first.feature]
    overlap = first.overlap.copy()  # how well the name so far fits each other cluster
    overlap[group] = 0
    min_score = max(_MIN_SECOND_SCORE, _MIN_SECOND_SCORE_RATIO * first.score)
    remaining = [candidate for candidate in candidates[1:] if candidate.score >= _MIN_SECOND_SCORE]
    while remaining and len(selected) < _MAX_PHRASES:
        gains = [_compute_gain(candidate, overlap) for candidate in remaining]
        best = remaining.pop(int(np.argmax(np.round(gains, 6))))
        resolves_overlap = (overlap * (1 - best.overlap)).max() >= _MIN_THIRD_OVERLAP_REDUCTION
        if not resolves_overlap and (len(selected) > 1 or best.score < min_score):
            break
        selected.append(best.feature)
        overlap *= best.overlap
    return selected


def _compute_gain(candidate: Candidate, overlap: Floats) -> float:
    """Return the candidate's score, raised by the overlap with other clusters that its phrase would remove."""
    removed_overlap = float(overlap @ (1 - candidate.overlap)) / max(float(overlap.sum()), 1)
    return candidate.score * (_REDUNDANT_GAIN + removed_overlap)


def assign_unique_names(
    descriptions: list[ClusterDescription], name_features: list[list[Feature]], nameable_features: list[list[Feature]]
) -> list[ClusterDescription]:
    """Name each description by its `name_features`, and refine equal names with its other `nameable_features`."""
    name_features = list(name_features)
    for refine in _add_very, _replace_levels_by_values, _append_distinct_feature:
        for indices in _find_collisions(name_features):
            equal_names = [name_features[index] for index in indices]
            refined = refine(equal_names, [nameable_features[index] for index in indices])
            for index, features in zip(indices, refined, strict=True):
                name_features[index] = features

    names = [
        ", ".join(feature.phrase for feature in features) or f"cluster {description.cluster_id}"
        for features, description in zip(name_features, descriptions, strict=True)
    ]
    for indices in _find_collisions(name_features):
        for index in indices:
            names[index] += f" (cluster {descriptions[index].cluster_id})"
    used_names: set[str] = set()
    for index, description in enumerate(descriptions):
        while names[index] in used_names:  # only if the user's text imitates a generated name
            names[index] += f" (cluster {description.cluster_id})"
        used_names.add(names[index])
    return [replace(description, name=name) for description, name in zip(descriptions, names, strict=True)]


def _find_collisions(name_features: list[list[Feature]]) -> list[list[int]]:
    """Return the groups of indices whose names have the same phrases, in any order."""
    indices_of_name = defaultdict(list)
    for index, features in enumerate(name_features):
        if features:
            indices_of_name[frozenset(feature.phrase for feature in features)].append(index)
    return [indices for indices in indices_of_name.values() if len(indices) > 1]


def _add_very(names: list[list[Feature]], _: list[list[Feature]]) -> list[list[Feature]]:
    """Of exactly two clusters, call the one that is clearly more extreme "very high" or "very low"."""
    if len(names) != 2:
        return names
    second_effects = {feature.phrase: abs(feature.effect_size) for feature in names[1]}
    differences = {
        feature.phrase: abs(feature.effect_size) - second_effects[feature.phrase]
        for feature in names[0]
        if feature.kind == "number" and feature.direction != "medium"
    }
    phrase = max(differences, key=lambda phrase: abs(differences[phrase]), default=None)
    if phrase is None or abs(differences[phrase]) < _MIN_VERY_EFFECT_DIFFERENCE:
        return names
    extreme = 0 if differences[phrase] > 0 else 1
    refined = list(names)
    refined[extreme] = [
        replace(feature, phrase=f"very {phrase}") if feature.phrase == phrase else feature for feature in names[extreme]
    ]
    return refined


def _replace_levels_by_values(names: list[list[Feature]], _: list[list[Feature]]) -> list[list[Feature]]:
    """Replace "high income" by "income around 86"."""

    def replace_level(feature: Feature) -> Feature:
        if feature.kind not in ("number", "date"):
            return feature
        is_date = feature.kind == "date"
        value = feature.format_value(feature.cluster_value) if is_date else _format_rounded_value(feature)
        return replace(feature, phrase=f"{format_column_name(feature.column)} around {value}")

    return [[replace_level(feature) for feature in features] for features in names]


def _format_rounded_value(feature: Feature) -> str:
    """Format the cluster's value with two digits, or with more if that would equal the overall value."""
    text = format_number(feature.cluster_value, 2)
    if feature.direction != "medium" and text == format_number(feature.overall_value, 2):
        return feature.format_values()[0]
    return text


def _append_distinct_feature(names: list[list[Feature]], nameable_features: list[list[Feature]]) -> list[list[Feature]]:
    """Append to each name its best feature that no other of these clusters has."""
    cluster_counts = Counter(feature.phrase for features in nameable_features for feature in features)
    refined = []
    for name, features in zip(names, nameable_features, strict=True):
        used_keys = {(feature.column, feature.value) for feature in name}
        distinct_features = [
            feature
            for feature in features
            if cluster_counts[feature.phrase] == 1 and (feature.column, feature.value) not in used_keys
        ]
        refined.append(name + distinct_features[:1])
    return refined
