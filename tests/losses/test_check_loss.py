"""check_loss passes every built-in loss, and catches each kind of mistake."""

import itertools
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from structperf import (
    ConfusionLoss,
    Loss,
    RankingLoss,
    available_losses,
    available_measures,
    get_loss,
)
from structperf.losses.orders import OrderMeasure
from structperf.losses.roc import AUC
from structperf.losses.top import PrecisionAtK
from structperf.objectives import Objective
from structperf.testing import check_loss


@pytest.mark.parametrize("name", available_losses())
def test_every_registered_loss_passes(name):
    check_loss(name)


@pytest.mark.parametrize(
    "name, params",
    [
        ("cost_sensitive", {"c": 0.1}),
        ("f_beta", {"beta": 3}),
        ("partial_auc", {"alpha": 0.3, "beta": 0.7}),
        ("partial_auc", {"alpha": 0.3, "beta": 0.7, "tight": False, "normalize": "mcclish"}),
        ("precision_at_k", {"k": 0.5}),
        ("recall_at_k", {"k": 40}),
        ("accuracy_at_top", {"k": 0.4}),
        ("dcg", {"k": 2}),
        ("ndcg", {"k": 0.5, "gain": "linear"}),
        ("mrr", {"k": 2}),
    ],
)
def test_variants_pass(name, params):
    check_loss(get_loss(name, **params))


def test_a_confusion_loss_need_not_reach_one():
    check_loss(ConfusionLoss(lambda tp, fp, fn, tn: tp / (tp + fp + fn + 1)))


@pytest.mark.parametrize("f", [lambda rank: 1.0 * (rank <= 2), lambda i, rank: i / rank])
def test_ranking_losses_pass(f):
    check_loss(RankingLoss(f))


class Hamming(Loss):
    """A right loss that defines no more than it must."""

    def delta(self, y, output):
        return np.mean(np.asarray(y) != output)

    def joint_feature(self, X, y, output):
        return X.T @ (output / len(y))

    def argmax(self, y, scores):
        return (scores + np.where(y, -1, 1) > 0).astype(int)


def test_a_minimal_loss_passes():
    check_loss(Hamming())


class Counts(Hamming):
    def delta(self, y, output):
        return np.sum(np.asarray(y) != output)


class NeverZero(Hamming):
    def delta(self, y, output):
        return 0.5 + super().delta(y, output) / 2


class Predicts(Hamming):
    def argmax(self, y, scores):
        return (scores > 0).astype(int)


class Signs(Hamming):
    def argmax(self, y, scores):
        return 2 * super().argmax(y, scores) - 1


class Squares(Hamming):
    def joint_feature(self, X, y, output):
        return super().joint_feature(X**2, y, output)


class Overwrites(Hamming):
    def argmax(self, y, scores):
        scores += np.where(y, -1, 1)
        return (scores > 0).astype(int)


class IgnoresMargin(Hamming):
    def most_violated(self, y, scores, margin=1.0):
        return super().most_violated(y, scores)


class Unbounded(Hamming):
    """Its oracle is exact, but φ rewards the wrong side of zero."""

    def joint_feature(self, X, y, output):
        return -super().joint_feature(X, y, output)

    def argmax(self, y, scores):
        return super().argmax(y, -scores)

    def most_violated(self, y, scores, margin=1.0):
        output = (margin * np.where(y, -1, 1) - scores > 0).astype(int)
        return self.delta(y, output), (y - output) / len(y)


class WrongSign(Hamming):
    greater_is_better = False


class Unfinished(Loss):
    pass


class IgnoresWeights(AUC):
    def most_violated(self, y, scores, margin=1.0, sample_weight=None):
        return super().most_violated(y, scores, margin)


class Overstates(AUC):
    def most_violated(self, y, scores, margin=1.0, sample_weight=None):
        delta, g = super().most_violated(y, scores, margin, sample_weight)
        return delta + 0.01, g


class QueriesIgnoreMargin(AUC):
    def most_violated_by_query(self, queries, scores, margin=1.0, n_threads=1):
        return super().most_violated_by_query(queries, scores)


class RepeatsARow(AUC):
    def argmax(self, y, scores):
        return np.maximum(super().argmax(y, scores), 1)


