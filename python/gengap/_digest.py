"""Numbers in place of any predictor's inputs, among which the extension looks for copies."""

import hashlib
import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from ._arrays import Array, array, is_frame, is_missing, is_sparse, text
from ._examples import are_texts

# Wider sparse inputs are compared through this many random sums of them.
SKETCH = 64
# A text has this many min-hashes.
HASHES = 30
SALTS = np.frombuffer(hashlib.shake_128(b"gengap").digest(24 * HASHES), "<u8").reshape(3, -1) | 1


def digest(x: Any, like: Any) -> tuple[Array, int]:
    """Finite floats that are equal where the inputs are, and how many of the last ones are hashes
    of prose. `like` shows which columns are prose."""
    idle = _row_numbers(like)
    if columns := _columns(x):
        pairs = list(zip(columns, _columns(like), strict=False))
        columns = [own for at, own in enumerate(columns) if at not in idle]
        prose = [own for own, it in pairs if are_texts(like) or _is_prose(it)]
        # A sentence weighs as much as many columns, so that an id beside it hides no copy.
        more = [np.array([_sketch(it) for it in column.tolist()]) for column in prose]
        return np.column_stack([*map(_numbers, columns), *more]), sum(it.shape[1] for it in more)
    if is_sparse(x) and x.shape[1] > 16 * SKETCH:
        x = x @ np.random.default_rng(0).standard_normal((x.shape[1], SKETCH))
    values = array(x)
    if idle and values.shape[1:] == like.shape[1:]:
        values = np.delete(values, idle, 1)
    values = values if values.dtype == np.uint8 else _numbers(values.ravel()).reshape(values.shape)
    return values if values.ndim in (2, 3, 4) else values.reshape(len(values), -1), 0


def prose(x: Any) -> list[str]:
    """Each example's text, or that in its column with the most prose."""
    columns = (it.tolist() for it in _columns(x) if are_texts(x) or _is_prose(it))
    texts = ([*map(text, it)] for it in columns)
    return max(texts, key=lambda it: sum(map(len, it)), default=[])


def _columns(x: Any) -> list[Array]:
    """Those of a frame, of a list of texts, or of an array that is not all numbers."""
    if is_frame(x):
        return [np.asarray(x[name]) for name in x.columns]
    if are_texts(x):
        return [np.array(list(x), object)]
    is_mixed = isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind in "OSUT"
    return list(x.T) if is_mixed else []


def _row_numbers(x: Any) -> list[int]:
    """The places of a frame's columns that number its rows, or of an array's first."""
    is_plain = isinstance(x, np.ndarray) and x.ndim == 2
    columns = _columns(x) if is_frame(x) else [x[:, 0]] if is_plain else []
    found = [at for at, it in enumerate(columns) if _numbers_rows(it)]
    return found if found and len(found) < x.shape[1] else []


def _numbers_rows(column: Array) -> bool:
    """Whether it is a row number, which would hide a copy that was numbered anew."""
    if column.dtype.kind not in "iuf" or len(column) < 20 or (column % 1 != 0).any():
        return False
    return len(np.unique(column)) == len(column) > float(np.ptp(column)) / 10


def _is_prose(column: Array) -> bool:
    """Whether it holds sentences, which do not repeat by chance as categories do."""
    texts = {it for it in column.tolist() if isinstance(it, str) and len(it.split()) > 2}
    return len(texts) > max(20, len(column) / 10)


def _hashes(pieces: list[str], count: int) -> Array:
    """A row of numbers from 0 to 1 for each."""
    found = b"".join(hashlib.shake_128(it.encode()).digest(4 * count) for it in pieces)
    return np.asarray(np.frombuffer(found, "<u4").reshape(len(pieces), count) / (1 << 32))


def _sketch(cell: Any) -> Array:
    """Two hashes of a text, and the min-hashes of its pairs of words."""
    words = text(cell).casefold().split()
    pairs = list({f"{one} {other}" for one, other in pairwise(["", *words, ""])})
    least = min_hashes((_hashes(pairs, 1)[:, 0] * (1 << 32)).astype(np.uint64))
    return np.concatenate([_hashes([" ".join(words)], 2)[0], least], dtype=np.float32)


def min_hashes(codes: Array) -> Array:
    """Numbers for a set of 64-bit codes, most of which stay where a few codes change.

    Each is spread evenly from 0 to 1, whatever the size of the set."""
    mixed = codes[:, None] ^ SALTS[0]
    for factors in SALTS[1:]:
        mixed = (mixed ^ mixed >> 29) * factors
    return np.asarray((mixed.min(0) >> 24 & 0xFFFFFF) / (1 << 24))


def _numbers(values: Array) -> Array:
    if values.dtype.kind in "biuf":
        return np.nan_to_num(values.astype(np.float32), nan=-0.123456, posinf=1e30, neginf=-1e30)
    hashed = cache(lambda it: _hashes([" ".join(it.casefold().split())], 1)[0, 0])

    def number(cell: Any) -> float:
        """Numbers stay what they are, since a frame's `.values` has them among its texts."""
        try:
            return math.nan if is_missing(cell) else float(cell)
        except (TypeError, ValueError):
            return float(hashed(text(cell)))

    return _numbers(np.fromiter(map(number, values.tolist()), np.float32, len(values)))
