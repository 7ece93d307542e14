"""`--save-model`, `predict`, `compare`, `--known` and `--report`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import read_labels
from commands import run_command as run_command
from samples import generate_three_blobs
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import saddlecut

WINE = load_wine()
TABLE = pl.DataFrame(WINE.data, WINE.feature_names).with_columns(cultivar=WINE.target_names[WINE.target])
X, Y = generate_three_blobs()
RESULTS = ["cluster", "probability", "outlier_score"]


@pytest.fixture
def run_successfully(run_command):
    """Run a line that must succeed beside `wine.csv`, and return what it stdout."""
    TABLE.write_csv("wine.csv")

    def run_successfully(line):
        status, stdout = run_command(*line.split())
        assert status == 0
        return stdout

    return run_successfully


@pytest.mark.parametrize("method", ["saddlecut", "graph-spectral", "prototype-spectral", "fknn-dpc", "idpca"])
def test_predict_reproduces_the_fit_in_any_column_order(method, run_successfully):
    stdout = run_successfully(f"cluster wine.csv -k 3 -o fitted.csv --save-model model --method {method}")
    assert ("Scaled" if method == "saddlecut" else "Standardised") in stdout
    fitted = pl.read_csv("fitted.csv")
    TABLE.select(pl.lit(1.5).alias("extra"), *reversed(TABLE.columns)).write_parquet("reordered.parquet")
    for input_name in "wine.csv", "reordered.parquet":
        run_successfully(f"predict model {input_name} -o again.csv")
        result_columns = RESULTS if method == "saddlecut" else ["cluster"]
        assert pl.read_csv("again.csv")[result_columns].equals(fitted[result_columns])
    for frame in pd.read_csv("wine.csv").iloc[:, ::-1], pl.read_parquet("reordered.parquet"), WINE.data:
        np.testing.assert_array_equal(saddlecut.load("model").predict(frame), fitted["cluster"])


def test_predict_applies_the_fitted_scaling(run_successfully):
    TABLE[::2].write_csv("old.csv")
    run_successfully("cluster old.csv -k 3 --scale --save-model model")
    old = WINE.data[::2]
    new = WINE.data[1:50:2]  # all of one class, so scaling by their own means would change the labels
    reference = make_pipeline(StandardScaler(), saddlecut.SaddleCut(3)).fit(old)
    # Two clusters have equal sizes, so rounding may swap their labels.
    expected = saddlecut.load("model").labels_[reference[-1].exemplars_][reference.predict(new)].tolist()
    cells = TABLE[1:50:2].rename({"ash": "ASH"})
    cells[0, "hue"] = None
    cells.write_csv("new.csv", separator=";", decimal_comma=True)
    assert pl.read_csv(run_successfully("predict model new.csv").encode(), separator=";")["cluster"].to_list() == [
        None,
        *expected[1:],
    ]
    cells[1].write_csv("one.csv")
    assert pl.read_csv(run_successfully("predict model one.csv").encode())["cluster"].to_list() == [expected[1]]


def test_predict_accepts_models_saved_in_python(run_successfully):
    pl.DataFrame({"id": np.arange(450), "b": X[:, 1], "a": X[:, 0]}).write_csv("named.csv")
    pl.DataFrame({"id": np.arange(450), "p": X[:, 0], "q": X[:, 1]}).write_csv("ordered.csv")
    np.save("rows.npy", X)
    saddlecut.SaddleCut().fit(pd.DataFrame(X, columns=["a", "b"])).save("frame_model")
    saddlecut.SaddleCut().fit(X).save("array_model")
    for pair in "frame_model named.csv", "frame_model rows.npy", "array_model ordered.csv", "array_model rows.npy":
        assert json.loads(run_successfully(f"predict {pair} -o out.npy --json"))["rows"] == 450
        np.testing.assert_array_equal(np.load("out.npy"), Y)


def test_predict_error_messages(run_successfully, run_command):
    run_successfully("cluster wine.csv -o fitted.csv --save-model model")
    TABLE.drop("hue").write_csv("short.csv")
    np.save("narrow.npy", X)
    Path("cut").write_bytes(Path("model").read_bytes()[:5000])
    saddlecut.ReducedGraph().fit(X).save("graph")
    for line, message in {
        "model short.csv": "short.csv has no column 'hue'",
        "model narrow.npy": "fitted on 13 columns, but narrow.npy has 2",
        "model fitted.csv": "--overwrite",
        "model wine.csv --ignore hue": "selects its columns by name",
        "wine.csv model": "wine.csv is not a saddlecut model",
        "cut wine.csv": "cut short",
        "graph wine.csv": "is not a clusterer",
    }.items():
        assert message in run_command("predict", *line.split())[0]


def test_compare_excludes_and_scores_the_truth_column(run_successfully):
    TABLE.with_columns(cultivar=WINE.target * 1000).write_csv("wine.csv")
    line = "compare wine.csv --truth cultivar -k 3 --methods saddlecut,knn-spectral --methods idpca"
    summary = json.loads(run_successfully(f"{line} --json -o out.csv"))
    assert summary["left_out"] == {"cultivar": "true groups"}
    output = pl.read_csv("out.csv")
    standardized = (WINE.data - WINE.data.mean(0)) / WINE.data.std(0)
    np.testing.assert_array_equal(output["idpca_cluster"], saddlecut.IDPCA(3).fit_predict(standardized))
    stdout = run_successfully(line)
    for entry in summary["methods"]:
        labels = output[entry["method"].replace("-", "_") + "_cluster"].to_numpy()
        assert saddlecut.metrics.scores(WINE.target, labels).items() <= entry.items()
        assert entry["agreement"] == saddlecut.metrics.scores(output["saddlecut_cluster"], labels)["ari"]
        assert f"{entry['accuracy']:.3f}      {entry['ari']:.3f}" in stdout


def test_compare_fits_a_sample_and_labels_all_rows(run_successfully):
    pl.DataFrame({"x": X[:, 0], "y": X[:, 1], "cultivar": Y}).write_csv("in.csv")
    summary = json.loads(
        run_successfully("compare in.csv --sample 150 -k 3 --methods knn-spectral --truth cultivar -o out.csv --json")
    )
    assert ("Fitted 150 rows of 450" in summary["notes"][0], summary["methods"][0]["ari"]) == (True, 1)
    assert saddlecut.metrics.accuracy(Y, pl.read_csv("out.csv")["knn_spectral_cluster"]) == 1


def test_compare_continues_after_a_method_fails(run_successfully, monkeypatch):
    def raise_error(self, X):
        raise ValueError("Too hard.")

    monkeypatch.setattr(saddlecut.IDPCA, "fit", raise_error)
    lines = run_successfully("compare wine.csv --methods idpca,saddlecut -k 1").splitlines()
    assert [line.split()[:2] for line in lines if line.startswith(("idpca", "saddlecut"))] == [
        ["idpca", "failed:"],
        ["saddlecut", "1"],
    ]


def test_report_contains_the_input_cells(run_successfully):
    cells = TABLE.clone()
    cells[3, "ash"] = None
    cells.write_csv("wine.csv")
    assert "Wrote model, report.html" in run_successfully("cluster wine.csv --report report.html --save-model model")
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ["wine.csv", "proline", "class_1", "missing values in ash (1)"])


def test_predict_reuses_the_number_format_and_missing_markers_of_the_fit(run_successfully):
    lines = [f"{1000 * (x + 20):,.0f};{y:.1f}".translate(str.maketrans(",.", ".,")) for x, y in X]
    Path("fit.csv").write_text("\n".join(["income;score", *lines]))
    run_successfully("cluster fit.csv --save-model model --missing -999 --scale")
    Path("new.csv").write_text("income;score\n32.000;0\n20.000;-999\n")
    assert read_labels(run_successfully("predict model new.csv").encode(), separator=";") == [1, None]
    Path("new.csv").write_text("income,score\n32000,0.5\n")  # unambiguous, so its own format applies
    assert read_labels(run_successfully("predict model new.csv").encode()) == [1]


def test_predict_reuses_the_array_of_the_fit(run_successfully):
    np.savez("in.npz", X=X[::-1], corrected=X)
    run_successfully("cluster in.npz --array corrected --save-model model")
    run_successfully("predict model in.npz -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), Y)


@pytest.mark.parametrize("options", ["", "-k 3"])
def test_compare_runs_scikit_learn_clusterers(options, run_successfully):
    pl.DataFrame({"x": X[:, 0], "y": X[:, 1] / 3.3, "cultivar": Y}).write_csv("in.csv")
    line = (
        f"compare in.csv --truth cultivar --sample 300 --methods kmeans,gaussian-mixture,hdbscan -o out.csv {options}"
    )
    entries = json.loads(run_successfully(f"{line} --json"))["methods"]
    assert [(entry["clusters"], entry["ari"]) for entry in entries] == [(3, 1)] * 3
    for column in pl.read_csv("out.csv")[:, 3:]:
        assert saddlecut.metrics.accuracy(Y, column) == 1
