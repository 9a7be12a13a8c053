"""BLAS gets threads only for large products, and always gets them back."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from structperf._threads import blas_threads_for


def blas_threads():
    """The threads of NumPy's and SciPy's libraries. cvxopt's, if it is loaded, has only one."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "disabled"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, user_api="blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no threads to limit")
        yield


@pytest.mark.parametrize("n_values, threads", [(0, 1), (10**6, 1), (10**8, 2)])
def test_only_large_products_have_threads(n_values, threads):
    with blas_threads_for(n_values):
        assert blas_threads() == {threads}
    assert blas_threads() == {2}


def test_fits_that_overlap_restore_the_threads_when_the_last_ends():
    first, second = blas_threads_for(10), blas_threads_for(10)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert blas_threads() == {1}
    second.__exit__(None, None, None)
    assert blas_threads() == {2}


def test_an_error_restores_the_threads():
    with pytest.raises(KeyError), blas_threads_for(10), blas_threads_for(10):
        raise KeyError
    assert blas_threads() == {2}
