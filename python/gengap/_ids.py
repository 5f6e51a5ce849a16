"""What comes beside examples and may name their groups: an index, or their files' paths."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, aligned, array, in_one_order, is_a, text
from ._listing import Listing


def telling_levels(frame: Any) -> dict[str, Any]:
    """The levels of a pandas index that may name groups or keep a recording's order, as series."""
    if not is_a(frame, "pandas.core.generic", "NDFrame"):
        return {}
    levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
    names = [str(it.name or "index") for it in levels]
    return {
        f"{name} {at + 1}" if names.count(name) > 1 else name: it.to_series()
        for at, (name, it) in enumerate(zip(names, levels, strict=True))
        if not is_a(it, "pandas", "RangeIndex")
    }


def pair_ids(inputs: Any, labels: Any) -> dict[str, Any]:
    """A scaler gives an array, and then only the labels still have the index."""
    return telling_levels(inputs) or telling_levels(aligned(labels, inputs))


def groups_beside(groups: Any, inputs: Any, labels: Any = None) -> Array:
    """One id for each example, in the order of the inputs. Several columns make one id."""
    if not hasattr(inputs, "iloc"):
        groups = in_one_order([inputs, labels, groups])[-1]
    found = array(aligned(groups, inputs))
    if found.ndim > 1 and found[:1].size > 1:
        return np.array([repr(it) for it in found.tolist()])
    return found.ravel()


def marks_training(column: Any) -> bool:
    """Whether a sample of its values says that some rows were trained on."""
    cells = np.asarray(column)
    count = min(len(cells), 1000) if cells.dtype.kind in "OU" else 0
    some = np.random.default_rng(0).choice(cells, count, replace=False)
    return _native.mark_training([it if isinstance(it, str) else "" for it in some])


def file_ids(listing: Listing) -> dict[str, Any]:
    files = listing.files()
    return dict(_native.file_ids(files, len(listing.classes()))) if files else {}


def read_ids(source: Mapping[str, Any]) -> dict[str, Array]:
    """Those that the extension found in a source. Its JSON has null for a missing one."""
    return {name: np.array(ids, float) for name, ids in source["ids"]}


def id_columns(ids: Mapping[str, Any]) -> list[tuple[str, list[float], list[str]]]:
    """Columns that may name groups, each with its name and either numbers or texts."""
    columns = [(name, array(it)) for name, it in ids.items()]
    times = [(name, it) for name, it in columns if it.dtype.kind == "M"]
    columns += [(f"{name}, by its day", it.astype("datetime64[D]")) for name, it in times]
    return [
        (name, it.astype(float).tolist(), [])
        if it.dtype.kind in "biufM"
        else (name, [], [*map(text, it.tolist())])
        for name, it in columns
        if it.ndim == 1
    ]
