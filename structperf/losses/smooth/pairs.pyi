from structperf._typing import Floats, Indices

def count_above(
    scores: Floats,
    weight: Floats,
    start: Indices,
    first: Indices,
    hits_out: Floats,
    alarms_out: Floats,
) -> None: ...
def add_slopes(
    scores: Floats,
    weight: Floats,
    start: Indices,
    first: Indices,
    by_hits: Floats,
    by_alarms: Floats,
    g_out: Floats,
) -> None: ...
