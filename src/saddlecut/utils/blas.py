"""Limit BLAS to one thread. The rounding of a multithreaded matrix product depends on the number of threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads the BLAS that kernels call, so that the controller finds it)
from threadpoolctl import LibController, ThreadpoolController


@cache
def _list_libraries() -> list[LibController]:
    return ThreadpoolController().lib_controllers


def _has_thread_local_limit(library: LibController) -> bool:
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return library.internal_api in ("mkl", "openmp")


def _set_shared_limit(library: Any, n_threads: int) -> None:
    """Set a process-wide limit from any thread, and leave it settable by any thread.

    threadpoolctl makes the first thread that limits OpenBLAS its owner, and silently ignores all other threads.
    """
    if library.internal_api != "openblas":
        library.set_num_threads(n_threads)
        return
    library.clear_controlling_thread(force=True)
    library.set_num_threads(n_threads)
    library.clear_controlling_thread()


class _SharedLimits:
    """The process-wide BLAS limits. The first caller lowers them and the last one restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_callers = 0
        self._original_limits: list[tuple[LibController, int]] = []

    def __enter__(self) -> list[int]:
        """Return the original limits."""
        with self._lock:
            if not self._n_callers:
                libraries = [library for library in _list_libraries() if not _has_thread_local_limit(library)]
                self._original_limits = [(library, library.num_threads) for library in libraries]
                for library in libraries:
                    _set_shared_limit(library, 1)
            self._n_callers += 1
            return [limit for _, limit in self._original_limits]

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_callers -= 1
            if not self._n_callers:
                for library, limit in self._original_limits:
                    _set_shared_limit(library, limit)


_shared_limits = _SharedLimits()


def limit_thread_local_blas() -> None:
    """Limit the BLAS libraries that have a limit per thread, on the calling thread."""
    for library in _list_libraries():
        if library.user_api == "blas" and _has_thread_local_limit(library):
            library.set_num_threads(1)


@contextmanager
def limit_blas() -> Iterator[list[int]]:
    """Limit BLAS to one thread inside the context. Yield the previous limits of all BLAS and OpenMP libraries.

    Any other thread that works for the caller must call `limit_thread_local_blas`.
    """
    local_limits = [(library, library.num_threads) for library in _list_libraries() if _has_thread_local_limit(library)]
    with _shared_limits as shared_limits:
        try:
            limit_thread_local_blas()
            yield shared_limits + [limit for _, limit in local_limits]
        finally:
            for library, limit in local_limits:
                if library.user_api == "blas":
                    library.set_num_threads(limit)
