"""The gains, the confusion matrix, and the limits and cuts that the curves draw."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from structperf import PlugInClassifier, StructSVC, get_measure, plot
from structperf.constraints import AtLeast, Parity, check_constraints
from structperf.metrics import score
from tests.plot.test_plots import WEIGHT, S, X, Y, shown_text

AMOUNT = np.arange(150) % 7 * 10.0


@pytest.fixture
def ax():
    return Figure().subplots()


def limit_lines(ax):
    lines = [line for line in ax.lines if line.get_label().startswith("limit: ")]
    return {line.get_label()[7:]: line.get_xydata().tolist() for line in lines}


@pytest.mark.parametrize("name, amount", [("recall_at_k", None), ("value_at_k", AMOUNT)])
def test_the_gain_is_the_measure_of_the_top_rows(ax, name, amount):
    rows, flagged = {"sample_weight": WEIGHT, "amount": amount}, S > 1
    display = plot.GainsDisplay.from_predictions(Y, S, y_pred=flagged, ax=ax, **rows)
    for k in 1, 40, int(WEIGHT[flagged].sum()):
        gain = np.interp(k / WEIGHT.sum(), *display.line_.get_data())
        assert gain == pytest.approx(score(name, Y, S, k=k, **rows))
    assert display.point_.get_xydata()[0] == pytest.approx([k / WEIGHT.sum(), gain])
    lift = display.plot(Figure().subplots(), lift=True).point_.get_ydata()[0]
    assert lift == pytest.approx(gain * WEIGHT.sum() / k)


def test_a_model_brings_its_limit_and_its_point():
    model = PlugInClassifier(loss="recall", min_precision=0.7, random_state=0).fit(X, Y)
    roc, precision, threshold, _ = plot.overview(model, X, Y).axes
    at = {name: score(name, Y, model.predict(X)) for name in ("fpr", "recall", "precision")}

    assert roc.lines[-1].get_xydata().tolist() == [[at["fpr"], at["recall"]]]
    assert precision.lines[-1].get_xydata().tolist() == [[at["recall"], at["precision"]]]
    assert limit_lines(precision) == {"precision >= 0.7": [[0, 0.7], [1, 0.7]]}
    assert not limit_lines(roc)
    assert threshold.get_ylabel() == "recall"
    assert f"in use: {at['recall']:.3f} at 0" in threshold.get_legend_handles_labels()[1]


@pytest.mark.parametrize(
    "loss, shown, limits",
    [
        ("precision@20%", "precision_at_k", ["selection_rate <= 0.2"]),
        ("recall_at_fpr", "recall", ["fpr <= 0.1"]),
        ("auc", "am", []),
    ],
)
def test_a_measure_of_an_order_shows_what_its_cut_serves(ax, loss, shown, limits):
    display = plot.ThresholdDisplay.from_estimator(StructSVC(loss).fit(X, Y), X, Y, ax=ax)
    assert (display.measure.name, list(map(str, display.limits))) == (shown, limits)


@pytest.mark.parametrize(
    "name", ["precision@30", "recall@30", "accuracy_at_top@30", "value@30", "recall_at_precision"]
)
def test_the_marked_threshold_gives_the_measure(ax, name):
    money = {"amount": AMOUNT} if get_measure(name).needs_amount else {}
    scores = S + np.arange(150) / 1e4
    display = plot.ThresholdDisplay.from_predictions(Y, scores, measure=name, ax=ax, **money)
    assert display.best.value == pytest.approx(score(name, Y, scores, **money))


def test_profit_within_limits(ax):
    limits, group = [Parity("selection_rate", 0.1), AtLeast("precision", 0.5)], X[:, 0] > 0
    rows, money = {"sensitive_features": group}, {"amount": AMOUNT, "cost": AMOUNT[::-1] / 5}
    display = plot.ThresholdDisplay.from_predictions(
        Y, S, measure="profit", constraints=limits, ax=ax, **rows, **money
    )
    rules = [t < S for t in display.thresholds]
    met = [all(c.met for c in check_constraints(limits, Y, rule, **rows)) for rule in rules]

    assert display.values == pytest.approx([score("profit", Y, rule, **money) for rule in rules])
    assert display.within.tolist() == met
    assert 0 < sum(met) < len(met)
    assert display.best.value == display.values[met].max()


def test_the_confusion_matrix_keeps_names_as_text(ax):
    names = np.array(["$5 to $9", "_other", "z"])
    y, predicted = names[np.arange(150) % 3], names[Y]
    display = plot.ConfusionMatrixDisplay.from_predictions(
        y, predicted, sample_weight=WEIGHT, ax=ax
    )
    expected = sk.confusion_matrix(y, predicted, sample_weight=WEIGHT)
    assert np.array_equal(display.matrix, expected)
    assert np.allclose(display.image_.get_array(), expected / expected.sum(axis=1)[:, None])
    assert {*names, f"{expected[0, 0]:.0f}"} <= set(shown_text(ax.figure))


def test_labels_get_a_table_each(ax):
    y, predicted = pd.DataFrame(X > 0, columns=list("abcd")), sparse.csr_array(X > 0.5)
    display = plot.ConfusionMatrixDisplay.from_predictions(y, predicted, ax=ax)
    expected = sk.multilabel_confusion_matrix(y, predicted.toarray()).reshape(-1, 4)[:, ::-1]
    assert (display.names, display.matrix.tolist()) == (list("abcd"), expected.tolist())


def test_many_classes_get_the_matrix_alone():
    y = np.arange(150) % 3
    figure = plot.overview(LogisticRegression().fit(X, y), X, y)
    assert figure.axes[0].images[0].get_array().shape == (3, 3)
