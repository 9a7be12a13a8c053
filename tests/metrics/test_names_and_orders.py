"""Ordered categories, named columns, and the reader of a fit's y."""

import numpy as np
import pandas as pd
import pytest

from structperf import get_measure, metrics
from structperf.metrics.inputs import column_places
from structperf.metrics.truth import read_truth

LEVELS = ["low", "medium", "high"]
TRUE = np.arange(300) % 3
SAID = np.minimum(TRUE, 1)


def ordered(codes, levels=LEVELS):
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_ordered_categories_keep_their_order(library):
    true = ordered(TRUE)
    if library == "polars":
        pl = pytest.importorskip("polars")
        true = pl.Series(list(true), dtype=pl.Enum(LEVELS))
    elif library == "pyarrow":
        true = pytest.importorskip("pyarrow").array(true)
    wanted = metrics.score("quadratic_kappa", TRUE, SAID)
    assert metrics.score("quadratic_kappa", true, list(ordered(SAID))) == pytest.approx(wanted)
    truth = read_truth(get_measure("quadratic_kappa"), true)
    assert (truth.classes.tolist(), truth.y.tolist()) == (LEVELS, TRUE.tolist())


def test_ordered_categories_are_grades():
    scores = np.random.default_rng(0).random(300)
    assert metrics.score("ndcg", ordered(TRUE), scores) == metrics.score("ndcg", TRUE, scores)
    assert read_truth(get_measure("ndcg"), ordered(TRUE), graded=True).y.tolist() == TRUE.tolist()


def test_two_orders_are_refused():
    with pytest.raises(ValueError, match="order their classes differently"):
        metrics.score("quadratic_kappa", ordered(TRUE), ordered(SAID, LEVELS[::-1]))


def test_label_columns_are_matched_by_name():
    rng = np.random.default_rng(0)
    true, said = (pd.DataFrame(rng.random((80, 3)) < 0.4, columns=list("abc")) for _ in "12")
    wanted = metrics.score("f1_macro", true.to_numpy(), said.to_numpy())
    assert metrics.score("f1_macro", true, said[list("cab")]) == wanted
    assert metrics.score("f1_macro", true, said[list("cab")].add_prefix("is_")) == wanted
    with pytest.raises(ValueError, match="matched by name"):
        metrics.score("f1_macro", true, said.rename(columns={"c": "d"}))


@pytest.mark.parametrize(
    ("columns", "places"),
    [([2, 1], [1, 0]), (["p2", "p1"], [1, 0]), (["2.0", "1.0"], [1, 0]), (["a", "b"], None)],
)
def test_columns_are_found_by_their_classes(columns, places):
    found = column_places(pd.DataFrame(columns=columns), [1, 2])
    assert (found if found is None else found.tolist()) == places


def test_the_reader_finds_the_task_and_the_positive_class():
    truth = read_truth(get_measure("f1"), ["b", "a", "b"], pos_label="a")
    assert (truth.task, truth.positive, truth.y.tolist()) == ("binary", "a", [False, True, False])
    truth = read_truth(get_measure("f1_macro"), ["c", "a"], known=["a", "b", "c"])
    assert (truth.task, truth.n_classes, truth.y.tolist()) == ("classes", 3, [2, 0])
    truth = read_truth(get_measure("f1_macro"), pd.DataFrame({"x": [0, 1], "y": [1, 1]}))
    assert (truth.task, truth.names) == ("labels", ("x", "y"))


def test_a_share_of_the_rows_is_the_same_under_weights_that_sum_to_one():
    rng = np.random.default_rng(0)
    y, scores = rng.random(400) < 0.3, rng.random(400)
    weighted = metrics.score("precision@5%", y, scores + y, sample_weight=np.full(400, 1 / 400))
    assert weighted == metrics.score("precision@5%", y, scores + y) == 1


def test_a_breakdown_resamples_whole_subjects():
    rng, who = np.random.default_rng(0), np.arange(200).repeat(9)
    y, scores = (rng.random(200) < 0.4)[who], rng.random(200)[who]
    options = {"by": who % 2, "n_resamples": 200, "random_state": 0}
    rows, subjects = (
        metrics.score_by_group("auc", y, scores, groups=groups, **options) for groups in (None, who)
    )
    assert np.allclose((subjects.high - subjects.low) / (rows.high - rows.low), 3, rtol=0.3)
