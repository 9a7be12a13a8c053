"""The manual's code runs, and its links and tables are whole."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


# The tutorial's code needs its commands to have run, which test_tutorial.py sees to.
WITH_CODE = [page for page in PAGES if python_blocks(page) and page.name != "tutorial.md"]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    program = tmp_path / "page.py"
    program.write_text("\n".join(python_blocks(page)), encoding="utf-8")
    # A process of its own, as pages register names.
    # scikit-learn only warns when a search's fits fail or score NaN.
    failures = ["Scoring failed", "One or more of the test scores are non-finite"]
    command = [sys.executable, *(f"-Werror:{start}" for start in failures), program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_filled(page):
    text = page.read_text(encoding="utf-8")
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+|[\w/]+/)[^)]*\)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert re.findall(r"<!-- table: (\S+) -->\s*(?:\|.*\n){0,2}<!-- end -->", text) == []
