"""Tools for a PyTorch training loop of your own."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import needed

if TYPE_CHECKING:
    from ._lightning import LightningCallback as LightningCallback
    from ._trainer import TrainerCallback as TrainerCallback
else:
    needed("torch", "torch")

from ._explicit import ExplicitDropout, dropout_regularizer
from ._tracker import Tracker

__all__ = ["ExplicitDropout", "Tracker", "dropout_regularizer"]


if not TYPE_CHECKING:
    # Each callback imports its library, which few users have both of.
    def __getattr__(name):
        homes = {"LightningCallback": "._lightning", "TrainerCallback": "._trainer"}
        if name in homes:
            return getattr(import_module(homes[name], __package__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
