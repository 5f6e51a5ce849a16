"""The constants that scale a module's signal on every way from its inputs to its outputs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._trace import ALL_PRODUCTS, MATRIX_PRODUCTS, PRODUCTS, tensors_of

TIMES = ("mul", "rmul", "imul", "multiply")
OVER = ("div", "truediv", "itruediv", "divide", "true_divide")
SHIFTS = ("add", "radd", "iadd", "sub", "isub", "clone", "contiguous", "to", "float", "dropout")
# After these, the size of what they took no longer matters.
NORMS = ("layer_norm", "rms_norm", "group_norm", "instance_norm", "normalize")
RESHAPES = ("flatten", "reshape", "squeeze", "view")
MODES = ("circular", "reflect", "replicate")


@dataclass(frozen=True, eq=False)
class Gain:
    """A constant, and the weight that was last applied before it, if any was."""

    weight: str | None
    # One number, or one for each of that layer's units.
    factor: Tensor
    # Whether it takes that layer's units as they are, and so is a part of the layer.
    is_direct: bool = False


@dataclass(frozen=True)
class Flow:
    """What is known of a tensor that the inputs went into."""

    gains: frozenset[Gain] = frozenset()
    weight: str | None = None
    # All the weights that it has passed.
    passed: frozenset[str] = frozenset()
    # The axis of that layer's units, while they have only been scaled and shifted.
    units: int | None = None
    # Whether it has been normalized or multiplied by itself since that layer.
    is_mixed: bool = False
    # The constants that would only complete the last step: a mean, or a GELU or a hard swish that
    # is written out.
    expected: tuple[float, ...] = (1,)


class Signal(TorchFunctionMode):
    """Follows the inputs that `start` names through the calls to PyTorch."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        # By a tensor's id, which the tensor keeps in use: its flow, the name of the weight that it
        # was made from, or None for masks and ids.
        self._known: dict[int, tuple[Tensor, Flow | str | None]] = {
            id(it): (it, name) for name, it in weights.items() if it.ndim > 1
        }
        self.uses = Counter[str]()
        self.first: str | None = None
        # The kernels that stretch as much as their matrices, since no two windows overlap.
        self.apart: set[str] = set()
        # A step that stretches the signal as no weight shows.
        self.stretcher: str | None = None
        # The weights and biases of the layers that are no parameters, with the outputs first.
        self.fixed: dict[str, Tensor] = {}
        # The matrices that were added or joined to the signal, and those that it went through.
        self._added, self._applied = set[str](), set[str]()
        self._is_normalized = self._has_inputs = False

    def biases(self) -> set[str]:
        """The matrices that only shift the signal, as position embeddings do. Beside a norm no
        product is a Lipschitz constant, and they count as they do in a file."""
        return set() if self._is_normalized else self._added - self._applied

    def start(self, inputs: Any) -> None:
        for it in tensors_of(inputs):
            is_signal, self._has_inputs = it.is_floating_point() or it.dtype == torch.uint8, True
            self._known[id(it)] = it, Flow() if is_signal else None

    def flow(self, tensor: Tensor) -> Flow:
        found = self._known.get(id(tensor), (None, None))[1]
        return found if isinstance(found, Flow) else Flow()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0].strip("_"), kwargs or {}
        result, given = func(*args, **kwargs), [*args, *kwargs.values()]
        if name == "addcmul" and kwargs.get("value", 1) == 1 and id(args[0]) not in self._known:
            name, given = "mul", given[1:3]
        known = dict(self._known[id(it)] for it in tensors_of(given) if id(it) in self._known)
        flows = [it for it in known.values() if isinstance(it, Flow)]
        weights = {tensor: it for tensor, it in known.items() if isinstance(it, str)}
        found: Flow | str | None
        # A look-up of constant positions is a constant, unless the inputs could not be followed.
        is_start = name.startswith("embedding") and (None in known.values() or not self._has_inputs)
        is_start |= name in ALL_PRODUCTS and None in known.values()
        is_shift = name in (*SHIFTS, "cat")
        if flows or is_start:
            # The signal's differences from several prototypes are a layer.
            sizes = {it.numel() for it, own in known.items() if isinstance(own, Flow)}
            is_bias = (
                name == "cat" or is_shift and any(it.numel() in sizes for it in tensors_of(result))
            )
            (self._added if is_bias else self._applied).update(weights.values())
        self._is_normalized |= name in NORMS
        if weights and (flows or is_start) and not is_shift and name not in (*TIMES, *OVER):
            found = self._through_layer(name, flows, weight := next(iter(weights.values())))
            if name in PRODUCTS and name.startswith("conv") and _is_a_matrix(*args, **kwargs):
                self.apart.add(weight)
            if name == "addmm" and "alpha" in kwargs:
                found = self._through_step("mul", [kwargs["alpha"]], found, result)
        elif name == "batch_norm" and len(flows) == 1:
            factor = _norm_factor(func, args, kwargs)
            found = replace(flows[0], is_mixed=False)
            found = self._through_step("mul", [factor], found, result)
        elif len(flows) > 1:
            is_mixed = not is_shift or any(it.is_mixed for it in flows)
            found = replace(_joined(flows), is_mixed=is_mixed, expected=(1 / 2, 1 / 6))
        elif flows:
            found = self._through_step(name, given, flows[0], result)
        else:
            found = None if None in known.values() else next(iter(weights.values()), None)
        for it in tensors_of(args[0] if name == "setitem" else result) if known else ():
            self._known[id(it)] = it, found
        return result

    def _is_constant(self, value: Any) -> bool:
        """A parameter with one value for each channel is, however many axes it has."""
        if id(value) not in self._known:
            return True
        return isinstance(self._known[id(value)][1], str) and value.numel() == max(
            value.shape or [1]
        )

    def _through_layer(self, name: str, flows: list[Flow], weight: str) -> Flow:
        before = _joined(flows or [Flow()])
        is_product = name in ALL_PRODUCTS
        self.uses[weight] += is_product
        self.first = self.first or weight
        units = (1 if name.startswith("conv") else -1) if is_product else None
        return Flow(before.gains, weight, before.passed | {weight}, units)

    def _through_step(self, name: str, given: list[Any], flow: Flow, result: Any) -> Flow:
        if name in NORMS:
            earlier = frozenset(it for it in flow.gains if it.weight != flow.weight)
            return Flow(earlier, flow.weight, flow.passed, is_mixed=True)
        if (
            name == "interpolate"
            or name == "pad"
            and any(it in MODES for it in map(str, given[2:]))
        ):
            self.stretcher = (
                "resampling" if name == "interpolate" else "padding with its own values"
            )
        if name in (*PRODUCTS, *MATRIX_PRODUCTS) and any(
            id(it) not in self._known for it in given[:2]
        ):
            self.stretcher = "a matrix that is no parameter"
            if id(given[0]) in self._known:
                layer, weight = f"fixed.{len(self.fixed)}", given[1]
                is_turned = name in MATRIX_PRODUCTS and weight.ndim == 2
                self.fixed[f"{layer}.weight"] = weight.T if is_turned else weight
                self.fixed |= {f"{layer}.bias": it for it in tensors_of(given[2:3])}
        if name == "sum":
            return replace(flow, units=None, expected=(result.numel() / max(1, given[0].numel()),))
        if name in SHIFTS:
            return flow
        if name in RESHAPES and flow.units is not None:
            is_kept = result.shape == (len(given[0]), given[0].shape[flow.units])
            return replace(flow, units=-1 if is_kept else None, expected=(1,))
        if name == "getitem" and flow.units is not None and self.flow(given[0]) is flow:
            return _sliced(flow, flow.units, *given)
        constants = [it for it in given[:2] if self._is_constant(it)]
        is_scaled = name in TIMES or name in OVER and not self._is_constant(given[0])
        if not (is_scaled and constants and isinstance(result, Tensor)):
            return replace(flow, units=None, expected=(1,))
        factor = torch.as_tensor(constants[0]).detach().cpu().double()
        factor = 1 / factor if name in OVER else factor
        if factor.numel() == 1 and any(abs(factor.item() / it - 1) < 1e-6 for it in flow.expected):
            return replace(flow, expected=(1,))
        if factor.numel() > 1 and flow.is_mixed:
            return flow
        shape = (1,) * (result.ndim - factor.ndim) + factor.shape
        is_by_unit = flow.units is not None and shape[flow.units] == factor.numel()
        own = factor.flatten() if is_by_unit or factor.numel() == 1 else factor.abs().max()
        gain = Gain(flow.weight, own, flow.units is not None)
        return replace(flow, gains=flow.gains | {gain}, expected=(1,))


