"""Examine a measure that adds up over the relevant rows, and pick an exact oracle for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from structperf._typing import Floats
from structperf.oracles.base import ListOracle
from structperf.oracles.graded import GainOracle
from structperf.oracles.interleave import CallbackOracle, ProductOracle, TableOracle

# credit(i, rank): what the i-th relevant row earns at that rank. Both count from 1 and broadcast.
Credit = Callable[[Floats, Floats], Floats]

MAX_EXAMINED = 1 << 31  # cells, each one value of the function
MAX_TABLE = 1 << 24  # cells that are stored and scanned at each call
BLOCK = 1 << 15  # cells evaluated at once; they fit in the cache
_SMALL_TABLE = 1 << 18  # scanning this many is quicker than calling Python
_ROUNDING = 16 * np.finfo(np.float64).eps


class Plan(NamedTuple):
    """An oracle for lists of one size, and how many numbers it holds."""

    oracle: ListOracle
    size: int


def plan_for_rank(credit: Credit, n_pos: int, n_neg: int) -> Plan:
    """Return the plan for a function that does not depend on i."""
    values = credit(np.ones(1), np.arange(1.0, n_pos + n_neg + 1))
    falls = _falls(values[None], 0)
    if values[0] == 0:
        return Plan(TableOracle(np.zeros((1, 1))), 1)
    values = values / values[0]

    @cache
    def discount(size: int) -> Floats:
        return np.append(values, np.zeros(size))[:size].copy()

    depth = int(np.flatnonzero(values)[-1]) + 1
    return Plan(GainOracle(discount, depth, False, _is_convex(falls)), 3 * values.size + 4096)


def plan_for_both(credit: Credit, n_pos: int, n_neg: int) -> Plan:
    """Return the plan for a function of i and the rank, which is evaluated on every pair."""
    if n_pos * n_neg > MAX_EXAMINED:
        raise ValueError(
            f"a RankingLoss that depends on i is limited to {MAX_EXAMINED:,} pairs of a relevant "
            f"and another row, got {n_pos:,} × {n_neg:,}; train on a subsample or by query, or "
            "use a function of the rank alone"
        )
    i = np.arange(1.0, n_pos + 1)
    ideal = credit(i, i)
    total = float(ideal.sum())
    if n_pos * n_neg > BLOCK and (product := _as_product(credit, ideal, n_neg)) is not None:
        return Plan(ProductOracle(product[0] / total, product[1]), 2 * n_pos + n_neg)

    # Only the first `height` relevant rows and `width` places for each can change the sum.
    convex, height, width = True, 1, 1
    for start, values in _blocks(credit, n_pos, n_neg + 1):
        falls = _falls(values, start)
        convex = convex and _is_convex(falls)
        changes = falls.amount != 0
        if changes.any():
            height = start + int(np.flatnonzero(changes.any(axis=1))[-1]) + 1
            width = max(width, int(np.flatnonzero(changes.any(axis=0))[-1]) + 2)
        if not convex and height * width > MAX_TABLE:
            raise ValueError(
                "a RankingLoss that depends on i and is not convex in the rank is trained from a "
                f"table of at most {MAX_TABLE:,} cells, too few for {n_pos:,} relevant and "
                f"{n_neg:,} other rows; cut it off at some rank, or train on a subsample"
            )
    if total == 0:
        return Plan(TableOracle(np.zeros((1, 1))), 1)
    if convex and height * width > _SMALL_TABLE:
        return Plan(CallbackOracle(partial(_bisect_slots, credit, total)), 1)
    lost = np.empty((height, width))
    for start, values in _blocks(credit, height, width):
        lost[start : start + len(values)] = np.maximum(values[:, :1] - values, 0) / total
    return Plan(TableOracle(lost), lost.size)


def _blocks(credit: Credit, height: int, width: int) -> Iterator[tuple[int, Floats]]:
    """Yield rows of the table of credit, by relevant row and by the count of others above it."""
    above, step = np.arange(float(width)), max(1, BLOCK // width)
    for start in range(0, height, step):
        i = np.arange(start + 1.0, min(start + step, height) + 1)[:, None]
        yield start, credit(i, i + above)


class _Falls(NamedTuple):
    amount: Floats  # from each rank to the next
    noise: Floats  # the rounding to allow in each row


def _falls(values: Floats, start: int) -> _Falls:
    falls = _Falls(values[:, :-1] - values[:, 1:], _ROUNDING * values[:, :1])
    # Rises too small to see one by one must not add up.
    if falls.amount.min() < 0:
        rises = values - np.minimum.accumulate(values, axis=1) > falls.noise
        if rises.any():
            row, column = np.argwhere(rises)[0]
            rank = start + row + column + 1
            raise ValueError(
                "the function of a RankingLoss must be monotone, higher being better, but it "
                f"rises from rank {rank - 1} to rank {rank} for relevant row {start + row + 1}"
            )
    return falls


def _is_convex(falls: _Falls) -> bool:
    amount, noise = falls
    return bool(
        np.all(amount[:, 1:] <= amount[:, :-1])
        or np.all(amount - np.minimum.accumulate(amount, axis=1) <= noise)
    )


def _as_product(credit: Credit, ideal: Floats, n_neg: int) -> tuple[Floats, Floats] | None:
    """Return a and a falling, convex b with credit(i, rank) = a[i]·b[rank], if there are such."""
    n_pos = ideal.size
    # b is read where orders can reach: along the first relevant row, then the last place of each.
    b = credit(np.ones(1), np.arange(1.0, n_neg + 2))
    i = np.arange(2.0, n_pos + 1)
    with np.errstate(all="ignore"):
        if n_pos > 1:
            b = np.append(b, b[-1] * np.cumprod(credit(i, i + n_neg) / credit(i, i + n_neg - 1)))
        a = ideal / b[:n_pos]
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return None
    falls = b[:-1] - b[1:]
    if falls.min() < 0 or not _is_convex(_Falls(falls[None], _ROUNDING * b[None, :-1])):
        return None
    windows = np.lib.stride_tricks.sliding_window_view(b, n_neg + 1)
    for start, values in _blocks(credit, n_pos, n_neg + 1):
        rows = slice(start, start + len(values))
        error = a[rows, None] * windows[rows]
        error -= values
        if not np.all(np.abs(error, out=error).max(axis=1) <= 1e-13 * ideal[rows]):
            return None
    return a, b


def _bisect_slots(
    credit: Credit, total: float, pos_view: Any, neg_view: Any, margin: float, above_out: Any
) -> float:
    """Do the kernel's divide and conquer with one vectorised step a level; return Δ."""
    pos, neg, above = np.asarray(pos_view), np.asarray(neg_view), np.asarray(above_out)
    scale = margin * pos.size * neg.size / total
    # Each box is a range of positives and the range of negatives that they interleave with.
    first, stop, low, high = (np.array([end]) for end in (0, pos.size, 0, neg.size))
    while first.size:
        size = stop - first
        offset, box = np.cumsum(size) - size, np.repeat(np.arange(size.size), size)
        i = np.arange(box.size) + (first - offset)[box]
        middle = (low + high) // 2
        j, hits = middle[box], i + 1.0
        gain = scale * (credit(hits, hits + j) - credit(hits, hits + j + 1)) + (neg[j] - pos[i])
        # The middle negative passes the run of last positives that has the largest total gain.
        onward = np.append(np.cumsum(gain[::-1])[::-1], 0.0)
        best = np.maximum.reduceat(onward[:-1], offset)
        slot = np.maximum.reduceat(np.where(onward[:-1] == best[box], i, 0), offset)
        slot = np.where(best > onward[offset + size], slot, stop)
        above[i] = np.where(i < slot[box], low[box], j + 1)
        first, stop = np.append(first, slot), np.append(slot, stop)
        low, high = np.append(low, middle + 1), np.append(middle, high)
        undecided = (first < stop) & (low < high)
        first, stop, low, high = (ends[undecided] for ends in (first, stop, low, high))
    hits = np.arange(1.0, pos.size + 1)
    return max(1 - float(credit(hits, hits + above).sum()) / total, 0.0)
