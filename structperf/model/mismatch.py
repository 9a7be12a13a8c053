"""Whether new rows fit a schema: unseen categories, columns gone empty, and other units."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from structperf._typing import Floats
from structperf.io.errors import count, listing, quote
from structperf.model.categories import Codes
from structperf.model.columns import Columns
from structperf.model.fields import Field
from structperf.model.profile import FEW, Profile, log_sizes, sample_rows

if TYPE_CHECKING:
    from structperf.model.schema import Schema

# A heavy tail often passes the training range, but seldom by this many times its width.
FAR = 10
# Units differ by more than this factor, as months and years do; samples of one population do not.
_OTHER_UNIT = 5
# Log-likelihood ratios that show a higher rate: of what training never saw, and of anything else.
_EVIDENCE_OF_NEW, _EVIDENCE = 6.0, 12.0
_MIN_ODDS_RATIO = 3
# Short of this share of the cells that training had filled, a column has not gone empty.
_MIN_EMPTIED = 0.2
_MAX_NAMED = 8
_CELLS_AT_ONCE = 1 << 17


class Reference:
    """The profiles of a schema's fields, with the ranges of its numbers side by side."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.places = [j for j, field in enumerate(fields) if field.profile is not None]
        self.coded = [j for j in self.places if fields[j].is_coded]
        self.numbers = [j for j in self.places if not fields[j].is_coded]
        spans = [_span(fields[j]) for j in self.numbers]
        self.spans = np.array(spans, dtype=np.float64).reshape(-1, 4).T[..., None]


def _span(field: Field) -> tuple[float, float, float, float]:
    """Return the bounds of the usual values, then those beyond which a value is far out."""
    assert field.profile is not None
    low, high = field.profile.low, field.profile.high
    if field.kind == "flag":
        return 0, 1, 0, 1
    if low is None or high is None or field.kind == "date":  # later dates are to be expected
        return -np.inf, np.inf, -np.inf, np.inf
    return low, high, low - FAR * (high - low), high + FAR * (high - low)


