"""The working set of a cutting-plane solver, and its dual."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats, Indices
from structperf.solvers.problem import Cut
from structperf.solvers.slopes import Slopes

_MEMORY = 1 << 28  # bytes for the slopes, unless that is fewer than _MIN_CUTS
_MIN_CUTS, _MAX_CUTS = 16, 2048
_IDLE_ROUNDS = 50


class Bundle:
    """Cuts in reusable slots, with their Gram matrix and their dual weights α on the simplex.

    The model of J is ½‖w‖² + scale·max(offset + slope·w). Its dual maximises
    scale·(offset·α − ½αᵀ·gram·α), where gram = scale·slopes·slopesᵀ. Memory is bounded: cuts left
    unused are dropped, and a full bundle merges its least used cuts into their weighted mean.
    A free slot has the offset −inf.
    """

    def __init__(self, n_features: int, scale: float, cuts: list[Cut]) -> None:
        self.scale = scale
        self.limit = int(np.clip(_MEMORY // (8 * n_features), _MIN_CUTS, _MAX_CUTS))
        # The first cut is R ≥ 0.
        self.slopes, self.gram = Slopes(n_features), np.zeros((1, 1))
        self.offset, self.alpha, self._idle = np.zeros(1), np.ones(1), np.zeros(1)
        for cut in cuts[: self.limit - 2]:
            self.add(cut)

    def add(self, cut: Cut) -> bool:
        """Add a cut with no weight; return whether others had to be merged to make room."""
        merged = False
        if not np.isinf(self.offset).any():
            merged = self.offset.size >= self.limit and self._make_room()
            if self.offset.size < self.limit:
                self._grow()
        self._put(int(np.argmin(self.offset)), cut)
        return merged

    def minimiser(self) -> tuple[Floats, float]:
        """Return the w that belongs to α, and the lower bound on J that α proves."""
        w = -self.scale * self.slopes.combination(self.alpha)
        used = self.alpha > 0
        return w, float(self.scale * (self.alpha[used] @ self.offset[used]) - w @ w / 2)

    def age(self, negligible: float = 0.0) -> None:
        """Drop the cuts that have had no weight for many rounds."""
        self._idle = np.where(self.alpha > negligible, 0, self._idle + 1)
        stale = self._idle > _IDLE_ROUNDS
        stale[0] = False
        self._free(np.flatnonzero(stale & (self.offset > -np.inf)))
        self.alpha /= self.alpha.sum()

    def cuts(self) -> list[Cut]:
        """Return the cuts held, the most used first."""
        slots = [
            s for s in np.argsort(-self.alpha, kind="stable") if s and self.offset[s] > -np.inf
        ]
        return [Cut(self.offset[s], self.slopes.combination(np.eye(1, s + 1, s)[0])) for s in slots]

    def _put(self, slot: int, cut: Cut) -> None:
        self.slopes.put(slot, cut.slope)
        self.offset[slot], self._idle[slot] = cut.offset, 0
        with np.errstate(over="ignore", invalid="ignore"):
            products = self.scale * self.slopes.products(cut.slope)
        if not np.isfinite(products).all():
            raise ValueError("the features or C are too large to square; scale the features")
        self.gram[slot, : products.size] = self.gram[: products.size, slot] = products

    def _free(self, slots: Indices) -> None:
        self.offset[slots], self.alpha[slots] = -np.inf, 0
        for slot in slots:
            self.slopes.put(slot, None)

    def _grow(self) -> None:
        size = self.offset.size
        extra = min(max(15, size // 2), self.limit - size)
        self.gram = np.pad(self.gram, (0, extra))
        self.offset = np.pad(self.offset, (0, extra), constant_values=-np.inf)
        self.alpha, self._idle = np.pad(self.alpha, (0, extra)), np.pad(self._idle, (0, extra))

    def _make_room(self) -> bool:
        slots = 1 + np.lexsort((-self._idle[1:], self.alpha[1:]))[: self.limit // 8]
        weight = np.zeros(self.alpha.size)
        weight[slots] = self.alpha[slots]
        total = weight.sum()
        offset, slope = weight[slots] @ self.offset[slots], self.slopes.combination(weight)
        self._free(slots)
        if total > 0:
            self._put(slots[0], Cut(offset / total, slope / total))
            self.alpha[slots[0]] = total
        return bool(total > 0)
