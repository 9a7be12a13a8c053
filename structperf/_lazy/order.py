"""Whether Dask columns can be matched row by row."""

from __future__ import annotations

import re
from collections.abc import Sequence, Sized
from typing import Any

# Dask's names for the tasks that move a frame's rows. Those of arrays keep to a given order.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle-|(hashjoinp2p|broadcastjoin)-")


def check_same_order(columns: Sequence[Any], parts: Sequence[Sequence[Any]]) -> None:
    """Refuse columns unless their rows all come out of the same shuffles, or out of none.

    ``parts`` has each column's delayed runs of rows, and none for a column in memory. Each array
    taken from a frame repeats the frame's sorts and merges, which leave ties in any order. Nothing
    in the arrays says which rows belong together, so they cannot be put right.
    """
    found = {
        shuffles(runs)
        for column, runs in zip(columns, parts, strict=True)
        if runs or isinstance(column, Sized)
    }
    if len(found) > 1:
        raise ValueError(
            "the rows of these inputs may be misaligned: they were taken separately from a sorted, "
            "merged or shuffled Dask frame, and each can get its own row order. Pass the frame's "
            "columns as they are, not as arrays, or take them from frame.persist()"
        )


def shuffles(runs: Sequence[Any]) -> frozenset[str]:
    """Return the names of the tasks that move rows on their way to these delayed runs."""
    return frozenset(filter(_SHUFFLE.match, task_names(runs)))


def task_names(runs: Sequence[Any]) -> set[str]:
    return {str(key[0]) for key in runs[0].dask if isinstance(key, tuple)} if runs else set()
