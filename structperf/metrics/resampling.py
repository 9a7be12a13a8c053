"""Bootstrap resamples of a measure. Models scored together share every resample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.table import ConfusionMeasure
from structperf.metrics.samples import Sample
from structperf.metrics.scoring import Empty, lacks_a_class, score_list, score_queries


class Resamples(NamedTuple):
    """The measure of each model, on the sample and on the resamples."""

    values: Floats  # (models,)
    draws: Floats  # (resamples, models)
    n_units: int  # how many independent units the spread rests on


def resample(
    measure: Measure,
    samples: list[Sample],
    empty: Empty,
    size: int,
    fixed_class_sizes: bool,
    rng: np.random.Generator,
) -> Resamples:
    """Resample groups if there are any, else queries, else rows within each class.

    The samples differ in their ``output`` only.
    """
    first = samples[0]
    if first.query is not None:
        return _by_query(measure, samples, empty, size, rng)
    values = np.array([score_list(measure, sample) for sample in samples])
    if first.group is not None:
        group, n_units = _renumber(first.group, "groups")
        draws = _score_rows(measure, samples, _group_rows(measure, first.truth, group, rng), size)
        return Resamples(values, draws, n_units)

    lowest = np.ones(first.n_rows, dtype=bool)
    if first.truth.ndim == 1 and first.classes is None:
        lowest = first.truth == first.truth.min()
    strata = [rows for rows in (np.flatnonzero(lowest), np.flatnonzero(~lowest)) if rows.size]
    sizes = np.tile([rows.size for rows in strata], (size, 1))
    if len(strata) == 2 and not fixed_class_sizes:
        # In a random sample the share of positives is uncertain too, and F1, precision or a Brier
        # score moves with it. No class may vanish, though.
        n = lowest.size
        sizes[:, 0] = np.clip(rng.binomial(n, strata[0].size / n, size), 1, n - 1)
        sizes[:, 1] = n - sizes[:, 0]
    if isinstance(measure, ConfusionMeasure) and first.weight is None:
        draws = _score_tables(measure, samples, strata, sizes, rng)
    else:
        draws = _score_rows(measure, samples, _stratified_rows(strata, sizes, rng), size)
    return Resamples(values, draws, max(2, min(rows.size for rows in strata)))


def _by_query(
    measure: Measure, samples: list[Sample], empty: Empty, size: int, rng: np.random.Generator
) -> Resamples:
    """Score each query once; a resample is then a weighted mean of those scores."""
    scored = [score_queries(measure, sample, empty) for sample in samples]
    values, rows = np.column_stack([part[0] for part in scored]), scored[0][1]
    query, group = samples[0].query, samples[0].group
    assert query is not None
    if group is None:
        unit, n_units = _renumber(query[rows], "queries that count")
    else:
        group_of = np.empty(query.max() + 1, dtype=np.intp)
        group_of[query] = group
        if not np.array_equal(group_of[query], group):
            raise ValueError("with both qid and groups, each query must lie within one group")
        unit, n_units = _renumber(group[rows], "groups")

    draws = np.empty((size, len(samples)))
    for draw in draws:
        count = _counts(n_units, rng)[unit]
        # Not a matrix product: equal columns must give exactly equal sums.
        draw[:] = [(count * column).sum() / count.sum() for column in values.T]
    return Resamples(np.array([part[0].mean() for part in scored]), draws, n_units)


def _score_tables(
    measure: ConfusionMeasure,
    samples: list[Sample],
    strata: list[Indices],
    sizes: Indices,
    rng: np.random.Generator,
) -> Floats:
    """Draw the counts of each pattern of predictions, at a cost that does not grow with n."""
    pattern = sum(sample.output.astype(np.intp) << bit for bit, sample in enumerate(samples))
    n_patterns = 1 << len(samples)
    flagged = (np.arange(n_patterns)[:, None] >> np.arange(len(samples))) & 1
    neg, pos = counts = np.zeros((2, len(sizes), n_patterns))
    for rows, n_drawn in zip(strata, sizes.T, strict=True):
        share = np.bincount(np.take(pattern, rows), minlength=n_patterns) / rows.size
        counts[int(samples[0].truth[rows[0]])] = rng.multinomial(n_drawn, share)
    table = pos @ flagged, neg @ flagged, pos @ (1 - flagged), neg @ (1 - flagged)
    return np.reshape(measure.from_counts(*(cell.ravel() for cell in table)), (len(sizes), -1))


def _score_rows(
    measure: Measure, samples: list[Sample], resamples: Iterator[Indices], size: int
) -> Floats:
    draws = np.empty((size, len(samples)))
    for draw, rows in zip(draws, resamples, strict=False):
        draw[:] = [sample.take(rows).score(measure) for sample in samples]
    return draws


def _stratified_rows(
    strata: list[Indices], sizes: Indices, rng: np.random.Generator
) -> Iterator[Indices]:
    for counts in sizes:
        yield np.concatenate([rng.choice(rows, n) for rows, n in zip(strata, counts, strict=True)])


def _group_rows(
    measure: Measure, truth: Array, group: Indices, rng: np.random.Generator
) -> Iterator[Indices]:
    """Yield the rows of resampled groups, drawing again where a needed class is absent.

    The whole sample has both classes, so about two draws in five are kept at the worst.
    """
    every_row, n_groups = np.arange(group.size), int(group.max()) + 1
    while True:
        rows = np.repeat(every_row, _counts(n_groups, rng)[group])
        if not lacks_a_class(measure, truth[rows]):
            yield rows


def _counts(n: int, rng: np.random.Generator) -> Indices:
    return np.bincount(rng.integers(n, size=n), minlength=n)


def _renumber(codes: Indices, noun: str) -> tuple[Indices, int]:
    """Close the gaps that rows of weight zero and skipped queries leave in the codes."""
    present, codes = np.unique(codes, return_inverse=True)
    if present.size < 2:
        raise ValueError(f"resampling needs at least two {noun}, got one")
    return codes, present.size
