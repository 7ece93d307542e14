"""`saddlecut cluster` and `saddlecut demo`, as a user runs them."""

import csv
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from commands import run_command as run_command
from samples import generate_three_blobs
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score as ari

from saddlecut import SaddleCut

X, Y = generate_three_blobs()
X = X.round(4)
ROWS = [["name", "x", "y"], *([f"item {i}", str(x), str(y)] for i, (x, y) in enumerate(X))]
RESULT_COLUMNS = ["cluster", "probability", "outlier_score"]


def format_csv(rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def replace_cell(row, column, cell):
    rows = [list(row) for row in ROWS]
    rows[row][column : column + 1] = [] if cell is None else [cell]
    return format_csv(rows)


@pytest.fixture
def cluster_csv(run_command, tmp_path):
    """Cluster `content` as a CSV file; return the output rows and the summary."""

    def cluster_csv(content, *options, separator=","):
        (tmp_path / "in.csv").write_bytes(content.encode())
        status, stdout = run_command("cluster", "in.csv", "-o", "out.csv", *options)
        assert status == 0
        with open("out.csv", newline="", encoding="utf-8") as file:
            return list(csv.reader(file, delimiter=separator)), stdout

    return cluster_csv


def parse_results(rows):
    return np.array([[float(cell.replace(",", ".")) for cell in row[-3:]] for row in rows[1:]])


def test_cluster_preserves_cells_and_matches_the_estimator(cluster_csv):
    rows = [["id", "note", "x", "y", "note", ""]]
    rows += [[f"{7 * i:04}", '"a, ""b""\nc"', f"{x:.6f}", f"{y:.6e}", "é", "NA"] for i, (x, y) in enumerate(X)]
    output, stdout = cluster_csv(format_csv(rows))
    assert [row[:-3] for row in output] == list(csv.reader(format_csv(rows).splitlines(keepends=True)))
    assert output[0][-3:] == RESULT_COLUMNS
    model = SaddleCut().fit(X)
    np.testing.assert_allclose(
        parse_results(output).T, [model.labels_, model.probabilities_, model.outlier_scores_], atol=1e-4
    )
    assert "Found 3 clusters in 450 rows" in stdout
    assert "Used 2 columns: x, y." in stdout
    assert "id (identifier), unnamed 6 (empty), note (constant)" in stdout


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        (format_csv(separator="\t"), "\t"),
        (format_csv(separator="|"), "|"),
        (format_csv(separator=", "), ","),
        (format_csv(separator=";").replace(".", ","), ";"),
        (format_csv([[f'"{cell}"' for cell in row] for row in ROWS]).replace(".", ","), ","),
        ("\ufeff" + format_csv(end="\r\n"), ","),
        (format_csv(end="\r"), ","),
        (format_csv(end=",\n"), ","),
        (format_csv(ROWS[:1]) + format_csv(ROWS[1:], end=",\n"), ","),
        ("\n\n" + format_csv(ROWS[:9]) + "\n,,\n" + format_csv(ROWS[9:]) + ",,\n\n", ","),
        ("Survey, spring\n\n" + format_csv(), ","),
        ("Survey,,\nExported,2024,\n,,\n" + format_csv(), ","),
        ("Survey 2024\n" + format_csv(separator=";"), ";"),
        (format_csv(ROWS[1:]), ","),
        ("sep=,\n" + format_csv(), ","),
        ("# Exported: today\n" + format_csv([row[1:] for row in ROWS[1:]]), ","),
        (format_csv([["0", "1"], *(row[1:] for row in ROWS[1:])]), ","),
        (format_csv([["", *ROWS[0]], *([str(i), *row] for i, row in enumerate(ROWS[1:]))]), ","),
    ],
    ids=lambda value: value[:14],
)
def test_dialect_variants_give_the_same_results(content, separator, cluster_csv):
    np.testing.assert_array_equal(
        parse_results(cluster_csv(content, separator=separator)[0]), parse_results(cluster_csv(format_csv())[0])
    )


@pytest.mark.parametrize("content", ["x,y\n1,2\n", "1.5,2\n", "x\n" + "4\n" * 9, "x\n1,5\n1,05\n"])
def test_single_row_duplicate_rows_and_single_column(content, cluster_csv):
    rows, _ = cluster_csv(content)
    assert [row[-3] for row in rows[1:]] == ["0"] * (content.count("\n") - ("x" in content))


