"""The tutorial, followed step by step, does what its text says."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from structperf.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def form_of(line):
    """A fitted number's digits may differ between machines."""
    return re.sub(r"\d[\d.,]*", "#", " ".join(line.split()))


@pytest.mark.filterwarnings("ignore:column .witness.")
def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, printed, last = {}, {}, []
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M):
        if kind == "python":
            exec(block, names)
        elif kind == "text":
            assert set(map(form_of, block.splitlines())) <= set(map(form_of, last))
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                assert program == "structperf"
                assert main(arguments) == 3 * ("next-month.csv" in arguments)
                last = printed[" ".join(arguments[:3])] = "".join(capsys.readouterr()).splitlines()

    def figure(command, row):
        return float(next(x for x in printed[command] if x.startswith(f"{row} ")).split()[1])

    compared = "compare past.csv --loss"
    assert figure(compared, "additive") > figure(compared, "structural")
    curves, card = (
        figure(f"evaluate recent.csv {name}.json", "value_at_k(k=0.05)")
        for name in ("model", "card")
    )
    assert 0.55 < card < curves < 0.65
    assert printed["monitor next-month.csv model.json"][1].startswith("  days_insured: ")
    checks = pd.read_csv("checks.csv", dtype={"claim": str})
    assert len(checks) == 1000 and (checks["label"] == "Yes").sum() == 50
    assert "A new policy" in set(checks["reason_1"])
    assert set(checks["claim"].str.len()) == {6}
    assert 0.04 < (names["labels"] == "Yes").mean() < 0.06
    assert len(set(names["chosen"]) & set(names["to_check"]["claim"])) >= 45
