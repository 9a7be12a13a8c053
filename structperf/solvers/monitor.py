"""The budget of a fit, its history and its progress bar."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm


class Monitor:
    """Counts evaluations over all the stages of one fit, and says when the budget is spent."""

    def __init__(
        self, max_iter: float = math.inf, max_time: float | None = None, verbose: bool = False
    ) -> None:
        self.max_iter, self.max_time = max_iter, max_time
        self.stage = ""
        self.history: list[dict[str, Any]] = []
        self._started = time.perf_counter()
        self._fewest = 0
        self._bar = tqdm(unit=" calls") if verbose else None

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def spent(self) -> str:
        """The limit that has been reached, such as ``"max_iter=10"``; empty if there is none."""
        if self.n_iter >= self.max_iter:
            return f"max_iter={self.max_iter}"
        if (
            self.max_time is not None
            and self.elapsed >= self.max_time
            and self.n_iter >= self._fewest
        ):
            return f"max_time={self.max_time}"
        return ""

    def aside(self, fewest: int = 0, most: float | None = None) -> Monitor:
        """Return a monitor for side work, which shares the clock but not the count or history.

        It allows ``most`` evaluations (``max_iter`` by default), and ``fewest`` whatever the time.
        """
        other = Monitor(self.max_iter if most is None else most, self.max_time)
        other._started, other._fewest = self._started, fewest
        return other

    def record(self, objective: float) -> None:
        """Count one evaluation, after which the stage's best objective is ``objective``."""
        self.history.append(
            {
                "stage": self.stage,
                "n_iter": self.n_iter + 1,
                "time": self.elapsed,
                "objective": float(objective),
                "bound": math.nan,
                "gap": math.nan,
            }
        )
        if self._bar is not None:
            self._bar.set_description_str(f"{self.stage}: objective {objective:.6g}", refresh=False)
            self._bar.update()

    def record_together(self, others: Sequence[Monitor]) -> None:
        """Count the evaluations of separate fits as those of one, whose objective is their sum."""
        histories = [other.history for other in others if other.history]
        for step in range(max(map(len, histories), default=0)):
            entries = [history[min(step, len(history) - 1)] for history in histories]
            objective, bound = (sum(e[key] for e in entries) for key in ("objective", "bound"))
            self.stage = max(histories, key=len)[step]["stage"]
            self.record(objective)
            self.record_gap(bound, 1 - bound / objective if objective else 0.0 * bound)

    def record_gap(self, bound: float, gap: float) -> None:
        """Add a lower bound, and the gap that it leaves, to the latest evaluation."""
        if self.history:
            self.history[-1].update(bound=float(bound), gap=float(gap))
        if self._bar is not None:
            self._bar.set_postfix_str("" if math.isnan(gap) else f"gap {gap:.1e}", refresh=False)