def test_columns_with_different_units_are_scaled(cluster_csv):
    wine = load_wine()
    content = format_csv([wine.feature_names, *wine.data.astype(str)])
    rows, stdout = cluster_csv(content, "-k", "3")
    assert "Scaled alcohol, " in stdout
    assert "Standardised" in cluster_csv(content, "--metric", "euclidean")[1]
    assert ari(wine.target, parse_results(rows)[:, 0]) > 0.8
    assert ari(wine.target, parse_results(cluster_csv(content, "-k", "3", "--no-scale")[0])[:, 0]) < 0.5


def test_options_are_passed_to_the_estimator(cluster_csv):
    rows, _ = cluster_csv(
        format_csv(), "-k", "4-6", "--metric", "manhattan", "--noise", "--min-cluster-size", "30", "-j", "1"
    )
    model = SaddleCut((4, 6), metric="manhattan", noise=True, min_cluster_size=30)
    np.testing.assert_array_equal(parse_results(rows)[:, 0], model.fit_predict(X))
    for options in (["--columns", "Y"], ["--ignore", "name,x"]):
        np.testing.assert_array_equal(
            parse_results(cluster_csv(format_csv(), *options)[0])[:, 0], SaddleCut().fit_predict(X[:, 1:])
        )


def test_earlier_result_columns_are_preserved_and_excluded(cluster_csv):
    first, _ = cluster_csv(format_csv())
    second, _ = cluster_csv(format_csv(first), "--prefix", "new_")
    assert second[0] == [*first[0], *("new_" + name for name in RESULT_COLUMNS)]
    np.testing.assert_array_equal(parse_results(second), parse_results(first))


def test_parquet_output_preserves_dtypes(run_command):
    table = pl.DataFrame({"x": X[:, 0], "y": X[:, 1].astype(np.float32), "tags": [["a"]] * 450, "ok": Y > 0})
    table.write_parquet("in[1].parquet")
    assert run_command("cluster", "in[1].parquet", "-o", "out.PARQUET")[0] == 0
    output = pl.read_parquet("out.PARQUET")
    assert output.drop(RESULT_COLUMNS).equals(table)
    np.testing.assert_array_equal(output["cluster"], Y)
    assert "Write a .parquet" in run_command("cluster", "in[1].parquet", "-o", "out.csv")[0]


