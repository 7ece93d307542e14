"""The memory limit, and the early rejection of inputs that exceed it."""

import tracemalloc

import numpy as np
import psutil
import pytest

from saddlecut import DensityPeaks, SaddleCut
from saddlecut.utils import memory

MEGABYTE = 1_000_000


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Return a function that writes the process's cgroup files, and the limit files under one mount point."""

    def write(memberships, mount_root, filesystem, limits):
        (tmp_path / "cgroup").write_text(memberships)
        mounts = (
            f"22 1 0:5 / /proc rw - proc proc rw\n40 36 0:36 {mount_root} {tmp_path}/mount rw shared:9 - {filesystem}\n"
        )
        (tmp_path / "mountinfo").write_text(mounts)
        for name, limit in limits.items():
            path = tmp_path / "mount" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{limit}\n")

    monkeypatch.setattr(memory, "_PROCESS_DIRECTORY", tmp_path)
    memory.get_memory_limit.cache_clear()
    yield write
    memory.get_memory_limit.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "mount_root", "filesystem", "limits"),
    [
        pytest.param("0::/\n", "/", "cgroup2 cgroup2 rw", {"memory.max": 5000}, id="v2_container"),
        pytest.param(
            "0::/slurm/job/step\n",
            "/",
            "cgroup2 cgroup2 rw",
            {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 5000, "slurm/other/memory.max": 10},
            id="v2_limit_on_ancestor",
        ),
        pytest.param(
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/\n",
            "/",
            "cgroup cgroup rw,memory",
            {"slurm/job/memory.limit_in_bytes": 2**63 - 4096, "slurm/memory.limit_in_bytes": 5000},
            id="v1_limit_on_ancestor",
        ),
        pytest.param(
            "4:memory:/docker/abc/job\n",
            "/docker/abc",
            "cgroup cgroup ro,memory",
            {"memory.limit_in_bytes": 9000, "job/memory.limit_in_bytes": 5000},
            id="v1_nested_in_container",
        ),
    ],
)
def test_memory_limit_is_lowest_cgroup_limit(memberships, mount_root, filesystem, limits, write_cgroups):
    write_cgroups(memberships, mount_root, filesystem, limits)
    assert memory.get_memory_limit() == 5000


def test_memory_limit_is_physical_memory_without_cgroups(write_cgroups):
    assert memory.get_memory_limit() == psutil.virtual_memory().total + psutil.swap_memory().total


@pytest.mark.parametrize("model", [SaddleCut(), DensityPeaks()], ids=repr)
def test_too_many_unique_rows_are_rejected_without_memory_per_row(model, write_cgroups, rng):
    X = rng.random((6_000_000, 2), np.float32)
    model.fit(X[:100])  # imports and compiles before the measurement
    write_cgroups("0::/\n", "/", "cgroup2 cgroup2 rw", {"memory.max": 800 * MEGABYTE})
    memory.get_memory_limit.cache_clear()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"unique rows needs at least .* the limit is 0.8 GB"):
            model.fit(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100 * MEGABYTE


@pytest.mark.parametrize("use_weights", [False, True])
def test_duplicates_and_zero_weights_do_not_count_toward_memory(use_weights, write_cgroups, rng):
    write_cgroups("0::/\n", "/", "cgroup2 cgroup2 rw", {"memory.max": 100_000 * 432})  # exactly enough
    X = rng.random((300_000, 2)) if use_weights else np.tile(rng.random((100_000, 2)), (3, 1))
    weights = np.arange(len(X)) < 100_000 if use_weights else None
    assert SaddleCut(2).fit(X, sample_weight=weights).diagnostics_["distinct_rows"] == 100_000
