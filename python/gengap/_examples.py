"""Examples in the form in which the extension copies them: a few rows or one column at a time."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import (
    Array,
    aligned,
    array,
    check_is_no_other_table,
    floats,
    in_one_order,
    is_a,
    is_frame,
    is_missing,
    listed,
    target_names,
    text,
)
from ._batches import Batches, is_pair
from ._call import is_path
from ._datasets import check_codes_agree, plain
from ._ids import groups_beside, id_columns, marks_training, pair_ids
from ._listing import check_agree
from ._totals import check_no_totals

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
        hashes: int = 0,
        texts: Sequence[str | Array] = (),
    ) -> None:
        # How many of the last inputs are hashes, and the texts or uint32 tokens behind them.
        self.hashes, self.texts = hashes, texts
        self._dropped, self.groups, self.ids = dropped, batches.groups, id_columns(batches.ids)
        self.name, self.count, self.has_words = batches.name, batches.count, False
        self.batches, self._arrange, self.targets = batches, arrange, batches.targets

    def __iter__(self) -> Iterator[tuple[Array, Array | list[str] | None]]:
        first = None
        for inputs, labels in self.batches.each(max(1, PIECE // max(1, self.batches.width()))):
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
    """Named columns: a data frame's or a mapping's, with those of `labels` if they come apart."""

    name, hashes, texts = "(data frame in memory)", 0, ()

    def __init__(self, frame: Any, labels: Any = None) -> None:
        check_is_no_other_table(frame)
        check_no_totals(frame)
        if is_a(frame, "polars", "DataFrame"):
            items = [(it.name, it) for it in frame.get_columns()]
        else:
            columns = in_one_order(it for _, it in frame.items())
            items = list(zip(frame.keys(), columns, strict=True))
        self.columns, self.series = [str(it[0]) for it in items], [it[1] for it in items]
        self.count, self.has_words = len(self.series[0]) if items else 0, False
        self.targets, self.groups = list[str](), list[str]()
        if lengths := {len(it) for it in self.series} - {self.count}:
            raise ValueError(f"the columns have {self.count} and {lengths.pop()} rows")
        for name, it in items:
            if len(shape := getattr(it, "shape", ())) > 1 and np.prod(shape[1:]) > 1:
                raise ValueError(f"column {name!r} has several values in each row")
        if labels is not None:
            if len(labels) != self.count:
                raise ValueError(f"there are {self.count} examples and {len(labels)} labels")
            if "label" in self.columns:
                raise ValueError(
                    'the frame has a column called "label", and labels are given too; give the '
                    "frame alone, or drop or rename that column"
                )
            self.targets = target_names(labels)
            self.series.append(array(aligned(labels, self.series[0] if items else None)).ravel())
            name = str(getattr(labels, "name", ""))
            twin = self.series[self.columns.index(name)] if name in self.columns else []
            if np.array_equal(array(twin), self.series[-1]) and self.count:
                raise ValueError(
                    f"the labels are still among the inputs, as column {name!r}; drop it, or give "
                    "the frame alone and name it with label"
                )
            self.columns.append("label")
        self.ignored: list[str] = []
        self.index = pair_ids(frame, labels)
        self.ids = id_columns(self.index)

    def column(self, index: int) -> tuple[Array, list[str], bool]:
        """Numbers, or indices into the texts that follow; and whether it is categorical."""
        name, series = self.columns[index], self.series[index]
        own_type: Any = getattr(series, "dtype", None)
        is_categorical = str(own_type).lower().startswith(("categor", "enum"))
        if _is_nested(series):
            if name not in self.ignored:
                raise TypeError(f"column {name!r} is nested; leave it out with ignore")
            return np.full(self.count, np.nan), [], False
        if is_a(series, "polars", "Series"):
            is_flag = str(own_type) == "Boolean"
            series = series.cast(str).str.to_titlecase() if is_flag else series
            series = series.to_numpy() if str(own_type).startswith("Duration") else series
        if is_a(series, "polars", "Series"):
            is_plain = own_type.is_numeric() and not (own_type.is_integer() and _is_long(series))
            series = series.cast(float).to_numpy() if is_plain else series.to_list()
        is_pandas = is_a(series, "pandas", "Series")
        if not is_pandas:
            series = np.array(series, object) if isinstance(series, list) else array(series)
        if series.dtype.kind == "c":
            raise TypeError(f"column {name!r} has complex numbers")
        if series.dtype.kind == "m":
            series = series / np.timedelta64(1, "s")
        distinct: Any = []
        if series.dtype.kind in "bf" or series.dtype.kind in "iu" and not _is_long(series):
            values = series.to_numpy(np.float64, na_value=np.nan) if is_pandas else series
        elif is_pandas:
            codes, distinct = series.factorize()
            values = np.where(codes < 0, np.nan, codes)
        else:
            distinct = {}
            cells = (it + 0 if isinstance(it, bool) else it for it in series.tolist())
            values = np.array([distinct.setdefault(it, len(distinct)) for it in cells])
        # The label is the last column to be asked for.
        self.has_words = any(isinstance(value, str) for value in distinct)
        texts = [text(value) for value in distinct]
        return floats(values, "values", np.float64), texts, is_categorical


def _is_nested(series: Any) -> bool:
    if is_a(series, "polars", "Series"):
        return bool(series.dtype.is_nested())
    is_object = getattr(getattr(series, "dtype", None), "kind", "O") == "O"
    return is_object and not {list, dict, set, np.ndarray}.isdisjoint(map(type, series))


def _is_long(whole: Any) -> bool:
    """Whether a float would lose the last digits of some of these whole numbers."""
    ends = (whole.min(), whole.max()) if len(whole) else ()
    return any(not is_missing(it) and abs(int(it)) > 1 << 53 for it in ends)


def results_table(table: Any, options: dict[str, Any]) -> Frame:
    """A table of results, with the levels of its index as columns that `options` now ignores."""
    found, ignored = Frame(table), listed(options.get("ignore"))
    for name, level in found.index.items():
        # The extension has a lone index without a name already, but not its words.
        if (name != "index" or marks_training(level)) and name not in found.columns:
            found.columns.append(name)
            found.series.append(level)
            ignored += [] if name in (options.get("group"), options.get("label")) else [name]
    options["ignore"] = ignored or None
    return found


def with_group(data: Any, group: Any) -> Any:
    """`data`, with `group` among its frame's columns if it is a level of the index."""
    if isinstance(data, tuple) and data:
        return (with_group(data[0], group), *data[1:]) if is_frame(data[0]) else data
    if isinstance(group, str) and is_a(data, "pandas", "DataFrame") and group not in data.columns:
        is_level = group in data.index.names
        return data.assign(**{group: data.index.get_level_values(group)}) if is_level else data
    return data


