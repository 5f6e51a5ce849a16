"""What a scikit-learn estimator remembers of the examples that it was fitted to."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from ._arrays import Array, array, is_a, is_sparse
from ._trees import binned_at, bins_of, fall_short, need_both, split_between, trees_of

# Where neighbours, kernel methods and Gaussian processes keep training rows.
ROWS = ("_fit_X", "support_vectors_", "X_fit_", "X_train_")
MOST_MEMBERS = 8
# On fewer examples an honest estimator often makes no error, and fewer leaves recall none.
FEWEST, FEWEST_LEAVES = 100, 16


def _estimator(model: Any) -> Any:
    """The one whose method `model` may be, or that a search chose."""
    model = getattr(model, "__self__", model)
    return getattr(model, "best_estimator_", model)


def _steps(model: Any) -> list[Any]:
    model = _estimator(model)
    is_pipeline = is_a(model, "sklearn.pipeline", "Pipeline")
    return [it for _, it in model.steps] if is_pipeline else [model]


def _members(estimator: Any) -> list[Any]:
    """The first few fitted estimators that an ensemble or a wrapper holds."""
    own = vars(estimator) if is_a(estimator, "sklearn.base", "BaseEstimator") else {}
    found = [own[it] for it in ("estimator_", "base_estimator_", "regressor_") if it in own]
    found += [it.estimator for it in own.get("calibrated_classifiers_", [])]
    found += own["estimators_"] if isinstance(own.get("estimators_"), list) else []
    return found[:MOST_MEMBERS]


def _parts(model: Any) -> Iterator[Any]:
    """Its steps, and all that they hold."""
    for step in _steps(model):
        yield step
        for member in _members(step):
            yield from _parts(member)


def _learners(model: Any, *sets: Any) -> Iterator[tuple[Any, list[Array]]]:
    """Its last step and all that this holds, each with those of `sets` that it would get. A
    learner whose inputs are no plain numbers is left out."""
    last = _steps(model)[-1]
    if not any(trees_of(it) or bins_of(it) or _rows(it) is not None for it in _parts(last)):
        return
    # Inputs that the estimator cannot take are named when it predicts.
    with suppress(ValueError, TypeError):
        if _steps(model)[1:]:
            # A step may work in place.
            sets = tuple(map(_estimator(model)[:-1].transform, deepcopy(sets)))
        with suppress(ValueError, TypeError):
            yield last, [array(it).astype(np.float32) for it in sets]
        sets = tuple(map(last.transform, sets)) if hasattr(last, "get_support") else sets
        for member in [] if trees_of(last) else _members(last):
            yield from _learners(member, *sets)


def _counts(step: Any) -> Iterator[Any]:
    """How many examples it was fitted to, by each attribute that says so."""
    own = vars(step) if is_a(step, "sklearn.base", "BaseEstimator") else {}
    yield from (own.get(it) for it in ("n_samples_fit_", "n_samples_", "_n_samples"))
    yield np.max(own.get("n_samples_seen_", 0))
    yield np.sum(own.get("class_count_", 0))
    yield own.get("shape_fit_", [0])[0]
    # Stochastic solvers count their updates, some of them from 1.
    if own.get("t_") and own.get("n_iter_"):
        yield own["t_"] // np.max(own["n_iter_"])
    # Boosting's first tree saw every example, unless it was given a sample.
    first = own["estimators_"].flat[0] if isinstance(own.get("estimators_"), np.ndarray) else step
    if hasattr(getattr(first, "tree_", None), "n_node_samples"):
        yield first.tree_.n_node_samples[0]
    if own.get("_predictors"):
        yield own["_predictors"][0][0].nodes["count"][0]


def check_count(model: Any, trained: int, held: int) -> None:
    """Refuses an estimator that was fitted to as many examples as both sets have together."""
    for step in _parts(model):
        if trained + held in _counts(step):
            raise ValueError(
                f"its {type(step).__name__} was fitted to {trained + held} examples, which is data "
                "and holdout together; fit it to data alone, or give as data all that it saw"
            )


def check_mean(model: Any, held: Any) -> None:
    """Refuses a pipeline whose first step has the very means of the held-out inputs."""
    first, *others = _steps(model)
    if not others or (mean := getattr(first, "mean_", None)) is None or is_sparse(held):
        return
    own = array(held)
    if own.dtype.kind != "f" or own.shape[1:] != np.shape(mean) or len(own) not in _counts(first):
        return
    # Inputs that were centred beforehand have one mean in every set.
    slack = 1e-5 * own.std(0, float)
    if (np.abs(mean) > slack).any() and (np.abs(own.mean(0, float) - mean) <= slack).all():
        raise ValueError(
            f"its {type(first).__name__} has the means of the held-out examples, so it was fitted "
            "to them; give examples that it never saw"
        )


def check_not_recalled(model: Any, predictions: Array, labels: Array) -> None:
    """Refuses an estimator that knows these labels by heart, and was fitted to just as many, or to
    more if it does not err at all. Coarse inputs leave no other trace in it."""
    last, right = _steps(model)[-1], np.mean(predictions == labels)
    is_small = 0 < sum(it.n_leaves for it in trees_of(last)) < FEWEST_LEAVES
    is_flawless = right > 0.995 and len(labels) >= FEWEST and not is_small
    for count in filter(None, _counts(last) if _rows(last) is None else ()):
        if count == len(labels) and right > 0.98 or count > len(labels) and is_flawless:
            raise ValueError(
                f"its {type(last).__name__} was fitted to {count} examples and hardly errs on the "
                f"{len(labels)} that are held out, so those may be among them; give its own as data"
            )


def _rows(estimator: Any) -> Any:
    own = getattr(estimator, "__dict__", {})
    return next(
        (own[it] for it in ROWS if own.get(it) is not None and not is_sparse(own[it])), None
    )


def check_trees(model: Any, held: Any, trained: Any = None) -> None:
    """Refuses trees that were grown on some of `held`. `trained` may be their own examples."""
    for learner, (own, *others) in _learners(model, held, *[trained] * (trained is not None)):
        if (trees := trees_of(learner)) and own.shape[1:] == (trees[0].n_features,):
            alike = (it for it in others if it.shape[1:] == own.shape[1:])
            is_seen = need_both(trees, next(alike, own[:0]), own) or split_between(trees, own)
            is_seen = is_seen or fall_short(trees, own)
        else:
            bins = bins_of(learner)
            is_seen = own.shape[1:] == (len(bins),) and binned_at(bins, own)
        if is_seen:
            raise ValueError(
                f"its {type(learner).__name__} was fitted to some of the held-out examples, as "
                "where two sets were swapped or split again; give examples that it never saw"
            )


def check_rows(model: Any, inputs: Any) -> None:
    """Refuses an estimator that holds more of these inputs than coarse ones would repeat."""
    for learner, (given,) in _learners(model, inputs):
        if (kept := _rows(learner)) is None or given.shape[1:] != kept.shape[1:]:
            continue
        own, others = ({row.tobytes() for row in it + 0} for it in (given, kept.astype(np.float32)))
        # By chance, a row is as likely to be in the other set as to be repeated in its own.
        expected = 2 * (len(given) - len(own) + 1) * len(kept) / len(given)
        if (shared := len(own & others)) > 5 + 2 * expected:
            raise ValueError(
                f"its {type(learner).__name__} holds {shared} of the held-out examples, so it was "
                "fitted to them; give examples that it never saw"
            )
