"""Find the separator, the titles and the header in the first rows of a CSV file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from structperf.model.cells import ColumnIndex, is_missing, key, resembles_number

Rows = Sequence[Sequence[str]]

MAX_TITLE_ROWS = 50
# So many columns at each end tell whether a row is a header.
_MAX_VOTERS = 100


def find_separator(splits: Mapping[str, Rows]) -> str:
    """Return the separator that splits the most rows evenly, given the rows that each makes."""
    merits = {}
    for separator, rows in splits.items():
        width, n_rows = usual_width(rows)
        merits[separator] = (n_rows / len(rows), width) if width > 1 else (0.0, 1)
    best = max(merits, key=merits.__getitem__)
    # Commas occur in numbers and in text, so they do not win by being more.
    for other, option in [("\t", "tab"), (";", "';'")]:
        if best == "," and len(splits[best]) > 1 and merits[other][0] == merits[best][0] > 0:
            raise ValueError(
                f"both commas and {option} split the rows evenly, so the separator is unclear; "
                f"name it, as in --separator {option}"
            )
    return best


def usual_width(rows: Rows) -> tuple[int, int]:
    """Return the most common number of fields, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))


def find_names(rows: Rows, names: Sequence[str]) -> int | None:
    """Return the row that has the most of the names, if it has over half of them."""
    some = names[:20]
    found = []
    for index in map(ColumnIndex, rows[:MAX_TITLE_ROWS]):
        found.append(sum(bool(index.matches(name)) for name in some))
        if found[-1] == len(some):
            break
    return found.index(max(found)) if 2 * max(found, default=0) > len(some) else None


def find_start(rows: Rows, header: bool | None) -> tuple[int, bool]:
    """Return the number of title rows, and whether a header follows them. No row is blank."""
    width, longest = usual_width(rows)[0], max(map(len, rows))
    rows = [[*map(str.strip, row), *[""] * (longest - len(row))] for row in rows]
    top = rows[:MAX_TITLE_ROWS]
    n_gaps = [column.count("") for column in zip(*rows, strict=True)]
    used = [at for at in range(width) if 2 * n_gaps[at] < len(rows)]
    start = 0
    while start < len(top) - 1 and len(used) > 1 and _is_title(top[start]):
        start += 1
    if header is not False:
        # A title of several cells, such as "Exported, 1 May", is known by the header below it.
        for at in range(start, len(top)):
            if all(top[at][column] for column in used) and not any(top[at][width:]):
                names = [cell for cell in top[at] if cell]
                if at > start and not any(map(resembles_number, names)) and _votes(rows[at:])[0]:
                    return at, True
                break
        if header or _has_header(rows[start:]):
            return start, True
    # With no header below it, a row whose one cell is not the first is data with gaps.
    return next((at for at in range(start) if not top[at][0]), start), False


def _is_title(row: Sequence[str]) -> bool:
    filled = [cell for cell in row if cell]
    if len(filled) == 1:
        return not resembles_number(filled[0])
    return filled[0].startswith("# ") and not all(row)


def _votes(rows: Rows) -> tuple[list[int], list[int]]:
    """Return the columns whose first cell can only be a name, and those where it fits the data."""
    names, data = [], []
    for at, first in enumerate(rows[0]):
        if _MAX_VOTERS <= at < len(rows[0]) - _MAX_VOTERS or is_missing(first):
            continue
        if resembles_number(first):
            data.append(at)
            continue
        below = list(islice((row[at] for row in rows[1:] if not is_missing(row[at])), 9))
        if 2 * sum(map(resembles_number, below)) > len(below):
            names.append(at)
        elif key(first) in (key(row[at]) for row in rows[1:]):
            data.append(at)
    return names, data


def _has_header(rows: Rows) -> bool:
    first = [cell for cell in rows[0] if cell]
    if len(first) > 2 and first == [str(number) for number in range(len(first))]:
        return True  # what pandas writes for a frame without names
    names, data = _votes(rows)
    if len(names) >= len(data):
        return True
    # Most cells look like data, but years or wavelengths may be names too. The outer columns
    # decide, since the labels are usually there.
    last = max(at for at, cell in enumerate(rows[0]) if cell)
    labels = {key(row[last]) for row in rows[1:]}
    if last in names or (last not in data and len(labels) == 2):
        return True
    if names:
        raise ValueError(
            "the first row mixes names and numbers, so it may be a header or data; "
            "say which with --header or --no-header"
        )
    return False
