"""Create tasks, and run them on the cluster that holds their inputs, or else on Dask's default scheduler.

Nothing is scattered: all inputs of a task are in its graph, so the scheduler can recompute a lost worker's results.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias
from uuid import uuid4

import dask.base
import dask.config
import numpy as np
from dask.delayed import delayed
from distributed import Client, futures_of

from saddlecut.utils.progress import update_progress
from saddlecut.utils.threads import limit_threads

# A `dask.delayed.Delayed`, whose methods have no types.
Task: TypeAlias = Any

_submit_lock = threading.Lock()


def make_task(function: Callable[..., Any], *inputs: Any, **constants: Any) -> Task:
    """Return a delayed call. Tasks among `inputs` are replaced by their results; Dask does not traverse `constants`."""
    name = f"{getattr(function, '__name__', 'call').strip('_')}-{uuid4().hex}"
    delayed_function = delayed(partial(_call_single_threaded, function, constants), name=f"call-{name}")
    return delayed_function(*inputs, dask_key_name=name)


def broadcast_value(value: Any) -> Task:
    """Return a task for a `value` that many tasks read, so that it is sent to each worker only once."""
    return make_task(_return_value, value=value)


def persist_tasks(tasks: Sequence[Task]) -> list[Task]:
    """Start the tasks, and keep their results on the workers while the returned tasks are referenced."""
    client = _find_client(tasks)
    return list(dask.base.persist(*tasks) if client is None else _submit_tasks(client.persist, tasks))


def compute_tasks(tasks: Sequence[Task]) -> Iterator[Any]:
    """Run the tasks, and fetch their results one at a time."""
    if (client := _find_client(tasks)) is None:
        yield from dask.base.compute(*tasks)
        return
    for n_done, future in enumerate(_submit_tasks(client.compute, tasks), 1):
        yield future.result()
        update_progress(n_done / len(tasks))


def compute_task(task: Task) -> Any:
    """Run a task and fetch its result."""
    (value,) = compute_tasks([task])
    return value


def fetch_concatenated(tasks: Sequence[Task], n_rows: int) -> np.ndarray:
    """Run the tasks and concatenate their results, which have `n_rows` in all, holding only one at a time."""
    values = None
    start = 0
    for result in compute_tasks(tasks):
        if values is None:
            values = np.empty((n_rows, *result.shape[1:]), result.dtype)
        values[start : start + len(result)] = result
        start += len(result)
    assert values is not None
    return values


def _find_client(tasks: Sequence[Task]) -> Client | None:
    futures = futures_of(list(tasks))
    if any(future.cancelled() or future.client.status != "running" for future in futures):
        raise RuntimeError(
            "The Dask cluster that held these points was closed or restarted. Fit again; to keep a model beyond its "
            "cluster, save or pickle it while the cluster runs."
        )
    client = futures[0].client if futures else getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def _submit_tasks(method: Callable[..., Any], tasks: Sequence[Task]) -> Any:
    # The graph holds a few bytes per row by design. The lock keeps threads from restoring each other's setting.
    with _submit_lock, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        return method(list(tasks))


def _call_single_threaded(function: Callable[..., Any], constants: dict[str, Any], *inputs: Any) -> Any:
    """Call `function` without a thread pool: a worker already runs one task per thread."""
    with limit_threads(1):
        return function(*inputs, **constants)


def _return_value(value: Any) -> Any:
    return value
