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

_COLUMNS = "y", "sample_weight", "amount", "cost", "groups", "time", "qid", "sensitive_features"


def persisted(X: Matrix, *columns: Any, **named: Any) -> tuple[Any, ...]:
    """Return X, then the columns. A Dask X is left on the workers, and its columns are fetched.

    Columns without a name are those of a classifier's ``fit``: y, weight, amount and so on.
    """
    if not is_collection(X):
        return X, *columns, *named.values()
    from structperf.distributed.training import read_raw_rows

    rows, fetched = read_raw_rows(X, **dict(zip(_COLUMNS, columns, strict=False)), **named)
    return rows, *fetched


def in_whole_queries(X: Any, target: Target) -> tuple[Any, Target]:
    """Return what :func:`persisted` gave with no query split among workers, and its target."""
    if not _is_persisted(X) or target.queries is None:
        return X, target
    from structperf.distributed.training import with_whole_queries

    X, order = with_whole_queries(X, target.queries.codes)
    return X, target if isinstance(order, slice) else target.take(order)


def _is_persisted(X: Any) -> bool:
    return type(X).__module__ == "structperf.distributed.training"


def read_table(estimator: Any, X: Any, target: Target) -> TrainingTable:
    """Return the rows that :func:`persisted` gave, read by the schema that describes them."""

    def read(rows: Matrix, weight: Floats | None) -> Columns:
        given = estimator.categorical_features, estimator.special_values
        schema = Schema.infer(rows, categorical=given[0], special_values=given[1], weight=weight)
        return schema.read(rows, check=False)

    if _is_persisted(X):
        from structperf.distributed.lazy_table import sampled_table

        table = sampled_table(X, target, read)
    else:
        if len(getattr(X, "shape", ())) == 2:
            check_consistent_length(X, target.y)
        table = TrainingTable(read(X, target.weight))
        check_consistent_length(range(table.columns.n_rows), target.y)
    warn_of_columns(table.columns, target.time is not None)
    return table
