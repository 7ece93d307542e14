"""The disk cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "inlined.py": """
from saddlecut.utils.jit import inline_kernel
from example.constants import FACTOR

@inline_kernel
def scale(value):
    return FACTOR * value
""",
    "dependent.py": """
from saddlecut.utils.jit import kernel
from example.inlined import scale

@kernel
def scale_and_increment(value):
    return scale(value) + 1
""",
    "arrays.py": """
import numpy as np
from saddlecut.utils.jit import kernel

@kernel
def pad(values, size):
    padded = np.zeros(size)
    padded[: len(values)] = values
    return padded

@kernel
def sum_padded(values, size):
    return pad(values, size).sum()
""",
}
SCRIPT = "from example.dependent import scale_and_increment as f; print(f(10), f.stats.cache_hits.total())"


@pytest.fixture
def run_script(tmp_path):
    """Return a function that runs a script beside the package `example`, in a new process, and returns its output."""
    (tmp_path / "example").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "example" / name).write_text(source)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_script(script):
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True).strip()

    return run_script


def test_kernel_is_recompiled_when_a_constant_in_another_module_changes(run_script, tmp_path):
    assert run_script(SCRIPT) == "21 0"
    assert run_script(SCRIPT) == "21 1"

    (tmp_path / "example" / "constants.py").write_text("FACTOR = 3\n")
    assert run_script(SCRIPT) == "31 0"


def test_cached_kernel_raises_errors_and_links_into_a_new_kernel(run_script):
    call_pad = "import sys, numpy as np; from example.arrays import *; pad(np.ones(2), 3)"
    run_script(call_pad)
    script = f"""{call_pad}
print(pad.stats.cache_hits.total(), "numba.np.arrayobj" in sys.modules)
try:
    pad(np.ones(4), 3)
except ValueError as error:
    print("cannot assign" in str(error))
print(sum_padded(np.ones(2), 3), sum_padded.stats.cache_hits.total())
"""
    assert run_script(script).split() == ["1", "False", "True", "2.0", "0"]
    assert run_script(script).split() == ["1", "False", "True", "2.0", "1"]
