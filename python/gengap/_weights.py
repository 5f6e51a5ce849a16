"""Weights in memory, written to a file for the extension's readers."""

import copy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ._arrays import is_a, is_tensor
from ._call import is_path
from ._errors import calling

PEFT = "peft.tuners.tuners_utils"


def is_module(value: object) -> bool:
    return is_a(value, "torch.nn", "Module")


def state_of(weights: Any) -> dict[str, Any]:
    """The tensors or arrays of a module or a state dict."""
    state = weights.state_dict() if is_module(weights) else weights
    if isinstance(state, Mapping):
        state = dict(_tensors(state))
    if not isinstance(state, dict) or not state:
        raise TypeError(
            "weights must be a module, a state dict or a path, and this "
            f"{type(weights).__name__} holds no tensors"
        )
    return state


def _tensors(state: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Those in a tuple are numbered, as a file's are. A quantized layer keeps its weights so."""
    for name, value in state.items():
        if is_tensor(value) or isinstance(value, np.ndarray):
            yield name, value
        elif isinstance(value, tuple | list):
            yield from _tensors({f"{name}.{at}": it for at, it in enumerate(value)})
        elif is_a(value, "torch", "ScriptObject"):
            raise ValueError(f"{name!r} holds packed weights; give the model before quantization")
        elif isinstance(value, Mapping) and any(it.ndim > 1 for _, it in _tensors(value)):
            raise TypeError(f"{name!r} holds weights of its own; give one state dict, or its file")


def in_effect(module: Any, state: Mapping[str, Any]) -> dict[str, Any]:
    """A state of `module`, with what each parametrization makes in place of its raw tensors."""
    from ._applied import of_layer

    torch, made = sys.modules["torch"], dict[str, tuple[str, Any]]()
    for name, part in module.named_modules(remove_duplicate=False):
        if isinstance(part, torch.nn.utils.parametrize.ParametrizationList):
            own = {key: state.get(f"{name}.{key}", it) for key, it in state_of(part).items()}
            own = {key: own[key].to(it, copy=True) for key, it in state_of(part).items()}
            weight = torch.func.functional_call(part, own, ())
            label = "".join(name.rsplit("parametrizations.", 1))
            made |= {f"{name}.{key}": (label, weight) for key in own}
    state = dict(made.get(name, (name, tensor)) for name, tensor in state.items())
    for name, part in module.named_modules():
        if is_a(part, PEFT, "BaseTunerLayer"):
            state = _merged(part, f"{name}.", state)
            continue
        prefix = f"{name}.".lstrip(".")
        if is_a(part, PEFT, "BaseTuner"):
            # What its adapters share is merged with them.
            shared = [
                n for n in state if n.startswith(prefix) and not n.startswith(f"{prefix}model.")
            ]
            state = {n: it for n, it in state.items() if n not in shared}
        if is_a(part, "peft.utils.other", "ModulesToSaveWrapper") and part.disable_adapters:
            kept = (it for it in state.items() if not it[0].startswith(f"{prefix}modules_to_save."))
            state = {n.replace(f"{prefix}original_module.", prefix): it for n, it in kept}
        if f"{prefix}weight" in state:
            own = {n.removeprefix(prefix): it for n, it in state.items() if n.startswith(prefix)}
            if (applied := of_layer(part, own)) is not None:
                state[f"{prefix}weight"] = applied
        if isinstance(part, torch.nn.LayerNorm | torch.nn.RMSNorm):
            # A scale for each value of an image is no matrix.
            names = [f"{prefix}weight", f"{prefix}bias"]
            state |= {it: state[it].flatten() for it in names if it in state}
        if isinstance(part, torch.nn.modules.conv._ConvNd):
            # A file does not always show which convolutions are transposed.
            prefix = prefix.replace(".base_layer.", ".") or "weight."
            state[f"{prefix}transposed_groups"] = torch.tensor(float(part.groups * part.transposed))
    state = {name.replace(".token_adapter.", "."): it for name, it in state.items()}
    for name, buffer in module.named_buffers():
        if buffer.ndim > 1 and not any(it in name for it in ("weight", "bias")):
            state.pop(name, None)
    return state


def _merged(layer: Any, prefix: str, state: dict[str, Any]) -> dict[str, Any]:
    """`state`, with the weights that a layer of PEFT applies in place of its parts."""
    from ._trace import tensors_of

    own = {name.removeprefix(prefix): it for name, it in state.items() if name.startswith(prefix)}
    if not any(name.startswith("base_layer.") for name in own):
        return state
    # A tied adapter's factors are views of another's, which PyTorch does not copy.
    views = tensors_of([vars(it) for it in layer.modules()])
    twin = copy.deepcopy(layer, {id(it): it.detach().clone() for it in views if not it.is_leaf})
    twin.load_state_dict(own, strict=False)
    has_adapters = any(not name.startswith("base_layer.") for name in own)
    # One adapter may wrap another.
    for part in [it for it in twin.modules() if has_adapters and is_a(it, PEFT, "BaseTunerLayer")]:
        try:
            if not (part.merged or part.disable_adapters):
                part.merge()
        except NotImplementedError:
            raise ValueError(f"PEFT cannot merge the adapter of {prefix[:-1]!r}") from None
    unload = getattr(twin, "unload_and_optionally_merge_module", None)
    base = unload(False, False, None) if unload else twin.get_base_layer()
    merged = {prefix + name: it for name, it in base.state_dict().items()}
    before = list(takewhile(lambda it: not it[0].startswith(prefix), state.items()))
    return dict(before) | merged | {n: it for n, it in state.items() if not n.startswith(prefix)}


def check_is_a_copy(init: Any, model: Any) -> None:
    """Refuses initial weights that lie in the memory of the model's own, and so moved with them."""

    def place(weight: Any) -> int:
        return int(weight.data_ptr() if is_tensor(weight) else weight.ctypes.data)

    weights = list(model.parameters() if is_module(model) else state_of(model).values())
    weights = [it for it in weights if it.ndim > 1 and not getattr(it, "is_sparse", False)]
    # A frozen layer may well be shared.
    weights = [it for it in weights if getattr(it, "requires_grad", False)] or weights
    others = (it for it in state_of(init).values() if not getattr(it, "is_sparse", False))
    if set(map(place, weights)) & set(map(place, others)) - {0}:
        raise ValueError(
            "init shares the model's memory, so it changed with every step; keep "
            "copy.deepcopy(model.state_dict()) before training"
        )


def write(weights: Any, stem: Path) -> Path:
    """Writes a module or a state dict, in a format that keeps its order and its tied tensors."""
    state = state_of(weights)
    state = in_effect(weights, state) if is_module(weights) else state
    if not any(map(is_tensor, state.values())):
        np.savez(file := stem.with_suffix(".npz"), **state)
        return file
    torch = sys.modules["torch"]
    tensors = {n: it.detach() if is_tensor(it) else torch.tensor(it) for n, it in state.items()}
    torch.save(tensors, file := stem.with_suffix(".pt"))
    return file


@contextmanager
def as_file(weights: Any, name: str) -> Iterator[Any]:
    """A path that holds `weights`, unless they are a path or None. Errors call them `name`."""
    if weights is None or is_path(weights):
        yield weights
        return
    with TemporaryDirectory(prefix="gengap-") as folder:
        file = write(weights, Path(folder, "weights-in-memory"))
        with calling(file, name):
            yield file
