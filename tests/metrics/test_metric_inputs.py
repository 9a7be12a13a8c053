"""Labels, scores, weights and queries in every form that users hold them, and the refusals."""

import inspect
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from structperf import available_measures, get_measure, metrics
from structperf.metrics import score
from structperf.metrics.inputs import positive_mask, query_codes

BUILT_IN = sorted(set(metrics.__all__) & set(available_measures(task="binary")))
Y, S = [1, 0, 1, 0, 0], [5, 4, 3, 2, 1]
NAN, INF = float("nan"), float("inf")

FORMS = {
    "tuple": tuple,
    "uint8": lambda v: np.array(v, dtype=np.uint8),
    "float16": lambda v: np.array(v, dtype=np.float16),
    "longdouble": lambda v: np.array(v, dtype=np.longdouble),
    "big-endian": lambda v: np.array(v, dtype=">f8"),
    "object": lambda v: np.array(v, dtype=object),
    "column": lambda v: np.array(v)[:, None],
    "nested-list": lambda v: [[x] for x in v],
    "strided": lambda v: np.repeat(np.array(v, dtype=float), 2)[::2],
    "read-only": lambda v: np.frombuffer(np.array(v, dtype=float).tobytes()),
    "masked": np.ma.array,
    "shuffled-index": lambda v: pd.Series(v, index=[3, 1, 4, 0, 2]),
    "frame": lambda v: pd.DataFrame({"v": v}),
    "nullable": lambda v: pd.Series(v, dtype="Int64"),
    "categorical": lambda v: pd.Series(v, dtype="category"),
    "decimal": lambda v: [Decimal(x) for x in v],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_container_gives_the_same_value(form):
    weight, qid = form([1, 2, 1, 1, 1]), form([7, 7, 7, 9, 9])
    assert score("auc", form(Y), form(S)) == pytest.approx(5 / 6)
    assert score("f1", form(Y), form([1, 1, 0, 0, 0]), sample_weight=weight) == pytest.approx(0.4)
    assert score("average_precision", form(Y), form(S), qid=qid) == pytest.approx(5 / 6)
    assert score("ndcg", form(Y), form(S)) == pytest.approx(1.5 / (1 + 1 / np.log2(3)))
    assert score("brier", form(Y), form([1, 1, 0, 0, 0])) == pytest.approx(0.4)


@pytest.mark.parametrize(
    "pos, neg, pos_label",
    [
        (True, False, None),
        (1, -1, None),
        (1.0, 0.0, None),
        (0, 1, 0),
        (False, True, False),
        (-1, 1, -1),
        (1, 2, 1),
        (0.5, 1.5, 0.5),
        ("fraud", "ok", "fraud"),
        (b"y", b"n", b"y"),
        (2**60 + 1, 2**60, 2**60 + 1),
    ],
)
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.array])
def test_any_pair_of_labels(pos, neg, pos_label, form):
    y_true, y = form([pos, neg, pos, neg, neg]), form([pos, pos, pos, pos, neg])
    assert positive_mask(y_true, pos_label).tolist() == [True, False, True, False, False]
    assert score("precision", y_true, y, pos_label=pos_label) == 0.5
    assert score("recall", y_true, y, pos_label=pos_label) == 1.0
    assert score("ndcg", y_true, S, pos_label=pos_label) == score("ndcg", Y, S)


def test_booleans_may_predict_minus_one_and_one():
    assert score("f1", [1, -1, 1], np.array([2.0, 1.0, -1.0]) > 0) == 0.5


