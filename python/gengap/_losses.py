"""A user's loss function, which may take its arguments in PyTorch's order or in scikit-learn's."""

import inspect
import re
from collections.abc import Callable
from typing import Any

LABEL = re.compile(
    r"true|truth|label|target|actual|gold|obs|real|measur|correct|expect|answer"
    r"|^(y_?)?(ref|t$|gt$|test|val|data|hold)"
)
PREDICTION = re.compile(
    r"pred|hat|out|logit|score|prob|input|estim|guess|forecast|model|calc|fit|sim|approx"
    r"|^hyp|^(y_?)?(p|h|f|fx)$"
)


def _names(loss: Callable[[Any, Any], Any]) -> list[str]:
    try:
        return [it.lower() for it in inspect.signature(loss).parameters][:2]
    except (TypeError, ValueError):
        return []


def takes_probabilities(loss: Callable[[Any, Any], Any]) -> bool:
    return any("prob" in it for it in _names(loss))


def predictions_first(loss: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`loss`, turned around if the names of its parameters put the labels first."""

    def sign(name: str) -> int:
        # Beside what was observed, what is expected is a prediction.
        if "obs" in name and not PREDICTION.search(name):
            return 3
        return -2 if PREDICTION.search(name) else 2 if LABEL.search(name) else name == "y"

    # Beside y_, either could be the labels.
    names = [] if "y_" in _names(loss) else _names(loss)
    first, second, *_ = *map(sign, names), 0, 0
    return (lambda one, other: loss(other, one)) if first > second else loss
