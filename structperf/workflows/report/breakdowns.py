"""The sections on parts of the rows: periods, groups, and the segments where the model is weak."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Indices
from structperf.metrics import Interval
from structperf.model.profile import number_profiles
from structperf.model.slot_names import MISSING, written
from structperf.model.terms import Axis
from structperf.workflows.labelled import Labelled
from structperf.workflows.report import pictures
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
from structperf.workflows.report.performance import miscalibration
from structperf.workflows.report.review import Review
from structperf.workflows.report.slices import Slices, critical_value, quantile_slots
from structperf.workflows.report.terms import lines_of, places_in

_MAX_PERIODS = 16
# From 1973 on, seconds since 1970 are larger than any year, day number or YYYYMMDD.
_MIN_SECONDS = 1e8
_RESAMPLES_A_PART = 200
_SEARCHED_COLUMNS, _RANGES_A_COLUMN, _SHOWN_SEGMENTS = 60, 5, 6
# A part whose quality is this near to that of all rows is no concern, however sure.
_MIN_SHORTFALL = 0.03


def by_period(review: Review) -> Iterator[Section]:
    if (time := review.rows.keywords.get("time")) is not None:
        yield _breakdown(review, "period", *_periods(time))


def by_group(review: Review) -> Iterator[Section]:
    if (groups := review.rows.keywords.get("sensitive_features")) is not None:
        slots, names = pd.factorize(groups, sort=True)
        yield _breakdown(review, "group", slots, list(map(str, names)))


def _periods(time: Floats) -> tuple[Indices, list[str]]:
    """Return each row's period: the shortest of the calendar of which there are not too many."""
    distinct, slots = np.unique(time, return_inverse=True)
    is_date = bool(np.median(np.abs(distinct)) > _MIN_SECONDS)
    if is_date:
        dates = pd.DatetimeIndex(np.floor(distinct).astype("datetime64[s]"))
        for unit in "hDWMQY":
            places, periods = pd.factorize(dates.to_period(unit), sort=True)
            is_daily = unit == "h" and bool((dates == dates.normalize()).all())
            if len(periods) <= _MAX_PERIODS and not is_daily:
                # Rows dated by their month or year alone are named so.
                if unit == "D" and dates.is_month_start.all():
                    periods = periods.asfreq("Y" if dates.is_year_start.all() else "M")
                return places[slots], [str(one).replace("/", " to ") for one in periods]
    elif distinct.size <= _MAX_PERIODS:
        return slots, written(distinct.tolist(), digits=17)
    slots = quantile_slots(time, np.ones(time.size))[0]
    starts = pd.Series(time).groupby(slots).min().tolist()
    return slots, [f"from {x}" for x in written(starts, "date" if is_date else "number", 8)]


def _breakdown(review: Review, noun: str, slots: Indices, names: list[str]) -> Section:
    slices = Slices(review.rows, slots, len(names))
    shown = np.flatnonzero(slices.sizes >= MIN_ROWS)
    section = Section(f"By {noun}")
    if shown.size < slices.n:
        left_out = f"{slices.n - shown.size:,} of the {slices.n:,} {noun}s"
        section.blocks.append(f"Left out are {left_out}, for having under {MIN_ROWS} rows each.")
    if not shown.size:
        return section
    parts = [review.rows.take(np.flatnonzero(slots == at)) for at in shown]
    found = np.array([_interval(review, part) for part in parts])
    quality, label = review.quality(slices), review.measure.full_name
    columns = {
        noun.capitalize(): [names[at] for at in shown],
        "Rows": list(map(row_count, slices.sizes[shown])),
        label: list(map(decimal, found[:, 0])),
        f"{review.level} interval": [between(low, high) for _, low, high in found],
    }
    if review.measure.name != review.quality_name.lower():
        columns[review.quality_name] = list(map(decimal, quality.value[shown]))
    rates = {name: values[shown] for name, values in _rates(review, slices).items()}
    columns |= {name: list(map(percent, values)) for name, values in rates.items()}
    if limits := [limit for limit in review.limits if not limit.needs_groups]:
        met = [all(check.met for check in part.checks(limits)) for part in parts]
        columns["Limits"] = ["met" if one else "not met" for one in met]

    drawn: list[dict[str, Any]] = [{label: (found[:, 0], found[:, 1:].T)}]
    captions = [f"{label} by {noun}, with {review.level} intervals."]
    levels = [name for name in ("Observed", "Predicted", "Flagged") if name in rates]
    if len(levels) > 1:
        drawn.append({name: (rates[name], None) for name in levels})
        captions.append(f"The rate of {review.positive} by {noun}, and the share flagged.")
    charts = [
        pictures.by_slice(columns[noun.capitalize()], series, caption, noun == "period")
        for series, caption in zip(drawn, captions, strict=True)
    ]
    note = "A dash stands where there are too few rows of a class."
    if rates:
        note = f"Observed and predicted are rates of {review.positive}. {note}"
    rows = list(zip(*columns.values(), strict=True))
    section.blocks.extend([Panel(charts), PageTable(list(columns), rows, note)])
    section.findings.extend(_differences(review, noun, slices, names))
    if noun == "group" and "Flagged" in rates and shown.size > 1:
        section.findings.append(_flagged_range(rates["Flagged"], columns["Group"]))
    return section


