"""Batch norm, folded into the layers as an export folds it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ._forward import Runner

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


@dataclass(frozen=True)
class Fold:
    """A batch norm and the last layer before it, by their names."""

    layer: str
    norm: str
    eps: float
    # Whether the norm takes that layer's units as they are.
    is_direct: bool


def folds(runner: Runner) -> list[Fold]:
    """Those of a pass over the runner's sample."""
    found: dict[Fold, None] = {}
    last: list[tuple[str, Tensor | None]] = []

    def after(name: str, layer: nn.Module, _: Any, given: Tensor) -> None:
        has_units_first = isinstance(layer, CONVOLUTIONS) or given.ndim == 2
        last[:] = [(name, given.clone() if has_units_first else None)]

    def before(name: str, norm: Any, taken: tuple[Tensor, ...]) -> None:
        for layer, given in last:
            is_direct = given is not None and bool(taken) and torch.equal(given, taken[0])
            found[Fold(layer, name, norm.eps, is_direct)] = None

    parts = dict(runner.module.named_modules())
    norms = [name for name, it in parts.items() if getattr(it, "running_var", None) is not None]
    if not norms or any(isinstance(it, torch.jit.ScriptModule) for it in parts.values()):
        return []
    with ExitStack() as hooks:
        for name, it in parts.items():
            if name in norms:
                hooks.enter_context(it.register_forward_pre_hook(partial(before, name)))
            elif isinstance(it, nn.Linear | nn.modules.conv._ConvNd):
                hooks.enter_context(it.register_forward_hook(partial(after, name)))
        runner.outputs(runner.sample, runner.divisor)
    return list(found)


def folded(state: Mapping[str, Tensor], each: list[Fold]) -> dict[str, Tensor]:
    """`state`, with each unit's weights scaled as its norm scales it. A norm that comes later
    scales the whole layer by its largest factor."""
    state = dict(state)
    for fold in each:
        name, variance = f"{fold.layer}.weight", state.get(f"{fold.norm}.running_var")
        if name in state and variance is not None:
            gains = state.get(f"{fold.norm}.weight", 1) * (variance.float() + fold.eps).rsqrt()
            weight = state[name]
            is_direct = fold.is_direct and len(gains) == len(weight)
            gains = gains.reshape(-1, *[1] * (weight.ndim - 1)) if is_direct else gains.abs().max()
            state[name] = weight.float() * gains.to(weight.device)
    return state
