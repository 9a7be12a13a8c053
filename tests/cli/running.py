"""Fixtures that run the commands as a user does."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from structperf.cli import main

LOANS = Path(__file__).parents[1] / "fixtures" / "loans.csv"
QUERIES = LOANS.with_name("queries.txt")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), dtype={"label": str}, converters={"score": float})


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder; with `error`, it must fail with one line that has it."""
    monkeypatch.chdir(tmp_path)

    def command(*args, error=None):
        result = Result(main([str(arg) for arg in args]), *capsys.readouterr())
        if error is None:
            assert result.status == 0, result.err
        else:
            last = result.err.splitlines()[-1]
            assert result.status != 0 and result.out == ""
            assert last.startswith("structperf: error: ") and error in last
        return result

    return command


@pytest.fixture
def loans(run):
    """The sample as a frame, with a model of it in m.json."""
    run("fit", LOANS, "m.json", "--loss", "f1", "--C", "0.02")
    return pd.read_csv(LOANS)
