"""The command on tables of categories, blanks and locations."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from samples import generate_customers, generate_locations
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut, load


@pytest.fixture
def customers(run_command):
    """The table in in.csv."""
    table, _ = generate_customers(450, seed=1)
    table = table.assign(score=np.random.default_rng(0).normal(size=450) + table["visits"], member=table["age"] > 50)
    table.loc[::9, ["income", "channel"]] = np.nan
    table.insert(0, "customer_id", np.arange(450) + 100)
    table.to_csv("in.csv", index=False)
    return table


def test_default_gives_the_labels_of_python_and_describes_each_column(customers, get_summary, run_command):
    summary = get_summary("in.csv", "-o", "out.csv", "--report", "report.html")
    assert read_labels() == SaddleCut(metric="mixed").fit_predict(pd.read_csv("in.csv")).tolist()
    assert (summary["metric"], summary["n_clusters"], summary["incomplete_rows"]) == ("mixed", 3, 0)
    assert summary["left_out"] == {"customer_id": "identifier"}
    assert summary["missing_values"] == {"income": 50, "channel": 50}
    _, stdout = run_command("cluster", "in.csv")
    assert summary["column_treatments"]["plan"]["treatment"] == "category"
    assert "limiting the effect of extreme values" in stdout
    assert "Read plan, " in stdout
    assert "channel, payment as categories." in stdout
    assert "Did not count member (derived from age)" in stdout
    assert "almost no weight to gender" in stdout


@pytest.mark.parametrize("variant", ["semicolons", "spelling", "empty rows", "markers", "workbook", "parquet"])
def test_file_variants_give_the_same_labels(customers, get_summary, variant):
    get_summary("in.csv", "-o", "expected.csv")
    name = {"workbook": "variant.xlsx", "parquet": "variant.parquet"}.get(variant, "variant.csv")
    if variant == "semicolons":
        customers.to_csv(name, sep=";", decimal=",", index=False)
    elif variant == "spelling":
        plans = customers["plan"].mask(customers.index % 2 == 0, " " + customers["plan"].str.title())
        customers.assign(plan=plans.str.replace(" ", "  "), gender=customers["gender"].str.upper()).to_csv(
            name, index=False
        )
    elif variant == "empty rows":
        Path(name).write_text(Path("in.csv").read_text().replace("\n2", "\n,,,,,,,,,\n\n2"))
    elif variant == "markers":
        customers.to_csv(name, na_rep="N/A", index=False)
    elif variant == "workbook":
        pl.from_pandas(customers).write_excel(name)
    else:
        customers.to_parquet(name)
    get_summary(name, "-o", "out.csv")
    labels = read_labels(separator=";" if variant == "semicolons" else ",")
    assert [label for label in labels if label is not None] == read_labels("expected.csv")


def test_output_keeps_the_cells_of_categories(customers, get_summary):
    customers.assign(plan=customers["plan"].mask(customers.index == 0, "n/a")).to_csv("in.csv", index=False)
    get_summary("in.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["plan"][0] == "n/a"


def test_numeric_only_and_explicit_metric_leave_out_categories(customers, get_summary):
    for options, metric in (
        (["--numeric-only"], "mixed"),
        (["--metric", "euclidean"], "euclidean"),
        (["--scale"], "euclidean"),
    ):
        summary = get_summary("in.csv", *options)
        assert (summary["metric"], summary["columns"]) == (metric, ["age", "income", "visits", "score"])
        assert summary["left_out"]["plan"] == "text"


def test_columns_option_uses_a_category_whatever_its_name(customers, get_summary):
    customers.rename(columns={"plan": "group"}).to_csv("in.csv", index=False)
    assert get_summary("in.csv")["left_out"]["group"] == "group codes"
    assert get_summary("in.csv", "--columns", "group,payment,age")["columns"] == ["age", "group", "payment"]


def test_numbers_beside_a_word_are_categories(customers, get_summary):
    customers.assign(plan=customers["plan"].map({"basic": "1", "family plus": "2", "none": "3+"})).to_csv(
        "in.csv", index=False
    )
    summary = get_summary("in.csv", "--save-model", "model")
    assert summary["column_treatments"]["plan"]["treatment"] == "category"
    model = load("model")
    table = pd.read_csv("in.csv")
    rows = table.index[table["plan"] != "3+"]
    np.testing.assert_array_equal(
        model.assess(table.loc[rows].astype({"plan": float})).probabilities, model.probabilities_[rows]
    )


@pytest.mark.parametrize("is_fitted_in_python", [False, True])
def test_predict_takes_blanks_unseen_categories_and_empty_rows(customers, run_command, is_fitted_in_python):
    if is_fitted_in_python:
        SaddleCut(metric="mixed").fit(customers).save("model")
    else:
        run_command("cluster", "in.csv", "--save-model", "model")
    new_rows = customers[:30].assign(payment="voucher", visits=None)
    new_rows.loc[30, "customer_id"] = 1
    new_rows.iloc[:, ::-1].to_csv("new.csv", index=False)
    status, stdout = run_command("predict", "model", "new.csv", "-o", "out.csv")
    assert status == 0
    assert np.mean(read_labels()[:30] == load("model").labels_[:30]) > 0.9
    assert read_labels()[30] is None
    assert "1 row with no value in any column that was used" in stdout


def test_summary_names_the_column_that_decides(run_command):
    rng = np.random.default_rng(0)
    pd.DataFrame({"age": rng.normal(40, 8, 450), "income": rng.normal(np.arange(450) % 3 * 30, 2)}).to_csv("in.csv")
    assert "income alone decides the clusters" in run_command("cluster", "in.csv")[1]


def test_complete_coordinates_stay_euclidean_and_incomplete_ones_keep_their_scales(get_summary):
    table = generate_locations()[0].set_axis(["x", "y"], axis=1)
    table.to_csv("in.csv", index=False)
    assert get_summary("in.csv")["metric"] == "euclidean"
    table.assign(x=table["x"].mask(table.index == 3)).to_csv("in.csv", index=False)
    assert get_summary("in.csv")["column_treatments"]["x"]["treatment"] == "unscaled"


def test_locations_use_haversine_in_either_order_and_convention(get_summary, run_command):
    table, labels = generate_locations()
    table.to_csv("in.csv", index=False)
    assert get_summary("in.csv", "-o", "expected.csv", "--save-model", "model")["metric"] == "haversine"
    assert adjusted_rand_score(labels, read_labels("expected.csv")) == 1
    table.assign(longitude=table["longitude"] % 360).iloc[:, ::-1].to_csv("other.csv", index=False)
    get_summary("other.csv", "-o", "out.csv", "--report", "report.html")
    assert read_labels() == read_labels("expected.csv")
    assert "its longitude and latitude" in Path("report.html").read_text(encoding="utf-8")
    SaddleCut(metric="haversine").fit(table.iloc[:, ::-1]).save("longitude_first")
    for model in "model", "longitude_first":
        run_command("predict", model, "other.csv", "-o", "out.csv")
        assert read_labels() == read_labels("expected.csv")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lat,lon\n10.5,20.5\n95.5,20.5\n", [], "Found 95.5 at row 3"),
        ("a,b,c\n1.5,2.5,3.5\n2.5,1.5,0.5\n", ["--metric", "haversine"], "needs a latitude and a longitude"),
        ("a,b\n1.5,2.5\n2.5,1.5\n", ["--metric", "mixed", "--scale"], "Remove --scale"),
        ("a,b\n1.5,2.5\n2.5,1.5\n", ["--metric", "mixed", "--workers", "1", "--scale"], "Remove --scale"),
        ("id,date\n1,2024-01-01\n2,2024-01-02\n", [], "no usable column ('id': identifier, 'date': dates)"),
    ],
)
def test_invalid_input_names_the_cause(run_command, text, options, message):
    Path("in.csv").write_text(text)
    assert message in run_command("cluster", "in.csv", *options)[0]


@pytest.mark.parametrize("template", ["{} kg", "{}mm", "{} °C", "{} km/h"])
def test_numbers_with_a_common_unit_give_the_labels_of_plain_numbers(customers, get_summary, run_command, template):
    expected = get_summary("in.csv", "-o", "expected.csv")
    customers.assign(income=customers["income"].map(template.format, "ignore")).to_csv("units.csv", index=False)
    summary = get_summary("units.csv", "-o", "out.csv", "--save-model", "model.saddlecut")
    assert read_labels() == read_labels("expected.csv")
    assert summary["clusters"] == expected["clusters"]
    assert run_command("predict", "model.saddlecut", "units.csv", "-o", "predicted.csv")[0] == 0
    assert read_labels("predicted.csv") == read_labels("expected.csv")


def test_numbers_with_different_units_are_not_compared(customers, get_summary):
    distances = [f"{row * 7 % 451} {'km' if row > 400 else 'm'}" for row in range(len(customers))]
    customers.assign(distance=distances).to_csv("in.csv", index=False)
    assert "distance" in get_summary("in.csv")["left_out"]
