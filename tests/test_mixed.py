"""SaddleCut(metric="mixed") and SaddleCut(metric="haversine")."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import generate_customers, generate_locations, generate_three_blobs
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

from saddlecut import SaddleCut, load
from saddlecut.report import build_report


def fit_mixed(X, n_clusters=None, **options):
    return SaddleCut(n_clusters, metric="mixed").fit(X, **options)


def get_treatments(model):
    return {name: column["treatment"] for name, column in model.diagnostics_["columns"].items()}


def generate_numbers(n_rows=600, seed=0):
    """Return three clusters of `age` and `income`, which the graph finds."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 3
    values = np.array([[25, 30_000], [45, 80_000], [65, 50_000]])[labels] + rng.normal(size=(n_rows, 2)) * [3, 4000]
    return pd.DataFrame(values.round(1), columns=["age", "income"]), labels


@pytest.fixture(params=["latent classes", "graph"])
def problem(request):
    """A table with blanks, and its labels, for each of the two ways in which clusters are found."""
    table, labels = generate_customers(600) if request.param == "latent classes" else generate_numbers()
    table.loc[::17, "income"] = np.nan
    return table, labels


def test_clusters_are_found_and_every_row_gets_one(problem):
    table, labels = problem
    model = fit_mixed(table)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert model.labels_.min() == 0
    assert (model.diagnostics_["partition"] == "latent_class") == ("plan" in table)
    assert model.diagnostics_["deciding_column"] is None
    assert len(model.candidate_counts_) >= 3


def test_result_is_independent_of_row_order_threads_and_container(problem):
    table, _ = problem
    expected = fit_mixed(table)
    order = np.random.default_rng(0).permutation(len(table))
    shuffled = SaddleCut(metric="mixed", n_jobs=1).fit(pl.from_pandas(table.iloc[order]))
    np.testing.assert_array_equal(shuffled.labels_, expected.labels_[order])
    np.testing.assert_array_equal(shuffled.probabilities_, expected.probabilities_[order])
    np.testing.assert_array_equal(fit_mixed(table.to_numpy()).labels_, expected.labels_)


def test_sample_weight_equals_copies(problem):
    table, _ = problem
    weights = np.random.default_rng(0).integers(0, 4, len(table))
    weighted = fit_mixed(table, sample_weight=weights)
    repeated = fit_mixed(table.loc[table.index.repeat(weights)])
    np.testing.assert_array_equal(np.repeat(weighted.labels_, weights), repeated.labels_)
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(table))


def test_predict_cut_and_linkage_agree_with_fit(problem):
    table, _ = problem
    original = table.copy()
    model = fit_mixed(table)
    pd.testing.assert_frame_equal(table, original)
    for fitted, assessed in zip(
        (model.labels_, model.probabilities_, model.outlier_scores_), model.assess(table), strict=True
    ):
        np.testing.assert_array_equal(assessed, fitted)
    np.testing.assert_array_equal(model.predict(table[table.columns[::-1]][5:6]), model.labels_[5:6])
    np.testing.assert_array_equal(model.predict_proba(table).argmax(axis=1), model.labels_)
    for n_clusters in 1, 2, 5, (4, 6), 70:
        np.testing.assert_array_equal(model.cut(n_clusters), fit_mixed(table, n_clusters).labels_)
    assert len(set(model.cut(70))) == 70
    assert model.to_linkage(4).shape == (3, 4)
    assert model.stability(table, 2).min() > 0.85


def test_saved_and_pickled_models_predict_alike(problem, tmp_path):
    table, _ = problem
    model = fit_mixed(table[:500], sample_weight=np.arange(500) > 3)
    model.save(tmp_path / "model")
    for restored in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.predict_proba(table), model.predict_proba(table))
        np.testing.assert_array_equal(restored.cut(4), model.cut(4))
        assert restored.diagnostics_ == model.diagnostics_


def test_known_labels_are_kept_and_other_clusters_are_found(problem):
    table, labels = problem
    known_labels = np.where((np.arange(len(labels)) < 40) & (labels < 2), labels, -1)
    model = fit_mixed(table, known_labels=known_labels)
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert adjusted_rand_score(known_labels[known_labels >= 0], model.labels_[known_labels >= 0]) == 1
    joined = fit_mixed(table, 2, known_labels=np.where(np.arange(len(labels)) < 200, labels == 0, -1))
    assert adjusted_rand_score(labels == 0, joined.labels_) > 0.85


