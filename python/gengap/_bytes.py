"""How a module takes bytes: as they are, or as pixels to divide."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from . import _native
from ._arrays import Array
from ._forward import LAYERS, MISFITS, Runner
from ._inputs import parts_of, tensors_in
from ._outputs import agree


def settle_bytes(runner: Runner, normalize: str | None, is_named: bool) -> None:
    """Decides which bytes are pixels to divide. `is_named` says that gengap supplied them."""
    tensors = tensors_in(runner.feed.values(runner.sample, 1))
    keys = [key for key, it in tensors.items() if it.dtype == torch.uint8]
    # Beside other inputs, zeros and ones are a mask.
    keys = [key for key in keys if len(tensors) == 1 or tensors[key].max() > 1]
    casts = dict(runner.feed.casts)
    if normalize == "pixels":
        keys = keys or list(tensors)[:1]
    elif normalize == "none" or runner.divisor == 1 or not keys:
        return
    elif len(tensors) > 1:
        keys = [key for key in keys if key in casts and casts[key].is_floating_point]
    elif _wants_bytes(runner, keys[0], tensors[keys[0]]):
        _check_bytes_do_not_wrap(runner, keys[0], tensors[keys[0]])
        return
    elif not is_named and not casts.get(keys[0], torch.uint8).is_floating_point:
        raise ValueError(
            "the module takes these bytes as they are, and may as well take them divided by "
            '255; give normalize="none" or normalize="pixels"'
        )
    casts |= dict.fromkeys(keys, runner.feed.precision)
    runner.feed = replace(runner.feed, pixels=frozenset(keys), casts=tuple(casts.items()))


def _check_bytes_do_not_wrap(runner: Runner, key: int | str, values: Tensor) -> None:
    found = expected = runner.outputs({key: values}, 1)
    with suppress(*MISFITS):
        expected = runner.outputs({key: values.to(runner.feed.precision)}, 1)
    if not agree(found, expected, runner.rounding):
        raise ValueError(
            "the module gives other outputs for bytes than for the same numbers as floats, as "
            'where x - 128 wraps around; give floats, or normalize="none" if bytes are meant'
        )


def _wants_bytes(runner: Runner, key: int | str, values: Tensor) -> bool:
    """Whether the first layer looks bytes up, or gets them shrunk or centred. The square root
    lies halfway between the scale of bytes and that of divided ones."""
    seen = []
    for level in (0, 1):
        steps = runner.traced({key: torch.full_like(values, level)}, LAYERS)[1]
        if not steps or steps[0][0] == "embedding":
            return bool(steps)
        seen.append(steps[0][1].float())
    # A scaler leaves the pixels that never vary as they are.
    change = (seen[1] - seen[0]).abs()
    reach = change[change > 0].median().nan_to_num().item() * runner.divisor**0.5
    return bool(reach < 1 or seen[0].mean().abs() > reach)


def check_scaling(runner: Runner, labels: Array | None, is_regression: bool) -> None:
    """Refuses bytes that are divided, if the module does far better on them otherwise."""
    if not runner.feed.pixels or labels is None or labels.dtype.kind not in "iuf":
        return
    own, parts = runner.outputs(runner.sample, runner.divisor), parts_of(runner.sample)
    width, pixels = own.shape[1], {key: parts[key].float() for key in runner.feed.pixels}
    are_classes = not is_regression and labels.shape == (len(own),) and not (labels % 1).any()
    are_classes = are_classes and 0 <= labels.min() <= labels.max() < max(2, width)
    if are_classes or labels.size == own.numel():
        halves = {key: it - 127.5 for key, it in pixels.items()}
        units = {key: (it - it.mean()) / it.std().clamp(min=1) for key, it in pixels.items()}
        ways = (parts, 1), (parts | halves, 127.5), (parts | units, 1)
        found = [it.flatten().tolist() for it in (own, *(runner.outputs(*it) for it in ways))]
        last = {k: it for k, it in pixels.items() if it.ndim == 4 and 1 < it.shape[3] <= 4}
        with suppress(*MISFITS):
            turned = parts | {key: it.movedim(3, 1) for key, it in last.items()}
            found += [runner.outputs(turned, runner.divisor).flatten().tolist()] if last else []
        _native.check_scaling(found, labels.ravel().tolist(), width, bool(are_classes))


def check_scale(runner: Runner, other: Any, divisor: float) -> None:
    """Refuses a batch of another set whose values differ greatly in size from the sample's."""
    own = tensors_in(runner.feed.values(runner.sample, runner.divisor))
    for key, it in tensors_in(runner.feed.values(other, divisor)).items():
        is_real = key in own and (it.is_floating_point() or own[key].is_floating_point())
        if is_real and it.ndim > 1 and min(it.numel(), own[key].numel()) >= 64:
            low, high = sorted(x.cpu().double().abs().mean().item() for x in (it, own[key]))
            if high > 30 * low > 0:
                raise ValueError(
                    f"the two sets are scaled otherwise: their inputs differ {high / low:.0f} "
                    "times in size, as bytes do from pixels divided by 255; prepare both alike"
                )
