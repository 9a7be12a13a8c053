"""The parts of a report, and the HTML file that they make."""

from __future__ import annotations

import base64
import html
import io
import math
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from structperf.io.atomic import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Nothing is said of fewer rows than this, as it could be traced to one of them.
MIN_ROWS = 5
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Finding:
    """One plain sentence or two. A "concern" is something that a reviewer should look into."""

    text: str
    status: Literal["concern", "fine", "fact"] = "fact"


@dataclass(frozen=True)
class PageTable:
    """Rows of text. The first ``n_labels`` columns are words, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    n_labels: int = 1


@dataclass(frozen=True)
class Picture:
    """An image as a data URL, and what it shows."""

    url: str
    description: str
    caption: str = ""

    @classmethod
    def of(cls, figure: Figure, description: str, caption: str = "") -> Picture:
        import matplotlib as mpl

        svg = io.StringIO()
        # The browser sets the text, so it has glyphs that matplotlib's font lacks.
        with (
            mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
        data = base64.b64encode(_NOT_IN_XML.sub("\ufffd", svg.getvalue()).encode()).decode()
        return cls(f"data:image/svg+xml;base64,{data}", description, caption)


@dataclass(frozen=True)
class Panel:
    """Pictures and tables that stand side by side where there is room."""

    parts: Sequence[Picture | PageTable]
    title: str = ""


@dataclass(frozen=True)
class Section:
    """A heading, with paragraphs, tables and panels. Its findings go to the top of the page."""

    title: str
    blocks: list[str | PageTable | Panel] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class Report:
    """One page of HTML that needs no other file. A notebook shows it.

    Attributes
    ----------
    html : str
    findings : list of Finding
        Each has a ``text``, and the ``status`` "concern", "fine" or "fact".
    """

    def __init__(self, title: str, subtitle: str, sections: Sequence[Section]) -> None:
        import jinja2

        from structperf import __version__

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        self.title = title
        self.findings = [finding for section in sections for finding in section.findings]
        page = environment.get_template("page.html").render(
            title=title, subtitle=subtitle, sections=sections, version=__version__
        )
        self.html: str = _NOT_IN_XML.sub("\ufffd", page)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        write_atomically(path, self.html.encode())

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"- {finding.text}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 45rem; border: 1px solid #ccc"
        page, title = html.escape(self.html), html.escape(self.title)
        return f'<iframe title="{title}" style="{style}" srcdoc="{page}"></iframe>'


def percent(share: float) -> str:
    """Write a share to about two digits, and never round it to none or all."""
    if not math.isfinite(share):
        return "–"
    share = round(share, 9) + 0.0
    nearest = min(abs(share), abs(1 - share))
    digits = 1 if nearest >= 0.01 or not nearest else min(-math.floor(math.log10(nearest)) - 1, 6)
    return f"{share:.{digits * (nearest > 0)}%}".replace("-", "−")


def decimal(value: float, sign: str = "", digits: int = 3) -> str:
    if not math.isfinite(value):
        return "–"
    return f"{value:{sign}z,.{0 if abs(value) >= 1000 else digits}f}".replace("-", "−")


def row_count(n: float) -> str:
    return f"{n:,.0f}" if n >= MIN_ROWS or not n else f"under {MIN_ROWS}"


def between(low: float, high: float, write: Any = decimal) -> str:
    return f"{write(low)} to {write(high)}" if math.isfinite(low + high) else "–"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Join names as a sentence does."""
    names = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quoted(name: object) -> str:
    return f"“{name}”"
