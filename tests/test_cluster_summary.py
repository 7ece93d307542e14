"""Names, stability and ids: from `SaddleCut.describe_clusters`, and in the outputs of the command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from samples import generate_blobs, generate_customers, generate_locations, generate_three_blobs
from scipy.spatial.distance import pdist, squareform
from sklearn.neighbors import kneighbors_graph

from saddlecut import SaddleCut, load
from saddlecut.report import build_report

TOPICS = ["parcel courier delivery late", "refund invoice payment card", "password login account locked"]


def write_blobs(path, sizes, seed=0):
    X, y = generate_blobs([[25, 30], [45, 80], [65, 30], [90, 90]][: len(sizes)], sizes, 2, seed)
    pl.DataFrame(X * [1, 1000], ["age", "income"]).write_csv(path)
    return y


def write_texts(path, sizes, rng):
    y = np.repeat(np.arange(len(sizes)), sizes)
    texts = [" ".join(["about my", *rng.choice(TOPICS[topic].split(), 12), f"order{rng.integers(40)}"]) for topic in y]
    pl.DataFrame({"message": texts}).write_csv(path)
    return y


def test_describe_clusters_names_by_clustered_columns_only():
    table, labels = generate_customers(600)
    frame = SaddleCut(metric="mixed").fit(table.assign(label=labels)).describe_clusters(table.assign(label=labels))
    assert isinstance(frame, pd.DataFrame)
    assert frame["name"].nunique() == 3
    assert not frame["name"].str.contains("label").any()


def test_describe_clusters_reads_locations_and_ignores_distances():
    locations = generate_locations()[0].to_numpy()
    frame = SaddleCut(metric="haversine").fit(locations).describe_clusters(locations)
    assert frame["kind"].to_list() == ["location"] * 3
    X, y = generate_three_blobs()
    model = SaddleCut(metric="precomputed").fit(pdist(X))
    table = {"site": np.array(["north", "south", "west"])[y]}
    for distances in pdist(X), squareform(pdist(X)), None:
        assert model.describe_clusters(distances, table=table)["value"].to_list() == ["north", "south", "west"]
    assert "3 clusters" in build_report(model, pdist(X)).html
    with pytest.raises(ValueError, match="X has 449 rows, but there are 450 labels"):
        model.describe_clusters(X[1:])


def test_all_outputs_have_the_same_names(run_command, get_summary):
    table, _ = generate_customers(600)
    table.to_csv("in.csv", index=False)
    outputs = "-o", "out.csv", "--names", "--summary", "summary.csv", "--report", "report.html", "--save-model", "model"
    clusters = get_summary("in.csv", *outputs)["clusters"]
    names = [cluster["name"] for cluster in clusters]
    assert len(set(names)) == 3
    assert all(cluster["stability"] > 0.85 and cluster["features"] for cluster in clusters)
    assert pl.read_csv("out.csv")["cluster_name"].to_list() == [names[label] for label in read_labels()]
    summary = pl.read_csv("summary.csv")
    assert summary["description"].to_list() == [f["description"] for cluster in clusters for f in cluster["features"]]
    assert summary["name"].unique(maintain_order=True).to_list() == names
    assert list(load("model").describe_clusters(table)["name"].unique()) == names
    _, stdout = run_command("cluster", "in.csv")
    assert all(name in stdout and name in Path("report.html").read_text() for name in names)
    assert run_command("predict", "model", "in.csv", "-o", "new.csv", "--names")[0] == 0
    assert Path("new.csv").read_text() == Path("out.csv").read_text()


@pytest.mark.parametrize("name", ["summary.xlsx", "summary.parquet", "summary.tsv"])
def test_summary_file_formats(name, get_summary):
    write_blobs("in.csv", [150, 100])
    pl.read_csv("in.csv").write_parquet("in.parquet")
    get_summary("in.parquet", "--summary", name)
    reread = get_summary(name, "--columns", "size,fraction", "-k", "1")
    assert reread["rows"] == 4


def test_stability_from_sample_marks_arbitrary_split(get_summary):
    X, _ = generate_blobs(np.eye(5)[:3] * 30, [12_000, 3000, 10])
    np.save("in.npy", X)
    clusters = get_summary("in.npy", "-k", "7")["clusters"]
    stability = {cluster["rows"]: cluster["stability"] for cluster in clusters}
    assert stability.pop(3000) > 0.95
    assert stability.pop(10, None) is None
    assert np.mean(list(stability.values())) < 0.75


@pytest.mark.parametrize("seed", range(6))
def test_stability_of_small_table_survives_tight_min_cluster_size(seed):
    table = pl.DataFrame(np.random.default_rng(seed).normal(size=(20, 2)), ["age", "income"])
    model = SaddleCut(metric="mixed", min_cluster_size=5).fit(table)
    n_clusters = model.get_stages().hierarchy.max_clusters
    assert model.set_params(n_clusters=n_clusters).fit(table).stability(table).min() > 0


def test_previous_model_keeps_ids_in_every_output(run_command, get_summary):
    write_blobs("old.csv", [300, 200, 100])
    get_summary("old.csv", "--save-model", "model")
    y = write_blobs("new.csv", [100, 0, 200, 300], seed=1)
    status, stdout = run_command(
        "cluster",
        "new.csv",
        "--previous-model",
        "model",
        "--save-model",
        "model",
        "-o",
        "out.csv",
        "--summary",
        "s.csv",
    )
    assert status == 0
    assert "Continued: 2, 0.\nAppeared: 3.\nVanished: 1.\n" in stdout
    assert read_labels() == list(y)
    changes = pl.read_csv("s.csv").unique("cluster", maintain_order=True).select("cluster", "size", "change").rows()
    assert changes == [(3, 300, "appeared"), (2, 200, "continued"), (0, 100, "continued"), (1, 0, "vanished")]

    _, stdout = run_command("predict", "model", "old.csv", "-o", "out.csv", "--json")
    summary = json.loads(stdout)
    assert [cluster["cluster"] for cluster in summary["clusters"]] == [3, 2, 0]
    assert (read_labels()[0], read_labels()[-1]) == (0, 2)
    assert 200 <= summary["outlier_rows"] < 220
    assert summary["outlier_threshold"] == load("model").outlier_threshold_


def test_partial_fit_of_saved_model_moves_known_names_with_their_clusters(get_summary):
    y = write_blobs("in.csv", [200, 100])
    table = pd.read_csv("in.csv")
    table.assign(tier=np.where(table.index % 20, "", np.array(["gold", "silver"])[y])).to_csv("in.csv", index=False)
    get_summary("in.csv", "--known", "tier", "--scale", "--save-model", "model")
    write_blobs("new.csv", [0, 300], seed=1)
    model = load("model").partial_fit(pd.read_csv("new.csv"))
    assert (model.cluster_names_, list(model.cluster_ids_)) == (["silver", "gold"], [1, 0])


def test_model_of_format_1_passes_on_its_ids(get_summary):
    path = Path(__file__).parent / "models" / "format-1" / "command.saddlecut"
    old = load(path)
    rows = np.load(path.with_suffix(".npz"))["rows"]
    centers = [rows[old.predict(rows) == label].mean(axis=0) for label in range(3)]
    X, _ = generate_blobs(centers, [30, 50, 70], 0.05 * rows.std(axis=0))
    table = pl.DataFrame(X, old.columns_.names)
    table.write_csv("in.csv")
    assert get_summary("in.csv", "--previous-model", str(path), "-k", "3", "-o", "out.csv")["metric"] == "euclidean"
    assert read_labels() == list(old.predict(table))
    assert set(old.partial_fit(table).cluster_ids_) == {0, 1, 2}


def test_previous_model_with_another_vocabulary_keeps_ids(get_summary, rng):
    write_texts("old.csv", [200, 100], rng)
    get_summary("old.csv", "--embedding-model", "tfidf", "-k", "2", "--save-model", "model")
    y = write_texts("new.csv", [60, 120, 240], rng)
    summary = get_summary("new.csv", "--previous-model", "model", "-k", "3", "-o", "out.csv")
    assert read_labels() == list(y)
    assert set(summary["clusters"][0]["name"].split(", ")) <= set(TOPICS[2].split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--ignore", "age"), "other columns to cluster than model: 'age' is missing"),
        (("--metric", "cosine"), "metric 'mixed', not 'cosine'"),
        (("--report", "model"), "model is the input"),
        (("--summary", "summary.npy"), "Unknown file format of summary.npy"),
    ],
)
def test_invalid_refit_names_the_cause(arguments, message, run_command, get_summary):
    write_blobs("in.csv", [60, 40])
    get_summary("in.csv", "--save-model", "model")
    status, _ = run_command("cluster", "in.csv", "--previous-model", "model", *arguments)
    assert message in status


@pytest.mark.parametrize("has_graph", [False, True])
def test_cells_are_named_by_genes_and_drawn_on_stored_umap(has_graph, get_summary, rng):
    anndata = pytest.importorskip("anndata")
    components, y = generate_blobs(15 * np.eye(3, 10), [90, 60, 30])
    cells = anndata.AnnData(sp.csr_matrix(rng.poisson(0.2 + 5 * np.eye(3, 30)[y]).astype(np.float32)))
    cells.var_names = ["CD3D", "MS4A1", "LYZ", *(f"GENE{index}" for index in range(27))]
    cells.obsm = {"X_pca": components, "X_umap": components[:, 1:3]}
    if has_graph:
        cells.obsp["distances"] = kneighbors_graph(components, 14, mode="distance")
    cells.write_h5ad("cells.h5ad")
    clusters = get_summary("cells.h5ad", "--report", "report.html")["clusters"]
    assert [cluster["name"] for cluster in clusters] == ["CD3D", "MS4A1", "LYZ"]
    assert all(cluster["stability"] > 0.9 for cluster in clusters)
    assert "drawn at its UMAP coordinates" in Path("report.html").read_text()


def test_old_h5ad_layout_is_rejected_with_the_conversion(run_command):
    with pytest.importorskip("h5py").File("cells.h5ad", "w") as file:
        file["X"] = np.eye(3)
        file["obs"] = np.zeros(3, [("index", "S4")])
    assert "save it again with write_h5ad" in run_command("cluster", "cells.h5ad")[0]


@pytest.mark.parametrize("name", ["in.csv", "in.npy"])
def test_command_reads_infinite_and_condensed_distances(name, run_command, get_summary):
    X, y = generate_blobs([[0, 0], [30, 0]], [40, 30])
    distances = np.where(pdist(X) > 15, np.inf, pdist(X))
    np.save("in.npy", distances)
    pd.DataFrame(squareform(distances)).add_prefix("item").to_csv("in.csv", index=False)
    get_summary(name, "--metric", "precomputed", "-o", "out.csv", "--report", "report.html")
    assert read_labels() == list(y)
    Path("in.csv").write_text(Path("in.csv").read_text().replace("inf", "far", 1))
    assert "Found 'far' at row 2" in run_command("cluster", "in.csv", "--metric", "precomputed")[0]
