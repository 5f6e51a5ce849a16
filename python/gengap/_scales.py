"""What scales a module's signal between its layers, folded into them as an export folds it."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ._forward import Runner
from ._outputs import agree, rows

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
# Calls that hand a signal on with no weights of their own.
PASSING = {
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "sigmoid", "sin"),
    *("softplus", "hardtanh", "dropout", "dropout2d", "batch_norm", "mean"),
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "contiguous"),
}


class Signal(TorchFunctionMode):
    """Follows a layer's outputs for as long as they are only handed on, or scaled by constants."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: Tensor | None = None
        self.gain = 1.0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "").strip("_")
        if any(it is self.latest for it in args[:2]) and isinstance(result, Tensor):
            others = [it for it in args[:2] if it is not self.latest]
            is_constant = bool(others) and getattr(others[0], "shape", ()) in [(), (1,)]
            if name in ("mul", "rmul", "imul") and is_constant:
                self.latest, self.gain = result, self.gain * float(others[0])
            elif name in ("div", "truediv", "itruediv") and is_constant and args[0] is self.latest:
                self.latest, self.gain = result, self.gain / float(others[0])
            elif name in PASSING or "pool" in name:
                self.latest = result
        return result


@dataclass(frozen=True)
class Fold:
    """A batch norm and the last layer before it, by their names."""

    layer: str
    norm: str
    eps: float
    # Whether the norm takes that layer's units as they are.
    is_direct: bool


class Scales:
    """Those of a pass over a runner's sample."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.folds: list[Fold] = []
        # Layers, each with a constant that scales what it takes or gives.
        self.gains: list[tuple[str, float]] = []
        self._calls, self._last = Counter[str](), list[tuple[str, Tensor, bool]]()
        self._signal = Signal()
        parts = dict(runner.module.named_modules())
        # A script takes no hooks.
        if not any(isinstance(it, torch.jit.ScriptModule) for it in parts.values()):
            self._follow(runner, parts)
        self._parts = parts

    def why_unknown(self, of_operators: bool) -> str | None:
        """Why the weights do not give a product of the layers' norms, if they do not."""
        for name, count in self._calls.items():
            if count > 1:
                return f"needs the graph, since layer {name!r} is applied more than once"
        for name, it in self._parts.items() if of_operators else ():
            if isinstance(it, nn.modules.conv._ConvNd) and not _is_a_matrix(it):
                return f"needs the graph, for the operator norm of convolution {name!r}"
        return None

    def _follow(self, runner: Runner, parts: Mapping[str, nn.Module]) -> None:
        with ExitStack() as hooks:
            for name, it in parts.items():
                if getattr(it, "running_var", None) is not None:
                    hooks.enter_context(it.register_forward_pre_hook(partial(self._norm, name)))
                elif isinstance(it, nn.Linear | nn.modules.conv._ConvNd):
                    hooks.enter_context(it.register_forward_hook(partial(self._layer, name)))
            with self._signal:
                outputs = runner.outputs(runner.sample, runner.divisor)
        for name, given, _ in self._last:
            is_normed = any(it.layer == name for it in self.folds)
            if (
                not is_normed
                and given.numel() == outputs.numel() > 1
                and len(given) == len(outputs)
            ):
                given = rows(given)
                gain = float((given * outputs).sum() / given.square().sum())
                if abs(gain - 1) > runner.rounding and agree(
                    gain * given, outputs, runner.rounding
                ):
                    self.gains.append((name, gain))

    def _layer(self, name: str, layer: nn.Module, taken: tuple[Any, ...], given: Tensor) -> None:
        if not self._calls and taken and (gain := self._gain_before(taken[0])):
            self.gains.append((name, gain))
        if taken and taken[0] is self._signal.latest and self._signal.gain != 1:
            self.gains.append((self._last[0][0], self._signal.gain))
        self._signal.latest, self._signal.gain = given, 1.0
        self._calls[name] += 1
        self._last[:] = [(name, given.clone(), isinstance(layer, CONVOLUTIONS) or given.ndim == 2)]

    def _gain_before(self, taken: Tensor) -> float | None:
        """The largest factor by which the inputs were scaled, if that is all that was done."""
        positional, named = self._runner.feed.arguments(self._runner.sample, self._runner.divisor)
        first = next(iter([*positional, *named.values()]))
        if (
            not isinstance(first, Tensor)
            or first.numel() != taken.numel()
            or not 3 < len(first) == len(taken)
        ):
            return None
        before, after = (it - it.mean(0) for it in (rows(first), rows(taken)))
        slopes = ((before * after).sum(0) / before.square().sum(0)).nan_to_num(0, 0, 0)
        gain, rounding = float(slopes.abs().max()), self._runner.rounding
        return (
            gain
            if abs(gain - 1) > rounding and agree(slopes * before, after, 4 * rounding)
            else None
        )

    def _norm(self, name: str, norm: Any, taken: tuple[Tensor, ...]) -> None:
        for layer, given, has_units_first in self._last:
            is_direct = has_units_first and bool(taken) and torch.equal(given, taken[0])
            self.folds.append(Fold(layer, name, norm.eps, is_direct))

    def folded(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`state`, with each unit's weights scaled as its norm scales it. A norm that comes later
        scales the whole layer by its largest factor."""
        state = dict(state)
        for fold in self.folds:
            name, variance = f"{fold.layer}.weight", state.get(f"{fold.norm}.running_var")
            if name in state and variance is not None:
                gains = state.get(f"{fold.norm}.weight", 1) * (variance.float() + fold.eps).rsqrt()
                weight = state[name].float()
                is_direct = fold.is_direct and len(gains) == len(weight)
                shape = -1, *[1] * (weight.ndim - 1)
                gains = gains.reshape(shape) if is_direct else gains.abs().max()
                state[name] = weight * gains.to(weight.device)
        for layer, gain in self.gains:
            if (name := f"{layer}.weight") in state:
                state[name] = state[name].float() * gain
        return state


def _is_a_matrix(layer: nn.modules.conv._ConvNd) -> bool:
    """Whether it stretches as much as its reshaped kernel, since no two windows overlap."""
    sizes = zip(layer.kernel_size, layer.dilation, layer.stride, strict=True)
    is_apart = all((size - 1) * gap < step for size, gap, step in sizes)
    return is_apart and layer.groups == 1 and not layer.transposed
