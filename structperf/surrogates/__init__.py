"""What is minimised in place of the measure. Importing this package registers the built-ins."""

from structperf.surrogates import auto, hinge, plain, ramp, smooth
from structperf.surrogates.base import Fit, Surrogate
from structperf.surrogates.registry import train

# Those that train for the measure; `available_surrogates` has every name.
SURROGATES = ("auto", "hinge", "ramp", "smooth")

__all__ = ["SURROGATES", "Fit", "Surrogate", "auto", "hinge", "plain", "ramp", "smooth", "train"]
