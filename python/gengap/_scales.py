"""What scales a module's signal between its layers, folded into them as an export folds it."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from ._forward import Runner
from ._signal import Gain, Signal


class Scales:
    """Those of a pass over a runner's sample, with the module's own parameters or `state`'s."""

    def __init__(self, runner: Runner, state: Mapping[str, Tensor] | None = None) -> None:
        with runner.holding(state) as self._weights:
            self._follow(runner)

    def _follow(self, runner: Runner) -> None:
        module = runner.module
        self._signal = signal = Signal(self._weights)
        self.gains: list[Gain] = []
        self.fixed, self.biases = signal.fixed, set[str]()
        # A script takes no hooks, and nothing shows what it calls.
        self._is_script = any(isinstance(it, torch.jit.ScriptModule) for it in module.modules())
        if self._is_script:
            return
        hook = module.register_forward_pre_hook(lambda _, *it: signal.start(it), with_kwargs=True)
        with hook, signal:
            self.gains += signal.flow(runner.prediction(runner.sample, runner.divisor)).gains
        self.biases = signal.biases()
        # A fixed order of products gives the same digits each time.
        self.gains.sort(key=lambda it: (it.weight or "", it.factor.sum().item()))

    def why_unknown(self, of_operators: bool) -> str | None:
        """Why the weights do not give a product of the layers' norms, if they do not."""
        for name, count in self._signal.uses.items():
            if count > 1:
                return f"needs the graph, since layer {_layer(name)!r} is applied more than once"
        if self.fixed:
            return "needs the graph, since one of the module's layers is no parameter"
        if of_operators and self._signal.stretcher:
            return f"needs the graph, since {self._signal.stretcher} stretches the module's signal"
        for name, it in self._weights.items() if of_operators else ():
            is_applied = name in self._signal.uses or self._is_script
            if it.ndim > 2 and is_applied and name not in self._signal.apart:
                return f"needs the graph, for the operator norm of convolution {_layer(name)!r}"
        return None

    def folded(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`state`, with each unit's weights scaled as its norm or its constant scales it. One that
        comes later, or before the first layer, scales the whole layer by its largest factor."""
        return self._scaled(state, self.gains)

    def folded_start(self, start: Mapping[str, Tensor], own: "Scales") -> dict[str, Tensor]:
        """The same of the initial weights, which have their `own` scales. One that is no part of a
        layer counts as it is after training, and so leaves the layer's relative distance alone."""
        direct = [it for it in own.gains if it.is_direct]
        return self._scaled(start, direct + [it for it in self.gains if not it.is_direct])

    def _scaled(self, state: Mapping[str, Tensor], gains: list[Gain]) -> dict[str, Tensor]:
        state = {name: it for name, it in state.items() if name not in self.biases}
        for gain in gains:
            name = gain.weight or self._signal.first or ""
            if (name := name if name in state else f"{_layer(name)}.weight".lstrip(".")) in state:
                weight = state[name].float()
                is_by_unit = gain.factor.shape in (weight.shape[:1], (1,))
                shape = -1, *[1] * (weight.ndim - 1)
                factor = gain.factor.reshape(shape) if is_by_unit else gain.factor.abs().max()
                # Tied weights must stay one layer.
                tied = [n for n, it in state.items() if _is_alias(it, state[name])]
                state |= dict.fromkeys(tied, weight * factor.to(weight))
        return state


def _is_alias(one: Tensor, other: Tensor) -> bool:
    return one is other or one.shape == other.shape and one.is_set_to(other)


def _layer(weight: str) -> str:
    """The layer that has this parameter, be it pruned or parametrized."""
    return re.sub(r"\.?(parametrizations\.weight\.\w+|\bweight(_orig|_v|_g)?)$", "", weight)
