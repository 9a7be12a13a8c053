"""A model's scores taken apart into what each column, or pair of columns, adds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.rules import is_sparse
from structperf.io.errors import quote
from structperf.model.card import is_card
from structperf.model.cells import ColumnIndex
from structperf.model.columns import Codes
from structperf.model.expressions import Batch, Value
from structperf.model.model import Model
from structperf.model.revision import StatedTerm
from structperf.model.terms import Term, source_name

MAX_REASONS, MISSING_VALUE = 1000, "missing"
_VALUES_AT_ONCE = 1 << 21  # 16 MB of contributions, however many rows there are


class Contributions:
    """What each term adds to the scores of some rows. Terms of one name count as one.

    With ``by_column``, the table of a pair counts half for each of its columns.

    Attributes
    ----------
    names : list of str
    """

    def __init__(self, model: Model, X: Matrix, by_column: bool = False) -> None:
        self.model, self.batch = model, X if isinstance(X, Batch) else model.batch(X)
        self._shares = [
            len(t.axes) if by_column and isinstance(t, Term) else 1 for t in model.terms
        ]
        self._places, names = pd.factorize(np.array(_part_names(model, by_column), dtype=object))
        self.names: list[str] = list(names)

    def to(self, outputs: Indices | int) -> Iterator[tuple[slice, Matrix]]:
        """Yield runs of rows, with rows × names of what is added to an output of each row.

        The contributions of sparse rows are sparse.
        """
        step = max(1, _VALUES_AT_ONCE // max(self._width, 1))
        for rows, batch in self.model.batches(self.batch, step):
            chosen = np.full(batch.n_rows, outputs) if np.ndim(outputs) == 0 else outputs[rows]  # type: ignore[index]
            parts = [term.parts(batch, chosen) for term in self.model.terms]
            shared = zip(parts, self._shares, strict=True)
            parts = [part if n == 1 else np.tile(part / n, n) for part, n in shared]
            yield rows, self._by_name(parts or [np.empty((batch.n_rows, 0))])

    def table(self, output: int) -> Floats:
        """Return all rows' contributions to one output."""
        return np.concatenate([_dense(parts) for _, parts in self.to(output)])

    @property
    def _width(self) -> int:
        return 256 if self.batch.columns is None else min(self._places.size, 1 << 12)

    def _by_name(self, parts: list[Matrix]) -> Matrix:
        if any(map(is_sparse, parts)):
            from scipy import sparse

            joined = sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
            entries = joined.data, self._places[joined.indices], joined.indptr
            merged = sparse.csr_array(entries, (joined.shape[0], len(self.names)))
            merged.sum_duplicates()
            return merged
        joined = np.hstack(parts)
        if len(self.names) == self._places.size:
            return joined
        merged = np.zeros((len(self.names), len(joined)))
        for place, part in zip(self._places, joined.T, strict=True):
            merged[place] += part
        return merged.T


def term_names(model: Model) -> list[str]:
    """Return the terms' names: a column's, "a & b" for a pair, or a formula."""
    return list(dict.fromkeys(_part_names(model)))


def explain(model: Model, X: Matrix, **keywords: Any) -> list[pd.DataFrame]:
    """Return for each output a frame with a column for each term, and "intercept".

    Where the rule moves the scores, one more column holds by how much, so that rows sum to the
    margin: "(amount)" if it reads money, else "(rule)".
    """
    found = Contributions(model, X)
    index = X.index if isinstance(X, pd.DataFrame) else None
    names = [f"{name} (column)" if name == "intercept" else name for name in found.names]
    frames = [
        pd.DataFrame(found.table(k), index, names).assign(intercept=intercept)
        for k, intercept in enumerate(model.intercept)
    ]
    scores = model.scores(found.batch)
    margins = model.margins(scores, **keywords).reshape(len(scores), -1)
    if margins.shape == scores.shape and not np.array_equal(margins, scores):
        name = "(amount)" if "amount" in model.needs else "(rule)"
        frames = [f.assign(**{name: m}) for f, m in zip(frames, (margins - scores).T, strict=True)]
    return frames


