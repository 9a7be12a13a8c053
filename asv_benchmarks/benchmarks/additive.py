"""Time, peak memory and test score of the additive model."""

from __future__ import annotations

from structperf import StructGAM

from .common import curved_problem


class Additive:
    params = (["f1", "partial_auc"], [10**4, 10**5])
    param_names = ("loss", "rows")
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup(self, loss: str, n: int) -> None:
        self.train, self.test = curved_problem(n), curved_problem(n, seed=1)
        self.model = StructGAM(loss)

    def time_fit(self, *_: object) -> None:
        self.model.fit(*self.train)

    def peakmem_fit(self, *_: object) -> None:
        self.model.fit(*self.train)

    def track_test_score(self, *_: object) -> float:
        return self.model.fit(*self.train).score(*self.test)

    track_test_score.unit = "score"


class AdditiveScores:
    def setup(self) -> None:
        self.X, y = curved_problem(10**5)
        self.model = StructGAM(surrogate="logistic").fit(self.X[:5000], y[:5000])

    def time_predict(self) -> None:
        self.model.predict(self.X)

    def time_reasons(self) -> None:
        self.model.reasons(self.X)
