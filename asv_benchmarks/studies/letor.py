"""StructRanker on the five folds of MQ2008, with C picked on each validation part."""

from __future__ import annotations

from itertools import product

import numpy as np

from asv_benchmarks.studies.common import datasets, publish
from structperf import StructRanker, metrics

CS = (0.001, 0.01, 0.1, 1, 10)


def test_scores(loss: str, surrogate: str, fold: int) -> list[float]:
    """Return MAP and NDCG@10 on the test part, for the C with the best validation MAP."""
    data = datasets().load("mq2008")
    train, validation, test = datasets().letor_fold(fold)

    def score(name: str, model: StructRanker, rows: np.ndarray, **params: int) -> float:
        scores = model.predict(data.X[rows])
        return metrics.score(name, data.y[rows], scores, qid=data.qid[rows], empty="zero", **params)

    rows = data.X[train], data.y[train], data.qid[train]
    models = [StructRanker(loss, C=C, surrogate=surrogate).fit(*rows) for C in CS]
    best = max(models, key=lambda model: score("average_precision", model, validation))
    return [score("average_precision", best, test), score("ndcg", best, test, k=10)]


def main() -> None:
    rows = []
    for loss, surrogate in product(("average_precision", "ndcg", "auc"), ("auto", "hinge")):
        mean = np.mean([test_scores(loss, surrogate, fold) for fold in range(1, 6)], axis=0)
        rows.append([f"`{loss}`", surrogate, *(f"{value:.4f}" for value in mean)])
    publish("letor", "letor", ["loss", "surrogate", "MAP", "NDCG@10"], rows)


if __name__ == "__main__":
    main()
