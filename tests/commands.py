"""Run the command as a user does. A test module imports its fixtures from here."""

import errno
import json
import os
import sys

import polars as pl
import pytest

from saddlecut.__main__ import main


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run the command in an empty directory; return its exit status or error message, and its standard output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*args):
        monkeypatch.setattr(sys, "argv", ["saddlecut", *args])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command


@pytest.fixture
def get_summary(run_command):
    """Run `saddlecut cluster`, which must succeed, and return the summary from --json."""

    def get_summary(*args):
        status, stdout = run_command("cluster", *args, "--json")
        assert status == 0
        return json.loads(stdout)

    return get_summary


def read_labels(name="out.csv", **options):
    """Return the column `cluster` of a CSV file, with None for a row without a cluster."""
    return pl.read_csv(name, infer_schema=False, **options)["cluster"].cast(pl.Int64).to_list()


def emulate_windows_renames(monkeypatch, locked_name=None):
    """Make `os.replace` fail as on Windows: onto a directory, and from or onto a file that is open elsewhere."""
    replace = os.replace

    def replace_as_on_windows(source, destination):
        if os.path.isdir(destination) or locked_name in (os.path.basename(source), os.path.basename(destination)):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_as_on_windows)
