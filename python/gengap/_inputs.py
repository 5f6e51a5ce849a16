"""A batch's inputs, in the form that a module takes."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._arrays import Array, array, floats

# The inputs by position or by name.
Parts = dict[int | str, Any]

# Ways to hand images to a module, in the order in which they are tried.
LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "as given": lambda x: x,
    "channels first": lambda x: x.swapaxes(1, 3).swapaxes(2, 3),
    "one channel": lambda x: x[:, None],
    "no channel": lambda x: x.reshape(len(x), *x.shape[2:]),
    "flat": lambda x: x.reshape(len(x), -1),
}


def parts_of(inputs: Any) -> Parts:
    """Arrays become tensors on the CPU, and tensors stay as they are."""
    if not isinstance(inputs, Mapping):
        inputs = dict(enumerate(inputs if isinstance(inputs, tuple) else [inputs]))
    return {key: _tensor(it) if hasattr(it, "shape") else it for key, it in inputs.items()}


def _tensor(values: Any) -> Any:
    if isinstance(values, Tensor):
        return values.detach()
    values = array(values)
    if values.dtype.kind not in "biu" and values.dtype.name not in ("float16", "float32"):
        values = floats(values, "inputs", np.float64)
    return torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"))


def tensors_in(parts: Parts) -> dict[int | str, Tensor]:
    return {key: it for key, it in parts.items() if isinstance(it, Tensor)}


@dataclass(frozen=True)
class Feed:
    """One way to hand batches to a module."""

    device: torch.device
    # That of the module's weights.
    precision: torch.dtype
    # Whether a mapping's only input is passed without its name.
    is_positional: bool = False
    # A data set's other columns, such as an index.
    dropped: frozenset[int | str] = frozenset()
    layout: str = "as given"
    # The inputs that the module does not take in their own types.
    casts: tuple[tuple[int | str, torch.dtype], ...] = ()
    # The inputs that are pixels, which are divided first.
    pixels: frozenset[int | str] = frozenset()

    def values(self, inputs: Any, divisor: float) -> Parts:
        """The inputs that the module gets, before they are cast."""
        parts = {key: it for key, it in parts_of(inputs).items() if key not in self.dropped}
        for key in self.pixels:
            wide = torch.promote_types(self.precision, torch.float32)
            parts[key] = parts[key].to(wide) / divisor
        return parts

    def arguments(self, inputs: Any, divisor: float) -> tuple[list[Any], dict[str, Any]]:
        """Copies of them on the module's device."""
        parts, casts = self.values(inputs, divisor), dict(self.casts)
        for key, tensor in tensors_in(parts).items():
            moved = tensor.to(self.device, casts.get(key, tensor.dtype), copy=True)
            parts[key] = LAYOUTS[self.layout](moved).contiguous()
        positional = [
            parts.pop(key) for key in list(parts) if self.is_positional or isinstance(key, int)
        ]
        return positional, {str(key): it for key, it in parts.items()}


def feeds(module: nn.Module, sample: Any) -> Iterator[Feed]:
    """The ways to try, from the one that changes least. Flags and masks are cast last."""
    own = list(chain(module.parameters(), module.buffers()))
    precision = next((it.dtype for it in own if it.is_floating_point()), torch.float32)
    plain = Feed(own[0].device if own else torch.device("cpu"), precision)
    parts = parts_of(sample)
    tensors = tensors_in(parts)
    choices = [plain]
    if isinstance(sample, Mapping):
        known = inspect.signature(module.forward).parameters
        others = frozenset(parts.keys() - known.keys())
        texts = others - tensors.keys()
        choices = [replace(plain, dropped=texts)]
        if others != parts.keys():
            choices += [replace(plain, dropped=others)]
        elif len(tensors) == 1:
            choices += [replace(plain, dropped=texts, is_positional=True)]
    reals = {key: precision for key, it in tensors.items() if it.is_floating_point()}
    flags = {key: precision for key, it in tensors.items() if it.dtype == torch.bool}
    pixels = {key: precision for key, it in tensors.items() if it.dtype == torch.uint8}
    ids = dict.fromkeys(tensors.keys() - reals.keys() - flags.keys(), torch.int64)
    counts = dict.fromkeys(ids, precision)
    casts = [{}, ids, ids | pixels, counts, counts | flags]
    changes = (
        tuple((key, to) for key, to in it.items() if tensors[key].dtype != to)
        for it in [{}, *(reals | it for it in casts)]
    )
    layouts = LAYOUTS if len(tensors) == 1 else ["as given"]
    for layout, cast, choice in product(layouts, dict.fromkeys(changes), choices):
        yield replace(choice, layout=layout, casts=cast)


def hashes(parts: Parts, count: int, precision: torch.dtype) -> list[bytes]:
    """A hash of each example's values, whatever their type and however far they were padded."""
    digests = [hashlib.sha256() for _ in range(count)]
    arrays = {key: array(it) for key, it in tensors_in(parts).items() if it.shape[:1] == (count,)}
    mask: Array | None = arrays.get("attention_mask")
    for _, values in sorted(arrays.items(), key=lambda it: str(it[0])):
        is_masked = mask is not None and mask.ndim == 2 and values.shape[:2] == mask.shape
        is_exact = precision == torch.float64 or values.dtype.kind != "f"
        # Adding zero makes one number of 0 and −0.
        values = (values if is_exact else floats(values, "inputs")).astype(np.float64) + 0
        for index, digest in enumerate(digests):
            row = (
                values[index][mask[index] != 0] if is_masked and mask is not None else values[index]
            )
            digest.update(hashlib.sha256(row.tobytes().rstrip(b"\0")).digest())
    return [digest.digest() for digest in digests]
