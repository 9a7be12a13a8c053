"""Turn labels, scores, weights and query ids, as users hold them, into what a measure reads."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.losses import checks
from structperf.losses.base import Measure

# From here on, neighbouring integers can round to the same double.
_EXACT = 2**53
_NUMBER = (Real, Decimal, np.bool_)


def as_column(name: str, values: ArrayLike, n: int | None = None) -> Array:
    """Return a list, array, series or single column as a vector with no missing value."""
    array = np.asarray(values)
    if isinstance(values, list | tuple) and _coerced(array):
        array = np.asarray(values, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        got = f"shape {array.shape}" if array.ndim else f"a {type(values).__name__}"
        hint = "; pass the positive class's column" if array.shape[1:] == (2,) else ""
        raise ValueError(f"{name} must be one-dimensional, one value a row, got {got}{hint}")
    if n is not None and array.size != n:
        raise ValueError(f"{name} has {array.size} values for {n} rows: unequal lengths")
    if array.size == 0:
        raise ValueError(f"{name} is empty: there are no rows")
    if array.dtype.kind == "T":
        array = array.astype(object)
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if isinstance(values, np.ma.MaskedArray):
        _refuse_missing(name, np.ma.getmaskarray(values).ravel())
    if array.dtype.kind not in "biuSU":
        _refuse_missing(name, pd.isna(array))
    return array


def as_numbers(name: str, values: ArrayLike, n: int | None = None) -> Array:
    """Return a vector of real numbers without NaN, in the precision that they came in."""
    array = as_column(name, values, n)
    if not _is_numeric(array):
        raise ValueError(f"{name} must hold real numbers, got {_listed(array)}")
    return array


def as_order_scores(values: ArrayLike, n: int, name: str = "y") -> Floats:
    """Return contiguous doubles with exactly the order and the ties of ``values``.

    Numbers that doubles cannot tell apart, such as time stamps in nanoseconds, become ranks.
    """
    array = as_numbers(name, values, n)
    if array.dtype.kind in "iu":
        exact = int(array.min()) >= -_EXACT and int(array.max()) <= _EXACT
    else:
        exact = array.dtype != object and array.dtype.itemsize <= 8
    if not exact:
        if array.dtype == object:  # Python compares its own numbers exactly; NumPy's it does not
            array = np.array([_plain(value) for value in array], dtype=object)
        array = np.unique(array, return_inverse=True)[1]
    return np.ascontiguousarray(array, dtype=np.float64)


def as_probabilities(values: ArrayLike, n: int, name: str = "y") -> Floats:
    """Return contiguous doubles in [0, 1]."""
    array = np.ascontiguousarray(as_numbers(name, values, n), dtype=np.float64)
    if array.min() < 0 or array.max() > 1:
        raise ValueError(
            f"{name} must hold probabilities in [0, 1], got {array.min():g} to {array.max():g}"
        )
    return array


def as_weights(sample_weight: ArrayLike | None, n: int) -> Floats | None:
    """Return ``n`` finite, non-negative weights, not all zero, as contiguous doubles."""
    if sample_weight is None:
        return None
    weight = as_numbers("sample_weight", sample_weight, n).astype(np.float64, copy=False)
    return checks.as_weights(weight, n)


def query_codes(qid: ArrayLike, n: int, name: str = "qid") -> Indices:
    """Number the distinct ids 0, 1, ... in order of first appearance. O(n), with no sort."""
    return pd.factorize(as_column(name, qid, n))[0].astype(np.intp, copy=False)


def positive_mask(y_true: ArrayLike, pos_label: Any = None) -> Bools:
    """Return which rows are positive. One class is fine; more than two are refused.

    {0, 1}, {−1, 1} and booleans need no ``pos_label``; any other pair does. O(n), with no sort.
    """
    labels = as_column("y_true", y_true)
    classes, is_first = _true_classes(labels)
    return _select(classes, is_first, _positive_class(classes, pos_label))


def label_masks(y_true: ArrayLike, y: ArrayLike, pos_label: Any = None) -> tuple[Bools, Bools]:
    """Return which rows are positive and which are predicted so; both use one pair of labels."""
    labels = as_column("y_true", y_true)
    predicted = as_column("y", y, labels.size)
    classes, is_first = _true_classes(labels)
    found = _two_classes(predicted)
    if found is None or any(isinstance(c, float) and c % 1 and c not in classes for c in found[0]):
        raise ValueError(
            f"y must hold predicted labels, but holds {_listed(predicted)}; "
            "apply a threshold to scores or probabilities first"
        )
    # A comparison such as `scores > 0` is a natural prediction for the labels -1 and 1 too.
    is_flag = predicted.dtype == bool and -1 in classes and pos_label in (None, 1)
    extra = [] if is_flag else [c for c in found[0] if c not in classes]
    if len(classes + extra) > 2 or len({isinstance(c, str) for c in classes}) < len(
        {isinstance(c, str) for c in classes + extra}
    ):
        raise ValueError(f"y holds predicted labels {extra} that y_true, with {classes}, does not")
    positive = _positive_class(classes + extra, pos_label)
    return _select(classes, is_first, positive), _select(*found, positive)


def relevance(y_true: ArrayLike, pos_label: Any = None) -> Floats:
    """Return relevance grades; two classes, named by ``pos_label`` or −1 and 1, give 0 and 1.

    Ordered categories of text are graded from 0.
    """
    labels = as_column("y_true", y_true)
    if pos_label is None and not _is_numeric(labels) and (order := category_order(y_true)):
        return pd.Index(order).get_indexer(labels).astype(np.float64)
    if pos_label is not None or not _is_numeric(labels):
        return positive_mask(labels, pos_label).astype(np.float64)
    return checks.as_grades(labels.astype(np.float64, copy=False)).astype(np.float64, copy=False)


def holds_grades(labels: Array) -> bool:
    """Say whether labels are grades: three or more numbers, or 0 and a number above it."""
    if not _is_numeric(labels):
        return False
    found = _two_classes(labels)
    return found is None or min(found[0]) == 0


def is_multiclass(labels: Array) -> bool:
    """Say whether a checked column holds more than two values."""
    return _two_classes(labels) is None


def is_table(values: Any) -> bool:
    """Say whether there are several columns, as in an indicator of labels."""
    if isinstance(values, list | tuple):
        return len(values) > 0 and np.ndim(values[0]) == 1 and len(values[0]) > 1
    shape: tuple[int, ...] = getattr(values, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def category_order(values: Any) -> list[Any] | None:
    """Return the categories of an ordered column of pandas, Polars or Arrow, from the lowest."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if getattr(getattr(values, "type", None), "ordered", False):
        values = values.to_pandas()
    dtype: Any = getattr(values, "dtype", None)
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return list(map(_plain, dtype.categories.to_list())) if is_ordered else None


