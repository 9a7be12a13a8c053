"""Plots, by scikit-learn's Display convention. Only this package imports matplotlib."""

from structperf.plot.comparison import ComparisonDisplay
from structperf.plot.confusion import ConfusionMatrixDisplay
from structperf.plot.convergence import ConvergenceDisplay
from structperf.plot.gains import GainsDisplay
from structperf.plot.overview import overview
from structperf.plot.precision_recall import PrecisionRecallDisplay
from structperf.plot.roc import RocDisplay
from structperf.plot.shapes import ShapeDisplay
from structperf.plot.threshold import ThresholdDisplay

__all__ = [
    "ComparisonDisplay",
    "ConfusionMatrixDisplay",
    "ConvergenceDisplay",
    "GainsDisplay",
    "PrecisionRecallDisplay",
    "RocDisplay",
    "ShapeDisplay",
    "ThresholdDisplay",
    "overview",
]
