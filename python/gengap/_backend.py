"""PyTorch as the back end of the measures: a module's outputs and their derivatives.

crates/python/src/backend.rs is the other end. Arrays arrive as bytes of 32-bit floats, and empty
weights mean the module's own. No measure is computed here. What the module cannot do raises
NotImplementedError, which skips the measure.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ._arrays import Array, array, floats
from ._batches import Batches
from ._forward import LAYERS, Runner
from ._inputs import Parts, parts_of, tensors_in
from ._keys import Keys
from ._outputs import Calls, rows

# What belongs to a first layer, if it follows it.
POINTWISE = (
    *("batch_norm", "elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish"),
    *("prelu", "relu", "relu6", "relu_", "selu", "sigmoid", "silu", "softplus", "tanh"),
)
Layer = tuple[str, list[int], Array, Array | None]


class NoHeadError(Exception):
    """A module ends in its last linear layer on some batches only."""


@dataclass(eq=False)
class Held:
    """One batch's inputs."""

    parts: Parts
    count: int
    divisor: float

    @cached_property
    def form(self) -> object:
        """The same for batches whose rows can be stacked; None if they are packed otherwise."""
        tensors = tensors_in(self.parts)
        if len(tensors) < len(self.parts) or any(
            it.shape[:1] != (self.count,) for it in tensors.values()
        ):
            return None
        return self.divisor, *((key, it.shape[1:], it.dtype) for key, it in tensors.items())