def class_order(measure: Measure, *columns: Any) -> list[Any] | None:
    """Return the order that the columns give their classes, if they do and the measure reads it."""
    if not (getattr(measure, "ordered", False) or getattr(measure, "n_classes", None)):
        return None
    orders = [order for order in map(category_order, columns) if order is not None]
    longest = max(orders, key=len, default=[])
    if any([value for value in longest if value in order] != order for order in orders):
        raise ValueError(f"the columns order their classes differently: {orders}")
    return longest or None


def names_of(table: Any) -> tuple[str, ...] | None:
    """Return the names of a frame's columns; None if they are only numbered from 0, or unnamed."""
    names = list(getattr(table, "column_names", getattr(table, "columns", ())))
    return None if names == list(range(len(names))) else tuple(map(str, names))


def column_places(table: Any, wanted: Sequence[Any], name: str = "y") -> Indices | None:
    """Return the column that a frame has for each class or label; None if none is named for one.

    Its names may share a prefix, as in ``probability_a`` and ``probability_b``.
    """
    if (names := names_of(table)) is None:
        return None
    keys = [_name_key(value) for value in wanted]
    found = [_name_key(column) for column in names]
    for start in range(min(map(len, names))):
        if len({column[:start] for column in names}) > 1:
            break
        stripped = [_name_key(column[start:]) for column in names]
        if set(keys) <= set(stripped) and len(set(stripped)) == len(stripped):
            return np.array([stripped.index(key) for key in keys], dtype=np.intp)
    if set(keys).isdisjoint(found):
        return None
    raise ValueError(
        f"the columns of {name} are matched by name, and must have each of "
        f"{[_plain(value) for value in wanted]} once, but are {list(names)}"
    )


def in_column_order(table: Any, wanted: Sequence[Any] | None, name: str = "y") -> Matrix:
    """Return a frame's columns for these classes or labels, or any other table as it is."""
    places = None if wanted is None else column_places(table, wanted, name)
    return table if places is None else np.asarray(table)[:, places]


def _name_key(value: Any) -> str:
    """Return a name as text, in which a whole number has no decimals."""
    text = str(_plain(value))
    return text.removesuffix(".0") if text.removesuffix(".0").lstrip("-").isdigit() else text


def as_table(name: str, values: Matrix, shape: tuple[int, ...] | None = None) -> Matrix:
    """Return an n × L table of real numbers without NaN. A sparse one stays sparse, as CSR."""
    if scipy.sparse.issparse(values):
        table = scipy.sparse.csr_array(values)
        if not table.has_canonical_format:
            table = table.copy()
            table.sum_duplicates()
    else:
        if isinstance(values, list | tuple) and len({np.shape(row) for row in values}) > 1:
            raise ValueError(f"{name} must be an n × L table, but its rows differ in length")
        table = np.asarray(values)
    if table.ndim != 2 or table.shape != (shape or table.shape):
        wanted = f"have the shape of y_true, {shape}" if shape else "be an n × L table"
        raise ValueError(f"{name} must {wanted}, got shape {table.shape}")
    if table.shape[0] == 0:
        raise ValueError(f"{name} is empty: there are no rows")
    cells = table.data if scipy.sparse.issparse(table) else table.ravel()
    if cells.dtype.kind not in "biu" and pd.isna(cells).any():
        raise ValueError(f"{name} contains NaN or a missing value")
    if not _is_numeric(cells):
        raise ValueError(f"{name} must hold real numbers, got {_listed(cells)}")
    return table.astype(np.float64) if table.dtype == object else table


