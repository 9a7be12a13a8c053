"""How far new rows are from a model's training rows, counted in bounded memory.

A column is compared with its profile bin by bin. An alarm needs a difference that is both large
and, by a two-sample G-test, more than chance gives among so many rows and columns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.io.errors import quote
from structperf.model.columns import Codes, Columns
from structperf.model.expressions import Batch
from structperf.model.fields import COMMON_ROWS, COMMON_SHARE, Field, NumberFields
from structperf.model.mismatch import Mismatches
from structperf.model.model import Model
from structperf.model.profile import Profile
from structperf.model.score_profile import column_sums, decisions_by_label
from structperf.model.slot_names import MISSING, OTHER, written
from structperf.model.terms import Term
from structperf.model.text import TextTerm

SCORE = "(score)"
# The index from which, by lenders' convention, a population has shifted.
MIN_PSI = 0.1
# The chance of any false alarm in a run, split evenly among its tests.
_LEVEL = 0.01
_MIN_SHIFT, _MIN_ROWS_FOR_MEAN = 0.35, 30  # in standard deviations: about that index
_MIN_ODDS_RATIO = 2.0  # of being flagged
_MIN_BIN_SHARE = 0.05  # rarer categories share a bin, and none of them is called common
_MAX_TRACKED = 2000  # categories whose rows are counted, to find one that has become common
_ROWS_FOR_UNITS = 4096  # of each chunk


class Stability(NamedTuple):
    """A column's or a score's population stability index, and why it raises an alarm, if so."""

    psi: float
    cause: str = ""


@dataclass(frozen=True)
class Drift:
    """The result of a :class:`DriftCounter`.

    Attributes
    ----------
    table : DataFrame
        A row for each column in use, then "(score)", with "psi", "alarm", "cause" and "shift". The
        columns' shifts add up to the change in the mean score; of several, the one that moved most.
    flagged, expected_flagged : ndarray or None
        The share of these rows, and of the training rows, that is flagged or gets each label.
    """

    table: pd.DataFrame
    n_rows: int
    flagged: Floats | None
    expected_flagged: Floats | None


class DriftCounter:
    """Takes new rows a chunk at a time, and compares them with the model's training rows."""

    def __init__(self, model: Model) -> None:
        self.model, self._known, self.n_rows = model, model.provenance.scores, 0
        schema = model.schema
        if self._known is None and not schema.profiled:
            raise ValueError(
                "this model holds no record of its training rows, as an older release or another "
                "library trained it; fit it again to monitor it"
            )
        is_matrix = isinstance(schema.fields, NumberFields) and not schema.named
        self._places = schema.profiled if is_matrix else schema.needed(model.used)
        fields = {j: schema.fields[j] for j in self._places}
        self._columns = {
            j: _CategoryBins(field) if field.is_coded else _NumberBins(field)
            for j, field in fields.items()
            if field.profile is not None and field.profile.n_rows
        }
        outputs = () if self._known is None else self._known.outputs
        self._outputs = [_NumberBins(Field(SCORE, profile=profile)) for profile in outputs]
        self._mismatches = Mismatches(schema, self._places, min_share=0.01)
        self._n_flagged: Array | None = None
        self._sums: Floats | None = None

    def add(self, X: Matrix, **keywords: Any) -> Floats:
        """Count some rows, and return their scores. ``keywords`` are any that the rule needs."""
        model = self.model
        batch = X if isinstance(X, Batch) else model.batch(X, check=False)
        columns: Columns | None = batch.columns
        if columns is None and self._columns:
            columns = model.schema.read(batch.X, check=False)
        if columns is not None:
            self._mismatches.add(columns, _ROWS_FOR_UNITS)
            for j, bins in self._columns.items():
                bins.add(columns[j])
        self.n_rows += batch.n_rows
        scores = model.scores(batch)
        for bins, column in zip(self._outputs, scores.T, strict=False):
            bins.add(np.ascontiguousarray(column))
        if (decided := decisions_by_label(model, scores, keywords)) is not None:
            self._n_flagged = _plus(self._n_flagged, decided.sum(axis=0))
        if self._known is not None and self._known.column_means is not None:
            self._sums = _plus(self._sums, column_sums(model, batch, np.ones((1, batch.n_rows))))
        return scores

    def result(self) -> Drift:
        level = _LEVEL / (len(self._columns) + len(self._outputs) + 1)
        found = dict.fromkeys(self._places, Stability(np.nan))
        found |= {j: bins.finding(level, MIN_PSI) for j, bins in self._columns.items()}
        for j, cause in self._mismatches.findings().items():
            found[j] = Stability(found[j].psi, cause)
        flagged = None if self._n_flagged is None else self._n_flagged / self.n_rows
        score, output, weighting = self._score_finding(level, flagged)
        shifts = np.full(len(found) + 1, np.nan)
        if self._known is not None and self._sums is not None:
            change = self._sums[0] / self.n_rows - self._known.column_means[weighting]  # type: ignore[index]
            shifts = np.append(change[self._places, output], change[:, output].sum())
        psi, causes = zip(*found.values(), score, strict=True)
        names = [self.model.schema.names[j] for j in found]
        table = pd.DataFrame(
            {"psi": psi, "alarm": list(map(bool, causes)), "cause": causes, "shift": shifts},
            pd.Index([*names, SCORE], name="column"),
        )
        expected = None if self._known is None else self._known.flagged
        return Drift(table, self.n_rows, flagged, None if expected is None else expected[weighting])

    def _score_finding(self, level: float, flagged: Floats | None) -> tuple[Stability, int, int]:
        """Return the finding on the output that moved most, its place, and the nearer weighting."""
        if self._known is None:
            return Stability(np.nan), 0, 0
        allowance = _optimism(self.model, self._known.outputs[0])
        findings = [bins.finding(level, MIN_PSI + allowance) for bins in self._outputs]
        at = max(range(len(findings)), key=lambda k: (bool(findings[k].cause), findings[k].psi))
        (psi, cause), weighting = findings[at], self._outputs[at].nearer()[0]
        if cause and len(findings) > 1 and self.model.labels is not None:
            cause = f"for {quote(self.model.labels[at])}, {cause}"
        known = self._known.flagged
        if flagged is not None and known is not None and flagged.size == 1:
            n_rows = self._known.outputs[0].n_rows
            new, ratio = np.append(flagged, 1 - flagged), _MIN_ODDS_RATIO * np.exp(10 * allowance)

            def differs(share: float) -> bool:
                low, high = sorted([share * new[1], (1 - share) * new[0]])
                chance = _p_value(np.array([share, 1 - share]) * n_rows, new * self.n_rows)
                return bool(high > ratio * low and chance < level)

            if all(map(differs, known[:, 0])):
                cause = f"{new[0]:.1%} of the rows are flagged, against {known[weighting, 0]:.1%}"
        return Stability(psi, cause), at, weighting