class Mismatches:
    """Counts what does not fit a schema, over any number of chunks of rows.

    A rate is held against a column only if it is well above that of training, and by more than
    chance allows. With ``strict``, so is any unseen category, empty cell or far value where
    training gave no sign of one. With ``min_share``, fewer rows than that are never a finding, and
    what training never saw needs as much evidence as anything else.
    """

    def __init__(
        self,
        schema: Schema,
        used: Iterable[int] | None = None,
        strict: bool = False,
        min_share: float = 0.0,
    ) -> None:
        self._min_share = min_share
        self._fields, self._strict, known = schema.fields, strict, schema.reference
        self._coded, self._numbers, self._spans = known.coded, known.numbers, known.spans
        self._special = schema.special_values
        if used is not None and not (wanted := set(used)).issuperset(known.places):
            self._spans = known.spans[:, [j in wanted for j in known.numbers]]
            self._numbers = [j for j in known.numbers if j in wanted]
            self._coded = [j for j in known.coded if j in wanted]
        self._n_rows = self._n_sampled = 0
        # For each column of numbers: its empty, outside and far cells, then ``log_sizes``.
        self._sums = np.zeros((6, len(self._numbers)))
        self._n_unseen = dict.fromkeys(self._coded, 0)
        self._n_empty = dict.fromkeys(self._coded, 0)
        self._examples: dict[int, list[object]] = {}

    def add(self, columns: Columns, max_rows: int | None = None) -> None:
        """Count some rows. Of their numbers, look at no more than ``max_rows``."""
        self._n_rows += columns.n_rows
        for j in self._coded:
            self._add_codes(j, columns[j])
        if not self._numbers:
            return
        if max_rows and columns.n_rows > max_rows:
            columns = columns.take(sample_rows(columns.n_rows, max_rows))
        self._n_sampled += columns.n_rows
        step = max(1024, _CELLS_AT_ONCE // len(self._numbers))
        for start in range(0, columns.n_rows, step):
            run = columns if columns.n_rows <= step else columns.take(slice(start, start + step))
            self._add_numbers(np.array(run.matrix(self._numbers).T, dtype=np.float64, order="C"))

    def _add_codes(self, j: int, column: Codes) -> None:
        field = self._fields[j]
        self._n_empty[j] += int(np.count_nonzero(column.codes < 0))
        if field.kind == "text" or field.known.issuperset(column.distinct):
            return
        counts = np.bincount(column.codes + 1, minlength=column.distinct.size + 1)[1:]
        counts[[value in field.known for value in column.distinct]] = 0
        self._n_unseen[j] += int(counts.sum())
        commonest = np.argsort(-counts, kind="stable")[: min(4, np.count_nonzero(counts))]
        found = [*self._examples.get(j, ()), *column.distinct[commonest]]
        self._examples[j] = list(dict.fromkeys(found))[:4]

    def _add_numbers(self, block: Floats) -> None:
        low, high, lowest, highest = self._spans
        self._sums[0] += np.isnan(block).sum(axis=1)
        for at, j in enumerate(self._numbers):
            if j in self._special:
                block[at, np.isin(block[at], self._special[j])] = np.nan
        if block.shape[1] >= FEW:
            self._sums[3:] += log_sizes(block)
        if (outside := (block < low) | (block > high)).any():
            far = ((block < lowest) | (block > highest)) & np.isfinite(block)
            self._sums[1:3] += outside.sum(axis=1), far.sum(axis=1)
            for at in np.flatnonzero(far.any(axis=1)).tolist():
                self._examples.setdefault(self._numbers[at], [block[at, far[at].argmax()]])

    def findings(self) -> dict[int, str]:
        """Return what is amiss, by the column's place."""
        found = {j: "; ".join(self._of_codes(j)) for j in self._coded}
        for at in np.flatnonzero(self._sums.any(axis=0)).tolist():
            j = self._numbers[at]
            found[j] = "; ".join(self._of_numbers(j, *self._sums[:, at].tolist()))
        return {j: found[j] for j in sorted(found) if found[j]}

    def remarks(self) -> list[str]:
        """Return a line for each column that does not fit."""
        return [f"column {quote(self._fields[j].name)}: {s}" for j, s in self.findings().items()]

    def message(self) -> str:
        """Return the text of one warning; empty if the rows fit."""
        if not (remarks := self.remarks()):
            return ""
        if rest := [self._fields[j].name for j in self.findings()][_MAX_NAMED:]:
            remarks[_MAX_NAMED:] = [f"also {listing(rest, 20)}"]
        return "these rows differ from those of training: " + "\n".join(remarks)

    def _of_codes(self, j: int) -> Iterator[str]:
        profile, n_unseen = self._fields[j].profile, self._n_unseen[j]
        assert profile is not None
        yield from self._of_gaps(profile, self._n_empty[j], self._n_rows)
        if n_unseen:
            usual = min(_share(profile, -2) + profile.singletons, 1.0)
            if self._is_more(n_unseen, self._n_rows, usual, profile, _EVIDENCE_OF_NEW):
                seen = self._examples[j]
                examples = listing(seen[:3]) + ", ..." * (len(seen) > 3)
                yield f"{count(n_unseen, 'row')} with a category not seen in training ({examples})"

    def _of_gaps(self, profile: Profile, n_empty: int, n_rows: int) -> Iterator[str]:
        if not n_empty:
            return
        usual = _share(profile, -1)
        is_many = n_empty / n_rows - usual > _MIN_EMPTIED * (1 - usual)
        if (is_many or (self._strict and not usual)) and self._is_more(
            n_empty, n_rows, usual, profile, _EVIDENCE
        ):
            rows = count(n_rows, "row")
            yield f"{count(n_empty, 'empty cell')} in {rows}, against {usual:.0%} in training"

    def _of_numbers(self, j: int, *sums: float) -> Iterator[str]:
        field, profile = self._fields[j], self._fields[j].profile
        assert profile is not None
        (n_empty, n_outside, n_far, n_sized), (total, squares) = map(int, sums[:4]), sums[4:]
        yield from self._of_gaps(profile, n_empty, self._n_sampled)
        n_filled, mean = self._n_sampled - n_empty, total / max(n_sized, 1)
        error = math.sqrt(max(squares - mean * total, 0) / max(n_sized, 1))
        error *= math.sqrt(1 / max(n_sized, 1) + 1 / max(_n_sized(profile), 1))
        shift = abs(mean - math.log(profile.size)) if profile.size and n_sized >= FEW else 0.0
        if field.kind == "flag":
            if n_far:
                yield f"it was true or false in training, but holds {self._examples[j][0]:g}"
            return
        if n_far and self._is_more(n_far, n_filled, 0.0, profile, _EVIDENCE_OF_NEW):
            finding = f"{count(n_far, 'value')}, such as {self._examples[j][0]:g}, far outside"
        elif n_filled >= FEW and 2 * n_outside > n_filled:
            finding = f"{n_outside} of {n_filled} values are outside"
        elif shift > max(math.log(_OTHER_UNIT), 6 * error):
            typical = math.exp(min(mean, 709.0))
            finding = f"a typical value is {typical:.3g}, far from {profile.size:.3g} in"
        else:
            return
        span = f"{profile.low:g} to {profile.high:g}" + " seconds" * (field.kind == "date")
        yield f"{finding} the training range, {span}; has the unit changed?"

    def _is_more(self, k: int, n: int, usual: float, profile: Profile, of_new: float) -> bool:
        """Whether k of n rows are clearly more than the ``usual`` share, by a G-test."""
        if self._strict and not usual:
            return True
        if not profile.n_rows or k < self._min_share * n:
            return False
        if k * (1 - usual) <= _MIN_ODDS_RATIO * usual * (n - k):
            return False
        pooled = (k + usual * profile.n_rows) / (n + profile.n_rows)
        evidence = n * _divergence(k / n, pooled) + profile.n_rows * _divergence(usual, pooled)
        return evidence > (_EVIDENCE if usual or self._min_share else of_new)


def _share(profile: Profile, slot: int) -> float:
    """New rows may be like the training rows with their weights, or without."""
    return max(profile.shares[slot], (profile.unweighted or profile.shares)[slot])


def _n_sized(profile: Profile) -> float:
    """Return a lower bound on the number of training values behind ``profile.size``."""
    with_zero = sum(edge < 0 for edge in profile.edges)
    bins = profile.shares[: len(profile.edges) + 1]
    return max(FEW, min(profile.n_rows, 1000) * (sum(bins) - bins[with_zero]))


def _divergence(p: float, q: float) -> float:
    """Return the Kullback–Leibler divergence of two Bernoulli distributions."""
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a > 0)
