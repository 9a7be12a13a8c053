"""Model files: versioned JSON that holds no code."""

from structperf.store.store import load, load_model, save

__all__ = ["load", "load_model", "save"]
