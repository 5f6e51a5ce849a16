"""What a scikit-learn estimator remembers of the examples that it was fitted to."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ._arrays import Array, array, is_a, is_sparse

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
    kept = next(
        (it for it in map(getattr(estimator, "__dict__", {}).get, ROWS) if it is not None), None
    )
    return None if is_sparse(kept) else kept


def check_rows(model: Any, inputs: Any) -> None:
    """Refuses an estimator that holds more of these inputs than coarse ones would repeat."""
    *before, last = _steps(model)
    if (kept := _rows(last)) is None:
        return
    given = np.empty((0, 0), np.float32)
    # Inputs that the estimator cannot take are named when it predicts.
    with suppress(ValueError, TypeError):
        given = array(_estimator(model)[:-1].transform(inputs) if before else inputs)
        given = given.astype(np.float32)
    if given.shape[1:] != kept.shape[1:]:
        return
    own, others = ({row.tobytes() for row in it + 0} for it in (given, kept.astype(np.float32)))
    # By chance, a row is as likely to be in the other set as to be repeated in its own.
    expected = 2 * (len(given) - len(own) + 1) * len(kept) / len(given)
    if (shared := len(own & others)) > 5 + 2 * expected:
        raise ValueError(
            f"its {type(last).__name__} holds {shared} of the held-out examples, so it was fitted "
            "to them; give examples that it never saw"
        )
