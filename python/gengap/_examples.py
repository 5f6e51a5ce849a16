"""Examples in the form in which the extension copies them: a few rows or one column at a time."""

import sys
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from ._arrays import Array, aligned, array, floats, is_frame, target_names, text
from ._batches import Batches, is_pair
from ._call import is_path

# Converting this many values at a time keeps the extra memory small, and in the cache.
PIECE = 1 << 18


class Pieces:
    """Inputs and labels, as contiguous float32 or uint8 arrays and as float64 arrays or texts."""

    columns = None

    def __init__(
        self,
        batches: Batches,
        arrange: Callable[[Array], Array] | None = None,
        dropped: Container[int | str] = (),
    ) -> None:
        self._dropped = dropped
        self.name, self.count, self.has_words = batches.name, batches.count, False
        self._batches, self._arrange, self.targets = batches, arrange, batches.targets

    def __iter__(self) -> Iterator[tuple[Array, Array | list[str] | None]]:
        first = None
        for inputs, labels in self._batches.each(max(1, PIECE // max(1, self._batches.width()))):
            if isinstance(inputs, Mapping):
                kept = tuple(it for name, it in inputs.items() if name not in self._dropped)
                inputs = kept[0] if len(kept) == 1 else kept
            if isinstance(inputs, Mapping | tuple):
                raise TypeError("each batch must have one array of inputs, and then its labels")
            x = self._arrange(array(inputs)) if self._arrange else array(inputs)
            x = np.ascontiguousarray(x) if x.dtype == np.uint8 else floats(x, "inputs")
            y = None if labels is None else self._labels(array(labels), len(x))
            form = (x.shape[1:], x.dtype.name, type(y), getattr(y, "shape", ())[1:])
            if form != (first := first or form):
                raise ValueError(f"the batches differ in shape or type: {first}, then {form}")
            yield x, y

    def _labels(self, labels: Array, count: int) -> Array | list[str]:
        if labels.shape[:1] != (count,):
            raise ValueError(f"a batch has {count} examples, and labels of shape {labels.shape}")
        if labels.dtype.kind not in "OSUT":
            return floats(labels, "labels", np.float64)
        values = labels.ravel().tolist()
        self.has_words |= any(isinstance(value, str) for value in values)
        return [text(value) for value in values]


class Frame:
    """A pandas data frame's columns, with those of `labels` if they come apart from it."""

    name = "(data frame in memory)"

    def __init__(self, frame: Any, labels: Any = None) -> None:
        self.count, self.has_words = len(frame), False
        self.series = [series for _, series in frame.items()]
        self.columns = [str(name) for name in frame.columns]
        self.targets: list[str] = []
        if labels is not None:
            if len(labels) != len(frame):
                raise ValueError(f"there are {len(frame)} examples and {len(labels)} labels")
            if "label" in self.columns:
                raise ValueError(
                    'the frame has a column called "label", and labels are given too; give the '
                    "frame alone, or drop or rename that column"
                )
            self.targets = target_names(labels)
            self.series.append(sys.modules["pandas"].Series(array(aligned(labels, frame)).ravel()))
            self.columns.append("label")

    def column(self, index: int) -> tuple[Array, list[str], bool]:
        """Numbers, or indices into the texts that follow; and whether it is categorical."""
        series = self.series[index]
        if series.dtype.kind == "c":
            raise TypeError(f"column {self.columns[index]!r} has complex numbers")
        if series.dtype.kind in "biuf":
            values, distinct = series.to_numpy(np.float64, na_value=np.nan), []
        else:
            codes, distinct = series.factorize()
            values = np.where(codes < 0, np.nan, codes)
        # The label is the last column to be asked for.
        self.has_words = any(isinstance(value, str) for value in distinct)
        texts = [text(value) for value in distinct]
        return floats(values, "values", np.float64), texts, series.dtype.name == "category"


def is_table(data: Any) -> bool:
    """Whether `data` is a frame, alone or with labels."""
    return is_frame(data) or (is_pair(data) and is_frame(data[0]) and np.ndim(data[1]) <= 2)


def lender(data: Any) -> Pieces | Frame:
    """Whatever lends these examples, which are in memory."""
    if isinstance(data, Pieces | Frame):
        return data
    if is_frame(data):
        return Frame(data)
    if is_table(data):
        return Frame(*data)
    return Pieces(Batches(data))


def lend(options: dict[str, Any], *names: str) -> dict[str, Pieces | Frame]:
    """Takes the examples in memory out of `options`, and leaves their names."""
    given = {name: options.get(name) for name in names}
    lent = {name: lender(it) for name, it in given.items() if it is not None and not is_path(it)}
    options.update({name: it.name for name, it in lent.items()})
    return lent
