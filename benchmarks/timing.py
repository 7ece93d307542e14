"""Measure and format times and peak memory."""

import resource
import time
import warnings
from multiprocessing import get_context

MAX_REPEATS = 3
MAX_REPEAT_SECONDS = 1


def measure_best_time(function):
    """Call `function` up to MAX_REPEATS times, fewer if it is slow. Return the lowest time and the last result."""
    times = []
    while len(times) < MAX_REPEATS and sum(times) < MAX_REPEAT_SECONDS:
        start_time = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def start_process():
    """Return a pool of one new process, which ignores warnings."""
    return get_context("spawn").Pool(1, warnings.simplefilter, ["ignore"])


def call_with_timeout(pool, function, *args, timeout):
    """Return `function(*args)` from `pool`, or None if that takes over `timeout` seconds."""
    pending = pool.apply_async(function, args)
    pending.wait(timeout)
    return pending.get() if pending.ready() else None


def format_seconds(seconds):
    if seconds < 0.0995:
        return f"{1000 * seconds:.2g} ms"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
