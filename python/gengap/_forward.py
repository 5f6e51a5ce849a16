"""Running a user's module on batches, and leaving it as it was."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._arrays import array, floats
from ._batches import kept_random_state

# Ways to hand images to a module, in the order in which they are tried.
LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "as given": lambda x: x,
    "channels first": lambda x: x.swapaxes(1, 3).swapaxes(2, 3),
    "one channel": lambda x: x[:, None],
    "no channel": lambda x: x.reshape(len(x), *x.shape[2:]),
    "flat": lambda x: x.reshape(len(x), -1),
}
# What a module may end with, behind which the logits lie.
SQUASHES: list[Callable[[Tensor], Tensor]] = [
    lambda logits: logits.softmax(1) if logits.shape[1] > 1 else logits.sigmoid(),
    lambda logits: logits.log_softmax(1),
]


def unwrapped(module: nn.Module) -> nn.Module:
    """The module inside `DataParallel`, `DistributedDataParallel` and `torch.compile`."""
    while True:
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            module = module.module
        elif isinstance(inner := getattr(module, "_orig_mod", None), nn.Module):
            module = inner
        else:
            return module


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Each part's mode and buffers are put back afterwards.

    The flags are set directly, because an overridden `train` may change weights.
    """
    modes = [(part, part.training, dict(part._buffers.items())) for part in module.modules()]
    values = [(buffer, buffer.clone()) for buffer in module.buffers()]
    with torch.no_grad():
        try:
            for part, _, _ in modes:
                part.training = False
            yield
        finally:
            for part, training, buffers in modes:
                part.training = training
                for name, buffer in buffers.items():
                    part._buffers[name] = buffer
            for buffer, before in values:
                if buffer.layout == torch.strided and not torch.equal(buffer, before):
                    buffer.copy_(before)


def main_output(result: Any) -> Tensor:
    """The tensor that a module's result stands for: its `logits`, or else its first part."""
    if isinstance(result, Mapping):
        result = result["logits"] if "logits" in result else next(iter(result.values()), None)
    result = getattr(result, "logits", result)
    if isinstance(result, tuple | list) and result:
        result = result[0]
    if not isinstance(result, Tensor):
        raise TypeError(f"the module must give a tensor of outputs, not a {type(result).__name__}")
    return result


def rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(len(tensor), -1).to("cpu", torch.float32, copy=True)


def agree(found: Tensor, expected: Tensor, tolerance: float = 1e-3) -> bool:
    """Whether two batches of outputs are the same but for rounding."""
    return found.shape == expected.shape and bool(
        (found - expected).abs().max() <= tolerance * expected.abs().max()
    )


def is_squashed(logits: Tensor, outputs: Tensor, tolerance: float = 1e-3) -> bool:
    return any(agree(squash(logits), outputs, tolerance) for squash in SQUASHES)


@dataclass
class Head:
    """A module's last step, if that is a linear layer."""

    layer: nn.Linear
    is_squashed: bool


