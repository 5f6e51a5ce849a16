"""The weights that a forward pass multiplies by, which need not be those that its module holds."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from . import _native
from ._trace import Trace, tensors_of, traced


def of_layer(layer: Any, state: Mapping[str, Any]) -> Tensor | None:
    """The weight that a hand-written layer in this `state` applies, if that is not its own."""
    if state["weight"].ndim < 2 or type(layer).forward.__module__.startswith("torch."):
        return None
    # A layer that takes other inputs than a dense or a convolutional one keeps its weight.
    with suppress(Exception), torch.random.fork_rng([]):
        twin: Any = copy.deepcopy(layer).eval()
        twin.load_state_dict(state, strict=False)
        _, channels, *kernel = twin.weight.shape
        probe = twin.weight.new_ones(
            2, channels * getattr(twin, "groups", 1), *(4 * it for it in kernel)
        )
        trace = traced({"weight": twin.weight}, lambda: next(tensors_of(twin(probe))))
        return trace.changed().get("weight")
    return None


def as_run(module: nn.Module, state: dict[str, Any], trace: Trace) -> dict[str, Any]:
    """`state` with the weights that the traced pass applied, less the layers that it left out."""
    parts, unused = dict(module.named_modules()), trace.unused()
    layers = [it.removesuffix(".weight") for it in unused]
    # Nothing shows what a script calls.
    is_seen = not any(isinstance(it, torch.jit.ScriptModule) for it in parts.values())
    idle = [
        f"{it}."
        for it in layers
        if is_seen and isinstance(parts.get(it), nn.Linear | nn.modules.conv._ConvNd)
    ]
    state = state | {name: it for name, it in trace.changed().items() if name in state}
    gone = {*trace.absorbed(), *(it for it in unused if is_seen and not it.endswith("weight"))}
    state = {n: it for n, it in state.items() if n not in gone}
    names = trace.stray_biases()
    state = {names.get(n, n): it for n, it in state.items() if not n.startswith(tuple(idle))}
    if trace.misnamed() and not state.keys() & set(unused):
        state[_native.ALL_APPLIED] = torch.ones(())
    return state


def unscaled(applied: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Tensor]:
    """The `stored` matrices of which another multiple is `applied`, each lying as that does."""
    found = {}
    for name, weight in applied.items():
        own = stored.get(name)
        if not isinstance(own, Tensor) or own.layout != torch.strided:
            continue
        if not own.is_floating_point() or own.ndim < 2:
            continue
        forms = [it.to(weight) for it in (own, own.transpose(0, 1)) if it.shape == weight.shape]
        if any(torch.equal(it, weight) for it in forms):
            continue
        for form in forms:
            a, b = (it.flatten().double() for it in (form, weight))
            if (b - a * (a @ b) / (a @ a)).norm() < 2 * torch.finfo(weight.dtype).eps * b.norm():
                found[name] = form.contiguous()
    return found
