"""Any predictor's results on examples, in the form in which the extension judges them."""

import hashlib
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array, aligned, array, is_a, is_frame, is_missing, is_sparse, text
from ._call import call, is_path
from ._datasets import plain
from ._examples import Frame, are_texts, lend, with_group
from ._weights import is_module

BATCH = 4096
# Wider sparse inputs are compared through this many random sums of them.
SKETCH = 64


def is_predictor(model: Any) -> bool:
    """Whether `model` is somebody else's predictor: no module, and nothing that gengap stored."""
    return not (is_path(model) or is_module(model)) and (
        hasattr(model, "predict") or callable(model)
    )


def name_of(model: Any) -> str:
    return f"{getattr(model, '__name__', type(model).__name__)} (predictor in memory)"


@dataclass
class Examples:
    """Inputs as their predictor takes them, with any labels and groups."""

    x: Any
    y: Array | None
    groups: Array | None

    @classmethod
    def of(cls, data: Any, options: Mapping[str, Any], groups: Any, labelled: bool) -> "Examples":
        group = groups if isinstance(groups, str) else options.get("group")
        data = with_group(plain(data, options.get("label")), group)
        x, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
        if is_path(x):
            raise TypeError(
                "a predictor in memory needs its examples in memory, as (x, y) or a frame"
            )
        if is_frame(x):
            label = options.get("label") if y is None else None
            if label is None and y is None and labelled:
                raise ValueError("name the frame's label column with label")
            y, groups = x[label] if label in x.columns else y, x[group] if group else groups
            unused = {label, group, *options.get("ignore", ())}
            x = x[[it for it in x.columns if it not in unused]]
        if labelled and y is None:
            raise TypeError("the examples must be an (x, y) pair, or a frame with its label")
        y, groups = (None if it is None else array(aligned(it, x)) for it in (y, groups))
        if y is not None and y.size != len(y):
            raise ValueError(
                "each example must have one label; for more, certify a table of losses"
            )
        return cls(x, None if y is None else y.ravel(), groups)

    def __len__(self) -> int:
        return int(self.x.shape[0] if hasattr(self.x, "shape") else len(self.x))

    def predictions(self, model: Any, is_class: bool = True) -> Array:
        """One for each example. Of several scores, the index of the largest is the class."""
        found, rows = [], self.x.iloc if is_a(self.x, "pandas.core.generic", "NDFrame") else self.x
        for start in range(0, len(self), BATCH):
            own = array(_run(model, rows[start : start + BATCH], is_class))
            own = own.reshape(len(own), -1)
            if own.shape[1] > 1 and not is_class:
                raise ValueError("the predictor must give one value for each example")
            if own.shape[1] > 1 and not np.isfinite(own).all():
                raise ValueError("the predictor's scores are not finite")
            found.append(own.argmax(1) if own.shape[1] > 1 else own[:, 0])
        if sum(map(len, found)) != len(self):
            raise ValueError(
                f"the predictor gave {sum(map(len, found))} results for {len(self)} examples"
            )
        return np.concatenate(found)

    def losses(self, model: Any, loss: Any) -> Array:
        """One for each example. A lone column of predictions is flattened, as the labels were."""
        found = _run(model, self.x)
        is_column = getattr(found, "shape", ())[1:] == (1,)
        losses = array(loss(array(found)[:, 0] if is_column else found, self.y))
        if losses.shape not in [(len(self),), (len(self), 1)]:
            raise ValueError(
                "loss must give one value for each example, and not their mean; it gave shape "
                f"{losses.shape} for {len(self)}"
            )
        return losses.ravel()

    def compared(self, like: "Examples") -> tuple[Array, Array]:
        """Numbers for the inputs, by which copies of those of `like` are found, and the labels."""
        assert self.y is not None
        return digest(self.x, like.x), self.y


def _run(model: Any, inputs: Any, is_class: bool = False) -> Any:
    if not is_module(model):
        return aligned(getattr(model, "predict", model)(inputs), inputs)
    from ._forward import Runner
    from ._untouched import evaluating

    with evaluating(model), sys.modules["torch"].no_grad():
        runner = Runner(model, array(inputs), 255)
        runner.settle_bytes(None, False)
        has_logits = is_class and runner.leave_off_squash(False)
        outputs = runner.outputs(runner.sample, runner.divisor)
    if outputs.shape[1] > 1:
        return outputs
    return (outputs[:, 0] > (0 if has_logits else 0.5)).long() if is_class else outputs[:, 0]


def _columns(x: Any) -> list[Array]:
    """Those of a frame, of a list of texts, or of an array that is not all numbers."""
    if is_frame(x):
        return [np.asarray(x[name]) for name in x.columns]
    if are_texts(x):
        return [np.array(list(x), object)]
    is_mixed = isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind in "OSUT"
    return list(x.T) if is_mixed else []


def _is_prose(column: Array) -> bool:
    """Whether it holds sentences, which do not repeat by chance as categories do."""
    texts = {it for it in column.tolist() if isinstance(it, str) and len(it.split()) > 2}
    return len(texts) > max(20, len(column) / 10)


