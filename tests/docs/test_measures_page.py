"""The reference page lists every built-in measure as it is."""

import json
import re
from pathlib import Path

from structperf import Loss, get_measure
from structperf.registry import LOSSES

PAGE = Path(__file__).parents[2] / "docs" / "measures.md"
ROW = re.compile(r"^\| `(\w+)`( ↓)? \|([^|]*)\|.*?(\| yes )?\|$", re.MULTILINE)


def test_names_directions_defaults_and_oracles():
    text = PAGE.read_text(encoding="utf-8")
    listed = {
        name: (not arrow, parameters.strip(), bool(hinge))
        for name, arrow, parameters, hinge in ROW.findall(text.partition("## Sources")[0])
    }
    expected = {}
    for name, entry in LOSSES.registered.items():
        if isinstance(entry, type) and entry.__module__.startswith("structperf."):
            measure = get_measure(name)
            parameters = ", ".join(
                f"`{key}={json.dumps(value) if isinstance(value, str) else value}`"
                for key, value in measure.params.items()
            )
            expected[name] = (measure.greater_is_better, parameters, isinstance(measure, Loss))

    assert "f1" in expected
    assert listed == expected
