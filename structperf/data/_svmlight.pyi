from structperf._typing import Array, Floats

def parse(
    text: bytes,
    first_line: int,
    max_index: int,
    values_out: Floats,
    indices_out: Array,
    ends_out: Array,
    lines_out: Array,
    qids_out: Array,
    costs_out: Floats,
    has_qid_out: Array,
) -> list[str]: ...
