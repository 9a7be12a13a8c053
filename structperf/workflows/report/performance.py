"""The sections on how well the model does on all the rows, and on its probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.metrics import Interval
from structperf.workflows.evaluate import Evaluation
from structperf.workflows.report import pictures
from structperf.workflows.report.description import meaning_of
from structperf.workflows.report.page import (
    MIN_ROWS,
    Finding,
    PageTable,
    Panel,
    Section,
    between,
    decimal,
    listed,
    percent,
    quoted,
    row_count,
)
from structperf.workflows.report.review import Review
from structperf.workflows.report.slices import Slices, critical_value, quantile_slots

_SHOWN_CLASSES = 50
_CUTOFFS = (1, 3, 5, 10, 20)
# A predicted rate that is off by less than this part of itself is no concern, however sure.
_MIN_RELATIVE_GAP = 0.1


@dataclass(frozen=True)
class KolmogorovSmirnov(Measure):
    """The largest difference, at any cut, between the flagged shares of the two classes."""

    name = "KS"
    kind = "scores"
    needs_both_classes = True
    supports_weights = True

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        _, tp, fp = count_curve(y, output, weight)
        return float(np.abs(tp / tp[-1] - fp / fp[-1]).max())


def performance(review: Review, evaluation: Evaluation) -> Section:
    results = list(zip(evaluation.measures, evaluation.intervals, strict=True))
    lines = [(measure.full_name, meaning_of(measure), found) for measure, found in results]
    auc = next((found for measure, found in results if measure.name == "auc"), None)
    has_curves = auc is not None and not review.is_by_query
    if auc is not None and has_curves:
        gini = Interval(*(2 * end - 1 for end in auc))
        ks = review.rows.interval(KolmogorovSmirnov(), review.bootstrap)
        lines.append(("Gini", "Twice the AUC, less 1", gini))
        lines.append(("KS", "Largest gap between the two classes' shares above a cut", ks))
    table = PageTable(
        ["Measure", "What it is", "Value", f"{review.level} interval"],
        [[name, what, decimal(x.value), between(x.low, x.high)] for name, what, x in lines],
        "Intervals are those of a bootstrap. They allow for the sample of rows, and not for "
        "changes in the population.",
        n_labels=2,
    )
    section = Section("Performance", [table], [_headline(review, results[0], auc)])
    if review.is_multioutput:
        _add_classes(section, review)
    elif review.is_by_query:
        section.blocks.append(_by_cutoff(review))
    if review.model.task == "binary":
        section.findings.append(_operating_point(review))
    if has_curves:
        section.blocks.append(Panel([pictures.gains(review), pictures.roc(review)]))
        section.blocks.append(Panel([_gains_table(review)], "Rows by score, highest first"))
    return section


def _headline(review: Review, first: tuple[Measure, Interval], auc: Interval | None) -> Finding:
    (measure, found), n_rows = first, len(review.rows.scores)
    text = f"On the {n_rows:,} rows here, {measure.full_name} is {decimal(found.value)}"
    if np.isfinite(found.low):
        text += f" ({review.level} interval {between(found.low, found.high)})"
    if auc is None:
        return Finding(f"{text}.")
    text += f", and the AUC is {decimal(auc.value)}" * (measure.name != "auc")
    if auc.low <= 0.5:
        return Finding(f"{text}. The rows do not show that the order beats chance.", "concern")
    return Finding(f"{text}; an AUC of 0.5 is chance and 1 is perfect.")


def _operating_point(review: Review) -> Finding:
    y, flagged, whole = review.is_of(), np.asarray(review.rows.decided) > 0, review.whole
    share, rate = (whole.mean(values * 1.0).value[0] for values in (flagged, y))
    if share in (0, 1):
        return Finding(f"It flags {'all' if share else 'none'} of these rows.", "concern")
    precision = whole.mean(y * 1.0, flagged).value[0]
    text = (
        f"It flags {percent(share)} of the rows. Of those, {percent(precision)} are "
        f"{review.positive}, against {percent(rate)} of all rows"
    )
    if not rate:
        return Finding(f"{text}.")
    recall = whole.mean(flagged * 1.0, y).value[0]
    return Finding(f"{text}, and they hold {percent(recall)} of the {review.positive} ones.")


def _gains_table(review: Review) -> PageTable:
    y = review.is_of() * 1.0
    slices = Slices(review.rows, *quantile_slots(-review.rows.scores, review.whole.weight))
    top, found, rates = slices.shares().cumsum(), slices.shares(y).cumsum(), slices.mean(y).value
    rows = [
        [percent(share), row_count(size), percent(rate), percent(gain), f"{gain / share:.2f}"]
        for share, size, rate, gain in zip(top, slices.sizes, rates, found, strict=True)
    ]
    header = [
        "Down to the top",
        "Rows",
        f"Rate of {review.positive}",
        "Found so far",
        "Lift so far",
    ]
    return PageTable(header, rows)


def _by_cutoff(review: Review) -> PageTable:
    measures = {"NDCG": "ndcg", "Precision": "precision_at_k", "Recall": "recall_at_k"}
    rows = [
        [
            f"{k}",
            *(decimal(review.rows.score(get_measure(name, k=k))) for name in measures.values()),
        ]
        for k in _CUTOFFS
    ]
    return PageTable(["Top rows of a query", *measures], rows, "Means over the queries.")


def _add_classes(section: Section, review: Review) -> None:
    whole, decided = review.whole, np.asarray(review.rows.decided)
    lines: list[tuple[Any, ...]] = []
    for k, label in enumerate(review.labels):
        y, given = review.is_of(k), decided[:, k] > 0 if decided.ndim > 1 else decided == k
        precision, recall = whole.mean(y * 1.0, given), whole.mean(given * 1.0, y)
        sizes = whole.count(y)[0], whole.count(given)[0]
        pairs = zip((precision, recall), sizes[::-1], strict=True)
        lines.append((label, *sizes, *(x.value[0] if n >= MIN_ROWS else np.nan for x, n in pairs)))
    noun = "Class" if review.model.task == "classes" else "Label"
    shown = sorted(lines, key=lambda line: -line[1])[:_SHOWN_CLASSES]
    rows = [[name, *map(row_count, (n, m)), *map(percent, rates)] for name, n, m, *rates in shown]
    note = f"The {len(shown)} commonest of {len(lines):,}." * (len(shown) < len(lines))
    table = PageTable([noun, "True rows", "Predicted", "Precision", "Recall"], rows, note)
    section.blocks.append(Panel([pictures.confusion(review), table]))
    if known := [line for line in lines if np.isfinite(line[4])]:
        name, *_, lowest = min(known, key=lambda line: line[4])
        text = f"Least often found is {quoted(name)}, in {percent(lowest)} of its rows."
        missed = [quoted(line[0]) for line in known if not line[2]]
        section.findings.append(
            Finding(f"It never predicts {listed(missed)}.", "concern") if missed else Finding(text)
        )


def calibration(review: Review) -> Iterator[Section]:
    """Yield a section for a classifier: are its probabilities right, and is it worth using?"""
    rows, task = review.rows, review.model.task
    if task == "ranking" or (rows.probabilities is None and task != "binary"):
        return
    section = Section("Calibration and net benefit" if task == "binary" else "Calibration")
    shown = []
    if rows.probabilities is None:
        section.blocks.append(
            "The model gives no probabilities, so it has no calibration to check."
        )
    else:
        p, y, what = _predicted_and_observed(review)
        slices = Slices(rows, *quantile_slots(p, review.whole.weight))
        section.findings.append(_calibration_finding(review, slices, p, y, what))
        shown.append(pictures.calibration(review, slices, p, y, what))
    if task == "binary":
        shown.append(pictures.net_benefit(review))
    section.blocks.append(Panel(shown))
    yield section


def _predicted_and_observed(review: Review) -> tuple[Floats, Array, str]:
    """Return a probability for each row, whether its event came about, and what that is."""
    if review.probabilities is not None:
        return review.probabilities, review.is_of() * 1.0, review.positive
    p, rows = np.asarray(review.rows.probabilities), np.arange(len(review.rows.scores))
    best, y = p.argmax(axis=1), review.rows.y
    if review.model.task == "classes":
        return p[rows, best], (y == best) * 1.0, "of their likeliest class"
    return p[rows, best], np.ravel(y[rows, best]) * 1.0, "of their likeliest label"


def _calibration_finding(
    review: Review, slices: Slices, p: Floats, y: Floats, what: str
) -> Finding:
    predicted, observed = (review.whole.mean(values).value[0] for values in (p, y))
    text = f"It expects {percent(predicted)} of the rows to be {what}, and {percent(observed)} are."
    z = critical_value(review.bootstrap.confidence, slices.n + 1)
    if miscalibration(review.whole, p, y, z)[0]:
        side = "low" if observed > predicted else "high"
        return Finding(f"{text} Its probabilities are too {side} for these rows.", "concern")
    if (off := miscalibration(slices, p, y, z)).any():
        predicted, observed = (slices.mean(values).value[off.argmax()] for values in (p, y))
        worst = f"But among the rows to which it gives about {percent(predicted)}"
        return Finding(f"{text} {worst}, the rate is {percent(observed)}.", "concern")
    return Finding(f"{text} In no range of its probabilities is the rate clearly off.", "fine")


def miscalibration(slices: Slices, p: Floats, y: Array, z: float) -> Floats:
    """Return by how many errors each slice's rate is off its prediction; 0 if not clearly so."""
    gap, predicted = slices.calibration_gap(y, p), slices.mean(p).value
    size = np.abs(gap.value)
    is_off = size > np.maximum(
        z * gap.error, _MIN_RELATIVE_GAP * np.minimum(predicted, 1 - predicted)
    )
    # A surprise of a row or two says little, however sure the model was.
    is_off &= size * slices.sizes >= MIN_ROWS
    return np.where(is_off, size / np.maximum(gap.error, 1e-12), 0.0)
