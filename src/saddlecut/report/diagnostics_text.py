"""Explain a model's parameters and `diagnostics_` in sentences."""

from collections.abc import Iterator
from typing import Any

from saddlecut.utils.formatting import format_count, format_number

_METRIC_SENTENCES = {
    "euclidean": "Rows were compared by Euclidean (straight-line) distance.",
    "cosine": "Rows were compared by cosine distance, which ignores their length.",
    "manhattan": "Rows were compared by Manhattan distance, the sum of the absolute differences.",
    "haversine": "Rows were compared by great-circle distance between their latitudes and longitudes.",
    "mixed": "Rows were compared on their numbers and categories together.",
    "precomputed": "The distances between the rows were precomputed.",
}


def explain_model(model: Any, n_clusters: int, noise_count: int) -> list[tuple[str, str]]:
    """Return a heading and a paragraph for each stage on which `model` has parameters or diagnostics."""
    diagnostics = getattr(model, "diagnostics_", {})
    sections = {
        "Number of clusters": _explain_cluster_count(model, diagnostics, n_clusters),
        "Distances": _explain_distances(model, diagnostics),
        "Neighbours": _explain_neighbors(diagnostics),
        "Clusters": _explain_clusters(model, diagnostics, noise_count),
    }
    paragraphs = {heading: " ".join(sentences) for heading, sentences in sections.items()}
    return [(heading, paragraph) for heading, paragraph in paragraphs.items() if paragraph]


def _explain_cluster_count(model: Any, diagnostics: dict[str, Any], n_clusters: int) -> Iterator[str]:
    requested = getattr(model, "n_clusters", None)
    if isinstance(requested, tuple | list):
        yield f"{n_clusters:,} scored best in the requested range, {requested[0]:,} to {requested[1]:,}."
    elif requested is not None:
        yield f"The requested number was {requested:,}."
    elif any(getattr(model, name, None) is not None for name in ("centers", "min_rho", "min_delta")):
        yield "The number follows from the given centres or thresholds."
    else:
        yield f"No number was requested, and {type(model).__name__} selected {n_clusters:,}."
    other_counts = [f"{count:,}" for count in getattr(model, "candidate_counts_", []) if count != n_clusters]
    if diagnostics.get("featureless"):
        yield "The rows look like one group: no split is clearer than chance would give."
    elif other_counts:
        yield f"Other good numbers, best first: {', '.join(other_counts)}."


def _explain_distances(model: Any, diagnostics: dict[str, Any]) -> Iterator[str]:
    metric = getattr(model, "metric", None)
    if metric in _METRIC_SENTENCES:
        yield _METRIC_SENTENCES[metric]
    if component_count := diagnostics.get("components"):
        yield f"The {model.n_features_in_:,} columns were first reduced to {component_count} principal components."
    n_rows = len(model.labels_)
    unique_count = diagnostics.get("distinct_rows", n_rows)
    if unique_count < n_rows:
        yield f"Duplicate rows were merged and weighted, which left {format_count(unique_count, 'unique row')}."
    if "prototypes" in diagnostics:
        yield f"The rows were represented by {format_count(diagnostics['prototypes'], 'prototype')}."


def _explain_neighbors(diagnostics: dict[str, Any]) -> Iterator[str]:
    if "dimension" in diagnostics and "neighbors" in diagnostics:
        dimension = max(round(diagnostics["dimension"]), 1)
        neighbors = format_count(diagnostics["neighbors"], "nearest neighbour")
        yield f"The intrinsic dimension of the rows is about {dimension}, so each row was linked to its {neighbors}."
    if "n_neighbors" in diagnostics:
        yield f"Each row was compared with its {format_count(diagnostics['n_neighbors'], 'nearest neighbour')}."
    if "dc" in diagnostics:
        yield f"A row's density counts the rows within a distance of about {format_number(diagnostics['dc'])}."
    if "edges" in diagnostics:
        yield f"The graph has {format_count(diagnostics['edges'], 'edge')}."
    if diagnostics.get("search") == "approximate":
        yield f"The search was approximate. In a sample it found {diagnostics['recall']:.0%} of the true neighbours."
    if diagnostics.get("pieces", 1) > 1:
        yield f"The graph has {diagnostics['pieces']:,} connected components."


def _explain_clusters(model: Any, diagnostics: dict[str, Any], noise_count: int) -> Iterator[str]:
    if diagnostics.get("partition") == "latent_class":
        yield "The clusters are latent classes: groups within which the columns are as unrelated as possible."
    elif "basins" in diagnostics:
        basins = format_count(diagnostics["basins"], "small group")
        yield f"Linking each row to a denser neighbour gave {basins}."
        yield "The most strongly linked groups were merged first, so the clusters meet where links are weak."
    if gaussian_count := diagnostics.get("gaussian_clusters"):
        yield f"{gaussian_count:,} clusters overlap, so a Gaussian mixture set their boundaries."
    if min_cluster_size := getattr(model, "min_cluster_size", None):
        yield f"The minimum cluster size was {format_count(min_cluster_size, 'row')}."
    if diagnostics.get("converged") is False:
        yield "The eigensolver did not reach its tolerance, so the clusters may be inaccurate."
    if background_count := diagnostics.get("background_rows"):
        yield f"A background of {format_count(background_count, 'row')} had no structure, and was left out first."
    if noise_count:
        yield f"No cluster was assigned to {format_count(noise_count, 'row')}."
