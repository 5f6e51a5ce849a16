"""The recommenders that gengap is set against: Surprise, myFM and LIBMF."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from completion_data import Split, read
from harness import run

LIBMF_CRATE = 'libmf = "=0.4.0"'


@dataclass(frozen=True)
class Outcome:
    rmse: float
    seconds: float
    peak_bytes: int | None = None


def surprise(data: Split) -> Outcome:
    """SVD at the best settings known for these sets. Starting and importing are not timed."""
    from surprise import SVD, Dataset, Reader

    scale = (data.truth.min(), data.truth.max())
    ridge = 0.1 if len(data.truth) < 50_000 else 0.05
    model = SVD(100, 60, init_std_dev=0.02, lr_all=0.01, reg_all=ridge, random_state=0)
    started = time.perf_counter()
    reader = Reader(sep=" ", rating_scale=scale)
    model.fit(Dataset.load_from_file(str(data.train), reader).build_full_trainset())
    pairs = (line.split()[:2] for line in data.test.read_text().splitlines())
    predictions = [model.predict(user, item).est for user, item in pairs]
    elapsed = time.perf_counter() - started
    return Outcome(data.rmse(predictions), elapsed)


def myfm(data: Split) -> float:
    """The RMSE of Bayesian factorization on ids alone: the mean of 195 Gibbs draws at rank 16."""
    os.environ["TQDM_DISABLE"] = "1"
    from myfm import MyFMRegressor
    from sklearn.preprocessing import OneHotEncoder

    train, test = read(data.train), read(data.test)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train[["user", "item"]])
    model = MyFMRegressor(rank=16, random_seed=0).fit(
        encoder.transform(train[["user", "item"]]),
        train["rating"].to_numpy(dtype=np.float64),
        n_iter=200,
        n_kept_samples=195,
        group_shapes=[len(ids) for ids in encoder.categories_],
        callback=lambda *_: (False, None),
    )
    return data.rmse(model.predict(encoder.transform(test[["user", "item"]])))


class Libmf:
    """LIBMF with its AVX kernels, built from the source that the `libmf` crate carries.

    A setting is its rank, ridge, rate and passes."""

    def __init__(self, work: Path) -> None:
        self.driver = work / "libmf_driver"
        if self.driver.exists():
            return
        manifest = work / "Cargo.toml"
        manifest.write_text(
            '[workspace]\n[package]\nname = "peer"\nedition = "2021"\n[lib]\npath = "none.rs"\n'
            f"[dependencies]\n{LIBMF_CRATE}\n"
        )
        listing = run(["cargo", "metadata", "--format-version=1", "--manifest-path", manifest])
        crate = next(p for p in json.loads(listing.output)["packages"] if p["name"] == "libmf")
        source = Path(crate["manifest_path"]).parent / "vendor" / "libmf"
        files = [source / "mf.cpp", Path(__file__).with_name("libmf_driver.cpp")]
        flags = ["-O3", "-std=c++11", "-pthread", "-march=native", "-DUSEAVX", "-mavx", "-mfma"]
        subprocess.run(["c++", *flags, f"-I{source}", *files, "-o", self.driver], check=True)

    def predict(self, data: Split, setting: Sequence[float]) -> Outcome:
        done = run([self.driver, "predict", data.train, data.test, *setting])
        return Outcome(
            data.rmse(np.array(done.output.split(), np.float64)), done.seconds, done.peak_bytes
        )

    def tune(self, data: Split) -> tuple[float, list[float]]:
        """Its best test RMSE over a grid, and its cheapest setting that comes within 0.001."""
        is_large = len(data.truth) > 500_000
        grid = [
            (rank, ridge, rate, 40 if is_large else 100)
            for rank in ([16, 32] if is_large else [8, 16, 32, 64, 128])
            for ridge in ([0.03, 0.05, 0.08] if is_large else [0.03, 0.05, 0.08, 0.1, 0.12, 0.15])
            for rate in ([0.1] if is_large else [0.05, 0.1])
        ]
        traced = run([self.driver, "trace", data.train, data.test, *chain(*grid)]).output
        points = [
            (float(line.split()[2]), [rank, ridge, rate, passes])
            for (rank, ridge, rate, _), trace in zip(grid, traced.split("iter")[1:], strict=True)
            for passes, line in enumerate(trace.strip().splitlines()[1:], 1)
        ]
        least, best = min(points)
        near = [setting for rmse, setting in points if rmse <= least + 0.001]
        cheapest = min(near, key=lambda setting: (setting[0] + 16) * setting[3])
        return self.predict(data, best).rmse, cheapest
