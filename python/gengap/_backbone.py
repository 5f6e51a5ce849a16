"""Frozen networks that turn images or texts into features. The extension calls these functions."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ._arrays import Array, array
from ._call import is_path
from ._errors import needed
from ._pretrained import hub_options
from ._weights import is_module

BATCH = 32
# The backbones that were given as objects, by what records call them.
_GIVEN: dict[str, Any] = {}


@dataclass
class Pretrained:
    module: Any
    # A tokenizer, or else how images are scaled.
    preparation: Any
    reads_text: bool
    hash: str


def named(features: Any) -> Any:
    """`features`, or the name under which the extension can ask for that module or function."""
    if features is None or is_path(features):
        return features
    if not callable(features):
        raise TypeError('features must be "edges", a Hugging Face name, a module or a function')
    kind = getattr(features, "__name__", type(features).__name__)
    name = f"({kind} in memory, {_hash(features)[:12]})"
    _GIVEN[name] = features
    return name


def _hash(backbone: Any) -> str:
    """Of a module's weights. A function has only its code to be known by."""
    found = hashlib.sha256()
    if is_module(backbone):
        for tensor in backbone.state_dict().values():
            found.update(array(tensor).tobytes())
    else:
        code = getattr(backbone, "__code__", None)
        constants = [it for it in getattr(code, "co_consts", ()) if not hasattr(it, "co_code")]
        own = (code.co_code, code.co_names, constants) if code else type(backbone).__qualname__
        found.update(repr(own).encode())
    return found.hexdigest()


@lru_cache(maxsize=1)
def _pretrained(name: str) -> Pretrained:
    if name.startswith("("):
        raise ValueError(f"the backbone {name} is not at hand; give it again as features")
    transformers = needed("transformers", "transformers")
    transformers.utils.logging.disable_progress_bar()
    try:
        module, report = transformers.AutoModel.from_pretrained(
            name, output_loading_info=True, **hub_options()
        )
        reads_text = module.main_input_name == "input_ids"
        kind = transformers.AutoTokenizer if reads_text else transformers.AutoImageProcessor
        preparation = kind.from_pretrained(name, **hub_options())
    except OSError as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"{name}: it is not edges, a folder or a model on the hub: {cause}"
        ) from None
    if missing := [it for it in sorted(report["missing_keys"]) if "pooler" not in it]:
        raise ValueError(f"{name}: it lacks {missing[0]!r}, which would be drawn at random")
    if any("pooler" in it for it in report["missing_keys"]):
        module.pooler = None
    return Pretrained(module.float().eval(), preparation, reads_text, _hash(module))


def describe(name: str) -> tuple[str, bool, bool]:
    """A backbone's hash, whether it reads texts, and whether that hash settles its features."""
    if name in _GIVEN:
        return _hash(_GIVEN[name]), False, False
    found = _pretrained(name)
    return found.hash, found.reads_text, True


def of_texts(name: str, rows: list[list[str]]) -> Array:
    """The mean of the last hidden states over each text's tokens."""
    if name in _GIVEN:
        return _flat(_GIVEN[name]([" ".join(row) for row in rows]))
    import torch

    own, found = _pretrained(name), []
    tokenizer = own.preparation
    tokenizer.pad_token, tokenizer.padding_side = (
        tokenizer.pad_token or tokenizer.eos_token,
        "right",
    )
    longest = min(
        tokenizer.model_max_length, getattr(own.module.config, "max_position_embeddings", 512)
    )
    for start in range(0, len(rows), BATCH):
        columns = [list(it) for it in zip(*rows[start : start + BATCH], strict=True)]
        batch = tokenizer(
            *columns, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        with torch.no_grad():
            states, mask = own.module(**batch).last_hidden_state, batch["attention_mask"][..., None]
        found.append((states * mask).sum(1) / mask.sum(1))
    return _flat(torch.cat(found))


def of_arrays(name: str, shape: list[int], values: bytearray, size: int | None) -> Array:
    x, given = np.frombuffer(values, np.float32).reshape(shape), _GIVEN.get(name)
    if given is not None and not is_module(given):
        return _flat(given(x))
    import torch

    from ._untouched import evaluating

    def scaled(images: torch.Tensor, size: int | None) -> torch.Tensor:
        return (
            torch.nn.functional.interpolate(images, size, mode="bicubic", antialias=True)
            if size
            else images
        )

    batches = torch.split(torch.from_numpy(x), BATCH)
    if given is not None:
        like = next(given.parameters(), batches[0])
        with evaluating(given), torch.no_grad():
            return _flat(torch.cat([_pooled(given(scaled(it, size).to(like))) for it in batches]))
    if x.ndim != 4 or shape[1] not in (1, 3) or x.min() < 0 or x.max() > 1:
        raise ValueError(f"{name} reads grey or colour images, as bytes or as floats from 0 to 1")
    own = _pretrained(name)
    scales = getattr(own.preparation, "data_config", None)
    ends = (
        (scales["mean"], scales["std"])
        if scales
        else (own.preparation.image_mean, own.preparation.image_std)
    )
    mean, deviation = (torch.tensor(it)[:, None, None] for it in ends)
    other = {"interpolate_pos_encoding": True} if own.module.config.model_type == "vit" else {}
    with torch.no_grad():
        pixels = ((scaled(it, size or 224).clamp(0, 1) - mean) / deviation for it in batches)
        return _flat(torch.cat([_pooled(own.module(pixel_values=it, **other)) for it in pixels]))


def _pooled(outputs: Any) -> Any:
    """A transformer's class token beside its patches' mean, or the mean over positions."""
    import torch

    states = getattr(outputs, "last_hidden_state", None)
    if states is None:
        return outputs
    return (
        torch.cat([states[:, 0], states[:, 1:].mean(1)], 1)
        if states.ndim == 3
        else states.mean((2, 3))
    )


def _flat(features: Any) -> Array:
    return np.ascontiguousarray(array(features), np.float32).ravel()
