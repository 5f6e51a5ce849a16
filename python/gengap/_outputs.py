"""What a module's forward pass does, and which part of its result is the prediction."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

SQUASHES: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": lambda it: it.softmax(1),
    "log_softmax": lambda it: it.log_softmax(1),
    "sigmoid": torch.sigmoid,
    "log_sigmoid": torch.nn.functional.logsigmoid,
}
# The ways in which a tensor's values pass into Python, where a trace takes them for constants.
PEEKS = (
    *("__array__", "__bool__", "__contains__", "__float__", "__index__", "__int__"),
    *("allclose", "equal", "is_nonzero", "item", "numpy", "tolist"),
)


class Calls(TorchFunctionMode):
    """Tells `listener` the name, the first argument and the result of each call to PyTorch."""

    def __init__(self, listener: Callable[[str, Any, Any], object]) -> None:
        super().__init__()
        self.listener = listener

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        first = args[0] if args else (kwargs or {}).get("input")
        self.listener(getattr(func, "__name__", "").partition(".")[0], first, result)
        return result


def rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(len(tensor), -1).to("cpu", torch.float32, copy=True)


def agree(found: Tensor, expected: Tensor, tolerance: float = 1e-3) -> bool:
    """Whether two batches of outputs are the same but for rounding."""
    return found.shape == expected.shape and bool(
        (found - expected).abs().max() <= tolerance * expected.abs().max()
    )


def same(one: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same values, in whatever shapes."""
    return torch.equal(one.flatten().cpu().float(), other.flatten().cpu().float())


def part(result: Any, key: int | str | None) -> Tensor:
    """The tensor under `key` in a module's result."""
    if key is not None and not isinstance(result, Tensor):
        is_attribute = isinstance(key, str) and not isinstance(result, Mapping)
        try:
            result = getattr(result, str(key)) if is_attribute else result[key]
        except (AttributeError, LookupError, TypeError):
            raise TypeError(f"the module's result has no output {key!r}") from None
    if not isinstance(result, Tensor):
        raise TypeError(f"the module must give a tensor of outputs, not a {type(result).__name__}")
    return result


def main_key(result: Any, steps: list[tuple[str, Tensor, Tensor]]) -> int | str | None:
    """Where a result has its prediction. `steps` are the linear layers and squashes that ran.

    That is its `logits`, or its only tensor that is neither another's softmax nor the wider
    features from which a linear layer made another.
    """
    if hasattr(result, "logits") or (isinstance(result, Mapping) and "logits" in result):
        return "logits"
    if not isinstance(result, Mapping | tuple | list):
        return None
    parts = result.items() if isinstance(result, Mapping) else enumerate(result)
    tensors = {key: it for key, it in parts if isinstance(it, Tensor) and it.is_floating_point()}
    # A single number beside others is a loss.
    tensors = {key: it for key, it in tensors.items() if it.ndim} or tensors
    keys = list(tensors)
    for name, taken, given in steps:
        sources, ends = ([k for k in keys if same(tensors[k], it)] for it in (taken, given))
        if sources and ends and sources != ends:
            wider = sources if taken.numel() > given.numel() else []
            keys = [key for key in keys if key not in (ends if name in SQUASHES else wider)]
    if len(keys) != 1:
        shapes = ", ".join(f"{key!r} of shape {tuple(it.shape)}" for key, it in tensors.items())
        raise TypeError(
            f"it is unclear which output of the module holds its logits or predictions ({shapes}); "
            "name it with output="
        )
    key: int | str = keys[0]
    return key
