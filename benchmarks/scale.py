"""Time and memory of a large fit from a memory-mapped file: in this process, or with --workers on a local Dask cluster.

    python benchmarks/scale.py ROWS COLUMNS [--workers 2 --memory-limit 2GB] [--kill-after SECONDS]

The rows form 100 clusters, each near its own subspace. Memory is a process's peak increase in resident memory during
the fit, without the pages of the file. Dask's scheduler runs inside the client and counts toward it. Fits with the
same labels print the same checksum.
"""

import argparse
import os
import threading
import time
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import psutil
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut
from saddlecut.backends.dask.cluster import start_local_cluster

N_CLUSTERS = 100
MAX_RANK = 12
CHUNK_BYTES = 1 << 25
WARMUP_ROWS = 70_000
SAMPLING_INTERVAL = 0.02


def write_rows(path, n_rows, n_features):
    """Write a .npy file in which row i belongs to cluster i % N_CLUSTERS."""
    rng = np.random.default_rng(0)
    rank = min(MAX_RANK, n_features)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, n_features))
    for cluster in range(N_CLUSTERS):
        center = rng.normal(0, 0.5 + 800 / n_features**2, n_features)
        basis = rng.normal(0, rank**-0.5, (rank, n_features))
        rows = X[cluster::N_CLUSTERS]
        rows[:] = center + rng.normal(size=(len(rows), rank)) @ basis


def open_dask_array(path):
    """Return a Dask array whose workers read their chunks from the .npy file at `path`."""

    def read_chunk(block_info):
        start, stop = block_info[None]["array-location"][0]
        return np.array(np.load(path, mmap_mode="r")[start:stop])

    X = np.load(path, mmap_mode="r")
    chunks = da.core.normalize_chunks((CHUNK_BYTES // X[0].nbytes, -1), X.shape)
    return da.map_blocks(read_chunk, chunks=chunks, meta=np.empty((0, 0), X.dtype))


def get_private_memory(pids):
    """Return the resident bytes that no file backs, for each of the processes `pids` that still runs."""
    bytes_by_pid = Counter()
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            memory = psutil.Process(pid).memory_info()
            bytes_by_pid[pid] = memory.rss - memory.shared
    return bytes_by_pid


@contextmanager
def track_peak_memory(pids):
    """Yield a mapping that holds the peak increase in bytes of each of the processes `pids`."""
    initial_bytes = get_private_memory(pids)
    peak_increases = Counter()
    is_done = threading.Event()

    def sample_memory():
        while not is_done.wait(SAMPLING_INTERVAL):
            for pid, n_bytes in get_private_memory(pids).items():
                peak_increases[pid] = max(peak_increases[pid], n_bytes - initial_bytes[pid])

    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        yield peak_increases
    finally:
        is_done.set()


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--memory-limit", default="auto", help="per worker")
    parser.add_argument("--kill-after", type=float, metavar="SECONDS", help="kill one worker during the fit")
    options = parser.parse_args()
    if options.kill_after is not None and not options.workers:
        parser.error("--kill-after needs --workers")
    return options


def main():
    options = parse_arguments()
    with ExitStack() as stack:
        path = os.path.join(stack.enter_context(TemporaryDirectory()), "rows.npy")
        write_rows(path, options.rows, options.columns)
        X = np.load(path, mmap_mode="r")
        worker_pids = []
        if options.workers:
            cluster = stack.enter_context(start_local_cluster(options.workers, memory_limit=options.memory_limit))
            client = stack.enter_context(cluster.get_client())
            worker_pids = list(client.run(os.getpid).values())
            X = open_dask_array(path)
        SaddleCut().fit(X[:WARMUP_ROWS])  # loads the kernels
        if options.kill_after is not None:
            timer = threading.Timer(options.kill_after, psutil.Process(worker_pids[0]).kill)
            timer.start()
            stack.callback(timer.cancel)
        with track_peak_memory([os.getpid(), *worker_pids]) as peak_increases:
            start_time = time.perf_counter()
            labels = SaddleCut().fit(X).labels_
            seconds = time.perf_counter() - start_time
        n_killed = sum(not psutil.pid_exists(pid) for pid in worker_pids)

    ari = adjusted_rand_score(np.arange(options.rows) % N_CLUSTERS, labels)
    client_bytes = peak_increases.pop(os.getpid())
    print(f"{X.nbytes / 1e9:.2f} GB in {seconds:.1f} s; ARI {ari:.3f}, checksum {zlib.crc32(labels):08x}")
    print(f"this process: {client_bytes / 1e9:.2f} GB, or {client_bytes / options.rows:.0f} bytes per row")
    if options.workers:
        print(f"the largest worker: {max(peak_increases.values()) / 1e9:.2f} GB; workers lost: {n_killed}")


if __name__ == "__main__":
    main()