def _interval(review: Review, part: Labelled) -> Interval:
    resamples = min(review.bootstrap.n_resamples, _RESAMPLES_A_PART)
    with suppress(ValueError):  # it lacks a class, or is shorter than the measure's k
        return part.interval(review.measure, review.bootstrap._replace(n_resamples=resamples))
    return Interval(np.nan, np.nan, np.nan)


def _rates(review: Review, slices: Slices) -> dict[str, Floats]:
    if review.is_multioutput:
        return {}
    y = review.is_of()
    rates = {"Observed": slices.mean(y * 1.0).value}
    if review.probabilities is not None:
        rates["Predicted"] = slices.mean(review.probabilities).value
    if review.rows.decided is not None:
        flagged = review.rows.decided > 0
        rates["Flagged"] = slices.mean(flagged * 1.0).value
        pairs = {"Precision": (y, flagged), "Recall": (flagged, y), "FPR": (flagged, ~y)}
        for name, (values, among) in pairs.items():
            is_known = slices.count(among) >= MIN_ROWS
            rates[name] = np.where(is_known, slices.mean(values * 1.0, among).value, np.nan)
    return rates


def _differences(review: Review, noun: str, slices: Slices, names: list[str]) -> Iterator[Finding]:
    z, name = critical_value(review.bootstrap.confidence, slices.n), review.quality_name
    quality, overall = review.quality(slices), review.quality(review.whole).value[0]
    is_worse = (quality.bounds(z)[1] < overall) & (quality.value < overall - _MIN_SHORTFALL)
    if is_worse.any():
        worst = sorted(np.flatnonzero(is_worse), key=quality.value.__getitem__)
        each = listed([f"{quoted(names[at])} ({decimal(quality.value[at])})" for at in worst], 3)
        text = f"By {noun}, the {name} is clearly below the overall {decimal(overall)} in {each}."
        yield Finding(text, "concern")
    elif np.isfinite(quality.value).sum() > 1:
        span = between(np.nanmin(quality.value), np.nanmax(quality.value))
        yield Finding(
            f"No {noun} is clearly worse than the whole: the {name} runs from {span}.", "fine"
        )
    if (p := review.probabilities) is not None and slices.n > 1:
        y = review.is_of() * 1.0
        if (off := miscalibration(slices, p, y, z)).any():
            predicted, observed = (percent(slices.mean(x).value[off.argmax()]) for x in (p, y))
            text = (
                f"The probabilities are clearly off in {np.count_nonzero(off)} of {slices.n} "
                f"{noun}s, most in {quoted(names[off.argmax()])}: {predicted} expected and "
                f"{observed} observed."
            )
            yield Finding(text, "concern")


def _flagged_range(shares: Array, names: Sequence[str]) -> Finding:
    low, high = (
        f"{percent(shares[at])} in {quoted(names[int(at)])}"
        for at in (shares.argmin(), shares.argmax())
    )
    return Finding(f"By group, the share flagged runs from {low} to {high}.")


