"""Run serial kernels over blocks of rows on a pool of threads.

Block boundaries do not depend on the thread count and BLAS is single-threaded, so results do not depend on it either.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any, NamedTuple, TypeVar

from joblib import cpu_count

from saddlecut.utils.blas import limit_blas, limit_thread_local_blas
from saddlecut.utils.progress import update_progress

Result = TypeVar("Result")

BLOCK_ROWS = 16_384


class _ThreadPoolState(NamedTuple):
    """The thread count of one call, which includes the calling thread, and the pool of the other threads."""

    n_threads: int
    pool: ThreadPoolExecutor | None = None


_pool_state: ContextVar[_ThreadPoolState | None] = ContextVar("pool_state", default=None)


@contextmanager
def limit_threads(n_jobs: int | None = None) -> Iterator[int]:
    """Set the number of threads for `map_blocks`: None for all that are allowed, -1 for all cores, -2 all but one."""
    if n_jobs is None and (state := _pool_state.get()):
        yield state.n_threads
        return
    with limit_blas() as library_limits:
        n_threads = min([cpu_count(), *library_limits]) if n_jobs is None else _resolve_n_jobs(n_jobs)
        with ThreadPoolExecutor(n_threads, initializer=limit_thread_local_blas) as pool:
            token = _pool_state.set(_ThreadPoolState(n_threads, pool))
            try:
                yield n_threads
            finally:
                _pool_state.reset(token)


def _resolve_n_jobs(n_jobs: int) -> int:
    return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)


def map_blocks(function: Callable[..., Result], n_rows: int, *args: Any, size: int = BLOCK_ROWS) -> list[Result]:
    """Call `function(start, stop, *args)` on consecutive blocks of rows and return the results in order.

    A block has `size` rows. If several blocks raise, the error of the first one is raised.
    """
    if not (state := _pool_state.get()):
        with limit_threads():
            return map_blocks(function, n_rows, *args, size=size)
    starts = range(0, n_rows, size)
    pending_starts = deque(starts)
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def run_worker() -> None:
        # A nested `map_blocks` runs on the enclosing block's thread and reports no progress.
        context = Context()
        context.run(_pool_state.set, _ThreadPoolState(1))
        while not errors:
            try:
                start = pending_starts.popleft()
            except IndexError:
                return
            try:
                results[start] = context.run(function, start, min(start + size, n_rows), *args)
            except Exception as error:
                errors[start] = error
            update_progress(len(results) / len(starts))  # only the calling thread has a listener

    futures = [state.pool.submit(run_worker) for _ in starts[1 : state.n_threads]] if state.pool else []
    try:
        run_worker()
    finally:
        pending_starts.clear()
        for future in futures:
            future.result()
    if errors:
        raise errors[min(errors)]
    return [results[start] for start in starts]


def map_per_thread(
    function: Callable[..., Result], n_rows: int, *args: Any, min_size: int = BLOCK_ROWS
) -> list[Result]:
    """Like `map_blocks`, with one block per thread. The result of `function` must not depend on block boundaries."""
    with limit_threads() as n_threads:
        return map_blocks(function, n_rows, *args, size=max(-(-n_rows // n_threads), min_size))
