"""The section that compares the rows with those of training."""

from __future__ import annotations

import re

from structperf.model.drift import MIN_PSI, SCORE, DriftCounter
from structperf.model.expressions import Batch
from structperf.workflows.report.page import (
    Finding,
    PageTable,
    Section,
    decimal,
    listed,
    percent,
    quoted,
)
from structperf.workflows.report.review import Review

_SHOWN_COLUMNS = 60
# A cause may quote a value that only one row has.
_EXAMPLES = re.compile(r", such as \S+,|, but holds \S+$|(?<=not seen in training) \(.*", re.S)


def drift(review: Review, batch: Batch) -> Section:
    section = Section("Drift from training")
    try:
        counter = DriftCounter(review.model)
    except ValueError:
        section.blocks.append("The model holds no record of its training rows to compare with.")
        return section
    counter.add(batch, **review.rows.keywords)
    found = counter.result()
    table = found.table.sort_values(["alarm", "psi"], ascending=False, kind="stable")
    section.blocks.append(
        "The population stability index (PSI) is 0 where values are spread as in training, and "
        f"from {MIN_PSI} on a population is said to have shifted. An alarm needs a change that is "
        "large, and more than chance gives. The columns' shifts add up to that of the mean score."
    )
    if (
        review.model.task == "binary"
        and found.flagged is not None
        and found.expected_flagged is not None
    ):
        now, before = percent(found.flagged[-1]), percent(found.expected_flagged[-1])
        section.blocks.append(f"It flags {now} of these rows, and flagged {before} in training.")
    rows = [
        [name, _EXAMPLES.sub("", row.cause) or "none", decimal(row.psi), decimal(row.shift, "+")]
        for name, row in zip(table.index[:_SHOWN_COLUMNS], table.itertuples(), strict=False)
    ]
    note = f"The first {len(rows)} of {len(table):,}." * (len(rows) < len(table))
    section.blocks.append(PageTable(["Column", "Alarm", "PSI", "Shift"], rows, note, n_labels=2))
    names = ["the score" if name == SCORE else quoted(name) for name in table.index[table["alarm"]]]
    if names:
        text = f"These rows differ from those of training in {listed(names)}."
        section.findings.append(Finding(text, "concern"))
    else:
        section.findings.append(Finding("No column has drifted from training.", "fine"))
    return section
