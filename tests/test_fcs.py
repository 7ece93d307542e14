"""Flow and mass cytometry files."""

import sys
from pathlib import Path

import flowio
import numpy as np
import polars as pl
import pytest
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from samples import generate_blobs

from saddlecut.io.reading import read_table
from saddlecut.io.table import ParseOptions

MARKERS, Y = generate_blobs([[0, 0], [4, 0], [0, 4]], [200, 150, 100], 0.25)
OTHER_CHANNELS = np.random.default_rng(0).uniform(0, 1e5, (450, 3))


def write_fcs(markers, detector_names, metadata=None):
    events = np.c_[OTHER_CHANNELS, markers]
    with open("in.fcs", "wb") as file:
        flowio.create_fcs(file, events.ravel().tolist(), detector_names, ["", "", "", "CD3", "CD19"], metadata)
    return events


@pytest.mark.parametrize(
    ("detector_names", "cofactor", "reasons"),
    [
        (["Time", "FSC-A", "SS INT LIN", "FITC-A", "PE-A"], 150, ["time", "scatter", "scatter"]),
        (["Time", "Event_length", "Center", "Er170Di", "Nd142Di"], 5, ["time", *["acquisition parameter"] * 2]),
    ],
)
def test_markers_are_transformed_and_other_channels_left_out(detector_names, cofactor, reasons, get_summary):
    events = write_fcs(cofactor * np.sinh(MARKERS), detector_names)
    np.testing.assert_allclose(read_table(Path("in.fcs"), ParseOptions()).matrix[:, 3:], MARKERS, atol=1e-5)
    summary = get_summary("in.fcs", "-o", "out.csv")
    assert (summary["columns"], summary["standardised"]) == (["CD3", "CD19"], False)
    assert summary["left_out"] == dict(zip(detector_names, reasons, strict=False))
    assert f"arcsinh(x / {cofactor})" in summary["notes"][0]
    assert read_labels() == Y.tolist()
    np.testing.assert_allclose(pl.read_csv("out.csv")[:, :5], events, rtol=1e-6)


@pytest.mark.parametrize("prefix", ["", "Comp-"])
def test_spillover_is_compensated_once(prefix, run_command):
    signal = 150 * np.sinh(MARKERS)
    recorded = signal if prefix else signal @ [[1, 0.3], [0.05, 1]]
    detector_names = ["Time", "FSC-A", "SSC-A", f"{prefix}FITC-A", f"{prefix}PE-A"]
    write_fcs(recorded, detector_names, {"spillover": "2,FITC-A,PE-A,1,0.3,0.05,1"})
    np.testing.assert_allclose(read_table(Path("in.fcs"), ParseOptions()).matrix[:, 3:], MARKERS, atol=1e-4)


def test_predict_repeats_the_cofactor_and_the_channels(run_command, get_summary):
    write_fcs(6000 * np.sinh(MARKERS), ["Time", "FSC-A", "SSC-A", "FITC-A", "PE-A"])
    get_summary("in.fcs", "--cofactor", "6000", "--columns", "CD19,CD3", "-o", "fit.csv", "--save-model", "model")
    assert run_command("predict", "model", "in.fcs", "-o", "out.csv")[0] == 0
    assert read_labels() == Y.tolist()
    assert Path("out.csv").read_bytes() == Path("fit.csv").read_bytes()


def test_damaged_file_and_missing_extra_give_one_error_line(run_command, monkeypatch):
    write_fcs(MARKERS, ["Time", "FSC-A", "SSC-A", "FITC-A", "PE-A"])
    content = Path("in.fcs").read_bytes()
    for damaged_content in b"", b"x,y\n1,2\n" * 20, content[:100], content[:-100]:
        Path("in.fcs").write_bytes(damaged_content)
        assert "in.fcs is not a readable .fcs file" in run_command("cluster", "in.fcs")[0]
    monkeypatch.setitem(sys.modules, "flowio", None)
    assert "saddlecut[fcs]" in run_command("cluster", "in.fcs")[0]
