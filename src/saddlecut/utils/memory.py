"""Reject a computation that cannot fit in memory, before the operating system kills the process."""

import os
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

_PROCESS_DIRECTORY = Path("/proc/self")
_DEFAULT_HINT = "Fit a sample and predict the other rows, or use a machine with more memory."


@cache
def get_memory_limit() -> int:
    """Return the maximum bytes that this process can allocate. Currently free memory would be too strict a limit."""
    physical_limit = int(psutil.virtual_memory().total + psutil.swap_memory().total)
    return min([physical_limit, *_read_cgroup_limits()])


def _read_cgroup_limits() -> list[int]:
    """Return the memory limits of this process's cgroups and their ancestors, under cgroup v1 and v2."""
    memberships = _read_lines(_PROCESS_DIRECTORY / "cgroup")  # "hierarchy id:controllers:path"; v2 lists no controller
    cgroup_paths: dict[str, PurePosixPath] = {}
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        cgroup_paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))

    limits = []
    for line in _read_lines(_PROCESS_DIRECTORY / "mountinfo"):
        mount_fields, _, filesystem_fields = line.partition(" - ")
        mount_root, mount_point = mount_fields.split(" ")[3:5]
        filesystem, _, options = filesystem_fields.split(" ", 2)
        if filesystem == "cgroup2" and "" in cgroup_paths:
            limits += _read_ancestor_limits(cgroup_paths[""], mount_root, mount_point, "memory.max")
        elif filesystem == "cgroup" and "memory" in options.split(",") and "memory" in cgroup_paths:
            limits += _read_ancestor_limits(cgroup_paths["memory"], mount_root, mount_point, "memory.limit_in_bytes")
    return limits


def _read_ancestor_limits(cgroup: PurePosixPath, mount_root: str, mount_point: str, file_name: str) -> list[int]:
    """Read `file_name` in `cgroup` and its ancestors. The cgroup `mount_root` is mounted at `mount_point`."""
    if not cgroup.is_relative_to(mount_root):
        return []
    relative_path = cgroup.relative_to(mount_root)
    directories = [Path(mount_point, path) for path in (relative_path, *relative_path.parents)]
    return [int(line) for directory in directories for line in _read_lines(directory / file_name) if line != "max"]


def _read_lines(path: Path) -> list[str]:
    """Return the lines of a file, or none if it is unreadable, as outside Linux or for a cgroup without limits."""
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def require_memory(n_bytes: int, operation: str, hint: str = _DEFAULT_HINT) -> None:
    """Raise a ValueError if `n_bytes` exceeds the memory limit. `operation` is the subject of the message."""
    limit = get_memory_limit()
    if n_bytes > limit:
        raise ValueError(
            f"{operation} needs at least {n_bytes / 1e9:,.1f} GB of memory, but the limit is {limit / 1e9:,.1f} GB. "
            + hint
        )
