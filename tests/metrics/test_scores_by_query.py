"""Scoring all queries at once, against scoring each as its own list."""

import numpy as np
import pytest

from structperf import available_measures, get_measure, metrics
from structperf.losses.by_query import QueryScorer
from structperf.losses.roc import AUC
from structperf.losses.target import Money


class Doubled(AUC):
    def score(self, y, output, weight=None):
        return 2 * super().score(y, output, weight)


NAMES = [name for name in available_measures(task="binary") if name in metrics.__all__]
MEASURES = [
    *(get_measure(name) for name in NAMES if get_measure(name).tasks == ("binary",)),
    *(get_measure(n, k=k) for n in NAMES if "k" in get_measure(n).params for k in (2, 0.3)),
    get_measure("average_precision", ties="expected"),
    get_measure("partial_auc", alpha=0.2, beta=0.7, normalize="mcclish"),
    get_measure("partial_auc", beta=0.5, normalize="raw"),
    get_measure("ndcg", k=3, gain="linear"),
    get_measure("dcg", gain="linear"),
    get_measure("value_at_k", k=2),
    get_measure("profit", cost=0.3),
    Doubled(),
]


@pytest.mark.parametrize("measure", MEASURES, ids=repr)
def test_each_query_gets_the_score_of_its_own_list(measure):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(60), np.arange(60) % 6 + np.arange(60) // 50 * 9))
    n = codes.size
    y = rng.integers(4, size=n) * (rng.random(n) < 0.6)
    y, output = y * 1.0 if measure.graded else y > 0, rng.integers(4, size=n) / 3
    if measure.kind != "probabilities":
        output = output > 0.5 if measure.kind == "labels" else np.where(output, output, -np.inf)
    money = Money(rng.random(n)) if measure.needs_amount else None
    # One query's weights must not be lost beside another's.
    scales = np.take([1e-3, 1, 1e9], codes % 3)
    for weight in None, np.full(n, 0.1), rng.uniform(0.2, 3, n) * scales:
        expected = np.full(60, np.nan)
        for code in np.unique(codes[y > 0]):
            rows = codes == code
            options = {} if money is None else {"money": money[rows]}
            part = None if weight is None else weight[rows]
            expected[code] = measure.score(y[rows], output[rows], part, **options)
        found = QueryScorer(measure, y, codes, weight, money)(output)
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True)


def test_a_users_measure_is_called_once_for_each_pattern():
    calls = []

    class Counted(AUC):
        def score(self, y, output, weight=None):
            calls.append(y)
            return super().score(y, output, weight)

    rng = np.random.default_rng(0)
    y, scores, qid = rng.random(3000) < 0.5, rng.random(3000), np.arange(3000) // 3
    assert metrics.score(Counted(), y, scores, qid=qid) == pytest.approx(
        metrics.auc(y, scores, qid=qid)
    )
    assert len(calls) == 7


def test_values_by_query():
    y, scores = [1, 0, 0, 0, 0, 1, 1], [2, 1, 2, 1, 2, 1, 0]
    options = {"qid": list("bbaaccd"), "sample_weight": [1, 1, 1, 1, 1, 1, 0]}
    assert metrics.score_by_query("mrr", y, scores, **options).to_dict() == {"b": 1, "c": 0.5}
    values = metrics.score_by_query("mrr", y, scores, empty="one", **options)
    assert list(values.items()) == [("b", 1), ("a", 1), ("c", 0.5)]
    of_classes = metrics.score_by_query("f1_micro", [0, 0, 1, 2], [0, 1, 1, 2], qid=[7, 7, 8, 8])
    assert of_classes.to_dict() == {7: 0.5, 8: 1}


def test_values_by_group():
    rng = np.random.default_rng(0)
    by, scores = np.repeat(["south", "north", "east"], [200, 50, 5]), rng.normal(size=255)
    y = (scores + rng.normal(size=255) > 0) & (by != "east")

    table = metrics.score_by_group("auc", y, scores, by=by, n_resamples=200, random_state=0)

    assert table.n_rows.to_dict() == {"east": 5, "north": 50, "south": 200}
    assert np.isnan(table.value["east"])
    assert "only one class" in table.remark["east"]
    for group in "north", "south":
        rows = by == group
        expected = metrics.bootstrap_interval("auc", y[rows], scores[rows], random_state=0)
        assert table.value[group] == expected.value
        assert list(table.loc[group, ["low", "high"]]) == pytest.approx(expected[1:], abs=0.04)
