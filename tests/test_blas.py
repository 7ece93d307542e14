"""BLAS is single-threaded during a call from any thread, and its limits are restored afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from saddlecut.utils.threads import limit_threads, map_blocks

TIMEOUT_SECONDS = 60


def get_blas_limits():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture(autouse=True)
def use_two_blas_threads():
    """Set the limit to 2, and release threadpoolctl's ownership of it."""
    if not get_blas_limits():
        pytest.skip("threadpoolctl controls no BLAS library here")
    original_limit = max(get_blas_limits())
    with threadpool_limits(None):
        threadpool_limits(2, "blas")
    yield
    with threadpool_limits(None):
        threadpool_limits(original_limit, "blas")


def collect_limits_in_blocks():
    """Return the BLAS limits that the calling thread and a pool thread see."""
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def get_block_limits(start, stop):
        barrier.wait()
        return get_blas_limits()

    with limit_threads(2):
        return set().union(*map_blocks(get_block_limits, 2, size=1))


def test_blas_is_limited_on_another_thread_after_call_on_main_thread():
    assert collect_limits_in_blocks() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(collect_limits_in_blocks).result() == {1}
    assert get_blas_limits() == {2}


def test_blas_is_limited_on_another_thread_inside_callers_threadpoolctl_context():
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as pool:
        expected = get_blas_limits()
        assert pool.submit(collect_limits_in_blocks).result() == {1}
        assert get_blas_limits() == expected
    assert get_blas_limits() == {2}


def test_overlapping_calls_keep_limit_until_last_one_ends_then_restore_it():
    has_entered = threading.Event()
    first_has_exited = threading.Event()

    def run_second_call():
        with limit_threads():
            has_entered.set()
            assert first_has_exited.wait(TIMEOUT_SECONDS)
            return get_blas_limits()

    with ThreadPoolExecutor(1) as pool:
        with limit_threads():
            second_call = pool.submit(run_second_call)
            assert has_entered.wait(TIMEOUT_SECONDS)
        first_has_exited.set()
        assert second_call.result() == {1}
    assert get_blas_limits() == {2}


def test_call_leaves_limit_settable_by_other_threads():
    def read_limit_in_context():
        with threadpool_limits(1, "blas"):
            return get_blas_limits()

    collect_limits_in_blocks()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(read_limit_in_context).result() == {1}
