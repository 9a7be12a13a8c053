"""The threshold search against trying every threshold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structperf import available_measures, get_measure
from structperf.losses.table import ConfusionMeasure
from structperf.metrics import score
from structperf.metrics.threshold import best_threshold
from structperf.registry import LOSSES

NAMES = [
    name
    for name in available_measures()
    if name in LOSSES.registered and isinstance(get_measure(name), ConfusionMeasure)
]
ROW = st.tuples(st.booleans(), st.integers(-3, 3), st.integers(0, 3))
# The two fixed rows make sure of both classes.
ROWS = st.lists(ROW, max_size=10).map(lambda rows: [*rows, (True, 1, 1), (False, 0, 1)])
LIMIT = st.sampled_from([None, 0.0, 0.25, 1 / 3, 0.5, 1.0])


def columns(rows):
    return (np.array(column) for column in zip(*rows, strict=True))


@given(ROWS, st.sampled_from(NAMES), LIMIT, LIMIT, LIMIT)
@pytest.mark.parametrize("repeat", range(2))
def test_the_search_finds_the_best_allowed_threshold(repeat, rows, name, fpr, recall, precision):
    y, scores, weight = columns(rows)
    weight = weight if repeat else None
    limits = {"max_fpr": fpr, "min_recall": recall, "min_precision": precision}

    def at(measure, threshold):
        return score(measure, y, scores > threshold, sample_weight=weight)

    def allowed(t):
        return (
            (fpr is None or at("fpr", t) <= fpr + 1e-12)
            and (recall is None or at("recall", t) >= recall - 1e-12)
            and (precision is None or at("precision", t) >= precision - 1e-12)
        )

    values = [at(name, t) for t in range(-4, 4) if allowed(t)]
    if not values:
        with pytest.raises(ValueError, match="no threshold meets"):
            best_threshold(name, y, scores, sample_weight=weight, **limits)
        return
    found = best_threshold(name, y, scores, sample_weight=weight, **limits)

    assert found.value == pytest.approx(
        (max if get_measure(name).greater_is_better else min)(values)
    )
    assert at(name, found.threshold) == pytest.approx(found.value)
    assert allowed(found.threshold) and np.isfinite(found.threshold)


@given(ROWS, st.sampled_from(NAMES), st.sampled_from([1, 0.1, 1 / 3, 1e9]))
def test_weights_of_any_size_choose_the_threshold_of_repeated_rows(rows, name, unit):
    y, scores, weight = columns(rows)
    repeated = best_threshold(name, y.repeat(weight)[::-1], scores.repeat(weight)[::-1])
    assert best_threshold(name, y, scores, sample_weight=unit * weight)[0] == repeated.threshold


BIG = np.finfo(float).max
NEXT = np.nextafter(1.0, 2)


@pytest.mark.parametrize(
    "low, high",
    [
        (1.0, NEXT),
        (NEXT, np.nextafter(NEXT, 2)),
        (0.0, 5e-324),
        (BIG / 2, BIG),
        (-BIG, BIG),
        (BIG, np.inf),
        (0.0, np.inf),
        (-np.inf, 0.0),
        (-np.inf, np.inf),
    ],
)
def test_a_finite_threshold_parts_any_two_scores(low, high):
    threshold, value = best_threshold("f1", [0, 1], [low, high])
    assert low <= threshold < high and np.isfinite(threshold) and value == 1


def test_minus_infinity_is_never_positive_and_plus_infinity_can_be_negative():
    assert best_threshold("recall", [1, 1, 0], [-np.inf, 1, 0]).value == 0.5
    assert best_threshold("fpr", [0, 1], [np.inf, 0]) == (np.inf, 0)


def test_the_threshold_is_midway_and_no_free_true_positive_is_left():
    assert best_threshold("precision", ["a", "a", "b"], [5, 3, 1], pos_label="a") == (2, 1)


@pytest.mark.parametrize(
    "name, y, scores, options, message",
    [
        ("auc", [0, 1], [0, 1], {}, "confusion table"),
        ("f1", [0, 1], [0, np.nan], {}, "NaN"),
        ("f1", [0, 1], [0, 1, 2], {}, "unequal lengths"),
        ("f1", ["a", "b"], [0, 1], {}, "pos_label"),
        ("am", [1, 1], [0, 1], {}, "one class"),
        ("f1", [0, 1], [0, 1], {"max_fpr": 5}, "max_fpr must be"),
        ("f1", [1, 0], [0, 1], {"max_fpr": 0, "min_recall": 1}, "together with max_fpr=0"),
    ],
)
def test_bad_input_names_its_cause(name, y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        best_threshold(name, y, scores, **options)
