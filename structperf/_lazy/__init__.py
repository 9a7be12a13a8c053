"""Columns that may be Dask collections. Only the submodules import Dask."""

from __future__ import annotations

from typing import Any

__all__ = ["gathered", "is_collection", "tallied"]


def is_collection(value: object) -> bool:
    """Say whether this is a Dask array, data frame or series."""
    return type(value).__module__.partition(".")[0] == "dask" and hasattr(value, "to_delayed")


def gathered(*columns: Any) -> tuple[Any, ...]:
    """Return the columns, with the Dask collections among them computed in one pass."""
    if not any(map(is_collection, columns)):
        return columns
    from structperf._lazy.parts import gather

    return gather(columns)


def tallied(y_true: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return true labels, predicted labels and weights that have the same confusion matrix.

    Dask columns that are partitioned alike are counted on the workers, and come back as a few
    weighted rows. Anything else comes back as it is.
    """
    columns = [y_true, y] if sample_weight is None else [y_true, y, sample_weight]
    if not all(map(is_collection, columns)):
        return y_true, y, sample_weight
    from structperf._lazy.tally import tally

    return tally(columns) or (y_true, y, sample_weight)
