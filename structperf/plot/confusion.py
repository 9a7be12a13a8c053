"""The confusion matrix of any number of classes, or the table of each of several labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from structperf._typing import Floats, Matrix
from structperf.losses.indicators import label_counts
from structperf.losses.matrix import confusion_matrix
from structperf.losses.registry import get_measure
from structperf.losses.table import ratio
from structperf.metrics.response import predictions
from structperf.metrics.samples import check_sample
from structperf.plot import base

_CELLS = ("found", "missed", "false\nalarm", "rightly\nabsent")
# More numbers or names than this on a side cannot be read.
_MAX_NUMBERS, _MAX_NAMES = 20, 50
_MAX_NAME_LENGTH = 30


class ConfusionMatrixDisplay(base.Display):
    """How the rows of each true class were predicted.

    A cell's colour is its share of its true class, so a rare class shows as clearly as a common
    one. Labels get a row each, with the four cells of their own table. Build one with
    :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    matrix : ndarray of shape (K, K), or (L, 4) for labels
        The weight of the rows in each cell. For labels the columns are tp, fn, fp and tn.
    names : list
        The classes or labels.
    of_labels : bool
    image_, ax_, figure_
        What :meth:`plot` drew.
    """

    def __init__(self, *, matrix: Floats, names: Sequence[Any], of_labels: bool = False) -> None:
        if len(names) != len(matrix):
            raise ValueError(f"{len(names)} names were given for {len(matrix)} classes or labels")
        self.matrix, self.names, self.of_labels = matrix, list(names), of_labels

    @classmethod
    def from_predictions(
        cls,
        y_true: Matrix,
        y_pred: Matrix,
        *,
        classes: ArrayLike | None = None,
        names: Sequence[Any] | None = None,
        sample_weight: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot predicted classes, or indicators of labels.

        ``classes`` lists the classes in the order to draw them, by default sorted. ``names`` are
        shown in their place, or in that of the labels' numbers or column names.
        """
        of_labels = np.ndim(y_true) == 2 and np.shape(y_true)[1] > 1
        measure = get_measure("hamming" if of_labels else "cost_matrix")
        sample = check_sample(measure, y_true, y_pred, sample_weight=sample_weight, classes=classes)
        if sample.classes is None:
            tp, fp, fn, tn = label_counts(sample.truth, sample.output, sample.weight)
            matrix = np.column_stack([tp, fn, fp, tn])
            found: Any = getattr(y_true, "columns", range(tp.size))
        else:
            matrix = confusion_matrix(*sample[:3], len(sample.classes))
            found = sample.classes
        return cls(
            matrix=matrix, names=found if names is None else names, of_labels=of_labels
        ).plot(ax)

    @classmethod
    def from_estimator(cls, estimator: Any, X: Matrix, y: Matrix, **options: Any) -> Self:
        """Plot a fitted classifier; ``options`` are those of :meth:`from_predictions`.

        One that predicts from ``amount``, ``cost`` or ``sensitive_features`` needs them here too.
        """
        metadata = {key: options.pop(key, None) for key in ("amount", "cost", "sensitive_features")}
        return cls.from_predictions(y, predictions(estimator, X, **metadata), **options)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure large enough for the numbers."""
        is_new, ax = ax is None, self._start(ax)
        n_rows, n_columns = self.matrix.shape
        if is_new:
            self.figure_.set_size_inches(self.size())
        # A label's cells come in two pairs: the rows that carry it, and those that do not.
        parts = self.matrix.reshape(-1, 2 if self.of_labels else n_columns)
        shares = ratio(parts, parts.sum(axis=1, keepdims=True)).reshape(self.matrix.shape)
        self.image_ = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        ax.figure.colorbar(
            self.image_, ax=ax, format=PercentFormatter(1), label="Share of the true class"
        )
        if n_columns <= _MAX_NUMBERS and n_rows <= (_MAX_NAMES if self.of_labels else _MAX_NUMBERS):
            for (row, column), count in np.ndenumerate(self.matrix):
                text = f"{count:,.0f}" if count >= 100 or count % 1 == 0 else f"{count:.3g}"
                color = "white" if shares[row, column] > 0.55 else "0.15" if count else "0.7"
                ax.text(column, row, text, color=color, ha="center", va="center", size="small")
        shown = np.arange(0, n_rows, -(-n_rows // _MAX_NAMES))
        names = [base.plain(_shortened(self.names[row])) for row in shown]
        ax.set_yticks(shown, names)
        if self.of_labels:
            ax.set_xticks(range(4), _CELLS)
        elif sum(map(len, names)) > 40:
            ax.set_xticks(shown, names, rotation=45, ha="right", rotation_mode="anchor")
        else:
            ax.set_xticks(shown, names)
        ax.set(xlabel="Predicted", ylabel="Label" if self.of_labels else "True class")
        ax.grid(visible=False)
        return self

    def size(self) -> tuple[float, float]:
        """Return the width and height, in inches, at which the plot can be read."""
        height = float(np.clip(2 + 0.4 * len(self.matrix), 4.4, 10))
        return 7.0 if self.of_labels else height + 1.6, height


def _shortened(name: Any) -> str:
    text = str(name)
    return text if len(text) <= _MAX_NAME_LENGTH else f"{text[: _MAX_NAME_LENGTH - 1]}…"
