"""No command destroys data."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from structperf.cli import files, main
from structperf.cli.commands import build_parser
from tests.cli.running import LOANS

SCORE = "score s.csv --target y --score s --loss auc --resamples 2"
TREC = f"{SCORE} --qid q --doc id"
WRITERS = {
    "fit t.csv {} --loss f1": "out.json",
    "predict t.csv m.json --keep id --probability -o {}": "out.csv",
    "predict t.csv m.json --keep id -o {}": "out.json",
    "predict t.csv m.json -o {}": "out.parquet",
    "export m.json -o {}": "out.sql",
    "export m.json --format onnx -o {}": "out.onnx",
    "explain m.json --plot {}": "out.svg",
    f"{SCORE} --plot {{}}": "out.pdf",
    f"{TREC} --write-run {{}}": "out.run",
    f"{TREC} --write-qrels {{}}": "out.txt",
}


@pytest.fixture
def call(run, loans):
    loans.to_csv("t.csv", index=False)
    Path("s.csv").write_text("id,q,y,s\na,1,0,0.1\nb,1,1,0.9\nc,2,1,0.4\nd,2,0,0.3\n")
    return lambda line, **options: run(*line.split(), **options)


@pytest.mark.parametrize("line", WRITERS)
def test_an_output_replaces_its_own_kind_and_no_other(call, loans, line):
    path = Path(WRITERS[line])
    call(line.format(path))
    call(line.format(path))
    others = [LOANS.read_bytes(), b'{"my": "settings"}', b"%PDF-1.7 a contract", b"notes\n"]
    others += [loans.to_parquet(), loans.to_json().encode(), Path("m.json").read_bytes()]
    for content in others[: -1 if line.startswith("fit") else None]:
        path.write_bytes(content)
        call(line.format(path), error="would be lost")
        assert path.read_bytes() == content


def test_an_output_is_no_input_under_any_name(call):
    call("predict t.csv m.json --keep income --keep age --keep region --keep=debt_ratio -o p.csv")
    os.link("p.csv", "hard.csv")
    os.symlink("p.csv", "soft.csv")
    for name in ("./p.csv", "hard.csv", "soft.csv"):
        call(f"predict p.csv m.json -o {name}", error="also the input")
    call("export m.json -o m.json", error="also the input")


def test_an_output_stays_out_of_an_input_folder(call, loans):
    os.makedirs("rows/below")
    loans.to_parquet("elsewhere.parquet")
    os.symlink("../elsewhere.parquet", "rows/part0.parquet")
    os.symlink("rows/below", "door")
    for name in ("rows/part0.parquet", "rows/new.parquet", "rows/below/p.csv", "door/p.csv"):
        call(f"predict rows m.json -o {name}", error="lies in the input folder")
    call("predict rows m.json -o elsewhere.parquet", error="also the input")
    call("predict rows m.json -o rows/../p.csv")


def test_two_outputs_are_two_files(call):
    os.symlink("a.txt", "link.txt")
    for other in ("./a.txt", "link.txt", "A.txt"):
        call(f"{TREC} --write-run a.txt --write-qrels {other}", error="also the output")
    assert not os.path.exists("a.txt")


def test_every_argument_that_names_a_file_is_guarded():
    (commands,) = (a.choices for a in build_parser()._actions if a.dest == "command")
    for name, parser in commands.items():
        for action in parser._actions:
            if action.metavar in ("FILE", "DATA", "MODEL"):
                assert isinstance(action.type("x"), files.InputPath | files.OutputPath), (
                    name,
                    action.dest,
                )


@pytest.mark.skipif(sys.platform == "win32", reason="there are no such signals to catch")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_file_behind(loans, tmp_path, name):
    (scratch := tmp_path / "scratch").mkdir()
    code = (
        "import os, signal, sys; from structperf.cli import main, results\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored\n"
        "def stop(rows, draft, header):\n"
        "    assert os.listdir('scratch') and draft.exists()\n"
        f"    os.kill(os.getpid(), signal.{name})\n"
        "results._copy = stop; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", code, "predict", LOANS, "m.json", "-o", "out.csv"]
    done = subprocess.run(command, env={**os.environ, "TMPDIR": str(scratch)}, check=False)
    assert done.returncode == 128 + getattr(signal, name)
    assert sorted(os.listdir()) == ["m.json", "scratch"] and not os.listdir(scratch)


def test_stdout_is_utf_8_whatever_the_locale(loans, monkeypatch):
    loans.assign(id="Łódź").to_csv("new.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["predict", "new.csv", "m.json", "--keep", "id"]) == 0
    assert "\nŁódź," in written.getvalue().decode()