class Segment(NamedTuple):
    """The rows in one range or category of one column."""

    column: str
    bin: str
    size: float
    quality: float
    error: float
    observed: float
    predicted: float
    miscalibration: float


def weakest_segments(review: Review) -> Iterator[Section]:
    """Yield the segments with the lowest quality, and those whose probabilities are most off."""
    axes = dict(_segment_axes(review))
    lines = {
        name: lines_of(review, axis, _RANGES_A_COLUMN * (1 + 2 * (axis.edges is None)))
        for name, axis in axes.items()
    }
    n_segments = sum(map(len, lines.values()))
    z = critical_value(review.bootstrap.confidence, n_segments)
    p, y, segments = review.probabilities, review.is_of() * 1.0, []
    for column, axis in axes.items():
        slices = Slices(review.rows, places_in(review, axis, lines[column]), len(lines[column]))
        rates = np.zeros((3, slices.n))
        if p is not None:
            rates[:] = slices.mean(y).value, slices.mean(p).value, miscalibration(slices, p, y, z)
        facts = zip(lines[column], slices.sizes, *review.quality(slices), *rates, strict=True)
        segments += [Segment(column, line.name, *rest) for line, *rest in facts]
    known = [
        one for one in segments if np.isfinite(one.quality) and one.size < review.whole.sizes[0]
    ]
    if not known:
        return
    # By the upper end of the interval, so that a small segment does not lead by chance.
    weakest = sorted(known, key=lambda one: one.quality + z * one.error)[:_SHOWN_SEGMENTS]
    name, overall = review.quality_name, review.quality(review.whole).value[0]
    plain = critical_value(review.bootstrap.confidence)
    rows = [
        [*one[:2], row_count(one.size), decimal(one.quality), decimal(plain * one.error)]
        for one in weakest
    ]
    note = f"On all rows the {name} is {decimal(overall)}."
    if name == "AUC":
        note += " It is lower within a range of a strong column, as that column then varies less."
    section = Section(
        "Weakest segments",
        [
            f"Each column was cut into a few ranges or its commonest categories, {n_segments:,} "
            f"segments in all. These are the weakest by {name}, allowing for chance.",
            PageTable(["Column", "Segment", "Rows", name, "±"], rows, note, n_labels=2),
        ],
    )
    first = weakest[0]
    if first.quality + z * first.error < overall and first.quality < overall - _MIN_SHORTFALL:
        text = f"It is weakest {_where(first)}: the {name} there is {decimal(first.quality)}"
        section.findings.append(Finding(f"{text}, against {decimal(overall)} overall."))
    else:
        section.findings.append(Finding("No segment is clearly weaker than the whole.", "fine"))
    if off := sorted((s for s in segments if s.miscalibration), key=lambda s: -s.miscalibration):
        rows = [[*s[:2], row_count(s.size), percent(s.predicted), percent(s.observed)] for s in off]
        header = ["Column", "Segment", "Rows", "Predicted", "Observed"]
        section.blocks.append(
            f"In these the rate of {review.positive} is clearly not as predicted."
        )
        section.blocks.append(PageTable(header, rows[:_SHOWN_SEGMENTS], n_labels=2))
        text = f"Its probabilities are most off {_where(off[0])}: {rows[0][3]} expected and"
        section.findings.append(Finding(f"{text} {rows[0][4]} observed.", "concern"))
    yield section


def _where(segment: Segment) -> str:
    value = "missing" if segment.bin == MISSING else quoted(segment.bin)
    return f"where {quoted(segment.column)} is {value}"


def _segment_axes(review: Review) -> Iterator[tuple[str, Axis]]:
    """Yield an axis for each column in use. Only the model's own categories are named."""
    schema, columns = review.model.schema, review.columns
    for j in review.model.used[:_SEARCHED_COLUMNS].tolist() if columns is not None else ():
        field = schema.fields[j]
        if field.kind == "category":
            yield field.name, Axis(j, categories=np.array(field.categories, dtype=object))
        elif not field.is_coded and field.kind != "ignored" and columns is not None:
            edges = (field.profile or number_profiles(columns[j][None], [()], None)[0]).edges
            yield field.name, Axis(j, np.array(edges), special_values=field.special_values)
