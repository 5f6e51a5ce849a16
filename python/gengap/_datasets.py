"""Hugging Face data sets, as the frames or the arrays that they hold."""

from typing import Any

import numpy as np

from . import _native
from ._arrays import is_a
from ._listing import check_numbered_alike

LABELS = ("label", "labels", "target", "class")


def check_codes_agree(*sets: Any) -> None:
    """Refuses data sets in which one name of a `ClassLabel` has two numbers."""
    features = [it.features for it in sets if is_a(it, "datasets", "Dataset")]
    for column in features[0] if len(features) > 1 else ():
        names = (getattr(it.get(column), "names", ()) for it in features)
        check_numbered_alike((name, at) for it in names for at, name in enumerate(it))


def plain(data: Any, label: object = None) -> Any:
    """A data set of single values as a frame, and one of arrays as (x, y). Else `data`."""
    if is_a(data, "datasets", "DatasetDict"):
        raise TypeError(f"this has the splits {list(data)}; give one as data, and another as test")
    if not is_a(data, "datasets", "Dataset"):
        return data
    if data.format["type"] == "custom":
        raise ValueError(
            "this data set has a transform that runs as it is read; apply that with map, or give "
            "a DataLoader of it"
        )
    if not data.format["output_all_columns"]:
        data = data.select_columns([it for it in data.features if it in data.format["columns"]])
    kinds = {name: type(it).__name__ for name, it in data.features.items()}
    others = [name for name, kind in kinds.items() if kind not in ("Value", "ClassLabel")]
    if not others:
        frame = data.with_format("pandas")[:]
        return frame.astype({name: str for name in frame if frame[name].dtype == bool})
    named = [it for it in ([label] if label else LABELS) if it in kinds]
    inputs = [it for it in others if it not in named[:1]]
    if len(inputs) != 1:
        raise ValueError(f"the columns {inputs} hold arrays; keep one, with select_columns")
    x = data.with_format("numpy", columns=inputs)[:][inputs[0]]
    if x.dtype == object:
        raise ValueError(f"the values of {inputs[0]!r} differ in shape; map them to one")
    y = np.array(data.with_format(None, columns=named[:1])[:][named[0]]) if named else None
    beside = [it for it in kinds if it not in (*others, *named) and _native.shows_dependence(it)]
    if beside and y is not None and y.ndim == 1:
        # An index brings them along.
        frame = data.with_format("pandas", columns=beside)[:]
        return x, frame.assign(label=y).set_index(beside)["label"]
    return x, y
