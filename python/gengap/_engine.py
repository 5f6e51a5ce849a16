"""`--engine torch`. gengap chooses the weights, batches, masks and rates, and PyTorch steps."""

import json
import threading
from typing import Any, ClassVar

from ._arrays import Array
from ._explicit import dropout_regularizer

# isort: split
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam
from torch.optim.sgd import sgd


def find_device(name: str | None) -> torch.device:
    if name is None:
        found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        name = next((name for name, is_there in found.items() if is_there), "cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise ValueError(f"--device {name} cannot be used: {cause}") from error
    return torch.device(name)


class Learner:
    """A network and its optimizer, as crates/gengap/src/commands/train/engine.rs describes."""

    _lock = threading.Lock()
    # PyTorch's count of threads is the whole process's, so the last learner to end puts it back.
    _threads_before: ClassVar[list[int]] = []

    def __init__(self, network: str) -> None:
        self.plan: dict[str, Any] = json.loads(network)
        self.device = find_device(self.plan["device"])
        has_biases = self.plan["biases"]
        shapes = [
            it for shape in self.plan["shapes"] for it in [shape, shape[:1]][: 1 + has_biases]
        ]
        moments = 2 if self.plan["optimizer"] == "adam" else int(self.plan["momentum"] > 0)
        # The values of each weight and bias, then each moment of them.
        self.parts = [
            [torch.zeros(shape, dtype=torch.float32, device=self.device) for shape in shapes]
            for _ in range(1 + moments)
        ]
        tensors = iter([tensor.requires_grad_() for tensor in self.parts[0]])
        self.layers = [(weight, next(tensors) if has_biases else None) for weight in tensors]
        with self._lock:
            self._threads_before.append(torch.get_num_threads())
            torch.set_num_threads(self.plan["threads"])

    def close(self) -> None:
        with self._lock:
            before = self._threads_before.pop()
            if not self._threads_before:
                torch.set_num_threads(before)

    def read(self, tensor: int, part: int) -> Array:
        return self.parts[part][tensor].numpy(force=True)

    def write(self, tensor: int, part: int, values: bytearray) -> None:
        into = self.parts[part][tensor].detach()
        into.copy_(torch.frombuffer(values, dtype=torch.float32).view_as(into))

    def step(
        self, inputs: bytearray, targets: bytearray, masks: list[bytearray], rate: float, step: int
    ) -> tuple[float, Array]:
        plan, (head, bias) = self.plan, self.layers[-1]
        mask, *lower = masks
        features = self._features(self._sent(inputs).view(-1, *plan["input"]), lower)
        if mask:
            features = features * self._sent(mask).view_as(features)
        outputs = functional.linear(features, head, bias)
        objective = self._loss(outputs, targets)
        if plan["dropout_form"] == "explicit":
            logits = outputs if plan["loss"] == "cross-entropy" else None
            objective = objective + dropout_regularizer(features, head, plan["dropout"], logits)
        self._update(list(torch.autograd.grad(objective, self.parts[0])), rate, step)
        return objective.item(), outputs.numpy(force=True)

    def _sent(self, values: bytearray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.frombuffer(values, dtype=dtype).to(self.device)

    def _features(self, x: Tensor, masks: list[bytearray]) -> Tensor:
        layers = iter(self.layers)
        for stage, mask in zip(self.plan["stages"], masks, strict=False):
            if stage["kind"] == "pool":
                x = functional.max_pool2d(x, 2)
            elif stage["kind"] == "dense":
                x = functional.linear(x.flatten(1), *next(layers)).relu()
            else:
                weight, bias = next(layers)
                x = functional.conv2d(x, weight, bias, stage["stride"], stage["padding"]).relu()
            if mask:
                factors = self._sent(mask).view(*x.shape[2:], *x.shape[:2])
                x = x * factors.movedim((-2, -1), (0, 1))
        return x.flatten(1)

    def _loss(self, outputs: Tensor, given: bytearray) -> Tensor:
        if self.plan["classes"] is None:
            targets = self._sent(given).view_as(outputs)
        elif self.plan["loss"] == "cross-entropy":
            return functional.cross_entropy(outputs, self._sent(given, torch.int64))
        elif outputs.shape[1] == 1:
            targets = 2 * self._sent(given, torch.int64).view_as(outputs) - 1
        else:
            targets = functional.one_hot(self._sent(given, torch.int64), outputs.shape[1])
        return (outputs - targets).square().sum(1).mean()

    @torch.no_grad()
    def _update(self, gradients: list[Tensor], rate: float, step: int) -> None:
        values, *moments = self.parts
        shared = {"lr": rate, "weight_decay": self.plan["weight_decay"], "maximize": False}
        if self.plan["optimizer"] == "adam":
            steps = [torch.tensor(step - 1.0, device="cpu") for _ in values]
            shared |= {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
            adam(values, gradients, moments[0], moments[1], [], steps, **shared)
        else:
            velocities: list[Tensor | None] = [*moments[0]] if moments else [None] * len(values)
            shared |= {"momentum": self.plan["momentum"], "dampening": 0, "nesterov": False}
            sgd(values, gradients, velocities, **shared)