def test_rows_that_differ_only_in_an_irrelevant_column_may_have_different_known_labels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(20 + np.arange(400) % 2 * 30, 3).round(), "height": rng.normal(size=400)})
    table.loc[:1, "age"] = 35
    model = fit_mixed(table, 2, known_labels=np.where(np.arange(400) < 20, np.arange(400) % 2, -1))
    assert get_treatments(model)["height"] == "irrelevant"
    assert model.labels_[0] != model.labels_[1]
    is_unambiguous = (table["age"] - 35).abs() > 5
    assert adjusted_rand_score(np.flatnonzero(is_unambiguous) % 2, model.labels_[is_unambiguous]) == 1


def test_min_cluster_size_and_noise_apply(problem):
    table, _ = problem
    assert np.bincount(SaddleCut(metric="mixed", min_cluster_size=205).fit_predict(table)).min() >= 205
    table.loc[0, ["age", "income"]] = [90, 1000]
    is_noise = SaddleCut(metric="mixed", noise=True).fit_predict(table) == -1
    assert is_noise[0]
    assert is_noise.mean() < 0.3


def test_row_without_values_gets_no_cluster_and_changes_no_other(problem):
    table, _ = problem
    padded = table.reindex(range(len(table) + 50))
    model = fit_mixed(padded)
    np.testing.assert_array_equal(model.labels_, np.append(fit_mixed(table).labels_, [-1] * 50))
    np.testing.assert_array_equal(model.predict(padded), model.labels_)
    assert model.diagnostics_["empty_rows"] == 50
    assert not model.probabilities_[-50:].any()


def test_dask_frame_gives_the_local_result(problem):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    table, _ = problem
    expected = fit_mixed(table[:500])
    model = fit_mixed(dask_dataframe.from_pandas(table[:500], npartitions=3))
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    predicted = model.predict(dask_dataframe.from_pandas(table, npartitions=2)).compute()
    np.testing.assert_array_equal(predicted, expected.predict(table))


def test_report_is_built(problem):
    table, _ = problem
    assert "income" in build_report(fit_mixed(table), table).html


def test_predict_takes_blanks_unseen_categories_and_other_spellings():
    table, _ = generate_customers(900)
    model = fit_mixed(table[:600])
    new_rows = table[600:]
    expected = model.assess(new_rows)
    respelled = new_rows.assign(plan=" " + new_rows["plan"].str.upper() + "  ")
    np.testing.assert_array_equal(model.predict_proba(respelled), model.predict_proba(new_rows))
    assert np.mean(model.predict(new_rows.assign(plan="unseen", income=None)) == expected.labels) > 0.9
    sparse_rows = new_rows.assign(**dict.fromkeys(table.columns.drop("channel")))
    assert model.assess(sparse_rows).probabilities.mean() < expected.probabilities.mean() - 0.1


def test_probability_is_lower_if_the_observed_number_is_ambiguous():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    X = np.array([[0, 0], [10, 0], [0, 10]])[labels] + rng.normal(size=(900, 2))
    model = fit_mixed(X)
    assert model.n_clusters_ == 3
    prediction = model.assess([[0, np.nan], [10, np.nan]])
    assert prediction.probabilities[0] < 0.7 < 0.9 < prediction.probabilities[1]
    assert prediction.labels[1] == model.labels_[1]


def test_many_blanks_do_not_form_a_cluster():
    table, labels = generate_numbers(3000)
    table.loc[np.random.default_rng(0).random(3000) < 0.3, "income"] = np.nan
    assert adjusted_rand_score(labels, fit_mixed(table).labels_) > 0.95


def test_independent_columns_neither_split_nor_hide_curved_clusters():
    X, labels = make_moons(800, noise=0.05, random_state=0)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X * [1, 1000], columns=["width", "load"]).assign(
        gender=rng.choice(["f", "m"], 800),
        rating=rng.integers(1, 6, 800),
        refunds=rng.lognormal(size=800) * (rng.random(800) < 0.5),
        height=rng.normal(size=800),
    )
    model = fit_mixed(table)
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert [name for name, treatment in get_treatments(model).items() if treatment != "irrelevant"] == ["width", "load"]
    related = fit_mixed(table.assign(kind=np.where(rng.random(800) < 0.8, labels, 1 - labels).astype(bool)))
    assert adjusted_rand_score(labels, related.labels_) == 1
    assert get_treatments(related)["kind"] == "redundant"


@pytest.mark.parametrize("has_numbers", [False, True])
def test_independent_columns_are_one_cluster(has_numbers):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: rng.choice(list("abcd")[:size], 2000) for name, size in zip("pqrs", (2, 2, 3, 4), strict=True)}
    )
    table["copy"] = table["s"].str.upper() + "!"
    if has_numbers:
        table = table.assign(
            amount=rng.lognormal(size=2000) * (rng.random(2000) < 0.6), age=rng.normal(40, 9, 2000).round()
        )
        table["age_range"] = pd.cut(table["age"], [0, 30, 50, 200]).astype(str)
    model = fit_mixed(table)
    assert model.n_clusters_ == 1
    assert model.diagnostics_["columns"]["copy"]["source"] == "s"
    assert len(set(model.cut(3))) == 3


