"""What a scikit-learn estimator remembers of the examples that it was fitted to."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ._arrays import Array, array, is_a, is_sparse
from ._trees import need_both, split_between, trees_of

# Where neighbours, kernel methods and Gaussian processes keep training rows.
ROWS = ("_fit_X", "support_vectors_", "X_fit_", "X_train_")


def _estimator(model: Any) -> Any:
    """The one whose method `model` may be, or that a search chose."""
    model = getattr(model, "__self__", model)
    return getattr(model, "best_estimator_", model)


def _steps(model: Any) -> list[Any]:
    model = _estimator(model)
    is_pipeline = is_a(model, "sklearn.pipeline", "Pipeline")
    return [it for _, it in model.steps] if is_pipeline else [model]


def _counts(step: Any) -> Iterator[Any]:
    """How many examples it was fitted to, by each attribute that says so."""
    own = vars(step) if is_a(step, "sklearn.base", "BaseEstimator") else {}
    yield from (own.get(it) for it in ("n_samples_fit_", "n_samples_", "_n_samples"))
    yield np.max(own.get("n_samples_seen_", 0))
    yield np.sum(own.get("class_count_", 0))
    yield own.get("shape_fit_", [0])[0]
    # Boosting's first tree saw every example, unless it was given a sample.
    first = own["estimators_"].flat[0] if isinstance(own.get("estimators_"), np.ndarray) else step
    if hasattr(getattr(first, "tree_", None), "n_node_samples"):
        yield first.tree_.n_node_samples[0]
    if own.get("_predictors"):
        yield own["_predictors"][0][0].nodes["count"][0]


def check_count(model: Any, trained: int, held: int) -> None:
    """Refuses an estimator that was fitted to as many examples as both sets have together."""
    for step in _steps(model):
        if trained + held in _counts(step):
            raise ValueError(
                f"its {type(step).__name__} was fitted to {trained + held} examples, which is data "
                "and holdout together; fit it to data alone, or give as data all that it saw"
            )


def check_not_recalled(model: Any, predictions: Array, labels: Array) -> None:
    """Refuses an estimator that knows these labels by heart, and was fitted to just as many."""
    last = _steps(model)[-1]
    if (
        len(labels) in _counts(last)
        and _rows(last) is None
        and np.mean(predictions == labels) > 0.98
    ):
        raise ValueError(
            f"its {type(last).__name__} was fitted to {len(labels)} examples, as many as are held "
            "out, and hardly errs on these, so they may be the same; give its own as data"
        )


def _rows(estimator: Any) -> Any:
    own = getattr(estimator, "__dict__", {})
    return next(
        (own[it] for it in ROWS if own.get(it) is not None and not is_sparse(own[it])), None
    )


def _at_last_step(model: Any, inputs: Any) -> Array:
    """The inputs as a pipeline's last step gets them. It is empty if they are no plain numbers."""
    # Inputs that the estimator cannot take are named when it predicts.
    with suppress(ValueError, TypeError):
        given = _estimator(model)[:-1].transform(inputs) if _steps(model)[1:] else inputs
        return array(given).astype(np.float32)
    return np.empty((0, 0), np.float32)


def check_trees(model: Any, held: Any, trained: Any = None) -> None:
    """Refuses trees that were grown on some of `held`. `trained` may be their own examples."""
    if not (trees := trees_of(last := _steps(model)[-1])):
        return
    if (held := _at_last_step(model, held)).shape[1:] != (trees[0].n_features,):
        return
    trained = held[:0] if trained is None else _at_last_step(model, trained)
    if (
        trained.shape[1:] == held.shape[1:]
        and need_both(trees, trained, held)
        or split_between(trees, held)
    ):
        raise ValueError(
            f"its {type(last).__name__} was fitted to some of the held-out examples, as where two "
            "sets were swapped or split again; give examples that it never saw"
        )


def check_rows(model: Any, inputs: Any) -> None:
    """Refuses an estimator that holds more of these inputs than coarse ones would repeat."""
    if (kept := _rows(last := _steps(model)[-1])) is None:
        return
    if (given := _at_last_step(model, inputs)).shape[1:] != kept.shape[1:]:
        return
    own, others = ({row.tobytes() for row in it + 0} for it in (given, kept.astype(np.float32)))
    # By chance, a row is as likely to be in the other set as to be repeated in its own.
    expected = 2 * (len(given) - len(own) + 1) * len(kept) / len(given)
    if (shared := len(own & others)) > 5 + 2 * expected:
        raise ValueError(
            f"its {type(last).__name__} holds {shared} of the held-out examples, so it was fitted "
            "to them; give examples that it never saw"
        )
