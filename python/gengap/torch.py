"""Tools for a PyTorch training loop of your own."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import needed

if TYPE_CHECKING:
    import torch

    from ._lightning import LightningCallback as LightningCallback
    from ._trainer import TrainerCallback as TrainerCallback
else:
    torch = needed("torch", "torch")

from ._tracker import Tracker  # noqa: E402

__all__ = ["Tracker", "dropout_regularizer"]


def dropout_regularizer(features: torch.Tensor, weight: torch.Tensor, p: float) -> torch.Tensor:
    """What dropping `features` with probability `p` adds to the squared loss, on average.

    It is p/(1 − p)·Σ_j ‖u_j‖²·mean(a_j²), and is differentiable in both the features a and the
    outgoing weights u. The loss must be summed over outputs and averaged over examples; for
    `mse_loss`, which averages over both, divide this by the number of outputs.

    Args:
        features: The top hidden layer's activations, without dropout, as … × units.
        weight: The weight of the linear layer that they feed, as outputs × units.
        p: The probability of dropping a unit.
    """
    if not 0 <= p < 1:
        raise ValueError(f"p must be at least 0 and below 1, not {p}")
    if weight.ndim != 2 or features.shape[-1:] != weight.shape[1:]:
        shapes = tuple(features.shape), tuple(weight.shape)
        raise ValueError("features of shape {} cannot feed a weight of shape {}".format(*shapes))
    # Squares overflow half precision.
    dtype = torch.promote_types(torch.promote_types(features.dtype, weight.dtype), torch.float32)
    activity = features.to(dtype).square().reshape(-1, weight.shape[1]).mean(0)
    return p / (1 - p) * (activity * weight.to(dtype).square().sum(0)).sum()


if not TYPE_CHECKING:
    # Each callback imports its library, which few users have both of.
    def __getattr__(name):
        homes = {"LightningCallback": "._lightning", "TrainerCallback": "._trainer"}
        if name in homes:
            return getattr(import_module(homes[name], __package__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
