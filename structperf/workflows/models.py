"""A model file, opened for a command."""

from __future__ import annotations

from structperf.io.errors import FileError
from structperf.model.layout import SparseLayout
from structperf.model.model import Model
from structperf.store import load_model
from structperf.workflows.options import Roles, refuse_unused


def open_model(path: str, for_rows: bool = True, to_score: bool = False) -> Model:
    """Open any model. One that is to read a file's rows must know its columns by name."""
    model = load_model(path, to_score=to_score)
    if for_rows and model.layout is None and not model.schema.named:
        raise FileError(
            f"{path}: this model was saved from Python without the names of its columns; fit it "
            "to a data frame, or use it through structperf.load"
        )
    return model


def trained_roles(model: Model) -> dict[str, str]:
    """Return the training file's column for each keyword, ``qid`` among them."""
    if isinstance(layout := model.layout, SparseLayout):
        return {"qid": "qid"}
    return {} if layout is None else layout.roles | ({"qid": layout.qid} if layout.qid else {})


def refuse_unread(model: Model, roles: Roles) -> None:
    """Refuse a column of money, queries or groups that judging the model would not read."""
    record = model.provenance
    is_read = {
        **dict.fromkeys(("amount", "cost"), getattr(record.measure, "needs_amount", False)),
        "qid": record.by_query or model.task == "ranking",
        "sensitive_features": any(limit.needs_groups for limit in record.limits),
    }
    unread = {role: roles.get(role) for role in is_read if not is_read[role]}
    refuse_unused(unread, "is read by neither the model, its measure nor its limits", model.needs)
