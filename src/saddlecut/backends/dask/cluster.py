"""Connect to a Dask cluster, or start one on this machine."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.scheduler import NoWorkerError
from distributed.utils import silence_logging_cmgr

_LOOPBACK = "127.0.0.1"
# Tasks fail after this many seconds without any running worker.
_NO_WORKERS_TIMEOUT = 120


@contextmanager
def start_local_cluster(n_workers: int, **options: Any) -> Iterator[LocalCluster]:
    """Run worker processes of one thread each, which listen only on loopback and require a temporary TLS key."""
    config = {
        # After this timeout, Dask cancels the replacement of a lost worker and starts no other.
        "distributed.deploy.lost-worker-timeout": "365 days",
        "distributed.scheduler.no-workers-timeout": _NO_WORKERS_TIMEOUT,
        # The log of recent messages would keep their arrays in memory.
        "distributed.admin.low-level-log-length": 0,
        # The HTTP servers always run, without authentication.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    with (
        dask.config.set(config),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def connect_client(scheduler: str | None, n_workers: int | None) -> Iterator[None]:
    """Run Dask's tasks inside the context on the cluster at `scheduler`, or else on `n_workers` new local workers.

    A failure of the cluster raises one `ValueError`, and Dask's logs are silenced.
    """
    with silence_logging_cmgr(logging.CRITICAL), ExitStack() as stack:
        address = scheduler or stack.enter_context(start_local_cluster(n_workers or 1))
        try:
            stack.enter_context(Client(address, timeout="10s"))
        except (OSError, ValueError) as error:
            raise ValueError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from None
        try:
            yield
        except KilledWorker:
            raise ValueError(
                "Each worker that took one of the tasks died, most likely for lack of memory. "
                "Use fewer workers with more memory each, or split the largest files."
            ) from None
        except NoWorkerError as error:
            raise ValueError(
                f"No Dask worker was running for {error.timeout:g} seconds. "
                "Check that the machine has free memory and CPU time, and run the command again."
            ) from None
        except CancelledError:
            raise ValueError("The Dask scheduler stopped responding. Run the command again once it is back.") from None
