"""Problems derived from another, without copying its data."""

from __future__ import annotations

import numpy as np

from structperf._typing import Bools, Floats
from structperf.solvers.problem import Cut, DataProblem, Problem
from structperf.solvers.whitening import Preconditioner


class Tilted(Problem):
    """The risk v ↦ R(centre + v) − tilt·(centre + v).

    J on it shrinks towards ``centre`` rather than 0. It is not negative if the tilt is the slope
    of some output, as R is a maximum over outputs.
    """

    def __init__(
        self, base: Problem, centre: Floats, tilt: Floats, free: Bools | bool = True
    ) -> None:
        self.base, self.centre, self.tilt, self.free = base, centre, tilt, free
        self.n_features, self.n_rows = base.n_features, base.n_rows

    def among(self, free: Bools) -> Tilted:
        """Return this risk with the entries that are not ``free`` held at the centre's, all 0."""
        return Tilted(self.base, self.centre, self.tilt, free)

    def cut(self, w: Floats, margin: float = 1.0) -> Cut:
        return self.from_base(self.base.cut(self.centre + w * self.free, margin))

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        if share >= 1:
            return self
        return Tilted(self.base.sample(rng, share), self.centre, self.tilt, self.free)

    @property
    def smallest_share(self) -> float:
        return self.base.smallest_share

    def from_base(self, cut: Cut) -> Cut:
        """Return a cut of R as a cut of this risk."""
        slope = (cut.slope - self.tilt) * self.free
        return Cut(cut.offset + float(slope @ self.centre), slope)

    def to_base(self, cut: Cut) -> Cut:
        """Return a cut of this risk as a cut of R."""
        return Cut(cut.offset - float(cut.slope @ self.centre), cut.slope + self.tilt)


class Restricted(DataProblem):
    """A measure over all rows, on only some of them. It cannot be sampled any further."""

    def __init__(self, base: DataProblem, kept: Bools) -> None:
        self.base, self.rows = base, np.flatnonzero(kept)
        self.n_features, self.n_columns = base.n_features, base.n_columns
        self.target = base.target.take(self.rows)
        self.n_rows = sum(self.class_sizes)
        self.loss = base.loss.for_subsample(self.n_rows / base.n_rows)

    @property
    def n_parameters(self) -> float:
        return self.base.n_parameters

    def preconditioner(self, curvature: float) -> Preconditioner:
        return self.base.preconditioner(curvature)

    def scores(self, w: Floats) -> Floats:
        return self.base.scores(w)[self.rows]

    def gradient(self, g: Floats, size: int) -> Floats:
        whole = np.zeros(self.base.y.size)
        whole[self.rows] = g
        return self.base.gradient(whole, size)

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        return self
