"""Lazy scores of a Dask X."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from structperf._lazy.parts import feature_parts
from structperf._typing import Array, Floats, Matrix


def lazy_scores(X: Any, scorer: Callable[[Matrix], Floats], shape: tuple[int, ...] = ()) -> Any:
    """Return a Dask array of the rows' scores, each of that ``shape``, chunked as X's rows are."""
    parts = feature_parts(X)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [math.nan] * len(parts)
    chunks = [
        da.from_delayed(dask.delayed(_scores)(part, scorer, shape), (size, *shape), np.float64)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return da.concatenate(chunks)


def lazy_lookup(values: Array, places: Any) -> Any:
    """Return ``values[places]`` for a Dask array of places."""
    return places.map_blocks(values.take, meta=values[:0])


def _scores(part: Matrix, scorer: Callable[[Matrix], Floats], shape: tuple[int, ...]) -> Floats:
    return scorer(part) if part.shape[0] else np.empty((0, *shape))