def reasons(model: Model, X: Matrix, n: int = 3, towards: int | None = None) -> Array:
    """Return the names of the ``n`` columns that most raise each row's score; "" where fewer do.

    The score is that of ``labels[towards]``. By default it is the positive class's, the predicted
    class's of K, or the strongest label's. A formula such as "debt / income" counts as a column.
    """
    found, places, _ = _strongest(model, X, n, towards)
    return np.array([*found.names, ""], dtype=object)[places]


def reason_table(
    model: Model,
    X: Matrix,
    n: int = 3,
    towards: int | None = None,
    wording: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Return :func:`reasons` as ``reason_1``, ``value_1``, ``points_1``, ``reason_2`` and so on.

    The value is the row's own, as text, or "missing". The points are what the column counts against
    the row; on a card, beyond its best line. ``wording`` replaces columns' names. Where there is no
    reason, all three are empty.
    """
    found, places, points = _strongest(model, X, n, towards)
    values, sources = np.full(places.shape, "", dtype=object), reason_values(model)
    rows, ranks = np.nonzero(places >= 0)
    for place, cells in pd.Series(rows).groupby(places[rows, ranks]).indices.items():
        if (source := sources.get(found.names[place])) is not None:
            values[rows[cells], ranks[cells]] = _as_text(found.batch, source, rows[cells])
    names = np.array([*worded(model, wording), ""], dtype=object)[places]
    parts = {"reason": names, "value": values, "points": np.where(places < 0, np.nan, points)}
    columns = {f"{k}_{at + 1}": part[:, at] for at in range(n) for k, part in parts.items()}
    return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)


def worded(model: Model, wording: Mapping[str, str] | None = None) -> list[str]:
    """Return each possible reason's name, or the user's wording of it. Ties go to the first."""
    names = list(dict.fromkeys(_part_names(model, by_column=True)))
    if wording:
        index, columns = ColumnIndex(names), ColumnIndex(model.schema.names)
        for name, text in wording.items():
            if index.matches(name):
                names[index.find(name)] = text
            elif not columns.matches(name):  # one list of wordings may serve several models
                raise ValueError(f"there is a wording for {quote(name)}, but no such column")
    return names


def reason_values(model: Model) -> dict[str, int | Value]:
    """Return, by the name of a reason, its column's place or the formula that gives its value."""
    names = model.schema.names
    axes = (axis for term in model.terms if isinstance(term, Term) for axis in term.axes)
    formulas: dict[str, int | Value] = {source_name(a.value, names): a.value for a in axes}
    return formulas | {names[place]: place for place in model.used.tolist()}


def reason_terms(model: Model) -> tuple[Any, ...]:
    """Return the terms, with those that a person stated centred as fitted ones are."""
    return tuple(term.centred() if isinstance(term, StatedTerm) else term for term in model.terms)


def reason_baseline(model: Model, term: Any, sign: float = 1.0) -> float:
    """Return what a term's points are counted from: on a card its best line, and else 0."""
    return float(sign * np.min(sign * term.values)) if is_card(model) else 0.0


def check_n_reasons(n: int) -> None:
    if not isinstance(n, Integral) or isinstance(n, bool) or not 1 <= n <= MAX_REASONS:
        raise ValueError(f"n must be an int from 1 to {MAX_REASONS}, got {n!r}")


def _strongest(
    model: Model, X: Matrix, n: int, towards: int | None
) -> tuple[Contributions, Indices, Floats]:
    check_n_reasons(n)
    found = Contributions(replace(model, terms=reason_terms(model)), X, by_column=True)
    outputs, signs = explained_outputs(model, found.batch, towards)
    best = np.zeros(len(found.names) * is_card(model))
    for term in model.terms if best.size else ():
        (name,) = term.part_names(model.schema.names)
        best[found.names.index(name)] += reason_baseline(model, term, signs[0])
    runs = [_largest(p - best if best.size else p, signs[rows], n) for rows, p in found.to(outputs)]
    places, points = map(np.concatenate, zip(*runs, strict=True))
    return found, places, points


def _as_text(batch: Batch, source: int | Value, rows: Indices) -> Array | str:
    """Return some rows' values of a column or a formula."""
    if batch.columns is None:
        return ""
    kind = batch.columns.schema.fields[source].kind if isinstance(source, int) else "formula"
    column = (batch.columns[source] if isinstance(source, int) else batch(source))[rows]
    if isinstance(column, Codes):
        return np.array([*map(str, column.distinct), MISSING_VALUE], dtype=object)[column.codes]
    codes, numbers = pd.factorize(column)
    if kind == "date":
        times = np.datetime_as_string(np.floor(numbers).astype("datetime64[s]")).tolist()
        texts = [time.removesuffix("T00:00:00").replace("T", " ") for time in times]
    elif kind == "flag":
        texts = [str(bool(number)).lower() for number in numbers]
    else:
        texts = [f"{x + 0.0:.{4 if kind == 'formula' else 15}g}" for x in numbers.tolist()]
    return np.array([*texts, MISSING_VALUE], dtype=object)[codes]


def explained_outputs(model: Model, batch: Batch, towards: int | None) -> tuple[Indices, Floats]:
    """Return the output that each row's reasons are about, and −1 where they must lower it."""
    if towards is not None or model.task in ("binary", "ranking"):
        wanted = np.full(batch.n_rows, 1 if towards is None else towards)
    elif model.task == "classes":
        wanted = model.decisions(model.scores(batch))
    else:
        wanted = model.margins(model.scores(batch)).argmax(axis=1)
    if model.intercept.size > 1 or model.task == "labels":
        return wanted, np.ones(wanted.size)
    # One score orders the classes, so it speaks for a class in the lower half by being low.
    n_classes = 2 if model.labels is None else model.labels.size
    return np.zeros_like(wanted), np.where(2 * wanted >= n_classes - 1, 1.0, -1.0)


def term_importances(model: Model, X: Matrix) -> pd.Series:
    """Return each term's mean absolute deviation on these rows, largest first."""
    found, size = Contributions(model, X), 0.0
    for k in range(model.intercept.size):
        mean = sum(np.ravel(parts.sum(axis=0)) for _, parts in found.to(k)) / found.batch.n_rows
        size += sum(_deviations(parts, mean) for _, parts in found.to(k))
    size /= found.batch.n_rows * model.intercept.size
    return pd.Series(size, found.names).sort_values(ascending=False, kind="stable")


def _part_names(model: Model, by_column: bool = False) -> list[str]:
    columns, names = model.schema.names, []
    for term in model.terms:
        if by_column and isinstance(term, Term) and len(term.axes) > 1:
            names += [source_name(axis.value, columns) for axis in term.axes]
        else:
            names += term.part_names(columns)
    return names


def _dense(parts: Matrix) -> Floats:
    return np.asarray(parts.toarray() if is_sparse(parts) else parts)


def _deviations(parts: Matrix, mean: Any) -> Any:
    if not is_sparse(parts):
        return np.abs(parts - mean).sum(axis=0)
    at = mean[parts.indices]
    stored = np.bincount(parts.indices, np.abs(parts.data - at) - np.abs(at), mean.size)
    return stored + parts.shape[0] * np.abs(mean)


def _largest(parts: Matrix, signs: Floats, n: int) -> tuple[Indices, Floats]:
    """Return the columns of each row's ``n`` largest positive entries, else −1, and the entries.

    Ties go left.
    """
    found, sizes = np.full((parts.shape[0], n), -1), np.zeros((parts.shape[0], n))
    if not is_sparse(parts):
        push = parts * signs[:, None]
        best = np.argsort(-push, axis=1, kind="stable")[:, :n]
        sizes[:, : best.shape[1]] = largest = np.take_along_axis(push, best, 1)
        found[:, : best.shape[1]] = np.where(largest > 0, best, -1)
        return found, sizes
    rows = np.arange(parts.shape[0]).repeat(np.diff(parts.indptr))
    push = parts.data * signs[rows]
    order = np.lexsort((parts.indices, -push, rows))
    rank = np.arange(rows.size) - parts.indptr[rows]
    kept = (rank < n) & (push[order] > 0)
    found[rows[kept], rank[kept]] = parts.indices[order[kept]]
    sizes[rows[kept], rank[kept]] = push[order[kept]]
    return found, sizes
