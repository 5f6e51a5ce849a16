"""The loss that a model of transformers computes itself, as a check of how its labels are read."""

import inspect
from contextlib import suppress
from typing import Any

import torch
from torch.nn import functional as F

from ._forward import MISFITS, Runner
from ._objective import Tokens, token_ids
from ._padding import UNSCORED


def check_is_the_models(runner: Runner, objective: Tokens, batch: tuple[Any, Any]) -> None:
    """Refuses a model whose own loss on its sample is far from that of `objective`."""
    module, ids = runner.module, token_ids(runner.sample)
    takes_labels = "labels" in inspect.signature(module.forward).parameters
    if batch[1] is None or not (takes_labels and hasattr(module, "config")):
        return
    # Labels that were shifted already are not the model's to shift again.
    if objective.task == "tokens" and any(True for _ in objective.lagging_inputs(*batch)):
        return
    labels = torch.as_tensor(batch[1]).long().to(runner.feed.device)
    if ids is not None and (whole := token_ids(batch[0])) is not None and ids.shape != whole.shape:
        labels = labels[: ids.shape[0], : ids.shape[1]].contiguous()
    positional, named = runner.feed.arguments(runner.sample, runner.divisor)
    own = found = 0.0
    with suppress(*MISFITS, AttributeError):
        result = module(*positional, **named, labels=labels)
        if objective.task == "causal-lm":
            labels = F.pad(labels[:, 1:], (0, 1), value=UNSCORED)
        total = objective.losses(result.logits.float(), labels).sum()
        own, found = float(result.loss), float(total / (labels != UNSCORED).sum())
    # A penalty, such as that for balancing experts, may have been added.
    if abs(own - found) > 0.1 + 0.1 * found:
        raise ValueError(
            f"the model's own loss on its first examples is {own:.3g}, and the cross-entropy of "
            f'their tokens {found:.3g}; give the loss as a function, or task="{objective.task}"'
        )
