"""Time fits on a GPU beside the CPU of the same machine, as Markdown.

    python benchmarks/gpu.py [--threads 2 16]

Times are the best of a few fits, with the kernels compiled and CUDA started. Agreement is the adjusted Rand index
between the labels from the two devices.
"""

import argparse
from functools import partial

import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score
from timing import format_seconds, measure_best_time, print_header, print_row
from workloads import WORKLOADS

from saddlecut import SaddleCut

INPUTS = [
    ("embeddings", 10_000),
    ("embeddings", 100_000),
    ("embeddings", 1_000_000),
    ("cytometry", 1_000_000),
    ("full rank", 1_000_000),
]


def time_fit(X, **parameters):
    fit_predict = SaddleCut(**parameters).fit_predict
    fit_predict(X[:60_000])
    return measure_best_time(partial(fit_predict, X))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", nargs="+", type=int, default=[None])
    options = parser.parse_args()
    print_header("input", "threads", "CPU", torch.cuda.get_device_name(), "GPU MB", "agreement")
    for workload, n_rows in INPUTS:
        X, _ = WORKLOADS[workload](n_rows, np.random.default_rng(1))
        for n_jobs in options.threads:
            torch.cuda.reset_peak_memory_stats()
            cpu_seconds, cpu_labels = time_fit(X, device="cpu", n_jobs=n_jobs)
            gpu_seconds, gpu_labels = time_fit(X, device="cuda", n_jobs=n_jobs)
            print_row(
                f"{workload}, {n_rows:,} × {X.shape[1]}",
                n_jobs or "all",
                format_seconds(cpu_seconds),
                format_seconds(gpu_seconds),
                f"{torch.cuda.max_memory_allocated() >> 20:,}",
                f"{adjusted_rand_score(cpu_labels, gpu_labels):.4f}",
            )


if __name__ == "__main__":
    main()
