"""Items of a batch that nothing reads, and that may be a mask or the labels under another name."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from ._batches import LABEL_KEYS
from ._padding import LOSS_MASKS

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


def check_no_argument_lacks(module: nn.Module, given: Mapping[Any, Any], unread: list[Any]) -> None:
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
