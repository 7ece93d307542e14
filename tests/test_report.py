"""The report's content, read from its embedded JSON. test_report_page.py tests the page in a browser."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from samples import generate_blobs, generate_three_blobs
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from saddlecut import IDPCA, DensityPeaks, GraphSpectral, PrototypeSpectral, SaddleCut, SpectralNet, reduced_graph
from saddlecut.description import compute_descriptions
from saddlecut.description import sampling as description_sampling
from saddlecut.report import build_report, sampling

X_2D, _ = generate_three_blobs()
# Cluster i is high in column i.
X_6D, LABELS_6D = generate_blobs(12 * np.eye(6)[:3], [120, 90, 60], seed=1)
FEATURE_FIELDS = ("label", "phrase", "direction", "effect_size", "cluster_value", "overall_value")


def parse_data(report):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report.html)[1])


def get_fitted_level(report):
    data = parse_data(report)
    return data["levels"][data["fittedIndex"]]


def get_features(card):
    return [dict(zip(FEATURE_FIELDS, feature, strict=True)) for feature in card["features"]]


def get_names(report):
    return [card["name"] for card in get_fitted_level(report)["cards"]]


def test_every_slider_level_equals_a_cut():
    model = SaddleCut().fit(X_2D)
    data = parse_data(build_report(model, X_2D))
    counts = [len(level["cards"]) for level in data["levels"]]
    assert counts == sorted({*range(2, 11), *model.candidate_counts_})
    assert counts[data["fittedIndex"]] == 3
    for count, level in zip(counts, data["levels"], strict=True):
        labels = model.cut(count)
        assert level["labels"] == labels.tolist()
        assert [card["size"] for card in level["cards"]] == np.bincount(labels).tolist()
        assert all(set(labels[card["examples"]["rows"]]) == {card["label"]} for card in level["cards"])
        assert len(set(level["colors"])) == len({card["name"] for card in level["cards"]}) == count
    assert [card["peak"] for card in data["levels"][data["fittedIndex"]]["cards"]] == model.exemplars_.tolist()


def pad_with_sparse_zeros(X):
    return sp.hstack([sp.coo_array(X), sp.coo_array((len(X), 100))], "csr")


@pytest.mark.parametrize(
    ("metric", "convert"),
    [
        ("euclidean", np.asarray),
        ("euclidean", sp.coo_matrix),
        ("euclidean", pad_with_sparse_zeros),
        ("euclidean", np.ndarray.tolist),
        ("cosine", np.float32),
        ("manhattan", np.asarray),
        ("manhattan", pad_with_sparse_zeros),
        ("precomputed", pairwise_distances),
        ("precomputed", lambda X: kneighbors_graph(X, 15, mode="distance")),
    ],
)
def test_every_metric_and_container_finds_the_distinguishing_column(metric, convert):
    X = convert(X_6D)
    model = SaddleCut(3, metric=metric).fit(X)
    cards = get_fitted_level(build_report(model, X, values=X_6D if metric == "precomputed" else None))["cards"]
    for index, card in enumerate(cards):
        features = get_features(card)
        assert (features[0]["label"], features[0]["effect_size"]) == (f"column {index}", 1.0)
        assert {feature["label"] for feature in features} <= {"column 0", "column 1", "column 2"}


def test_distances_are_not_described_as_columns():
    distances = pairwise_distances(X_6D)
    data = parse_data(build_report(SaddleCut(3, metric="precomputed").fit(distances), distances))
    assert data["outliers"]["header"] == data["colorColumns"] == []
    for level in data["levels"]:
        assert level["outlierReasons"] == level["comparison"] == []
        assert all(card["features"] == [] for card in level["cards"])


@pytest.mark.parametrize(
    ("model", "has_slider"),
    [
        (DensityPeaks(3, halo=True), True),
        (DensityPeaks(centers=[260, 0, 130]), True),
        (IDPCA(3), True),
        (GraphSpectral(3), False),
        (GraphSpectral(3, graph="precomputed"), False),
        (PrototypeSpectral(3, 20), False),
        (SpectralNet(3, pairs=None), False),
        (KMeans(3, random_state=0), False),
        (DBSCAN(2.2), False),
        (DBSCAN(1e-9), False),
    ],
    ids=repr,
)
def test_other_estimators_show_their_labels_and_are_not_mutated(model, has_slider):
    X = reduced_graph(X_6D) if getattr(model, "graph", None) == "precomputed" else X_6D
    labels = model.fit(X).labels_.copy()
    parameters = model.get_params()
    report = build_report(model, X)
    level = get_fitted_level(report)
    assert level["labels"] == labels.tolist()
    assert level["noiseCount"] == (labels < 0).sum()
    assert ('id="slider"' in report.html) == ("selects its centres from this graph" in report.html) == has_slider
    assert np.array_equal(model.labels_, labels)
    assert model.get_params() == parameters


@pytest.mark.parametrize("transform_output", ["default", "pandas"])
@pytest.mark.parametrize("library", [pd, pl])
def test_pipeline_is_described_in_the_units_of_its_input(library, transform_output):
    if library is pl:
        pytest.importorskip("sklearn", minversion="1.9")  # an earlier ColumnTransformer fails on Polars 2
    wine = load_wine()
    columns = dict(zip(wine.feature_names, wine.data.T.copy(), strict=True))
    columns["ash"][5] = np.nan
    frame = library.DataFrame(columns | {"cultivar": wine.target_names[wine.target].tolist()})
    transformer = make_column_transformer((make_pipeline(SimpleImputer(), StandardScaler()), wine.feature_names))
    with sklearn.config_context(transform_output=transform_output if library is pd else "default"):
        pipeline = make_pipeline(transformer, SaddleCut(3)).fit(frame)
        report = build_report(pipeline, frame)
    labels = pipeline[-1].labels_
    is_member = labels == labels[0]
    features = {feature["label"]: feature for feature in get_features(get_fitted_level(report)["cards"][labels[0]])}
    assert features["proline"]["cluster_value"] == f"{np.median(columns['proline'][is_member]):.0f}"
    assert features["proline"]["overall_value"] == f"{np.median(columns['proline']):.0f}"
    assert features["cultivar: class_0"]["cluster_value"] == f"{np.mean(wine.target[is_member] == 0):.0%}"


def test_pandas_output_setting_does_not_change_the_report():
    values = X_6D.copy()
    values[0, 0] = np.nan
    model = SaddleCut(3).fit(X_6D)
    expected = parse_data(build_report(model, X_6D, values=values))["levels"]
    with sklearn.config_context(transform_output="pandas"):
        assert parse_data(build_report(model, X_6D, values=values))["levels"] == expected


def test_cells_and_row_names_are_shown_as_written():
    frame = pd.DataFrame(X_2D, columns=["x", "y"], index=[f"item {row}" for row in range(len(X_2D))])
    model = SaddleCut().fit(frame)
    assert parse_data(build_report(model, frame))["rowNames"] == list(frame.index)
    table = pl.DataFrame({"code": ["007", None] * 225, "x": [f"{x:.2f}".replace(".", ",") for x in frame["x"]]})
    data = parse_data(build_report(model, frame, table=table, row_numbers=pl.Series(range(2, 452))))
    assert data["rowNames"] == [str(row) for row in range(2, 452)]
    outliers = data["outliers"]
    assert outliers["header"] == ["x", "y", "code"]
    for row, (x, _, code) in zip(outliers["rows"], outliers["cells"], strict=True):
        assert (x, code) == (table["x"][row], table["code"][row] or "")


@pytest.mark.parametrize(
    ("frame", "header"),
    [
        (pd.DataFrame(X_6D, columns=["a", "a", 0, 1, 2, 3]), ["a", "a (2)", "0", "1"]),
        (pd.DataFrame(X_6D, columns=list("abcdef")).astype(object), list("abcd")),
        (pd.DataFrame(X_6D, columns=list("abcdef")).astype("Float64"), list("abcd")),
        (pl.DataFrame(X_6D, ["^a.*$", "*", "c", "d", "e", "f"]), ["^a.*$", "*", "c", "d"]),
    ],
    ids=["repeated names", "objects", "nullable", "names like patterns"],
)
def test_any_numeric_frame_keeps_its_columns(frame, header):
    examples = get_fitted_level(build_report(SaddleCut(3).fit(X_6D), X_6D, values=frame))["cards"][0]["examples"]
    assert examples["header"] == header
    assert np.allclose(np.array(examples["cells"], float), X_6D[examples["rows"], :4])


def test_missing_values_are_shown_as_empty_cells():
    model = SaddleCut(3).fit(X_6D)
    values = X_6D[:, :2].copy()
    values[model.outlier_scores_.argmax()] = [np.nan, np.inf]
    table = {"day": pd.Series(pd.NaT, range(len(X_6D))), "count": pd.Series(pd.NA, range(len(X_6D)), "Int64")}
    outliers = parse_data(build_report(model, X_6D, values=values, table=table))["outliers"]
    assert outliers["cells"][0] == ["", "inf", "", ""]


def test_frame_without_numeric_columns_describes_the_clusters():
    model = SaddleCut(3).fit(X_6D)
    outlier = model.outlier_scores_.argmax()
    plans = np.array(["basic", "gold", None])[LABELS_6D]
    plans[outlier] = "legacy"
    report = build_report(model, X_6D, values=pd.DataFrame({"plan": plans}))
    assert get_names(report) == ["basic plan", "gold plan", "missing plan"]
    assert get_fitted_level(report)["outlierReasons"][0].startswith("plan is legacy, as in ")


def test_document_pipeline_is_described_by_keywords():
    topics = ["fresh bread", "cheap loans", "slow python"]
    texts = [f"about {topics[label]}, no{row % 17}" for row, label in enumerate(LABELS_6D)]
    report = build_report(make_pipeline(CountVectorizer(), SaddleCut(3)).fit(texts), texts)
    assert [set(name.replace(",", "").split()) for name in get_names(report)] == [set(t.split()) for t in topics]
    assert parse_data(report)["captions"] == texts


@pytest.mark.parametrize(("X", "has_features"), [(X_6D, True), (np.tile(X_6D, 20), False)])
def test_keywords_replace_the_columns_of_a_wide_embedding(X, has_features):
    topics = ["bread", "loans", "python"]
    texts = [f"please tell me about {topics[label]}, number {row}" for row, label in enumerate(LABELS_6D)]
    report = build_report(SaddleCut(3).fit(X), X, table={"text": texts})
    assert get_names(report) == topics
    assert bool(get_fitted_level(report)["cards"][0]["features"]) == has_features


def test_sparse_expression_names_the_clusters_of_a_stored_embedding(rng):
    expression = sp.csr_matrix(rng.poisson(5 * np.eye(3)[LABELS_6D]))
    genes = ["CD3D", "MS4A1", "LYZ"]
    model = SaddleCut(3).fit(X_6D)
    report = build_report(model, X_6D, values=expression, columns=genes, positions=X_6D[:, 4:], positions_name="UMAP")
    assert get_names(report) == [column["name"] for column in parse_data(report)["colorColumns"]] == genes
    assert "at its UMAP coordinates" in report.html


def test_names_of_known_groups_replace_generated_names():
    model = SaddleCut(3).fit(X_2D)
    generated_names = get_names(build_report(model, X_2D))
    model.cluster_names_ = ["retail", None, "wholesale"]
    assert get_names(build_report(model, X_2D)) == ["retail", generated_names[1], "wholesale"]


def test_typing_error_is_the_top_outlier_and_is_omitted_from_the_map():
    X = np.r_[X_2D, [[0, 40_000]] * 3]
    report = build_report(SaddleCut(3).fit(X), X, columns=["width", "height"])
    outlier_rows = parse_data(report)["outliers"]["rows"]
    assert outlier_rows[0] == len(X_2D) > outlier_rows[1]  # its duplicates are not listed
    assert get_fitted_level(report)["outlierReasons"][0].startswith("height is 40,000; the median is 40")
    assert "The map omits 3 rows" in report.html


def test_sample_keeps_small_clusters_exact_sizes_and_the_names_of_describe_clusters(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_DRAWN_ROWS", 200)
    monkeypatch.setattr(description_sampling, "MAX_SAMPLE_ROWS", 300)
    X, labels = generate_blobs(40 * np.eye(4)[:3], [3000, 2000, 15])
    model = SaddleCut(3).fit(X)
    report = build_report(model, X)
    rows = np.array(parse_data(report)["rowNames"], int)
    level = get_fitted_level(report)
    assert 200 <= len(rows) < 400
    assert f"a sample of {len(rows)}" in report.html
    assert level["labels"] == labels[rows].tolist()
    assert level["labels"].count(2) >= 12
    assert [card["size"] for card in level["cards"]] == [3000, 2000, 15]
    assert rows[parse_data(report)["outliers"]["rows"][0]] == model.outlier_scores_.argmax()
    assert get_names(report) == [description.name for description in compute_descriptions(X, labels)]


def test_page_with_hundreds_of_clusters_is_small():
    X, _ = generate_blobs(20 * np.indices((25, 24)).reshape(2, -1).T, 12)
    report = build_report(SaddleCut(600).fit(X), X)
    level = get_fitted_level(report)
    assert len(level["cards"]) == sampling.MAX_LISTED_CLUSTERS
    assert len(level["colors"]) == 600
    assert len(report.html) < 4.5e6


def test_single_cluster_is_explained(rng):
    X = rng.normal(size=(400, 3))
    report = build_report(SaddleCut().fit(X), X)
    assert "The rows look like one group" in report.html
    assert [(card["size"], card["features"]) for card in get_fitted_level(report)["cards"]] == [(400, [])]


def test_slider_levels_respect_min_cluster_size():
    data = parse_data(build_report(SaddleCut(min_cluster_size=90).fit(X_2D), X_2D))
    assert min(card["size"] for level in data["levels"] for card in level["cards"]) >= 90


def test_rows_excluded_from_the_fit_are_counted():
    X = np.r_[X_6D, np.zeros((2, 6))]
    weights = np.r_[0, np.ones(len(X_6D) + 1)]
    model = SaddleCut(3, metric="cosine", noise=True).fit(X, sample_weight=weights)
    level = get_fitted_level(build_report(model, X))
    assert level["labels"] == model.labels_.tolist()
    assert level["noiseCount"] == (model.labels_ < 0).sum() >= 2


def test_only_images_get_thumbnails(rng):
    digits = load_digits().data[:300]
    for X in digits, rng.normal(size=(300, 64)), rng.normal(size=(300, 64)).cumsum(axis=1):
        assert ("thumbnails" in parse_data(build_report(SaddleCut(2).fit(X), X))["shownRows"]) == (X is digits)


@settings(max_examples=25)
@given(
    arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.sampled_from([0, 1, 2.5, -7])),
    st.sampled_from([1, 1e-300, 1e300]),
    st.sampled_from(["euclidean", "cosine", "manhattan"]),
)
def test_tiny_and_extreme_inputs_give_a_page(X, scale, metric):
    X = X * scale
    original = X.copy()
    model = SaddleCut(metric=metric).fit(X)
    assert get_fitted_level(build_report(model, X))["labels"] == model.labels_.tolist()
    assert np.array_equal(X, original)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": X_2D[::-1]}, "X is not the"),
        ({"X": X_2D[1:]}, "X has 449 rows, but there are 450 labels"),
        ({"values": X_2D[1:]}, "values has 449 rows"),
        ({"table": {"name": ["a"]}}, "table has 1 row"),
        ({"table": ["a"] * 450}, "data frame or a dict"),
        ({"row_numbers": range(3)}, "row_numbers has 3 rows"),
        ({"columns": ["x"]}, "columns has 1 name"),
        ({"positions": X_2D[:, :1]}, "two finite numbers"),
    ],
)
def test_inputs_that_do_not_match_the_fit_are_rejected(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build_report(SaddleCut().fit(X_2D), **{"X": X_2D} | options)


def test_unfitted_model_is_rejected():
    with pytest.raises(NotFittedError):
        build_report(SaddleCut(), X_2D)


def test_failed_save_keeps_the_existing_file(tmp_path, monkeypatch):
    report = build_report(SaddleCut().fit(X_2D), X_2D, title="Größe \udcff")
    path = tmp_path / "report.html"
    report.save(str(path))

    def fail_with_full_disk(file, text, encoding):
        file.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "write_text", fail_with_full_disk)
    with pytest.raises(OSError, match="No space"):
        report.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text(encoding="utf-8") == report.html
