"""PyTorch as the back end of the measures: a module's outputs and their derivatives.

crates/python/src/backend.rs is the other end. No measure is computed here. What the module cannot
do raises NotImplementedError, which skips the measure.
"""

from contextlib import nullcontext, suppress

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ._arrays import Array, array, floats
from ._derivatives import Derivatives, tensor_of
from ._first_layer import FirstLayer
from ._inputs import Parts
from ._outputs import rows
from ._seen import Seen

Layer = tuple[str, list[int], Array, Array | None]


class Backend(Derivatives):
    """Runs a module on examples that it knows by their keys."""

    def __init__(self, seen: Seen, parameters: dict[str, nn.Parameter]) -> None:
        super().__init__(seen, parameters)
        self.key_width, self.outputs = seen.keys.width, seen.outputs
        self.batch_size, self.own_loss = (
            seen.batch_size,
            seen.objective and seen.objective.has_tokens,
        )
        self.head = seen.head and (
            "head",
            [*seen.head.weight.shape],
            _array(seen.head.weight),
            None,
        )
        own = (it.dtype for it in seen.runner.module.parameters() if it.is_floating_point())
        self.epsilon = max(torch.finfo(it).eps for it in {torch.float32, *own})

    def layers(self) -> list[Layer]:
        """Every parameter, with each bias in the layer of the weight before it."""
        layers: list[Layer] = []
        biases = self._runner.trace().biases
        for name, tensor in self._own.items():
            last = layers[-1][0] if layers and layers[-1][3] is None else None
            if last is not None and name in (f"{last}.bias".lstrip("."), biases.get(last)):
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

        runner, least = self._runner, sum(it.numel() for it in self._runner.module.parameters())
        with suppress(RuntimeError), sdpa_kernel(SDPBackend.MATH):
            with FlopCounterMode(display=False) as counter:
                count = len(runner.outputs(runner.sample, runner.divisor))
            return counter.get_total_flops() * self._seen.stretch / (2 * count) or least
        return least

    def sums(self, keys: bytearray) -> list[float]:
        """Under a loss of its own: the sums of the losses, the labels and the errors."""
        return self._seen.values(keys)[:, -3:].double().sum(0).tolist()

    def forward(self, keys: bytearray, weights: bytearray) -> Array:
        if not weights:
            return _array(self._seen.values(keys)[:, : self.outputs])
        self._check_has_outputs()
        with self.using(self.tensors(weights)):
            return _array(self._seen.run(keys, self._runner.outputs))

    def _check_has_outputs(self) -> None:
        if self._seen.is_opaque:
            raise NotImplementedError("needs one class for each example")

    def features(self, keys: bytearray) -> Array:
        return _array(
            self._seen.values(keys)[:, self.outputs : None if self.own_loss is None else -3]
        )

    def midpoints(self, keys: bytearray, weights: bytearray) -> Array:
        self._check_has_outputs()
        held = self._seen.held
        name, first = next(iter(held[0].tensors.items()), (0, None))
        is_real = name in self._runner.feed.pixels or first and first.dtype.is_floating_point
        if len(held[0].tensors) > 1 or not is_real or not all(it.form for it in held):
            raise NotImplementedError("needs inputs that are one tensor of real numbers")
        ends = self._seen.run(keys, lambda parts, _: parts[name])
        ends = ends if ends.is_floating_point() else ends.float()
        with self.using(self.tensors(weights)) if weights else nullcontext():
            middle = {name: (ends[::2] + ends[1::2]) / 2}
            return _array(self._runner.outputs(middle, held[0].divisor))

    def first_layer(self, keys: bytearray, pool: bytearray) -> Array:
        def run(parts: Parts, divisor: float) -> Tensor:
            with FirstLayer() as first:
                count = len(self._runner.outputs(parts, divisor))
            if (found := first.activations) is None or len(found) != count:
                raise NotImplementedError("needs a first layer with a row for each example")
            if found.ndim == 4:
                side = int(tensor_of(pool))
                found = nn.functional.max_pool2d(found, [min(side, it) for it in found.shape[2:]])
            return rows(found)

        self._check_has_outputs()
        if len({it.form for it in self._seen.held}) > 1:
            raise NotImplementedError("needs inputs of one shape")
        return _array(self._seen.run(keys, run))


def _array(tensor: Tensor) -> Array:
    return floats(array(tensor).ravel(), "weights")
