"""What is minimised in place of the measure. Importing this package registers the built-ins."""

from structperf._moved import keep_importable
from structperf.surrogates import auto, hinge, ramp, smooth
from structperf.surrogates.base import Fit, Surrogate
from structperf.surrogates.registry import train

# The built-in names; `available_surrogates` has the plugins' too.
SURROGATES = ("auto", "hinge", "ramp", "smooth")

__all__ = ["SURROGATES", "Fit", "Surrogate", "auto", "hinge", "ramp", "smooth", "train"]

keep_importable(
    __name__,
    evaluation=["structperf.surrogates.cuts"],
    recipes=[__name__],
    result=["structperf.surrogates.base"],
)
