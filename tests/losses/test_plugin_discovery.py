"""Entry points that are broken or clash, from hand-made dist-info folders."""

import sys

import numpy as np
import pytest

from structperf import (
    StructSVC,
    available_losses,
    available_solvers,
    available_surrogates,
    get_loss,
    register_loss,
    register_surrogate,
    registry,
)
from structperf.registry import PluginError, get_solver

SOUND = """
from structperf import get_loss
from structperf.losses.roc import AUC

instance = AUC()
number = 3

def band(width=0.2):
    return get_loss("partial_auc", beta=width)

def fails():
    raise RuntimeError("no licence")

def returns_a_number():
    return 3
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a package on the path, with entry points given as {name: attribute}."""
    available_losses(), available_solvers()  # the built-ins must be registered before the copy
    monkeypatch.syspath_prepend(tmp_path)
    for names in registry.LOSSES, registry.SOLVERS, registry.SURROGATES:
        monkeypatch.setattr(names, "_plugins", None)
        monkeypatch.setattr(names, "registered", dict(names.registered))

    def install(package, source, losses=(), solvers=(), surrogates=()):
        module = package.replace("-", "_")
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        lines = []
        for group, points in ("losses", losses), ("solvers", solvers), ("surrogates", surrogates):
            lines.append(f"[structperf.{group}]")
            lines += [f"{name} = {module}:{target}" for name, target in dict(points).items()]
        (info / "entry_points.txt").write_text("\n".join(lines))

    yield install
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_a_plugin_is_listed_without_being_imported(install):
    install("acme-losses", SOUND, losses={"band": "band"}, solvers={"acme": "band"})
    assert "band" in available_losses()
    assert "acme" in available_solvers()
    assert "acme_losses" not in sys.modules


@pytest.mark.parametrize("target, params", [("instance", {}), ("AUC", {}), ("band", {"width": 1})])
def test_an_instance_a_class_or_a_function_can_be_the_entry_point(install, target, params):
    install("acme-losses", SOUND, losses={"acme": target})
    loss = get_loss("acme", **params)
    assert (loss.name, loss.params) == ("acme", params)
    assert loss.delta([1, 0, 0], [1, 0, 2]) == 0.5
    assert get_loss("auc").name == "auc"


@pytest.mark.parametrize(
    "source, target",
    [
        ("import a_missing_dependency", "loss"),
        ("def (", "loss"),
        ("raise RuntimeError", "loss"),
        (SOUND, "missing"),
        (SOUND, "number"),
        (SOUND, "fails"),
        (SOUND, "returns_a_number"),
    ],
    ids=["import", "syntax", "raises", "missing", "number", "fails", "returns"],
)
def test_a_broken_loss_fails_only_when_asked_for_and_names_its_package(install, source, target):
    install("acme-broken", source, losses={"broken": target})
    install("acme-losses", SOUND, losses={"band": "band"})

    assert {"broken", "band", "f1"} <= set(available_losses())
    assert get_loss("band").beta == 0.2
    assert get_loss("f1").name == "f1"
    with pytest.raises(PluginError, match=r"'broken' of the package acme-broken"):
        get_loss("broken")


@pytest.mark.parametrize("source", ["import a_missing_dependency", "solve = 3"])
def test_a_broken_solver_fails_only_when_asked_for_and_names_its_package(install, source):
    install("acme-broken", source, solvers={"broken": "solve"})
    assert callable(get_solver("one_slack"))
    with pytest.raises(PluginError, match=r"'broken' of the package acme-broken"):
        get_solver("broken")


def test_two_packages_cannot_share_a_name(install):
    install("acme-one", SOUND, losses={"band": "band", "other": "band"})
    install("acme-two", SOUND, losses={"band": "band"})
    with pytest.raises(PluginError, match=r"clash.*acme-(one.*acme-two|two.*acme-one)"):
        get_loss("band")
    assert get_loss("other").beta == 0.2


@pytest.mark.parametrize("get, name", [(get_loss, "auc"), (get_solver, "pegasos")])
def test_a_plugin_cannot_take_a_built_in_name(install, get, name):
    install("acme-losses", SOUND, losses={"auc": "band"}, solvers={"pegasos": "band"})
    with pytest.raises(PluginError, match=r"clash.*acme-losses.*structperf"):
        get(name)


def test_a_name_is_registered_again_unless_it_is_built_in(install):
    for beta in (0.2, 0.3):
        register_loss("mine", get_loss("partial_auc", beta=beta))
        registry.register_solver("mine", lambda search, beta=beta: beta)
        assert get_loss("mine").beta == get_solver("mine")(None) == beta
    with pytest.raises(ValueError, match="built-in loss named 'f1' is already registered"):
        register_loss("f1", get_loss("prbep"))
    with pytest.raises(ValueError, match="already registered"):
        registry.register_solver("pegasos", print)
    with pytest.raises(ValueError, match="already registered"):
        register_surrogate("hinge", print)


@pytest.mark.parametrize(
    "get, wrong, near",
    [
        (get_loss, "partial-auc", "partial_auc"),
        (get_loss, "F1", "f1"),
        (get_loss, "precision@k", "precision_at_k"),
        (get_loss, "acme_bnad", "acme_band"),
        (get_solver, "oneslack", "one_slack"),
    ],
)
def test_a_wrong_name_lists_the_near_ones(install, get, wrong, near):
    install("acme-losses", SOUND, losses={"acme_band": "band"})
    with pytest.raises(ValueError, match=rf"did you mean .*\b{near}\b"):
        get(wrong)


CONTRAST = """
import numpy as np
from structperf.surrogates import Fit, Surrogate

class Contrast(Surrogate):
    def fit(self, problem, settings, previous=None):
        n_pos, n_neg = problem.class_sizes
        g = np.where(problem.y, 1 / n_pos, -1 / n_neg)
        return Fit(self.name, problem.gradient(g, problem.n_features))

def too_short(problem, settings, previous):
    return Fit("short", np.zeros(1))
"""


def test_a_surrogate_is_found_by_its_entry_point_and_serves_streams_too(install):
    install("acme-fits", CONTRAST, surrogates={"contrast": "Contrast", "short": "too_short"})
    assert "contrast" in available_surrogates()
    assert "acme_fits" not in sys.modules
    X = np.random.default_rng(0).normal(size=(100, 3))
    y = X[:, 0] > 0.5
    model = StructSVC("auc", surrogate="contrast", solver="pegasos")
    for fitted in model.partial_fit(X, y).coef_.copy(), model.fit(X, y).coef_:
        assert fitted[0] == pytest.approx(X[y].mean(axis=0) - X[~y].mean(axis=0))
    assert model.surrogate_ == "contrast"
    with pytest.raises(ValueError, match="takes no l1_ratio"):
        model.set_params(l1_ratio=0.5).fit(X, y)
    with pytest.raises(ValueError, match="must return a Fit of 3 finite weights"):
        StructSVC("auc", surrogate="short").fit(X, y)
    with pytest.raises(ValueError, match="hinge"):
        register_surrogate("hinge", lambda problem, settings, previous: None)
