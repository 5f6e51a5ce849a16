"""What a module answers, where it is one of several predictors."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from . import _native
from ._arrays import Array, array, check_one_axis
from ._batches import Batches, length
from ._bytes import check_scaling, settle_bytes
from ._conventions import follow
from ._dependence import check_alone, check_is_a_function
from ._forward import Runner
from ._inputs import parts_of
from ._keys import Keys
from ._listing import check_no_class_lacks
from ._unread import check_takes_every_item
from ._untouched import evaluating, unwrapped

BATCH = 64


def outputs(module: nn.Module, given: Batches, is_class: bool) -> tuple[Tensor, bool]:
    """Its outputs as one tensor, and whether they are a classifier's logits."""
    module, batches = unwrapped(module), copy.copy(given)
    batches.steps = []
    with evaluating(module):
        follow(module, [batches], BATCH)
        inputs, labels = batches.first(BATCH)
        if labels is not None and not np.array_equal(array(labels), array(given.first(BATCH)[1])):
            raise ValueError("the module's hooks change its labels; give the network inside it")
        runner = Runner(module, inputs, 255)
        settle_bytes(runner, None, False)
        check_takes_every_item(runner)
        check_is_a_function(runner)
        if is_class:
            check_one_axis(runner.prediction(inputs, runner.divisor).shape)
        has_logits = is_class and runner.leave_off_squash(False)
        if (has_logits or not is_class) and labels is not None:
            check_scaling(runner, array(labels), not is_class)
        parts = []
        for inputs, _ in batches.each(BATCH):
            parts.append(runner.outputs(inputs, runner.divisor))
            check_alone(runner, inputs, runner.divisor, parts[-1])
    found = torch.cat(parts)
    check_no_class_lacks(given.name, given.listing, found.shape[1])
    if not found.isfinite().all():
        raise ValueError("the module's outputs are not all finite")
    return found, has_logits


def predictions(module: nn.Module, batches: Batches, labels: Array | None, is_class: bool) -> Array:
    """A row of scores for each example, or the class or value of a single output."""
    found, has_logits = outputs(module, batches, is_class)
    if not is_class or found.shape[1] > 1:
        return array(found)
    if has_logits and labels is not None and np.isin(labels, (0, 1)).all():
        _native.check_logits(found[:, 0].tolist(), labels.astype(int).tolist())
    return array(found > (0 if has_logits else 0.5)) + 0


def keys(batches: Batches) -> tuple[Array, int, list[Array]]:
    """A row of numbers for each example that has several inputs, by which copies are found; how
    many of its last ones are hashes; and each example's tokens."""
    first = batches.first(BATCH)[0]
    known = Keys(parts_of(first), length(first), torch.float32)
    found = [known.of(parts_of(it), length(it)) for it, _ in batches.each(BATCH)]
    texts = [own for it, _ in batches.each(BATCH) for own in known.texts(parts_of(it), length(it))]
    return np.concatenate(found), known.hashes, texts
