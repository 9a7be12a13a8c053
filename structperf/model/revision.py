"""The record of a change that a person made to a fitted model, and the terms that they stated."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from structperf._typing import Floats
from structperf.io.errors import count, listing
from structperf.model.terms import Term


@dataclass(frozen=True, eq=False)
class StatedTerm(Term):
    """A table as a person gave it. ``shares`` are those of the rows in each of its cells."""

    shares: Floats = field(kw_only=True)

    def centred(self) -> Term:
        """Return the table less its mean, as a fitted one is."""
        mean = self.shares @ np.nan_to_num(self.values.reshape(self.shares.size, -1))
        return Term(self.name, self.axes, self.values - mean, self.importance)


@dataclass(frozen=True)
class Revision:
    """What was changed, and what it cost on the rows that the revision was made with.

    Attributes
    ----------
    replaced, added, dropped : tuple of str
        The names of those terms.
    prior : tuple of float, optional
        The share of each class, if it was stated anew.
    before, after : float
        The model's measure, named ``measure``, on the ``n_rows`` rows.
    low, high : float
        A 95% interval of after − before, from a paired bootstrap.
    changed : float, optional
        The share of the rows that got another decision; None for a ranking.
    reason : str
    """

    replaced: tuple[str, ...]
    added: tuple[str, ...]
    dropped: tuple[str, ...]
    prior: tuple[float, ...] | None
    measure: str
    before: float
    after: float
    low: float
    high: float
    changed: float | None
    n_rows: int
    reason: str = ""

    def __str__(self) -> str:
        lists = {"replaced": self.replaced, "added": self.added, "dropped": self.dropped}
        done = [f"{verb} {listing(names, 20)}" for verb, names in lists.items() if names]
        if self.prior is not None and len(self.prior) == 2:
            done.append(f"set the share of positives to {self.prior[1]:.4g}")
        elif self.prior is not None:
            done.append(f"set the classes' shares to {', '.join(f'{p:.4g}' for p in self.prior)}")
        what = "; ".join(done) or "refitted the calibration and the cut"
        text = f"{what[0].upper()}{what[1:]}. On {count(self.n_rows, 'row')}, {self.measure} "
        text += f"went from {self.before:.4f} to {self.after:.4f}"
        if not math.isnan(self.low):
            text += f" (a change of {self.low:+.4f} to {self.high:+.4f}, at 95%)"
        if self.changed is not None:
            text += f", and {self.changed:.1%} of the decisions changed"
        return f"{text}." + f" Reason: {self.reason}" * bool(self.reason)