def test_few_distinct_rows_are_clustered_by_their_counts():
    rng = np.random.default_rng(0)
    labels = np.arange(1000) % 2
    table = pd.DataFrame((rng.random((1000, 4)) < 0.1) != labels[:, None].astype(bool), columns=list("abcd"))
    assert adjusted_rand_score(labels, fit_mixed(table).labels_) > 0.8
    marks = table.map(lambda is_marked: "x" if is_marked else None)
    model = fit_mixed(marks)
    assert adjusted_rand_score(labels, model.labels_) > 0.8
    assert set(get_treatments(model).values()) == {"flag"}


def test_extreme_value_changes_no_cluster_and_is_the_top_outlier():
    table, labels = generate_numbers()
    table.loc[[1, 4], "income"] = [9_999_999, 400_000]
    model = fit_mixed(table)
    assert adjusted_rand_score(labels, model.labels_) > 0.98
    assert model.labels_[1] == model.labels_[4] == model.labels_[7]
    assert list(np.argsort(-model.outlier_scores_)[:2]) == [1, 4]


def test_skewed_amounts_are_compared_by_ratio():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    model = fit_mixed(10.0 ** (labels[:, None] + rng.normal(0, 0.15, (900, 2))))
    assert adjusted_rand_score(labels, model.labels_) > 0.95
    assert set(get_treatments(model).values()) == {"logarithm"}


def test_deciding_column_is_named():
    table, labels = generate_numbers()
    model = fit_mixed(table.assign(age=np.random.default_rng(0).normal(40, 9, len(table))))
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert model.diagnostics_["deciding_column"] == "income"


def test_labels_identifiers_and_unusable_columns_are_left_out_and_named():
    table, labels = generate_customers(600)
    extended = table.assign(
        customer_id=np.arange(600) + 70,
        target=labels,
        email=[f"user{index}@example.org" for index in range(600)],
        joined=pd.date_range("2020-01-01", periods=600),
        country="de",
        note=None,
    )
    model = fit_mixed(extended)
    np.testing.assert_array_equal(model.labels_, fit_mixed(table).labels_)
    assert model.diagnostics_["left_out"] == {
        "customer_id": "identifier",
        "target": "group codes",
        "email": "identifier",
        "joined": "dates",
        "country": "constant",
        "note": "empty",
    }
    np.testing.assert_array_equal(model.predict(table), model.labels_)


def test_category_with_thousands_of_values_is_left_out_and_named():
    table, labels = generate_customers(6000)
    table["street"] = [f"s{index}" for index in np.random.default_rng(0).integers(0, 2000, 6000)]
    model = fit_mixed(table)
    assert model.diagnostics_["left_out"] == {"street": "too many categories"}
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    with pytest.raises(ValueError, match=r"no usable column \('street': too many categories\)"):
        fit_mixed(table[["street"]])


def test_ordered_categories_and_numbers_in_strings_are_numbers():
    table, _ = generate_customers(600)
    sizes = pd.cut(table["visits"] + np.arange(600) % 4, [-1, 4, 9, 999], labels=["small", "medium", "large"])
    model = fit_mixed(table.assign(size=sizes, age=table["age"].astype(str).mask(table.index == 3, " ? ")))
    assert get_treatments(model)["size"] == "ordered"
    assert get_treatments(model)["age"] == "number"


def test_columns_that_share_a_unit_keep_their_scales():
    X, _ = make_moons(600, noise=0.05, random_state=0)
    table = pd.DataFrame(X, columns=["x", "y"])
    model = fit_mixed(table.assign(side=np.arange(600) % 2))
    assert get_treatments(model) == {"x": "unscaled", "y": "unscaled", "side": "irrelevant"}
    np.testing.assert_array_equal(model.probabilities_, SaddleCut().fit(X).probabilities_)


