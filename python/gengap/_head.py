"""A module's last linear layer, what it takes, and the dropout before it."""

from contextlib import ExitStack
from itertools import count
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
    # For each call of a dropout layer: its rate, and what it gave if the head could take that.
    dropped: list[tuple[float, Tensor | None]] = []
    calls: list[Tensor] = []
    uses: list[None] = []

    def keep(layer: Any, _: Any, given: Tensor) -> None:
        fits = given.shape[-1:] == (head.in_features,)
        dropped.append((layer.p, given.clone() if fits else None))
        # What is left in `calls` was made by no layer, so its rate is unknown.
        del calls[len(calls) - (type(layer) is nn.Dropout) :]

    def features(hook: Any) -> Tensor | None:
        with ExitStack() as hooks:
            for layer in dropouts:
                hooks.enter_context(layer.register_forward_hook(hook))
            last = watched(runner, [head], runner.sample, runner.divisor)[1]
        return last[1] if last else None

    def without(place: int) -> Tensor | None:
        """The head's inputs where this call drops everything."""
        places = count()
        return features(lambda _, __, given: given * (next(places) != place))

    with (
        Calls(lambda name, it, _: calls.extend([it.clone()] if name == "dropout" else [])),
        head.register_forward_hook(lambda *_: uses.append(None)),
    ):
        taken = features(keep)

    def is_taken(given: Tensor | None) -> bool:
        forms = () if given is None else (given, given.relu())
        return taken is not None and any(same(it, taken) for it in forms)

    # A mean over several masks has no one rate.
    if len(uses) > 1 or any(map(is_taken, calls)):
        return None
    kept = 1.0
    for place, (rate, given) in enumerate(dropped):
        # One on another head's way leaves these inputs alone.
        if is_taken(given) and (left := without(place)) is not None and not is_taken(left):
            if left.any():
                return None
            kept *= 1 - rate
    return round(1 - kept, 12) if 0 < kept < 1 else None
