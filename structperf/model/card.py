"""A model of whole points as the card that people add up by hand, and its table of risks."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Floats, Indices, Matrix
from structperf.io.printing import TextTable, inert_csv, render
from structperf.model.model import Model
from structperf.model.slot_names import slot_name
from structperf.model.terms import Term

BASE = "(base)"
_MAX_BANDS = 16  # of totals, in the printed table of risks


@dataclass(frozen=True, eq=False)
class CardTerm(Term):
    """One column of a card.

    Attributes
    ----------
    lines : ndarray
        The line on which each slot is printed.
    rows, shares, positives : ndarray
        For each slot: its training rows, their share of all weight, and that of their positives.
    """

    lines: Indices = field(kw_only=True)
    rows: Floats = field(kw_only=True)
    shares: Floats = field(kw_only=True)
    positives: Floats = field(kw_only=True)


def is_card(model: Model) -> bool:
    """Say whether a model was made as a card, and still adds up tables of one column each."""
    tables = all(isinstance(term, Term) and len(term.axes) == 1 for term in model.terms)
    return model.provenance.scale is not None and tables


@dataclass(frozen=True, eq=False)
class Scorecard:
    """The card of a model. It prints as text, and draws itself in a notebook."""

    model: Model

    def __post_init__(self) -> None:
        if not is_card(self.model):
            raise ValueError("this model is not a scorecard; StructScorecard makes one")

    @property
    def n_conditions(self) -> int:
        """How many cuts and splits there are. A line that takes another's points is neither."""
        total = 0
        for term in self.model.terms:
            (axis,), values = term.axes, term.values[:, 0]
            n_regular = axis.size - len(axis.special_values) - 1
            lines = term.lines if isinstance(term, CardTerm) else np.arange(axis.size)
            regular = set(zip(lines[:n_regular], values[:n_regular], strict=True))
            total += len(regular) - 1 + np.setdiff1d(values[n_regular:], values[:n_regular]).size
        return total

    def points(self, X: Matrix) -> Any:
        """Return each row's total: the sum of its lines."""
        return self.points_of(self.model.scores(X)[:, 0])

    def points_of(self, scores: Any) -> Any:
        """Return the model's scores as points, which are whole unless it was revised by hand."""
        points = self.sign * scores + 0.0
        return points.astype(np.int64) if self._is_whole else points

    def table(self) -> pd.DataFrame:
        """Return a row for each line: "column", "bin", "points", and training "rows" and "rate"."""
        lines = [line for term in self.model.terms for line in self._lines(term)]
        provenance, intercept = self.model.provenance, self.model.intercept[0]
        if intercept or not lines:
            rate = np.nan if provenance.label_shares is None else provenance.label_shares[1]
            counted = (term.rows.sum() for term in self.model.terms if isinstance(term, CardTerm))
            lines.insert(0, (BASE, "every row", intercept, next(counted, provenance.n_rows), rate))
        table = pd.DataFrame(lines, columns=["column", "bin", "points", "rows", "rate"])
        rows = table["rows"].astype(np.float64).round()
        return table.assign(
            points=self.points_of(table["points"].to_numpy()),
            rows=rows if rows.isna().any() else rows.astype(np.int64),
        )

    def risk_table(self) -> pd.DataFrame:
        """Return the "risk" of the positive class and the "decision" at each total of "points".

        Where the decision also depends on a row's amount, there is none.
        """
        model = self.model
        low, high = (
            model.intercept[0] + sum(end(term.values) for term in model.terms)
            for end in (np.min, np.max)
        )
        scores = np.arange(math.floor(low), math.ceil(high) + 1.0)[:: self.sign, None]
        table = pd.DataFrame({"points": self.sign * scores[:, 0].astype(np.int64)})
        table["risk"] = model.probabilities(scores)[:, 0]
        if not model.needs and model.labels is not None:
            table["decision"] = model.labels[model.decisions(scores).astype(np.intp)]
        return table

    def to_csv(self) -> str:
        """Return :meth:`table` as CSV, in which no text is a formula."""
        return inert_csv(self.table())

    def to_text(self) -> str:
        """Return the card and its table of risks, in columns of plain text."""
        return self._printed("text")

    def to_markdown(self) -> str:
        """Return the same as Markdown."""
        return self._printed("markdown")

    def to_html(self) -> str:
        """Return the same as a fragment of HTML."""
        return self._printed("html")

    __str__, _repr_html_ = to_text, to_html

    def __repr__(self) -> str:
        return self.to_text()

    @property
    def sign(self) -> int:
        """−1 on a lender's scale, where more points are safer."""
        scale: Any = self.model.provenance.scale
        return 1 if scale.pdo is None else -1

    @cached_property
    def _is_whole(self) -> bool:
        parts = [self.model.intercept, *(term.values for term in self.model.terms)]
        return all((part == np.rint(part)).all() for part in parts)

    def lines_of(self, term: Any) -> list[tuple[str, list[int]]]:
        """Return the name and the slots of each line of one of the card's terms."""
        (axis,), schema = term.axes, self.model.schema
        keys = term.lines if isinstance(term, CardTerm) else np.arange(axis.size)
        slots_of: dict[Any, list[int]] = {}
        for slot, key in enumerate(zip(keys.tolist(), term.values[:, 0].tolist(), strict=True)):
            slots_of.setdefault(key, []).append(slot)
        joint = ", " if axis.edges is None else " or "
        return [(joint.join(slot_name(axis, schema, k) for k in s), s) for s in slots_of.values()]

    def _lines(self, term: Any) -> list[tuple[Any, ...]]:
        lines, column = [], term.part_names(self.model.schema.names)[0]
        for name, slots in self.lines_of(term):
            rows = rate = np.nan
            if isinstance(term, CardTerm):
                rows, share = term.rows[slots].sum(), term.shares[slots].sum()
                rate = term.positives[slots].sum() / share if share else np.nan
            lines.append((column, name, term.values[slots[0], 0], rows, rate))
        return lines

    def _printed(self, form: str) -> str:
        table, positive = self.table(), str(self.model.labels[1])  # type: ignore[index]
        card = [
            [
                "" if repeats else column,
                name,
                f"{points:g}",
                _or_blank(rows, ",.0f"),
                _percent(rate),
            ]
            for repeats, (column, name, points, rows, rate) in zip(
                table["column"].duplicated(), table.itertuples(index=False), strict=True
            )
        ]
        blocks: list[str | TextTable] = [
            self.heading(positive),
            TextTable(["column", "bin", "points", "rows", "rate"], card, "llrrr"),
            self.bands(),
        ]
        if self.model.needs:
            blocks.append(
                f"The decision depends on the risk and on {' and '.join(self.model.needs)}."
            )
        return render(blocks, form)

    def heading(self, positive: str) -> str:
        """Return how to read the card, given the name of the positive class."""
        scale: Any = self.model.provenance.scale
        text = f"Add one line of each column. The risk is that of the class {positive}"
        if scale.pdo is None:
            return f"{text}, and rises with the points."
        return (
            f"{text}. The odds against it are {scale.base_odds:g} to 1 at {scale.base_points:g} "
            f"points, and double every {scale.pdo:g} points."
        )

    def bands(self) -> TextTable:
        """Return the table of risks in bands of a round width, none of which spans the cut."""
        table = self.risk_table()
        widths = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
        width = next(w for w in widths if len(table) <= _MAX_BANDS * w + _MAX_BANDS // 2)
        decided = [table["decision"].map(str)] if "decision" in table else []
        cells = []
        for _, band in table.groupby([table["points"] // width, *decided], sort=False):
            ends = band.iloc[[0, -1]]
            cells.append(
                [
                    " to ".join(dict.fromkeys(map(str, ends["points"]))),
                    " to ".join(dict.fromkeys(map(_percent, ends["risk"]))),
                    *(decision[band.index[0]] for decision in decided),
                ]
            )
        return TextTable(["total", "risk", "decision"][: 2 + len(decided)], cells, "rrl")


def _or_blank(number: float, form: str) -> str:
    return "" if math.isnan(number) else format(number, form)


def _percent(share: float) -> str:
    """Write a share with two digits of its distance from 0 or 1, or with one decimal."""
    distance = min(share, 1 - share)
    decimals = min(-1 - math.floor(math.log10(distance)), 6) if 0 < distance < 0.01 else 1
    return _or_blank(share, f".{decimals}%")