def are_texts(inputs: Any) -> bool:
    """Whether `inputs` is a list or a column of texts."""
    is_listed = isinstance(inputs, list | tuple) or getattr(inputs, "ndim", 0) == 1
    return is_listed and isinstance(next(iter(inputs), None), str)


def is_table(data: Any) -> bool:
    """Whether `data` is a frame, alone or with labels."""
    return is_frame(data) or (is_pair(data) and is_frame(data[0]) and np.ndim(data[1]) <= 2)


def lender(data: Any) -> Pieces | Frame:
    """Whatever lends these examples, which are in memory."""
    if isinstance(data, Pieces | Frame):
        return data
    if is_frame(data):
        return Frame(data)
    if isinstance(data, tuple) and len(data) == 2 and are_texts(data[0]):
        return Frame({"text": list(data[0])}, aligned(data[1], data[0]))
    if is_table(data):
        return Frame(*data)
    return Pieces(Batches(data))


def lend(options: dict[str, Any], *names: str) -> dict[str, Pieces | Frame]:
    """Takes the examples in memory and their groups out of `options`, and leaves their names."""
    check_codes_agree(*map(options.get, names))
    given: dict[str, Any] = {name: plain(options.get(name), options.get("label")) for name in names}
    for keyword in ("group", "groups"):
        given = {name: with_group(it, options.get(keyword)) for name, it in given.items()}
    lent = {name: lender(it) for name, it in given.items() if it is not None and not is_path(it)}
    for it in lent.values():
        if isinstance(it, Frame):
            it.ignored = [*map(str, listed(options.get("ignore")))]
    # A module's sets were checked as they were given.
    fresh = {name: it for name, it in lent.items() if it is not given[name]}
    check_agree({name: it.batches.listing for name, it in fresh.items() if isinstance(it, Pieces)})
    # `groups` are those of the examples that a call is about.
    held = [it for it in ("holdout", "unlabeled", "data") if options.get(it) is not None]
    first = "data" if "test" in names and "data" in held and "holdout" not in held else held[:1]
    roles = {"groups": "".join(first), "test_groups": "test", "data_groups": "data"}
    for keyword, role in roles.items():
        groups = options.pop(keyword, None)
        if isinstance(groups, str):
            options["group"] = groups
        elif groups is not None and role not in lent:
            raise ValueError(f"{keyword} is for {role or 'data'} in memory; group names a column")
        elif groups is not None:
            if isinstance(pieces := lent[role], Pieces):
                pieces.batches.check_order()
            parts = given[role][:2] if isinstance(given[role], tuple) else [given[role]]
            lent[role].groups = [text(it) for it in groups_beside(groups, *parts).tolist()]
    options.update({name: it.name for name, it in lent.items()})
    return lent
