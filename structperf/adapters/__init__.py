"""From scikit-learn's estimators, pipelines and wrappers to a ``Model``."""

from structperf.adapters.estimators import as_model

__all__ = ["as_model"]
