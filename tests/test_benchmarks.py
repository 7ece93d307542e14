"""The benchmark scripts are not run in CI, so a renamed function would break them unnoticed."""

import importlib
from pathlib import Path

import pytest

BENCHMARK_DIRECTORY = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("name", sorted(path.stem for path in BENCHMARK_DIRECTORY.glob("*.py")))
def test_benchmark_imports_and_is_documented(name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    assert importlib.import_module(name).__doc__