@dataclass(frozen=True)
class WrongPastTheCutoff(PrecisionAtK):
    """Right on every list of k rows or fewer, where there is nothing to find."""

    def argmax(self, y, scores):
        return np.argsort(-scores)


class WrongOnGrades(Loss):
    kind, graded = "scores", True

    def delta(self, y, output):
        return float(y[output[0]] < y.max())

    def joint_feature(self, X, y, output):
        return X.T @ (np.arange(len(y)) == output[0]) * self.delta(y, output) - (
            X.T @ (y == y.max()) / np.sum(y == y.max()) * self.delta(y, output)
        )

    def argmax(self, y, scores):
        # It overlooks that a relevant row of a lesser grade can be the wrong winner.
        candidates = itertools.chain(np.flatnonzero(y == y.min()), [np.argmax(y)])
        orders = [np.roll(np.arange(len(y)), -first) for first in candidates]
        return max(orders, key=lambda o: self.delta(y, o) + self.joint_feature(scores, y, o))

    def most_violated(self, y, scores, margin=1.0):
        order = self.argmax(y, scores / max(margin, 1e-12))
        return self.delta(y, order), self.joint_feature(np.eye(len(y)), y, order)


@pytest.mark.parametrize(
    "loss, cause",
    [
        (Counts(), r"not in \[0, 1\]"),
        (NeverZero(), "ideal output is 0.5"),
        (Predicts(), "argmax .* reaches"),
        (Signs(), "no valid output"),
        (Squares(), "not linear"),
        (Overwrites(), "argmax modified"),
        (IgnoresMargin(), "most_violated reaches"),
        (Unbounded(), "does not bound"),
        (WrongSign(), "greater_is_better"),
        (Unfinished(), "does not define"),
        (IgnoresWeights(), "repeated rows"),
        (Overstates(), "no most violated output"),
        (QueriesIgnoreMargin(), "most_violated_by_query"),
        (RepeatsARow(), "no valid output"),
        (WrongPastTheCutoff(k=20), "argmax"),
        (WrongOnGrades(), r"(?s)reaches.*y = \[0.0, 2.0, 1.0\]"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_wrong_loss_fails_with_its_case(loss, cause):
    with pytest.raises(AssertionError, match=cause) as failure:
        check_loss(loss)
    assert loss.name in str(failure.value)
    assert "\n  y = [" in str(failure.value)


def test_it_needs_no_test_framework():
    program = """
import sys
sys.modules["pytest"] = sys.modules["hypothesis"] = None
from structperf import Loss
from structperf.testing import check_loss
check_loss(Loss())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert b"AssertionError: " in result.stderr


class FewAlarms(OrderMeasure):
    def score(self, y, output, weight=None):
        return np.mean(0.5 ** ((output[~y] >= output[y, None]).sum(axis=1) / 10))

    def smooth_credit(self, ranks):
        return 0.5 ** (ranks.alarms / 10)


@pytest.mark.parametrize(
    "name", sorted({*available_measures(trainable=True)} - {*available_losses()})
)
def test_every_measure_with_only_a_smooth_form_passes(name):
    needed = {"cost_matrix": {"costs": [[0, 1, 2], [3, 0, 1], [1, 1, 0]]}, "profit": {"cost": 20}}
    check_loss(get_loss(name, **needed.get(name, {"k": 2} if name.endswith("_k") else {})))


class Reversed(FewAlarms):
    greater_is_better = False


class WrongGradient(FewAlarms):
    def smooth(self, target):
        right = super().smooth(target)

        class Doubled(Objective):
            def __call__(self, scores):
                return right(scores)[0], 2 * right(scores)[1]

        return Doubled(target)


class IgnoresWeights(FewAlarms):
    def smooth(self, target):
        return super().smooth(type(target)(target.y))


def test_mistakes_in_a_smooth_form_are_caught():
    check_loss(FewAlarms())
    for wrong, problem in [
        (Reversed, "greater_is_better"),
        (IgnoresWeights, "repeated rows"),
        (WrongGradient, "differences"),
    ]:
        with pytest.raises(AssertionError, match=problem):
            check_loss(wrong())
