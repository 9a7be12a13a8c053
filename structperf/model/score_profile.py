"""What a model made of its training rows, against which later rows are checked for drift."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.model.columns import Columns
from structperf.model.expressions import Batch, places_of
from structperf.model.fields import NumberFields
from structperf.model.profile import Profile, number_profiles, number_rows, sample_rows
from structperf.model.terms import Linear

if TYPE_CHECKING:
    from structperf.model.model import Model

_MAX_ROWS, _MIN_ROWS, _MAX_SCORES = 20_000, 2000, 200_000
# Of columns times outputs. More would not be read, and would double the size of the model.
_MAX_MEANS = 10_000
# A wider matrix holds features that were made from columns, and not columns.
_MAX_PROFILED, _COLUMNS_AT_ONCE = 256, 64
_PARTS, _PART_CELLS = 24, 1 << 19  # a part has at most the larger of 1/24 of X and so many cells


@dataclass(frozen=True, eq=False)
class ScoreProfile:
    """The distribution of a model's scores and decisions on its training rows.

    The first axis of the arrays has two entries: with the rows' weights, and without.

    Attributes
    ----------
    outputs : tuple of Profile
        Of each output's sum of terms.
    flagged : ndarray of shape (2, labels), or None
        The share of the rows that got the positive class, or each of K classes or labels.
    column_means : ndarray of shape (2, columns, outputs), or None
        The mean that each column of the schema added. A pair's part is split evenly.
    """

    outputs: tuple[Profile, ...]
    flagged: Floats | None = None
    column_means: Floats | None = None


def with_score_profile(
    model: Model,
    X: Matrix,
    weight: Floats | None = None,
    scores: Floats | None = None,
    **keywords: Any,
) -> Model:
    """Return the model with a record of how it scores its training rows, from a sample of them.

    Its columns get profiles too, unless they have them and there are no weights.
    ``scores`` of shape (rows, outputs) are used in place of its own, and should be out of fold if
    it fits its rows closely. X may then be None. ``keywords`` are those that its rule needs.
    """
    columns: Any = X if X is None or isinstance(X, Columns) else model.batch(X, check=False).columns
    if scores is None and columns is None:
        scores = model.scores(model.batch(X, check=False))
    n_rows = columns.n_rows if scores is None else len(scores)
    weight = None if weight is None or weight.min() == weight.max() else weight
    size = int(np.clip(_MAX_SCORES // model.intercept.size, _MIN_ROWS, _MAX_ROWS))
    rows = sample_rows(n_rows, size, weight)
    weights = np.ones((2, rows.size))
    if weight is not None:
        weights[0] = weight[rows] / weight.max()
    weights /= weights.sum(axis=1, keepdims=True)
    own, means = None, None
    if columns is not None and model.opaque is None:
        own, means = _scores_and_sums(model, columns, rows, weights)
    found = np.asarray(own) if scores is None else np.asarray(scores)[rows]
    special, by_weight = [()] * found.shape[1], None if weight is None else weights[0]
    needed: dict[str, Any] = {name: keywords.get(name) for name in model.needs}
    needed = {name: x if np.ndim(x) == 0 else np.asarray(x)[rows] for name, x in needed.items()}
    decided = decisions_by_label(model, found, needed)
    profile = ScoreProfile(
        tuple(number_profiles(np.array(found.T, dtype=np.float64), special, by_weight)),
        None if decided is None else weights @ decided,
        means,
    )
    schema = model.schema
    if columns is not None:
        schema = schema.with_profiles(_column_profiles(model, columns, weight))
    return replace(model, schema=schema, provenance=replace(model.provenance, scores=profile))


def _scores_and_sums(
    model: Model, columns: Columns, rows: Indices, weights: Floats
) -> tuple[Floats, Floats | None]:
    """Return the scores and :func:`column_sums` of some rows, copying a small part of X at once."""
    n_parts = min(_PARTS * rows.size // columns.n_rows, rows.size * len(columns) // _PART_CELLS) + 1
    scores, sums = [], []
    for part in np.array_split(np.arange(rows.size), min(n_parts, rows.size)):
        batch = Batch(columns.take(rows[part]))
        scores.append(model.sum.scores(batch))
        sums.append(column_sums(model, batch, weights[:, part]))
    return np.concatenate(scores), None if sums[0] is None else np.sum(np.array(sums), axis=0)


def _column_profiles(model: Model, columns: Columns, weight: Floats | None) -> dict[int, Profile]:
    """Describe the columns in use that have no profile, or that the weights may have changed."""
    fields = model.schema.fields
    if isinstance(fields, NumberFields) and (len(fields) > _MAX_PROFILED or columns.is_sparse):
        return {}
    places = [
        j for j in model.schema.needed(model.used) if weight is not None or not fields[j].profile
    ]
    found = {}
    for j in (j for j in places if fields[j].is_coded):
        slots, known = columns[j].slots(fields[j].categories), fields[j].profile
        profile = Profile.of_slots(slots, len(fields[j].categories) + 2, weight)
        once = np.mean(np.bincount(slots)[slots] == 1)
        found[j] = replace(profile, singletons=max(float(once), known.singletons if known else 0))
    if numbers := [j for j in places if j not in found]:
        rows = number_rows(columns.n_rows, len(numbers), weight)
        sample, weight = columns.take(rows), None if weight is None else weight[rows]
        for start in range(0, len(numbers), _COLUMNS_AT_ONCE):
            some = numbers[start : start + _COLUMNS_AT_ONCE]
            block = np.array(sample.matrix(some).T, dtype=np.float64, order="C")
            profiles = number_profiles(block, [fields[j].special_values for j in some], weight)
            found |= dict(zip(some, profiles, strict=True))
    return found


def decisions_by_label(model: Model, scores: Floats, keywords: dict[str, Any]) -> Array | None:
    """Return which rows get the positive class, or each class or label; None if undecided."""
    if model.rule is None or any(keywords.get(name) is None for name in model.needs):
        return None
    decided = model.decisions(scores, **keywords)
    if model.task == "classes":
        assert model.labels is not None
        return np.asarray(decided[:, None] == np.arange(model.labels.size))
    return decided.reshape(len(scores), -1) != 0


def column_sums(model: Model, batch: Batch, weights: Floats) -> Floats | None:
    """Return, for each row of ``weights``, the weighted sum of what each column adds."""
    if model.opaque is not None or len(model.schema) * model.intercept.size > _MAX_MEANS:
        return None
    sums = np.zeros((len(weights), len(model.schema), model.intercept.size))

    def share(places: Any, added: Floats) -> None:
        sums[:, list(places)] += added[:, None] / max(len(places), 1)

    for term in model.terms:
        if not isinstance(term, Linear):
            share(term.columns, weights @ term.scores(batch))
        elif isinstance(term.inputs, tuple):
            for value, coef in zip(term.inputs, term.coef.T, strict=True):
                share(places_of([value]), np.outer(weights @ batch(value), coef))
        else:
            X, coef = batch.columns.matrix(term.inputs), term.coef
            coef = coef if term.scales is None else coef / term.scales
            totals = np.asarray(X.T @ weights.T).T
            if np.isnan(totals).any():  # a column that is not read, or whose gaps count as 0
                totals = weights @ np.nan_to_num(X)
            sums[:, term.inputs] += totals[:, :, None] * coef.T
    return sums
