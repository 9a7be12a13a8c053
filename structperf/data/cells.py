"""Import from ``structperf.model.cells``."""

from structperf.model.cells import *  # noqa: F403
from structperf.model.cells import Cells as Column  # noqa: F401
