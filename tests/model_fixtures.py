"""Small models that together use every record of the schema. Run this file to write them to tests/models.

It replaces the directory of the current format, so run it only while no release has written that format.
"""

import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import scipy.sparse as sp
from samples import generate_blobs
from scipy.spatial.distance import cdist

from saddlecut import IDPCA, DensityPeaks, GraphSpectral, PrototypeSpectral, ReducedGraph, SaddleCut, SpectralNet
from saddlecut.persistence.schema import FORMAT
from saddlecut.preprocessing.columns import ColumnPreprocessor, Standardizer
from saddlecut.preprocessing.input_format import InputFormat
from saddlecut.preprocessing.text.embedders import SentenceEmbedder, TfidfEmbedder

MODELS_DIRECTORY = Path(__file__).parent / "models"
CURRENT_DIRECTORY = MODELS_DIRECTORY / f"format-{FORMAT}"


def generate_rows(n_features):
    """Return 60 training rows and 12 queries from three clusters."""
    centers = np.tile(12 * np.eye(3), 30)[:, :n_features]
    X, _ = generate_blobs(centers, [24, 20, 16])
    queries, _ = generate_blobs(centers, [4, 4, 4], seed=1)
    return X.round(1), queries.round(1)


def fit_case(model, n_features=2, convert=lambda rows, training_rows: rows, **fit_arguments):
    X, queries = generate_rows(n_features)
    return model.fit(convert(X, X), **fit_arguments), convert(queries, X)


def to_sparse(rows, training_rows):
    return sp.csr_array(rows * (rows > 6))


def to_affinities(rows, training_rows):
    return 1.0 * (cdist(rows, training_rows) < 4)


def fit_approximate_case():
    with patch("saddlecut.neighbors.MAX_EXACT_POINTS", 10):
        return fit_case(SaddleCut(3), 8)


def fit_two_level_case():
    with patch.multiple("saddlecut.neighbors.ivf", _MAX_FLAT_CENTERS=4, _CENTERS_PER_UPPER_CELL=2):
        return fit_approximate_case()


def fit_command_case():
    X, queries = (rows * [1, 1000] for rows in generate_rows(2))
    scaling = Standardizer.from_rows(X)
    model = SaddleCut(3).fit(scaling.apply(X))
    model.columns_ = ColumnPreprocessor.from_scaling(["age", "income"], scaling)
    model.cluster_names_ = ["young", None, "old"]
    return model, queries


def fit_refit_case():
    X, queries = generate_rows(2)
    background = np.random.default_rng(0).uniform(-40, 50, (60, 2))
    previous_model = SaddleCut().fit(X[24:])
    return SaddleCut(noise=True).fit(np.r_[X, background], previous_model=previous_model), queries


def fit_mixed_case():
    X, queries = (np.c_[rows, rows[:, :2] + rows[:, 2:] > 6] for rows in generate_rows(3))
    queries[0, 2] = np.nan
    frame = pl.DataFrame(X, ["latitude", "longitude", "depth", "first_flag", "second_flag"])
    return SaddleCut(metric="mixed").fit(frame), queries


def fit_text_case(embedder):
    model, queries = fit_case(SaddleCut(3))
    model.columns_ = ColumnPreprocessor.from_scaling(None, None)
    model.columns_.input_format_ = InputFormat(",", ("-999",), text_column="message", embedder=embedder)
    model.generated_names_ = ["late", "parcel", "late parcel"]
    return model, queries


# Each function returns a fitted model and queries for it.
CASES = {
    "plane": lambda: fit_case(SaddleCut(noise=True), sample_weight=np.arange(60) % 4),
    "discrete": lambda: fit_case(SaddleCut(), convert=lambda rows, training_rows: np.c_[rows, rows[:, 0] > 6]),
    "cosine": lambda: fit_case(SaddleCut((2, 4), metric="cosine"), 8),
    "known-labels": lambda: fit_case(SaddleCut(), known_labels=np.r_[0, np.full(58, -1), 1]),
    "approximate": fit_approximate_case,
    "two-level": fit_two_level_case,
    "sparse": lambda: fit_case(SaddleCut(3), 66, to_sparse),
    "sparse-manhattan": lambda: fit_case(SaddleCut(3, metric="manhattan"), 66, to_sparse),
    "precomputed": lambda: fit_case(SaddleCut(3, metric="precomputed"), convert=cdist),
    "mixed": fit_mixed_case,
    "refit": fit_refit_case,
    "command": fit_command_case,
    "tfidf": lambda: fit_text_case(TfidfEmbedder(["late", "parcel"], np.array([1.5, 2.5]))),
    "sentence-model": lambda: fit_text_case(SentenceEmbedder("owner/model", "0" * 40, np.float32([0.6, 0.8]))),
    "density-peaks": lambda: fit_case(DensityPeaks(3, halo=True)),
    "fknn": lambda: fit_case(DensityPeaks(3, "fknn", pca=2), 3),
    "idpca": lambda: fit_case(IDPCA(3, r="auto")),
    "graph-spectral": lambda: fit_case(GraphSpectral(3)),
    "given-graph": lambda: fit_case(GraphSpectral(3, "precomputed"), convert=to_affinities),
    "prototype-spectral": lambda: fit_case(PrototypeSpectral(3)),
    "reduced-graph": lambda: fit_case(ReducedGraph()),
    "spectral-net": lambda: fit_case(SpectralNet(3, hidden=(8, 8), pairs=None, max_steps=60)),
}


def to_dense(X):
    return X.toarray() if sp.issparse(X) else X


def collect_outputs(model, queries):
    """Return the model's results for its training rows and for `queries`."""
    outputs = {"labels_": getattr(model, "labels_", [])}
    for method in "predict", "predict_proba", "transform":
        if hasattr(model, method):
            outputs[method] = to_dense(getattr(model, method)(queries))
    if isinstance(model, SaddleCut):
        outputs["cut"] = model.cut(3)
        outputs["to_linkage"] = model.to_linkage(3)
    return outputs


def write_fixtures():
    cases = {name: fit() for name, fit in CASES.items()}
    shutil.rmtree(CURRENT_DIRECTORY, ignore_errors=True)
    CURRENT_DIRECTORY.mkdir()
    for name, (model, queries) in cases.items():
        path = CURRENT_DIRECTORY / f"{name}.saddlecut"
        model.save(path)
        np.savez_compressed(path.with_suffix(".npz"), rows=to_dense(queries), **collect_outputs(model, queries))


if __name__ == "__main__":
    write_fixtures()
