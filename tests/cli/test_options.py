"""Every option of every command changes the result, or is refused.

Each command is run in some contexts, alone and then with each of its options in turn. Remarks on
stderr are no result. A new option needs a value in ``VALUES``, and a new command a context.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from structperf.cli import main
from structperf.cli.commands import build_parser

(COMMANDS,) = (a.choices for a in build_parser()._actions if a.dest == "command")
COLUMNS = "--ignore w --ignore m --ignore c --ignore g --ignore s --ignore t --ignore q --ignore p"
MODELS = {
    "plain": "--loss f1",
    "card": "--loss f1 --method scorecard",
    "money": "--loss profit --param cost=5 --amount m",
    "groups": "--loss f1 --method plug-in --parity selection_rate=0.05 --group g --per-group",
    "ranker": "--loss ndcg --qid q --surrogate smooth",
    "classes": "--loss f1_macro --target k --ignore y --method plug-in",
}
FIT = f"fit t.csv out.json {COLUMNS} --ignore k"
FEW = "--resamples 20"
CONTEXTS = [
    *(f"{FIT} --loss f1 --method {m}" for m in ("structural", "plug-in", "weighted")),
    *(f"{FIT} --loss f1 --method {m}" for m in ("additive", "scorecard")),
    f"{FIT} --loss auc --qid q --surrogate smooth",
    *(f"predict t.csv {name}.json" for name in MODELS),
    "predict t.parquet plain.json",
    *(f"evaluate t.csv {name}.json {FEW}" for name in ("plain", "money", "ranker", "classes")),
    f"compare t.csv {COLUMNS} --ignore k --loss f1 --method structural --folds 2 {FEW}",
    *(f"explain {name}.json" for name in ("plain", "card", "classes")),
    *(f"export {name}.json" for name in ("plain", "money")),
    "export plain.json -o out.onnx",
    *(f"score t.csv --target y --score p --loss {loss} {FEW}" for loss in ("map", "map --qid q")),
    f"score t.csv --target k --score g --loss f1_macro {FEW}",
    f"score a.run --qrels a.qrels --loss map {FEW}",
    "threshold t.csv --target y --score p",
    "threshold t.csv --target y --score p --at-least precision=0.7",
    "monitor t.csv plain.json",
    "revise t.csv card.json --write-terms terms.csv",
    "revise t.csv plain.json --drop a -o new.json",
    f"report t.csv plain.json {FEW}",
    "losses",
]
VALUES = {
    **{"--format": "svmlight", "--separator": ";", "--decimal": ",", "--encoding": "utf-16"},
    **{"--loss": "mcc", "--param": "k=3", "--pos-label": "0", "--prior": "0.05", "--target": "g"},
    **{"--weight": "w", "--amount": "w", "--cost": "c", "--group": "job", "--by": "g"},
    **{"--qid": "s", "--write-terms": "w.csv", "--terms": "t.csv", "--terms-encoding": "utf-16"},
    **{"--drop": "b", "--reason": "why"},
    **{"--subject": "s", "--time": "p", "--score": "a", "--doc": "t", "--keep": "a"},
    **{"--ignore": "a", "--categorical": "n", "--text": "job", "--special": "n=3"},
    **{"--C": "0.001", "--surrogate": "unknown", "--solver": "pegasos", "--tol": "0.9"},
    **{"--time-limit": "1e-9", "--scheduler": " ", "--method": "weighted", "--folds": "3"},
    **{"--max-features": "1", "--l1-ratio": "1", "--interactions": "0", "--conditions": "1"},
    **{"--increasing": "b", "--decreasing": "a", "--peak": "n", "--valley": "n"},
    **{"--max-conditions": "1", "--max-points": "1", "--required": "noise", "--bins": "a=0.123"},
    **{"--pdo": "20", "--base-points": "500", "--base-odds": "10"},
    **{"--at-least": "precision=0.9", "--at-most": "selection_rate=0.05", "--parity": "tpr=0.01"},
    **{"--max-fpr": "0.02", "--min-recall": "0.98", "--min-precision": "0.9"},
    **{"--confidence": "0.99", "--resamples": "7", "--seed": "1", "--threshold": "0.3"},
    **{"--top": "3", "--reasons": "1", "--wording": "a=A", "--term": "a", "--class": "u"},
    **{"--output": "more.txt", "--plot": "p.jpg", "--write-run": "o.run", "--write-qrels": "o.txt"},
    **{"--qrels": "a.qrels", "--run": "a.run", "--empty": "one", "--title": "Mine"},
    **{"--dialect": "sqlite", "--table": "mine", "--schema": "mine"},
}
# These say how to run, or settle a doubt that a clean file or a small model does not raise.
MAY_CHANGE_NOTHING = (
    "--help",
    "--traceback",
    "--jobs",
    "--seed",
    "--all",
    "--decimal",
    "--quoting",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, n = np.random.default_rng(0), 240
    rows = pd.DataFrame(rng.normal(size=(n, 3)).round(2), columns=["a", "b", "noise"])
    rows = rows.assign(n=rng.integers(0, 8, n), job=rng.choice(["top hat", "no hat", "cap"], n))
    risk = 2 * rows.a - 1.5 * rows.b + 3 * (rows.n % 3 == 0) + rng.logistic(size=n)
    risk += 3 * np.sign(rows.a * rows.b)
    rows = rows.assign(w=rng.integers(1, 9, n), m=rng.integers(1, 50, n), c=rng.integers(1, 9, n))
    rows = rows.assign(g=rng.choice(["u", "v"], n), t=rng.permutation(n), q=np.arange(n) // 4)
    rows = rows.assign(s=risk.rank().astype(int) // 6, p=(risk + rng.normal(size=n) * 2).round(2))
    rows = rows.assign(k=pd.qcut(risk, 3, list("uvw")), y=(risk > 2) * 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("options"))
        rows.to_csv("t.csv", index=False)
        rows.to_parquet("t.parquet")
        for name, flags in MODELS.items():
            other = "" if name == "classes" else "--ignore k"
            assert main(f"fit t.csv {name}.json {COLUMNS} {other} {flags}".split()) == 0
        written = "--qid q --doc t --write-run a.run --write-qrels a.qrels"
        assert main(f"score t.csv --target y --score p --loss map {written}".split()) == 0
    return path


def result_of(words, capsys):
    """Return what a command printed and wrote, less its times; None if it was refused."""
    before = set(Path().iterdir())
    status, (out, err) = main(words), capsys.readouterr()
    assert "--traceback shows" not in err, words
    written = {}
    for path in set(Path().iterdir()) - before:
        written[path.name] = path.read_bytes()
        if path.name == "out.json":  # an estimator would store even a parameter that it ignored
            written[path.name] = json.loads(written[path.name])["model"]
        path.unlink()
    if words[0] == "fit":
        out = "--json" in words
    elif words[0] == "compare":
        out = re.sub(r" \d+\.\d{3} +", "", out)
    return None if status in (1, 2) else (out, written)


def options_of(command):
    for action in COMMANDS[command]._actions:
        names = [name for name in action.option_strings if name.startswith("--")]
        if names and names[0] not in MAY_CHANGE_NOTHING:
            # Of --header and --no-header, the second is the one that is not found anyway.
            yield [names[-1]] if action.nargs == 0 else [names[0], VALUES[names[0]]]


@pytest.mark.parametrize("line", CONTEXTS, ids=lambda line: line.replace(f" {COLUMNS}", ""))
def test_each_option_is_used_or_refused(line, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    capsys.readouterr()
    words = line.split()
    assert (plain := result_of(words, capsys)) is not None
    options = [option for option in options_of(words[0]) if " ".join(option) not in line]
    assert [o for o in options if result_of([*words, *o], capsys) == plain] == []


def test_the_options_of_csv_are_refused_for_parquet(run, loans):
    loans.to_parquet("t.parquet")
    run("predict", "t.parquet", "m.json", "--no-quoting", error="--quoting is for CSV")


def test_every_command_has_a_context():
    assert {line.split()[0] for line in CONTEXTS} == COMMANDS.keys() - {"demo"}


@pytest.mark.parametrize(
    "flags",
    [
        "--loss auc",
        "-C 1 --C 2",
        "--header --no-header",
        "--param k=1 --param k=2",
        "--special -7,-8 --special a=1",
    ],
)
def test_a_second_value_never_replaces_the_first(flags, capsys):
    assert main(f"fit t.csv m.json --loss f1 {flags}".split()) == 2
    assert re.search("twice|not both", capsys.readouterr().err)
