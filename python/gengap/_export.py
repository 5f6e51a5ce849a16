"""A module as an ONNX file, so that gengap's own engine can run it."""

import copy
import re
import warnings
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._call import call
from ._errors import needed
from ._examples import lend
from ._forward import Runner
from ._outputs import PEEKS, Calls, part

# gengap's engine has none of these, so exporting a large model with one would be time lost.
FOREIGN = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.MultiheadAttention, nn.RNNBase)
MOST_CHECKED = 128
IN_PLACE = re.compile(r"[a-z]\w*_|__setitem__|__i(add|sub|mul|truediv|pow)__")


class NoGraphError(Exception):
    """Why gengap's engine cannot run a module."""


class Twin:
    """A float32 copy of a module on the CPU, with which the exporter may do as it likes."""

    def __init__(self, runner: Runner) -> None:
        module = runner.module
        positional, named = runner.feed.arguments(runner.sample, runner.divisor)
        inputs = [*positional, *named.values()]
        if len(inputs) != 1 or not isinstance(inputs[0], Tensor):
            raise NoGraphError("its input is not one tensor")
        if foreign := next((it for it in module.modules() if isinstance(it, FOREIGN)), None):
            raise NoGraphError(f"it has a layer of the kind {type(foreign).__name__}")
        if _has_clones(module):
            raise NoGraphError("two of its layers have equal weights, which an export would tie")
        example = inputs[0][:MOST_CHECKED].to("cpu", torch.float32)
        self.example = example.expand(max(2, len(example)), *example.shape[1:])
        objections, untraced = [], list[Tensor]()

        def listen(name: str, taken: Any, result: Any) -> None:
            # A trace does not follow what is written through `.data` or `detach()`.
            if name in ("__get__", "detach") and type(taken) is type(result) is Tensor:
                untraced.append(result)
            elif IN_PLACE.fullmatch(name) and any(_share(taken, it) for it in untraced):
                objections.append("its forward writes to a tensor through .data or detach()")
            if name in PEEKS:
                objections.append(f"its forward may branch on a tensor's values, by {name}")
            elif isinstance(result, Tensor) and result.dtype in (torch.float16, torch.bfloat16):
                objections.append(f"it computes in {result.dtype}")

        try:
            needed("onnx", "torch")
            self.module = _copied(module)
            self.module.register_forward_hook(lambda _, __, result: part(result, runner.key))
            with Calls(listen):
                self.module(self.example.clone())
        except Exception as error:
            raise NoGraphError(f"it cannot be copied for export ({_cause(error)})") from error
        if objections:
            raise NoGraphError(objections[0])

    def export(self, file: Path, state: Mapping[str, Tensor] | None = None) -> Tensor:
        """Writes the module, with the weights of `state` from now on, and gives the outputs that
        gengap finds from the file."""
        file.parent.mkdir()
        try:
            if state:
                self.module.load_state_dict(state, strict=False)
            self._write(file)
        except Exception as error:
            raise NoGraphError(f"it cannot be exported to ONNX ({_cause(error)})") from error
        options = {"model": file, "input": (self.example.flatten(1), None)}
        options |= {"outputs": True, "outputs_only": True}
        try:
            lent = lend(options, "input")
            _, (_, values) = call(
                "predict", options | {"task": "classification", "quiet": True}, lent
            )
        except ValueError as error:
            cause = str(error).replace(f"{file}: ", "")
            raise NoGraphError(f"of its ONNX export, {cause}") from error
        return torch.from_numpy(np.frombuffer(values, np.float32).reshape(len(self.example), -1))

    def _write(self, file: Path) -> None:
        # Tracing takes a hundredth of the time. Its warnings are of branches, which were ruled out.
        with warnings.catch_warnings(action="ignore"):
            try:
                # It turns on a log, to which a failure would print the whole graph.
                silence = vars(torch._C)["_jit_set_onnx_log_enabled"]
                with self.module.register_forward_pre_hook(lambda *_: silence(False)):
                    torch.onnx.export(self.module, (self.example[:2].clone(),), file, dynamo=False)
            except Exception:
                example = (self.example[:2].clone(),)
                torch.onnx.export(self.module, example, file, dynamo=True, verbose=False)


def _has_clones(module: nn.Module) -> bool:
    """Zeros and identities are equal by design, and are not taken for tied."""
    matrices = (it for it in module.parameters() if it.ndim > 1 and it.layout == torch.strided)
    by_sum = {it: (it.shape, it.sum().item()) for it in matrices}
    alike = (pair for pair in combinations(by_sum, 2) if by_sum[pair[0]] == by_sum[pair[1]])
    return any(torch.equal(a, b) and len(torch.unique(a)) > 2 for a, b in alike)


def _share(one: Any, other: Tensor) -> bool:
    are_dense = isinstance(one, Tensor) and one.layout == other.layout == torch.strided
    return are_dense and one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def _copied(module: nn.Module) -> nn.Module:
    """Tensors go straight to the CPU, so the device needs no room for a second copy."""
    copies: dict[int, Any] = {}
    for each in module.modules():
        loose = [value for value in vars(each).values() if isinstance(value, Tensor)]
        for tensor in [*each.parameters(recurse=False), *each.buffers(recurse=False), *loose]:
            dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
            moved = tensor.detach().to("cpu", dtype, copy=True)
            is_parameter = isinstance(tensor, nn.Parameter)
            copies[id(tensor)] = nn.Parameter(moved, requires_grad=False) if is_parameter else moved
    return copy.deepcopy(module, copies).to("cpu", torch.float32)


def _cause(error: BaseException) -> str:
    while error.__cause__ and not isinstance(error, ImportError):
        error = error.__cause__
    # It goes into the record, which must name no file.
    line = re.sub(r"\S*[/\\]\S*", "…", str(error).strip().partition("\n")[0])
    return line[:200] or type(error).__name__
