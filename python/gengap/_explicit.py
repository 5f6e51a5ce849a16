"""Dropout before a linear head, as a term of the objective."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


def dropout_regularizer(
    features: Tensor, weight: Tensor, p: float, logits: Tensor | None = None
) -> Tensor:
    """What dropping `features` with probability `p` adds to the loss, on average.

    For the squared loss it is exactly p/(1 − p)·Σ_j ‖u_j‖²·mean(a_j²), with a the features and u
    the outgoing weights. That loss must be summed over outputs and averaged over examples; for
    `mse_loss`, which averages over both, divide this by the number of outputs.

    For cross-entropy it is an approximation of second order, in which ‖u_j‖² gives way to half the
    variance of u_j's entries under the softmax.

    Args:
        features: The top hidden layer's activations, without dropout, as … × units.
        weight: The weight of the linear layer that they feed, as outputs × units.
        p: The probability of dropping a unit.
        logits: That layer's outputs, if the loss is cross-entropy. One output is a binary logit.
    """
    if not 0 <= p < 1:
        raise ValueError(f"p must be at least 0 and below 1, not {p}")
    if weight.ndim != 2 or features.shape[-1:] != weight.shape[1:]:
        shapes = tuple(features.shape), tuple(weight.shape)
        raise ValueError("features of shape {} cannot feed a weight of shape {}".format(*shapes))
    # Squares overflow half precision.
    dtype = torch.promote_types(torch.promote_types(features.dtype, weight.dtype), torch.float32)
    squares, weight = features.to(dtype).square().reshape(-1, weight.shape[1]), weight.to(dtype)
    if logits is None:
        return p / (1 - p) * (squares.mean(0) * weight.square().sum(0)).sum()
    logits = logits.to(dtype).reshape(len(squares), len(weight))
    if len(weight) == 1:
        logits, weight = nn.functional.pad(logits, (1, 0)), nn.functional.pad(weight, (0, 0, 1, 0))
    with torch.autocast(features.device.type, enabled=False):
        chances = logits.softmax(1)
        variances = chances @ weight.square() - (chances @ weight).square()
    return p / (1 - p) / 2 * (squares * variances).sum(1).mean()


class ExplicitDropout(nn.Dropout):
    """Takes the place of the `nn.Dropout` before a linear head, and drops nothing.

    Add `penalty()` to the loss after each forward pass in training.

    Args:
        p: The probability that it stands for.
        head: The layer that its outputs feed.
        loss: The loss, as for `dropout_regularizer`.
    """

    def __init__(
        self, p: float, head: nn.Linear, loss: Literal["cross-entropy", "squared"] = "cross-entropy"
    ) -> None:
        if loss not in ("cross-entropy", "squared"):
            raise ValueError(f'loss must be "cross-entropy" or "squared", not {loss!r}')
        super().__init__(p)
        # In a tuple the head is no submodule, so the model's state dict stays as it was.
        self._head, self.loss = (head,), loss
        self._terms: list[Tensor] = []
        # A hook that stays on the head from a forward pass until the head has run.
        self._watch: RemovableHandle | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.training and torch.is_grad_enabled():
            if self._terms:
                self._terms.clear()
                raise RuntimeError("the last pass was not regularized; add penalty() to each loss")
            head = self._head[0]
            logits = head(input) if self.loss == "cross-entropy" else None
            self._terms.append(dropout_regularizer(input, head.weight, self.p, logits))
            if not torch.compiler.is_compiling():
                self._unwatch()
                self._watch = head.register_forward_pre_hook(self._unwatch)
        return input

    def _unwatch(self, *_: object) -> None:
        if self._watch:
            self._watch.remove()
        self._watch = None

    def penalty(self) -> Tensor:
        """The term of the latest forward pass. It is 0 in `eval()` and without gradients."""
        if self._watch:
            self._unwatch()
            self._terms.clear()
            raise RuntimeError(
                "the head that this layer was given has not run after it; if the head was "
                "replaced, make a new ExplicitDropout for the new one"
            )
        return self._terms.pop() if self._terms else self._head[0].weight.new_zeros(())
