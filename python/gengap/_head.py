"""A module's last linear layer, what it takes, and the dropout before it."""

from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from ._explicit import ExplicitDropout
from ._forward import Runner
from ._outputs import Calls, agree, rows, same


def watched(
    runner: Runner, layers: list[nn.Linear], inputs: Any, divisor: float
) -> tuple[Tensor, tuple[nn.Linear, Tensor] | None]:
    """The prediction; and if the last called of `layers` gave it, that and what it took."""
    last: list[tuple[nn.Linear, Tensor, Tensor]] = []

    def keep(layer: Any, taken: tuple[Tensor, ...], given: Tensor) -> None:
        last[:] = [(layer, taken[0].clone(), given.clone())] if taken else []

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(keep))
        outputs = runner.prediction(inputs, divisor)
    for layer, features, logits in last:
        if features.numel() == len(outputs) * layer.in_features and same(logits, outputs):
            return outputs, (layer, features.reshape(len(outputs), -1))
    return outputs, None


def head_of(runner: Runner) -> nn.Linear | None:
    """The module's last step, if that is a linear layer."""
    layers = [it for it in runner.module.modules() if isinstance(it, nn.Linear)]
    outputs, last = watched(runner, layers, runner.sample, runner.divisor)
    if last is None:
        return None
    layer, features = last
    # A subclass may do more than its weight says.
    plain = nn.functional.linear(features.to(layer.weight.dtype), layer.weight, layer.bias)
    return layer if agree(rows(plain), rows(outputs), runner.rounding) else None


def drop_rate(runner: Runner) -> float | None:
    """The rate of an `nn.Dropout` whose outputs the head takes, directly or after a ReLU."""
    dropouts = [it for it in runner.module.modules() if type(it) in (nn.Dropout, ExplicitDropout)]
    if not dropouts or (head := head_of(runner)) is None:
        return None
    dropped: list[tuple[float, Tensor]] = []

    def keep(layer: Any, _: Any, given: Tensor) -> None:
        if given.shape[-1:] == (head.in_features,):
            # One that drops the same values again adds to the rate.
            earlier = sum(p for p, it in dropped if same(it, given) or same(it.relu(), given))
            dropped[:] = [(earlier + layer.p - earlier * layer.p, given.clone())]
            # What is left in `calls` was made by no layer, so its rate is unknown.
            del calls[len(calls) - (type(layer) is nn.Dropout) :]

    calls: list[Tensor] = []
    with ExitStack() as hooks:
        hooks.enter_context(
            Calls(lambda name, it, _: calls.extend([it.clone()] if name == "dropout" else []))
        )
        for layer in dropouts:
            hooks.enter_context(layer.register_forward_hook(keep))
        last = watched(runner, [head], runner.sample, runner.divisor)[1]
    if last and any(same(it, last[1]) or same(it.relu(), last[1]) for it in calls):
        return None
    for rate, given in dropped:
        if last and 0 < rate < 1 and any(same(it, last[1]) for it in (given, given.relu())):
            return rate
    return None
