"""What scikit-learn's trees show of the examples that they were grown on."""

from itertools import islice
from typing import Any

import numpy as np

from ._arrays import Array, is_a

MOST_TREES = 100
MOST_NODES = 3000
# Fresh examples would fill up a few large leaves as well.
MOST_CHANCE = 1e-3
FEWEST_MIDPOINTS = 6


def trees_of(estimator: Any) -> list[Any]:
    """The first few, if they all take the estimator's own inputs."""
    is_bagged = hasattr(estimator, "estimators_features_")
    if is_bagged or not is_a(estimator, "sklearn.base", "BaseEstimator"):
        return []
    members = getattr(estimator, "estimators_", [estimator])
    members = members.flat if isinstance(members, np.ndarray) else members
    trees = [it.tree_ for it in islice(members, MOST_TREES) if hasattr(it, "tree_")]
    return trees[: 1 + MOST_NODES // trees[0].node_count] if trees else []


def need_both(trees: list[Any], trained: Array, held: Array) -> bool:
    """Whether the leaves count examples that `trained` lacks, and `held` has them where fresh
    examples would hardly fall by chance."""
    from scipy.stats import poisson

    least = 1.0
    for tree in trees:
        is_leaf = tree.children_left < 0
        own, other = (np.bincount(tree.apply(it), minlength=len(is_leaf)) for it in (trained, held))
        counts = tree.n_node_samples[is_leaf]
        lacking = (counts - own[is_leaf]).clip(min=0)
        if (lacking > other[is_leaf]).any():
            return False
        least = min(least, poisson.sf(lacking - 1, counts * len(held) / counts.sum()).prod())
    return bool(least < MOST_CHANCE)


def split_between(trees: list[Any], inputs: Array) -> bool:
    """Whether more thresholds lie exactly halfway between two of `inputs` than chance would put
    there. A tree splits halfway between two of its own examples."""
    levels = [np.unique(it[np.isfinite(it)]).astype(float) for it in inputs.T]
    chances, found = {}, set()
    for tree in trees:
        paths = tree.decision_path(inputs).tocsc()
        for node in np.flatnonzero(tree.children_left >= 0)[:MOST_NODES]:
            column, cut = tree.feature[node], tree.threshold[node]
            values = inputs[paths.indices[paths.indptr[node] : paths.indptr[node + 1]], column]
            below, above = values[values <= cut], values[values > cut]
            if len(below) and len(above) and 2 * len(levels[column]) > len(inputs):
                low, high = float(below.max()), float(above.min())
                chances[column, cut] = np.diff(levels[column]).min() / (high - low)
                found |= {(column, cut)} if low / 2 + high / 2 == cut else set()
    return bool(len(found) >= FEWEST_MIDPOINTS + 3 * sum(chances.values()))
