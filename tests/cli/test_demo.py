"""``structperf demo`` prints what it measured, and names a result for what it is."""

import json

import numpy as np
import pytest

from structperf.cli import demo, main


def test_the_text_shows_the_figures_and_an_explanation_that_adds_up(capsys, monkeypatch):
    results, measure = [], demo._result
    monkeypatch.setattr(demo, "_result", lambda *a: results.append(measure(*a)) or results[-1])
    assert main(["demo", "--splits", "1"]) == 0
    lines = capsys.readouterr().out.splitlines()
    for result in results:
        line = next(line for line in lines if line.startswith(result["task"]))
        figures = [f"{result[model]:.3f}" for model in ("logistic", "additive", "boosting")]
        assert line.removeprefix(result["task"]).split()[:3] == figures
        assert f"({result['additive'] - result['logistic']:+.3f})" in line
    assert results[0]["additive"] > results[0]["logistic"] and results[1]["additive"] > 0.9
    first = next(i for i, line in enumerate(lines) if line.startswith("term"))
    *parts, score = (float(line.split()[-1]) for line in lines[first + 1 : -2])
    assert sum(parts) == pytest.approx(score, abs=0.04) and score > 0

    found = iter(results)
    monkeypatch.setattr(demo, "_result", lambda *_: next(found))
    assert main(["demo", "--splits", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"splits": 1, "results": results}


@pytest.mark.parametrize(
    "differences, expected",
    [
        ([0.02, 0.04], "a win (+0.030)"),
        ([-0.02, -0.04], "a loss (-0.030)"),
        ([0.08, -0.02], "a tie (+0.030)"),
        ([0.002, 0.004], "a tie (+0.003)"),
    ],
)
def test_only_a_clear_difference_is_a_win_or_a_loss(differences, expected):
    assert demo.verdict(np.array(differences)) == expected
