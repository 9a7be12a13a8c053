"""The displays draw the right numbers, keep text as text, and stay light on long curves."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import structperf
from structperf import get_loss
from structperf.metrics import best_threshold, score
from structperf.plot import (
    ComparisonDisplay,
    ConvergenceDisplay,
    PrecisionRecallDisplay,
    RocDisplay,
    ThresholdDisplay,
)
from structperf.plot.base import thin

mpl.use("agg")

X, Y = make_classification(150, 4, weights=[0.7], flip_y=0.2, random_state=0)
S = (Y + np.random.default_rng(0).normal(size=150)).round(1)
WEIGHT = np.arange(150) % 4
CURVES = [RocDisplay, PrecisionRecallDisplay, ThresholdDisplay]
NAN = float("nan")


@pytest.fixture
def ax():
    return Figure().subplots()


def table(method="b", measure="error"):
    rows = [("a", 0.3, 0.2, 0.35, 1.5), (method, 0.1, 0.05, 0.2, 0.02), ("c", NAN, NAN, NAN, NAN)]
    frame = pd.DataFrame(rows, columns=["method", "score", "low", "high", "fit_time"])
    frame.attrs.update(measure=measure, greater_is_better=False)
    return frame


def shown_text(figure):
    """Return the strings that the figure really shows; maths would come out in pieces."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    texts = ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")
    return [(text.text or "").lstrip("\u200b") for text in texts]


@pytest.mark.parametrize(
    "alpha, beta", [(0, 1), (0.13, 0.4), (0.2, 0.201), (None, 0.1), (0.5, None)]
)
def test_the_shaded_area_is_the_partial_auc(ax, alpha, beta):
    display = RocDisplay.from_predictions(Y, S, alpha=alpha, beta=beta, sample_weight=WEIGHT, ax=ax)
    x, y = display.area_.get_paths()[0].vertices.T
    shaded = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    band = {"alpha": alpha or 0, "beta": beta or 1}

    assert shaded == pytest.approx(
        score("partial_auc", Y, S, sample_weight=WEIGHT, normalize="raw", **band)
    )
    assert display.partial_auc == score("partial_auc", Y, S, sample_weight=WEIGHT, **band)
    x, y = display.line_.get_data()
    assert np.trapezoid(y, x) == pytest.approx(sk.roc_auc_score(Y, S, sample_weight=WEIGHT))


def test_the_steps_enclose_the_average_precision(ax):
    display = PrecisionRecallDisplay.from_predictions(Y, S, sample_weight=WEIGHT, ax=ax)
    x, y = display.line_.get_path().vertices.T
    expected = sk.average_precision_score(Y, S, sample_weight=WEIGHT)
    assert np.trapezoid(y, x) == pytest.approx(expected)
    assert display.average_precision == pytest.approx(expected)


@pytest.mark.parametrize(
    "scores", [S, np.zeros(150), np.where(abs(S) > 1.5, np.copysign(np.inf, S), S)]
)
def test_each_threshold_shows_its_measure(ax, scores):
    options = {"sample_weight": WEIGHT, "c": 0.7}
    display = ThresholdDisplay.from_predictions(
        Y, scores, measure="cost_sensitive", ax=ax, **options
    )
    thresholds, values = display.line_.get_data()
    assert values == pytest.approx(
        [score("cost_sensitive", Y, scores > t, **options) for t in thresholds]
    )
    assert display.best == best_threshold("cost_sensitive", Y, scores, **options)


@pytest.mark.parametrize("cls", CURVES)
def test_from_estimator_orients_the_scores_and_makes_a_figure(cls):
    words = np.where(Y, "fraud", "ok")
    model = LogisticRegression().fit(X, words)
    display = cls.from_estimator(model, X, words, pos_label="fraud", curve_kwargs={"c": "red"})
    expected = cls.from_predictions(Y, -model.decision_function(X), ax=display.ax_)
    pyplot.close(display.figure_)

    assert display.figure_ is display.ax_.figure is expected.figure_
    assert np.array_equal(display.line_.get_xydata(), expected.line_.get_xydata())
    assert display.line_.get_color() == "red"
    labels = display.ax_.get_legend_handles_labels()[1]
    assert len(set(labels)) == len(labels)


def test_the_threshold_in_use_is_drawn_only_if_it_is_known(ax):
    model = LogisticRegression().fit(X, Y)
    moved = FixedThresholdClassifier(model, threshold=0.2).fit(X, Y)
    assert ThresholdDisplay.from_estimator(model, X, Y, ax=ax).threshold == 0
    assert ThresholdDisplay.from_estimator(moved, X, Y, ax=ax).threshold is None