def test_npy_input_and_output(run_command):
    np.save("in.npy", X)
    assert (
        run_command("cluster", "in.npy", "-o", "out.npy")[0]
        == run_command("cluster", "in.npy", "-o", "out.csv")[0]
        == 0
    )
    np.testing.assert_array_equal(np.load("out.npy"), Y)
    assert pl.read_csv("out.csv").columns == RESULT_COLUMNS


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("in.csv", replace_cell(5, 2, "inf"), [], "'inf' at row 6, column 'y'"),
        ("in.csv", "a,b\n1.5,\n,2.5\n", ["--metric", "euclidean"], "Every row of in.csv has a missing value"),
        ("in.csv", replace_cell(1, 1, "many"), [], "'many' at row 2, column 'x'"),
        ("in.csv", replace_cell(400, 1, "many"), [], "'many' at row 401, column 'x'"),
        ("in.csv", replace_cell(1, 2, None), [], "Line 2 of in.csv has 2 cells, but line 1 has 3"),
        ("in.csv", replace_cell(300, 2, None), [], "Line 301 of in.csv has 2 cells"),
        ("in.csv", replace_cell(300, 2, "1,2"), [], "Line 301 of in.csv has 4 cells"),
        ("in.csv", replace_cell(300, 2, "1,2,3,4"), [], "Line 301 of in.csv has 6 cells"),
        ("in.csv", "a;b\n1;12%\n2;5%\n3;7\n", [], "'7' at row 4, column 'b'"),
        ("in.csv", "a;b\n1;1,200\n2;3,400\n", [], "decimal fraction or thousands"),
        ("in.csv", "a;b\n1,5;1.20\n2,25;3\n", [], "'1.20' at row 2, column 'b'"),
        ("in.csv", "a;b\n1;36.410\n2;8.168\n", [], "'36.410' in in.csv could be a decimal fraction or thousands"),
        ("in.csv", "a;b\n1;45.000\n2;980\n", [], "'45.000' in in.csv could be a decimal fraction or thousands"),
        ("in.csv", "a;b\n" + "1.234;2.345\n" * 40 + "1,5;2.345\n", [], "'1,5' at row 42"),
        ("in.csv", "a;b\n1;$5\n2;$7\n3;€6\n", [], "'€6' at row 4, column 'b'"),
        ("in.csv", "a,b\nTotal,7.5\nx,1.5\ny,2\nz,4\n", [], "'Total' at row 2"),
        ("in.csv", "a,b\nx,1.5\ny,2.5\nz,5\nMean,3\n", [], "'Mean' at row 5"),
        ("in.csv", format_csv(), ["--sheet", "a"], "--sheet applies only to"),
        ("in.csv", format_csv(), ["--report", "out.csv"], "Two outputs are named out.csv"),
        ("in.csv", format_csv(), ["--save-model", "absent/model"], "absent does not exist"),
        ("in.csv", format_csv(), ["--save-model", "in.csv"], "is the input"),
        ("in.csv.gz", "x,y\n", [], "not a valid gzip file"),
        ("in.xlsx", "x,y\n", [], "not a readable workbook"),
        ("in.npz", "x,y\n", [], "not a readable .npz"),
        ("in.h5ad", "x,y\n", [], "not a readable .h5ad"),
        ("in.csv", "item,x\na,1.5\nb,2\nc,4\nTotal,7.5\n", [], "'Total' at row 5, column 'item'"),
        ("in.csv", "", [], "no rows"),
        ("in.csv", "x,y\n", [], "no rows"),
        ("in.csv", "a,b\nred,green\n", ["--numeric-only"], "no usable column"),
        ("in.csv", "x,cluster\n1,2\n", [], "already has a column 'cluster'"),
        ("in.csv", "x\n1\n1\n", ["-k", "2"], "at most 1"),
        ("in.csv", format_csv(), ["--columns", "z"], "no column 'z'"),
        ("in.csv", format_csv(), ["--metric", "precomputed"], "must be square"),
        ("in.csv", format_csv().encode("utf-16"), [], "not UTF-8"),
        ("in.parquet", "x,y\n", [], "not a readable .parquet"),
        ("in.npy", "x,y\n", [], "not a readable .npy"),
        ("in.xyz", "", [], "Unknown file format"),
        ("in.csv", None, [], "No such file or directory: in.csv"),
        ("out.csv", "old content", [], "is the input"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_input_gives_one_error_line_and_preserves_the_output(
    name, content, options, message, run_command, tmp_path
):
    (tmp_path / "out.csv").write_text("old content")
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    status, _ = run_command("cluster", name, "-o", "out.csv", *options)
    assert message in status
    assert (tmp_path / "out.csv").read_text() == "old content"


def test_missing_file_exits_without_traceback(tmp_path):
    command = [sys.executable, "-m", "saddlecut", "cluster", "absent.csv", "-o", "out.csv"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (1, "Error: No such file or directory: absent.csv\n")


def test_successful_process_runs_exit_handlers_and_flushes_its_output():
    script = """
import atexit, sys
from saddlecut import __main__

def main():
    atexit.register(print, "handler")
    sys.exit(0)

__main__.main = main
__main__.run_process()
"""
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "handler\n"


def test_demo_writes_an_image(run_command, tmp_path):
    status, stdout = run_command("demo")
    assert status == 0
    assert "Found 7 clusters in 4,800 rows" in stdout
    assert (tmp_path / "saddlecut-demo.png").read_bytes().startswith(b"\x89PNG")


def test_cluster_without_an_output_prints_the_summary(run_command, tmp_path):
    (tmp_path / "in.csv").write_text(format_csv())
    status, stdout = run_command("cluster", "in.csv")
    assert (status, os.listdir()) == (0, ["in.csv"])
    assert "Found 3 clusters in 450 rows" in stdout


def test_summary_survives_an_encoding_that_lacks_a_column_name(tmp_path):
    (tmp_path / "in.csv").write_text(replace_cell(0, 1, "Δt"), encoding="utf-8")
    command = [sys.executable, "-m", "saddlecut", "cluster", "in.csv", "-o", "out.csv"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert b"\\u0394t, y" in process.stdout


def test_summary_counts_all_zero_rows_under_cosine(run_command, rng):
    vectors = np.repeat(np.eye(2), 100, axis=0) + rng.normal(0, 0.05, (200, 2))
    vectors[:3] = 0
    np.save("in.npy", vectors)
    for arguments in "cluster in.npy --metric cosine --save-model model", "predict model in.npy -o out.npy":
        stdout = run_command(*arguments.split())[1]
        assert "Gave the label -1 to 3 rows of all zeros" in stdout
        assert "noise" not in stdout


def test_deferred_modules_load_on_first_use():
    script = """
import sys
from saddlecut.cli.startup import import_scikit_learn

import_scikit_learn()
assert not {"asyncio", "numpy.testing", "pandas", "scipy.stats"} & set(sys.modules)
import numpy
numpy.testing.assert_equal(1, 1)
import pandas
import scipy.stats
from sklearn.utils import fixes

assert fixes.pd.DataFrame is pandas.DataFrame
assert fixes.scipy.stats.mode is scipy.stats.mode
"""
    subprocess.run([sys.executable, "-c", script], check=True)