def _plus(total: Array | None, more: Array | None) -> Array | None:
    return more if total is None else total + more


def _optimism(model: Model, scores: Profile) -> float:
    """Return the index by which a model's training scores may differ from those of unseen rows.

    Words and categories that few rows have are fitted to those very rows, and seldom recur.
    """
    n_rare = 0
    for term in model.terms:
        if isinstance(term, TextTerm):
            n_rare += term.coef.shape[1]
        elif isinstance(term, Term):
            n_rare += sum(axis.size for axis in term.axes if axis.categories is not None)
        elif model.opaque is None and not model.schema.profiled:
            n_rare += len(term.columns)
    return min(2 * n_rare / (model.provenance.n_rows or scores.n_rows), 5.0)


class _Bins:
    """The new rows' ``counts`` beside the training ``shares``: with weights, and without."""

    counts: Array

    def __init__(self, field: Field, bin_of_slot: Indices, n_bins: int) -> None:
        assert field.profile is not None
        self.field, self.profile = field, field.profile
        both = self.profile.shares, self.profile.unweighted or self.profile.shares
        self.shares = np.array([np.bincount(bin_of_slot, one, n_bins) for one in both])
        self.counts = np.zeros(n_bins, dtype=np.int64)

    def add(self, column: Any) -> None:
        raise NotImplementedError

    def name(self, at: int) -> str:
        raise NotImplementedError

    def nearer(self) -> tuple[int, Floats]:
        """Return the weighting of the training rows that the new ones are nearer, and its terms."""
        terms = [_psi_terms(one, self.profile.n_rows, self.counts) for one in self.shares]
        at = int(terms[1].sum() < terms[0].sum())
        return at, terms[at]

    def finding(self, level: float, min_psi: float) -> Stability:
        weighting, terms = self.nearer()
        old, new, psi = self.shares[weighting], self.counts / self.counts.sum(), float(terms.sum())
        is_empty = new[-1] == 1 > old[-1]
        if (psi < min_psi and not is_empty) or (
            _p_value(old * self.profile.n_rows, self.counts) >= level
        ):
            return Stability(psi)
        at = int(np.argmax(np.where(new > old, terms, -1)))
        return Stability(
            psi, f"{new[at]:.1%} of the rows are {self.name(at)}, against {old[at]:.1%}"
        )


