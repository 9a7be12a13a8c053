"""A model file as a whole: its version, its checksum, and its two sections."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

from structperf import __version__
from structperf._registry import PluginError
from structperf.io.atomic import write_atomically
from structperf.io.errors import in_file
from structperf.model.model import Model
from structperf.store.decode import Decoder, Node, entry

FORMAT = "structperf-model"
VERSION = 3
_SECTIONS = ("model", "python")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON. If anything fails, a file already at ``path`` stays whole.

    Parameters
    ----------
    model
        Any of structperf's estimators, a linear one of scikit-learn, a ``Pipeline`` of those and
        the usual scalers, imputers and encoders, a model of the command line, or a ``Model``.
    path : str or path

    Raises
    ------
    ValueError
        If the model is not fitted, or holds code, such as a loss that is not registered.
    """
    from structperf.store.encode import Encoder
    from structperf.store.estimators import check_same, to_save

    name, encode = type(model).__name__, Encoder()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parts = zip(_SECTIONS, to_save(model), strict=True)
        sections = {section: encode(part, name) for section, part in parts if part is not None}
    head = {"format": FORMAT, "version": VERSION, "written_by": f"structperf {__version__}"}
    content = (_dumps({**head, "checksum": _checksum(sections), **sections}) + "\n").encode()
    # Better to refuse now than to find out at deployment.
    try:
        check_same(_parse(content, whole=True), model)
    except ValueError as error:
        raise ValueError(f"cannot save this {name}, as it would not load again: {error}") from error
    write_atomically(path, content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that :func:`save` or ``structperf fit`` wrote. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, is of a newer version, or needs a plugin that is not installed.
    """
    with in_file(path):
        return _parse(Path(path).read_bytes(), whole=True)


def load_model(path: str | os.PathLike[str], *, to_score: bool = False) -> Model:
    """Read only the ``Model`` of a file.

    scikit-learn is not imported, unless the file is of an earlier format or has a step that only
    scikit-learn can compute. A model that is only ``to_score`` may lack its measure and its limits,
    which are slow to import.
    """
    with in_file(path):
        found = _parse(Path(path).read_bytes(), whole=False, to_score=to_score)
        if isinstance(found, Model):
            return found
        from structperf.adapters import as_model

        return as_model(found)


def _parse(content: bytes, whole: bool, to_score: bool = False) -> Any:
    shared: list[Node] = []
    document = _document(content, shared)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if document["version"] < VERSION:
                from structperf.store.legacy import decode_old

                return decode_old(entry(document, "model", dict))
            sections = {name: document[name] for name in _SECTIONS if name in document}
            if entry(document, "checksum", str) != _checksum(sections):
                raise ValueError("its content does not match its checksum, so it has been changed")
            for name in ("measure", "limits") if to_score else ():
                sections.get("model", {}).get("training", {}).pop(name, None)
            decode = Decoder(shared)
            model = decode(entry(sections, "model", dict)) if "model" in sections else None
            if model is not None and not isinstance(model, Model):
                raise ValueError(f"it holds a {type(model).__name__}, not a model")
            if model is not None and not (whole and "python" in sections):
                return model
            from structperf.store.estimators import checked

            return checked(decode(entry(sections, "python", dict)))
    except PluginError:
        raise
    except Exception as error:  # a wrong value can fail anywhere in NumPy or scikit-learn
        raise ValueError(f"the model file is damaged: {error}") from error


def _document(content: bytes, shared: list[Node]) -> Node:
    """Return a file of a known version as JSON, and collect the objects that others refer to."""

    def collect(node: Node) -> Node:
        if type(node.get("id")) is int and type(node.get("type")) is str:
            shared.append(node)
        return node

    try:
        document = json.loads(content, parse_constant=_refuse_constant, object_hook=collect)
    except (ValueError, RecursionError) as error:
        cause = "is truncated or damaged" if FORMAT.encode() in content[:200] else None
        raise ValueError(
            f"the model file {cause} ({error})" if cause else "not a structperf model file"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("not a structperf model file")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("the model file is damaged: its version is not a number from 1 up")
    if version > VERSION:
        raise ValueError(
            f"the model has format version {version}, but structperf {__version__} reads up to "
            f"{VERSION}; upgrade structperf"
        )
    return document


def _checksum(sections: Node) -> str:
    """Digest the values and not the bytes, so that indenting a file or its line ends do no harm."""
    return "sha256:" + hashlib.sha256(_dumps(sections).encode()).hexdigest()


def _dumps(node: Node) -> str:
    return json.dumps(node, allow_nan=False)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
