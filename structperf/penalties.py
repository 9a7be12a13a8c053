"""What a fit pays for its coefficients, and which values they may take."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from structperf._typing import Array, Bools, Floats
from structperf.losses.checks import check_number


@dataclass(frozen=True, eq=False)
class Penalty:
    """(1 − l1_ratio)·½‖w − centre‖² + l1_ratio·‖w‖₁, over the w that are allowed.

    Attributes
    ----------
    l1_ratio : float
    signs : ndarray, optional
        For each column, 1 if its coefficient may not be negative, −1 if not positive, else 0.
    max_features : int, optional
        The most coefficients that may differ from 0. It is met by choosing ``used``.
    used : ndarray of bool, optional
        The columns whose coefficients may differ from 0.
    centre : ndarray, optional
        0 by default.
    n_columns : int, optional
        The entries of w from here on are intercepts, which are free. By default none is.
    """

    l1_ratio: float = 0.0
    signs: Array | None = None
    max_features: int | None = None
    used: Bools | None = None
    centre: Floats | None = None
    n_columns: int | None = None

    @property
    def is_smooth(self) -> bool:
        """Whether it is the ridge alone."""
        return not self.selects and self.signs is None

    @property
    def selects(self) -> bool:
        """Whether it leaves columns out."""
        return bool(self.l1_ratio) or self.max_features is not None or self.used is not None

    def replace(self, **changes: Any) -> Penalty:
        return dataclasses.replace(self, **changes)

    def around(self, start: Floats, n_columns: int) -> Penalty:
        """Return the ridge towards ``start``, which keeps its choice of columns and the signs."""
        used = start[:n_columns] != 0 if self.selects else None
        return Penalty(signs=self.signs, used=used, centre=start, n_columns=n_columns)

    def value(self, w: Floats) -> float:
        """Return the penalty of an allowed ``w``."""
        away = self._away(w)
        ridge = (1 - self.l1_ratio) * float(away @ away) / 2
        return ridge + (self.l1_ratio and self.l1_ratio * float(np.abs(w[: away.size]).sum()))

    def ridge_gradient(self, w: Floats) -> Floats:
        """Return the gradient of the squared part."""
        away = self._away(w)
        gradient = np.zeros(w.size)
        np.multiply(away, 1 - self.l1_ratio, out=gradient[: away.size])
        return gradient

    def slopes_at_zero(self, size: int) -> tuple[Floats, Floats]:
        """Return the rest's slopes left and right of 0; infinite where that side is not allowed."""
        left, right = np.zeros((2, size))
        left[: self.n_columns], right[: self.n_columns] = -self.l1_ratio, self.l1_ratio
        if self.signs is not None:
            left[np.flatnonzero(self.signs > 0)] = -np.inf
            right[np.flatnonzero(self.signs < 0)] = np.inf
        if self.used is not None:
            unused = np.flatnonzero(~self.used)
            left[unused], right[unused] = -np.inf, np.inf
        return left, right

    def prox(self, w: Floats, step: float) -> Floats:
        """Return the allowed v that minimises ½‖v − w‖² + step·value(v)."""
        origin = np.zeros(w.size)
        moved = w - step * self.ridge_gradient(origin)
        ends = [
            np.where(np.isinf(s), s, step * np.nan_to_num(s, posinf=0, neginf=0))
            for s in self.slopes_at_zero(w.size)
        ]
        moved -= np.clip(moved, *ends)
        moved[: self.n_columns] /= 1 + step * (1 - self.l1_ratio)
        return moved

    def project(self, w: Floats) -> Floats:
        """Return the nearest allowed vector."""
        return w if self.is_smooth else self.prox(w, 0.0)

    def _away(self, w: Floats) -> Floats:
        coef = w[: self.n_columns]
        return coef if self.centre is None else coef - self.centre[: self.n_columns]


RIDGE = Penalty()


def make_penalty(
    l1_ratio: Any, max_features: Any, monotonic_cst: Any, n_columns: int, names: Array | None
) -> Penalty:
    """Return the penalty that an estimator's parameters ask for, once they are checked."""
    ratio = check_number("l1_ratio", l1_ratio, 0, 1)
    if max_features is not None:
        if (
            not isinstance(max_features, Integral)
            or isinstance(max_features, bool)
            or max_features < 1
        ):
            raise ValueError(f"max_features must be None or an int >= 1, got {max_features!r}")
        max_features = int(max_features) if max_features < n_columns else None
    return Penalty(ratio, check_signs(monotonic_cst, n_columns, names), max_features)


def check_signs(monotonic_cst: Any, n_columns: int, names: Array | None) -> Array | None:
    """Return −1, 0 or 1 for each column, or None if all are 0."""
    if monotonic_cst is None:
        return None
    if isinstance(monotonic_cst, Mapping):
        if names is None:
            raise ValueError(
                "monotonic_cst is a dict by column name, but X has no feature names; pass a data "
                "frame, or give −1, 0 or 1 for each column"
            )
        if unknown := [name for name in monotonic_cst if name not in set(names)]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, which is not a column of X")
        monotonic_cst = [monotonic_cst.get(name, 0) for name in names]
    signs = np.asarray(monotonic_cst, dtype=object)
    if signs.shape != (n_columns,):
        raise ValueError(
            f"monotonic_cst must have one value for each of the {n_columns} features, "
            f"got shape {signs.shape}"
        )
    if wrong := [value for value in signs if value not in (-1, 0, 1)]:
        raise ValueError(f"monotonic_cst must hold only -1, 0 or 1, got {wrong[0]!r}")
    return signs.astype(np.int8) if signs.any() else None
