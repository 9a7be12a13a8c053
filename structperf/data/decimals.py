"""The decimal mark of each column that holds numbers as text."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

from structperf.model.cells import Cells, plain_number


def settle_marks(
    columns: Mapping[str, Cells], given: str | None, known: Mapping[str, str]
) -> dict[str, str | None]:
    """Return each column's mark, or None if nothing tells it.

    A column's own cells come first, then the mark that the user has ``given``, then a mark that
    other columns show against what is ``known`` from training, then what is known, and last the one
    mark that all other columns show.
    """
    evident, news = {}, set()
    for name, column in columns.items():
        cells = column.tolist()
        has_comma = "," in "".join(cells)
        marked = (cell.strip() for cell in cells if "," in cell or "." in cell)
        votes = (bool(plain_number(cell, ",")) - bool(plain_number(cell, ".")) for cell in marked)
        # Three cells that tell, as "1,234" does not, outvote one slip.
        if balance := sum(islice(filter(None, votes), 3 if has_comma else 1)):
            mark = evident[name] = "," if balance > 0 else "."
            if mark != known.get(name) and (name in known or has_comma):
                news.add(mark)
    usual = given or (news.pop() if len(news) == 1 else None)
    shown = set(evident.values())
    last = shown.pop() if len(shown) == 1 else None
    return {name: evident.get(name) or usual or known.get(name, last) for name in columns}
