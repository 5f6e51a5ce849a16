"""Plants each fault in real data, and counts how often its finding is raised.

`python tools/findings.py SEEDS [MNIST_FOLDER]` prints the table in docs/findings.md. The data are
scikit-learn's copies of the UCI digits and the Wisconsin breast cancer table, and MNIST if given.
"""

import gzip
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gengap
import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

Array = np.ndarray[Any, Any]
Pair = tuple[Array, Array]
Plant = Callable[[Pair, Pair, np.random.Generator], dict[str, Any]]
HEALTHY = {"arch": "mlp:64", "epochs": 30, "lr": 0.02, "dropout": 0.2, "batch_size": 32}
TO_THE_END = {"arch": "mlp:256", "epochs": 300, "stop_loss": 0.01, "dropout": 0}


def sets(mnist: str | None = None) -> dict[str, Pair]:
    (pixels, digits), (cells, tumours) = (
        it(return_X_y=True) for it in (load_digits, load_breast_cancer)
    )
    found = {
        "digits": (pixels / 16, digits),
        "cancer": ((cells - cells.mean(0)) / cells.std(0), tumours),
    }
    if mnist:
        files = (Path(mnist, f"train-{it}-ubyte.gz") for it in ("images-idx3", "labels-idx1"))
        x, y = (np.frombuffer(gzip.decompress(it.read_bytes()), np.uint8) for it in files)
        found["mnist"] = (x[16:].reshape(-1, 784) / np.float32(255), y[8:].astype(int))
    return found


def rows(pair: Pair, chosen: Any) -> Pair:
    return pair[0][chosen], pair[1][chosen]


def flipped(pair: Pair, share: float, random: np.random.Generator) -> Pair:
    x, y = pair
    others = (y + random.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
    return x, np.where(random.random(len(y)) < share, others, y)


def few_and_noisy(train: Pair, test: Pair, random: np.random.Generator) -> dict[str, Any]:
    """Sixty examples, with many inputs that say nothing."""
    wide = [
        (np.c_[x, random.normal(0, 1.5, (len(x), 200))], y)
        for x, y in (rows(train, slice(60)), test)
    ]
    return {"data": wide[0], "test": wide[1], **TO_THE_END}


def noisy(train: Pair, test: Pair, random: np.random.Generator) -> dict[str, Any]:
    return {"data": flipped(train, 0.2, random)}


def copied(train: Pair, test: Pair, random: np.random.Generator) -> dict[str, Any]:
    extra = rows(train, slice(len(test[1]) // 10))
    return {"test": tuple(np.concatenate(it) for it in zip(test, extra, strict=True))}


def label_among_inputs(train: Pair, test: Pair, random: np.random.Generator) -> dict[str, Any]:
    told = [(np.c_[x, y / y.max() + random.normal(0, 0.01, len(y))], y) for x, y in (train, test)]
    return {"data": told[0], "test": told[1]}


def rare_class(train: Pair, test: Pair, random: np.random.Generator) -> dict[str, Any]:
    kept = [rows(it, (it[1] != 0) | (random.random(len(it[1])) < 0.1)) for it in (train, test)]
    return {"data": kept[0], "test": kept[1]}


PLANTS: dict[str, tuple[str, Plant]] = {
    "60 examples with 200 more inputs of noise": ("overfitting", few_and_noisy),
    "two epochs at a hundredth of the rate": ("underfitting", lambda *_: {"epochs": 2, "lr": 2e-4}),
    "shuffled labels": (
        "no_better_than_baseline",
        lambda a, b, random: {
            "data": (a[0], random.permutation(a[1])),
            "test": (b[0], random.permutation(b[1])),
        },
    ),
    "a tenth of the test examples copied": ("leakage", copied),
    "the label among the inputs": ("leakage", label_among_inputs),
    "test inputs with noise of half their deviation added, and as much offset": (
        "shift",
        lambda a, b, random: {
            "test": (b[0] + b[0].std() / 2 * random.normal(1, 1, b[0].shape), b[1])
        },
    ),
    "nine tenths of one class removed": ("imbalance", rare_class),
    "60 test examples": ("small_test_set", lambda a, b, _: {"test": rows(b, slice(60))}),
    "a fifth of the training labels changed": (
        "mislabelled",
        noisy,
    ),
    "the same, and trained to fit them": (
        "memorization",
        lambda a, b, random: {"data": flipped(rows(a, slice(2000)), 0.2, random), **TO_THE_END},
    ),
    "a fifth changed, which makes it too modest on clean labels": ("miscalibration", noisy),
}


def raised(pair: Pair, seed: int, plant: Plant | None = None) -> set[str]:
    """The findings of one run on a random split."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(pair[1]))[:10_000]
    train, test = (rows(pair, it) for it in np.split(order, [int(0.65 * len(order))]))
    options: dict[str, Any] = {"data": train, "test": test, **HEALTHY}
    options |= plant(train, test, random) if plant else {}
    run = gengap.train(**options, seed=seed, only=["parameters"], quiet=True, threads=1)
    return {it.kind for it in run.findings}


def main(seeds: int, mnist: str | None = None) -> None:
    data = sets(mnist)
    alarms = Counter(
        it for pair in data.values() for seed in range(4 * seeds) for it in raised(pair, seed)
    )
    print(f"| finding | planted | {' | '.join(data)} | of {4 * seeds * len(data)} healthy runs |")
    print("| --- " * (len(data) + 3) + "|")
    for name, (kind, plant) in PLANTS.items():
        counts = [
            sum(kind in raised(it, seed, plant) for seed in range(seeds)) for it in data.values()
        ]
        print(
            f"| `{kind}` | {name} | {' | '.join(map(str, counts))} | {alarms[kind]} |", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:3])
