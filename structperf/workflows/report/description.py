"""The sections that say what the model is, and whether it keeps its limits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from structperf._typing import Floats
from structperf.constraints import ConstraintCheck
from structperf.decisions.rules import Threshold
from structperf.io.errors import count
from structperf.losses.base import Measure
from structperf.losses.registry import available_measures, summary
from structperf.model.card import Scorecard, is_card
from structperf.model.explanations import term_names
from structperf.model.model import Model
from structperf.model.terms import Term
from structperf.workflows.report.page import (
    Finding,
    PageTable,
    Section,
    between,
    decimal,
    listed,
    percent,
    quoted,
)
from structperf.workflows.report.review import Review

_SHOWN_COLUMNS, _SHOWN_LABELS = 60, 12


def kind_of(model: Model) -> str:
    if model.opaque is not None:
        return "a model whose terms cannot be read"
    if is_card(model):
        return "a scorecard"
    axes = (axis for term in model.terms for axis in getattr(term, "axes", ()))
    return "an additive model" if any(axis.edges is not None for axis in axes) else "a linear model"


def meaning_of(measure: Measure) -> str:
    """Return what a measure is, in a few words."""
    words = summary(measure.name) if measure.name in available_measures() else ""
    return words + " (lower is better)" * (not measure.greater_is_better)


def the_model(review: Review) -> Section:
    model, record = review.model, review.model.provenance
    names = [model.schema.names[j] for j in model.used[: _SHOWN_COLUMNS + 1].tolist()]
    more = f", and {model.used.size - _SHOWN_COLUMNS:,} more" * (len(names) > _SHOWN_COLUMNS)
    kind = kind_of(model)
    facts = [("Kind", kind.capitalize() + f" ({record.estimator})" * bool(record.estimator))]
    facts.append(("Task", _task(review).capitalize()[:1] + _task(review)[1:]))
    opening = f"This is {kind} that {_task(review)}, from {count(model.used.size, 'column')}."
    if record.measure is not None:
        meaning = meaning_of(record.measure)
        facts.append(("Trained for", ": ".join(filter(None, [record.measure.full_name, meaning]))))
        opening += f" It was trained for {record.measure.full_name}"
        opening += f" on {record.n_rows:,} rows." if record.n_rows else "."
    trained = _described(review, record.n_rows, record.label_shares) if record.n_rows else None
    facts.append(("Training rows", trained or "Not recorded in the model"))
    facts.append(
        ("Rows of this report", _described(review, len(review.rows.scores), _shares(review)))
    )
    if review.weight is not None:
        facts.append(("Weights", "Rates and measures are weighted; counts of rows are not"))
    facts.append(("Columns used", ", ".join(names[:_SHOWN_COLUMNS]) + more or "None"))
    if model.opaque is None and any(isinstance(term, Term) for term in model.terms):
        facts.append(("Terms", f"{len(term_names(model)):,}"))
    facts.append(("Decision", _decision(review)))
    revisions = list(map(str, getattr(record, "revisions", ())))
    facts += [(f"Revision {at}", text) for at, text in enumerate(revisions, 1)]
    facts += [("Revisions", "None since it was trained")] * (not revisions)

    findings = [Finding(opening)]
    if revisions:
        findings.append(Finding(f"It has had {count(len(revisions), 'revision')} by hand since."))
    if _are_training_rows(review):
        text = (
            "These rows have the number and the classes of the training rows. If they are the "
            "same, every figure here is better than it will be on new rows."
        )
        findings.append(Finding(text, "concern"))
    return Section("The model", [PageTable((), facts, n_labels=2)], findings)


def _task(review: Review) -> str:
    task, labels = review.model.task, review.labels
    if task == "binary":
        if review.positive == "positive":
            return "flags the rows that are likely to be positive"
        return f"tells {quoted(labels[1])} from {quoted(labels[0])}"
    if task == "ranking":
        return "orders rows" + " within each query" * review.is_by_query
    if task == "classes":
        return f"puts each row into one of {len(labels):,} classes"
    return f"gives each row any of {len(labels):,} labels"


def _shares(review: Review) -> Sequence[float]:
    """Return the share of the rows' weight that has each label."""
    if review.is_multioutput:
        outputs = range(len(review.labels))
        return [review.whole.mean(review.is_of(k) * 1.0).value[0] for k in outputs]
    share = review.whole.mean(review.is_of() * 1.0).value[0]
    return [1 - share, share]


