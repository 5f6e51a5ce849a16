"""A user's loss function, which may take its arguments in PyTorch's order or in scikit-learn's."""

import inspect
import re
from collections.abc import Callable
from typing import Any

LABEL = re.compile(r"true|truth|label|target|actual|gold|obs|^(y_?)?(t|gt)$")
PREDICTION = re.compile(r"pred|hat|out|logit|score|prob|input|estim|guess|forecast|^(y_?)?(p|h)$")


def predictions_first(loss: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`loss`, turned around if the names of its parameters put the labels first."""
    try:
        first, second, *_ = (it.lower() for it in inspect.signature(loss).parameters)
    except (TypeError, ValueError):
        return loss

    def sign(name: str) -> int:
        return -1 if PREDICTION.search(name) else int(bool(LABEL.search(name)))

    return (lambda one, other: loss(other, one)) if sign(first) > sign(second) else loss
