"""Terms go out as CSV, and come back as spreadsheets save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from structperf import load, term_table
from structperf.cli import main
from tests.cli.running import run  # noqa: F401

METHODS = ["additive", "scorecard", "structural", "plug-in"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("revise"), np.random.default_rng(0)
    rows = pd.DataFrame({"=debt": rng.gamma(3, 10, 800).round(1), "paid": rng.random(800) < 0.5})
    rows["region"] = rng.choice(["Évry", "007", "=1+1", "1-2", "a, b"], 800)
    rows["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, 800), "D")
    odds = 0.08 * rows["=debt"] + 2 * (rows.region == "Évry") - 1.5 * rows.paid - 3
    rows["late"] = np.where(
        odds + (rows.opened > "2024-08") * 1.5 > rng.logistic(size=800), "y", "n"
    )
    rows.to_csv(folder / "d.csv", index=False)
    for method in METHODS:
        paths = [str(folder / "d.csv"), str(folder / f"{method}.json")]
        assert main(["fit", *paths, "--loss", "f1", "--method", method]) == 0
    return folder


@pytest.fixture
def revise(run, folder):  # noqa: F811
    return lambda *args, method="additive", **error: run(
        "revise", folder / "d.csv", folder / f"{method}.json", *args, **error
    )


@pytest.mark.parametrize("method", METHODS)
def test_edits_make_a_model_that_every_command_takes(revise, run, folder, method):  # noqa: F811
    revise("--write-terms", "t.csv", method=method)
    table = pd.read_csv("t.csv")
    assert table["bin"].str.match(r"[a-z(]").all() and "'=debt" in set(table["term"])
    same = revise("--terms", "t.csv", "-o", "same.json", "--json", method=method)
    assert same.json["replaced"] == same.json["dropped"] == [] and "changes no term" in same.err

    table = table[~table["term"].isin(["'=debt", "paid"])]
    stated = {"term": ["=debt", ""], "bin": ["up to 30", "Above 30"], "points": [0, 2]}
    pd.concat([table, pd.DataFrame(stated)]).to_csv("t.csv", index=False)
    done = revise("--terms", "t.csv", "--reason", "policy", "-o", "new.json", method=method)
    assert done.out.startswith("Replaced '=debt'; dropped 'paid'. On 800 rows, f1 went from")
    model, data = load("new.json"), folder / "d.csv"
    (record,) = model.model.provenance.revisions
    assert term_table(model).query("term == '=debt'")["points"].tolist()[:2] == [0, 2]
    assert run("predict", data, "new.json").table["label"].tolist() == model.predict(data).tolist()
    found = run("evaluate", data, "new.json", "--json", "--resamples", 2).json["measures"][0]
    assert found["value"] == pytest.approx(record.after) and record.reason == "policy"
    assert "paid" not in run("export", "new.json").out + run("explain", "new.json").out


def test_a_table_as_a_european_spreadsheet_saves_it(revise):
    revise("--write-terms", "t.csv")
    table = pd.read_csv("t.csv").replace({"term": {"'=debt": "=debt"}}).assign(note="checked")
    table.loc[table["bin"] == "is Évry", "points"] = 0.25
    table.to_csv("clean.csv", index=False)
    text = table.iloc[::-1].rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    lines = ["Terms, as revised;;;;;", ";;;;;", *text.splitlines(), ";;;;;"]
    Path("saved.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    revise("--terms", "saved.csv", "-o", "b.json", error="--terms-encoding")
    revise("--terms", "saved.csv", "--terms-encoding", "cp1252", "-o", "b.json")
    assert revise("--terms", "clean.csv", "-o", "a.json", "--json").json["replaced"] == ["region"]
    assert Path("a.json").read_text() == Path("b.json").read_text()


def test_a_prior_alone_and_a_dropped_term(revise, run, folder):  # noqa: F811
    assert "share of positives to 0.02" in revise("--prior", "0.02", "-o", "rare.json").out
    rows = pd.read_csv(folder / "d.csv")
    is_late, risk = rows.late == "y", load("rare.json").predict_proba(rows)[:, 1]
    assert 0.02 * risk[is_late].mean() + 0.98 * risk[~is_late].mean() == pytest.approx(0.02)
    run("revise", folder / "d.csv", "rare.json", "--drop", "Region", "-o", "less.json")
    assert len(load("less.json").model.provenance.revisions) == 2
    assert "vry" not in Path("less.json").read_text()


def test_nothing_is_lost_or_ignored(revise, folder):
    revise("--write-terms", "t.csv")
    revise("--write-terms", "t.csv", error="would be lost")
    revise("--write-terms", "u.csv", "--prior", "0.1", error="--prior is for a new model")
    revise("--drop", "paid", "-o", folder / "additive.json", error="also the input")
    revise("--drop", "pain", "-o", "n.json", error="no term or column 'pain'")
    revise("--terms", folder / "d.csv", "-o", "n.json", error="needs a header with 'term'")
    table = pd.read_csv("t.csv").astype({"points": object})
    for cell, error in [(None, "needs its points"), ("high", "'high'")]:
        table.loc[3, "points"] = cell
        table.to_csv("t.csv", index=False)
        revise("--terms", "t.csv", "-o", "n.json", error=error)
    assert not Path("n.json").exists()
