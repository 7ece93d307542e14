"""Ctrl-C, `kill` and a full disk leave no partial output and no traceback."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import emulate_windows_renames
from commands import run_command as run_command
from samples import generate_three_blobs

from saddlecut.utils.atomic import write_atomically

resource = pytest.importorskip("resource", reason="only Unix can limit the size of a file")

X = generate_three_blobs()[0]
OUTPUTS = [f"-o out.{suffix}" for suffix in ("csv", "csv.gz", "parquet", "xlsx", "npy", "npz", "h5ad")]
OUTPUTS += ["--save-model out.saddlecut", "--report out.html"]


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def input_name(run_command):
    pytest.importorskip("anndata").AnnData(X).write_h5ad("in.h5ad")
    return "in.h5ad"


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("output", OUTPUTS)
def test_full_disk_preserves_existing_files(output, input_name, run_command):
    option, name = output.split()
    assert run_command("cluster", input_name, option, name)[0] == 0
    size = Path(name).stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    Path(name).write_text("old content")
    before = read_directory()
    for max_size in 10, size // 2, size - 100:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_size, limits[1]))
        try:
            status, _ = run_command("cluster", input_name, option, name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert status == f"Error: File too large: {name}"
        assert read_directory() == before


@pytest.mark.parametrize("output", OUTPUTS)
def test_interrupt_before_commit_preserves_existing_files(output, input_name, run_command, monkeypatch):
    def raise_interrupt(*paths):
        raise KeyboardInterrupt

    for name in output.split()[1], "model":
        Path(name).write_text("old content")
    before = read_directory()
    monkeypatch.setattr("shutil.copymode", raise_interrupt)  # the last step before a file is replaced
    assert run_command("cluster", input_name, "--save-model", "model", *output.split())[0] == 130
    assert read_directory() == before


SIGNAL_SCRIPT = """
import os, signal, sys, time
from saddlecut.__main__ import main
from saddlecut.cli import outputs

class SignalsInDestructor:
    def __del__(self):
        signal.raise_signal({signal_number})

def write_partial_file(path, temporary_path, *rest):
    temporary_path.write_text("half")
    {action}
    for _ in range(2000):
        time.sleep(0.01)

outputs.write_table = write_partial_file
main()
"""


@pytest.mark.parametrize(
    ("signal_number", "action"),
    [
        (signal.SIGINT, "SignalsInDestructor()"),
        (signal.SIGTERM, "os.kill(os.getpid(), 15)"),
        (signal.SIGHUP, "os.kill(os.getpid(), 1)"),
    ],
)
def test_signal_exits_cleanly_and_removes_temporary_files(signal_number, action, tmp_path):
    np.save(tmp_path / "in.npy", X)
    script = SIGNAL_SCRIPT.format(signal_number=int(signal_number), action=action)
    command = [sys.executable, "-c", script, "cluster", "in.npy", "-o", "out.csv", "--save-model", "model"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr, os.listdir(tmp_path)) == (128 + signal_number, "", ["in.npy"])


def test_help_imports_no_numerical_library():
    script = "import sys, saddlecut.cli.app; print({'numpy', 'polars', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_temporary_file_is_never_more_readable_than_its_target(mode, tmp_path):
    path = tmp_path / "private.csv"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as outer_path, write_atomically(outer_path) as inner_path:
        inner_path.write_text("secret")
        assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in tmp_path.iterdir()} == {mode & 0o077}
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "secret")


SIGNAL_DURING_COMMIT_SCRIPT = """
import os, signal
from saddlecut.__main__ import main

replace = os.replace

def replace_and_signal(source, destination):
    replace(source, destination)
    if os.path.basename(destination) in ("out.csv", "model"):
        signal.raise_signal(signal.SIGTERM)

os.replace = replace_and_signal
main()
"""


def test_signal_between_the_final_renames_does_not_mix_old_and_new_files(run_command):
    np.save("in.npy", X)
    for name in "out.csv", "model":
        Path(name).write_text("old content")
    arguments = ["cluster", "in.npy", "-o", "out.csv", "--save-model", "model"]
    process = subprocess.run([sys.executable, "-c", SIGNAL_DURING_COMMIT_SCRIPT, *arguments], capture_output=True)
    assert (process.returncode, process.stderr) == (128 + signal.SIGTERM, b"")
    assert sorted(read_directory()) == ["in.npy", "model", "out.csv"]
    assert b"old content" not in read_directory().values()


@pytest.mark.parametrize("locked_name", ["out.csv", "model", "out.html"])
def test_file_locked_on_windows_preserves_all_outputs(locked_name, run_command, monkeypatch):
    np.save("in.npy", X)
    for name in "out.csv", "model", "out.html":
        Path(name).write_text("old content")
    before = read_directory()
    emulate_windows_renames(monkeypatch, locked_name)
    status, _ = run_command("cluster", "in.npy", "-o", "out.csv", "--save-model", "model", "--report", "out.html")
    assert status == f"Error: Access is denied: {locked_name}"
    assert read_directory() == before