@pytest.mark.parametrize(
    "name, y_true, y, options, expected",
    [
        ("f1", [0, 0], [0, 0], {}, 0.0),
        ("f1", [1, 1], [1, 0], {}, 2 / 3),
        ("f1", [1, 1], [1, -1], {}, 2 / 3),
        ("accuracy", [-1, -1], [-1, 1], {}, 0.5),
        ("accuracy", ["ok", "ok"], ["ok", "ok"], {"pos_label": "bad"}, 1.0),
        ("fpr", ["ok", "ok"], ["ok", "bad"], {"pos_label": "bad"}, 0.5),
        ("recall", ["bad", "bad"], ["ok", "bad"], {"pos_label": "bad"}, 0.5),
        ("mcc", [1, 0], [0, 0], {}, 0.0),
        ("brier", [0, 0], [0.5, 0.0], {}, 0.125),
    ],
)
def test_one_class_and_zero_ratios(name, y_true, y, options, expected):
    assert score(name, y_true, y, **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    "high, low",
    [
        (2**53 + 1, 2**53),
        (-(2**63) + 1, -(2**63)),
        (2**64 - 1, 2**64 - 2),
        (10**400 + 1, 10**400),
        (2**53 + 1, float(2**53)),
        (Fraction(1, 3), 1 / 3),
        (Decimal("0.10000000000000000000001"), Decimal("0.1")),
        (np.nextafter(np.longdouble(1), np.longdouble(2)), np.longdouble(1)),
        (5e-324, 0.0),
        (INF, np.finfo(float).max),
        (800.0, 750.0),
    ],
    ids=range(11),
)
def test_distinct_scores_never_merge(high, low):
    assert score("auc", [1, 0], [high, low]) == 1.0
    assert score("auc", [0, 1], [high, low]) == 0.0
    assert score("auc", [1, 0], [high, high]) == 0.5


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, "Int64"])
def test_long_integer_arrays_keep_their_order(dtype):
    assert score("auc", Y, pd.Series([2**62 + s for s in S], dtype=dtype)) == pytest.approx(5 / 6)


@pytest.mark.parametrize("tied", [(0.0, -0.0), (INF, INF), (-INF, -INF)])
def test_equal_scores_tie(tied):
    assert score("auc", [1, 0], tied) == score("precision_at_k", [1, 0], tied, k=1) == 0.5


@pytest.mark.parametrize("k, n, rows", [(0.28, 25, 7), (0.07, 100, 7), (0.01, 9, 1), (1.0, 9, 9)])
def test_a_share_is_the_decimal_as_written(k, n, rows):
    y, s = np.arange(n) == 0, -np.arange(n)
    assert score("precision_at_k", y, s, k=k) == pytest.approx(1 / rows)
    assert score("enrichment_factor", y, s, k=k) == pytest.approx(n / rows)


def test_fractional_weights_that_add_up_to_k_are_enough():
    y, weight = np.arange(7) < 3, np.full(7, 1 / 7)
    assert weight.sum() < 1
    assert score("recall_at_k", y, np.arange(7), k=1, sample_weight=weight) == pytest.approx(1)


def test_large_integer_weights_do_not_overflow():
    weight = np.array([4, 1, 2, 88]) * 10**17
    y_true, y = [1, 1, 0, 0], [1, 0, 1, 0]
    for name in ("mcc", "auc", "f1"):
        expected = score(name, y_true, y, sample_weight=[4, 1, 2, 88])
        assert score(name, y_true, y, sample_weight=weight) == pytest.approx(expected)


@pytest.mark.parametrize(
    "ids",
    [("b", "a", "c"), (10**18, -5, 10**18 + 1), (1, "1", 1.5), (0.5, 0.25, INF), (b"a", b"b", b"")],
)
@pytest.mark.parametrize("empty, expected", [("skip", 0.75), ("zero", 0.5), ("one", 2.5 / 3)])
def test_queries_in_any_order_and_of_any_type(ids, empty, expected):
    qid = [ids[i] for i in (0, 1, 2, 0, 1, 2)]
    assert query_codes(qid, 6).tolist() == [0, 1, 2, 0, 1, 2]
    assert query_codes(qid, 6).dtype == np.intp
    found = score("mrr", [1, 0, 0, 0, 1, 0], [9, 9, 9, 1, 1, 1], qid=qid, empty=empty)
    assert found == pytest.approx(expected)


