"""The rows of an additive model or a card: a raw table, in memory or on Dask."""

from __future__ import annotations

from typing import Any

from sklearn.utils.validation import check_consistent_length

from structperf._lazy import is_collection
from structperf._typing import Floats, Matrix
from structperf.distributed.table import TrainingTable
from structperf.losses.target import Target
from structperf.model.advice import warn_of_columns
from structperf.model.columns import Columns
from structperf.model.schema import Schema


def persisted(X: Matrix, **columns: Any) -> tuple[Any, ...]:
    """Return X, then the columns. A Dask X is left on the workers, and its columns are fetched."""
    if not is_collection(X):
        return X, *columns.values()
    from structperf.distributed.training import read_raw_rows

    rows, fetched = read_raw_rows(X, **columns)
    return rows, *fetched


def read_table(estimator: Any, X: Any, target: Target) -> TrainingTable:
    """Return the rows that :func:`persisted` gave, read by the schema that describes them."""

    def read(rows: Matrix, weight: Floats | None) -> Columns:
        given = estimator.categorical_features, getattr(estimator, "special_values", None)
        schema = Schema.infer(rows, categorical=given[0], special_values=given[1], weight=weight)
        return schema.read(rows, check=False)

    if hasattr(X, "matrices"):
        from structperf.distributed.lazy_table import sampled_table

        table = sampled_table(X, target, read)
    else:
        if len(getattr(X, "shape", ())) == 2:
            check_consistent_length(X, target.y)
        table = TrainingTable(read(X, target.weight))
        check_consistent_length(range(table.columns.n_rows), target.y)
    warn_of_columns(table.columns, target.time is not None)
    return table