def _joined(flows: list[Flow]) -> Flow:
    """A gain counts if no way passes it by. One that is part of a layer need only lie on every way
    from that layer."""

    def is_on(gain: Gain, flow: Flow) -> bool:
        return gain in flow.gains or gain.is_direct and gain.weight not in flow.passed

    gains = {gain for it in flows for gain in it.gains if all(is_on(gain, way) for way in flows)}
    passed = frozenset[str]().union(*(it.passed for it in flows))
    return Flow(frozenset(gains), flows[-1].weight or flows[0].weight, passed)


def _norm_factor(func: Any, args: Any, kwargs: Any) -> Tensor:
    """What this call of batch norm multiplies its channels by."""
    names = ["input", "weight", "bias", "running_mean", "running_var", "training", "rate", "eps"]
    names = [*signature(func).parameters] if func is torch.nn.functional.batch_norm else names
    given = dict(zip(names, args, strict=False)) | kwargs
    if given["running_var"] is None:
        return torch.ones(())
    factor: Tensor = (given["running_var"].float() + given.get("eps", 1e-5)).rsqrt()
    factor = factor if given.get("weight") is None else factor * given["weight"]
    return factor.reshape(-1, *[1] * (given["input"].ndim - 2))


def _sliced(flow: Flow, axis: int, tensor: Tensor, index: Any) -> Flow:
    """A unit that indexing leaves out has a gain of 0."""
    moved = tensor.movedim(axis, -1)
    places = torch.arange(moved.shape[-1], device=tensor.device).expand_as(moved)
    is_kept = torch.zeros(moved.shape[-1])
    is_kept[places.movedim(-1, axis)[index].cpu()] = 1
    gains = frozenset() if is_kept.all() else {Gain(flow.weight, is_kept)}
    return replace(flow, gains=flow.gains | gains, units=None, expected=(1,))


def _is_a_matrix(
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> bool:
    """Whether no two of a convolution's windows overlap, and one of them meets no padding."""
    reach = (torch.tensor(weight.shape[2:]) - 1) * torch.tensor(dilation)
    step, size = torch.tensor(stride), torch.tensor(input.shape[2 - weight.ndim :])
    first = -torch.tensor(0 if isinstance(padding, str) else padding) % step
    return groups == 1 and bool(((reach < step) & (first + reach < size)).all())
