"""A frame's rows of totals and statistics, which would pass for examples."""

from typing import Any

import numpy as np

from . import _native
from ._arrays import is_a

MOST_COLUMNS = 16


def check_no_totals(frame: Any) -> None:
    """Refuses a data frame with a row that sums up others, by its numbers and any name."""
    is_pandas = is_a(frame, "pandas", "DataFrame")
    if not (is_pandas or is_a(frame, "polars", "DataFrame")):
        return
    columns = [it for _, it in frame.items()] if is_pandas else frame.get_columns()
    numeric = [it for it in columns if str(it.dtype).lower().startswith(("int", "uint", "float"))]
    numbers = [
        it.to_numpy(float, na_value=np.nan) if is_pandas else it.cast(float).to_numpy()
        for it in numeric[:MOST_COLUMNS]
    ]
    firsts = [frame.index.get_level_values(0)] if is_pandas else []
    worded = (
        it for it in (*firsts, *columns[:1]) if str(it.dtype).lower().startswith(("o", "str"))
    )
    titles = [it if isinstance(it, str) else "" for it in next(worded, ())]
    _native.check_no_totals(titles, [np.require(it, None, ["C", "A"]) for it in numbers])
