"""The textbook cutting-plane loop, with cvxopt for the working set's QP: the reference solver."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.solvers.bundle import Bundle
from structperf.solvers.registry import register_solver
from structperf.solvers.search import Search

_OPTIONS = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-9, "maxiters": 60}


@register_solver("cutting_plane")
def cutting_plane(search: Search) -> None:
    """Add the most violated cut at the model's minimiser until the model is tight there."""
    bundle = Bundle(search.problem.n_features, search.scale, search.cuts)
    w = search.start
    while not search.done:
        bundle.add(search.cut(w))
        held = np.flatnonzero(bundle.offset > -np.inf)
        alpha = _solve_dual(bundle.gram[np.ix_(held, held)], bundle.offset[held])
        if alpha is not None:
            bundle.alpha[:] = 0
            bundle.alpha[held] = alpha
        w, bound = bundle.minimiser()
        search.certify(bound)
        bundle.age(negligible=1e-7)
    search.cuts = bundle.cuts()


def _solve_dual(gram: Floats, offset: Floats) -> Floats | None:
    """Minimise ½αᵀ·gram·α − offset·α over the simplex; None if cvxopt gives no usable point."""
    # cvxopt is GPL, so nothing else in the package imports it.
    from cvxopt import matrix, solvers, spmatrix

    m = offset.size
    # cvxopt fails on a badly scaled matrix, so it solves for α/unit, where the diagonal is ≤ 1.
    unit = 1 / np.sqrt(np.maximum(gram.diagonal(), 1))
    try:
        answer = solvers.qp(
            matrix(gram * np.outer(unit, unit)),
            matrix(-offset * unit),
            spmatrix(-1.0, range(m), range(m)),
            matrix(np.zeros(m)),
            matrix(unit[None, :]),
            matrix(1.0),
            options=_OPTIONS,
        )
    except (ValueError, ArithmeticError):
        return None
    # Any feasible α gives a valid bound, so the answer is projected whatever its status.
    alpha = np.maximum(np.ravel(answer["x"]), 0) * unit
    return alpha / alpha.sum() if 0 < alpha.sum() < np.inf else None