@pytest.mark.parametrize(
    ("X", "n_clusters"),
    [
        ([[1.0, "a"]], 1),
        ([["a", 2]] * 30, 1),
        ([[3, 7]] * 200 + [[40, 90]] * 200, 2),
        ([[0, 0], [0, 1], [1, 0], [9, 9], [9, 10], [10, 9]], 2),
        ([[1e308, 1], [-1e308, 2], [0, 3], [5e-324, None]], None),
    ],
)
def test_degenerate_tables_are_clustered(X, n_clusters, tmp_path):
    model = fit_mixed(X)
    assert n_clusters in (None, model.n_clusters_)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.labels_)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"id": range(30), "note": None}), r"no usable column \('id': identifier, 'note': empty\)"),
        (pd.DataFrame({"a": [1, np.inf, 3]}), "inf at row 1, column 'a'"),
        (pd.DataFrame({"a": [*map(str, np.arange(30) / 7), "4,5"]}), "'4,5' at row 30, column 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns named 'a'"),
        (pd.DataFrame({"lat": [10.5, 91.5], "lon": [0.5, 1.5]}), "91.5 at row 1, column 'lat'.*between -90 and 90"),
        (pd.DataFrame({"a": []}), "no rows"),
        (np.arange(5.0), r"shape \(5,\)"),
        (sparse.eye_array(5), "dense array"),
    ],
)
def test_invalid_table_is_rejected_and_the_previous_fit_is_kept(X, message):
    table, _ = generate_numbers(60)
    model = fit_mixed(table)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    np.testing.assert_array_equal(model.predict(table), model.labels_)


def test_predict_rejects_other_columns():
    table, _ = generate_numbers(60)
    model = fit_mixed(table)
    with pytest.raises(ValueError, match="no column 'income'"):
        model.predict(table[["age"]])
    with pytest.raises(ValueError, match="3 columns, but the model was fitted on 2"):
        model.predict(np.zeros((1, 3)))
    with pytest.raises(ValueError, match="'old' at row 0, column 'age'"):
        model.predict(table.assign(age="old"))


@pytest.mark.parametrize("cell", [np.nan, "red"])
def test_error_under_another_metric_names_mixed(cell):
    with pytest.raises(ValueError, match="metric='mixed'"):
        SaddleCut().fit(pd.DataFrame({"a": [1.0, 2.0], "b": [cell, cell]}))


def test_haversine_neighbors_are_nearest_by_great_circle_distance():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(-90, 90, 300), rng.uniform(-180, 180, 300)]
    stages = SaddleCut(metric="haversine").fit(X).get_stages()
    distances = haversine_distances(np.radians(X[stages.point_set.row_of_point]))
    np.testing.assert_array_equal(stages.hierarchy.graph.indices[:, :5], np.argsort(distances, axis=1)[:, 1:6])


def test_haversine_joins_a_cluster_on_the_date_line_in_any_convention(tmp_path):
    table, labels = generate_locations()
    model = SaddleCut(metric="haversine").fit(table)
    assert adjusted_rand_score(labels, model.labels_) == 1
    for variant in table.assign(longitude=table["longitude"] % 360), table.iloc[:, ::-1], table.to_numpy():
        np.testing.assert_array_equal(SaddleCut(metric="haversine").fit(variant).outlier_scores_, model.outlier_scores_)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(table + 0.01), model.labels_)
    assert "its longitude and latitude" in build_report(model, table).html


def test_location_beside_other_columns_stays_one_location():
    table, labels = generate_locations()
    table.insert(1, "magnitude", np.random.default_rng(0).exponential(size=len(table)).round(1))
    table.loc[0, "longitude"] = np.nan
    model = fit_mixed(table)
    assert adjusted_rand_score(labels[1:], model.labels_[1:]) == 1
    assert model.probabilities_[0] < 0.6
    assert get_treatments(model) == {"latitude": "location", "longitude": "location", "magnitude": "irrelevant"}


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 0], [120, 10]], "120 at row 1, column 0, but a latitude is between -90 and 90"),
        ([[0, 0], [10, 400]], "400 at row 1, column 1, but a longitude"),
        ([[0, 0, 0], [1, 1, 1]], "needs 2 columns"),
    ],
)
def test_haversine_rejects_invalid_coordinates(X, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut(metric="haversine").fit(X)


def test_numbered_amounts_with_many_zeros_are_one_cluster():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(3, 1, (1500, 5)) * (rng.random((1500, 5)) < 0.5)
    assert fit_mixed(pd.DataFrame(amounts).add_prefix("spend_")).n_clusters_ == 1


@pytest.mark.parametrize("dtype", [bool, int])
@pytest.mark.parametrize("drop_first", [False, True])
def test_indicators_of_an_independent_category_do_not_split_clusters(dtype, drop_first):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=900)
    table = pd.DataFrame(7 * np.eye(3)[labels] + rng.normal(size=(900, 3)), columns=["age", "income", "spending"])
    table["region"] = rng.choice(["north", "south", "east", "west"], 900)
    model = fit_mixed(pd.get_dummies(table, dtype=dtype, drop_first=drop_first))
    assert adjusted_rand_score(labels, model.labels_) > 0.98


@pytest.mark.parametrize("seed", [0, 8, 12])
def test_small_distant_cluster_is_not_taken_for_skew(seed):
    X, labels = generate_three_blobs(seed)
    model = fit_mixed(X)
    assert set(get_treatments(model).values()) == {"number"}
    assert adjusted_rand_score(labels, model.labels_) == 1
