"""What the callbacks share: one tracker for each module that they meet."""

from collections.abc import Mapping
from typing import Any

import torch

from ._options import Data, MeasureOptions
from ._tracker import Tracker


class Following:
    tracker: Tracker | None

    def __init__(self, data: Data, every_n_steps: int | None, options: MeasureOptions) -> None:
        self.tracker, self._state = None, dict[str, Any]()
        self._data, self._every, self._options = data, every_n_steps, options
        # The module, and the sums of its weights when its last training ended.
        self._module: torch.nn.Module | None = None
        self._left: list[float] | None = None

    def _begin(self, module: torch.nn.Module) -> None:
        """Goes on with a module that is trained further, and starts anew with another."""
        is_known = self.tracker is not None and module is self._module
        if self.tracker and is_known and not self._state and self._left:
            own = module.state_dict()
            is_known = not all(
                name in own and torch.equal(own[name].to(it), it)
                for name, it in self.tracker.init.items()
            )
            if is_known and sums(module) != self._left:
                raise ValueError(
                    "the module's weights have changed since its last training, so its initial "
                    "ones are unclear; make a new callback, with init= if it is trained further"
                )
        if self.tracker is None or not is_known:
            self.tracker = Tracker(module, self._data, **self._options)
        if self._state:
            self.tracker.load_state_dict(self._state)
        self._module, self._state, self._left = module, {}, None

    def _end(self) -> None:
        self._left = sums(self._module) if self._module is not None else None

    def state_dict(self) -> dict[str, Any]:
        """The tracker's initial weights and history."""
        return self._state if self.tracker is None or self._state else self.tracker.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Keeps a checkpoint's state until training starts."""
        self._state = dict(state_dict)


def sums(module: torch.nn.Module) -> list[float]:
    return [it.detach().cpu().sum(dtype=torch.float64).item() for it in module.parameters()]
