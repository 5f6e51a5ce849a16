"""Float64 NumPy values of the closed-form measures of a dense ReLU network.

Each follows its published formula as directly as it can, on whole matrices and without logarithms,
so that it shares no method with the Rust code. `measure_fixtures.py` stores the results.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil, e, floor, log, log2, prod, sqrt

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import entr, log_softmax, rel_entr

Array = NDArray[np.float64]
Layer = tuple[Array, Array | None]
Values = dict[str, float]

DELTA = 0.05


@dataclass
class Run:
    """A network with its start and its training examples, which are the rows of `x`."""

    layers: list[Layer]
    init: list[Layer]
    x: Array
    y: Array
    classes: bool
    symmetrized: bool = False
    ends: tuple[float, float] | None = None
    dropout: float = 0.25

    def __post_init__(self) -> None:
        self.n, self.depth = len(self.x), len(self.layers)
        self.weights = [w for w, _ in self.layers]
        self.moves = [w - w0 for (w, _), (w0, _) in zip(self.layers, self.init, strict=True)]
        self.biased = self.layers[0][1] is not None
        self.top, self.f = forward(self.layers, self.x)
        self.c = self.f.shape[1]
        self.logits = np.hstack([0 * self.f, self.f]) if self.c == 1 else self.f
        self.targets = 2 * self.y - 1 if self.classes else self.y
        self.inputs = np.hstack([self.x, np.ones((self.n, 1))]) if self.biased else self.x
        if self.classes:
            self.hot = np.eye(self.logits.shape[1], dtype=bool)[self.y.astype(int)]
            self.margins = self.logits[self.hot] - np.where(self.hot, -np.inf, self.logits).max(1)
            self.gamma = float(np.percentile(self.margins, 5))


def forward(layers: Sequence[Layer], x: Array) -> tuple[Array, Array]:
    """The top hidden layer and the outputs."""
    top = f = x
    for index, (w, b) in enumerate(layers):
        top = np.maximum(f, 0) if index else f
        f = top @ w.T + (0 if b is None else b)
    return top, f


def enlarged(layers: Sequence[Layer]) -> list[Array]:
    """The matrices of the same function without biases, on inputs that end in a 1."""
    blocks = [w if b is None else np.column_stack([w, b]) for w, b in layers]
    if layers[0][1] is None:
        return blocks
    return [np.vstack([w, np.eye(w.shape[1])[-1]]) for w in blocks[:-1]] + blocks[-1:]


def fro(a: Array) -> float:
    return float(norm(a))


def top(a: Array) -> float:
    return float(norm(a, 2))


def group(a: Array, p: float, q: float) -> float:
    return float(norm(norm(a, p, axis=1), q))


def pen(k: int) -> float:
    return log(1.5 * (abs(k) + 1) * (abs(k) + 2))


def above(z: float) -> int:
    return ceil(8 * log2(z))


def ramp(margins: Array, gamma: float) -> float:
    return float(np.clip(1 - margins / gamma, 0, 1).mean())


def kl_inverse(q: float, b: float) -> float:
    def excess(p: float) -> float:
        return float(rel_entr(q, p) + rel_entr(1 - q, 1 - p) - b)

    return 1.0 if q >= 1 or excess(1 - 1e-15) < 0 else float(brentq(excess, q, 1 - 1e-15))


def norms(run: Run) -> Values:
    ws, depth = run.weights, run.depth
    sizes = [w.size + (0 if b is None else b.size) for w, b in run.layers]
    reach = sum(index * len(w) for index, w in enumerate(ws, 1))
    singular = [np.linalg.svd(w, compute_uv=False) for w in ws]
    products = {
        "frobenius_product": prod(map(fro, ws)),
        "spectral_product": prod(map(top, ws)),
        "trace_product": prod(float(s.sum()) for s in singular),
        "schatten_1_5_product": prod(float(norm(s, 1.5)) for s in singular),
        "l1_inf_product": prod(group(w, 1, np.inf) for w in ws),
        "l3_1_5_product": prod(group(w, 3, 1.5) for w in ws),
    }
    for name, p in [("l1", 1), ("l1_5", 1.5), ("l2", 2)]:
        paths = np.linalg.multi_dot([abs(w) ** p for w in reversed(enlarged(run.layers))])
        products[f"path_norm_{name}"] = paths.sum() ** (1 / p)
    values = products | {
        "parameters": sum(sizes),
        "vc_dimension": depth + sum(accumulate(sizes)) * log2(8 * e * reach * log2(4 * e * reach)),
        "weight_norm": sqrt(sum(fro(w) ** 2 for w in ws)),
        "distance": sqrt(sum(fro(m) ** 2 for m in run.moves)),
        "spectral_distance": sqrt(sum(top(m) ** 2 for m in run.moves)),
        "stable_rank_sum": sum((fro(w) / top(w)) ** 2 for w in ws),
    }
    for kind in ["spectral", "frobenius"]:
        values[f"{kind}_sum"] = depth * products[f"{kind}_product"] ** (2 / depth)
    if depth == 2:
        values["unit_wise_capacity"] = fro(ws[1]) * (fro(run.moves[0]) + top(run.init[0][0]))
    if run.classes:
        values |= {f"{name}_over_margin": value / run.gamma for name, value in products.items()}
        for kind in ["spectral", "frobenius"]:
            scaled = products[f"{kind}_product"] / run.gamma
            values[f"{kind}_sum_over_margin"] = depth * scaled ** (2 / depth)
        for name, parts in [("spectral_complexity", ws), ("spectral_complexity_init", run.moves)]:
            ratios = sum((fro(part) / top(w)) ** 2 for part, w in zip(parts, ws, strict=True))
            values[name] = products["spectral_product"] * sqrt(ratios) / run.gamma
    return values


def outputs(run: Run) -> Values:
    ln_p = log_softmax(run.logits, axis=1)
    return {
        "margin": run.gamma,
        "inverse_margin": run.gamma**-2,
        "ramp_loss": ramp(run.margins, run.gamma),
        "cross_entropy": -ln_p[run.hot].mean(),
        "output_entropy": entr(np.exp(ln_p)).sum(1).mean(),
    }


def retentiveness(run: Run) -> float:
    if run.biased or (run.x.min() >= 0 and not run.symmetrized):
        return 0.0
    if run.symmetrized:
        return 0.5
    # With two features, every direction can be tried.
    angles = np.linspace(0, 2 * np.pi, 20001)
    distinct, counts = np.unique(run.x, axis=0, return_counts=True)
    z = distinct @ np.array([np.cos(angles), np.sin(angles)])
    return float(((counts @ np.maximum(z, 0) ** 2) / (counts @ z**2)).min())


def dropout(run: Run) -> Values:
    n, width = run.n, run.top.shape[1]
    psi = norm(run.weights[-1], axis=0) * np.sqrt((run.top**2).mean(0))
    alpha, penalty, beta = psi.sum(), (psi**2).sum(), retentiveness(run)
    inverse = np.linalg.pinv(run.x.T @ run.x / n, rcond=1e-10)
    whitened = sqrt(np.einsum("ij,jk,ik", run.x, inverse, run.x))
    values = {
        "dropout_penalty": penalty,
        "dropout_regularizer": run.dropout / (1 - run.dropout) * penalty,
        "dropout_alpha": alpha,
        "dropout_alpha_scaled": alpha / sqrt(n),
        "dropout_complexity": sqrt(width * penalty / n),
        "co_adaptation": alpha / sqrt(width * penalty),
        "data_norm": whitened,
        "retentiveness": beta,
    }
    if run.depth != 2:
        return values
    v, u = run.weights
    values["dropout_isotropic_penalty"] = (u**2 @ v**2).sum() / 2
    if run.c != 1:
        return values
    values["dropout_rademacher_lower"] = sqrt(width * penalty / 2) * whitened / (sqrt(2) * n)
    if beta == 0:
        return values
    values["dropout_rademacher"] = 2 * alpha * whitened / (n * sqrt(beta))
    unit = max(map(abs, run.ends)) if run.ends else max(1, abs(run.targets).max())
    loss = ((np.clip(run.f[:, 0] / unit, -1, 1) - run.targets / unit) ** 2).mean()
    q = alpha / unit * whitened / n
    one_sided, two_sided = (sqrt(log(k / DELTA) / (2 * n)) for k in (1, 2))
    if not run.classes:
        bound = (loss + 16 * q / sqrt(beta) + 12 * two_sided) * (2 if run.symmetrized else 1)
    elif run.symmetrized:
        bound = 2 * loss + 23 * q + 8 * one_sided
    else:
        bound = loss + 8 * q / sqrt(beta) + 4 * one_sided
    return values | {"dropout_bound": unit**2 * bound}


def published_bounds(run: Run, known: Values) -> Values:
    n, c, depth, gamma, x = run.n, run.c, run.depth, run.gamma, run.x
    pairs = list(zip(run.weights, run.moves, strict=True))
    peeling, spectral = 2 ** (depth - 1), known["spectral_product"]
    l21 = sum((group(m, 2, 1) / top(w)) ** (2 / 3) for w, m in pairs) ** 1.5
    moved = sqrt(sum(len(w) * (fro(m) / top(w)) ** 2 for w, m in pairs))
    tail = sqrt(log(4 * depth * max(map(len, run.weights))))
    radius = {p: group(x, p, np.inf) for p in (1.5, 2, np.inf)}
    capacities = {
        "l1_inf": (8 * c * peeling * known["l1_inf_product"] * radius[np.inf])
        * sqrt(log(2 * x.shape[1]) / n),
        "frobenius": 4 * sqrt(c) * peeling * known["frobenius_product"] * fro(x) / n,
        "l3_1_5": 4 * sqrt(2) * c * peeling * known["l3_1_5_product"] * radius[1.5] / n ** (1 / 3),
        "spectral_l21": 144
        * log(n)
        * log(2 * known["parameters"])
        * (fro(x) + 1)
        * spectral
        * l21
        / n,
        "spectral_frobenius": 4 * 42 * depth * tail * radius[2] * spectral * moved / sqrt(2 * n),
    }
    error = (run.margins <= gamma).mean()
    rest = error + 3 * sqrt(log(2 / DELTA) / (2 * n))
    values = {f"{name}_bound": term / gamma + rest for name, term in capacities.items()}
    vc = known["vc_dimension"]
    growth = 8 * c * vc * log(e * max(n / vc, 1)) + 8 * log(2 / DELTA)
    values["vc_bound"] = (run.margins <= 0).mean() + sqrt(growth / n)
    first, last = fro(run.moves[0]) * fro(x) + fro(run.init[0][0] @ x.T), fro(run.weights[-1])
    if depth == 2:
        main = 3 * sqrt(2) * (sqrt(2 * c) + 1) * (last + 1) * (first + sqrt(n)) / (gamma * n)
        cover = 5 * len(run.weights[0]) + log(max(1, gamma * sqrt(n)) / DELTA)
        values["two_layer_bound"] = error + main + 3 * sqrt(cover / n)
    if depth == 3:
        outer, middle = last * first / (gamma * n), fro(run.moves[1])
        values["three_layer_bound"] = 6 * sqrt(2) * middle * outer
        values["three_layer_bound_repaired"] = 4 * sqrt(c) * (fro(run.init[1][0]) + middle) * outer
    return values


def rademacher_bound(run: Run) -> float:
    ws, start, n = enlarged(run.layers), enlarged(run.init)[0], run.n
    a, p = above(fro(ws[0] - start)), above(prod(map(fro, ws[1:])) / run.gamma)
    kappa = 1 + sqrt(2 + 2 * log(2 ** (run.depth - 1) * (2 * len(ws[0]) + 1)))
    first = 2 ** (a / 8) * fro(run.inputs) + fro(start @ run.inputs.T)
    complexity = 2 * sqrt(run.c) * kappa / n * 2 ** (p / 8) * first
    confidence = 3 * sqrt((log(1 / DELTA) + pen(a) + pen(p)) / (2 * n))
    return ramp(run.margins, run.gamma) + 2 * complexity + confidence


def distance_bound(run: Run) -> float:
    ws, eta, n = enlarged(run.layers), 0.001, run.n
    s = np.array([top(w) for w in ws])
    d = np.array([fro(w - w0) for w, w0 in zip(ws, enlarged(run.init), strict=True)])
    r = np.sqrt([len(w) for w in ws]) + sqrt(2 * log(run.depth / eta))
    share = (d * r / s) ** (2 / 3)
    lengths = norm(run.inputs, axis=1)

    def at(k0: int) -> float:
        gamma = 2 ** (k0 / 8)
        room = share / share.sum() * log(1 + gamma / (2 * sqrt(2) * s.prod())) * s / r
        ks = [floor(8 * log2(tau)) for tau in room]
        divergence = (d**2 / (2 * 4 ** (np.array(ks) / 8))).sum()
        b = (divergence + log(2 * sqrt(n) / DELTA) + sum(map(pen, [k0, *ks]))) / n
        return kl_inverse((run.margins <= gamma * lengths).mean() + eta, b) / (1 - eta)

    return min(map(at, range(-120, 60)))


def split_mix(index: int) -> int:
    z = (index + 1) * 0x9E3779B97F4A7C15 % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        z = (z ^ z >> shift) * factor % 2**64
    return z


def whitened_path_bound(run: Run) -> float:
    aside = np.isin(np.arange(run.n), sorted(range(run.n), key=split_mix)[: run.n // 6])
    x, n = run.inputs[~aside], int((~aside).sum())
    v, u = enlarged(run.layers)
    low, high = run.ends or (run.y.min(), run.y.max())
    if run.biased and not run.classes:
        u[:, -1] -= (low + high) / 2
    bounds = []
    for ridge in 10.0 ** np.arange(-3, 4):
        a = run.inputs[aside].T @ run.inputs[aside] / aside.sum() + ridge * np.eye(x.shape[1])
        alpha = (norm(u, axis=0) * np.sqrt(np.diag(v @ a @ v.T))).sum()
        spread = sqrt((x.T * np.linalg.solve(a, x.T)).sum()) / n
        usual = run.gamma if run.classes else (high - low) / 2
        tuned = [(k, alpha / 2 ** (k / 8)) for k in range(-40, 120) if run.classes]
        for k, gamma in [(above(alpha / usual), usual), *tuned]:
            radius, confidence = 2 ** (k / 8), sqrt((log(7 / DELTA) + pen(k)) / (2 * n))
            if run.classes:
                factor = 2 * sqrt(2) if run.c == 1 else 4 * sqrt(2 * run.c)
                bound = ramp(run.margins[~aside], gamma) + factor * radius * spread + 3 * confidence
            else:
                sample = ((np.clip(run.f[:, 0], low, high) - run.y)[~aside] ** 2).mean()
                bound = sample + gamma**2 * (8 * sqrt(2) * radius * spread + 12 * confidence)
            if bound < 1 or gamma == usual:
                bounds.append(bound)
    return float(min(bounds))


def measures(run: Run) -> Values:
    """Every closed-form measure that applies to `run`."""
    values = norms(run) | dropout(run)
    certified = {"whitened_path_bound": whitened_path_bound(run)} if run.depth == 2 else {}
    if run.classes:
        values |= outputs(run) | published_bounds(run, values)
        certified["rademacher_bound"] = rademacher_bound(run)
        certified["distance_bound"] = distance_bound(run)
    return values | {name: bound * (1 + run.symmetrized) for name, bound in certified.items()}
