"""The tracker as a callback of Lightning."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any, Unpack

from ._following import Following
from ._options import Data, MeasureOptions

if TYPE_CHECKING:
    Callback = object
else:
    # The two packages have one source, and each accepts only its own callbacks.
    _has_only_old = "pytorch_lightning" in sys.modules and "lightning" not in sys.modules
    Callback = import_module("pytorch_lightning" if _has_only_old else "lightning.pytorch").Callback


class LightningCallback(Following, Callback):
    """Logs the measures of a `LightningModule` as `gengap/<id>`, and is saved with its checkpoints.

    Args:
        data: Its training examples, or a sample of them. A loader's batches go through
            `on_after_batch_transfer` and the like, and then to its `forward`.
        every_n_steps: By default it measures after each epoch.
        **options: Those of `gengap.measure`. `only` chooses the measures, and saves time.
    """

    def __init__(
        self, data: Data = None, every_n_steps: int | None = None, **options: Unpack[MeasureOptions]
    ) -> None:
        super().__init__(data, every_n_steps, options)
        self._logged = 0

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if trainer.global_step and not self._state and module is not self._module:
            raise ValueError(
                "this checkpoint lacks the callback's state, so the initial weights are unknown"
            )
        self._begin(module)
        rows = self.tracker.history if self.tracker and trainer.global_step else []
        self._logged = int(rows[-1]["step"]) if rows else 0

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        self._end()

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        if self._every and trainer.global_step and trainer.global_step % self._every == 0:
            self._log(trainer, None)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if not self._every:
            self._log(trainer, trainer.current_epoch + 1)

    def _log(self, trainer: Any, epoch: int | None) -> None:
        step = trainer.global_step
        if self.tracker is None or step == self._logged or not trainer.is_global_zero:
            return
        row, self._logged = self.tracker.step(epoch=epoch, step=step), step
        row = {f"gengap/{name}": it for name, it in row.items() if name not in ("epoch", "step")}
        for logger in trainer.loggers:
            logger.log_metrics(row, step=step)
