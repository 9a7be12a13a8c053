"""The time of ``structperf report`` beside that of ``evaluate``, and the size of its page.

python -m asv_benchmarks.studies.report

Where Chromium is installed, it also takes the manual's picture of the demo's report.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from asv_benchmarks.benchmarks.common import best_times

from .common import DOCS, publish

_COMMANDS = {
    "`evaluate`": "evaluate new.csv m.json",
    "`report`": "report new.csv m.json -o plain.html",
    "`report --time --group`": "report new.csv m.json -o parts.html --time day --group c0",
}


def table(n: int, seed: int) -> pd.DataFrame:
    """Return 24 numbers and 6 categories that all matter, and the target."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(n, 24)).round(3), rng.integers(6, size=(n, 6))
    risk = 0.5 * np.sin(numbers + np.arange(24)).sum(axis=1) + 0.4 * (codes % 3 - 1).sum(axis=1)
    risk += numbers[:, 0] * numbers[:, 1] - 2
    words = pd.DataFrame(np.array(list("abcdef"))[codes]).add_prefix("c")
    return pd.DataFrame(numbers).add_prefix("x").join(words).assign(y=rng.logistic(size=n) < risk)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(line: str) -> None:
            command = [sys.executable, "-m", "structperf", *line.split()]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)

        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(100_000) % 366, "D")
        table(30_000, 0).to_csv(folder / "train.csv", index=False)
        table(100_000, 1).assign(day=days).to_csv(folder / "new.csv", index=False)
        run("fit train.csv m.json --loss f1 --method additive")
        if browser := shutil.which("chromium"):
            run("demo -o demo.html")
            options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,1405"]
            picture = f"--screenshot={DOCS / 'img' / 'report.png'}"
            command = [browser, *options, picture, folder / "demo.html"]
            subprocess.run(command, capture_output=True, check=True)
        times = best_times(*(lambda line=line: run(line) for line in _COMMANDS.values()), repeat=2)
        sizes = [
            f"{(folder / f'{page}.html').stat().st_size / 1e6:.1f}" for page in ("plain", "parts")
        ]
    facts = zip(_COMMANDS, times, ["", *sizes], strict=True)
    lines = [(title, f"{t:.1f}", f"{t / times[0]:.1f}", size) for title, t, size in facts]
    publish("report", "time", ["command", "seconds", "over `evaluate`'s", "megabytes"], lines)


if __name__ == "__main__":
    main()
