"""What a scikit-learn estimator remembers of the examples that it was fitted to."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ._arrays import array, is_a, is_sparse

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


def check_count(model: Any, trained: int | None, held: int) -> None:
    """Refuses an estimator that was fitted to as many examples as the sets that it is given have
    together. `trained` is None if its training examples are not among those."""
    steps = _steps(model)
    for step in (it for it in steps if (trained or 0) + held in _counts(it)):
        fitted = f"its {type(step).__name__} was fitted to {(trained or 0) + held} examples"
        if trained is not None:
            raise ValueError(
                f"{fitted}, which is data and holdout together; fit it to data alone, or give as "
                "data all that it saw"
            )
        if _rows(steps[-1]) is None:
            raise ValueError(
                f"{fitted}, as many as are held out, so those may be the same; give its training "
                "examples as data"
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
