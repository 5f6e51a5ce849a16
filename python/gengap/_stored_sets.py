"""Files, frames and named sets as batches for a live module. The extension reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._batches import Batches
from ._call import call
from ._examples import lend

# The options that say how a file is read.
READING = ("label", "ignore", "keep", "missing", "delimiter", "header", "na", "spelling")


def in_batches(
    sets: Mapping[str, Any], options: Mapping[str, Any], other: str, most: int | None = None
) -> dict[str, Batches]:
    """Every set by its role, with a stored source's own test split. `other` is the role of the
    examples that were held out."""
    found = {role: it for role, it in sets.items() if isinstance(it, Batches)}
    if stored := {role: it for role, it in sets.items() if role not in found}:
        given = {name: options[name] for name in READING if name in options}
        given |= dict(zip(("data", "test"), stored.values(), strict=False)) | {"quiet": True}
        lent = lend(given, "data", "test")
        document, arrays = call("read", given, {**lent, **({"most": most} if most else {})})
        splits = list(zip(document["splits"], arrays[::2], arrays[1::2], strict=True))
        if "data" in stored:
            found["data"] = _split(str(given["data"]), *splits[0])
        has_own_test = other == "test" and len(splits) > 1 and "test" not in found
        if other in stored or has_own_test:
            found[other] = _split(str(given.get("test") or given["data"]), *splits[-1])
    return dict(sorted(found.items()))


def _split(name: str, layout: Mapping[str, Any], inputs: bytearray, targets: bytearray) -> Batches:
    x = np.frombuffer(inputs, np.uint8 if layout["divisor"] else np.float32)
    x = x.reshape(-1, *layout["shape"])
    y = np.array(layout["words"]) if layout["words"] else np.frombuffer(targets).reshape(len(x), -1)
    return Batches((x, y), name, layout["divisor"] or 1)
