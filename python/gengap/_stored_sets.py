"""Files, frames and named sets as batches for a live module. The extension reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._batches import Batches
from ._call import call
from ._examples import lend
from ._ids import read_ids

# The options that say how a file is read.
READING = ("label", "ignore", "keep", "group", "missing", "delimiter", "header", "na", "spelling")


def in_batches(
    sets: Mapping[str, Any], options: Mapping[str, Any], other: str, most: int | None = None
) -> dict[str, Batches]:
    """Every set by its role, with a stored source's own test split. `other` is the role of the
    examples that were held out."""
    found = {role: it for role, it in sets.items() if isinstance(it, Batches)}
    stored = {role: it for role, it in sets.items() if role not in found}
    reading = {name: options[name] for name in READING if name in options} | {"quiet": True}
    if (source := stored.pop("unlabeled", None)) is not None and "data" in stored:
        # The training examples show the order of the columns.
        pair = [stored["data"], source]
        found["unlabeled"] = _read(pair, reading, most, False)[1]
    if stored:
        splits = _read(list(stored.values()), reading, most)
        if "data" in stored:
            found["data"] = splits[0]
        has_own_test = other == "test" and len(splits) > 1 and "test" not in found
        if other in stored or has_own_test:
            found[other] = splits[-1]
    return dict(sorted(found.items()))


def _read(
    sources: list[Any], reading: dict[str, Any], most: int | None, has_labels: bool = True
) -> list[Batches]:
    """Two sources, or the splits of one. `has_labels` says whether the second has."""
    given = reading | dict(zip(("data", "test"), sources, strict=False))
    lent = lend(given, "data", "test")
    terms = {"labelled": has_labels} | ({"most": most} if most else {})
    document, arrays = call("read", given, {**lent, **terms})
    names = str(given["data"]), str(given.get("test") or given["data"])
    splits = zip(names, document["splits"], arrays[::2], arrays[1::2], strict=False)
    return [_split(*it, document["notes"]) for it in splits]


def _split(
    name: str, layout: Mapping[str, Any], inputs: bytearray, targets: bytearray, notes: list[str]
) -> Batches:
    x = np.frombuffer(inputs, np.uint8 if layout["divisor"] else np.float32)
    x = x.reshape(-1, *layout["shape"])
    y = np.array(layout["words"]) if layout["words"] else np.frombuffer(targets).reshape(len(x), -1)
    found = Batches((x, y), name, layout["divisor"] or 1)
    found.groups, found.notes = [*map(str, layout["groups"])], notes
    found.ids = read_ids(layout)
    return found
