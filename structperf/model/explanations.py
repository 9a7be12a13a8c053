"""A model's scores taken apart into what each column, or pair of columns, adds."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.rules import is_sparse
from structperf.model.expressions import Batch
from structperf.model.model import Model

_VALUES_AT_ONCE = 1 << 21  # 16 MB of contributions, however many rows there are


class Contributions:
    """What each term adds to the scores of some rows. Terms of one name count as one.

    Attributes
    ----------
    names : list of str
    """

    def __init__(self, model: Model, X: Matrix) -> None:
        self.model, self.batch = model, X if isinstance(X, Batch) else model.batch(X)
        self._places, names = pd.factorize(np.array(_part_names(model), dtype=object))
        self.names: list[str] = list(names)

    def to(self, outputs: Indices | int) -> Iterator[tuple[slice, Matrix]]:
        """Yield runs of rows, with rows × names of what is added to an output of each row.

        The contributions of sparse rows are sparse.
        """
        step = max(1, _VALUES_AT_ONCE // max(self._width, 1))
        for rows, batch in self.model.batches(self.batch, step):
            chosen = np.full(batch.n_rows, outputs) if np.ndim(outputs) == 0 else outputs[rows]  # type: ignore[index]
            parts = [term.parts(batch, chosen) for term in self.model.terms]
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
    """Return the names of the ``n`` terms that most raise each row's score; "" where fewer do.

    The score is that of ``labels[towards]``. By default it is the positive class's, the predicted
    class's of K, or the strongest label's.
    """
    if not isinstance(n, Integral) or isinstance(n, bool) or n < 1:
        raise ValueError(f"n must be an int >= 1, got {n!r}")
    found = Contributions(model, X)
    outputs, signs = explained_outputs(model, found.batch, towards)
    places = [_largest(parts, signs[rows], n) for rows, parts in found.to(outputs)]
    return np.array([*found.names, ""], dtype=object)[np.concatenate(places)]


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


def _part_names(model: Model) -> list[str]:
    return [name for term in model.terms for name in term.part_names(model.schema.names)]


def _dense(parts: Matrix) -> Floats:
    return np.asarray(parts.toarray() if is_sparse(parts) else parts)


def _deviations(parts: Matrix, mean: Any) -> Any:
    if not is_sparse(parts):
        return np.abs(parts - mean).sum(axis=0)
    at = mean[parts.indices]
    stored = np.bincount(parts.indices, np.abs(parts.data - at) - np.abs(at), mean.size)
    return stored + parts.shape[0] * np.abs(mean)


def _largest(parts: Matrix, signs: Floats, n: int) -> Indices:
    """Return the columns of each row's ``n`` largest positive entries, else −1; ties go left."""
    found = np.full((parts.shape[0], n), -1)
    if not is_sparse(parts):
        push = parts * signs[:, None]
        best = np.argsort(-push, axis=1, kind="stable")[:, :n]
        found[:, : best.shape[1]] = np.where(np.take_along_axis(push, best, 1) > 0, best, -1)
        return found
    rows = np.arange(parts.shape[0]).repeat(np.diff(parts.indptr))
    push = parts.data * signs[rows]
    order = np.lexsort((parts.indices, -push, rows))
    rank = np.arange(rows.size) - parts.indptr[rows]
    kept = (rank < n) & (push[order] > 0)
    found[rows[kept], rank[kept]] = parts.indices[order[kept]]
    return found
