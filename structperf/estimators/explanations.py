"""A model's scores taken apart into terms: for the additive and the linear estimators."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from structperf._lazy import gathered
from structperf._typing import Array, Floats, Matrix

if TYPE_CHECKING:
    import pandas as pd

_VALUES_AT_ONCE = 1 << 21  # 16 MB of terms, however many rows there are


class ExplainMixin:
    """``explain``, ``reasons`` and ``term_importances`` for a model that is a sum of terms.

    As it stands it serves a linear model, whose terms are each feature times its coefficient.
    Another model overrides ``term_names_`` and ``_term_parts``.
    """

    coef_: Floats
    intercept_: Floats
    n_features_in_: int

    @property
    def term_names_(self) -> list[str]:
        """The terms' names, in the order of :meth:`explain`."""
        return self._column_names()

    def explain(self, X: Matrix, **metadata: Any) -> pd.DataFrame:
        """Return a frame with a column for each term, and "intercept". Rows sum to the score.

        The score is ``decision_function``, or a ranker's ``predict``. With K classes or labels,
        ``explain(X)[c]`` is that frame for class c. With ``amount=``, one more column,
        "(amount)", holds what the money adds to the score.
        """
        import pandas as pd

        check_is_fitted(self)
        parts = np.concatenate(list(self._term_parts(X)))
        index = X.index if isinstance(X, pd.DataFrame) else None
        names = [f"{n} (column)" if n == "intercept" else n for n in self.term_names_]
        frames = [
            pd.DataFrame(parts[..., k], index, names).assign(intercept=intercept)
            for k, intercept in enumerate(self.intercept_)
        ]
        if len(frames) > 1:
            return pd.concat(frames, axis=1, keys=self._outputs())
        if metadata or getattr(self, "prediction_metadata_", None):
            scores = self.decision_function(X, **metadata)  # type: ignore[attr-defined]
            frames[0]["(amount)"] = scores - frames[0].sum(axis=1)
        return frames[0]

    def reasons(self, X: Matrix, n: int = 3, *, towards: Any = None) -> Array:
        """Return the names of each row's ``n`` most adverse terms, the worst first.

        These are the terms that push the row furthest towards the positive class, or towards the
        class ``towards``. With K classes or labels the default is the row's highest. A model of
        fewer than ``n`` terms gives them all.
        """
        check_is_fitted(self)
        if not isinstance(n, Integral) or isinstance(n, bool) or n < 1:
            raise ValueError(f"n must be an int >= 1, got {n!r}")
        outputs = self._outputs()
        if towards is not None and towards not in outputs:
            raise ValueError(f"towards={towards!r} is not one of the classes {outputs}")
        names, found = np.array(self.term_names_, dtype=object), []
        for parts in self._term_parts(X):
            if parts.shape[2] == 1:
                wanted = getattr(self, "pos_label_", None) if towards is None else towards
                push = -parts[..., 0] if wanted in outputs[:1] else parts[..., 0]
            elif towards is not None:
                push = parts[..., outputs.index(towards)]
            else:
                highest = np.argmax(parts.sum(axis=1) + self.intercept_, axis=1)
                push = parts[np.arange(len(parts)), :, highest]
            found.append(names[np.argsort(-push, axis=1, kind="stable")[:, :n]])
        return np.concatenate(found)

    def term_importances(self, X: Matrix) -> pd.Series:
        """Return how far each term is from its mean on these rows, on average; largest first."""
        import pandas as pd

        check_is_fitted(self)
        totals = [(len(parts), parts.sum(axis=0)) for parts in self._term_parts(X)]
        n_rows = sum(count for count, _ in totals)
        mean = sum(total for _, total in totals) / n_rows
        size = sum(np.abs(parts - mean).sum(axis=0).mean(axis=1) for parts in self._term_parts(X))
        return pd.Series(size / n_rows, self.term_names_).sort_values(
            ascending=False, kind="stable"
        )

    def _term_parts(self, X: Matrix) -> Iterator[Floats]:
        """Check X, and yield its terms for each run of rows: rows × terms × outputs."""
        X = validate_data(self, *gathered(X), reset=False, accept_sparse="csr")
        for rows in self._runs(X.shape[0]):
            values = X[rows].toarray() if sparse.issparse(X) else X[rows]
            yield values[:, :, None] * self.coef_.T

    def _runs(self, n_rows: int) -> Iterator[slice]:
        step = max(1, _VALUES_AT_ONCE // max(1, len(self.term_names_) * self.intercept_.size))
        return (slice(start, start + step) for start in range(0, n_rows, step))

    def _column_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)

    def _outputs(self) -> list[Any]:
        """Return the classes or labels; none for a ranker."""
        return list(np.asarray(getattr(self, "classes_", [])).tolist())
