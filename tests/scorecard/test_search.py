"""The kernels and the search against enumeration."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from structperf import get_loss, metrics
from structperf.decisions.evidence import with_evidence
from structperf.decisions.limits import NO_LIMITS
from structperf.losses.target import Target
from structperf.model.schema import Schema
from structperf.scorecard.cells import CellTable
from structperf.scorecard.conditions import Card, Space
from structperf.scorecard.cuts import candidate_cuts, roundest
from structperf.scorecard.exact import Credit, best_entry
from structperf.scorecard.goal import Goal
from structperf.scorecard.likelihood import CardLikelihood
from structperf.scorecard.options import CardOptions
from structperf.scorecard.polishing import polished
from structperf.scorecard.rounding import nearest, rounded
from structperf.scorecard.subsets import SubsetSearch

N = 200


def problem(seed, gaps=False, **options):
    """Return a space of three correlated columns of five values, its rows' labels, and its pool."""
    rng = np.random.default_rng(seed)
    X = np.clip(np.rint(2 + rng.normal(size=(N, 3)) + rng.normal(size=(N, 1))), 0, 4)
    y = rng.random(N) < expit(rng.normal(size=(3, 5))[np.arange(3), X.astype(int)].sum(axis=1))
    if gaps:
        X[rng.random(N) < 0.2, 0] = np.nan
    cells = CellTable.of(Schema.infer(X).read(X), range(3), y * 1.0, np.ones(N), {})
    space = Space(cells, y * 1.0, np.ones(N), CardOptions(**options))
    return space, y, space.pool(Card(), y - y.mean(), np.ones(N))


def is_sound(space, card):
    """Whether k conditions of each column make k + 1 bins of 20 rows, by counting the rows."""
    X = card.indicators(space.cells).astype(int)
    for j in set(card.column):
        own, codes = X[:, card.column == j], space.cells.codes[:, j]
        bins = own @ 2 ** np.arange(own.shape[1])
        is_regular = codes < space.cells.columns[j].n_regular
        sizes = [np.sum((bins == b) & is_regular) or np.sum(bins == b) for b in np.unique(bins)]
        crosses = any(np.bincount(2 * a + b, minlength=4).all() for a in own.T for b in own.T)
        if len(sizes) != own.shape[1] + 1 or min(sizes) < 20 or crosses:
            return False
    return np.unique(card.column).size <= space.options.max_features


def subsets(space, conditions, most):
    every = (itertools.combinations(range(len(conditions)), k) for k in range(most + 1))
    return [s for s in map(list, itertools.chain(*every)) if is_sound(space, conditions[s])]


def least_squares(X, h, z, price):
    design = np.c_[np.ones(len(X)), X]
    ridge = np.diag([0.0] + [0.5] * X.shape[1])
    beta = np.linalg.solve(design.T * h @ design + ridge, design.T @ (h * z))
    loss = h @ (z - design @ beta) ** 2 / 2 + beta @ ridge @ beta / 2 + price * X.shape[1]
    return loss, beta[1:]


def test_the_subset_search_is_a_local_optimum_and_nearly_always_the_global_one():
    n_optimal = 0
    for seed in range(12):
        shapes = {1: 1} if seed % 2 else {}
        options = {"max_conditions": 3, "max_features": 2 + seed % 3, "shapes": shapes}
        space, y, (candidates, conditions, _) = problem(seed, seed % 4 == 0, **options)
        h, X = np.random.default_rng(seed).uniform(0.1, 0.3, N), conditions.indicators(space.cells)
        z, losses = 4.0 * y, {}
        for subset in subsets(space, conditions, 3):
            loss, beta = least_squares(X[:, subset], h, z, 0.7)
            if not shapes or (beta[conditions.column[subset] == 1] >= 0).all():
                losses[frozenset(subset)] = loss

        chosen, values = SubsetSearch(
            candidates, space.cells.codes, h, h * z, 0.5, 0.7, np.zeros(X.shape[1]), space.n_cells
        ).search([])

        found = frozenset(chosen)
        assert values == pytest.approx(least_squares(X[:, chosen], h, z, 0.7)[1])
        near = [loss for s, loss in losses.items() if max(len(s - found), len(found - s)) <= 1]
        assert losses[found] == pytest.approx(min(near))
        n_optimal += losses[found] < min(losses.values()) + 1e-9
    assert n_optimal >= 11


