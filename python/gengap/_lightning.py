"""The tracker as a callback of Lightning."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Unpack

from ._options import Data, MeasureOptions
from ._tracker import Tracker

if TYPE_CHECKING:
    Callback = object
else:
    # The two packages have one source, and each accepts only its own callbacks.
    _has_only_old = "pytorch_lightning" in sys.modules and "lightning" not in sys.modules
    Callback = import_module("pytorch_lightning" if _has_only_old else "lightning.pytorch").Callback


class LightningCallback(Callback):
    """Logs the measures of a `LightningModule` as `gengap/<id>`, and is saved with its checkpoints.

    Args:
        data: Its training examples, or a sample of them. A loader's batches go through
            `on_after_batch_transfer` and the like, and then to its `forward`.
        every_n_steps: By default it measures after each epoch.
        **options: Those of `gengap.measure`. `only` chooses the measures, and saves time.
    """

    tracker: Tracker | None

    def __init__(
        self, data: Data = None, every_n_steps: int | None = None, **options: Unpack[MeasureOptions]
    ) -> None:
        self.tracker, self._state = None, dict[str, Any]()
        self._data, self._every, self._options = data, every_n_steps, options

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if self.tracker is None:
            if trainer.global_step and not self._state:
                raise ValueError(
                    "this checkpoint lacks the callback's state, so the initial weights are unknown"
                )
            self.tracker = Tracker(module, self._data, **self._options)
        if self._state:
            self.tracker.load_state_dict(self._state)
            self._state = {}

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        if self._every and trainer.global_step and trainer.global_step % self._every == 0:
            self._log(trainer, None)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if not self._every:
            self._log(trainer, trainer.current_epoch + 1)

    def _log(self, trainer: Any, epoch: int | None) -> None:
        step = trainer.global_step
        if (
            self.tracker is None
            or any(it["step"] == step for it in self.tracker.history[-1:])
            or not trainer.is_global_zero
        ):
            return
        row = self.tracker.step(epoch=epoch, step=step)
        row = {f"gengap/{name}": it for name, it in row.items() if name not in ("epoch", "step")}
        for logger in trainer.loggers:
            logger.log_metrics(row, step=step)

    def state_dict(self) -> dict[str, Any]:
        """The tracker's initial weights and history."""
        return self._state if self.tracker is None or self._state else self.tracker.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Keeps a checkpoint's state until training starts."""
        self._state = dict(state_dict)
