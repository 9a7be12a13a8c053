"""Training and scoring on Dask collections. Only the submodules import Dask."""

from structperf._lazy import gathered, is_collection

__all__ = ["gathered", "is_collection"]
