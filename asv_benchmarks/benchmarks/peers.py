"""Default fits, each as a ratio to the rival's time in the same run."""

from __future__ import annotations

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from structperf import StructRanker, StructSVC

from .common import best_times, loss_for, short_queries, standard_problem


def _ratio(ours: partial, theirs: partial, repeat: int) -> float:
    mine, peer = best_times(ours, theirs, repeat=repeat)
    return mine / peer


def track_wide_f1_to_logistic_regression() -> float:
    data = standard_problem(20_000, n_features=100)
    with threadpool_limits(1):
        return _ratio(partial(StructSVC().fit, *data), partial(LogisticRegression().fit, *data), 9)


def track_long_to_logistic_regression(name: str) -> float:
    X, y = standard_problem(10**6)
    ours = partial(StructSVC(loss_for(name, y)).fit, X, y)
    return _ratio(ours, partial(LogisticRegression().fit, X, y), 3)


track_long_to_logistic_regression.params = ["partial_auc", "average_precision", "precision_at_k"]
track_long_to_logistic_regression.param_names = ["loss"]


class ShortQueries:
    unit = "ratio"

    def setup(self) -> None:
        self.data = short_queries(10**5)
        self.model = StructRanker().fit(*self.data)

    def track_fit_to_lightgbm(self) -> float:
        try:
            from lightgbm import LGBMRanker
        except ImportError as error:
            raise NotImplementedError("needs the bench extra") from error
        X, y, qid = self.data
        theirs = partial(LGBMRanker(verbose=-1).fit, X, y, group=np.bincount(qid))
        return _ratio(partial(self.model.fit, X, y, qid), theirs, 3)

    def time_score(self) -> None:
        self.model.score(*self.data)
