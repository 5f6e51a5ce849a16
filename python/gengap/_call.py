"""From keyword arguments to the command's options, and from its JSON back."""

import json
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from . import _native
from ._errors import warn
from ._progress import Watcher


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def typed(name: str, value: Any) -> str | bool | list[str] | None:
    """A value as a switch, a text or a list of texts, which the option's own type then reads."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if is_path(value):
        return os.fsdecode(value)
    if isinstance(value, Real) or type(value).__module__ == "torch" and name == "device":
        return str(value)
    if isinstance(value, Iterable) and not isinstance(value, Mapping | bytes):
        return [str(typed(name, item)) for item in value] or None
    raise TypeError(f"{name} cannot be a {type(value).__name__}")


def call(
    command: str,
    options: Mapping[str, Any],
    lent: Mapping[str, object] | None = None,
    is_resumable: bool = True,
) -> tuple[Any, list[Any]]:
    """Runs a command, and gives its JSON document and whatever comes with it.

    `lent` has the data in memory, under the names of the options that it stands for.
    """
    options = dict(options)
    threads, quiet = options.pop("threads", None), options.pop("quiet", False)
    if threads is not None and not (isinstance(threads, int | np.integer) and threads > 0):
        raise ValueError(f"threads must be a whole number above 0, not {threads!r}")
    count = None if threads is None else int(threads)
    keywords = [(name, it) for name in options if (it := typed(name, options[name])) is not None]
    with Watcher(quiet, is_resumable) as watcher:
        text, extras = _native.call(command, keywords, dict(lent or {}), watcher, count)
    document = json.loads(text)
    if not quiet and isinstance(document, dict):
        warn(map(_native.as_keywords, document.get("warnings", [])))
    return document, extras
