"""Using a user's module, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def unwrapped(module: nn.Module) -> nn.Module:
    """The module inside `DataParallel`, `DistributedDataParallel` and `torch.compile`."""
    while True:
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            module = module.module
        elif isinstance(inner := getattr(module, "_orig_mod", None), nn.Module):
            module = inner
        else:
            return module


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """The module's own evaluation mode, without gradients.

    Its `train` and its `forward` may change anything, so afterwards each part's attributes, the
    lists and dicts among them, and the values of its tensors are put back.
    """
    parts, was_training = [(it, it.training) for it in module.modules()], module.training
    values = [value for part, _ in parts for value in (vars(part), *vars(part).values())]
    containers = [(it, it.copy()) for it in values if isinstance(it, dict | list | set)]
    loose = [it for it in values if isinstance(it, Tensor)]
    tensors = [
        (it, it.data, it.requires_grad, it.detach().to("cpu", copy=True))
        for it in (*module.parameters(), *module.buffers(), *loose)
        if it.layout == torch.strided and not it.is_meta
    ]
    with torch.no_grad():
        try:
            # A module from `torch.export` has one mode only.
            with suppress(NotImplementedError):
                module.eval()
            for part, _ in parts:
                # It would make the backward pass give something else than the loss's gradient.
                if isinstance(part, nn.Embedding | nn.EmbeddingBag):
                    part.scale_grad_by_freq = False
                if _trains_its_padding(part, module):
                    vars(part)["forward"] = partial(_look_up, part)
            yield
        finally:
            with suppress(NotImplementedError):
                module.train(was_training)
            for container, content in containers:
                _refill(container, content)
            for part, training in parts:
                part.training = training
            for tensor, memory, requires_grad, before in tensors:
                if not torch.equal(memory.cpu(), before):
                    memory.copy_(before)
                if tensor.data_ptr() != memory.data_ptr():
                    tensor.data = memory
                if tensor.requires_grad != requires_grad:
                    tensor.requires_grad = requires_grad


def _trains_its_padding(part: Any, module: nn.Module) -> bool:
    """Whether it is an embedding whose padding row is a weight like any other, as it is if a head
    is tied to it. Autograd takes that row for a constant."""
    if type(part).forward is not nn.Embedding.forward or part.padding_idx is None:
        return False
    uses = sum(it is part.weight for _, it in module.named_parameters(remove_duplicate=False))
    return "forward" not in vars(part) and (uses > 1 or bool(part.weight[part.padding_idx].any()))


def _look_up(table: Any, input: Tensor) -> Tensor:
    return nn.functional.embedding(input, table.weight, None, table.max_norm, table.norm_type)


def _refill(container: Any, content: Any) -> None:
    now, before = (
        [*map(id, it), *map(id, it.values() if isinstance(it, dict) else ())]
        for it in (container, content)
    )
    if now != before:
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(content)