def digest(x: Any, like: Any) -> Array:
    """Finite floats that are equal where the inputs are. `like` shows which columns are prose."""
    if columns := _columns(x):
        pairs = zip(columns, _columns(like), strict=False)
        prose = [own for own, it in pairs if are_texts(like) or _is_prose(it)]
        # A sentence weighs as much as several columns, so that an id beside it hides no copy.
        more = [np.array([_hashes(it) for it in column.tolist()]) for column in prose]
        return np.column_stack([*map(_numbers, columns), *more])
    if is_sparse(x) and x.shape[1] > 16 * SKETCH:
        x = x @ np.random.default_rng(0).standard_normal((x.shape[1], SKETCH))
    values = array(x)
    values = values if values.dtype == np.uint8 else _numbers(values.ravel()).reshape(values.shape)
    return values if values.ndim in (2, 3, 4) else values.reshape(len(values), -1)


def _hashes(cell: Any) -> Array:
    """Eight numbers from 0 to 1, whatever the text's case and spacing."""
    found = hashlib.sha256(" ".join(text(cell).casefold().split()).encode()).digest()
    return np.asarray(np.frombuffer(found, "<u4") / (1 << 32), np.float32)


def _numbers(values: Array) -> Array:
    if values.dtype.kind in "biuf":
        return np.nan_to_num(values.astype(np.float32), nan=-0.123456, posinf=1e30, neginf=-1e30)
    return _numbers(np.fromiter(map(_number, values.tolist()), np.float32, len(values)))


def _number(cell: Any) -> float:
    """Numbers stay what they are, since a frame's `.values` has them among its texts."""
    try:
        return math.nan if is_missing(cell) else float(cell)
    except (TypeError, ValueError):
        return float(_hashes(cell)[0])


def judged(
    command: str, columns: Mapping[str, Any], examples: Examples, options: dict[str, Any]
) -> Any:
    """Runs `command` on a table of results for these examples. `options` has their `inputs`."""
    options["groups"], options["holdout"] = examples.groups, options.pop("inputs")
    lent: dict[str, object] = dict(lend(options, "holdout", "data"))
    lent["inputs"], _ = lent.pop("holdout"), options.pop("holdout")
    groups = {} if examples.groups is None else {"(group)": examples.groups}
    options["group"], lent["table"] = next(iter(groups), None), Frame({**columns, **groups})
    return call(command, options, lent)[0]


def results(
    models: Mapping[str, Any], examples: Examples, options: dict[str, Any]
) -> dict[str, Array]:
    """Each model's predictions, with the labels; or its losses, if `options` has a loss."""
    loss, has_range = options.pop("loss", None), options.get("range") is not None
    assert examples.y is not None
    has_fractions = examples.y.dtype.kind == "f" and (examples.y % 1 > 0).any()
    if has_fractions and not has_range and loss is None:
        raise ValueError("a regression needs range=(low, high), the ends of its targets' scale")
    is_class = not (has_fractions or has_range and loss is None)
    options |= {
        "task": "classification" if is_class else "regression",
        "inputs": examples.compared(examples),
    }
    options |= {"label": None if loss else "(label)", "ignore": None}
    if loss is not None:
        options["range"] = options["range"] if has_range else (0, 1)
        return {name: examples.losses(it, loss) for name, it in models.items()}
    columns = {name: examples.predictions(it, is_class) for name, it in models.items()}
    return columns | {"(label)": examples.y}


def certify_predictor(model: Any, options: dict[str, Any]) -> Any:
    examples = Examples.of(options.pop("holdout"), options, options.pop("groups", None), True)
    if options.get("data") is not None:
        trained = Examples.of(options["data"], options, options.get("data_groups"), True)
        if is_frame(trained.x) and is_frame(examples.x):
            if others := set(trained.x.columns) ^ set(examples.x.columns):
                raise ValueError(
                    f"only one of data and holdout has the columns {sorted(map(str, others))}, so "
                    "their rows cannot be compared; give both the same columns"
                )
            trained.x = trained.x[list(examples.x.columns)]
        options |= {"data": trained.compared(examples), "data_groups": trained.groups}
    # gengap's own estimators know their training examples.
    options |= {
        "name": name_of(model),
        "run": getattr(getattr(model, "run_", None), "folder", None),
    }
    return judged(
        "predictions", results({"prediction": model}, examples, options), examples, options
    )


def certify_via(model: Any, options: dict[str, Any]) -> Any:
    """The disagreement certificate of anything that predicts classes."""
    given: dict[str, object] = {}
    source = options["unlabeled"]
    if not is_path(model):
        inputs = Examples.of(source, options, None, False)
        given["predictions"] = [text(it) for it in inputs.predictions(model).tolist()]
        model = name_of(model)
    if not (is_path(source) or is_frame(source) or isinstance(source, tuple)):
        options["unlabeled"] = (source, None)
    options = {it: options[it] for it in options if not (given and it == "label")}
    given |= lend(options, "unlabeled", "data")
    return call("disagreement", options | {"model": model}, given)[0]
