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
# Inputs come in 32 bits, and edges in 64.
ROUNDING = 2.0**-23


def trees_of(estimator: Any) -> list[Any]:
    """The first few, if they all take the estimator's own inputs."""
    is_bagged = hasattr(estimator, "estimators_features_")
    if is_bagged or not is_a(estimator, "sklearn.base", "BaseEstimator"):
        return []
    members = getattr(estimator, "estimators_", [estimator])
    members = members.flat if isinstance(members, np.ndarray) else members
    trees = [it.tree_ for it in islice(members, MOST_TREES) if hasattr(it, "tree_")]
    return trees[: 1 + MOST_NODES // trees[0].node_count] if trees else []


def bins_of(estimator: Any) -> list[Array]:
    """The edges of each column's bins, if it boosts trees over histograms of its own inputs."""
    own = vars(estimator) if is_a(estimator, "sklearn.base", "BaseEstimator") else {}
    is_binned = "_bin_mapper" in own and own.get("_preprocessor") is None
    return list(own["_bin_mapper"].bin_thresholds_) if is_binned else []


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
    levels = _levels(inputs)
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


def fall_short(trees: list[Any], inputs: Array) -> bool:
    """Whether `inputs` never outnumber a leaf's own examples, where fresh ones often would. That
    shows even of trees whose thresholds are random."""
    from scipy.stats import poisson

    least = 1.0
    for tree in trees:
        is_leaf = tree.children_left < 0
        counts = tree.n_node_samples[is_leaf]
        if (np.bincount(tree.apply(inputs), minlength=len(is_leaf))[is_leaf] > counts).any():
            return False
        least = min(least, poisson.cdf(counts, counts * len(inputs) / counts.sum()).prod())
    return bool(least < MOST_CHANCE**2)


def binned_at(bins: list[Array], inputs: Array) -> bool:
    """Whether more edges lie on one of `inputs`, or halfway between two, than chance would put
    there. An edge is a quantile of the examples that were binned."""
    found, chance = 0, 0.0
    for edges, levels in zip(bins, _levels(inputs), strict=True):
        if 2 * len(levels) <= max(len(inputs), 2):
            continue
        edges = edges[(levels[0] < edges) & (edges < levels[-1])]
        above = np.searchsorted(levels, edges)
        low, high, slack = levels[above - 1], levels[above], np.abs(edges) * ROUNDING
        found += (np.abs(edges - [low, high, low / 2 + high / 2]) <= slack).any(0).sum()
        chance += ((np.diff(levels).min() + 4 * slack) / (high - low)).sum()
    return bool(found >= FEWEST_MIDPOINTS + 3 * chance)


def _levels(inputs: Array) -> list[Array]:
    return [np.unique(it[np.isfinite(it)]).astype(float) for it in inputs.T]
