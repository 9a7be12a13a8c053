"""Choose an additive model's terms and their smoothness."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from structperf._typing import Floats, Indices
from structperf.additive.backfit import Backfit, Component
from structperf.additive.bases import (
    MANY_LEVELS,
    PAIR,
    MarginalBasis,
    monotone_pair_basis,
    shape_basis,
)
from structperf.additive.bins import Bins, RowWeights
from structperf.additive.likelihood import Likelihood
from structperf.additive.options import Options
from structperf.additive.search import add_interactions
from structperf.additive.trials import try_pair
from structperf.model.columns import Columns

# With fewer rows than this outside the largest class, no interaction can be told from chance.
_MIN_ROWS_FOR_INTERACTIONS = 20
# Sweeps before and after the interactions are added. Test scores are flat from three on.
_SWEEPS, _LAST_SWEEPS = 5, 2
# A term goes if the data are two to one against it, or it is worth less than a few dozen cells.
_MIN_EVIDENCE, _MIN_GAIN = -0.7, 0.2
# A column of many levels puts its names in the model, so it must be clearly better than none.
_MIN_EVIDENCE_OF_MANY_LEVELS = 1.5
# Laplace's method underestimates the variance v of levels with few rows, the more the larger it is.
# It is multiplied by 1 + 4v, up to 3. Test scores are flat from 2 to 4.
_LEVEL_BIAS, _MAX_LEVEL_FACTOR = 4.0, 3.0
_FORWARD_SWEEPS, _MIN_HARM = 3, 3.0  # the harm is in log-likelihood


def fit_shapes(model: Backfit, bins: Sequence[Bins]) -> Backfit:
    """Return an empty model with a shape for each column that varies. Signs are not yet imposed."""
    model.components = [model.component(shape_basis(one)) for one in bins if one.varies]
    model.converge(_SWEEPS)
    return model


def find_terms(model: Backfit, columns: Columns, weights: RowWeights, options: Options) -> Backfit:
    """Return a model with its terms chosen and roughly fitted, given one of all the shapes."""
    rows, bins = model.rows, [shape.basis.bins[0] for shape in model.components]
    _add_interactions(model, columns, weights, options)
    if options.max_features is not None and options.max_features < len(bins):
        chosen = _choose_columns(model, options, options.max_features)
        model = fit_shapes(Backfit(rows, model.likelihood), [b for b in bins if b.place in chosen])
        _add_interactions(model, columns, weights, options)
    return model


def _add_interactions(
    model: Backfit, columns: Columns, weights: RowWeights, options: Options
) -> None:
    bins = {shape.basis.places[0]: shape.basis.bins[0] for shape in model.components}
    if isinstance(options.pairs, list):
        for a, b in options.pairs:
            if a in bins and b in bins:
                try_pair(
                    model, MarginalBasis(bins[a]), MarginalBasis(bins[b]), model.derivatives()
                ).apply(model)
    elif options.pairs and len(bins) > 1 and _minority(model) >= _MIN_ROWS_FOR_INTERACTIONS:
        add_interactions(model, columns, weights, options.pairs)
    model.converge(_LAST_SWEEPS)


def _minority(model: Backfit) -> float:
    sizes = (model.likelihood.targets > 0) @ model.likelihood.weight
    return float(np.minimum(sizes, model.likelihood.weight.sum() - sizes).sum())


def drop_unsupported(model: Backfit, named: Collection[tuple[int, ...]]) -> None:
    """Remove the terms that the data speak against, and sort the rest: shapes, formulas, pairs.

    Those of the ``named`` places stay, and so do the shapes of a pair's columns.
    """
    kept = [term for term in model.components if _is_supported(term) or term.basis.places in named]
    paired = {(j,) for term in kept if term.basis.is_pair for j in term.basis.places}
    model.remove([c for c in model.components if c not in kept and c.basis.places not in paired])
    model.converge(1)
    model.components.sort(
        key=lambda c: (c.basis.is_pair, len(c.basis.columns), sorted(c.basis.columns))
    )


def drop_transient(model: Backfit, earlier: Indices, later: Indices, options: Options) -> None:
    """Remove the terms that, fitted on earlier rows, clearly raise the loss of later ones.

    They go one at a time, the worst first. The later rows have an intercept of their own.
    """
    whole, terms = model.likelihood, model.components
    past = model.on(model.rows.take(earlier), whole.take(earlier))
    past.components = [replace(term, weights=term.weights.copy()) for term in terms]
    past.converge(_FORWARD_SWEEPS)
    test = past.on(model.rows.take(later), whole.take(later))
    left = {t for t, term in enumerate(terms) if term.basis.places not in options.named_pairs}
    dropped = []
    while left:
        loss = _profile_loss(test.likelihood, test.scores)
        without = {t: test.scores - test.part([past.components[t]]) for t in sorted(left)}
        harm = {t: loss - _profile_loss(test.likelihood, scores) for t, scores in without.items()}
        worst = max(harm, key=harm.__getitem__)
        if harm[worst] < _MIN_HARM:
            break
        test.scores = without[worst]
        dropped.append(terms[worst])
        left = {t for t in harm if harm[t] > 0} - {worst}
    model.remove(dropped)
    model.converge(_LAST_SWEEPS * bool(dropped))


def _profile_loss(likelihood: Likelihood, scores: Floats) -> float:
    """Return the loss after two Newton steps in the intercepts."""
    for _ in range(2):
        residual, h = (part.sum(axis=1, keepdims=True) for part in likelihood.derivatives(scores))
        step = np.clip(residual / (h + 1e-9), -1, 1) * (1 - likelihood.exclusive / len(scores))
        scores = scores + (step if likelihood.queries is None else likelihood.query_shifts(scores))
    return likelihood.loss(scores)


def _is_supported(term: Component) -> bool:
    is_large = term.basis.family[0] == MANY_LEVELS
    evidence = max(term.evidence, term.best_evidence)  # it may matter to one rare class alone
    return term.gain > _MIN_GAIN and evidence > (
        _MIN_EVIDENCE_OF_MANY_LEVELS if is_large else _MIN_EVIDENCE
    )


def final_form(term: Component) -> Component:
    """Return a term as it is trained. A pair with a monotone column gets monotone functions."""
    variances = term.variances.copy()
    variances[MANY_LEVELS] *= min(1 + _LEVEL_BIAS * variances[MANY_LEVELS], _MAX_LEVEL_FACTOR)
    if not term.basis.is_pair or not any(bins.sign for bins in term.basis.bins):
        return replace(term, variances=variances)
    basis = monotone_pair_basis(*term.basis.bins)
    variances[PAIR] *= 2  # as the bounds hold about half of the weights at 0
    return Component(basis, np.zeros((len(term.weights), basis.family.size)), variances)


def _choose_columns(whole: Backfit, options: Options, count: int) -> set[int]:
    """Add the whole model's terms back to an empty one, the most gain for each new column first."""
    model = Backfit(whole.rows, whole.likelihood)
    used = {j for pair in options.named_pairs for j in pair}
    left = [replace(c, weights=np.zeros_like(c.weights)) for c in whole.components]
    while True:
        model.components += [c for c in left if used >= c.basis.columns]
        left = [c for c in left if len(used) < len(used | c.basis.columns) <= count]
        if not left:
            return used
        model.converge(2)
        each = _gains(model, left) / [len(c.basis.columns - used) for c in left]
        # Past the first few, a choice changes the next ones less, so several are made at once.
        for i in np.argsort(-each, kind="stable")[: math.ceil((len(used) + 1) / 10)]:
            if len(more := used | left[i].basis.columns) <= count:
                used = more


def _gains(model: Backfit, terms: list[Component]) -> Floats:
    """Return the log Bayes factor of each term, if it alone were added."""
    layout = model.rows.layout([term.basis.places for term in terms])
    gains = np.zeros(len(terms))
    for residual, h in zip(*model.derivatives(), strict=True):
        residual = residual - h * residual.sum() / h.sum()
        by_cell, curvatures = (model.rows.sums(layout, v) for v in (residual, h))
        for t, (term, (*_, start, stop)) in enumerate(zip(terms, layout, strict=True)):
            gradient = term.basis.totals(by_cell[start:stop])
            newton = term.basis.newton(curvatures[start:stop], gradient, term.prior)
            gains[t] += (gradient @ newton.step - newton.log_det) / 2
    return gains
