"""What other libraries do to a batch between its loader and a module's `forward`."""

import inspect
from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from ._batches import Batches, copied
from ._inputs import parts_of
from ._tasks import is_language_model

HOOKS = ("on_before_batch_transfer", "on_after_batch_transfer")
MASK = "attention_mask"
OTHER_MASKS = ("mask", "masks", "attention_masks", "attn_mask", "input_mask")


def follow(module: nn.Module, sets: list[Batches], size: int) -> None:
    """Makes each of `sets` give the batches that `module` is used to."""
    if not sets:
        return
    module = module.module if isinstance(module, AveragedModel) else module
    base: Any = module
    base = base.get_base_model() if hasattr(base, "get_base_model") else base
    hooks, known = _hooks(module), list(inspect.signature(base.forward).parameters)
    takes_tokens = known[:1] == ["input_ids"] and MASK in known
    for batches in sets:
        if hooks:
            _apply_hooks(module, hooks, batches, size)
        if len(known) == 1 and _ends_in_places(batches, size):
            batches.steps.append(itemgetter(slice(2)))
        if takes_tokens and (names := _token_names(module, known, batches.first_whole(size))):
            batches.steps.append(partial(_named, names))
        if is_language_model(module) and any(hasattr(it, "wpe") for it in module.modules()):
            batches.steps.append(_not_left_padded)
        if shift := getattr(base, "prepare_decoder_input_ids_from_labels", None):
            batches.steps.append(partial(_taught, shift))


def _ends_in_places(batches: Batches, size: int) -> bool:
    """Whether a loader's batches are (x, y, index), with each example's place in its data set."""
    keys = batches.listing.keys
    match batches.first_whole(size) if keys else None:
        case [_, _, Tensor(ndim=1) as last] if keys and len(last) > 3:
            return last.tolist() == keys[: len(last)]
    return False


def _hooks(module: Any) -> dict[str, Any]:
    """Those of Lightning's hooks that a module or its data module has overridden."""
    owners = module, getattr(vars(module).get("_trainer"), "datamodule", None)
    found = ((name, getattr(owner, name, None)) for owner in owners for name in HOOKS)
    return {name: it for name, it in found if it and not it.__module__.endswith(".core.hooks")}


def _apply_hooks(module: Any, hooks: dict[str, Any], batches: Batches, size: int) -> None:
    trainer = vars(module).get("_trainer")

    def hooked(batch: Any) -> Any:
        before, after = (hooks.get(name, lambda it, _: it) for name in HOOKS)
        # A hook may augment while its trainer is training.
        stage = trainer and trainer.state.stage
        try:
            if trainer:
                trainer.validating = True
            batch = module.transfer_batch_to_device(before(copied(batch), 0), module.device, 0)
            return after(batch, 0)
        finally:
            if trainer:
                trainer.state.stage = stage

    if batches.is_loader:
        batches.steps.append(hooked)
        return
    plain = _tensors(batches.first_whole(size))
    found = _tensors(hooked(plain))
    try:
        torch.testing.assert_close(found, plain, check_device=False)
    except (AssertionError, TypeError):
        raise ValueError(
            f"the module's {next(iter(hooks))} changes its batches, and these may be changed "
            "already; give a DataLoader, whose batches go through it, or the network inside"
        ) from None


def _tensors(batch: Any) -> Any:
    parts = parts_of(tuple(batch) if isinstance(batch, list) else batch)
    return parts if isinstance(batch, Mapping) else list(parts.values())


def _token_names(module: nn.Module, known: list[str], batch: Any) -> list[str]:
    """The names of a batch's items, where transformers would miss its attention mask."""
    if isinstance(batch, Mapping):
        masks = [it for it in batch if it in OTHER_MASKS]
        is_misnamed = len(masks) == 1 and MASK not in batch and masks[0] not in known
        return [MASK if it in masks else it for it in batch] if is_misnamed else []
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        return []
    ids, mask, *rest = _tensors(batch)
    if (
        rest[1:]
        and "token_type_ids" in known
        and _is_mask(ids, rest[0])
        and not _is_mask(ids, mask)
    ):
        # A tokenizer gives them in this order.
        return ["input_ids", "token_type_ids", MASK, "labels"] if len(rest) == 2 else []
    if not _is_mask(ids, mask) or not (rest or is_language_model(module) or (mask == 0).any()):
        return []
    others = known[known.index(MASK) + 1 :][: max(0, len(rest) - 1)]
    return ["input_ids", MASK, *others, "labels"][: len(batch)]


def _is_mask(ids: Any, mask: Any) -> bool:
    """Whether `mask` is 1, but for 0 at some places that all have one token."""
    if not (isinstance(ids, Tensor) and isinstance(mask, Tensor) and ids.shape == mask.shape):
        return False
    is_flags = bool(((mask == 0) | (mask == 1)).all() and (mask == 1).any(-1).all())
    return ids.ndim == 2 and is_flags and len(set(ids[mask == 0].tolist())) < 2


def _named(names: list[str], batch: Any) -> dict[str, Any]:
    return dict(zip(names, batch.values() if isinstance(batch, Mapping) else batch, strict=True))


def _not_left_padded(batch: Any) -> Any:
    """Refuses a batch whose padding would move its tokens along a table of positions."""
    is_open = isinstance(batch, Mapping) and MASK in batch and "position_ids" not in batch
    if is_open and (torch.as_tensor(batch[MASK])[..., 0] == 0).any():
        raise ValueError(
            "the batches are padded on the left, which shifts this model's positions; pad them on "
            "the right, or give position_ids"
        )
    return batch


def _taught(shift: Any, batch: Any) -> Any:
    """An encoder–decoder's batch, with the decoder's inputs that it would make from the labels."""
    if not isinstance(batch, Mapping) or "labels" not in batch or "decoder_input_ids" in batch:
        return batch
    return {**batch, "decoder_input_ids": shift(labels=torch.as_tensor(batch["labels"]))}
