"""What a surrogate is, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, field

from structperf._typing import Floats
from structperf.penalties import Penalty
from structperf.solvers.problem import Cut, DataProblem, Problem
from structperf.solvers.search import Search, Settings


@dataclass
class Fit:
    """A trained vector, how far its minimisation got, and what a warm start can reuse."""

    surrogate: str
    w: Floats
    objective: float = float("nan")
    gap: float = float("nan")
    warning: str = ""
    cuts: list[Cut] = field(default_factory=list)  # of the hinge risk R
    logistic: Floats | None = None  # the logistic fit that was refined
    minimiser: Floats | None = None  # w before it was rescaled, shrunk or set aside


class Surrogate:
    """A recipe that turns a problem into coefficients. A subclass defines :meth:`fit`.

    It reaches the rows only through the problem, so it serves dense, sparse, binned and Dask data.
    A stream calls it on a sample of its rows, unless it ``takes_steps``.

    Attributes
    ----------
    name : str
        The name in the registry.
    takes_steps : bool
        Whether a stream can follow it by stochastic steps on :meth:`convex_bound`.
    has_start : bool
        Whether it refines a logistic fit, towards which it is then penalised.
    ample_rows : float
        The rows for each feature from which it trains for the measure alone. A label with fewer
        keeps a logistic fit, which it shares with the other labels.
    """

    name: str = ""
    takes_steps: bool = False
    has_start: bool = False
    ample_rows: float = 0.0

    @property
    def needs_logistic(self) -> bool:
        """Whether it refines a logistic fit, or may keep one."""
        return self.has_start or self.ample_rows > 0

    def fit(self, problem: DataProblem, settings: Settings, previous: Fit | None = None) -> Fit:
        """Train, from a previous fit if there is one."""
        raise NotImplementedError(f"the surrogate {self.name} does not define fit")

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        """Say why this problem or penalty cannot be taken; empty if both can.

        Unless a subclass says otherwise, it takes every problem, and the ridge alone.
        """
        if penalty.is_smooth:
            return ""
        return (
            f"surrogate={self.name!r} takes no l1_ratio, max_features or monotonic_cst; "
            "use surrogate='auto'"
        )

    def chosen_for(self, problem: DataProblem) -> Surrogate:
        """Return the surrogate that will be minimised, if this one picks another."""
        return self

    def convex_bound(self, problem: DataProblem, centre: Floats, move: Floats) -> Problem:
        """Return a convex risk of the move from ``centre`` that touches this one at ``move``."""
        raise NotImplementedError(f"the surrogate {self.name} takes no steps")


def lacks_oracle(problem: DataProblem, name: str) -> str:
    """Say why the problem's measure gives no cuts to the surrogate ``name``; empty if it does."""
    loss = problem.loss
    if not loss.has_oracle:
        where = " for this y" if len(loss.tasks) > 1 else ""
        return (
            f"{loss.name} has no oracle{where}, which surrogate={name!r} needs; "
            "use 'auto' or 'smooth'"
        )
    if problem.weight is not None and not loss.supports_weights:
        smooth = "" if problem.objective is None else "use surrogate='auto', or "
        return (
            f"{loss.name} cannot be trained with sample_weight by surrogate={name!r}; "
            f"{smooth}repeat the rows instead"
        )
    return ""


def unfinished(search: Search) -> str:
    """Say why a search stopped short of its tolerance; empty if it did not."""
    if search.gap <= search.tol:
        return ""
    if search.stalled:
        return (
            f"the gap stalled at {search.gap:.3g}, above tol={search.tol:g}, and the best model so "
            "far is kept; scale the features (StandardScaler) or lower C"
        )
    return out_of_budget(search.monitor.spent, search.gap, search.tol)


def out_of_budget(limit: str, gap: float, tol: float) -> str:
    """Return the warning for a limit that was reached; empty if none was."""
    if not limit:
        return ""
    reached = f"a gap of {gap:.3g} (tol={tol:g})" if gap == gap else "no known gap"
    return (
        f"stopped at {limit} with {reached}, and the best model so far is kept; raise the limit, "
        "scale the features or lower C"
    )
