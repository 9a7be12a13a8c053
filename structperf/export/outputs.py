"""The columns of an exported query."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from structperf.export.cases import Cases, case
from structperf.export.interface import Interface
from structperf.model.expressions import Op

Named = Iterator[tuple[str, Any]]


def outputs_of(interface: Interface, cases: Cases, keep: Sequence[str]) -> Named:
    """Yield the name and the value of each column: those to ``keep``, then the model's."""
    labels = [] if interface.labels is None else interface.labels.tolist()
    scores = [cases.typed(cases(score)) for score in interface.scores]
    chances = [cases.typed(cases(chance)) for chance in interface.probabilities or ()]
    chosen = list(map(cases, interface.chosen))

    def of_prediction(values: Sequence[Any]) -> Any:
        return case(list(zip(chosen, values, strict=True)))

    def of_each(name: str, values: Sequence[Any]) -> Named:
        return ((f"{name}_{label}", value) for label, value in zip(labels, values, strict=True))

    yield from ((name, cases.cell(name)) for name in keep)
    if interface.is_multilabel:
        yield from of_each("score", scores)
        yield from of_each("label", [Op("integer", one) for one in chosen])
    else:
        yield "score", of_prediction(scores) if len(scores) > 1 else scores[0]
        plain = [one if isinstance(one, int | float) else str(one) for one in labels]
        yield "label", of_prediction(plain)
        if interface.points is not None:
            yield "points", cases.typed(cases(interface.points))
        yield from of_each("score", scores) if len(scores) > 1 else ()
    if len(chances) == 1 and not interface.is_multilabel:
        yield "probability", chances[0]
    elif chances:
        yield from of_each("probability", chances)
