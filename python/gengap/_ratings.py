"""Ratings in any form, as pieces of users, items and values."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, array, floats, in_one_order, is_a, is_frame, is_sparse, listed, text
from ._datasets import plain
from ._errors import warn
from ._totals import check_no_totals

PIECE = 1 << 16
# The rows and columns from which a choice of columns by their order is confirmed.
SAMPLE = slice(5000), slice(64)
MARGINS = ("all", "average", "avg", "count", "mean", "sum", "total")
FORMS = (
    "ratings must be a data frame, a sparse matrix, (users, items, ratings), an array of such "
    "rows, a matrix with NaN for what is unknown, or a path"
)


def ids(values: Array) -> Array | list[str]:
    """Ids as int64, or as texts, of which an empty one is missing. 7.0 is 7, and "007" is not."""
    if values.dtype.kind in "iu" and np.can_cast(values.dtype, np.int64):
        return np.ascontiguousarray(values, np.int64).view(np.int64)
    if values.dtype.kind == "f" and (np.abs(values) < 2.0**63).all() and not (values % 1).any():
        return values.astype(np.int64)
    whole = (int(it) if isinstance(it, float) and it.is_integer() else it for it in values.tolist())
    return [it if type(it) is str else text(it) for it in whole]


def _whole(part: Any) -> Array:
    """NumPy would make floats of nullable integers with a gap, and so merge long ids."""
    values = array(part)
    is_widened = values.dtype.kind == "f" and part.dtype.kind != "f"
    return array(part.astype(object)) if is_widened else values


class Form(NamedTuple):
    """How ratings were given."""

    # That of a matrix.
    shape: tuple[int, ...] = ()
    # Whether a frame's columns start with the user, the item and the rating.
    is_in_order: bool = True
    # The shape of the least matrix whose rows and columns these ids could number.
    extent: tuple[float, ...] = ()

    def check_beside(self, *others: object) -> None:
        if self.shape and any(".mtx" in Path(str(it)).suffixes for it in others):
            raise ValueError(
                "a MatrixMarket file counts its rows and columns from 1, and a matrix from 0; give "
                "both as files, or read the file with scipy.io.mmread"
            )


class Ratings:
    """Ratings in memory. `like` names the training frame's columns, for a test frame."""

    name = "(ratings in memory)"

    def __init__(
        self,
        ratings: Any,
        columns: Sequence[object] | str | None = None,
        like: Sequence[str] = (),
        drops_missing: bool = False,
    ) -> None:
        self.drops_missing = drops_missing
        self.names: list[str] = []
        shape: tuple[int, ...] = ()
        places, self._are_rows = [0, 1, 2], False
        parts: list[Any]
        wanted = [str(it) for it in listed(columns)]
        if is_frame(ratings := _unpivoted(plain(ratings))):
            check_no_totals(ratings)
            is_polars = is_a(ratings, "polars", "DataFrame")
            names = [str(name) for name in ratings.columns]
            wanted = list(like) if like and set(like) <= set(names) else wanted
            sample = ratings[SAMPLE].rows() if is_polars else ratings.iloc[SAMPLE].to_numpy(object)
            rows = [] if wanted else _texts(np.array(sample, object))
            places = _native.rating_columns("(data frame in memory)", names, wanted, rows)
            self.names = [names[place] for place in places]
            parts = [
                _of_polars(ratings[:, at]) if is_polars else ratings.iloc[:, at] for at in places
            ]
        elif is_sparse(ratings):
            cells = ratings.tocoo(copy=True)
            # Blocks and diagonals are filled up with zeros, which nobody gave.
            if ratings.format in ("bsr", "dia"):
                cells.eliminate_zeros()
            parts, shape = [cells.row, cells.col, cells.data], cells.shape
        elif isinstance(ratings, tuple) and len(ratings) == 3:
            parts = in_one_order(ratings)
        else:
            parts, shape = _of_array(ratings, wanted)
            self._are_rows = not (shape or wanted)
        self.parts = [it.array if is_a(it, "pandas", "Series") else array(it) for it in parts]
        if len({it.shape for it in self.parts}) != 1 or self.parts[0].ndim != 1:
            shapes = [it.shape for it in self.parts]
            raise ValueError(f"users, items and ratings must be alike in length, not {shapes}")
        extent = () if shape else tuple(map(_extent, self.parts[:2]))
        self.form = Form(shape, list(places) == [0, 1, 2], extent)

    def check_like(self, trained: Form) -> None:
        """Refuses ratings whose users or items may be numbered or placed otherwise than before."""
        if self._are_rows and not trained.is_in_order:
            raise ValueError(
                "these rows have no names, and training's columns were not user, item and rating "
                "in that order; give a frame, or (users, items, ratings)"
            )
        own, other = self.form.shape, trained.shape
        extent = self.form.extent or trained.extent
        if any(least > size for least, size in zip(extent, own or other, strict=False)):
            raise ValueError(
                f"one set is a matrix of shape {own or other}, and the other has ids that are not "
                "its rows and columns counted from 0; give both as matrices, or both with ids"
            )
        for part, size, known in zip(self.parts, own, other, strict=False):
            if size != known and (len(np.unique(part)) == size or own == other[::-1]):
                raise ValueError(
                    f"this matrix has shape {own} and training's had {other}, so a row or "
                    "a column may be another user's or item's; give both one shape, or give ids"
                )

    def has_numeric_ids(self) -> tuple[bool, bool]:
        """Whether the users' ids are numbers, and whether the items' are."""
        users, items = (array(part[:1]).dtype.kind in "iuf" for part in self.parts[:2])
        return users, items

    def write(self, stem: Path) -> Path:
        """Saves them as a table."""
        with (file := stem.with_suffix(".csv")).open("w", encoding="utf-8", newline="") as opened:
            table = csv.writer(opened, quoting=csv.QUOTE_NONNUMERIC)
            table.writerow(["user", "item", "rating"])
            for piece in self:
                parts = (it if isinstance(it, list) else it.tolist() for it in piece)
                table.writerows(zip(*parts, strict=True))
        return file

    def __iter__(self) -> Iterator[list[Any]]:
        count, dropped = len(self.parts[0]), 0
        for start in range(0, count, PIECE):
            users, items = (_whole(part[start : start + PIECE]) for part in self.parts[:2])
            values = array(self.parts[2][start : start + PIECE])
            piece: list[Any] = [ids(users), ids(items), floats(values, "ratings", np.float64)]
            lacking = ~np.isfinite(piece[2])
            for texts in piece[:2]:
                if isinstance(texts, list) and "" in texts:
                    lacking |= np.array([not it for it in texts])
            if lacking.any() and not self.drops_missing:
                raise ValueError(
                    f"{self.name}: row {start + lacking.argmax()} (counting from 0) lacks a user, "
                    'an item or a rating; missing="drop-rows" skips such rows'
                )
            if lacking.any():
                dropped += lacking.sum()
                piece = [ids(users[~lacking]), ids(items[~lacking]), piece[2][~lacking]]
            yield piece
        if dropped:
            warn([f"{dropped} of {count} rows lacked a value and were dropped"])