def as_indicator(name: str, values: Matrix, shape: tuple[int, ...] | None = None) -> Matrix:
    """Return an n × L table of 0 and 1 as booleans. A sparse one stays sparse, as CSR."""
    table = as_table(name, values, shape)
    cells = table.data if scipy.sparse.issparse(table) else table.ravel()
    if cells.dtype != bool and not ((cells == 0) | (cells == 1)).all():
        hint = "" if shape is None else "; apply a threshold to scores or probabilities first"
        raise ValueError(f"{name} must be an indicator of 0 and 1, got {_listed(cells)}{hint}")
    return table.astype(bool, copy=False)


def class_codes(
    labels: Array, outputs: list[ArrayLike], classes: ArrayLike | None = None
) -> tuple[list[Any], list[Indices]]:
    """Return the classes, and the place among them of each true and each predicted label.

    By default the classes are those that occur in any column, sorted.
    """
    if any(map(is_table, outputs)):
        raise ValueError(
            "y must hold one predicted class a row, but has several columns; "
            "take the class of each row's highest score first"
        )
    columns = [labels, *(as_column("y", y, labels.size) for y in outputs)]
    codes, values = zip(*map(pd.factorize, columns), strict=True)
    found = [[_plain(value) for value in column] for column in values]
    for name, seen, column in zip(["y_true", *"y" * len(outputs)], found, values, strict=True):
        if classes is None and any(isinstance(c, float) and c % 1 for c in seen):
            raise ValueError(
                f"{name} must hold classes, but holds {_listed(column)}; round or threshold scores "
                "first, or list classes that are fractions in classes="
            )
    present = {value for seen in found for value in seen}
    if len({isinstance(value, str) for value in present}) > 1:
        raise ValueError(
            f"the classes mix text and numbers: y_true holds {_listed(values[0])}, "
            f"and y {_listed(values[-1])}"
        )
    order = sorted(present) if classes is None else list(map(_plain, as_column("classes", classes)))
    place = {value: code for code, value in enumerate(order)}
    if len(place) < len(order):
        raise ValueError("classes lists a class twice")
    if unknown := sorted(present - place.keys()):
        raise ValueError(f"the class {unknown[0]!r} is not among the classes {order}")
    places = [np.array([place[value] for value in seen], dtype=np.intp) for seen in found]
    return order, [lookup[column] for lookup, column in zip(places, codes, strict=True)]


def _two_classes(labels: Array) -> tuple[list[Any], Bools] | None:
    """Return the one or two values and where the first one is, or None if there are more."""
    is_first = labels == labels[:1]
    n_other = labels.size - np.count_nonzero(is_first)
    if n_other == 0:
        return [_plain(labels[0])], is_first
    row = int(is_first.argmin())
    if np.count_nonzero(labels == labels[row : row + 1]) != n_other:
        return None
    return [_plain(labels[0]), _plain(labels[row])], is_first


def _true_classes(labels: Array) -> tuple[list[Any], Bools]:
    found = _two_classes(labels)
    if found is None:
        raise ValueError(
            f"y_true must hold two classes, but has more: {_listed(labels)}; use a measure of K "
            "classes, such as f1_macro, or take one against the rest (y == label)"
        )
    return found


def _positive_class(classes: list[Any], pos_label: Any) -> Any:
    if pos_label is None:
        if any(all(c in pair for c in classes) for pair in ((0, 1), (-1, 1))):
            return 1
        raise ValueError(f"the labels {classes} do not say which class is positive; pass pos_label")
    if np.ndim(pos_label) != 0 or pd.isna(pos_label):
        raise ValueError(f"pos_label must be one label, got {pos_label!r}")
    pos_label = _plain(pos_label)
    # A fold may lack the positive class, but text is never the other class of a number.
    may_be_absent = len(classes) == 1 and isinstance(classes[0], str) == isinstance(pos_label, str)
    if pos_label not in classes and not may_be_absent:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels {classes}")
    return pos_label


def _select(classes: list[Any], is_first: Bools, positive: Any) -> Bools:
    if positive not in classes:
        return np.zeros(is_first.size, dtype=bool)
    return is_first if classes[0] == positive else ~is_first


def _coerced(array: Array) -> bool:
    """Say whether NumPy may have changed a list's items: NaN to "nan", a long int to a double."""
    kind = array.dtype.kind
    return kind in "SU" or (kind == "f" and bool((np.abs(array) >= np.float64(_EXACT)).any()))


def _is_numeric(array: Array) -> bool:
    if array.dtype == object:
        return all(issubclass(kind, _NUMBER) for kind in set(map(type, array)))
    return array.dtype.kind in "biuf"


def _refuse_missing(name: str, missing: Bools) -> None:
    if missing.any():
        raise ValueError(f"{name} contains NaN or a missing value, first at row {missing.argmax()}")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _listed(array: Array) -> str:
    values = pd.unique(array.astype(object))
    return ", ".join(repr(_plain(v)) for v in values[:4]) + (", ..." if values.size > 4 else "")
