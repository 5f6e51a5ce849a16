"""The tracker as a callback of transformers' `Trainer`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import torch

from ._errors import needed
from ._following import Following, sums
from ._options import Data, MeasureOptions

if TYPE_CHECKING:
    Callback = object
else:
    Callback = needed("transformers", "transformers").TrainerCallback

FILE = "gengap_tracker.pt"


class TrainerCallback(Following, Callback):
    """Logs the measures of a `Trainer`'s model as `gengap/<id>`, and is saved with its checkpoints.

    Args:
        data: Batches of its training examples, or of a sample of them.
        every_n_steps: By default it measures after each epoch.
        trainer: The trainer, if its loggers are to get the measures. Else they go into its
            `state.log_history` alone.
        **options: Those of `gengap.measure`. `only` chooses the measures, and saves time.
    """

    def __init__(
        self,
        data: Data = None,
        every_n_steps: int | None = None,
        trainer: Any = None,
        **options: Unpack[MeasureOptions],
    ) -> None:
        super().__init__(data, every_n_steps, options)
        self._trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        file = self._file(args, state)
        if state.global_step and not self._state:
            if not file.exists():
                raise ValueError(
                    f"the initial weights are unknown without {file}; see load_state_dict"
                )
            stored = torch.load(file, weights_only=True)
            own = torch.tensor(sums(model))
            saved = torch.as_tensor(stored.get("sums", own))
            if own.shape != saved.shape or not torch.allclose(own, saved, 1e-3, 1e-3):
                raise ValueError(
                    f"{file} belongs to other weights than the checkpoint's; give load_state_dict "
                    f"what torch.load reads from the checkpoint's own {FILE}"
                )
            self._state = stored
        self._begin(model)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._end()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._every and state.global_step % self._every == 0:
            self._log(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._every:
            self._log(state, control)

    def on_save(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if state.is_world_process_zero and self._file(args, state).parent.is_dir():
            torch.save(self.state_dict() | {"sums": sums(model)}, self._file(args, state))

    def _file(self, args: Any, state: Any) -> Path:
        return Path(args.output_dir, f"checkpoint-{state.global_step}", FILE)

    def _log(self, state: Any, control: Any) -> None:
        if self.tracker is None or not state.is_world_process_zero:
            return
        row = self.tracker.step(epoch=state.epoch, step=state.global_step)
        named = {f"gengap/{name}": it for name, it in row.items() if name not in ("epoch", "step")}
        if self._trainer is None:
            state.log_history.append(named | {"epoch": state.epoch, "step": state.global_step})
        else:
            # Logging would cancel the trainer's own log of this step.
            should_log = control.should_log
            self._trainer.log(named)
            control.should_log = should_log
