"""The rules of scoring, for every built-in measure."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structperf import available_measures, get_measure, metrics
from structperf.metrics import score

VARIANTS = [
    ("average_precision", {"ties": "expected"}),
    ("partial_auc", {"alpha": 0.15, "beta": 0.7}),
    ("ndcg", {"k": 2, "gain": "linear"}),
    ("calibration_loss", {"bins": "isotonic"}),
    ("refinement_loss", {"bins": "isotonic"}),
    ("recall_at_fpr", {"max_fpr": 0.5}),
    ("bedroc", {"alpha": 1.5}),
]
for built_in in sorted(set(metrics.__all__) & set(available_measures(task="binary"))):
    defaults = get_measure(built_in).params
    if "k" in defaults:
        VARIANTS += [(built_in, {"k": 2}), (built_in, {"k": 0.6})]
    if not isinstance(defaults.get("k"), int):
        VARIANTS.append((built_in, {}))
MEASURES = [get_measure(name, **params) for name, params in VARIANTS]
ORDERS = [measure for measure in MEASURES if measure.kind == "scores"]
SIGNED = {"mcc", "matthews_corrcoef", "quadratic_kappa"}
OWN_TIE_RULE = {
    "recall_at_precision",
    "partial_auc",
    "pos_at_top",
    "recall_at_fpr",
    "precision_at_recall",
}

# A row is a grade, one of a few score levels, a weight and a query.
ROW = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 3), st.integers(0, 2))


def tables(max_size):
    """Return tables that hold a relevant and an irrelevant row of non-zero weight."""
    return st.tuples(ROW, ROW, st.lists(ROW, max_size=max_size - 2)).map(
        lambda t: np.array([(2, t[0][1], 1, 0), (0, t[1][1], 1, 0), *t[2]])
    )


def columns(measure, table):
    grade, level, weight, qid = table.T
    y_true = grade if measure.graded else grade > 1
    if measure.kind == "labels":
        return y_true, level > 1, weight, qid
    levels = [-np.inf, -0.5, 0.0, np.inf] if measure.kind == "scores" else [0, 0.3, 0.6, 1]
    return y_true, np.take(levels, level), weight, qid


@given(tables(12), st.randoms(use_true_random=False), st.booleans(), st.booleans())
def test_row_order_never_matters(table, random, weighted, by_query):
    shuffled = table[random.sample(range(len(table)), len(table))]
    for measure in MEASURES:
        values = []
        for rows in (table, shuffled):
            y_true, y, weight, qid = columns(measure, rows)
            options = {"sample_weight": weight * 1.1 if weighted else None}
            values.append(score(measure, y_true, y, qid=qid if by_query else None, **options))
        assert values[0] == pytest.approx(values[1], abs=1e-12), measure


@given(tables(12), st.booleans())
def test_integer_weights_equal_repeated_rows(table, by_query):
    for measure in MEASURES:
        y_true, y, weight, qid = columns(measure, table)
        weighted = score(measure, y_true, y, qid=qid if by_query else None, sample_weight=weight)
        y_true, y, _, qid = columns(measure, np.repeat(table, weight, axis=0))
        repeated = score(measure, y_true, y, qid=qid if by_query else None)
        assert weighted == pytest.approx(repeated, abs=1e-11), measure


@settings(max_examples=30)
@given(tables(6))
def test_ties_give_the_expected_value_over_their_orders(table):
    blocks = [table[table[:, 1] == level, 0] for level in (3, 2, 1, 0)]
    # Each distinct arrangement of a block's grades stands for equally many permutations.
    arrangements = [set(itertools.permutations(block)) for block in blocks]
    orders = [np.concatenate(parts) for parts in itertools.product(*arrangements)]
    falling = -np.arange(len(table))
    for measure in ORDERS:
        if measure.name in OWN_TIE_RULE or measure == get_measure("average_precision"):
            continue
        untied = [score(measure, g if measure.graded else g > 1, falling) for g in orders]
        y_true, y, *_ = columns(measure, table)
        assert score(measure, y_true, y) == pytest.approx(np.mean(untied), abs=1e-12), measure


@given(tables(10), st.sampled_from([1e-3, 0.37, 1e6]))
def test_values_stay_in_range_under_fractional_and_large_weights(table, scale):
    for measure in MEASURES:
        y_true, y, weight, qid = columns(measure, table)
        value = score(measure, y_true, y, qid=qid, sample_weight=weight * scale)
        high = np.inf if measure.name in ("dcg", "enrichment_factor", "log_loss") else 1 + 1e-12
        assert (-1 if measure.name in SIGNED else 0) <= value < high, measure


@given(tables(10))
def test_queries_give_the_mean_of_their_lists(table):
    other = table.copy()
    other[:, 1] = 3 - table[:, 1]
    qid = np.tile(["b", "a"], len(table))
    interleaved = np.stack([table, other], axis=1).reshape(-1, 4)
    for measure in MEASURES:
        each = [score(measure, *columns(measure, rows)[:2]) for rows in (table, other)]
        both = score(measure, *columns(measure, interleaved)[:2], qid=qid)
        assert both == pytest.approx(np.mean(each), abs=1e-12), measure


@pytest.mark.parametrize("measure", MEASURES, ids=repr)
def test_the_declared_direction_is_right(measure):
    y_true = np.arange(20) < 6
    right, poor = score(measure, y_true, y_true), score(measure, y_true, np.arange(20) % 6 > 0)
    assert right > poor if measure.greater_is_better else right < poor
