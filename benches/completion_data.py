"""The ratings that the completion benchmark runs on, as files that every contestant can read."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from harness import gengap
from numpy.typing import ArrayLike, NDArray

ML_10M = (69_878, 10_677)
COLUMNS = ["user", "item", "rating"]


def read(file: Path) -> pd.DataFrame:
    return pd.read_csv(file, sep=" ", names=COLUMNS)


def write(ratings: pd.DataFrame, file: Path) -> None:
    partial = file.with_suffix(".partial")
    ratings.to_csv(partial, sep=" ", header=False, index=False)
    partial.rename(file)


@dataclass(frozen=True)
class Split:
    """Every tenth line is held out. Ids count from 0, as LIBMF needs."""

    name: str
    train: Path
    test: Path

    @cached_property
    def truth(self) -> NDArray[np.float64]:
        return np.asarray(read(self.test)["rating"], dtype=np.float64)

    def rmse(self, predictions: ArrayLike) -> float:
        clipped = np.clip(np.asarray(predictions, np.float64), self.truth.min(), self.truth.max())
        return float(np.sqrt(np.mean((clipped - self.truth) ** 2)))


def split(name: str, work: Path) -> Split:
    """`name` is a MovieLens set, or `synthetic-N` for N ratings of MovieLens 10M's shape."""
    files = Split(name, work / f"{name}.train", work / f"{name}.test")
    if not files.test.exists():
        kind, _, count = name.partition("-")
        ratings = synthetic(int(count), ML_10M) if kind == "synthetic" else movielens(name)
        held = np.arange(len(ratings)) % 10 == 9
        write(ratings[~held], files.train)
        write(ratings[held], files.test)
    return files


def movielens(name: str) -> pd.DataFrame:
    lines = Path(gengap("fetch", name, "--json").json()["path"]).read_text().splitlines()
    rows = [line.replace("::", " ").replace(",", " ").split()[:3] for line in lines]
    ratings = pd.DataFrame([row for row in rows if row[0].isdigit()], columns=COLUMNS)
    for role in COLUMNS[:2]:
        ratings[role] = pd.factorize(ratings[role])[0]
    return ratings


def synthetic(count: int, shape: tuple[int, int]) -> pd.DataFrame:
    """Half stars from biases, 20 tastes of falling strength, and noise. As in MovieLens, activity
    and popularity are heavy-tailed, no pair repeats, and the lines are sorted by user."""
    if count > shape[0] * shape[1] // 10:
        sys.exit(f"{count} ratings are too many for a sparse matrix of shape {shape}")
    random = np.random.default_rng(0)
    weights = [random.lognormal(0, tail, size) for size, tail in zip(shape, (1, 1.6), strict=True)]
    cells = np.empty(0, np.int64)
    while len(cells) < count:
        user, item = (random.choice(len(w), count * 3 // 4, p=w / w.sum()) for w in weights)
        cells = np.union1d(cells, user * shape[1] + item)
    user, item = np.divmod(np.sort(random.choice(cells, count, replace=False)), shape[1])
    stars = 3.5 + random.normal(0, 0.75, count)
    stars += random.normal(0, 0.35, shape[0])[user] + random.normal(0, 0.4, shape[1])[item]
    for taste in range(1, 21):
        left, right = (random.normal(size=size) for size in shape)
        stars += 0.3 * taste**-0.6 * left[user] * right[item]
    rating = np.clip(np.round(2 * stars) / 2, 0.5, 5)
    return pd.DataFrame({"user": user, "item": item, "rating": rating})


def scattered(count: int, side: int) -> pd.DataFrame:
    """`count` ratings that use each of `side` users and `side` items equally often."""
    random = np.random.default_rng(0)
    user, item = (random.permutation(count) % side for _ in range(2))
    return pd.DataFrame({"user": user, "item": item, "rating": random.integers(1, 6, count)})
