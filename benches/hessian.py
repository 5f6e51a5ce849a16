"""The Hessian's top eigenvalue and trace on 784-256-256-10, against PyHessian.

gengap's time is that of the whole command. PyHessian's is that of its calls alone, with the data in
memory as one batch, which lets it reuse one graph. Its own stopping test bounds no error, so its
power iteration is timed twice: until it passes gengap's test, a residual of 0.1%, and until an
oracle that knows the true value sees it within 0.1%.
"""

import json
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
import torch
from harness import Figure, Peer
from images import examples
from safetensors.torch import load_file
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn
from torch.nn import functional as F

ERROR_BAR = 1e-3
PROBES = 100  # PyHessian's default limit


def prepare(count: int, folder: Path) -> None:
    x, y = (part[:count] for part in examples("fashion-mnist"))
    x = x.reshape(count, -1)
    np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=x[:10], y_test=y[:10])
    training = ["--arch", "mlp:256,256", "--epochs", 10, "--out", folder / "run", "--quiet"]
    harness.gengap("train", "--data", folder / "data.npz", *training)


def load(folder: Path) -> tuple[nn.Sequential, Tensor, Tensor]:
    net = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    net.load_state_dict(load_file(folder / "run" / "model.safetensors"))
    data = np.load(folder / "data.npz")
    return net, torch.tensor(data["x_train"]) / 255, torch.tensor(data["y_train"]).long()


def true_top(net: nn.Sequential, x: Tensor, y: Tensor) -> float:
    """By ARPACK, on PyTorch's products."""
    weights = list(net.parameters())
    gradients = torch.autograd.grad(F.cross_entropy(net(x), y), weights, create_graph=True)
    gradient = torch.cat([part.flatten() for part in gradients])

    def times(vector: Any) -> Any:
        along = torch.tensor(vector.ravel()).float()
        parts = torch.autograd.grad(gradient, weights, along, retain_graph=True)
        return torch.cat([part.flatten() for part in parts]).double().numpy()

    hessian = LinearOperator((len(gradient),) * 2, times, dtype=np.float64)
    return float(eigsh(hessian, k=1, which="LA", tol=1e-4, rng=0)[0][0])


def true_trace(net: nn.Sequential, x: Tensor) -> float:
    """Exactly: under ReLU, the Hessian's diagonal is that of the Fisher information."""
    values = [x]
    for layer in net:
        values.append(layer(values[-1]))
    logs, trace = values[-1].log_softmax(1), 0.0
    for label in range(10):
        slopes = torch.autograd.grad(logs[:, label].sum(), values[1::2], retain_graph=True)
        for inputs, slope in zip(values[::2], slopes, strict=True):
            lengths = (inputs.square().sum(1) + 1) * slope.square().sum(1)
            trace += (logs[:, label].exp() * lengths).double().mean().item()
    return trace


def peer_top(folder: Path, seed: int, truth: float) -> list[list[float]]:
    """The seconds, relative error and relative residual after each of PyHessian's products."""
    from pyhessian import hessian, utils

    net, x, y = load(folder)
    torch.manual_seed(seed)
    course: list[list[float]] = []
    started = time.perf_counter()

    def watched(gradients: Any, weights: Any, vector: Any) -> Any:
        nonlocal started
        product = utils.hessian_vector_product(gradients, weights, vector)
        paused = time.perf_counter()
        v, hv = (torch.cat([part.flatten() for part in parts]) for parts in (vector, product))
        value = (v.double() @ hv.double() / v.double().square().sum()).item()
        residual = (hv - value * v).square().sum().sqrt().item()
        course.append([paused - started, abs(value / truth - 1), residual / abs(value)])
        started += time.perf_counter() - paused
        if max(course[-1][1:]) <= ERROR_BAR:
            raise StopIteration
        return product

    vars(sys.modules["pyhessian.hessian"])["hessian_vector_product"] = watched
    try:
        hessian(net, F.cross_entropy, data=(x, y), cuda=False).eigenvalues(maxIter=500, tol=0)
    except StopIteration:
        return course
    sys.exit("PyHessian did not reach the true value")


def peer_trace(folder: Path) -> list[float]:
    """The seconds and the estimate."""
    from pyhessian import hessian

    net, x, y = load(folder)
    torch.manual_seed(0)
    started = time.perf_counter()
    draws = hessian(net, F.cross_entropy, data=(x, y), cuda=False).trace(PROBES, tol=-np.inf)
    seconds = time.perf_counter() - started
    return [seconds, statistics.mean(draws)]


def compare(folder: Path, count: int, seeds: int) -> Iterator[Figure]:
    def ours(measure: str, seed: int = 0) -> tuple[harness.Finished, float]:
        options = ["--only", measure, "--seed", seed, "--threads", 1, "--json"]
        command = ["measure", folder / "run", "--data", folder / "data.npz", *options]
        done = min((harness.gengap(*command) for _ in range(2)), key=lambda done: done.seconds)
        return done, done.json()["measures"][measure]["value"]

    def figure(
        work: str, done: harness.Finished, seconds: float, error: float, peer: Peer
    ) -> Figure:
        work = f"{work}, {count:,} examples"
        return Figure(work, seconds, 1, peer, "", done.peak_bytes, f"error {abs(error):.0e}")

    net, x, y = load(folder)
    top, trace = true_top(net, x, y), true_trace(net, x)
    runs = []
    for seed in range(seeds):
        done, found = ours("hessian_top", seed)
        course = peer_top(folder, seed, top)
        early = next(point for point in course if point[1] <= ERROR_BAR)
        runs.append([done.seconds, abs(found / top - 1), course[-1][0], early[0]])
    seconds, error, tested, told = np.mean(runs, axis=0)
    peer = Peer(f"PyHessian ({told:.2g} s with the oracle)", tested)
    yield figure("top eigenvalue", done, seconds, error, peer)

    done, found = ours("hessian_trace")
    theirs = harness.run([sys.executable, __file__, folder])
    seconds, estimate = theirs.json()
    peer = Peer(f"PyHessian, error {abs(estimate / trace - 1):.0e}", seconds, theirs.peak_bytes)
    yield figure("trace", done, done.seconds, found / trace - 1, peer)


def settle() -> None:
    warnings.filterwarnings("ignore", "Using backward")
    torch.set_num_threads(1)


def figures(rounds: int) -> Iterator[Figure]:
    """A round is a random start, and the top eigenvalue's times are means over them."""
    settle()
    for count in (10_000, 2_000):
        with tempfile.TemporaryDirectory() as folder:
            prepare(count, Path(folder))
            yield from compare(Path(folder), count, rounds)


# PyHessian's trace runs in a process of its own, which shows its memory.
if __name__ == "__main__":
    settle()
    print(json.dumps(peer_trace(Path(sys.argv[1]))))
