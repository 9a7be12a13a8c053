"""Problems derived from another, without copying its data."""

from __future__ import annotations

import numpy as np

from structperf._typing import Bools, Floats
from structperf.solvers.problem import Cut, DataProblem, Problem


class Tilted(Problem):
    """The risk v ↦ R(centre + v) − tilt·(centre + v).

    J on it shrinks towards ``centre`` rather than 0. It is not negative if the tilt is the slope
    of some output, as R is a maximum over outputs.
    """

    def __init__(self, base: Problem, centre: Floats, tilt: Floats) -> None:
        self.base, self.centre, self.tilt = base, centre, tilt
        self.n_features, self.n_rows = base.n_features, base.n_rows

    def cut(self, w: Floats, margin: float = 1.0) -> Cut:
        return self.from_base(self.base.cut(self.centre + w, margin))

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        return self if share >= 1 else Tilted(self.base.sample(rng, share), self.centre, self.tilt)

    @property
    def smallest_share(self) -> float:
        return self.base.smallest_share

    def from_base(self, cut: Cut) -> Cut:
        """Return a cut of R as a cut of this risk."""
        slope = cut.slope - self.tilt
        return Cut(cut.offset + float(slope @ self.centre), slope)

    def to_base(self, cut: Cut) -> Cut:
        """Return a cut of this risk as a cut of R."""
        return Cut(cut.offset - float(cut.slope @ self.centre), cut.slope + self.tilt)


class Restricted(DataProblem):
    """A measure over all rows, on only some of them. It cannot be sampled any further."""

    def __init__(self, base: DataProblem, kept: Bools) -> None:
        self.base, self.rows = base, np.flatnonzero(kept)
        self.n_features, self.n_columns = base.n_features, base.n_columns
        self.y = base.y[self.rows]
        self.weight = None if base.weight is None else base.weight[self.rows]
        self.n_rows = sum(self.class_sizes)
        self.loss = base.loss.for_subsample(self.n_rows / base.n_rows)

    def scores(self, w: Floats) -> Floats:
        return self.base.scores(w)[self.rows]

    def gradient(self, g: Floats, size: int) -> Floats:
        whole = np.zeros(self.base.y.size)
        whole[self.rows] = g
        return self.base.gradient(whole, size)

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        return self