def test_grades_above_zero_are_relevant_within_queries_only():
    assert score("average_precision", [2, 0, 1], [3, 2, 1], qid=[0] * 3) == pytest.approx(5 / 6)
    assert score("average_precision", [2, 0, 2], [3, 2, 1], qid=[0] * 3) == pytest.approx(5 / 6)
    with pytest.raises(ValueError, match="two classes"):
        score("average_precision", [2, 0, 1], [3, 2, 1])


def test_a_short_query_still_divides_by_k():
    assert score("precision_at_k", [1, 1, 0], [1, 2, 3], qid=[0, 1, 1], k=4) == 0.25


def test_weights_repeat_rows_within_a_query_and_each_query_counts_once():
    y, s, qid = [0, 1, 1, 0, 1], [2, 1, 2, 1, 1], [0, 0, 1, 1, 2]
    found = score("mrr", y, s, qid=qid, sample_weight=[3, 1, 50, 50, 0], empty="zero")
    assert found == pytest.approx((1 / 4 + 1) / 2)


@pytest.mark.parametrize(
    "name, y_true, y, options, message",
    [
        ("auc", [1, 0], [1, NAN], {}, "y contains NaN.*row 1"),
        ("auc", [1, 0], [None, 1], {}, "y contains NaN"),
        ("auc", [1, 0], pd.array([1, None], dtype="Float64"), {}, "y contains NaN"),
        ("auc", [1, 0], np.ma.array([1, 2], mask=[0, 1]), {}, "missing"),
        ("auc", [1, NAN], [1, 2], {"pos_label": 1}, "y_true contains NaN"),
        ("auc", ["a", NAN], [1, 2], {"pos_label": "a"}, "y_true contains NaN"),
        ("auc", pd.array([True, None]), [1, 2], {}, "y_true contains NaN"),
        ("auc", pd.array(["a", None]), [1, 2], {"pos_label": "a"}, "y_true contains NaN"),
        ("auc", [1, 0], [1, 2], {"qid": [1, NAN]}, "qid contains NaN"),
        ("auc", [1, 0], [1, 2], {"qid": ["a", None]}, "qid contains NaN"),
        ("auc", [1, 0], [1, 2], {"qid": [2]}, "qid has 1 values for 2 rows"),
        ("auc", [1, 0], [1, 2, 3], {}, "unequal lengths"),
        ("f1", [1, 0], [1], {}, "unequal lengths"),
        ("auc", [], [], {}, "no rows"),
        ("auc", 1, 1, {}, "one-dimensional"),
        ("auc", sparse.csr_array([[1], [0]]), [1, 2], {}, "got a csr_array"),
        ("auc", [1, 0], [[0.1, 0.9], [0.8, 0.2]], {}, "positive class's column"),
        ("auc", [1, 0], ["10", "9"], {}, "real numbers"),
        ("auc", [1, 0], [1j, 2], {}, "real numbers"),
        ("auc", [1, 2], [1, 2], {}, "pass pos_label"),
        ("auc", [1, 2], [1, 2], {"qid": [0, 0]}, "pass pos_label"),
        ("auc", [0, -1], [1, 2], {}, "pass pos_label"),
        ("auc", ["0", "1"], [1, 2], {}, "pass pos_label"),
        ("ndcg", ["a", "b"], [1, 2], {}, "pass pos_label"),
        ("auc", [1, 0, -1], [1, 2, 3], {}, "two classes"),
        ("auc", ["a", "b", "c"], [1, 2, 3], {"pos_label": "a"}, "two classes"),
        ("auc", ["a", "b"], [1, 2], {"pos_label": "A"}, "not one of the labels"),
        ("auc", [1, 0], [1, 2], {"pos_label": [1]}, "one label"),
        ("f1", ["1", "1"], ["1", "1"], {"pos_label": 1}, "not one of the labels"),
        ("f1", ["a", "a"], ["a", "b"], {"pos_label": "c"}, "not one of the labels"),
        ("f1", [1, 0], [1, -1], {}, r"predicted labels \[-1\]"),
        ("f1", [1, 0], ["1", "0"], {}, "predicted labels"),
        ("f1", ["a", "a"], [1, 1], {"pos_label": "a"}, "predicted labels"),
        ("f1", ["a", "b"], ["a", "c"], {"pos_label": "a"}, "predicted labels"),
        ("f1", [1, 0], [0.9, 0.2], {}, "apply a threshold"),
        ("f1", [1, 0, 1], [3, 2, 1], {}, "apply a threshold"),
        ("brier", [1, 0], [1.5, 0], {}, r"probabilities in \[0, 1\]"),
        ("log_loss", [1, 0], [0.5, -INF], {}, "probabilities"),
        ("ndcg", [2, -1], [1, 2], {}, "negative"),
        ("ndcg", [INF, 0], [1, 2], {}, "infinite"),
        ("auc", [1, 0], [1, 2], {"sample_weight": [1, 0]}, "only one class"),
        ("auc", [1, 0], [1, 2], {"sample_weight": [0, 0]}, "zero for all"),
        ("auc", [1, 0], [1, 2], {"sample_weight": [1, -1]}, "negative"),
        ("auc", [1, 0], [1, 2], {"sample_weight": [1, INF]}, "finite"),
        ("auc", [1, 0], [1, 2], {"sample_weight": [1, NAN]}, "sample_weight contains NaN"),
        ("auc", [1, 0], [1, 2], {"sample_weight": [1]}, "unequal lengths"),
        ("mrr", [0, 0], [1, 2], {"qid": [0, 1]}, "no query has a relevant row"),
        ("mrr", [1, 0], [1, 2], {"empty": "nan"}, "empty must be"),
        ("precision_at_k", [1, 0], [1, 2], {"k": 3}, "k=3 is more"),
        ("local_auc", [1, 0], [1, 2], {"k": 2, "sample_weight": [0.5, 1]}, "k=2 is more"),
        ("enrichment_factor", [1, 0], [1, 2], {"k": 0}, "k must be"),
        ("bedroc", [1, 0], [1, 2], {"alpha": 0}, "alpha must be"),
        ("recall_at_fpr", [1, 0], [1, 2], {"max_fpr": 5}, "max_fpr must be"),
        ("precision_at_recall", [1, 0], [1, 2], {"min_recall": NAN}, "min_recall must be"),
        ("stratified_brier", [1, 0], [1, 0], {"part": "sum"}, "part must be"),
        ("calibration_loss", [1, 0], [1, 0], {"bins": 10}, "bins must be"),
        ("auc", [1, 0], [1, 2], {"k": 1}, "parameters are"),
    ],
)
def test_bad_input_names_its_cause(name, y_true, y, options, message):
    with pytest.raises(ValueError, match=message):
        score(name, y_true, y, **options)


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("name", BUILT_IN)
def test_one_true_class_is_refused_exactly_where_two_are_needed(name, label):
    means = {"am", "g_mean", "h_mean", "q_mean", "stratified_brier", "balanced_mpr"}
    y_true, y = [label] * 12, [0, 1] * 6
    if name in means or get_measure(name).kind == "scores":
        with pytest.raises(ValueError, match="only one class"):
            score(name, y_true, y)
    else:
        assert np.isfinite(score(name, y_true, y))


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_measure_has_a_plain_function(name):
    function, y_true, y = getattr(metrics, name), [1, 0, 0] * 4, [1, 1, 0, 0] * 3
    parameters = inspect.signature(function).parameters
    defaults = get_measure(name).params

    assert name in metrics.__all__
    assert function(y_true, y) == score(name, y_true, y)
    assert {key: parameters[key].default for key in defaults} == defaults
    assert {"qid", "sample_weight", "pos_label", "empty"} <= parameters.keys()
    assert pickle.loads(pickle.dumps(function)) is function
