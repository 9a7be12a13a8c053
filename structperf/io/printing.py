"""Paragraphs and small tables as text, Markdown, HTML or CSV. A user's text stays text in each."""

from __future__ import annotations

import csv
import html
import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

_CELL_WIDTH, _PAGE_WIDTH = 44, 96  # at which plain text is wrapped
# What starts a link, an address, code, emphasis, a tag, an entity, mathematics or another cell.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$&@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.I)
_FORMULA = re.compile(r"[-=+@\t\r](?!(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)|[=@\t\r]")


class TextTable(NamedTuple):
    """A table of text. ``sides`` has "l" or "r" for the alignment of each column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    sides: str


def printable(text: object) -> str:
    """Return a user's text with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def render(blocks: Sequence[str | TextTable], form: str) -> str:
    """Return paragraphs and tables as "text", "markdown" or "html"."""
    write = {"text": _as_text, "markdown": _as_markdown, "html": _as_html}[form]
    return "\n\n".join(map(write, blocks))


def inert_csv(frame: Any) -> str:
    """Return a frame as CSV, with an apostrophe before text that a spreadsheet would compute."""
    text = frame.select_dtypes(exclude="number")
    inert = {name: text[name].map(lambda x: "'" * bool(_FORMULA.match(x)) + x) for name in text}
    options = {"index": False, "lineterminator": "\n", "quoting": csv.QUOTE_NONNUMERIC}
    return str(frame.assign(**inert).to_csv(**options))


def _as_text(block: str | TextTable) -> str:
    if isinstance(block, str):
        return textwrap.fill(printable(block), _PAGE_WIDTH)
    rows = [
        line
        for row in (block.header, *block.rows)
        for line in zip_longest(*map(_wrapped, row), fillvalue="")
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    pads = [str.ljust if side == "l" else str.rjust for side in block.sides]
    cells = (zip(pads, row, widths, strict=False) for row in rows)
    return "\n".join("  ".join(pad(cell, n) for pad, cell, n in row).rstrip() for row in cells)


def _wrapped(cell: str) -> list[str]:
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.wrap(printable(cell), _CELL_WIDTH, subsequent_indent="  ", **options) or [""]


def _as_markdown(block: str | TextTable) -> str:
    if isinstance(block, str):
        return _MARKDOWN.sub(lambda found: _escaped(found[0]), printable(block))
    rule = [":--" if side == "l" else "--:" for side in block.sides[: len(block.header)]]
    rows = [list(map(_as_markdown, row)) for row in (block.header, *block.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def _escaped(mark: str) -> str:
    # Not every dialect lets a backslash escape these.
    return f"&#{ord(mark)};" if mark in "<>&$~@:" else f"\\{mark}"


def _as_html(block: str | TextTable) -> str:
    # A notebook would set what is between dollar signs as mathematics.
    plain = 'class="tex2jax_ignore mathjax_ignore"'
    if isinstance(block, str):
        return f"<p {plain}>{html.escape(printable(block))}</p>"
    sides = ["left" if side == "l" else "right" for side in block.sides]

    def row(cells: Sequence[str], tag: str) -> str:
        each = zip(sides, map(html.escape, map(printable, cells)), strict=False)
        parts = (f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in each)
        return f"<tr>{''.join(parts)}</tr>"

    body = "\n".join(row(cells, "td") for cells in block.rows)
    head = f"<thead>{row(block.header, 'th')}</thead>"
    return f"<table {plain}>\n{head}\n<tbody>\n{body}\n</tbody>\n</table>"
