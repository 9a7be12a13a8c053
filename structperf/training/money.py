"""Training for money. The model gives log-odds, and a row is flagged by them and its amount."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from structperf._typing import Floats
from structperf.decisions.cuts import Scored
from structperf.decisions.thresholds import Aim
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.money import log_odds_shift
from structperf.objectives.limited import FlagLoss, missed_money
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.refinement import Start
from structperf.training.limits import CutFit, LimitedTask


@dataclass
class MoneyTask(LimitedTask):
    """Training for a measure of money, within any limits. The threshold is on the priority."""

    def _shift(self, rows: DataProblem, threshold: float) -> Floats:
        loss: Any = rows.loss
        return log_odds_shift(loss.priority_offset(rows.target.money) - threshold)

    def _value(self, rows: DataProblem, scored: Scored, threshold: float) -> float:
        loss: Any = rows.loss
        money = rows.target.money
        assert money is not None
        money = money if rows.weight is None else money[rows.weight > 0]
        output = scored.scores > threshold if loss.kind == "labels" else scored.scores
        return float(loss.score(scored.y, output, scored.weight, money))

    def _flag_loss(self, rows: DataProblem, aim: Aim) -> tuple[FlagLoss, Objective]:
        loss: Any = rows.loss
        smooth = rows.objective  # which refuses rows on which there is nothing to earn
        earned = loss.earnings(rows.y, rows.target.money)
        earned = earned * (1.0 if rows.weight is None else rows.weight)
        return missed_money(earned), smooth or Objective(rows.target)

    def _with_order(self, rows: DataProblem, objective: Objective) -> Objective:
        return objective

    def _unlimited(
        self, rows: DataProblem, surrogate: Any, settings: Settings, start: Start
    ) -> CutFit | None:
        return None
