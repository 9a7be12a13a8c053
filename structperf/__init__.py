"""Train readable models for the measure that you are judged by."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from structperf import _moved  # noqa: F401

if TYPE_CHECKING:
    from structperf.data.transformer import TablePreprocessor
    from structperf.decisions.tuning import best_rule
    from structperf.estimators.conversions import CalibratedRanker, ThresholdedRanker
    from structperf.estimators.erm import ERMClassifier
    from structperf.estimators.gam import StructGAM
    from structperf.estimators.gam_ranker import StructGAMRanker
    from structperf.estimators.plugin import PlugInClassifier
    from structperf.estimators.ranker import StructRanker
    from structperf.estimators.scorecard import StructScorecard
    from structperf.estimators.svc import StructSVC
    from structperf.estimators.svc_cv import StructSVCCV
    from structperf.losses import ConfusionLoss, Loss, MatrixLoss, PayoffLoss, RankingLoss
    from structperf.losses.registry import (
        available_losses,
        available_measures,
        get_loss,
        get_measure,
        register_loss,
    )
    from structperf.registry import (
        available_solvers,
        available_surrogates,
        register_solver,
        register_surrogate,
    )
    from structperf.store.store import load, save
    from structperf.workflows.compare import compare
    from structperf.workflows.monitor import monitor
    from structperf.workflows.report import report
    from structperf.workflows.revise import revise, term_table

__version__ = "0.3.0"

__all__ = [
    "CalibratedRanker",
    "ConfusionLoss",
    "ERMClassifier",
    "Loss",
    "MatrixLoss",
    "PayoffLoss",
    "PlugInClassifier",
    "RankingLoss",
    "StructGAM",
    "StructGAMRanker",
    "StructRanker",
    "StructSVC",
    "StructSVCCV",
    "StructScorecard",
    "TablePreprocessor",
    "ThresholdedRanker",
    "available_losses",
    "available_measures",
    "available_solvers",
    "available_surrogates",
    "best_rule",
    "compare",
    "get_loss",
    "get_measure",
    "load",
    "monitor",
    "register_loss",
    "register_solver",
    "register_surrogate",
    "report",
    "revise",
    "save",
    "term_table",
]

# Each name is imported on first use, so that a command waits only for what it needs.
_SUBMODULES = (
    "baselines",
    "constraints",
    "export",
    "losses",
    "metrics",
    "objectives",
    "plot",
    "registry",
    "solvers",
    "testing",
)
_HOMES = {
    **dict.fromkeys(("ConfusionLoss", "Loss", "MatrixLoss", "PayoffLoss", "RankingLoss"), "losses"),
    **dict.fromkeys(("available_losses", "available_measures", "register_loss"), "losses.registry"),
    **dict.fromkeys(("get_loss", "get_measure"), "losses.registry"),
    "CalibratedRanker": "estimators.conversions",
    "ERMClassifier": "estimators.erm",
    "PlugInClassifier": "estimators.plugin",
    "StructGAM": "estimators.gam",
    "StructGAMRanker": "estimators.gam_ranker",
    "StructRanker": "estimators.ranker",
    "StructSVC": "estimators.svc",
    "StructSVCCV": "estimators.svc_cv",
    "StructScorecard": "estimators.scorecard",
    "TablePreprocessor": "data.transformer",
    "ThresholdedRanker": "estimators.conversions",
    "available_solvers": "registry",
    "available_surrogates": "registry",
    "register_solver": "registry",
    "register_surrogate": "registry",
    "best_rule": "decisions.tuning",
    "compare": "workflows.compare",
    "load": "store.store",
    "monitor": "workflows.monitor",
    "report": "workflows.report",
    "revise": "workflows.revise",
    "save": "store.store",
    "term_table": "workflows.revise",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"structperf.{name}")
    if name in _HOMES:
        return getattr(import_module(f"structperf.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'structperf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_SUBMODULES})
