"""A trainable loss from a NumPy function of the relevant rows' positions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from structperf._typing import Array, Floats
from structperf.losses.additive_search import (
    MAX_EXAMINED,
    Credit,
    Plan,
    plan_for_both,
    plan_for_rank,
)
from structperf.losses.listwise import ListLoss
from structperf.losses.ranks import tie_blocks
from structperf.oracles.base import ListOracle
from structperf.oracles.interleave import SizedOracle

_ROLES = {
    **dict.fromkeys(("rank", "ranks", "position", "positions", "pos"), "rank"),
    **dict.fromkeys(("i", "index", "hits"), "i"),
    **dict.fromkeys(("n_pos", "n_relevant"), "n_pos"),
    "n": "n",
}
_MAX_KEPT = 1 << 25  # numbers held by the plans of one loss
_MAX_REPEATED = 1 << 24  # rows, when weights are spelled out


class RankingLoss(ListLoss):
    """The loss of a measure that adds up ``f`` over the relevant rows, higher being better.

    The measure is that sum divided by the ideal order's, and Δ is 1 less the measure.

    Parameters
    ----------
    f : callable
        ``f(rank)``, ``f(i, rank)``, ``f(i, rank, n_pos)`` or ``f(i, rank, n_pos, n)``: what the
        i-th of ``n_pos`` relevant rows earns at position ``rank`` of ``n``. ``i`` and ``rank``
        count from 1 and arrive as float arrays of one shape. Required parameters may come in any
        order if they are named ``rank`` (or ``position``, ``pos``), ``i`` (``index``, ``hits``),
        ``n_pos`` (``n_relevant``) and ``n``. A value that is negative, not finite, or higher
        than at the rank before raises ``ValueError``.

    Notes
    -----
    The oracle is exact, as ``f`` is examined at every reachable argument, once for each pair of
    class sizes P and N. A function of the rank alone takes n values and has no limit. One of
    ``i`` as well takes P·N values, and is refused past 2³¹. After that a call is O(n log n) if
    ``f`` is convex in the rank. If it is not, each call scans the part of the P × N table where
    ``f`` changes (k × k for a cut-off at k), which is refused past 2²⁴ cells.

    The score is the mean over the orders of tied rows. Its weights must be whole numbers that sum
    to at most 2²⁴; training takes none.

    Examples
    --------
    >>> average_precision = RankingLoss(lambda i, rank: i / rank)
    >>> rank_biased_precision = RankingLoss(lambda rank: 0.8**rank)
    """

    def __init__(self, f: Callable[..., ArrayLike]) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of (rank) or (i, rank), got {f!r}")
        self.f = f
        self._positional, self._keywords = _read_roles(f)
        self._uses_i = "i" in (*self._positional, *self._keywords.values())
        self._plans: dict[tuple[int, int], Plan] = {}
        self._kept = 0

    def __repr__(self) -> str:
        return f"RankingLoss({getattr(self.f, '__name__', self.f)})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}, "_kept": 0}

    def oracle(self) -> ListOracle:
        return SizedOracle(self._oracle_for)

    def order_delta(self, ranked: Array) -> float:
        rank = np.flatnonzero(ranked).astype(np.float64) + 1
        i = np.arange(1.0, rank.size + 1)
        credit = partial(self._credit, rank.size, ranked.size)
        ideal = float(credit(i, i).sum())
        share = self._share(float(credit(i, rank).sum()), ideal)
        return 1 - share if ideal > 0 else 0.0

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        if weight is not None and (np.any(weight % 1) or weight.sum() > _MAX_REPEATED):
            raise ValueError(
                f"{self!r} is defined at whole ranks, so sample_weight must hold whole numbers "
                f"that sum to at most {_MAX_REPEATED:,}"
            )
        if not y.any():
            return 0.0
        order, first, before, size = tie_blocks(output, weight)
        found = np.add.reduceat((y * (1.0 if weight is None else weight))[order], first)
        hits = np.cumsum(found) - found
        credit = partial(self._credit, int(found.sum()), int(size.sum()))

        # Unless i depends on the order of a run, each of its ranks is relevant with one chance.
        shuffled = (found > 1) & (found < size) & self._uses_i
        plain = (found > 0) & ~shuffled
        lengths = size[plain].astype(np.intp)
        run = np.repeat(np.flatnonzero(plain), lengths)
        step = np.arange(run.size) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
        total = 0.0
        if run.size:
            i = hits[run] + np.minimum(step, found[run])
            total += float(credit(i, before[run] + step) @ (found / size)[run])
        if found[shuffled] @ (size - found)[shuffled] > MAX_EXAMINED:
            raise ValueError(
                f"{self!r} cannot average over more than {MAX_EXAMINED:,} pairs of tied rows"
            )
        for counts in zip(*(x[shuffled] for x in (hits, before, found, size)), strict=True):
            total += _shuffled_sum(credit, *map(int, counts))
        i = np.arange(1.0, found.sum() + 1)
        return self._share(total, float(credit(i, i).sum()))

    def _share(self, total: float, ideal: float) -> float:
        if total > ideal * (1 + 1e-7):
            raise ValueError(
                f"{self!r} must be monotone, higher being better, but an order earns {total:g} "
                f"and the ideal one {ideal:g}"
            )
        return min(total / ideal, 1.0) if ideal > 0 else 0.0

    def _credit(self, n_pos: int, n: int, i: Floats, rank: Floats) -> Floats:
        # Copies, so that f may write to its arguments.
        given = {"rank": rank.copy(), "n_pos": float(n_pos), "n": float(n)}
        if self._uses_i:
            given["i"] = np.broadcast_to(i, rank.shape).copy()
        try:
            with np.errstate(all="ignore"):
                result = self.f(
                    *(given[role] for role in self._positional),
                    **{name: given[role] for name, role in self._keywords.items()},
                )
            value = np.asarray(result, dtype=np.float64)
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"{self!r} must be vectorised over float arrays (use np.where, np.minimum, "
                f"np.log2, ...), but failed with {error!r}"
            ) from error
        if value.shape != rank.shape:
            raise ValueError(
                f"{self!r} must be vectorised, with one value for each rank: it gave shape "
                f"{value.shape} for {rank.shape}"
            )
        if not (value.min() >= 0 and value.max() <= 1e200):
            bad = np.flatnonzero(~((value >= 0) & (value <= 1e200)))[0]
            hits, place, got = (x.flat[bad] for x in np.broadcast_arrays(i, rank, value))
            raise ValueError(
                f"{self!r} must be finite (below 1e200) and not negative, but is "
                f"{'NaN' if np.isnan(got) else got} at i={hits:.0f}, rank={place:.0f}"
            )
        return value

    def _oracle_for(self, n_pos: int, n_neg: int) -> ListOracle:
        plan = self._plans.get((n_pos, n_neg))
        if plan is None:
            make = plan_for_both if self._uses_i else plan_for_rank
            plan = make(partial(self._credit, n_pos, n_pos + n_neg), n_pos, n_neg)
            if self._kept > _MAX_KEPT:
                self._plans, self._kept = {}, 0
            self._plans[n_pos, n_neg] = plan
            self._kept += plan.size
        return plan.oracle


def _read_roles(f: Callable[..., ArrayLike]) -> tuple[list[str], dict[str, str]]:
    """Return what to pass to ``f`` by position, and by keyword."""
    required = [
        parameter
        for parameter in inspect.signature(f).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    named = [_ROLES.get(parameter.name.lower()) for parameter in required]
    # Other names take the roles that are left, the rank above all, in the usual order.
    free = [role for role in ("rank", "i", "n_pos", "n") if role not in named][: named.count(None)]
    fill = iter(sorted(free, key=("i", "rank", "n_pos", "n").index))
    roles = [role or next(fill, "") for role in named]
    if "rank" not in roles or "" in roles or len(set(roles)) < len(roles):
        raise ValueError(
            "f must take (rank), (i, rank), (i, rank, n_pos) or (i, rank, n_pos, n), where i "
            f"counts the relevant rows only; got ({', '.join(p.name for p in required)})"
        )
    n_positional = sum(parameter.kind != parameter.KEYWORD_ONLY for parameter in required)
    keywords = {p.name: role for p, role in zip(required, roles, strict=True)}
    return roles[:n_positional], dict(list(keywords.items())[n_positional:])


def _shuffled_sum(credit: Credit, hits: int, before: int, n_pos: int, size: int) -> float:
    """Return the mean credit of a shuffled run that has ``hits`` of ``before`` rows above it."""
    n_neg = size - n_pos
    log_factorial = scipy.special.gammaln(np.arange(1.0, size + 2))

    def log_choose(a: Any, b: Any) -> Floats:
        return np.asarray(log_factorial[a + b] - log_factorial[a] - log_factorial[b])

    def log_chance(earlier: Any, above: Any) -> Floats:
        """That the relevant row after ``earlier`` ones has ``above`` other rows above it."""
        ways = log_choose(earlier, above) + log_choose(n_pos - 1 - earlier, n_neg - above)
        return ways - log_choose(n_pos, n_neg)

    total, places = 0.0, np.arange(n_neg + 1)
    step = min(64, max(1, (1 << 22) // places.size))
    for start in range(0, n_pos, step):
        earlier: Array = np.arange(start, min(start + step, n_pos))[:, None]
        # Places less likely than e⁻⁵⁰ are lost in rounding.
        likely = np.flatnonzero((log_chance(earlier[[0, -1]], places) > -50).any(axis=0))
        above = places[likely[0] : likely[-1] + 1]
        chance = np.exp(log_chance(earlier, above))
        values = credit(hits + earlier + 1.0, before + earlier + 1.0 + above)
        total += float(((chance * values).sum(axis=1) / chance.sum(axis=1)).sum())
    return total
