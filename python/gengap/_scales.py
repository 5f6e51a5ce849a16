"""What scales a module's signal between its layers, folded into them as an export folds it."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._forward import Runner
from ._signal import Gain, Signal


@dataclass(frozen=True)
class Fold:
    """A batch norm and the last weight before it, by their names."""

    weight: str | None
    norm: str
    eps: float
    # Whether the norm takes that layer's units as they are.
    is_direct: bool


class Scales:
    """Those of a pass over a runner's sample."""

    def __init__(self, runner: Runner) -> None:
        module = runner.module
        self._weights = dict(module.named_parameters())
        self._signal = signal = Signal(self._weights)
        self.folds: list[Fold] = []
        self.gains: list[Gain] = []
        # A script takes no hooks, and nothing shows what it calls.
        self._is_script = any(isinstance(it, torch.jit.ScriptModule) for it in module.modules())
        if self._is_script:
            return
        with ExitStack() as hooks:
            hooks.enter_context(
                module.register_forward_pre_hook(lambda _, *it: signal.start(it), with_kwargs=True)
            )
            for name, it in module.named_modules():
                if getattr(it, "running_var", None) is not None:
                    hooks.enter_context(it.register_forward_pre_hook(partial(self._norm, name)))
            with signal:
                self.gains += signal.flow(runner.prediction(runner.sample, runner.divisor)).gains
        # A fixed order of products gives the same digits each time.
        self.gains.sort(key=lambda it: (it.weight or "", it.factor.sum().item()))

    def why_unknown(self, of_operators: bool) -> str | None:
        """Why the weights do not give a product of the layers' norms, if they do not."""
        for name, count in self._signal.uses.items():
            if count > 1:
                return f"needs the graph, since layer {_layer(name)!r} is applied more than once"
        if self._signal.has_fixed_layer:
            return "needs the graph, since one of the module's layers is no parameter"
        if of_operators and self._signal.stretcher:
            return f"needs the graph, since {self._signal.stretcher} stretches the module's signal"
        for name, it in self._weights.items() if of_operators else ():
            is_applied = name in self._signal.uses or self._is_script
            if it.ndim > 2 and is_applied and name not in self._signal.apart:
                return f"needs the graph, for the operator norm of convolution {_layer(name)!r}"
        return None

    def _norm(self, name: str, norm: Any, taken: tuple[Tensor, ...]) -> None:
        if taken:
            flow = self._signal.flow(taken[0])
            is_direct = flow.units is not None and flow.units % taken[0].ndim == 1
            self.folds.append(Fold(flow.weight, name, norm.eps, is_direct))

    def folded(
        self, state: Mapping[str, Tensor], trained: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """`state`, with each unit's weights scaled as its norm or its constant scales it. One that
        comes later, or before the first layer, is no part of the layer. It scales the whole layer
        by its largest factor in `trained`, and so leaves the layer's relative distance alone."""
        state, gains = dict(state), list(self.gains)
        for fold in self.folds:
            norms = state if fold.is_direct else trained
            if (variance := norms.get(f"{fold.norm}.running_var")) is not None:
                own = norms.get(f"{fold.norm}.weight", 1) * (variance.float() + fold.eps).rsqrt()
                gains.append(Gain(fold.weight, own if fold.is_direct else own.abs().max()))
        for gain in gains:
            name = gain.weight or self._signal.first or ""
            if (name := name if name in state else f"{_layer(name)}.weight".lstrip(".")) in state:
                weight = state[name].float()
                is_by_unit = gain.factor.shape == weight.shape[:1]
                shape = -1, *[1] * (weight.ndim - 1)
                factor = gain.factor.reshape(shape) if is_by_unit else gain.factor.abs().max()
                state[name] = weight * factor.to(weight)
        return state


def _layer(weight: str) -> str:
    """The layer that has this parameter, be it pruned or parametrized."""
    return re.sub(r"\.?(parametrizations\.weight\.\w+|\bweight(_orig|_v|_g)?)$", "", weight)
