"""How sure a score is, and whether two models differ."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from structperf._typing import Floats
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.metrics.resampling import Resamples, resample
from structperf.metrics.samples import check_samples, measure_and_columns
from structperf.metrics.scoring import Empty, check_empty

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

# This many give p-values down to 2·10⁻⁶, and move an interval's ends by under 1% of its width.
MAX_RESAMPLES = 1_000_000


class Interval(NamedTuple):
    """A measure and its confidence interval."""

    value: float
    low: float
    high: float


class PairedTest(NamedTuple):
    """The first model's measure less the second's, its interval, and a two-sided p-value."""

    difference: float
    low: float
    high: float
    p_value: float


def bootstrap_interval(
    name: str | Measure,
    y_true: ArrayLike,
    y: ArrayLike,
    *,
    qid: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    empty: Empty = "skip",
    confidence: float = 0.95,
    n_resamples: int = 1000,
    fixed_class_sizes: bool = False,
    random_state: Seed = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    **params: Any,
) -> Interval:
    """Return :func:`score` and a percentile bootstrap interval that contains it.

    What is resampled is ``groups`` if given, else queries, else rows within each class. A row
    keeps its weight. The percentiles move outwards when there are few units, as Student's t does.
    Past 10,000 rows, random buckets of them are resampled and scores are binned, for speed.

    Parameters
    ----------
    name, y_true, y, qid, sample_weight, pos_label, empty, amount, cost, classes, **params
        As for :func:`score`.
    groups : array-like of shape (n,), optional
        Ids of rows that depend on each other, such as one patient's. Unlike ``qid``, they do not
        change the score. With ``qid`` too, each query must lie within one group.
    confidence : float in (0, 1)
    n_resamples : int
    fixed_class_sizes : bool
        Whether resampled rows keep each class's size, which suits a study that fixed those sizes.
        By default they vary as in a random sample, and every class keeps at least one row.
    random_state : int, Generator or RandomState, optional
    """
    confidence = check_number("confidence", confidence, 0, 1, closed="()")
    rows = {"qid": qid, "groups": groups, "sample_weight": sample_weight, "pos_label": pos_label}
    measure, columns = measure_and_columns(name, params, amount=amount, cost=cost, classes=classes)
    rows |= columns
    found = resample_outputs(
        measure, y_true, [y], rows, empty, n_resamples, fixed_class_sizes, random_state
    )
    return intervals_of(found, confidence)[0]


def paired_test(
    name: str | Measure,
    y_true: ArrayLike,
    y_a: ArrayLike,
    y_b: ArrayLike,
    *,
    qid: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    empty: Empty = "skip",
    confidence: float = 0.95,
    n_resamples: int = 1000,
    fixed_class_sizes: bool = False,
    random_state: Seed = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    **params: Any,
) -> PairedTest:
    """Test whether two models' predictions for the same rows differ in a measure.

    The difference is that of ``y_a`` less that of ``y_b``, whichever way is better. Both are
    scored on each resample of :func:`bootstrap_interval`, whose parameters these are, so their
    scores need not share a scale. The p-value is the level at which the interval reaches 0; it
    is never below 2 / (n_resamples + 1).
    """
    confidence = check_number("confidence", confidence, 0, 1, closed="()")
    rows = {"qid": qid, "groups": groups, "sample_weight": sample_weight, "pos_label": pos_label}
    measure, columns = measure_and_columns(name, params, amount=amount, cost=cost, classes=classes)
    rows |= columns
    found = resample_outputs(
        measure, y_true, [y_a, y_b], rows, empty, n_resamples, fixed_class_sizes, random_state
    )
    return difference_test(found, 0, 1, confidence)


def intervals_of(found: Resamples, confidence: float) -> list[Interval]:
    """Return the interval of each output that was resampled."""
    pairs = zip(found.values, found.draws.T, strict=True)
    return [percentile_interval(value, draws, found.n_units, confidence) for value, draws in pairs]


def difference_test(found: Resamples, a: int, b: int, confidence: float) -> PairedTest:
    """Return the test of output ``a`` less output ``b``, which were resampled together."""
    values, draws, n_units = found.values[[a, b]], found.draws, found.n_units
    difference, differences = values[0] - values[1], draws[:, a] - draws[:, b]
    # Equal measures reached through different sums may differ in their last bits.
    noise = 1e-12 * np.abs(values).max()
    differences[np.abs(differences) <= noise] = 0
    interval = percentile_interval(difference, differences, n_units, confidence)
    if abs(difference) <= noise:
        return PairedTest(*interval, 1.0)
    n_against = np.count_nonzero(differences * np.sign(difference) <= 0)
    tail = min((n_against + 1) / (differences.size + 1), 0.5)
    p_value = 2 * scipy.special.stdtr(n_units - 1, scipy.special.ndtri(tail) / _inflation(n_units))
    return PairedTest(*interval, float(p_value))


def check_resamples(n_resamples: object) -> None:
    """Refuse a number of resamples that is too small to give an interval, or past the limit."""
    if not isinstance(n_resamples, Integral) or int(n_resamples) < 2:
        raise ValueError(f"n_resamples must be an int of at least 2, got {n_resamples!r}")
    if int(n_resamples) > MAX_RESAMPLES:
        raise ValueError(f"n_resamples may be at most {MAX_RESAMPLES:,}, got {n_resamples:,}")


def generator(random_state: Seed) -> np.random.Generator:
    """Return the random numbers that a seed of any kind stands for."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)


def resample_outputs(
    measure: Measure,
    y_true: ArrayLike,
    outputs: list[ArrayLike],
    rows: dict[str, Any],
    empty: Empty,
    n_resamples: int,
    fixed_class_sizes: bool,
    random_state: Seed,
) -> Resamples:
    """Score all outputs on the same resamples; ``rows`` are :func:`check_samples`'s keywords."""
    check_empty(empty)
    check_resamples(n_resamples)
    if fixed_class_sizes and not (rows.get("qid") is None and rows.get("groups") is None):
        raise ValueError("fixed_class_sizes applies to resampled rows, not to qid or groups")
    measure, samples = check_samples(measure, y_true, outputs, **rows)
    if fixed_class_sizes and samples[0].truth.ndim == 2:
        raise ValueError("fixed_class_sizes applies to classes, not to an indicator of labels")
    rng = generator(random_state)
    return resample(measure, samples, empty, int(n_resamples), fixed_class_sizes, rng)


def percentile_interval(value: float, draws: Floats, n_units: int, confidence: float) -> Interval:
    """Return the interval of a value from its resamples, which rest on ``n_units`` units."""
    # Plain percentiles act like z·σ with the biased σ, too narrow on few units; these act like t·s.
    tail = scipy.special.ndtr(
        _inflation(n_units) * scipy.special.stdtrit(n_units - 1, (1 - confidence) / 2)
    )
    low, high = np.quantile(draws, [tail, 1 - tail])
    return Interval(float(value), float(min(low, value)), float(max(high, value)))


def _inflation(n_units: int) -> float:
    return math.sqrt(n_units / (n_units - 1))
