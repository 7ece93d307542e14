"""Inputs for the speed benchmarks. Each `generate_*(n_rows, rng)` returns the rows and their labels."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

VOCABULARY_SIZE = 50_000
WORDS_PER_DOCUMENT = 60


def generate_plane(n_rows, rng):
    """A grid of ten three-quarter rings and ten blobs."""
    labels = rng.integers(20, size=n_rows)
    directions = np.exp(1.5j * np.pi * rng.random(n_rows))
    centers = 9 * (labels % 5 + 1j * (labels // 5 % 2)) + 3 * directions * (labels < 10)
    deviations = np.where(labels < 10, 0.15, 0.2 + labels / 50)
    return np.c_[centers.real, centers.imag] + deviations[:, None] * rng.normal(size=(n_rows, 2)), labels


def generate_rounded_plane(n_rows, rng):
    """The plane to one decimal, so that most rows have many copies."""
    X, labels = generate_plane(n_rows, rng)
    return X.round(1), labels


def generate_blob_grid(n_rows, rng, n_clusters, spacing=6):
    """Gaussian clusters of unit deviation on a square grid. At the default spacing they touch."""
    labels = rng.integers(n_clusters, size=n_rows)
    centers = spacing * np.column_stack(np.divmod(labels, np.ceil(n_clusters**0.5)))
    return centers + rng.normal(size=(n_rows, 2)), labels


def generate_subspaces(n_rows, rng, n_features, rank, n_clusters, center_deviation):
    """Gaussian clusters that each lie near a random subspace."""
    labels = rng.integers(n_clusters, size=n_rows)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    X *= 0.2
    for label in range(n_clusters):
        rows = np.flatnonzero(labels == label)
        coordinates = rng.standard_normal((len(rows), rank), np.float32)
        basis = rng.normal(0, rank**-0.5, (rank, n_features)).astype(np.float32)
        X[rows] += coordinates @ basis + rng.normal(0, center_deviation, n_features).astype(np.float32)
    return X, labels


def generate_isotropic(n_rows, rng, n_features, n_clusters, separation):
    """Gaussian clusters of unit deviation and full rank. The nearest two centers are `separation` apart."""
    labels = rng.integers(n_clusters, size=n_rows)
    centers = rng.normal(size=(n_clusters, n_features)) if n_features > 1 else np.arange(n_clusters)[:, None]
    distances = np.linalg.norm(centers[:, None] - centers, axis=2)
    centers = (centers * separation / distances[distances > 0].min()).astype(np.float32)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    for start in range(0, n_rows, 10_000):
        X[start : start + 10_000] += centers[labels[start : start + 10_000]]
    return X, labels


def generate_imbalanced(n_rows, rng):
    """One cluster with 98% of the rows and four small ones, in eight columns."""
    labels = rng.choice(5, n_rows, p=[0.98] + [0.005] * 4)
    return 10 * np.eye(8)[labels] + rng.normal(size=(n_rows, 8)), labels


def generate_locations(n_rows, rng, n_clusters=20):
    """Latitudes and longitudes around `n_clusters` centers."""
    X, labels = generate_blob_grid(n_rows, rng, n_clusters, spacing=10)
    return X + np.array([-20, 100]), labels


def generate_word_indices(n_rows, rng):
    """Documents whose words follow Zipf's law. Half of the words depend on one of 20 topics."""
    labels = rng.integers(20, size=n_rows)
    shape = (n_rows, WORDS_PER_DOCUMENT)
    ranks = (VOCABULARY_SIZE ** rng.random(shape)).astype(int) - 1
    topic_offsets = (rng.random(shape) < 0.5) * 2003 * (1 + labels[:, None])
    return (ranks + topic_offsets) % VOCABULARY_SIZE, labels


def generate_sparse_text(n_rows, rng):
    """The sparse TF-IDF rows of `generate_word_indices`."""
    words, labels = generate_word_indices(n_rows, rng)
    rows = np.repeat(np.arange(n_rows), WORDS_PER_DOCUMENT)
    counts = sp.csr_array((np.ones(words.size), (rows, words.ravel())), (n_rows, VOCABULARY_SIZE))
    return TfidfTransformer().fit_transform(counts), labels


def load_mnist(path):
    with np.load(path) as arrays:
        return arrays["X"].astype(np.float32), arrays["y"][0]


WORKLOADS = {
    "plane": generate_plane,
    "cytometry": partial(generate_subspaces, n_features=16, rank=6, n_clusters=20, center_deviation=2),
    "embeddings": partial(generate_subspaces, n_features=384, rank=12, n_clusters=100, center_deviation=0.5),
    "full rank": partial(generate_isotropic, n_features=40, n_clusters=20, separation=8),
    "12 blobs": partial(generate_blob_grid, n_clusters=12),
    "1,000 clusters": partial(generate_blob_grid, n_clusters=1000, spacing=8),
    "repeated rows": generate_rounded_plane,
    "one huge cluster": generate_imbalanced,
    "sparse text": generate_sparse_text,
}
