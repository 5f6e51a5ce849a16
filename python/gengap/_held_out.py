"""Examples as a predictor in memory takes them, and what it gives for each."""

import copy
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._arrays import (
    Array,
    aligned,
    array,
    check_one_axis,
    in_one_order,
    is_a,
    is_frame,
    listed,
    target_names,
    text,
)
from ._batches import Batches, is_loader, is_pair
from ._call import is_path
from ._datasets import plain
from ._digest import digest, prose
from ._examples import Pieces, with_group
from ._ids import groups_beside, marks_training, pair_ids, telling_levels
from ._losses import predictions_first, takes_probabilities
from ._totals import check_no_totals
from ._weights import is_module

BATCH = 4096
# Set while a predictor runs, so that any run inside it refuses its own training examples.
HELD_OUT = ContextVar("held_out", default=False)


@dataclass
class Examples:
    """Inputs as their predictor takes them, with any labels and groups."""

    x: Any
    y: Array | None
    groups: Array | None
    # The index, and the columns that are ignored or called ids, which may name groups.
    ids: dict[str, Any] = field(default_factory=dict)
    # A loader's batches. Where those have several inputs, `x` only tells the examples apart.
    batches: Batches | None = None
    # How many of the last columns of such an `x` are hashes.
    hashes: int = 0
    # The labels as they were given, with any index or names of one-hot columns.
    labels: Any = None
    # The tokens that such an `x` stands for.
    texts: Sequence[Array] = ()

    @classmethod
    def held_out(cls, data: Any, options: dict[str, Any]) -> "Examples":
        frame = data[0] if isinstance(data, tuple) and data else data
        if is_frame(frame) and len(frame):
            _check_is_held_out(frame)
        return cls.of(data, options, options.pop("groups", None), True)

    @classmethod
    def of(cls, data: Any, options: Mapping[str, Any], groups: Any, labelled: bool) -> "Examples":
        group = groups if isinstance(groups, str) else options.get("group")
        data = tuple(data) if labelled and is_pair(data) else data
        data = with_group(plain(data, options.get("label")), group)
        batches = Batches(data).gathered(BATCH) if is_loader(data) else None
        if batches and isinstance(first := batches.first(BATCH)[0], Mapping):
            batches.take_ids(first, BATCH)
        data, hashes, texts = _joined(batches) if batches else (data, 0, ())
        if batches and groups is not None and not group:
            batches.check_order()
        x, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
        if is_path(x):
            raise TypeError(
                "a predictor in memory needs its examples in memory, as (x, y) or a frame"
            )
        ids = dict(batches.ids) if batches else pair_ids(x, y)
        if is_frame(x):
            check_no_totals(x)
            label = options.get("label") if y is None else None
            if label is None and y is None and labelled:
                if len(named := [it for it in x.columns if it in ("label", "target")]) != 1:
                    raise ValueError("name the frame's label column with label")
                label = named[0]
            y, groups = x[label] if label in x.columns else y, x[group] if group else groups
            ignored = listed(options.get("ignore"))
            owners = (it for it in x.columns if it in ignored or _native.names_owners(str(it)))
            ids |= {str(it): x[it] for it in owners if it not in (label, group)}
            unused = {label, group, *ignored}
            x = x[[it for it in x.columns if it not in unused]]
        if labelled and y is None:
            raise TypeError("the examples must be an (x, y) pair, or a frame with its label")
        groups = None if groups is None else groups_beside(groups, x, y)
        labels = None if y is None else aligned(y, x)
        y = None if y is None else array(labels)
        if (
            y is not None
            and y.shape[1:] > (1,)
            and np.isin(y, (0, 1)).all()
            and (y.sum(1) == 1).all()
        ):
            y, names = y.argmax(1), target_names(labels)
            if sorted(names) == sorted(map(str, range(len(names)))) and names:
                y, labels = np.array(names, int)[y], None
        if y is not None and y.size != len(y):
            raise ValueError(
                "each example must have one label; for more, certify a table of losses"
            )
        return cls(x, None if y is None else y.ravel(), groups, ids, batches, hashes, labels, texts)

    def __len__(self) -> int:
        return int(self.x.shape[0] if hasattr(self.x, "shape") else len(self.x))

    def input_names(self) -> set[str]:
        first = self.batches and self.batches.first(BATCH)[0]
        return {*map(str, first if isinstance(first, Mapping) else getattr(self.x, "columns", ()))}

    def predictions(self, model: Any, is_class: bool = True) -> Array:
        """One for each example. Of several scores, the index of the largest is the class."""
        if is_module(model):
            from ._answers import predictions

            parts = [predictions(model, self._for_module(), self.y, is_class)]
        else:
            results = [_run(model, it) for it in self._batches()]
            if len(results) == 1 and not hasattr(self.x, "iloc"):
                in_one_order([self.x, self.labels, *results])
            parts = [array(self._by_name(it)) for it in results]
        check_one_axis(parts[0].shape if is_class and parts else ())
        found = np.concatenate([it.reshape(len(it), -1) for it in parts])
        if len(found) != len(self):
            raise ValueError(f"the predictor gave {len(found)} results for {len(self)} examples")
        if found.shape[1] == 1:
            return found[:, 0]
        if not is_class:
            raise ValueError("the predictor must give one value for each example")
        if not np.isfinite(found).all():
            raise ValueError("the predictor's scores are not finite")
        _check_are_scores(found)
        if found.dtype.kind in "iu" and found.shape[1] > 2 and (np.diff(np.sort(found)) > 0).all():
            raise ValueError(
                "the predictor seems to rank the classes; have it give the first alone"
            )
        if getattr(getattr(model, "__self__", None), "decision_function_shape", "") == "ovo":
            raise ValueError("these may be scores of pairs of classes; give the estimator itself")
        if self.y is not None and self.y.dtype.kind in "iu" and np.isin(found, (0, 1)).all():
            # A row of flags that names no one class is an error.
            found[found.sum(1) != 1] = (np.arange(found.shape[1]) != self.y[:, None])[
                found.sum(1) != 1
            ]
        if (classes := classes_of(model)) is not None and len(classes) == found.shape[1]:
            return np.asarray(classes[found.argmax(1)])
        numbers = self.y if self.y is not None and self.y.dtype.kind in "iuf" else np.zeros(0)
        if len(strays := numbers[(numbers < 0) | (numbers >= found.shape[1])]):
            raise ValueError(
                f"an example has the label {strays[0]}, and the predictor scores the classes 0 to "
                f"{found.shape[1] - 1}; leave it out, or have the predictor give classes"
            )
        return np.asarray(found.argmax(1))

    def _by_name(self, found: Any) -> Any:
        """The classes, if `found` is a frame of scores whose columns are named by the labels."""
        if not is_frame(found) or found.shape[1] < 2 or self.y is None:
            return found
        scores, names = np.asarray(found), [text(it) for it in found.columns]
        if sorted(wanted := target_names(self.labels)) == sorted(names):
            return scores[:, [names.index(it) for it in wanted]]
        labels = {text(it) for it in np.unique(self.y).tolist()}
        ends = [re.sub(r"^[a-zA-Z]+[_ ]?(?=\d)|^(p|prob|proba|score)_", "", it) for it in names]
        names = names if labels <= set(names) or len(set(ends)) < len(ends) else ends
        are_named = labels <= set(names)
        is_plain = scores.dtype.kind == "f" and np.isfinite(scores).all()
        if not (are_named and is_plain):
            return found
        _check_are_scores(scores)
        return np.array(names)[scores.argmax(1)]

    def _batches(self, size: int = BATCH) -> Iterator[Any]:
        if self.batches and _has_several_inputs(self.batches):
            raise TypeError(
                "but for a module, each batch must have one array of inputs, and then its labels"
            )
        rows = self.x.iloc if is_a(self.x, "pandas.core.generic", "NDFrame") else self.x
        return (rows[start : start + size] for start in range(0, len(self), size))

    def _for_module(self) -> Batches:
        return self.batches or Batches((self.x, None))

    def losses(self, model: Any, loss: Any) -> Array:
        """One for each example. A lone column of predictions is flattened, as the labels were."""
        if is_module(model):
            from ._answers import outputs

            found: Any = outputs(model, self._for_module(), False)[0]
        elif takes_probabilities(loss) and hasattr(model, "predict_proba"):
            raise ValueError(
                "loss seems to take probabilities, and would get what predict gives; give the "
                "model's predict_proba, or a function of it, as the predictor"
            )
        else:
            found = _run(model, next(self._batches(len(self))))
        is_column = getattr(found, "shape", ())[1:] == (1,)
        found = array(found)[:, 0] if is_column else found
        found, labels = _signed(found), _signed(copy.copy(self.y))
        if is_module(model) and labels.dtype.kind in "biuf":
            torch = sys.modules["torch"]
            found, labels = torch.as_tensor(found), torch.as_tensor(labels)
            labels = labels.to(found) if labels.is_floating_point() else labels
        losses = array(aligned(predictions_first(loss)(found, labels), found))
        if losses.shape not in [(len(self),), (len(self), 1)]:
            raise ValueError(
                "loss must give one value for each example, and not their mean; it gave shape "
                f"{losses.shape} for {len(self)}"
            )
        return losses.ravel()

    def compared(self, like: "Examples", is_class: bool) -> Pieces:
        """Numbers for the inputs, by which copies of those of `like` are found, and the labels.
        Targets start from 0, so that 32 bits can hold them."""
        assert self.y is not None
        is_quantity = not is_class and self.y.dtype.kind in "iuf"
        x, hashes = digest(self.x, like.x)
        pair = x, self.y - self.y.min() if is_quantity else self.y
        return Pieces(
            Batches(pair), hashes=hashes or self.hashes, texts=self.texts or prose(self.x)
        )


