"""Checks of what callers pass to a measure. The kernels trust whatever gets past these."""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Array, Bools, Floats, Indices
from structperf.oracles.base import resolve_cutoff

# Measures multiply totals of weight by each other, and such a product must fit in a double.
_WEIGHT_RANGE = 1e100
_NEGLIGIBLE_WEIGHT = 1e-150


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, closed: str = "[]"
) -> float:
    """Return ``value`` as a finite float in the interval; ``closed`` gives its brackets."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        above = number >= low if closed[0] == "[" else number > low
        below = number <= high if closed[1] == "]" else number < high
        if above and below:
            return number
    end = "inf)" if high == math.inf else f"{high:g}{closed[1]}"
    raise ValueError(f"{name} must be a number in {closed[0]}{low:g}, {end}, got {value!r}")


def check_cutoff(k: object) -> int | float:
    """Return ``k`` as an int (a count of rows) or a float (a share of them)."""
    if isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 1:
        return int(k)
    if isinstance(k, float | np.floating) and 0 < k <= 1:
        return float(str(k))  # the decimal as written, for float32 too
    raise ValueError(
        f"k must be a count of rows (an int >= 1) or a share of them (a float in (0, 1]), got {k!r}"
    )


def cutoff_rows(k: int | float, n: float) -> int:
    """Return how many rows a checked ``k`` stands for in a list of ``n``; it may exceed ``n``."""
    return int(resolve_cutoff(k, isinstance(k, float), n))


def as_vector(name: str, values: ArrayLike, n: int | None = None) -> Array:
    """Return ``values`` as a one-dimensional array of real numbers, of length ``n`` if given."""
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {array.shape}")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    if n is not None and array.size != n:
        raise ValueError(f"y and {name} have unequal lengths: {n} and {array.size}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: there are no rows")
    return array


def as_binary(y: ArrayLike, name: str = "y", n: int | None = None) -> Bools:
    """Return labels in {0, 1} or {-1, 1} as a contiguous boolean array."""
    array = as_vector(name, y, n)
    if array.dtype == bool:
        return np.ascontiguousarray(array)
    positive = array == 1
    n_other = array.size - np.count_nonzero(positive)
    if np.count_nonzero(array == 0) != n_other and np.count_nonzero(array == -1) != n_other:
        raise ValueError(f"{name} must hold the labels 0 and 1, got {np.unique(array)[:5]}")
    return positive


def as_grades(y: ArrayLike) -> Array:
    """Return relevance grades as floats, or as booleans where they are 0/1 (or -1/1)."""
    array = as_vector("y", y)
    low, high = array.min(), array.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError("y contains NaN or infinite grades")
    if low in (-1, 0, 1) and high <= 1 and np.all((array == low) | (array == 1)):
        return np.ascontiguousarray(array == 1)
    if low < 0:
        raise ValueError(f"relevance grades must not be negative, got {low}")
    return np.ascontiguousarray(array, dtype=np.float64)


def as_scores(scores: ArrayLike, n: int) -> Floats:
    """Return ``n`` finite scores as contiguous doubles."""
    array = np.ascontiguousarray(as_vector("scores", scores, n), dtype=np.float64)
    if not np.isfinite(array).all():
        raise ValueError("scores contain NaN or infinity")
    return array


def as_weights(sample_weight: ArrayLike | None, n: int) -> Floats | None:
    """Return :func:`as_relative_weights` whose largest lies between 1e-100 and 1e100.

    Any below 1e-150 then count as zero.
    """
    if (weight := as_relative_weights(sample_weight, n)) is None:
        return None
    if not 1 / _WEIGHT_RANGE <= (largest := weight.max()) <= _WEIGHT_RANGE:
        raise ValueError(
            f"the largest sample_weight is {largest:.3g}, and must lie between "
            f"{1 / _WEIGHT_RANGE:g} and {_WEIGHT_RANGE:g}; rescale the weights"
        )
    return weight if weight.min() >= _NEGLIGIBLE_WEIGHT else weight * (weight >= _NEGLIGIBLE_WEIGHT)


def as_relative_weights(sample_weight: ArrayLike | None, n: int) -> Floats | None:
    """Return ``n`` finite, non-negative weights, not all zero, as contiguous doubles."""
    if sample_weight is None:
        return None
    weight = np.ascontiguousarray(as_vector("sample_weight", sample_weight, n), dtype=np.float64)
    if not (weight.min() >= 0 and weight.max() < math.inf):
        raise ValueError("sample_weight must be finite and not negative")
    if not weight.any():
        raise ValueError("sample_weight is zero for all rows: at least one must be non-zero")
    return weight


def as_order(output: ArrayLike, n: int) -> Indices:
    """Return ``output`` as a permutation of the ``n`` row indices."""
    order = as_vector("output", output, n)
    if order.dtype.kind in "iu" and order.min() >= 0 and order.max() < n:
        order = order.astype(np.intp, copy=False)
        if np.bincount(order, minlength=n).all():
            return order
    raise ValueError("output must list every row index once, best first")
