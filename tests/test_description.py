"""Cluster descriptions and names, and their statistics against brute-force references."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import generate_blobs

from saddlecut.description import compute_descriptions, describe_clusters, sampling
from saddlecut.description.effect_sizes import Groups, ScoreMatrix, compute_rank_scores
from saddlecut.description.markers import compute_sparse_rank_scores
from saddlecut.description.measurement import compute_median
from saddlecut.description.phrases import format_category_phrase, format_column_name

CUSTOMERS, SEGMENTS = generate_blobs([[90, 20], [90, 80], [20, 80], [20, 20], [55, 50]], [40, 40, 30, 30, 80], 5)
CUSTOMER_COLUMNS = {"Annual Income (k$)": CUSTOMERS[:, 0], "spending_score": CUSTOMERS[:, 1]}
LABELS = np.repeat([0, 1, 2], 40)
TEXTS = [
    f"{opening} {topic}, ref {index}"
    for topic in ("exchange rate", "lost card", "monthly bill")
    for index, opening in enumerate(["I've asked about my", "Why didn’t you explain the"] * 20)
]


def get_names(X, labels, **options):
    return [description.name for description in compute_descriptions(X, labels, **options)]


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_has_names_sizes_and_true_medians_in_the_input_library(library):
    frame = describe_clusters(library.DataFrame(CUSTOMER_COLUMNS), SEGMENTS, cluster_ids=[7, 3, 9, 1, 4])
    assert isinstance(frame, library.DataFrame)
    records = pl.DataFrame({name: list(frame[name]) for name in frame.columns}).to_dicts()
    assert {record["cluster"]: record["name"] for record in records} == {
        7: "high annual income, low spending score",
        3: "high annual income, high spending score",
        9: "low annual income, high spending score",
        1: "low annual income, low spending score",
        4: "medium annual income, medium spending score",
    }
    for record in records:
        is_member = [7, 3, 9, 1, 4].index(record["cluster"]) == SEGMENTS
        values = CUSTOMER_COLUMNS[record["column"]]
        assert (record["size"], record["fraction"]) == (is_member.sum(), pytest.approx(is_member.mean()))
        assert record["cluster_value"] == pytest.approx(np.median(values[is_member]))
        assert record["overall_value"] == pytest.approx(np.median(values))


def test_ordered_groups_get_graded_names():
    names = get_names(np.arange(500), np.arange(500) // 100, columns=["age"])
    assert names == ["very low age", "low age", "medium age", "high age", "very high age"]


def test_many_groups_in_one_column_are_named_by_their_values():
    assert get_names(np.arange(1200) // 100, np.arange(1200) // 100, columns=["floor"])[1] == "floor around 1"


@pytest.mark.parametrize(
    ("column", "value", "is_boolean", "expected"),
    [
        ("TechSupport", "No", False, "no tech support"),
        ("TechSupport", "Yes", False, "tech support"),
        ("TechSupport", "No internet service", False, "no internet service"),
        ("is_active", "false", False, "not active"),
        ("has_pool", "0", True, "no pool"),
        ("Married", "N", True, "not married"),
        ("Contract", "Two year", False, "two year contract"),
        ("city", "New York", False, "New York"),
        ("sex", "F", False, "sex = F"),
        ("digit", "7", False, "digit 7"),
        ("A9", "t", True, "A9 = t"),
        ("body_mass_g", None, False, "missing body mass"),
    ],
)
def test_category_phrases(column, value, is_boolean, expected):
    assert format_category_phrase(column, value, is_boolean) == expected


@pytest.mark.parametrize("name", ["pH", "CD4", "Ki67", "HLA-DR", "x"])
def test_column_names_keep_the_case_of_symbols(name):
    assert format_column_name(name) == name


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("TechSupport", ["No", "Yes", "Yes"], "no tech support"),
        ("insured", [False, True, None], "not insured"),
        ("children", [0, 1, 1], "no children"),
        ("weight", [None, 1.5, 2.5], "missing weight"),
        ("plan", [" ", "basic", "gold"], "missing plan"),
        ("charges", ["1.5", "20", " "], "low charges"),
        ("signup", [datetime.date(year, 1, 1) for year in (2019, 2020, 2021)], "early signup"),
        ("signup", [datetime.datetime(year, 1, 1, tzinfo=datetime.UTC) for year in (2021, 2020, 2019)], "late signup"),
        ("signup", ["2019-01-01", "2020-01-01", "2021-01-01"], "early signup"),
        ("delay", [datetime.timedelta(days) for days in (9, 3, 2)], "high delay"),
    ],
)
def test_every_column_type_can_name_a_cluster(library, column, values, expected):
    frame = library.DataFrame({"customerID": range(120), column: [values[label] for label in LABELS]})
    assert get_names(frame, LABELS)[0] == expected


def test_extension_and_nested_dtypes_are_accepted():
    frame = pd.DataFrame(
        {
            "count": pd.array(np.where(LABELS == 0, 9, None), "Int64"),
            "grade": pd.Categorical(LABELS + 1),
            "month": pd.period_range("2020-01", periods=120, freq="M"),
            "note": pd.array([None] * 120, "string"),
            "tags": [["a"], ["b", "c"]] * 60,
            "mixed": [1, "a", 2.5] * 40,
        }
    )
    assert all(f"grade {label + 1}" in name for label, name in enumerate(get_names(frame, LABELS)))
    nested = pl.DataFrame({"tags": [["a"]] * 120, "none": [None] * 120, "time": [datetime.time(9)] * 120, "x": LABELS})
    assert get_names(nested, LABELS) == ["low x", "medium x", "high x"]


def test_date_median_is_reported_as_a_date():
    dates = np.datetime64("2020-01-01") + np.arange(120)
    first = describe_clusters({"signup": dates}, LABELS).row(0, named=True)
    assert (first["value"], first["cluster_value"]) == ("2020-01-20", None)
    assert first["description"] == "early signup: median 2020-01-20 (all rows: 2020-02-29)"


@pytest.mark.parametrize("n_columns", [3, 64])
@pytest.mark.parametrize("container", [np.asarray, pl.DataFrame])
def test_text_names_the_clusters_of_an_anonymous_embedding(n_columns, container):
    embedding, _ = generate_blobs(9 * np.eye(3, n_columns), 40)
    assert get_names(container(embedding), LABELS, table={"text": TEXTS}) == [
        "exchange rate",
        "lost card",
        "monthly bill",
    ]


def test_unnamed_dimensions_are_listed_but_do_not_name():
    embedding, _ = generate_blobs(9 * np.eye(3, 64), 40)
    descriptions = compute_descriptions(embedding, LABELS, table={"digit": np.minimum(LABELS, 1) + 4})
    assert [description.name for description in descriptions] == [
        "digit 4",
        "digit 5 (cluster 1)",
        "digit 5 (cluster 2)",
    ]
    assert descriptions[0].features[1].column == "column 0"
    assert get_names(embedding, LABELS) == ["cluster 0", "cluster 1", "cluster 2"]


def test_keywords_exclude_function_words_and_contractions():
    texts = [f"{text} we've said it didn't" if label == 0 else text for text, label in zip(TEXTS, LABELS, strict=True)]
    features = compute_descriptions(None, LABELS, table={"text": texts})[0].features
    assert [(feature.value, round(feature.cluster_value, 6)) for feature in features] == [("exchange rate", 1)]


@pytest.mark.parametrize("container", [sp.csr_matrix, sp.coo_array, np.asarray, pd.DataFrame])
def test_cells_are_named_by_high_genes_only(container, rng):
    genes = ["CD3D", "MS4A1", "LYZ", "MALAT1", *(f"ZNF{3 * index}" for index in range(5, 125))]
    rates = np.full((3, len(genes)), 0.2)
    rates[:, :3] = 6 * np.eye(3)
    rates[:, 3] = [0, 9, 9]
    descriptions = compute_descriptions(container(rng.poisson(rates[LABELS])), LABELS, columns=genes)
    assert [description.name.split(", ")[0] for description in descriptions] == genes[:3]
    assert [feature.column for feature in descriptions[0].features] == ["CD3D"]


def test_locations_are_named_by_their_center_even_across_the_date_line():
    coordinates, labels = generate_blobs([[-18, 180], [48.9, 2.3]], 500, 0.5)
    coordinates[:, 1] = (coordinates[:, 1] + 180) % 360 - 180
    names = get_names({"pickup_lng": coordinates[:, 1], "pickup_lat": coordinates[:, 0]}, labels)
    assert names[0] in ("around 18.0°S 180.0°E", "around 18.0°S 180.0°W")
    assert names[1] == "around 48.9°N 2.3°E"
    assert get_names(coordinates, labels, geographic=True) == names


def test_unclustered_columns_are_listed_but_do_not_name():
    table = {"ID": np.arange(len(SEGMENTS)), "group": np.array(list("ABCDE"))[SEGMENTS]}
    first = compute_descriptions(CUSTOMER_COLUMNS, SEGMENTS, table=table)[0]
    assert first.name == "high annual income, low spending score"
    assert [(feature.column, feature.value) for feature in first.features[2:]] == [("group", "A")]


def test_clusters_without_features_get_one_row_and_noise_gets_none(rng):
    frame = describe_clusters(rng.normal(size=(120, 5)), LABELS - 1)
    assert frame["cluster", "name", "size", "column"].rows() == [(0, "cluster 0", 40, None), (1, "cluster 1", 40, None)]
    assert get_names(CUSTOMERS, np.zeros(len(CUSTOMERS), int)) == ["all rows"]
    assert describe_clusters(CUSTOMERS, np.full(len(CUSTOMERS), -1)).is_empty()


def test_weights_equal_duplicated_rows(rng):
    weights = rng.integers(0, 4, len(SEGMENTS))
    weighted = describe_clusters(CUSTOMERS, SEGMENTS, sample_weight=weights)
    repeated = describe_clusters(CUSTOMERS.repeat(weights, axis=0), SEGMENTS.repeat(weights))
    assert weighted["name"].equals(repeated["name"])
    for column in "size", "cluster_value", "overall_value", "effect_size":
        assert np.allclose(weighted[column], repeated[column], atol=1e-5)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, lambda table: np.c_[table["x"], table["y"]]])
def test_sampled_description_has_exact_medians_and_ignores_row_order(container, monkeypatch, rng):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 400)
    X, labels = generate_blobs([[0, 0], [9, 0], [9, 9]], [4000, 2000, 10])
    table = {"x": X[:, 0], "y": X[:, 1], "plan": np.where(X[:, 0] > 8.5, "gold", "basic")}
    order = rng.permutation(len(X))
    descriptions = compute_descriptions(container(table), labels)
    shuffled = compute_descriptions(container({name: column[order] for name, column in table.items()}), labels[order])
    assert [entry.name for entry in descriptions] == [entry.name for entry in shuffled]
    for description, other in zip(descriptions, shuffled, strict=True):
        effect_sizes = [feature.effect_size for feature in description.features]
        assert effect_sizes == pytest.approx([feature.effect_size for feature in other.features], abs=1e-6)
        medians = np.median(X[labels == description.label], axis=0)
        numbers = [feature.cluster_value for feature in description.features if feature.kind == "number"]
        assert numbers
        assert set(numbers) <= set(medians)


def test_sample_keeps_the_proportions_of_duplicate_rows(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 200)
    plans = ["gold"] * 3500 + ["basic"] * 6500
    feature = compute_descriptions({"plan": plans}, np.arange(10_000) // 5000)[0].features[0]
    assert (feature.cluster_value, feature.overall_value) == pytest.approx((0.7, 0.35), abs=0.01)


@given(
    arrays(np.float64, (30, 3), elements=st.sampled_from([0, 1, 2, -1e300, 1e300, np.nan, np.inf])),
    arrays(np.int64, 30, elements=st.integers(-1, 9)),
    st.sampled_from([np.asarray, sp.csr_array, pd.DataFrame]),
)
def test_names_are_unique_and_input_is_unchanged(X, labels, container):
    original = X.copy()
    names = get_names(container(X), labels, columns=["a", "a", "b"])
    assert len(set(filter(None, names))) == len(set(labels) - {-1})
    assert np.array_equal(X, original, equal_nan=True)


@given(
    arrays(np.float64, (9, 3), elements=st.sampled_from([-2, -1, 0, 1, 1e300])),
    arrays(np.float64, 9, elements=st.integers(1, 3)),
    st.integers(1, 8),
)
def test_rank_scores_give_weighted_cliffs_delta(X, weights, size):
    weights = weights / weights.sum()
    pair_weights = np.outer(weights[:size], weights[size:])
    expected = np.tensordot(pair_weights, np.sign(X[:size, None] - X[None, size:])) / pair_weights.sum()
    groups = Groups.from_members([np.arange(size)], weights, weights)
    dense_scores = np.column_stack([compute_rank_scores(column, weights)[0] for column in X.T])
    for scores in dense_scores, compute_sparse_rank_scores(sp.csc_array(X), weights):
        inside, outside = ScoreMatrix(scores, weights).compute_group_means(groups)
        assert np.allclose((inside - outside)[0], expected, atol=1e-5)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 4)), min_size=1))
def test_weighted_median_equals_the_median_of_duplicates(pairs):
    values, weights = np.array(pairs, float).T
    duplicates = values.repeat(weights.astype(int))
    assert compute_median(values, weights / 7) == compute_median(duplicates) == np.median(duplicates)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": SEGMENTS[1:]}, "X has 220 rows, but there are 219 labels"),
        ({"labels": SEGMENTS / 2}, "labels has dtype float64"),
        ({"labels": []}, "at least one row"),
        ({"columns": ["a"]}, "columns has 1 name"),
        ({"table": {"a": [1]}}, "table has 1 row"),
        ({"cluster_ids": [1, 2]}, "the largest label is 4"),
        ({"cluster_ids": [1, 1, 2, 3, 4]}, "duplicates"),
        ({"sample_weight": [1]}, "sample_weight"),
        ({"X": CUSTOMERS[:, :1], "geographic": True}, "needs 2 columns"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        describe_clusters(**{"X": CUSTOMERS, "labels": SEGMENTS} | options)


def test_import_does_not_load_the_plotting_libraries():
    code = "import sys, saddlecut.description; print({'bokeh', 'jinja2', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