def _check_are_scores(found: Array) -> None:
    """Refuses a column of whole numbers beside fractions, unless all are probabilities."""
    if found.dtype.kind != "f" or (are_whole := (found % 1 == 0).all(0)).all():
        return
    if (found != found[0])[:, are_whole].any() and not np.allclose(found.sum(1), 1, atol=1e-3):
        raise ValueError(
            "the predictor seems to give a class beside its confidence; have it give the class "
            "alone, or a score for each class"
        )


def _signed(values: Any) -> Any:
    """Narrow integers would wrap around in a loss."""
    is_narrow = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    return values.astype(np.int64) if is_narrow else values


def classes_of(model: Any) -> Array | None:
    """Those of an estimator, or of the one whose method `model` is."""
    found = getattr(getattr(model, "__self__", model), "classes_", None)
    return found if isinstance(found, np.ndarray) else None


def _has_several_inputs(batches: Batches) -> bool:
    return isinstance(batches.first(BATCH)[0], Mapping | tuple)


def _joined(batches: Batches) -> tuple[tuple[Array, Array | None], int, Sequence[Array]]:
    """Their inputs and labels, how many of the last inputs are hashes, and their tokens."""
    inputs, labels = zip(*batches.each(BATCH), strict=True)
    y = None if labels[0] is None else np.concatenate([*map(array, labels)])
    if _has_several_inputs(batches):
        from ._answers import keys

        x, hashes, texts = keys(batches)
        return (x, y), hashes, texts
    return (np.concatenate([*map(array, inputs)]), y), 0, ()


