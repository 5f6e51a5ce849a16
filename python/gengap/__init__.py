"""Why a model generalizes, and how well it is guaranteed to.

Each function is one of the `gengap` commands, and its keywords are that command's long options.
`gengap.torch` has tools for a training loop of your own, and `gengap.sklearn` has estimators.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import __version__

if TYPE_CHECKING:
    from . import sklearn as sklearn
    from . import torch as torch
    from ._compare import Comparison, compare
    from ._errors import DivergedError, GengapWarning, MissingFileError
    from ._matrices import Completion, Sensing, complete, sense
    from ._networks import Network, certify, explain, load, measure, train, verify
    from ._record import Fields, Measure, Record
    from ._studies import Ranking, Report, Sweep, rank, report, sweep

__all__ = [
    "Comparison",
    "Completion",
    "DivergedError",
    "Fields",
    "GengapWarning",
    "Measure",
    "MissingFileError",
    "Network",
    "Ranking",
    "Record",
    "Report",
    "Sensing",
    "Sweep",
    "__version__",
    "certify",
    "compare",
    "complete",
    "explain",
    "load",
    "measure",
    "rank",
    "report",
    "sense",
    "sweep",
    "train",
    "verify",
]

if not TYPE_CHECKING:
    # Names load on first use, so that the command starts without NumPy.
    def __getattr__(name):
        if name in ("torch", "sklearn"):
            return import_module(f".{name}", __name__)
        if name in __all__:
            for home in ("_errors", "_record", "_matrices", "_networks", "_studies", "_compare"):
                if (found := getattr(import_module(f".{home}", __name__), name, None)) is not None:
                    return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*__all__, *globals()})
