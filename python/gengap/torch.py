"""Tools for a PyTorch training loop of your own."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

from ._errors import needed, warn
from ._networks import measure
from ._options import Data, MeasureOptions
from ._record import Record

if TYPE_CHECKING:
    import torch
    from pandas import DataFrame
else:
    torch = needed("torch", "torch")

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


class Tracker:
    """Remembers a module's weights as they are now, and measures it as it trains.

    Args:
        model: The module, before training. If it shows signs of training, its distances certify
            nothing unless `trust_init=True` vouches for these weights.
        data: Its training examples, or a sample of them.
        **options: Those of `gengap.measure`. `only` chooses the measures, and saves time.

    Example:
        tracker = Tracker(model, train_loader, test=test_loader, only=["margin", "distance"])
        for epoch in range(30):
            ...
            wandb.log(tracker.step())
    """

    init: dict[str, torch.Tensor]
    """The weights that distances are measured from."""
    history: list[dict[str, float]]
    """What each `step` gave."""
    record: Record | None
    """The whole record of the latest step."""

    def __init__(
        self, model: torch.nn.Module, data: Data = None, **options: Unpack[MeasureOptions]
    ) -> None:
        state = {name: it for name, it in model.state_dict().items() if torch.is_tensor(it)}
        self.init = {name: it.to("cpu", copy=True) for name, it in state.items()}
        self.history, self.record = [], None
        self._model = model
        self._options: dict[str, Any] = {"data": data, "init": self.init, "quiet": True, **options}
        # An iterator gives its batches once, and every step needs them.
        self._options |= {
            name: list(it) for name, it in self._options.items() if isinstance(it, Iterator)
        }
        if not options.keys() & {"init", "trust_init"}:
            self._options["trust_init"] = data is not None and self._seems_untrained()

    def _seems_untrained(self) -> bool:
        """Whether no step has left a trace in the module, and it does not fit its data yet."""
        # Each step of an optimizer adds one to a tensor's version, as does each initializer.
        if any(it.grad is not None or it._version > 4 for it in self._model.parameters()):
            return False
        others = ("init", "out", "overwrite", "loss")
        options = {name: it for name, it in self._options.items() if name not in others}
        options["only"] = ["parameters"]
        found = measure(self._model, **options).to_dict()
        scores, classes = found.get("train", {}), found.get("classes")
        return not classes or (scores["loss"] > 0.7 * math.log(classes) and scores["error"] > 0.05)

    def step(self) -> dict[str, float]:
        """Measures the module, and gives a flat dict of finite numbers for any logger.

        It has `epoch`, which counts the steps; the scores, named as in a sweep's results; and each
        measure that has a value. One too large for a float comes as `<id>_log10`. Beside each
        bound a key gives its status, such as `<id>_certified` or `<id>_refuted`, with the value 1.
        """
        self.record = record = measure(self._model, **self._options)
        row: dict[str, float] = {"epoch": len(self.history) + 1}
        for part in ("train", "test", "gap"):
            scores = getattr(record, part) or {}
            row |= {f"{part}_{name}": it for name, it in scores.items() if name != "examples"}
        if record.gap:
            row["gap"] = row.pop("gap_error", row.get("gap_rmse", row["gap_loss"]))
        for name, found in record.measures.items():
            if found.skipped and not self.history and self._options.get("only"):
                warn([f"{name} is skipped: {found.skipped}"])
            if found.value is not None:
                row[name] = found.value
            elif found.log10 is not None:
                row[f"{name}_log10"] = found.log10
            if found.status not in (None, "measure"):
                row[f"{name}_{found.status}"] = 1
        self.history.append(row)
        return dict(row)

    def to_pandas(self) -> "DataFrame":
        """A row for each step."""
        return needed("pandas", "pandas").DataFrame(self.history)