def _extent(part: Any) -> float:
    values = array(part) if array(part[:1]).dtype.kind in "iuf" else np.array([np.inf])
    is_counted = values.dtype.kind in "iuf" and not (values < 0).any()
    return 1 + float(np.nanmax(values, initial=0)) if is_counted else np.inf


def _unpivoted(given: Any) -> Any:
    """A row for each cell that is not NaN, if both axes of a frame have names, as `pivot` gives,
    or for each value of a series whose index has two levels. Two named levels become columns."""
    if is_a(given, "pandas", "Series") and given.index.nlevels == 2:
        return given.dropna().rename("rating").reset_index()
    levels = given.index.names if is_a(given, "pandas", "DataFrame") else []
    if len(levels) == 2 and all(it and it not in given.columns for it in levels):
        return given.reset_index()
    is_pivoted = is_a(given, "pandas", "DataFrame") and given.index.name and given.columns.name
    if not is_pivoted or given.empty:
        return given
    # pandas gives the margins of both axes one name.
    are_margins = given.index[-1] == given.columns[-1] and not given.index.equals(given.columns)
    ends = [
        -1 if isinstance(last, str) and (are_margins or last.lower() in MARGINS) else None
        for last in (given.index[-1], given.columns[-1])
    ]
    if any(ends):
        warn(["the pivoted frame's last row or column was passed over as its totals"])
    matrix = given.iloc[: ends[0], : ends[1]]
    for names in matrix.axes:
        if 0 < len(words := [it for it in names if isinstance(it, str)]) < len(names) / 2:
            raise ValueError(
                f"the pivoted frame has {words[0]!r} among ids that are numbers, so that seems to "
                "hold no ratings; drop it"
            )
    return matrix.stack().dropna().rename("rating").reset_index().infer_objects()


def _of_polars(series: Any) -> Array:
    return np.array(series.to_list(), object) if series.null_count() else array(series.to_numpy())


def _texts(cells: Array) -> list[list[str]]:
    return [["" if it is None else str(it) for it in row] for row in cells.tolist()]


def _of_array(given: Any, wanted: list[str]) -> tuple[list[Any], tuple[int, ...]]:
    is_rows = isinstance(given, list)
    matrix = np.array(given, dtype=object) if is_rows else array(given)
    if matrix.ndim != 2:
        raise TypeError(f"{FORMS}, not a {type(given).__name__} of shape {matrix.shape}")
    if wanted:
        names = [str(place + 1) for place in range(matrix.shape[1])]
        return [matrix[:, at] for at in _native.rating_columns("(array)", names, wanted, [])], ()
    has_gaps = matrix.dtype.kind == "f" and np.isnan(matrix).any()
    if matrix.shape[1] == 3 and not has_gaps:
        if not is_rows:
            _native.rating_columns("(array)", ["1", "2", "3"], [], _texts(matrix[SAMPLE]))
        return list(matrix.T), ()
    if matrix.shape[1] == 3 or not has_gaps:
        raise ValueError(
            f"an array of shape {matrix.shape} could be a matrix or a list of ratings; give "
            "columns=(1, 2, 3) for a list, or a sparse matrix of the known entries"
        )
    first, rest = matrix[:, 0], matrix[:, 1:]
    is_id = len(np.unique(first)) == len(first) > 9 and (first % 1 == 0).all()
    if is_id and first.max() > np.nanmax(rest, initial=0):
        raise ValueError("the matrix's first column seems to hold the users' ids; leave it out")
    users, items = np.nonzero(~np.isnan(matrix))
    return [users, items, matrix[users, items]], matrix.shape
