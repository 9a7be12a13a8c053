"""The rows of a linear model: a matrix of numbers, in memory or on Dask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from structperf._lazy import is_collection
from structperf._typing import Floats, Matrix
from structperf.model.schema import Field, Schema
from structperf.model.terms import Linear

if TYPE_CHECKING:
    from structperf.distributed.training import CodedColumn, Matrices

# Anything else is converted to the first of each, so these are never copied.
X_FORMATS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


def read_matrix(X: Matrix) -> tuple[Schema, Matrix]:
    """Return the schema of training rows, and their numbers. An identifier's are all 0."""
    if not nw.dependencies.is_into_dataframe(X) or 0 in X.shape:
        X = _checked(X)
        return Schema.numeric(X.shape[1]), X
    found = Schema.infer(X)
    for field in found.fields:
        if field.kind == "date" or any(isinstance(name, str) for name in field.categories):
            _checked(X[[field.name]] if found.named else X)  # which says that it is no number
    fields = [Field(field.name) if field.is_coded else field for field in found.fields]
    schema = Schema(fields, found.named)
    ignored = [field.kind == "ignored" for field in fields]
    if not any(ignored):
        return schema, _checked(X)
    numbers = schema.read(X, check=False).matrix()
    numbers[:, ignored] = 0
    return schema, _checked(numbers)


def read_chunk(X: Matrix, schema: Schema | None) -> tuple[Schema, Matrix]:
    """Return a chunk of a stream in a format whose rows can be sliced, and the stream's schema."""
    if is_collection(X):
        raise ValueError("partial_fit takes chunks in memory; pass a Dask collection to fit")
    if schema is None:
        X, names = _checked(X), _names(X)
        schema = Schema.numeric(X.shape[1], names)
    elif not nw.dependencies.is_into_dataframe(X):
        schema.read(X := _checked(X), used=(), check=False)
    else:
        X = np.array(schema.read(X, check=False).matrix())
        X[:, [field.kind == "ignored" for field in schema.fields]] = 0
        X = _checked(X)
    return schema, sparse.csr_array(X) if sparse.issparse(X) else X


def read_collections(
    estimator: Any, X: Any, y: Any, **other: Any
) -> tuple[Schema, Matrices, CodedColumn, list[CodedColumn | None]]:
    """Do what :func:`read_matrix` does for a Dask X; ``other`` are more columns."""
    from structperf.distributed.training import read_rows

    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    rows, (labels, *extra) = read_rows(X, _checked, y=y, **other)
    assert labels is not None
    return Schema.numeric(rows.n_columns, _names(X)), rows, labels, extra


def block(schema: Schema, coef: Floats) -> list[Linear]:
    """Return the one term of a linear model of all the schema's columns."""
    coef = np.array(coef, dtype=np.float64, ndmin=2)
    if isinstance(schema.fields, tuple):
        coef[:, [field.kind == "ignored" for field in schema.fields]] = 0
    return [Linear(np.arange(len(schema)), coef)]


def _checked(X: Matrix) -> Matrix:
    return check_array(X, input_name="X", **X_FORMATS)


def _names(X: Matrix) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
