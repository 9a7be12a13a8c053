"""Install docs/example_plugin for real, and use it through its entry points."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import structperf

EXAMPLE = Path(__file__).parents[2] / "docs" / "example_plugin"
ROOT = Path(structperf.__file__).parents[1]

# What an editable install does: the package can be imported, but its folder is not on sys.path.
EDITABLE = f"""
import sys
from importlib.machinery import PathFinder

class Finder:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{str(ROOT)!r}]) if name == "structperf" else None

sys.path[:] = [entry for entry in sys.path if entry != {str(ROOT)!r}]
sys.meta_path.append(Finder)
"""

USE = """
import json, pickle, sys
import numpy as np
from structperf import StructSVC, available_losses, available_solvers, get_loss, load, save
from structperf.metrics import score
from structperf.testing import check_loss

seen = {"names": available_losses() + available_solvers()}
seen["imported early"] = "structperf_example" in sys.modules
for name in "worst_class", "p4":
    check_loss(name)
    seen[name] = score(name, [1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 1, 0, 0, 0])
check_loss("neg_at_bottom")
seen["neg_at_bottom"] = score("neg_at_bottom", [1, 0, 1, 0, 0, 0], [6, 5, 4, 3, 2, 1])
seen["kernel"] = sys.modules["structperf_example.oracle"].__file__

rng = np.random.default_rng(0)
y = rng.random(300) < 0.3
X = rng.standard_normal((300, 4)) + 1.5 * y[:, None]
for name in "worst_class", "p4", "auc":
    for solver in "frank_wolfe", "one_slack":
        model = StructSVC(name, C=0.01, solver=solver, surrogate="hinge", tol=0.01).fit(X, y)
        seen[f"{name} {solver}"] = [model.objective_, model.gap_, model.score(X, y)]

model = StructSVC("p4", solver="frank_wolfe", C=0.01, tol=0.01).fit(X, y)
save(model, "model.json")
copies = load("model.json"), pickle.loads(pickle.dumps(model))
seen["scores"] = [each.score(X, y) for each in (model, *copies)]
print(json.dumps(seen))
"""


def python(*arguments, path, cwd):
    search = [str(path), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search), "CFLAGS": "-O0"}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_example_plugin_installs_trains_and_scores(tmp_path):
    source, target, hooks = tmp_path / "source", tmp_path / "target", tmp_path / "hooks"
    shutil.copytree(EXAMPLE, source)
    hooks.mkdir()
    if not ROOT.samefile(sysconfig.get_path("platlib")):
        (hooks / "sitecustomize.py").write_text(EDITABLE)
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    python("-m", "pip", "install", *offline, "--target", target, source, path=hooks, cwd=tmp_path)

    seen = json.loads(python("-c", USE, path=target, cwd=tmp_path))

    assert {"worst_class", "p4", "frank_wolfe"} <= set(seen["names"])
    assert not seen["imported early"]
    assert Path(seen["kernel"]).is_relative_to(target)
    assert seen["worst_class"] == pytest.approx(2 / 3)
    assert seen["neg_at_bottom"] == pytest.approx(3 / 4)
    assert seen["p4"] == pytest.approx(4 / (3 / 2 + 3 / 2 + 4 / 3 + 4 / 3))
    for name in "worst_class", "p4", "auc":
        objective, gap, value = seen[f"{name} frank_wolfe"]
        assert objective == pytest.approx(seen[f"{name} one_slack"][0], rel=0.011)
        assert gap <= 0.01
        assert value > 0.8
    assert len(set(seen["scores"])) == 1
