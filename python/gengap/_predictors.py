"""Any predictor's results on examples, in the form in which the extension judges them."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import Array, array, is_a, is_frame, text
from ._call import call, is_path
from ._datasets import check_codes_agree
from ._examples import Frame, lend
from ._fitted import check_count, check_mean, check_not_recalled, check_rows, check_trees
from ._held_out import Examples, classes_of
from ._ids import id_columns
from ._listing import check_agree
from ._weights import is_module


def is_predictor(model: Any) -> bool:
    """Whether `model` is somebody else's predictor: no module, and nothing that gengap stored."""
    return not (is_path(model) or is_module(model)) and (
        hasattr(model, "predict") or callable(model)
    )


def whole(model: Any) -> Any:
    """The module whose `forward` this is, which can then be put in `eval()`; or else `model`."""
    owner: Any = getattr(model, "__self__", None)
    return owner if is_module(owner) and model in (owner.forward, owner.__call__) else model


def name_of(model: Any) -> str:
    return f"{getattr(model, '__name__', type(model).__name__)} (predictor in memory)"


def judged(
    command: str, columns: Mapping[str, Any], examples: Examples, options: dict[str, Any]
) -> Any:
    """Runs `command` on a table of results for these examples. `options` has their `inputs`."""
    options["groups"], options["holdout"] = examples.groups, options.pop("inputs")
    lent = lend(options, "holdout", "data")
    lent["inputs"], _ = lent.pop("holdout"), options.pop("holdout")
    lent["inputs"].ids = id_columns(examples.ids)
    if "data" in lent:
        lent["data"].ids = id_columns(options.pop("data_ids"))
    groups = {} if examples.groups is None else {"(group)": examples.groups}
    # As in a saved table, what stands beside the results may show that errors come in groups.
    inputs = examples.input_names()
    beside = {
        f"{name} (no input)": array(it) for name, it in examples.ids.items() if name not in inputs
    }
    beside = {
        name: it
        for name, it in beside.items()
        if it.shape == (len(examples),) and it.dtype.kind in "iufOUT"
    }
    options["group"], options["ignore"] = next(iter(groups), None), [*beside] or None
    lent["table"] = Frame({**columns, **groups, **beside})
    return call(command, options, lent)[0]


def results(
    models: Mapping[str, Any], examples: Examples, options: dict[str, Any]
) -> dict[str, Array]:
    """Each model's predictions, with the labels; or its losses, if `options` has a loss."""
    loss, has_range = options.pop("loss", None), options.get("range") is not None
    assert examples.y is not None
    has_fractions = examples.y.dtype.kind == "f" and bool((examples.y % 1 > 0).any())
    is_regression = has_fractions or any(
        is_a(it, "sklearn.base", "BaseEstimator") and sys.modules["sklearn.base"].is_regressor(it)
        for it in models.values()
    )
    if is_regression and not has_range and loss is None:
        raise ValueError("a regression needs range=(low, high), the ends of its targets' scale")
    is_class = not (is_regression or has_range and loss is None)
    known = (it for it in map(classes_of, models.values()) if it is not None)
    # The extension looks for quantities and placeholders among labels that nothing vouches for.
    if not is_class or loss or any(set(examples.y.tolist()) <= set(it.tolist()) for it in known):
        options["task"] = "classification" if is_class else "regression"
    options["inputs"] = examples.compared(examples, is_class)
    options |= {"label": None if loss else "(label)", "ignore": None}
    if loss is not None:
        options["range"] = options["range"] if has_range else (0, 1)
        return {name: examples.losses(it, loss) for name, it in models.items()}
    columns = {name: examples.predictions(it, is_class) for name, it in models.items()}
    columns |= {"(label)": examples.y}
    return _as_given(columns, models) if is_class and not options.get("spelling") else columns


def _as_given(columns: dict[str, Array], models: Mapping[str, Any]) -> dict[str, Array]:
    """Codes in place of words that are known to be spelt as they are meant: an estimator's own
    classes, or tokens of which some start with a space, in the predictions and the labels alike."""
    if any(it.dtype.kind not in "OUT" for it in columns.values()):
        return columns
    *predicted, labels = (set(it.tolist()) for it in columns.values())
    words = labels.union(*predicted)
    known = (it for it in map(classes_of, models.values()) if it is not None)
    are_own = any(words <= set(it.tolist()) for it in known)
    spaced = (it for it in labels.intersection(set().union(*predicted)) if it != str(it).strip())
    if not (are_own or any(str(it).strip() in labels for it in spaced)):
        return columns
    codes = {word: f"class {at}" for at, word in enumerate(sorted(words, key=str))}
    return {name: np.array([codes[word] for word in it.tolist()]) for name, it in columns.items()}


def _mean_loss(model: Any, examples: Examples, options: dict[str, Any]) -> float:
    found, *labels = results({"": model}, examples, options).values()
    if not labels:
        return float(found.mean())
    if options.get("task") == "regression":
        return float(np.mean((found.clip(*options["range"]) - labels[0]) ** 2))
    # Labels that are spelt otherwise than the predictions would all pass for errors.
    is_alike = np.isin(found, labels[0]).all()
    return float(np.mean(found != labels[0])) if is_alike else 0


def certify_predictor(model: Any, options: dict[str, Any]) -> Any:
    check_codes_agree(options.get("data"), options["holdout"])
    examples = Examples.held_out(options.pop("holdout"), options)
    trained = options.get("data")
    if trained is not None:
        trained = Examples.of(trained, options, options.get("data_groups"), True)
        if is_frame(trained.x) and is_frame(examples.x):
            if others := set(trained.x.columns) ^ set(examples.x.columns):
                raise ValueError(
                    f"only one of data and holdout has the columns {sorted(map(str, others))}, so "
                    "their rows cannot be compared; give both the same columns"
                )
            examples.x = examples.x[list(trained.x.columns)]
        if trained.batches and examples.batches:
            check_agree({"data": trained.batches.listing, "holdout": examples.batches.listing})
        # gengap's own estimators know their examples, and will not predict those here.
        if len(trained) <= len(examples) and not hasattr(model, "run_"):
            options["on_data"] = _mean_loss(model, trained, dict(options)), len(trained)
        check_count(model, len(trained), len(examples))
    check_rows(model, examples.x)
    check_trees(model, examples.x, None if trained is None else trained.x)
    if hasattr(model, "run_"):
        options["run"] = model.run_.folder
    columns = results({"prediction": model}, examples, options)
    check_mean(model, examples.x)
    if trained is None and "(label)" in columns:
        check_not_recalled(model, *columns.values())
    if trained is not None:
        options["data"] = trained.compared(examples, options.get("task") != "regression")
        options |= {"data_groups": trained.groups, "data_ids": trained.ids}
    return judged("predictions", columns, examples, options | {"name": name_of(model)})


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