def _described(review: Review, n_rows: int, shares: Floats | Sequence[float] | None) -> str:
    if shares is None or not len(shares):
        return f"{n_rows:,}"
    if not review.is_multioutput:
        return f"{n_rows:,}, of which {percent(shares[-1])} are {review.positive}"
    order = np.argsort(-np.asarray(shares), kind="stable")
    parts = [f"{percent(shares[k])} {quoted(review.labels[k])}" for k in order]
    return f"{n_rows:,}: {listed(parts, _SHOWN_LABELS)}"


def _are_training_rows(review: Review) -> bool:
    record = review.model.provenance
    if record.n_rows != len(review.rows.scores):
        return False
    shares = record.label_shares
    return shares is None or np.allclose(shares[-1], _shares(review)[-1], rtol=0, atol=1e-6)


def _decision(review: Review) -> str:
    model, rule = review.model, review.model.rule
    if rule is None:
        return "None: the higher a row's score, the earlier it comes"
    if not isinstance(rule, Threshold):
        if model.task == "classes":
            return "A row gets the class with the highest score"
        k = getattr(rule, "k", None)
        return "A row gets " + (f"its best {k} labels" if k else "each label that scores above 0")
    if rule.measure is not None:
        return (
            f"A row is flagged if its risk, weighed by its {listed(rule.needs[:2])}, passes a cut"
        )

    def above(cut: float) -> str:
        if rule.probabilities:
            return f"above {percent(cut)}"
        if is_card(model) and np.isfinite(cut):
            sign = Scorecard(model).sign
            first = sign * (np.floor(cut) + 1)
            return f"{first:z,.0f} or {'more' if sign > 0 else 'less'}".replace("-", "−")
        return f"above {decimal(cut)}"

    what = "probability" if rule.probabilities else "total" if is_card(model) else "sum of terms"
    what = "score" if model.opaque is not None and not rule.probabilities else what
    if rule.groups is None:
        return f"A row is flagged if its {what} is {above(float(rule.cut))}"
    cuts = zip(rule.groups.tolist(), np.ravel(rule.cut).tolist(), strict=True)
    each = [f"{above(cut)} in the group {quoted(group)}" for group, cut in cuts]
    return f"A row is flagged if its {what} is {listed(each, len(each))}"


def limits(review: Review, checks: Sequence[ConstraintCheck]) -> Iterator[Section]:
    """Yield a section if the model has limits. Those that were not checked need groups."""
    if not review.limits:
        return
    by_limit = {check.constraint: check for check in checks}
    held_out = {one.limit: one for one in review.model.provenance.held_out}
    rows, findings = [], []
    for limit in review.limits:
        check, before = by_limit.get(limit), held_out.get(str(limit))
        name = str(limit).replace("<=", "≤").replace(">=", "≥")
        verdict = "not checked" if check is None else "met" if check.met else "not met"
        value = decimal(np.nan if check is None else check.value)
        rows.append([name, verdict, value])
        if held_out:
            rows[-1] += (
                [decimal(before.value), between(before.low, before.high)] if before else "––"
            )
        text = f"The limit {name} is {verdict}"
        text += (
            ", as the rows' groups were not given." if check is None else f": it is {value} here."
        )
        findings.append(Finding(text, "fine" if verdict == "met" else "concern"))
    header = ["Limit", "On these rows", "Value", *("In training", "95% interval") * bool(held_out)]
    note = "The value in training is that of rows which the fit had held out." * bool(held_out)
    yield Section("Limits", [PageTable(header, rows, note, n_labels=2)], findings)
