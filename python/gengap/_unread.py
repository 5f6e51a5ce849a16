"""Items of a batch that nothing reads, and that may be a mask or the labels under another name."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from ._batches import LABEL_KEYS
from ._forward import MISFITS, Runner
from ._inputs import parts_of, tensors_in
from ._objective import token_ids
from ._outputs import agree, part, rows
from ._padding import LOSS_MASKS, padding_of

# What gengap reads itself, and what tokenizers add for the sake of others.
KNOWN = (
    *LABEL_KEYS,
    *LOSS_MASKS,
    "attention_mask",
    "position_ids",
    "special_tokens_mask",
    "token_type_ids",
    "word_ids",
)
INDICES = ("id", "ids", "idx", "index", "indices")


def check_beside_tokens(names: Iterable[Any]) -> None:
    """Refuses unread items that have a value for each token."""
    for name in (it for it in names if it not in KNOWN):
        raise ValueError(
            f"the batches' {name!r} has a value for each token, and nothing reads it; call it "
            "labels, attention_mask, loss_mask or as the module's forward does, or leave it out"
        )


def _check_no_argument_lacks(
    module: nn.Module, given: Mapping[Any, Any], unread: list[Any]
) -> None:
    """Refuses `unread` items where one may be meant for an argument that gets nothing."""
    # The models of transformers have many arguments that few people give.
    if hasattr(module, "config"):
        return
    arguments = inspect.signature(module.forward).parameters.values()
    empty = [it.name for it in arguments if it.default is None and it.name not in given]
    for argument in (it for it in empty if it not in LABEL_KEYS):
        for name in (it for it in unread if str(it).rpartition("_")[2] not in INDICES):
            raise ValueError(
                f"nothing reads the batches' {name!r}, and the module's argument {argument!r} "
                "gets nothing; give it the argument's name, or leave it out"
            )


def check_takes_every_item(runner: Runner) -> None:
    """Refuses batches such as (x, y, attribute), whose y the module takes but never uses."""
    _check_padding_is_masked(runner)
    if isinstance(runner.sample, Mapping):
        _check_unread(runner)
    items = runner.sample if isinstance(runner.sample, tuple) else ()
    arguments = list(inspect.signature(runner.module.forward).parameters)
    for at, item in enumerate(tensors_in(parts_of(items)).values()):
        # A mask may change nothing, and has the shape of what it masks.
        is_mask = item.ndim == 2 and getattr(items[0], "shape", ())[:2] == item.shape
        if at == 0 or is_mask or bool((item == item[:1]).all()):
            continue
        is_unused = False
        with suppress(*MISFITS):
            without = runner.outputs(items[:at], runner.divisor)
            is_unused = torch.equal(without, runner.outputs(items, runner.divisor))
        # A decoder's `target` has a value for each token.
        is_label = item.ndim == 1 and any(it in LABEL_KEYS for it in arguments[at : at + 1])
        if is_label and not is_unused:
            raise ValueError(
                f"the last of a batch's {len(items) + 1} items is taken for the labels, but "
                f"the module takes item {at + 1} as {arguments[at]!r}; give (x, y)"
            )
        if is_unused:
            raise ValueError(
                f"the last of a batch's {len(items) + 1} items is taken for the labels, but "
                f"the module predicts without item {at + 1}, which could be them; give (x, y)"
            )


def _check_padding_is_masked(runner: Runner) -> None:
    """Refuses padded tokens without a mask, where a model of transformers then attends to them."""
    module, parts = runner.module, parts_of(runner.sample)
    ids, padding = token_ids(parts), padding_of(module)
    if ids is None or padding is None or not hasattr(module, "config"):
        return
    is_alone = {*parts} in ({0}, {"input_ids"}, {"input_ids", "token_type_ids"})
    fills = ids == padding
    is_padded = fills.any() and any(it.cummin(1).values.equal(it) for it in (fills, fills.flip(1)))
    own = runner.prediction(runner.sample, runner.divisor) if is_alone and is_padded else None
    # Where each token has an output, its label shows whether padding is scored.
    if own is not None and own.ndim == 2:
        masked = own
        with suppress(*MISFITS):
            positional, named = runner.feed.arguments(runner.sample, runner.divisor)
            mask = (~fills).long().to(own.device)
            masked = part(module(*positional, **named, attention_mask=mask), runner.key)
        if not agree(rows(masked), rows(own), runner.rounding):
            raise ValueError(
                "the tokens are padded and have no attention_mask, so the model reads the padding; "
                "give the tokenizer's mask, or one of ones if it was trained without"
            )


def _check_unread(runner: Runner) -> None:
    parts, known = parts_of(runner.sample), inspect.signature(runner.module.forward).parameters
    tensors, unread = tensors_in(parts), []
    for key in (it for it in tensors if it not in known and len(tensors) > 1):
        # Further keywords may be passed on, or swallowed.
        with suppress(*MISFITS, KeyError):
            rest = {name: it for name, it in parts.items() if name != key}
            if torch.equal(*(runner.outputs(it, runner.divisor) for it in (rest, parts))):
                unread.append(key)
    if (ids := token_ids(parts)) is not None:
        check_beside_tokens(it for it in unread if tensors[it].shape == ids.shape)
    _check_no_argument_lacks(runner.module, parts, unread)
