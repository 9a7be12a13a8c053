"""Time, peak memory and test score of the points card."""

from __future__ import annotations

from structperf import StructScorecard

from .common import curved_problem


class Card:
    params = (["f1", "partial_auc"], [6, 30], [10**4, 10**5])
    param_names = ("loss", "conditions", "rows")
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, loss: str, conditions: int, n: int) -> None:
        self.train, self.test = curved_problem(n), curved_problem(n, seed=1)
        self.model = StructScorecard(loss, max_conditions=conditions)

    def time_fit(self, *_: object) -> None:
        self.model.fit(*self.train)

    def peakmem_fit(self, *_: object) -> None:
        self.model.fit(*self.train)

    def track_test_score(self, *_: object) -> float:
        return self.model.fit(*self.train).score(*self.test)

    track_test_score.unit = "score"