def _check_is_held_out(frame: Any) -> None:
    """Refuses a frame with a column that divides its rows into training rows and others."""
    for name, cells in ({it: frame[it] for it in frame.columns} | telling_levels(frame)).items():
        is_flag = str(name).lower().replace("_", "") in ("istrain", "intrain", "insample")
        if marks_training(cells) or is_flag and 0 < (np.asarray(cells) == 1).mean() < 1:
            raise ValueError(
                f"column {name!r} marks some rows as training examples; keep the held-out rows "
                "alone, or rename its values if it says something else"
            )


def _run(model: Any, inputs: Any) -> Any:
    """The predictor gets a copy, since it may scale its inputs in place."""
    before = HELD_OUT.set(True)
    try:
        found = getattr(model, "predict", model)(own := copy.deepcopy(inputs))
    finally:
        HELD_OUT.reset(before)
    if (
        is_a(own, "pandas", "DataFrame")
        and not hasattr(found, "iloc")
        and not own.index.equals(inputs.index)
    ):
        raise ValueError("the predictor reorders its frame; have it give a series with that index")
    if hasattr(found, "iloc") and not hasattr(inputs, "iloc"):
        places, own = found.index.tolist(), [*range(len(found))]
        if places != own and set(places) == set(own):
            raise ValueError(
                "the predictor's results have their index in another order than its inputs; have "
                "it give sort_index(), or to_numpy() if their order is right"
            )
    return aligned(found, inputs)
