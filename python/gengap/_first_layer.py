"""A module's first-layer activations: what its first layer hands on to the next."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._forward import LAYERS
from ._trace import tensors_of

# Besides the layers, what takes activations and is no part of them.
TAKERS = ("addmm", "bmm", "einsum", "gru", "lstm", "rnn", "attention", "conv_transpose")
# These may keep a tensor's shape, and are no step of one unit.
MIXERS = ("pool", "softmax", "interpolate", "pad")


class FirstLayer(TorchFunctionMode):
    """Follows the first layer's outputs through every step that keeps their shape and joins no
    other branch, as norms and activation functions do."""

    def __init__(self) -> None:
        super().__init__()
        # By the id of each tensor that comes from them, which the tensor keeps in use: a copy of
        # the activations behind it, and whether a later step may still be theirs.
        self._behind: dict[int, tuple[Tensor, Tensor, bool]] = {}
        self._is_done = False
        self.activations: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = getattr(func, "__name__", "").partition(".")[0], func(*args, **kwargs or {})
        if self._is_done:
            return result
        is_layer = name in LAYERS or any(it in name for it in TAKERS)
        if self.activations is None:
            if name in (*LAYERS, "addmm", "einsum"):
                self._keep(result)
            else:
                self._is_done = is_layer
            return result
        taken = [*tensors_of((args, kwargs))]
        if not (known := [self._behind[id(it)] for it in taken if id(it) in self._behind]):
            return result
        if is_layer:
            self.activations, self._is_done = known[0][1], True
            return result
        shape = self.activations.shape
        joins = any(id(it) not in self._behind and it.shape == shape for it in taken)
        is_open = all(it[2] for it in known) and not (joins or any(it in name for it in MIXERS))
        for it in tensors_of(result):
            if is_open and it.shape == shape and it.is_floating_point():
                self._keep(it)
            else:
                self._behind[id(it)] = it, known[0][1], is_open
        return result

    def _keep(self, tensor: Tensor) -> None:
        self.activations = tensor.clone()
        self._behind[id(tensor)] = tensor, self.activations, True
