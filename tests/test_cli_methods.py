"""`--method`, `--set` and `saddlecut reproduce`."""

import numpy as np
import polars as pl
import pytest
from commands import run_command as run_command
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score as ari

from saddlecut.cli.app import app
from saddlecut.cli.methods import METHODS
from saddlecut.reproduction import graph_sweep, graphs, peaks

X, Y = make_blobs(150, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)


@pytest.fixture
def run_line(run_command):
    """Run a command line beside a file `in.csv`, and return its exit status or its error message."""
    pl.DataFrame(X, ["x", "y"]).write_csv("in.csv")
    return lambda line: run_command(*line.split())[0]


@pytest.mark.parametrize("name", METHODS)
def test_each_method_labels_a_file(run_line, name):
    assert run_line(f"cluster in.csv -o out.csv -k 3 --method {name}") == 0
    output = pl.read_csv("out.csv")
    assert output.columns == ["x", "y", *METHODS[name].result_columns]
    assert ari(Y, output["cluster"]) == 1


def test_set_option_is_passed_to_the_estimator(run_line):
    rows = [int(np.flatnonzero(label == Y)[0]) for label in range(3)]
    assignments = f"--set centers={str(rows).replace(' ', '')} --set core-radius=paper --set dc=None --set r=0.5"
    assert run_line(f"cluster in.csv -o out.csv --method idpca {assignments}") == 0
    assert pl.read_csv("out.csv")["cluster"].to_list() == Y.tolist()


def test_earlier_result_columns_are_excluded(run_line, run_command):
    run_line("cluster in.csv -o out.csv --method density-peaks")
    status, stdout = run_command(
        "cluster", "out.csv", "-o", "again.csv", "--method", "knn-spectral", "--prefix", "new_"
    )
    assert status == 0
    assert "Used 2 columns: x, y." in stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method idpca --metric cosine", "--metric does not apply to --method idpca"),
        ("--method idpca --set k=3", "n_neighbors"),
        ("--method idpca --set r=-1", "r must be"),
        ("--method graph-spectral -k 2-4", "n_clusters must be"),
    ],
)
def test_invalid_options_give_one_error_line(run_line, options, message):
    assert message in run_line(f"cluster in.csv -o out.csv {options}")


def test_unknown_method_lists_the_valid_names(run_line, capsys):
    with pytest.raises(SystemExit, match="2"):
        app(["cluster", "in.csv", "-o", "out.csv", "--method", "kmeans"])
    assert "idpca" in capsys.readouterr().err


def test_reproduce_writes_tables_and_figures(run_line, tmp_path, monkeypatch):
    for name in "tables/iris", "shapes/sipu_pathbased", "shapes/sipu_s2", peaks.FACES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, X=X, y=Y[None] + 1)
    monkeypatch.setattr(graphs, "PUBLISHED", {"tables/iris": (1, 1)})
    monkeypatch.setattr(graph_sweep, "M_VALUES", (10, 20))
    monkeypatch.setattr(peaks, "SETS", [("shapes/sipu_s2", False)])
    names = ["graphs", "graph-sweep", "peaks", "peak-sweep", "densities"]
    assert run_line("reproduce . -o out --runs 1 " + " ".join(f"--only {name}" for name in names)) == 0
    assert {path.stem for path in tmp_path.glob("out/*.md")} == set(names)
    assert {path.stem for path in tmp_path.glob("out/*.png")} == set(names) - {"peaks"}
    assert "| s2 | 100.0 / 100.0 / 100.0 |" in (tmp_path / "out/peaks.md").read_text(encoding="utf-8")


def test_reproduce_names_a_missing_data_set(run_line):
    assert "iris.npz is missing" in run_line("reproduce . --only graph-sweep")
