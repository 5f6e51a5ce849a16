"""Measuring a module as it trains."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import torch

from . import _native
from ._errors import needed, warn
from ._networks import measure
from ._options import Data, MeasureOptions, PathLike
from ._record import Record, framed

if TYPE_CHECKING:
    from pandas import DataFrame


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
        others = ("init", "out", "overwrite", "loss", "unlabeled")
        options = {name: it for name, it in self._options.items() if name not in others}
        options["only"] = ["parameters"]
        found = measure(self._model, **options).to_dict()
        scores, classes = found.get("train", {}), found.get("classes")
        return not classes or (scores["loss"] > 0.7 * math.log(classes) and scores["error"] > 0.05)

    def step(self, *, epoch: float | None = None, step: int | None = None) -> dict[str, float]:
        """Measures the module, and gives a flat dict of finite numbers for any logger.

        It has the `epoch` and the `step` that are given, or else an `epoch` that counts the calls;
        the scores, named as in a sweep's results; and each measure that has a value.
        One too large for a float comes as `<id>_log10`. Beside each
        bound a key gives its status, such as `<id>_certified` or `<id>_refuted`, with the value 1.
        """
        self.record = record = measure(self._model, **self._options)
        clocks = {name: it for name, it in (("epoch", epoch), ("step", step)) if it is not None}
        row = dict[str, float](clocks or {"epoch": len(self.history) + 1})
        for part in ("train", "test", "gap"):
            scores = getattr(record, part) or {}
            row |= {
                f"{part}_{name}": it
                for name, it in scores.items()
                if name not in ("examples", "interval")
            }
        if record.gap:
            row["gap"] = row.pop("gap_error", row.get("gap_rmse", row["gap_loss"]))
        for name, found in record.measures.items():
            # The best epoch's certificate would be one picked from many.
            if name == "holdout_certificate":
                continue
            if found.skipped and not self.history and self._options.get("only"):
                warn([f"{name} is skipped: {found.skipped}"])
            if found.value is not None:
                row[name] = found.value
            elif found.log10 is not None:
                row[f"{name}_log10"] = found.log10
            if found.status not in (None, "measure"):
                row[f"{name}_{found.status}"] = 1
        if self.history and ("train_rmse" in row) != ("train_rmse" in self.history[-1]):
            raise ValueError(
                "the module's task has changed since the last step; name it with task="
            )
        self.history.append(row)
        return dict(row)

    def to_pandas(self) -> "DataFrame":
        """A row for each step."""
        return needed("pandas", "pandas").DataFrame(self.history)

    def state_dict(self) -> dict[str, Any]:
        """The initial weights and the history, to save with a checkpoint."""
        is_trusted = bool(self._options.get("trust_init"))
        return {"init": dict(self.init), "history": list(self.history), "trust_init": is_trusted}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a checkpoint, with the initial weights that its tracker had."""
        if state["init"].keys() != self.init.keys():
            raise ValueError("this state is of a tracker of another module")
        self.init.update({name: it.to("cpu", copy=True) for name, it in state["init"].items()})
        self.history, self._options["trust_init"] = list(state["history"]), state["trust_init"]

    def to_html(self, file: PathLike | None = None) -> str:
        """A page with a chart of each score and measure. It is also written to `file`."""
        clock = "step" if self.history and "step" in self.history[-1] else "epoch"
        page = _native.history_page(json.dumps(self.history), clock)
        if file is not None:
            Path(file).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return framed(self.to_html())