def test_a_structural_model_brings_its_band_measure_and_history(ax):
    loss = get_loss("partial_auc", alpha=0.1, beta=0.3)
    model = make_pipeline(StandardScaler(), structperf.StructSVC(loss=loss)).fit(X, Y)
    assert RocDisplay.from_estimator(model, X, Y, ax=ax).band == (0.1, 0.3)
    assert ConvergenceDisplay.from_estimator(model, ax).history is model[-1].history_
    model = structperf.StructSVC(loss="g_mean").fit(X, Y)
    assert ThresholdDisplay.from_estimator(model, X, Y, ax=ax).measure.name == "g_mean"


def test_convergence_by_stage(ax):
    keys = ("stage", "n_iter", "time", "objective", "bound", "gap")
    rows = [
        ("hinge", 1, 0.1, 8, 2, 0.75),
        ("hinge", 2, 0.3, 4, 4, 0),
        ("smooth", 3, 0.4, 3, NAN, NAN),
    ]
    history = [dict(zip(keys, row, strict=True)) for row in rows]

    display = ConvergenceDisplay(history=history).plot(ax)
    assert [line.get_ydata().tolist() for line in display.lines_] == [[8, 4], [2, 4], [3]]
    (gap,) = display.plot(Figure().subplots(), x="time", y="gap").lines_
    assert gap.get_xydata().tolist() == [[0.1, 0.75], [0.3, 0]]
    assert display.ax_.get_yscale() == "log"
    with pytest.raises(ValueError, match="reported no gap"):
        ConvergenceDisplay(history=history[2:]).plot(ax, y="gap")
    with pytest.raises(ValueError, match="x must be"):
        display.plot(ax, x="epoch")


def test_comparison_shows_scores_intervals_and_times(ax):
    display = ComparisonDisplay.from_results(table(), ax)
    assert display.points_.get_xydata()[:2].tolist() == [[0.3, 0], [0.1, 1]]
    assert display.intervals_.get_segments()[1].tolist() == [[0.05, 1], [0.2, 1]]
    assert {"a", "b", "c", "1.5 s", "error, lower is better"} <= set(shown_text(ax.figure))


@pytest.mark.parametrize("text", ["_hidden", r"$5 to $9 \frac{ \$ \\"])
@pytest.mark.parametrize("cls", CURVES)
def test_names_and_labels_stay_text(ax, cls, text):
    cls.from_predictions(np.where(Y, text, "no"), S, pos_label=text, name=text, ax=ax)
    ax.legend()
    shown = shown_text(ax.figure)
    assert any(line.startswith(f"{text}: ") for line in shown)
    assert any(line.endswith(f"(positive: {text})") for line in shown)


def test_methods_and_measures_stay_text(ax):
    ComparisonDisplay.from_results(table(r"_$\bad{$", "$ per $"), ax)
    assert {r"_$\bad{$", "$ per $, lower is better"} <= set(shown_text(ax.figure))


@pytest.mark.parametrize("cls", CURVES)
def test_long_curves_are_thinned(ax, cls):
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.1
    assert (
        cls.from_predictions(y, y + rng.normal(size=y.size), ax=ax).line_.get_xdata().size < 12_000
    )


def test_thinning_keeps_the_ends_and_every_spike():
    x, y = np.arange(10.0**6), np.zeros(10**6)
    y[[7, 123_456]], y[876_543] = 1, -1
    assert {0, 7, 123_456, 876_543, 10**6 - 1} <= set(thin(x, y))


def test_refusals_leave_no_figure_open():
    before = pyplot.get_fignums()
    with pytest.raises(ValueError, match="only one class"):
        RocDisplay.from_predictions([1, 1], [1, 2])
    with pytest.raises(ValueError, match="less than beta"):
        RocDisplay.from_predictions(Y, S, alpha=0.5, beta=0.1)
    with pytest.raises(ValueError, match="pass pos_label"):
        PrecisionRecallDisplay.from_predictions(Y + 1, S)
    with pytest.raises(ValueError, match="not a confusion measure"):
        ThresholdDisplay.from_predictions(Y, S, measure="auc")
    with pytest.raises(NotFittedError):
        ConvergenceDisplay.from_estimator(LogisticRegression())
    with pytest.raises(ValueError, match="no history_"):
        ConvergenceDisplay.from_estimator(LogisticRegression().fit(X, Y))
    with pytest.raises(ValueError, match="lacks the columns low"):
        ComparisonDisplay.from_results(table().drop(columns="low"))
    assert pyplot.get_fignums() == before


def test_scoring_does_not_import_matplotlib():
    code = "import sys, structperf.metrics; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
