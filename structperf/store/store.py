"""Save and load models as versioned JSON."""

from __future__ import annotations

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from structperf import __version__
from structperf._registry import PluginError
from structperf.io.atomic import write_atomically
from structperf.io.errors import in_file
from structperf.store.classes import is_listed, refusal
from structperf.store.decode import decode, entry
from structperf.store.encode import encode
from structperf.store.file_model import FileModel
from structperf.store.validate import check_model

FORMAT = "structperf-model"
VERSION = 2


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON. If anything fails, a file already at ``path`` stays whole.

    Parameters
    ----------
    model
        Any of structperf's estimators, a linear one of scikit-learn, a ``Pipeline`` of those and
        the usual scalers, imputers and encoders, or a model of the command line.
    path : str or path

    Raises
    ------
    ValueError
        If the model is not fitted, or holds code, such as a loss that is not registered.
    """
    name = type(model).__name__
    if not (is_listed(type(model)) and (hasattr(model, "fit") or type(model) is FileModel)):
        raise ValueError(f"cannot save this {name}: {refusal(model)}")
    check_is_fitted(model.estimator if isinstance(model, FileModel) else model)
    document = {"format": FORMAT, "version": VERSION, "written_by": f"structperf {__version__}"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        document["model"] = encode(model, name)
    content = (json.dumps(document, allow_nan=False) + "\n").encode()
    # Better to refuse now than to find out at deployment.
    try:
        after, before = check_model(_parse(content)), check_model(model)
        if before.dtype.kind == "f" and not np.allclose(after, before, 1e-9, 1e-12, equal_nan=True):
            raise ValueError("the scores change")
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
        return _parse(Path(path).read_bytes())


def _parse(content: bytes) -> Any:
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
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
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = decode(entry(document, "model", dict))
            check_model(model)
    except PluginError:
        raise
    except Exception as error:  # a wrong value can fail anywhere in NumPy or scikit-learn
        raise ValueError(f"the model file is damaged: {error}") from error
    return model


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