class Backend:
    """Runs a module on examples that it knows by their keys.

    The first pass keeps each example's outputs, which is all that the cheap measures ask for. The
    inputs are read again, and then kept, once a measure needs more.
    """

    def __init__(self, runner: Runner, head: nn.Linear | None, batch_size: int) -> None:
        self._runner, self._head, self.batch_size = runner, head, batch_size
        self._idle = runner.idle_inputs()
        count, self.outputs = runner.outputs(runner.sample, runner.divisor).shape
        self._keys = Keys(self._told(runner.sample, runner.divisor), count, runner.feed.precision)
        self.key_width = self._keys.width
        self.head = head and ("head", [*head.weight.shape], _array(head.weight), None)
        self._own = {n: it for n, it in runner.module.named_parameters() if it.is_floating_point()}
        types = {torch.float32, *(it.dtype for it in self._own.values())}
        self.epsilon = max(torch.finfo(it).eps for it in types)
        # For each key: the outputs and the head's inputs, and its batch's number and its row.
        self._known: dict[bytes, tuple[Array, int, int]] = {}
        self._sets: list[tuple[Batches, float]] = []
        self._checks: list[tuple[int, int]] = []
        self._last: tuple[bytes, list[Tensor], Tensor] | None = None

    def add(self, batches: Batches, divisor: float) -> Iterator[tuple[Array, Any]]:
        """Runs a set of examples, and gives each batch's keys and labels."""
        self._sets.append((batches, divisor))
        for inputs, labels in batches.each(self.batch_size):
            outputs, last = self._runner.watched(
                [self._head] if self._head else [], inputs, divisor
            )
            if self._head and last is None:
                raise NoHeadError
            if outputs.shape[1] != self.outputs:
                widths = (
                    f"{self.outputs} outputs for one example, and {outputs.shape[1]} for another"
                )
                raise ValueError(f"the module gives {widths}")
            if not outputs.isfinite().all():
                raise ValueError(f"{batches.name}: the module's outputs are not all finite")
            values = torch.hstack([outputs, *([rows(last[1])] if last else [])]).numpy()
            keys = self._keys.of(self._told(inputs, divisor), len(outputs))
            self._checks.append((len(keys), hash(keys.tobytes())))
            tolerance = self._runner.rounding * outputs.abs().max().item()
            for row, (key, found) in enumerate(zip(keys, values, strict=True)):
                entry = found, len(self._checks) - 1, row
                known = self._known.setdefault(key.tobytes(), entry)[0]
                # Other outputs show a difference that the hash missed, as in a graph's edges.
                if np.abs(known - found)[: self.outputs].max() > tolerance:
                    key[:] = self._keys.other(key, found)
                    self._known.setdefault(key.tobytes(), entry)
            yield keys, labels

    def _told(self, inputs: Any, divisor: float) -> Parts:
        """The inputs that tell one example from another."""
        values = self._runner.feed.values(inputs, divisor)
        return {key: it for key, it in values.items() if key not in self._idle}

    def _find(self, keys: bytearray) -> list[tuple[Array, int, int]]:
        size = 4 * self.key_width
        return [self._known[bytes(keys[at : at + size])] for at in range(0, len(keys), size)]

    @cached_property
    def _held(self) -> list[Held]:
        held, checks = [], iter(self._checks)
        for batches, divisor in self._sets:
            for inputs, _ in batches.each(self.batch_size):
                count, check = next(checks, (0, 0))
                if hash(self._keys.of(self._told(inputs, divisor), count).tobytes()) != check:
                    raise NotImplementedError(
                        "needs the same examples on every pass, and the loader gives others"
                    )
                given = parts_of(inputs).items()
                parts = {key: it for key, it in given if key not in self._runner.feed.dropped}
                # A loader may fill the same tensors again.
                copies = {key: it.to("cpu", copy=True) for key, it in tensors_in(parts).items()}
                held.append(Held(parts | copies, count, divisor))
        return held

    def _run(self, keys: bytearray, run: Callable[[Parts, float], Tensor]) -> Tensor:
        """What `run` gives for these examples, in as few batches as their shapes allow."""
        groups = defaultdict(list)
        for place, (_, number, row) in enumerate(self._find(keys)):
            held = self._held[number]
            groups[held.form or held].append((place, held, row))
        found, order = [], list[int]()
        for group in groups.values():
            places, batches, picks = zip(*group, strict=True)
            first = batches[0]
            if first.form:
                stacked = {
                    key: torch.stack([it.parts[key][row] for _, it, row in group])
                    for key in first.parts
                }
                found.append(run(stacked, first.divisor))
            else:
                found.append(run(first.parts, first.divisor)[list(picks)])
            order += places
        if len({it.shape[1:] for it in found}) > 1:
            raise NotImplementedError("needs inputs of one shape")
        return torch.cat(found)[torch.tensor(order).argsort()]

    @contextmanager
    def _using(self, tensors: Sequence[Tensor] | None) -> Iterator[None]:
        if tensors and isinstance(self._runner.module, torch.jit.ScriptModule):
            raise NotImplementedError("needs a module that is not scripted")
        self._runner.weights = tensors and dict(zip(self._own, tensors, strict=True)) or None
        try:
            yield
        finally:
            self._runner.weights = None

    def _tensors(self, vector: bytearray) -> list[Tensor] | None:
        """A vector as tensors like the parameters."""
        own = self._own.values()
        parts = torch.split(_tensor(vector), [it.numel() for it in own]) if vector else ()
        return [part.view(it.shape).to(it) for part, it in zip(parts, own, strict=False)] or None

    def layers(self) -> list[Layer]:
        """Every parameter, with each bias in the layer of the weight before it."""
        layers: list[Layer] = []
        for name, tensor in self._own.items():
            if layers and name == f"{layers[-1][0]}.bias".lstrip(".") and layers[-1][3] is None:
                layers[-1] = (*layers[-1][:3], _array(tensor))
            else:
                name = name.removesuffix("weight").rstrip(".")
                layers.append((name, [*tensor.shape] or [1], _array(tensor), None))
        if not layers:
            raise NotImplementedError("needs a module with parameters")
        return layers

    def cost(self) -> float:
        """The multiply-adds of one example's forward pass."""
        from torch.utils.flop_counter import FlopCounterMode

        runner, least = self._runner, sum(it.numel() for it in self._own.values())
        with suppress(RuntimeError), sdpa_kernel(SDPBackend.MATH):
            with FlopCounterMode(display=False) as counter:
                count = len(runner.outputs(runner.sample, runner.divisor))
            return counter.get_total_flops() / (2 * count) or least
        return least

    def forward(self, keys: bytearray, weights: bytearray) -> Array:
        if not weights:
            return np.stack([it[0][: self.outputs] for it in self._find(keys)])
        with self._using(self._tensors(weights)):
            return _array(self._run(keys, self._runner.outputs))

    def features(self, keys: bytearray) -> Array:
        return np.stack([it[0][self.outputs :] for it in self._find(keys)])

    def midpoints(self, keys: bytearray, weights: bytearray) -> Array:
        name, *others = self._held[0].parts
        is_real = name in self._runner.feed.pixels or torch.is_floating_point(
            self._held[0].parts[name]
        )
        if others or not is_real or not all(it.form for it in self._held):
            raise NotImplementedError("needs inputs that are one tensor of real numbers")
        ends = self._run(keys, lambda parts, _: parts[name])
        ends = ends if ends.is_floating_point() else ends.float()
        with self._using(self._tensors(weights)):
            middle = {name: (ends[::2] + ends[1::2]) / 2}
            return _array(self._runner.outputs(middle, self._held[0].divisor))

    def first_layer(self, keys: bytearray, pool: bytearray) -> Array:
        def run(parts: Parts, divisor: float) -> Tensor:
            # The latest tensor of the first layer, and a copy that nothing changes in place.
            latest: list[Tensor] = []

            def follow(name: str, taken: Any, given: Any) -> None:
                if (name in POINTWISE and taken is latest[0]) if latest else name in LAYERS:
                    latest[:] = given, given.clone()

            with Calls(follow):
                count = len(self._runner.outputs(parts, divisor))
            if not latest or len(found := latest[1]) != count:
                raise NotImplementedError("needs a first layer with a row for each example")
            if found.ndim == 4:
                side = int(_tensor(pool))
                found = nn.functional.max_pool2d(found, [min(side, it) for it in found.shape[2:]])
            return rows(found)

        if len({it.form for it in self._held}) > 1:
            raise NotImplementedError("needs inputs of one shape")
        return _array(self._run(keys, run))

    @contextmanager
    def _graph(self, keys: bytearray, weights: bytearray) -> Iterator[tuple[list[Tensor], Tensor]]:
        """The parameters and the outputs of a forward pass that can be differentiated twice."""
        try:
            # Fused attention has no second derivative.
            with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                if weights or self._last is None or self._last[0] != keys:
                    self._last = None
                    own = self._tensors(weights) or self._own.values()
                    leaves = [it.detach().requires_grad_() for it in own]
                    with self._using(leaves):
                        outputs = self._run(keys, self._runner.outputs)
                    self._last = b"" if weights else bytes(keys), leaves, outputs
                    self._check_reach(keys, leaves, outputs)
                yield self._last[1:]
        except (torch.OutOfMemoryError, NotImplementedError):
            raise
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise NotImplementedError(
                f"PyTorch cannot differentiate the module: {cause}"
            ) from error

    _is_reached = False

    def _check_reach(self, keys: bytearray, leaves: list[Tensor], outputs: Tensor) -> None:
        """Refuses a module that hides from autograd a parameter that matters, as no_grad does."""
        if self._is_reached:
            return
        found = torch.autograd.grad(outputs.sum(), leaves, retain_graph=True, allow_unused=True)
        hidden = [name for name, it in zip(self._own, found, strict=True) if it is None]
        if hidden:
            moved = [
                it + 1 if name in hidden else it for name, it in zip(self._own, leaves, strict=True)
            ]
            with self._using(moved):
                if not torch.allclose(self._run(keys, self._runner.outputs), outputs, atol=1e-6):
                    self._last = None
                    raise NotImplementedError(
                        f"the module's forward hides {hidden[0]!r} from autograd"
                    )
        self._is_reached = True

    def _along(
        self, leaves: list[Tensor], outputs: Tensor, seed: Tensor, direction: bytearray
    ) -> Tensor:
        """⟨seed, the outputs' derivative along `direction`⟩, which can be differentiated again."""
        found = torch.autograd.grad(outputs, leaves, seed, create_graph=True, allow_unused=True)
        pairs = zip(found, self._tensors(direction) or (), strict=True)
        return torch.stack(
            [(it * along).sum().float().cpu() for it, along in pairs if it is not None]
        ).sum()

    def vjp(self, keys: bytearray, weights: bytearray, d_outputs: bytearray) -> Array:
        with self._graph(keys, weights) as (leaves, outputs):
            return _gradient(outputs.flatten() @ _tensor(d_outputs), leaves)

    def jvp(self, keys: bytearray, weights: bytearray, direction: bytearray) -> Array:
        with self._graph(keys, weights) as (leaves, outputs):
            seed = torch.zeros_like(outputs, requires_grad=True)
            return _gradient(self._along(leaves, outputs, seed, direction), [seed])

    def hvp(
        self,
        keys: bytearray,
        weights: bytearray,
        direction: bytearray,
        d_outputs: bytearray,
        d_jvp: bytearray,
    ) -> Array:
        with self._graph(keys, weights) as (leaves, outputs):
            along = self._along(leaves, outputs, _tensor(d_outputs).view_as(outputs), direction)
            return _gradient(along + outputs.flatten() @ _tensor(d_jvp), leaves)


def _tensor(values: bytearray) -> Tensor:
    return torch.frombuffer(values, dtype=torch.float32)


def _array(tensor: Tensor) -> Array:
    return floats(array(tensor).ravel(), "weights")


def _gradient(total: Tensor, leaves: list[Tensor]) -> Array:
    found = torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
    return np.concatenate([_array(it) for it in found])
