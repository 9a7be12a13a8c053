"""Brute-force checks for the authors of losses. They need no test framework."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.base import Loss, Measure
from structperf.losses.custom import ConfusionLoss
from structperf.losses.queries import Queries
from structperf.losses.registry import get_loss
from structperf.metrics import score
from structperf.objectives import smooth_objective

__all__ = ["check_loss"]

_BINARY = ([0, 1], [0, 1, 0], [1, 1, 0, 1], [0, 0, 0, 1, 0], [1, 0, 1, 1, 0], [0, 1, 0, 0, 1, 0])
_GRADED = ([0, 2, 1], [2, 1, 1, 2], [1, 0, 3, 0, 2], [0, 2, 0.5, 2, 0])
_ENUMERABLE = 6
_MARGINS = (0.0, 0.3, 1.0, 2.5)
_TOLERANCE = 1e-9


def check_loss(loss: str | Measure) -> None:
    """Raise ``AssertionError``, with the failing case, unless ``loss`` keeps its contract.

    On lists of up to six rows (with grades too, if the loss is ``graded``) every labelling or
    order is tried. On longer ones, which reach past a cut-off ``k`` of up to 200, the oracle must
    beat random outputs and those next to its own. A dataclass with a count ``k`` is also checked
    at k = 2. The cases are the same at every call. The contract:

    - Δ lies in [0, 1] and is 0 at the ideal output (a ``ConfusionLoss`` may stay above 0).
    - φ is linear in the rows, and ``score`` prefers the output with the smaller Δ.
    - ``argmax`` returns a valid output that maximises Δ + g·s.
    - ``most_violated`` maximises margin·Δ + g·s, at margin 0 too, and so does each query of
      ``most_violated_by_query``.
    - R bounds Δ of the prediction from above.
    - Weights equal repeated rows, if the loss ``supports_weights``.
    - No argument is modified.

    A measure with a smooth form and no oracle is checked on random scores instead: the gradient
    agrees with differences, weights equal repeated rows, and the smooth Δ of large scores prefers
    what ``score`` prefers.

    Examples
    --------
    >>> check_loss("auc")
    """
    checked = get_loss(loss)
    if not checked.has_oracle:
        _check_smooth_form(checked)
        return
    k = getattr(checked, "k", None)
    count = k if isinstance(k, int) else 0
    rng = np.random.default_rng(0)
    short = [np.array(y) for y in _BINARY]
    # Users pass 0/1 and estimators pass booleans.
    short[1::2] = [y.astype(bool) for y in short[1::2]]
    n = min(max(30, 2 * count), 400)
    long: list[Array] = [rng.permutation(n) < n_pos for n_pos in (n // 7, n // 2)]
    if checked.graded:
        short += [np.array(y, dtype=np.float64) for y in _GRADED]
        long.append(rng.permutation(n) % 4.0)

    for y in short + long:
        _Case(checked, y, rng).run()
    if count > 2 and (narrow := checked.for_subsample(2 / count)) is not checked:
        for y in short:
            _Case(narrow, y, rng).run()


def _check_smooth_form(measure: Measure) -> None:
    rng = np.random.default_rng(0)
    k = getattr(measure, "k", None)
    n = max(60, 4 * k if isinstance(k, int) else 0)
    y: Array = rng.permutation(n) < n // 3
    ideal = 2.0 * y - 1
    if "binary" not in measure.tasks:
        width = getattr(measure, "n_classes", None) or max(4, n // 3 - 16)
        y = rng.permutation(n) % width
        ideal = 2 * np.eye(width)[y] - 1
        y = y if "classes" in measure.tasks else (ideal > 0).astype(np.intp)
    money: dict[str, Any] = {"amount": 1 + 100 * rng.random(n)} if measure.needs_amount else {}

    def require(condition: object, problem: str, scores: Floats) -> None:
        if not condition:
            case = f"\n  y = {y.tolist()}\n  scores = {scores.tolist()}"
            raise AssertionError(f"{measure.name}: {problem}{case}")

    def exact(scores: Array) -> float:
        if measure.kind == "labels":
            scores = scores.argmax(axis=1) if scores.ndim > y.ndim else scores > 0
        return score(measure, y, scores, **money)

    smooth = smooth_objective(measure, y, **money)
    weight = rng.integers(1, 4, n)
    rows = np.repeat(np.arange(n), weight)
    weighted = smooth_objective(measure, y, weight, **money)
    repeated = smooth_objective(measure, y[rows], **{key: v[rows] for key, v in money.items()})
    for signal in (0.0, 0.5, 1.5):
        scores = signal * ideal + rng.standard_normal(ideal.shape)
        given = scores.copy()
        value, gradient = smooth(given)
        require(np.array_equal(given, scores), "the smooth form modified its scores", scores)
        require(np.isfinite([value, gradient.sum()]).all(), "the smooth Δ is not finite", scores)
        size = float(np.linalg.norm(gradient))
        for step in (gradient / (size or 1), rng.standard_normal(ideal.shape) / np.sqrt(n)):
            slope = (smooth(scores + 1e-5 * step)[0] - smooth(scores - 1e-5 * step)[0]) / 2e-5
            claimed = float(np.vdot(gradient, step))
            problem = f"the gradient gives the slope {claimed}, but differences give {slope}"
            require(abs(slope - claimed) <= 0.02 * size + 1e-7, problem, scores)
        once, again = weighted(scores)[0], repeated(scores[rows])[0]
        problem = f"sample_weight gives Δ = {once}, but repeated rows give {again}"
        require(abs(once - again) <= 1e-6, problem, scores)

    right = ideal + rng.uniform(-0.4, 0.4, ideal.shape)
    good, bad, low, high = exact(right), exact(-right), smooth(1e3 * right), smooth(-1e3 * right)
    lead = good - bad if measure.greater_is_better else bad - good
    problem = (
        f"score and greater_is_better disagree with the smooth Δ: these scores give {good} and "
        f"Δ = {low[0]}, and their negation {bad} and Δ = {high[0]}"
    )
    require(lead == 0 or lead * (high[0] - low[0]) > 0, problem, right)


class _Case:
    """The checks on one list of labels. ``context`` is what a failure reports."""

    def __init__(self, loss: Loss, y: Array, rng: np.random.Generator) -> None:
        self.loss, self.y, self.rng = loss, y, rng
        self.n, self.orders = y.size, loss.kind != "labels"
        self.exhaustive = self.n <= _ENUMERABLE
        self.context: dict[str, Any] = {"y": y}
        self.identity = np.eye(self.n)
        self.ideal = self.call("ideal", y)
        self.origin = self.coefficients(self.ideal)

    def run(self) -> None:
        self.check_ideal()
        rivals = self.all_outputs() if self.exhaustive else self.random_outputs()
        self.check_linearity(rivals[-1])
        cuts = self.cuts(rivals)
        for scores in self.trial_scores():
            with self.given(scores=scores):
                self.check_oracle(scores, rivals, cuts)
                if self.loss.supports_weights:
                    self.check_weights(scores)
                if self.orders:
                    self.check_queries(scores)
        for output in rivals[-3:]:
            self.check_score(output)

    def check_ideal(self) -> None:
        delta = self.cuts([self.ideal])[0, 0]
        self.require(
            delta <= _TOLERANCE or isinstance(self.loss, ConfusionLoss),
            f"Δ of the ideal output is {delta}, not 0",
        )

    def check_linearity(self, output: Array) -> None:
        X = self.rng.standard_normal((self.n, 3))
        phi = np.asarray(self.call("joint_feature", X, self.y, output))
        with self.given(output=output):
            self.require(phi.shape == (3,), f"joint_feature has shape {phi.shape} for 3 features")
            self.require(
                np.allclose(phi, self.coefficients(output) @ X, atol=_TOLERANCE),
                "joint_feature is not linear in the rows of X",
            )

    def check_score(self, output: Array) -> None:
        truth = self.y if self.y.max() > 1 else self.y == 1
        ideal, other = (
            self.call("score", truth, -1.0 * np.argsort(x) if self.orders else np.equal(x, 1))
            for x in (self.ideal, output)
        )
        lead = ideal - other if self.loss.greater_is_better else other - ideal
        excess = np.diff(self.cuts([self.ideal, output])[:, 0])[0]
        with self.given(output=output):
            self.require(
                lead * excess >= -_TOLERANCE,
                f"score and greater_is_better disagree with Δ: the ideal output scores {ideal} "
                f"and this one {other}",
            )

    def check_oracle(self, scores: Floats, rivals: list[Array], cuts: Floats) -> None:
        output = np.asarray(self.call("argmax", self.y, scores))
        self.require(self.is_valid(output), f"argmax returned {output}, which is no valid output")
        prediction = np.lexsort((self.y, -scores)) if self.orders else (scores > 0).astype(np.intp)
        extra = [prediction, output] + ([] if self.exhaustive else self.neighbours(output))
        predicted, found, *_ = extra_cuts = self.cuts(extra)
        rivals, cuts = rivals + extra, np.vstack([cuts, extra_cuts])

        self.require_best(f"argmax {output}", found, np.append(1, scores), rivals, cuts)
        risk = found @ np.append(1, scores)
        self.require(
            risk >= predicted[0] - _slack(scores),
            f"R = {risk} does not bound Δ = {predicted[0]} of the prediction {prediction}",
        )
        for margin in _MARGINS:
            with self.given(margin=margin):
                cut, point = self.most_violated(self.y, scores, margin), np.append(margin, scores)
                self.require_best("most_violated", cut, point, rivals, cuts)
                if self.exhaustive:
                    attained = np.abs(cuts - cut).max(axis=1).min() <= _TOLERANCE
                else:
                    attained = margin != 1 or cut @ point <= risk + _slack(scores)
                self.require(
                    attained,
                    f"most_violated returned Δ = {cut[0]} and g = {cut[1:]}, which delta and "
                    "joint_feature give for no most violated output",
                )

    def check_weights(self, scores: Floats) -> None:
        weight = self.rng.integers(1, 4, self.n)
        if self.n > 2:  # drop a row of the larger class
            weight[np.argsort(self.y)[self.n // 2]] = 0
        rows = np.repeat(np.arange(self.n), weight)
        for margin in _MARGINS:
            with self.given(margin=margin, sample_weight=weight):
                cut = self.most_violated(self.y, scores, margin, sample_weight=1.0 * weight)
                repeated = self.most_violated(self.y[rows], scores[rows], margin)
                value = cut @ np.append(margin, scores)
                expected = repeated @ np.append(margin, scores[rows])
                self.require(
                    abs(value - expected) <= _slack(scores),
                    f"sample_weight gives R = {value}, but repeated rows give {expected}",
                )

    def check_queries(self, scores: Floats) -> None:
        # Two interleaved queries: this list, and its labels with the scores reversed.
        both = np.column_stack([scores, scores[::-1]]).ravel()
        queries = Queries(np.repeat(self.y, 2), np.arange(2 * self.n) % 2)
        deltas, g = self.call("most_violated_by_query", queries, both, margin=0.7)
        for q in range(2):
            alone = self.most_violated(self.y, both[q::2], 0.7) @ np.append(0.7, both[q::2])
            value = 0.7 * deltas[q] + g[q::2] @ both[q::2]
            self.require(
                abs(value - alone) <= _slack(scores),
                f"most_violated_by_query gives R = {value}, but most_violated gives {alone}",
            )

    def trial_scores(self) -> Iterator[Floats]:
        """Yield equal, tied, small, nearly right, ordinary and large scores."""
        yield np.zeros(self.n)
        yield self.rng.integers(-2, 3, self.n) / 2
        yield 0.1 * self.rng.standard_normal(self.n)
        yield self.y - 0.5 + 0.3 * self.rng.standard_normal(self.n)
        if self.exhaustive:
            yield self.rng.standard_normal(self.n)
            yield 1e4 * self.rng.standard_normal(self.n)

    def all_outputs(self) -> list[Array]:
        if self.orders:
            return list(np.array(list(itertools.permutations(range(self.n)))))
        return list(np.array(list(itertools.product([0, 1], repeat=self.n))))

    def random_outputs(self) -> list[Array]:
        draws = [self.rng.permutation(self.n) for _ in range(10)]
        return draws if self.orders else [draw % 2 for draw in draws]

    def neighbours(self, output: Array) -> list[Array]:
        """Return outputs with one label flipped, or one row moved up a place."""
        result = []
        for i in self.rng.permutation(self.n)[:30]:
            changed = output.copy()
            if self.orders:
                changed[[i - 1, i]] = output[[i, i - 1]]
            else:
                changed[i] = output[i] != 1
            result.append(changed)
        return result

    def is_valid(self, output: Array) -> bool:
        if self.orders:
            return output.dtype.kind in "iu" and np.array_equal(np.sort(output), np.arange(self.n))
        return output.shape == (self.n,) and bool(np.isin(output, [0, 1]).all())

    def cuts(self, outputs: list[Array]) -> Floats:
        """Return one row (Δ, g) an output."""
        table = np.empty((len(outputs), self.n + 1))
        for row, output in zip(table, outputs, strict=True):
            with self.given(output=output):
                row[0] = self.call("delta", self.y, output)
                self.require(
                    abs(row[0] - 0.5) <= 0.5 + _TOLERANCE, f"Δ = {row[0]} is not in [0, 1]"
                )
                row[1:] = self.coefficients(output) - self.origin
        return table

    def coefficients(self, output: Array) -> Floats:
        phi = np.asarray(self.call("joint_feature", self.identity, self.y, output))
        self.require(
            phi.shape == (self.n,) and np.isfinite(phi).all(),
            "joint_feature must return one finite number a feature",
        )
        return phi

    def most_violated(self, y: Array, scores: Floats, margin: float, **weights: Array) -> Floats:
        delta, g = self.call("most_violated", y, scores, margin=margin, **weights)
        self.require(np.shape(g) == y.shape, f"most_violated returned g of shape {np.shape(g)}")
        return np.append(delta, g)

    def call(self, method: str, *args: Any, **keywords: Any) -> Any:
        """Call a method of the loss on copies of the arrays, and see that it leaves them alone."""
        originals = [*args, *keywords.values()]
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in originals]
        named = dict(zip(keywords, copies[len(args) :], strict=True))
        try:
            result = getattr(self.loss, method)(*copies[: len(args)], **named)
        except Exception as error:
            raise self.failure(f"{method} raised {error!r}") from error
        for original, copy in zip(originals, copies, strict=True):
            if copy is not original and copy.tobytes() != original.tobytes():
                raise self.failure(f"{method} modified its arguments")
        return result

    def require_best(
        self, who: str, cut: Floats, point: Floats, rivals: list[Array], cuts: Floats
    ) -> None:
        values = cuts @ point
        best = int(np.argmax(values))
        self.require(
            cut @ point >= values[best] - _slack(point),
            f"{who} reaches {cut @ point}, but the output {rivals[best]} reaches {values[best]}",
        )

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise self.failure(problem)

    def failure(self, problem: str) -> AssertionError:
        case = "".join(f"\n  {key} = {np.asarray(x).tolist()}" for key, x in self.context.items())
        params = f" with {self.loss.params}" if self.loss.params else ""
        return AssertionError(f"{self.loss.name}{params}: {problem}{case}")

    @contextmanager
    def given(self, **values: Any) -> Iterator[None]:
        outer = self.context
        self.context = outer | values
        yield
        self.context = outer


def _slack(scores: Floats) -> float:
    return _TOLERANCE * (1 + float(np.abs(scores).max()))
