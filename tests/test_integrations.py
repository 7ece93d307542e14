"""saddlecut inside the real scanpy and BERTopic. `make integrations` installs them and runs these."""

import itertools

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import saddlecut
from saddlecut import SaddleCut

pytestmark = pytest.mark.integrations

SUBJECTS = {
    "food": ["bake bread", "roast a chicken", "boil pasta", "fry onions", "make tomato soup", "grill salmon"],
    "bank": ["open a bank account", "repay a loan", "get a mortgage", "cancel a credit card", "wire money", "pay tax"],
    "code": ["debug Python", "compile Rust", "merge a git branch", "parse JSON", "write SQL", "install a compiler"],
}
PREFIXES = ["How do I", "What is the best way to", "Help me", "I would like to", "Is it hard to"]
SUFFIXES = ["", " today", " quickly", " again"]
DOCUMENTS = [
    f"{prefix} {task}{suffix}"
    for tasks in SUBJECTS.values()
    for task, prefix, suffix in itertools.product(tasks, PREFIXES, SUFFIXES)
]
SUBJECT_LABELS = np.repeat(np.arange(3), 120)
TASK_LABELS = np.repeat(np.arange(18), 20)


@pytest.fixture(scope="module")
def sc():
    import scanpy

    return scanpy


@pytest.fixture
def pbmc(sc):
    """700 blood cells that ship with scanpy."""
    adata = sc.datasets.pbmc68k_reduced()
    sc.pp.neighbors(adata)
    return adata


@pytest.mark.parametrize("options", [{}, {"use_rep": "X_pca"}, {"noise": True}])
def test_scanpy_tools_accept_the_clusters(sc, pbmc, options, tmp_path):
    saddlecut.scanpy.cluster(pbmc, **options)
    clusters = pbmc.obs["saddlecut"]
    assert ari(clusters.cat.codes, pbmc.obs["bulk_labels"]) > 0.35
    sc.tl.rank_genes_groups(pbmc, "saddlecut", method="wilcoxon")
    assert pbmc.uns["rank_genes_groups"]["names"].dtype.names == tuple(clusters.cat.categories)
    sc.pl.umap(pbmc, color="saddlecut", show=False)
    assert len(pbmc.uns["saddlecut_colors"]) == len(clusters.cat.categories)
    pbmc.write_h5ad(tmp_path / "cells.h5ad")
    assert sc.read_h5ad(tmp_path / "cells.h5ad").obs["saddlecut"].equals(clusters)


def test_graph_of_scanpy_example_file_is_used(sc):
    adata = sc.datasets.pbmc68k_reduced()
    saddlecut.scanpy.cluster(adata)
    assert adata.uns["saddlecut"]["params"]["obsp"] == "distances"
    assert ari(adata.obs["saddlecut"], adata.obs["bulk_labels"]) > 0.35


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "cosine"}, {"method": "gauss"}, {"method": "gauss", "knn": False}, {"key_added": "other"}],
)
def test_each_neighbor_graph_type_is_supported(sc, options):
    adata = sc.datasets.blobs(n_centers=4, n_observations=400)
    sc.pp.neighbors(adata, **options)
    saddlecut.scanpy.cluster(adata, neighbors_key=options.get("key_added"))
    assert adata.uns["saddlecut"]["params"]["metric"] == "precomputed"
    assert ari(adata.obs["saddlecut"], adata.obs["blobs"]) == 1


def test_duplicate_cells_get_the_same_label(sc):
    adata = sc.datasets.blobs(n_centers=4, n_observations=400)
    adata.X = adata.X.round()
    adata.X[:40] = adata.X[40:80]
    sc.pp.neighbors(adata)
    saddlecut.scanpy.cluster(adata)
    assert adata.uns["saddlecut"]["diagnostics"]["distinct_rows"] == 360
    assert ari(adata.obs["saddlecut"], np.r_[adata.obs["blobs"][40:80], adata.obs["blobs"][40:]]) == 1


@pytest.fixture(scope="module")
def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def build_topic_model(encoder, model, umap, **options):
    from bertopic import BERTopic
    from bertopic.dimensionality import BaseDimensionalityReduction

    reducer = None if umap else BaseDimensionalityReduction()  # None is BERTopic's own UMAP
    return BERTopic(embedding_model=encoder, umap_model=reducer, hdbscan_model=model, **options)


@pytest.mark.parametrize("umap", [True, False])
@pytest.mark.parametrize("parameters", [{}, {"noise": True}, {"metric": "cosine"}])
def test_bertopic_fits_and_transforms(encoder, umap, parameters):
    topics = build_topic_model(encoder, SaddleCut(**parameters), umap)
    labels, probabilities = topics.fit_transform(DOCUMENTS)
    assert max(ari(labels, TASK_LABELS), ari(labels, SUBJECT_LABELS)) > 0.75
    assert np.array_equal(probabilities, topics.hdbscan_model.probabilities_)
    assert list(topics.transform(DOCUMENTS)[0]) == labels
    assert list(topics.transform(["How can I bake bread quickly"])[0]) == [labels[0]]
    assert "bread" in dict(topics.get_topic(labels[0]))


def test_bertopic_reduces_saves_and_loads(encoder, tmp_path):
    topics = build_topic_model(encoder, SaddleCut(18), umap=False, nr_topics=3, calculate_probabilities=True)
    labels, _ = topics.fit_transform(DOCUMENTS)
    assert len(set(labels)) == 3
    topics.save(tmp_path / "topics", save_embedding_model=False)
    loaded = type(topics).load(tmp_path / "topics", embedding_model=encoder)
    assert list(loaded.transform(DOCUMENTS)[0]) == labels