class _NumberBins(_Bins):
    """Below the training range, each bin, above the range, each special value, and missing."""

    def __init__(self, field: Field) -> None:
        assert field.profile is not None
        low, edges, high = field.profile.low, field.profile.edges, field.profile.high
        lowest = -np.inf if low is None else np.nextafter(low, -np.inf)
        highest = np.inf if high is None else high
        self._edges = np.maximum.accumulate([min([lowest, *edges]), *edges, highest])
        slots = np.arange(len(field.profile.shares))
        self._sums = np.zeros(3)  # of a sample of the standardised values, and of their squares
        super().__init__(field, slots + 1 + (slots > len(edges)), slots.size + 2)

    def add(self, column: Floats) -> None:
        special = [np.count_nonzero(column == code) for code in self.field.special_values]
        n_missing = np.count_nonzero(np.isnan(column))
        if any(special):
            column = column[~np.isin(column, self.field.special_values)]
        above = [np.count_nonzero(column > edge) for edge in self._edges]
        if self._edges[0] == -np.inf:
            above[0] = column.size - n_missing
        self.counts += [*-np.diff([column.size - n_missing, *above, 0]), *special, n_missing]
        if self.profile.moments is not None and self.field.name != SCORE:
            (mean, spread), some = (
                self.profile.moments,
                column[:: 1 + column.size // _ROWS_FOR_UNITS],
            )
            z = (np.clip(some[~np.isnan(some)], self._edges[0], self._edges[-1]) - mean) / spread
            self._sums += np.array([z.size, z.sum(), z @ z])

    def finding(self, level: float, min_psi: float) -> Stability:
        """Bins can miss a shift of whole numbers by less than one, so the mean is tested too."""
        found, (n, total, squares) = super().finding(level, min_psi), self._sums
        if found.cause or n < _MIN_ROWS_FOR_MEAN or abs(shift := total / n) < _MIN_SHIFT:
            return found
        n_trained = self.profile.n_rows * self.shares[0, : self._edges.size + 1].sum()
        variance = max(squares / n - shift**2, 1.0) / n + 1 / n_trained
        if n_trained < _MIN_ROWS_FOR_MEAN or chdtrc(1, shift**2 / variance) >= level:
            return found
        return Stability(found.psi, f"the mean has moved by {shift:+.2f} standard deviations")

    def name(self, at: int) -> str:
        if at > self._edges.size:
            codes = written(self.field.special_values, digits=17)
            return [*codes, MISSING][at - self._edges.size - 1]
        if at in (0, self._edges.size):
            return f"{'above' if at else 'below'} the training range"
        if self.field.kind == "flag" and self._edges.size == 3:
            return ("false", "true")[at - 1]
        edges = written(self._edges[1:-1].tolist(), self.field.kind)
        ends = [f"above {edge}" for edge in edges[at - 2 : at - 1] if at > 1]
        return " and ".join(ends + [f"up to {edge}" for edge in edges[at - 1 : at]]) or "filled"


class _CategoryBins(_Bins):
    """Each common category, groups of those that are less so, all others, and missing."""

    def __init__(self, field: Field) -> None:
        assert field.profile is not None
        shares = np.array(field.profile.unweighted or field.profile.shares)[:-2]
        rows = shares * field.profile.n_rows
        # The share of a category of few rows is overstated, by its having been seen at all.
        alone = ((shares >= COMMON_SHARE) & (rows >= COMMON_ROWS)) | (shares >= _MIN_BIN_SHARE)
        alone &= rows >= COMMON_ROWS / 4
        grouped = ~alone & (rows >= COMMON_ROWS)
        groups = np.unique(
            np.cumsum(shares * grouped)[grouped] // _MIN_BIN_SHARE, return_inverse=True
        )
        self._names = [quote(c) for c, own in zip(field.categories, alone, strict=True) if own]
        self._bins = np.full(shares.size + 2, len(self._names) + groups[0].size)
        self._bins[:-2][alone] = np.arange(len(self._names))
        self._bins[:-2][grouped] = len(self._names) + groups[1]
        self._bins[-1] += 1
        self._rare = Counter[Any]()
        super().__init__(field, self._bins, self._bins[-1] + 1)

    def add(self, column: Codes) -> None:
        counts = np.bincount(column.codes + 1, minlength=column.distinct.size + 1)
        each = Codes(np.arange(-1, column.distinct.size), column.distinct, column.matching)
        bins = self._bins[each.slots(self.field.categories)]
        self.counts += np.bincount(bins, counts, self.counts.size).astype(np.int64)
        if self.field.kind == "category":
            rare = np.flatnonzero((bins[1:] >= len(self._names)) & (counts[1:] > 0))
            self._rare.update(dict(zip(column.distinct[rare], counts[1:][rare], strict=True)))
            if len(self._rare) > _MAX_TRACKED:
                self._rare = Counter(dict(self._rare.most_common(_MAX_TRACKED // 2)))

    def name(self, at: int) -> str:
        if at >= self.counts.size - 2:
            is_text = self.field.kind == "text"
            return ("filled" if is_text else OTHER, MISSING)[at - self.counts.size]
        return self._names[at] if at < len(self._names) else "in a group of rare categories"

    def finding(self, level: float, min_psi: float) -> Stability:
        found, n_rows, n_trained = (
            super().finding(level, min_psi),
            self.counts.sum(),
            self.profile.n_rows,
        )
        for value, n in self._rare.most_common(1):
            # Its name may be forgotten, but it was rarer than a common category.
            bound = min(max(COMMON_SHARE, COMMON_ROWS / n_trained), _MIN_BIN_SHARE + 5 / n_trained)
            bound = min(bound, self.shares[:, len(self._names) : -1].sum(axis=1).max())
            old, new = np.array([bound, 1 - bound]) * n_trained, np.array([n, n_rows - n])
            is_significant = _p_value(old, new) < level * max(bound, COMMON_SHARE)  # of many such
            if n / n_rows >= max(2 * bound, 0.8 * _MIN_BIN_SHARE) and is_significant:
                cause = f"{n / n_rows:.1%} of the rows are {quote(value)}, which was rare or unseen"
                return Stability(found.psi, cause)
        return found


def _psi_terms(old: Floats, n_old: float, counts: Array) -> Floats:
    """Return each bin's (new − old) · log(new / old), where an empty bin gets half a row."""
    new = counts / counts.sum()
    old, new = (
        np.maximum(old, np.minimum(new, 0.5 / n_old)),
        np.maximum(new, np.minimum(old, 0.5 / counts.sum())),
    )
    return np.asarray(xlogy(new - old, new) - xlogy(new - old, old))


def _p_value(old: Sequence[float] | Array, new: Sequence[float] | Array) -> float:
    """Return the p-value of the G-test that two samples' counts by bin have one distribution."""
    table = np.array([old, new], dtype=np.float64)
    table = table[:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = max(2 * xlogy(table, table / expected).sum(), 0.0)
    return float(chdtrc(max(table.shape[1] - 1, 1), statistic))
