"""Bootstrap resamples of a measure. Models scored together share every resample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.tallies import mean_tally, reads_counts, tally
from structperf.metrics import buckets
from structperf.metrics.samples import Predictions
from structperf.metrics.scoring import (
    Empty,
    lacks_a_class,
    needs_two_classes,
    score_list,
    score_queries,
)

# Up to this many rows, scoring every resample whole takes about a second.
_FEW_ROWS = 10_000


class Resamples(NamedTuple):
    """The measure of each model, on the sample and on the resamples."""

    values: Floats  # (models,)
    draws: Floats  # (resamples, models)
    n_units: int  # how many independent units the spread rests on


def resample(
    measure: Measure,
    samples: list[Predictions],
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
    binary = first.truth.ndim == 1 and first.classes is None
    # The rows of an unweighted 2 × 2 table are drawn as counts, exactly, at any size.
    as_tables = binary and reads_counts(measure) and first.weight is None and first.group is None
    if (first.n_rows > _FEW_ROWS or not binary) and not as_tables:
        found = _by_bucket(measure, samples, values, size, fixed_class_sizes, rng)
        if found is not None:
            return found
    if first.group is not None:
        group, n_units = _renumber(first.group, "groups")
        draws = _score_rows(measure, samples, _group_rows(measure, first.truth, group, rng), size)
        return Resamples(values, draws, n_units)

    lowest = first.truth == first.truth.min() if binary else np.ones(first.n_rows, dtype=bool)
    strata = [rows for rows in (np.flatnonzero(lowest), np.flatnonzero(~lowest)) if rows.size]
    sizes = np.tile([rows.size for rows in strata], (size, 1))
    if len(strata) == 2 and not fixed_class_sizes:
        # In a random sample the share of positives is uncertain too, and F1, precision or a Brier
        # score moves with it. No class may vanish, though.
        n = lowest.size
        sizes[:, 0] = np.clip(rng.binomial(n, strata[0].size / n, size), 1, n - 1)
        sizes[:, 1] = n - sizes[:, 0]
    if as_tables:
        draws = _score_tables(measure, samples, strata, sizes, rng)
    else:
        draws = _score_rows(measure, samples, _stratified_rows(strata, sizes, rng), size)
    return Resamples(values, draws, max(2, min(rows.size for rows in strata)))


def _by_bucket(
    measure: Measure,
    samples: list[Predictions],
    values: Floats,
    size: int,
    fixed_class_sizes: bool,
    rng: np.random.Generator,
) -> Resamples | None:
    """Resample buckets of rows or of groups; None if the measure needs the rows themselves."""
    found = [tally(measure, s.truth, s.output, s.weight, s.money) for s in samples]
    tallies, first = [each for each in found if each is not None], samples[0]
    if not tallies:
        return None
    binary = first.truth.ndim == 1 and first.classes is None
    strata = np.zeros(first.n_rows, dtype=np.intp)
    if first.truth.ndim == 1:
        strata = (first.truth > first.truth.min() if binary else first.truth).astype(np.intp)
    sizes = np.bincount(strata)
    if first.group is None:
        bucket, n_buckets = buckets.assign(strata * fixed_class_sizes, rng)
        n_units = max(2, int(sizes.sum() - sizes.max()) or first.n_rows)
    else:
        group, n_units = _renumber(first.group, "groups")
        bucket, n_buckets = buckets.assign(np.zeros(n_units, dtype=np.intp), rng)
        bucket = bucket[group]
    by_class = np.column_stack([np.bincount(bucket, strata == 0), np.bincount(bucket, strata > 0)])

    def has_both(counts: Floats) -> Array:
        return np.asarray((counts @ by_class > 0).all(axis=1))

    needs_both = binary and sizes.size == 2 and (first.group is None or needs_two_classes(measure))
    try:
        draws = buckets.draw(
            tallies, bucket, n_buckets, values, size, rng, has_both if needs_both else None
        )
    except ValueError:  # it takes no weights, or not so many ties; any other fault will recur
        return None
    return Resamples(values, draws, n_units)


def _by_query(
    measure: Measure, samples: list[Predictions], empty: Empty, size: int, rng: np.random.Generator
) -> Resamples:
    """Score each query once; a resample is then a weighted mean of those scores."""
    scored = [score_queries(measure, sample, empty) for sample in samples]
    values, rows = np.column_stack([part[0] for part in scored]), scored[0][1]
    query, group = samples[0].query, samples[0].group
    assert query is not None
    if group is None:
        unit = _renumber(query[rows], "queries that count")[0]
    else:
        group_of = np.empty(query.max() + 1, dtype=np.intp)
        group_of[query] = group
        if not np.array_equal(group_of[query], group):
            raise ValueError("with both qid and groups, each query must lie within one group")
        unit = _renumber(group[rows], "groups")[0]
    return resample_means(values, size, rng, unit)


def resample_means(
    values: Floats, size: int, rng: np.random.Generator, unit: Indices | None = None
) -> Resamples:
    """Resample the mean of each column. Rows with one code in ``unit`` are drawn together."""
    unit = np.arange(len(values)) if unit is None else unit
    means, n_units = np.array([column.mean() for column in values.T]), int(unit.max()) + 1
    if len(values) > _FEW_ROWS:
        bucket, n_buckets = buckets.assign(np.zeros(n_units, dtype=np.intp), rng)
        tallies = [mean_tally(column, np.ones(column.size)) for column in values.T]
        draws = buckets.draw(tallies, bucket[unit], n_buckets, means, size, rng)
        return Resamples(means, draws, n_units)
    draws = np.empty((size, means.size))
    for draw in draws:
        count = _counts(n_units, rng)[unit]
        # Not a matrix product: equal columns must give exactly equal sums.
        draw[:] = [(count * column).sum() / count.sum() for column in values.T]
    return Resamples(means, draws, n_units)


def _score_tables(
    measure: Any,
    samples: list[Predictions],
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
    measure: Measure, samples: list[Predictions], resamples: Iterator[Indices], size: int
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
