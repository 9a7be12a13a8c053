"""Training and scoring on Dask collections. Only the submodules import Dask."""

from structperf._lazy import gathered, is_collection
from structperf._moved import keep_importable

__all__ = ["gathered", "is_collection"]

keep_importable(__name__, parts=["structperf._lazy.parts"])