class Runner:
    """Feeds a module batches in the form that it takes. Use it inside `evaluating`."""

    def __init__(self, module: nn.Module, sample: Any, divisor: float) -> None:
        self.module = module
        tensors = list(chain(module.parameters(), module.buffers()))
        self.device = tensors[0].device if tensors else torch.device("cpu")
        self.dtype = next((it.dtype for it in tensors if it.is_floating_point()), torch.float32)
        self.takes_ids = any("Embedding" in type(part).__name__ for part in module.modules())
        refusal = None
        for self.layout in LAYOUTS if hasattr(sample, "shape") else ["as given"]:
            try:
                self.is_finite = bool(self.outputs(sample, divisor).isfinite().all())
                return
            except (RuntimeError, ValueError, IndexError, AssertionError) as error:
                refusal = refusal or error
        shape = f" of shape {tuple(sample.shape)}" if hasattr(sample, "shape") else ""
        raise ValueError(f"the module cannot run on a batch{shape}: {refusal}") from refusal

    def taken(self, inputs: Any) -> Any:
        """A batch's inputs without a data set's other columns, such as an index."""
        if not isinstance(inputs, Mapping):
            return inputs
        given = {name: it for name, it in inputs.items() if hasattr(it, "shape")}
        known = inspect.signature(self.module.forward).parameters
        named = {name: it for name, it in given.items() if name in known}
        return named or (tuple(given.values()) if len(given) == 1 else given)

    def arguments(self, inputs: Any, divisor: float) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Copies of a batch's inputs, on the module's device and in its precision."""
        inputs = self.taken(inputs)
        if isinstance(inputs, tuple):
            return [self._tensor(it, divisor) for it in inputs], {}
        if not isinstance(inputs, Mapping):
            return [LAYOUTS[self.layout](self._tensor(inputs, divisor)).contiguous()], {}
        return [], {
            n: self._tensor(it, None if "mask" in n else divisor) for n, it in inputs.items()
        }

    def _tensor(self, values: Any, divisor: float | None) -> Tensor:
        if not isinstance(values, Tensor):
            values = array(values)
            is_whole = values.dtype.kind in "biu"
            values = values if is_whole else floats(values, "inputs", np.float64)
            values = torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"))
        tensor: Tensor = values.detach().to(self.device, copy=self.dtype == values.dtype)
        if tensor.dtype == torch.uint8 and divisor and not self.takes_ids:
            return (tensor / divisor).to(self.dtype)
        if tensor.is_floating_point() or (divisor and not self.takes_ids):
            return tensor.to(self.dtype)
        return tensor.clone() if tensor.dtype == torch.bool else tensor.to(torch.int64, copy=True)

    def outputs(self, inputs: Any, divisor: float) -> Tensor:
        """Examples × outputs."""
        positional, named = self.arguments(inputs, divisor)
        count = len([*positional, *named.values()][0])
        outputs = main_output(self.module(*positional, **named))
        # `squeeze()` also takes the axis of a batch of one.
        outputs = outputs.reshape(1, -1) if count == 1 and outputs.ndim < 2 else outputs
        if outputs.shape[:1] != (count,):
            raise ValueError(
                f"it gave outputs of shape {tuple(outputs.shape)} for {count} examples"
            )
        return rows(outputs)

    def mixes_examples(self, sample: Any, divisor: float) -> bool:
        """Whether an example's outputs change when the rest of its batch does."""
        sample, outputs = self.taken(sample), self.outputs(sample, divisor)
        count, half = len(outputs), len(outputs) // 2
        is_named = isinstance(sample, Mapping)
        parts = sample.values() if is_named else sample if isinstance(sample, tuple) else [sample]
        if not half or any(getattr(it, "shape", ())[:1] != (count,) for it in parts):
            return False
        # The shape stays, and so does the rounding. The second half repeats the first example.
        places = [*range(half), *[0] * (count - half)]
        changed = [it[places] for it in parts]
        other: Any = tuple(changed) if isinstance(sample, tuple) else changed[0]
        other = dict(zip(sample, changed, strict=True)) if is_named else other
        found = []
        for inputs in (sample, other):
            with kept_random_state():
                found.append(self.outputs(inputs, divisor)[:half])
        return not agree(found[0], found[1], max(1e-3, 8 * torch.finfo(self.dtype).eps))

    def watched(
        self, layers: list[nn.Linear], inputs: Any, divisor: float
    ) -> tuple[Tensor, tuple[nn.Linear, Tensor, Tensor] | None]:
        """The outputs; and the last of `layers` to be called, with what it took and gave."""
        last: list[tuple[nn.Linear, Tensor, Tensor]] = []

        def keep(layer: Any, taken: tuple[Tensor, ...], given: Tensor) -> None:
            last[:] = [(layer, taken[0].clone(), given.clone())] if taken else []

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(keep))
            return self.outputs(inputs, divisor), last[0] if last else None

    def head(self, sample: Any, divisor: float) -> Head | None:
        layers = [part for part in self.module.modules() if isinstance(part, nn.Linear)]
        outputs, last = self.watched(layers, sample, divisor)
        if last is None:
            return None
        layer, features, logits = last
        if features.numel() != len(outputs) * layer.in_features or len(logits) != len(outputs):
            return None
        rounding = max(1e-5, 8 * torch.finfo(logits.dtype).eps)
        # A subclass may do more than its weight says.
        plain = nn.functional.linear(features.to(layer.weight.dtype), layer.weight, layer.bias)
        if not agree(rows(plain), rows(logits), rounding):
            return None
        if torch.equal(rows(logits), outputs):
            return Head(layer, is_squashed=False)
        return (
            Head(layer, is_squashed=True) if is_squashed(rows(logits), outputs, rounding) else None
        )
