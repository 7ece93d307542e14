"""Kill one worker at a random moment of each of many Dask fits, and compare each result with the local fit.

    python benchmarks/worker_loss.py [--fits 50] [--seed 0]

The exit status is 1 if a result differs, or if a fit exceeds the timeout. The shards are made small, so that a small
input passes through every exchange between workers.
"""

import argparse
import faulthandler
import os
import sys
import threading
import time
from collections import Counter

import dask.array as da
import numpy as np
import psutil

from saddlecut import SaddleCut
from saddlecut.backends.dask import shards
from saddlecut.backends.dask.cluster import start_local_cluster
from saddlecut.hierarchy import merging

N_WORKERS = 2
N_ROWS = 6000
# A k-d tree, and inverted lists of projected rows.
FEATURE_COUNTS = (3, 80)
TIMEOUT_SECONDS = 180
RESULT_ATTRIBUTES = ("labels_", "probabilities_", "outlier_scores_")


def generate_rows(n_features, rng):
    """Return overlapping clusters, so that any difference in the graph would change the results."""
    rank = min(n_features, 8)
    latent = rng.normal(0, 2.5, (5, rank))[rng.integers(5, size=N_ROWS)] + rng.normal(size=(N_ROWS, rank))
    return (latent @ rng.normal(size=(rank, n_features))).astype(np.float32)


def find_running_stage():
    """Return the name of the function that the main thread is running in the Dask back end."""
    frame = sys._current_frames()[threading.main_thread().ident]
    stage = "client"
    while frame:
        if frame.f_globals["__name__"].startswith("saddlecut.backends.dask."):
            stage = frame.f_code.co_name
        frame = frame.f_back
    return stage


def fit_and_kill_worker(X, pid, delay):
    """Fit X, and kill `pid` after `delay` seconds. Return the model, and the stage or None if the fit ended first."""
    stages = []

    def kill_worker():
        stages.append(find_running_stage())
        psutil.Process(pid).kill()

    timer = threading.Timer(delay, kill_worker)
    timer.start()
    model = SaddleCut().fit(X)
    timer.cancel()
    timer.join()
    return model, stages[0] if stages else None


def wait_for_worker_pids(client, killed_pids):
    """Return the process ids of the workers, once each killed one has been replaced."""
    while True:
        pids = [pid for pid in client.run(os.getpid, on_error="ignore").values() if pid not in killed_pids]
        if len(pids) == N_WORKERS:
            return pids
        time.sleep(0.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fits", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    shards.ROWS_PER_EXCHANGE = 700
    merging.MAX_SEQUENTIAL_CLUSTERS = 500
    rng = np.random.default_rng(options.seed)
    inputs = [generate_rows(n_features, rng) for n_features in FEATURE_COUNTS]
    expected_models = [SaddleCut().fit(X) for X in inputs]
    dask_inputs = [da.from_array(X, (N_ROWS // 4, -1)) for X in inputs]

    kills_by_stage = Counter()
    killed_pids = set()
    n_mismatches = 0
    with start_local_cluster(N_WORKERS) as cluster, cluster.get_client() as client:
        max_delays = []
        for X in dask_inputs:
            start_time = time.perf_counter()
            SaddleCut().fit(X)
            max_delays.append(time.perf_counter() - start_time)
        while len(killed_pids) < options.fits:
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            case = len(killed_pids) % len(inputs)
            pid = int(rng.choice(wait_for_worker_pids(client, killed_pids)))
            delay = rng.uniform(0, max_delays[case])
            model, stage = fit_and_kill_worker(dask_inputs[case], pid, delay)
            is_equal = all(
                np.array_equal(getattr(model, name), getattr(expected_models[case], name)) for name in RESULT_ATTRIBUTES
            )
            n_mismatches += not is_equal
            if stage is None:  # such a fit does not count
                max_delays[case] = delay
                continue
            killed_pids.add(pid)
            kills_by_stage[stage] += 1
            print(f"{len(killed_pids)}: killed at {delay:.1f} s in {stage}; {'equal' if is_equal else 'DIFFERENT'}")
        faulthandler.cancel_dump_traceback_later()
    print(f"{len(killed_pids)} fits lost a worker, and {n_mismatches} differ from the local fit.")
    print(f"Kills by stage: {dict(kills_by_stage)}")
    sys.exit(n_mismatches > 0)


if __name__ == "__main__":
    main()
