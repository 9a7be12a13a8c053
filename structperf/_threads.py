"""Threads: ours, for kernels that release the GIL, and those of BLAS."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# On a busy machine a product waits a scheduler's time slice, a few milliseconds, for its last
# thread. Reading this many values takes one thread about ten.
_VALUES_FOR_BLAS_THREADS = 1 << 24


@cache
def _pool(n_threads: int, pid: int) -> ThreadPoolExecutor:
    # Keyed by process, as a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(n_threads, thread_name_prefix="structperf")


def map_ranges(work: Callable[[int, int], T], n: int, n_ranges: int, n_threads: int) -> list[T]:
    """Return ``work(start, stop)`` for ``n_ranges`` even parts of ``range(n)``, in order."""
    n_ranges = max(1, min(n_ranges, n))
    edges = [n * part // n_ranges for part in range(n_ranges + 1)]
    if n_threads == 1 or n_ranges == 1:
        return list(map(work, edges[:-1], edges[1:]))
    return list(_pool(n_threads, os.getpid()).map(work, edges[:-1], edges[1:]))


def blas_threads_for(n_values: int) -> AbstractContextManager[None]:
    """Return a context that keeps BLAS to one thread, unless the products are large.

    ``n_values`` is the size of the largest dense matrix. The limit is the process's, so it holds
    from the first entry to the last exit, whichever threads make them.
    """
    return nullcontext() if n_values >= _VALUES_FOR_BLAS_THREADS else _limit(os.getpid()).held()


class _SharedLimit:
    def __init__(self) -> None:
        import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which must be found too

        # Finding the libraries takes milliseconds, and setting their threads microseconds.
        self.blas = ThreadpoolController().select(user_api="blas")
        self.lock, self.holders, self.undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.undo.enter_context(self.blas.limit(limits=1))
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.undo.close()


_LIMITS: dict[int, _SharedLimit] = {}


def _limit(pid: int) -> _SharedLimit:
    # Keyed by process, as a forked child may inherit a lock that is held. Unlike `cache`,
    # `setdefault` gives two threads that come first at once the same object.
    return _LIMITS.get(pid) or _LIMITS.setdefault(pid, _SharedLimit())
