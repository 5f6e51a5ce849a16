"""Checks, by finite differences, of backward passes that were written by hand.

Such a pass may reverse or invent a gradient. If it saves intermediate values, autograd takes them
for constants, and the second derivative lacks their terms.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

# Relative to the weights. Long steps cross kinks and short ones drown in rounding, so one will do.
STEPS = (1e-2, 1e-3, 1e-4)
TOLERANCE = 0.02

Vector = Sequence[Tensor]


def has_own_backward(outputs: Tensor) -> bool:
    waiting, met = [outputs.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, BackwardCFunction):
            return True
        if node is not None and node not in met:
            met.add(node)
            waiting += [it for it, _ in node.next_functions]
    return False


def right_orders(run: Callable[[Vector], Tensor], weights: Vector) -> int:
    """How many orders of derivatives of `run` autograd gets right at `weights`, up to 2."""

    def at(point: Vector) -> tuple[Vector, Tensor, Tensor]:
        leaves = [it.detach().requires_grad_() for it in point]
        outputs = run(leaves)
        seeds = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
        value = (outputs * seeds.to(outputs)).sum()
        return leaves, value, _slope(value, leaves)

    leaves, _, slope = at(weights)
    if not slope.any():
        return 0
    direction = (slope * _flat(weights).norm() / slope.norm()).detach()
    rise, bend = slope.detach() @ direction, _slope(slope @ direction, leaves)
    parts = torch.split(direction, [it.numel() for it in weights])
    found = 0
    for step in STEPS:
        (_, high, after), (_, low, before) = (
            at([it + by * part.view_as(it).to(it) for it, part in zip(weights, parts, strict=True)])
            for by in (step, -step)
        )
        if abs((high - low) / (2 * step) - rise) <= TOLERANCE * rise:
            missed = ((after - before) / (2 * step) - bend).norm()
            found = max(found, 1 + bool(missed <= TOLERANCE * (bend.norm() + 0.01 * slope.norm())))
    return found


def _slope(value: Tensor, leaves: Vector) -> Tensor:
    if not value.requires_grad:
        return torch.zeros_like(_flat(leaves))
    return _flat(torch.autograd.grad(value, leaves, create_graph=True, materialize_grads=True))


def _flat(tensors: Vector) -> Tensor:
    return torch.cat([it.to_dense().flatten().double() for it in tensors])
