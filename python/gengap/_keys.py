"""The keys by which the extension knows a module's examples, whose inputs stay in Python.

A key is a few of the example's real values, or min-hashes of its tokens, so that near copies are
found as in any other data, and then a hash of all its inputs. The hash is in octal digits, which
are too coarse to count as distances, and it is zero where the values say everything.
"""

import hashlib

import numpy as np
import torch

from ._arrays import Array, array, floats
from ._digest import HASHES, min_hashes
from ._inputs import Parts, hashes, tensors_in

MOST_VALUES = 128
DIGITS = 24
# Whole numbers that are not called `input_ids` pass for text from this length and variety on.
SHORTEST, FEWEST_TOKENS = 6, 50


class Keys:
    def __init__(self, sample: Parts, count: int, precision: torch.dtype) -> None:
        self._precision = precision
        self._values = min(MOST_VALUES, _reals(sample, count).shape[1])
        self._text = None if self._values else _text_in(sample, count)
        self._values = self._values if self._text is None else HASHES
        self.width = self._values + DIGITS
        # How many of a key's last numbers are hashes.
        self.hashes = DIGITS if self._text is None else self.width

    def of(self, parts: Parts, count: int) -> Array:
        """A row for each example."""
        keys, reals = np.zeros((count, self.width), np.float32), _reals(parts, count)
        some = reals[:, :: max(1, reals.shape[1] // MOST_VALUES)][:, : self._values]
        keys[:, : some.shape[1]] = np.nan_to_num(some, nan=0, posinf=0, neginf=0) + 0
        if texts := self.texts(parts, count):
            padded = (np.pad(it, 1).astype(np.uint64) for it in texts)
            keys[:, : self._values] = [min_hashes(it[:-1] << 32 | it[1:]) for it in padded]
        is_whole = len(parts) == 1 and 0 < reals.shape[1] == self._values
        if not (is_whole and np.isfinite(some).all()):
            keys[:, self._values :] = [_digits(it) for it in hashes(parts, count, self._precision)]
        return keys

    def texts(self, parts: Parts, count: int) -> list[Array]:
        """Each example's tokens without the padding around them, if the examples are texts."""
        if self._text is None or parts[self._text].shape[:-1] != (count,):
            return []
        ids, mask = (
            array(parts[self._text]).astype(np.uint32),
            array(parts.get("attention_mask", 1)),
        )
        is_real = mask != 0 if mask.shape == ids.shape else np.ones(ids.shape, bool)
        return [np.trim_zeros(row[kept]) for row, kept in zip(ids, is_real, strict=True)]

    def other(self, key: Array, outputs: Array) -> Array:
        """The key of an example whose inputs hash as another's, and whose outputs differ."""
        digest = hashlib.sha256(key.tobytes() + outputs.tobytes()).digest()
        return np.concatenate([key[: self._values], _digits(digest)], dtype=np.float32)


def _digits(digest: bytes) -> Array:
    return np.frombuffer(digest, np.uint8, DIGITS) % 8


def _reals(parts: Parts, count: int) -> Array:
    """The values of the first input that is real numbers with a row for each example."""
    for _, it in sorted(tensors_in(parts).items(), key=lambda it: str(it[0])):
        if it.is_floating_point() and it.shape[:1] == (count,):
            return floats(array(it.reshape(count, -1)), "inputs")
    return np.empty((count, 0), np.float32)


def _text_in(parts: Parts, count: int) -> int | str | None:
    """The input that has a row of tokens for each example."""
    for key, it in tensors_in(parts).items():
        is_long = it.shape[:-1] == (count,) and it.shape[1] >= SHORTEST
        if key == "input_ids" or is_long and len(np.unique(array(it))) >= FEWEST_TOKENS:
            return key
    return None
