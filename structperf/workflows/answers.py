"""Another system's predicted classes, among which some may be no class, such as a refusal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.io.errors import Notify, count, listing, quote
from structperf.losses.averaged import Averaged
from structperf.losses.base import Measure
from structperf.model import cells


def answer_codes(column: cells.Cells, name: str, classes: list[str], note: Notify) -> Indices:
    """Return each answer's place among the classes; a stray answer comes after them all."""
    codes, texts = cells.distinct(column)
    places = {cells.key(label): at for at, label in enumerate(classes)}
    found = np.array([places.get(cells.key(text), len(classes)) for text in texts])
    by_count = np.argsort(-np.bincount(codes), kind="stable")
    strays = [texts[code] for code in by_count if found[code] == len(classes)]
    if _are_scores(strays, len(classes)):
        raise ValueError(
            f"predicted labels are needed, but the column {quote(name)} holds scores such as "
            f"{listing(strays[:3])}; for two classes pass --threshold, which structperf threshold "
            "finds"
        )
    if len(strays) == len(texts):
        raise ValueError(
            f"no answer in the column {quote(name)} is one of the classes, {listing(classes)}; "
            f"it has {listing(strays)}"
        )
    if strays:
        rows = count(int(np.count_nonzero(found[codes] == len(classes))), "row")
        note(
            f"warning: column {quote(name)}: {rows} with an answer that is no class of the target, "
            f"counted as wrong: {listing(strays)}"
        )
    return found[codes]


def scale_of(classes: list[str], columns: list[cells.Cells]) -> list[str]:
    """Return ordered classes with the whole numbers that are predicted but never true."""
    known = {cells.key(label): label for label in classes}
    if not all(map(cells.plain_number, known)):
        return classes
    keys = {cells.key(text) for column in columns for text in cells.distinct(column)[1]}
    steps = [key for key in keys - known.keys() if key.removeprefix("-").isdecimal()]
    if len(steps) >= len(classes):  # scores, which answer_codes refuses
        return classes
    return [known.get(key, key) for key in sorted([*known, *steps], key=float)]


def counted_as_wrong(
    measure: Any, truth: Indices, answers: list[Indices], n_classes: int
) -> tuple[Measure, list[Indices], int]:
    """Return the measure, the answers and the number of classes that make strays errors."""
    if all(codes.max() < n_classes for codes in answers):
        return measure, answers, n_classes
    if getattr(measure, "ordered", False):
        worst = np.where(2 * truth < n_classes - 1, n_classes - 1, 0)
    elif getattr(measure, "n_classes", None):
        worst = measure.costs(n_classes).argmax(axis=1)[truth]
    else:  # one more class, which is never true
        if getattr(measure, "average", None) == "macro":
            measure = _MacroOfTrueClasses(measure.binary, "macro", n_classes)
        return measure, answers, n_classes + 1
    return measure, [np.where(codes < n_classes, codes, worst) for codes in answers], n_classes


@dataclass(frozen=True)
class _MacroOfTrueClasses(Averaged):
    """A macro average over the first ``n_true`` classes."""

    n_true: int

    def from_label_counts(
        self, tp: Floats, fp: Floats, fn: Floats, tn: Floats, counted: Array | None = None
    ) -> Floats:
        is_class = np.arange(tp.shape[-1]) < self.n_true
        counted = is_class if counted is None else is_class * counted
        return super().from_label_counts(tp, fp, fn, tn, counted)


def _are_scores(strays: list[str], n_classes: int) -> bool:
    """Whether the stray answers are numbers, and fractions or too many to be codes of refusals."""
    numbers = [cells.plain_number(t) or cells.plain_number(t, ",") for t in strays]
    values = [float(number) for number in numbers if number]
    n_words = sum(not (n or cells.is_missing(t)) for n, t in zip(numbers, strays, strict=True))
    return len(values) > n_words and (any(v % 1 for v in values) or len(values) >= n_classes)
