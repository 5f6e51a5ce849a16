"""A live module's initial weights."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from . import _weights
from ._call import is_path


@dataclass
class Start:
    # A state under the module's own names, a path for the extension to read, or None.
    weights: Any
    # What the record calls them, if that is not their path.
    name: str | None = None
    # Whether they may lack some layers, and so cannot be exported as the module is.
    is_base: bool = False

    @classmethod
    def of(cls, init: Any, module: nn.Module, scratch: Path) -> "Start":
        if init is None:
            return cls(None)
        if not is_path(init):
            own = _own_state(init, module)
            return cls(
                own or _weights.write(init, scratch / "base"), "(weights in memory)", not own
            )
        if Path(init).suffix in (".pt", ".pth"):
            # A plain state dict is exported as the module is. The extension reads any other file.
            with suppress(
                OSError, ValueError, TypeError, RuntimeError, EOFError, pickle.PickleError
            ):
                own = _own_state(torch.load(init, "cpu", weights_only=True), module)
                return cls(own or init, str(init), not own)
        return cls(init, None, not (Path(init).is_file() or Path(init, "record.json").exists()))


def _own_state(init: Any, module: nn.Module) -> dict[str, Tensor] | None:
    """The initial weights under the module's own names, unless they are of another network, such as
    its pretrained base. The extension then matches the layers that the two share."""
    start = {}
    for name, tensor in _weights.state_of(init).items():
        start[_bare(name)] = tensor if isinstance(tensor, Tensor) else torch.tensor(tensor)
    own, parameters = _weights.state_of(module), dict(module.named_parameters())
    needed = [name for name in own if name in parameters or "running_" in name]
    start = {name: start[_bare(name)] for name in own if _bare(name) in start}
    odd = [it for it in needed if it not in start or start[it].shape != own[it].shape]
    if any(own[name].ndim > 1 for name in odd):
        return None
    if odd:
        raise ValueError(f"init lacks {odd[0]!r} in the module's shape; give its whole state")
    return start


def _bare(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != "_orig_mod").removeprefix("module.")