def test_the_search_finds_the_pair_of_conditions_of_least_log_loss():
    for seed in range(3):
        space, y, (_, conditions, _) = problem(seed, max_conditions=2)
        X = conditions.indicators(space.cells)

        def least(subset, X=X, y=y):
            def loss(w):
                s = X[:, subset] @ w[1:] + w[0]
                return np.sum(np.logaddexp(0, s) - y * s) + w[1:] @ w[1:] / 4

            return minimize(loss, np.zeros(len(subset) + 1), tol=1e-3).fun

        found = CardLikelihood(space, y * 1.0, np.ones(N)).search()
        assert found.loss == pytest.approx(min(map(least, subsets(space, conditions, 2))), abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_finds_the_nearest_whole_points_within_the_bound(seed):
    space, y, _ = problem(seed, max_conditions=3, max_points=2)
    fit = CardLikelihood(space, y * 1.0, np.ones(N)).search()
    card = fit.card.with_values(2 * fit.card.values)

    def is_bounded(points):
        tables = [card.with_values(points).table(j) for j in card.column]
        return all(np.abs(t - t[:, None]).max(axis=1).min() <= 2 for t in tables)

    def distance(points):
        return (points - card.values) @ fit.hessian @ (points - card.values)

    every = filter(is_bounded, map(np.array, itertools.product(range(-4, 5), repeat=len(card))))
    found = nearest(space, card, fit.hessian).values
    assert is_bounded(found)
    assert distance(found) == pytest.approx(min(map(distance, every)))


def best_f1(y, totals):
    return max(2 * np.sum(y & (f := totals >= t)) / (y.sum() + f.sum()) for t in np.unique(totals))


def goal_of(name, y, **params):
    return Goal(get_loss(name, **params), with_evidence(Target(y)), y * 1.0, NO_LIMITS)


@pytest.mark.parametrize("seed", range(6))
def test_the_exact_kernel_finds_the_best_condition_and_points(seed):
    space, y, (candidates, conditions, _) = problem(seed, gaps=True, max_points=3)
    X, pos, neg = conditions.indicators(space.cells), y / y.sum(), ~y / (~y).sum()
    rest = next(s for s in subsets(space, conditions, 2)[::-1] if len({*conditions.column[s]}) == 2)
    levels, values = (X[:, rest] @ [1, 2]).astype(np.int32), [-1, 1]
    trials = [
        levels + value * X[:, c]
        for c, value in itertools.product(range(len(conditions)), values)
        if c not in rest and is_sound(space, conditions[[*rest, c]])
    ]
    fpr = np.linspace(0, 1, 2049) ** 4
    auc = Credit(np.array([1 - fpr, 1 - fpr]), False)
    cases = [(auc, lambda s: metrics.score("auc", y, s)), (goal_of("f1", y).credit, None)]
    for credit, measure in cases:
        measure = measure or (lambda s: best_f1(y, s))
        tried, codes = range(len(conditions)), space.cells.codes
        value, c, points = best_entry(
            candidates, rest, [1, 2], tried, values, codes, levels, pos, neg, credit
        )
        assert value == pytest.approx(max(map(measure, trials)), abs=1e-4)
        assert measure(levels + points * X[:, c]) == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("name", ["f1", "auc", "partial_auc"])
def test_no_exchange_improves_the_polished_card(name):
    for seed in range(2):
        space, y, (_, conditions, _) = problem(seed, max_conditions=2, max_points=2)
        goal = goal_of(name, y)
        loss = CardLikelihood(space, y * 1.0, np.ones(N))
        fit = loss.search()
        start = rounded(space, fit.card, fit.hessian)

        card = polished(space, goal, start, *loss.derivatives(fit.log_odds))
        found = card.scores(space.cells)

        exact = best_f1(y, found) if name == "f1" else metrics.score(name, y, found)
        assert goal.value(found) == pytest.approx(exact)
        assert exact >= goal.value(start.scores(space.cells))
        moves = itertools.product(range(2), range(len(conditions)), [-2, -1, 1, 2])
        cards = (card[[k]] + conditions[[c]].with_values([points]) for k, c, points in moves)
        best = max(goal.value(one.scores(space.cells)) for one in cards if space.allows(one))
        assert best - exact < 0.2 / min(y.sum(), (~y).sum()) / (0.1 if "partial" in name else 1)


@pytest.mark.parametrize(
    "low, high, cut",
    [(0, 1, 0), (1, 2, 1), (36, 60, 50), (0.123, 0.161, 0.15), (-7, 3, 0), (9871, 10020, 10000)],
)
def test_the_roundest_number_of_a_window(low, high, cut):
    assert roundest(np.array([low * 1.0]), np.array([high * 1.0])) == [cut]


@pytest.mark.parametrize("scale", [1e-300, 1e-5, 1, 1e12, 1e300])
def test_cuts_divide_the_values_at_any_scale(scale):
    values = scale * np.random.default_rng(0).normal(size=500)
    cuts = candidate_cuts(values, np.ones(500), 16)
    assert np.bincount(np.searchsorted(cuts, values)).size == 17
    assert all(float(f"{cut:.2g}") == pytest.approx(cut, rel=1e-12, abs=0) for cut in cuts)


def test_a_float32_value_on_a_cut_is_in_the_lower_bin():
    values = np.float32([0.1, 0.2, 0.3]).astype(np.float64)
    assert np.searchsorted(candidate_cuts(values, np.ones(3), 8), values).tolist() == [0, 1, 2]
