"""The stabilised 1-slack cutting-plane method, with its dual in Cython: the default solver."""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Floats
from structperf.solvers.bundle import Bundle
from structperf.solvers.multipliers import multiplier_rounds
from structperf.solvers.problem import Cut
from structperf.solvers.registry import register_solver
from structperf.solvers.search import Search
from structperf.solvers.secants import Secants
from structperf.solvers.simplex_qp import SimplexQP

# A smooth-looking J closes its gap in a dozen or two calls; by these limits it has shown corners.
_OPENING_CALLS, _SETBACKS = 60, 3
# The method of multipliers takes a few hundred evaluations. Cuts alone take about four for each one
# in use, of which there are at most d + 1, so it is tried only where they would take more: on many
# features, with many cuts in use (twice as many if the gap is already within _NEAR times tol).
_MANY_FEATURES, _MANY_CUTS, _NEAR = 400, 100, 30
# Its gap falls unevenly; one that has not lost a fifth in four rounds has reached its floor.
_ROUNDS_TO_GAIN, _GAIN = 4, 0.8


@register_solver("one_slack")
def one_slack(search: Search) -> None:
    """Choose where to cut; every cut joins one model, whose dual proves the gap."""
    model = _Model(search)
    first = model.cut(search.start)
    if not search.cuts:
        _open_with_quasi_newton(search, model, first)
    _cut_near_the_best_point(search, model)
    search.cuts = model.bundle.cuts()


def _open_with_quasi_newton(search: Search, model: _Model, cut: Cut) -> None:
    """Take L-BFGS steps for as long as J behaves like a smooth function.

    A risk summed over many pairs nearly is one, and then about a dozen calls close the gap.
    """
    w = search.start
    value, gradient = search.objective(w, cut), w + search.scale * cut.slope
    secants, setbacks = Secants(), 0
    while setbacks < _SETBACKS and search.n_calls < _OPENING_CALLS and gradient.any():
        if secants:
            direction = secants.direction(gradient)
        else:
            direction = -min(1, value / float(gradient @ gradient)) * gradient
        for length in (1, 0.3, 0.09, 0.027):
            if search.done:
                return
            trial = w + length * direction
            cut = model.cut(trial)
            gain = value - search.objective(trial, cut)
            if accepted := gain >= -1e-4 * length * (gradient @ direction):
                break
        setbacks += 2 * (not accepted) + (length < 1 and bool(secants)) + (gain < 1e-5 * value)
        change = trial + search.scale * cut.slope - gradient
        if not secants.add(trial - w, change):
            return
        if accepted:
            w, value, gradient = trial, value - gain, gradient + change


def _cut_near_the_best_point(search: Search, model: _Model) -> None:
    """Cut part of the way from the best point to the model's minimiser, which jumps about."""
    reach, may_switch = 0.1, search.problem.n_features >= _MANY_FEATURES
    while not search.done:
        if may_switch and model.needs_many_cuts:
            _run_multipliers(search, model)
            may_switch = False
            continue
        best, gap = search.best_objective, search.best_objective - search.bound
        direction = model.minimiser - search.best_w
        w = search.best_w + reach * direction
        cut = model.cut(w)
        if (w + search.scale * cut.slope) @ direction < 0:
            reach = min(3 * reach, 1)
        else:
            overshot = search.objective(w, cut) - best > 0.2 * gap
            reach = max(reach * (0.5 if overshot else 0.95), 1e-5)


def _run_multipliers(search: Search, model: _Model) -> None:
    """Take the rounds' points and cuts for as long as the gap between those keeps closing."""
    widths = []
    for w, cut in multiplier_rounds(search):
        model.add(cut)
        bound = search.scale * (cut.offset - search.scale * float(cut.slope @ cut.slope) / 2)
        widths.append(search.objective(w, model.cut(w)) - bound)
        recent, earlier = widths[-_ROUNDS_TO_GAIN:], widths[:-_ROUNDS_TO_GAIN]
        if search.done or min(recent) > _GAIN * min(earlier, default=math.inf):
            return


class _Model:
    """The cutting-plane model of J, solved again after each cut."""

    minimiser: Floats

    def __init__(self, search: Search) -> None:
        self.search = search
        self.bundle = Bundle(search.problem.n_features, search.scale, search.cuts)
        self.dual = SimplexQP()

    @property
    def needs_many_cuts(self) -> bool:
        """Whether so many cuts are in use, for the gap still open, that hundreds more will be."""
        used = np.count_nonzero(self.bundle.alpha)
        far = self.search.gap > _NEAR * self.search.tol
        return bool(used >= min(_MANY_CUTS if far else 2 * _MANY_CUTS, self.bundle.limit // 2))

    def cut(self, w: Floats) -> Cut:
        cut = self.search.cut(w)
        self.add(cut)
        return cut

    def add(self, cut: Cut) -> None:
        search, bundle = self.search, self.bundle
        if bundle.add(cut):
            self.dual.reset()
        tolerance = 0.01 * min(search.tol, 1e-3) * search.best_objective / search.scale
        # Short calls, so that Ctrl-C and max_time are heard between them.
        for _ in range(50):
            if self.dual.solve(bundle.gram, bundle.offset, bundle.alpha, tolerance, 50):
                break
        self.minimiser, bound = bundle.minimiser()
        search.certify(bound)
        bundle.age()
