"""What each measure is. Importing this package registers the built-in ones."""

import pkgutil
from importlib import import_module

from structperf.losses.additive import RankingLoss
from structperf.losses.base import Loss, Measure
from structperf.losses.custom import ConfusionLoss
from structperf.losses.listwise import ListLoss
from structperf.losses.matrix import MatrixLoss, MatrixMeasure
from structperf.losses.money import MoneyMeasure, PayoffLoss
from structperf.losses.table import TableLoss

# Every file here is imported, so a new measure is listed nowhere else.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = [
    "ConfusionLoss",
    "ListLoss",
    "Loss",
    "MatrixLoss",
    "MatrixMeasure",
    "Measure",
    "MoneyMeasure",
    "PayoffLoss",
    "RankingLoss",
    "TableLoss",
]
