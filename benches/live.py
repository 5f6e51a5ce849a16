"""The Hessian's top eigenvalue and trace of live modules, against the tools made for that.

Every time is that of the calls alone, on one thread. gengap's includes its pass for the scores. The
eigenvalue's solvers stop at a relative residual of 0.5%, except where a row says otherwise. The
trace's estimators stop at a standard error of 5%, after at least five probes.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import gengap
import numpy as np
import torch
import transformers
from harness import Figure, Peer
from images import examples
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn
from torch.nn import functional as F

COUNT, RESIDUAL, TRACE_ERROR = 2000, 0.005, 0.05


class Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x).logits


def trained(kind: str, x: Tensor, y: Tensor) -> nn.Module:
    library: Any = transformers
    torch.manual_seed(0)
    shared = {"num_channels": 1, "num_labels": 10, "attn_implementation": "eager"}
    if kind == "ResNet":
        sizes = {"embedding_size": 16, "hidden_sizes": [16, 32], "depths": [1, 1]}
        config = library.ResNetConfig(layer_type="basic", **sizes, **shared)
    else:
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
        config = library.ViTConfig(
            image_size=28, patch_size=7, num_attention_heads=2, **sizes, **shared
        )
    net = Logits(library.AutoModelForImageClassification.from_config(config))
    optimizer = torch.optim.Adam(net.parameters(), 0.003)
    for picks in torch.randint(len(x), (300, 64)):
        optimizer.zero_grad()
        torch.autograd.backward(F.cross_entropy(net(x[picks]), y[picks]))
        optimizer.step()
    optimizer.zero_grad()
    return net.eval()


def by_arpack(size: int, times: Callable[[Tensor], Tensor], tolerance: float) -> float:
    def product(vector: Any) -> Any:
        return times(torch.tensor(vector.ravel()).float()).double().numpy()

    operator = LinearOperator((size, size), product, dtype=np.float64)
    return float(eigsh(operator, 1, which="LA", tol=tolerance, rng=0)[0][0])


def until_sure(draw: Callable[[], float]) -> float:
    draws = [draw() for _ in range(5)]
    while statistics.stdev(draws) > TRACE_ERROR * abs(statistics.mean(draws)) * len(draws) ** 0.5:
        draws.append(draw())
    return statistics.mean(draws)


class Contest:
    def __init__(self, net: nn.Module, x: Tensor, y: Tensor) -> None:
        self.net, self.x, self.y, self.weights = net, x, y, list(net.parameters())
        self.size = sum(it.numel() for it in self.weights)

    def gengap(self, measure: str, tolerance: float, seed: int) -> float:
        options: dict[str, Any] = {"engine": "torch", "threads": 1, "quiet": True, "seed": seed}
        record = gengap.measure(
            self.net, (self.x, self.y), only=[measure], tolerance=tolerance, **options
        )
        return float(record.measures[measure].value or 0)

    def autograd(self) -> Callable[[Tensor], Tensor]:
        """Products from one graph, which is kept."""
        loss = F.cross_entropy(self.net(self.x), self.y)
        slopes = torch.autograd.grad(loss, self.weights, create_graph=True)
        slope = torch.cat([it.flatten() for it in slopes])

        def times(vector: Tensor) -> Tensor:
            parts = torch.autograd.grad(slope, self.weights, vector, retain_graph=True)
            return torch.cat([it.flatten() for it in parts])

        return times

    def pyhessian(self) -> Any:
        from pyhessian import hessian

        # It differentiates whatever gradients the weights hold.
        self.net.zero_grad()
        return hessian(self.net, F.cross_entropy, data=(self.x, self.y), cuda=False)

    def pyhessian_to_the_residual(self) -> float:
        from pyhessian import utils

        def watched(gradients: Any, weights: Any, vector: Any) -> Any:
            product = utils.hessian_vector_product(gradients, weights, vector)
            v, hv = (torch.cat([it.flatten() for it in parts]) for parts in (vector, product))
            value = float(v @ hv / (v @ v))
            if (hv - value * v).norm() <= RESIDUAL * abs(value):
                raise StopIteration(value)
            return product

        operator = self.pyhessian()
        try:
            with patch.object(sys.modules["pyhessian.hessian"], "hessian_vector_product", watched):
                return float(operator.eigenvalues(tol=0)[0][0])
        except StopIteration as stop:
            return float(stop.value)

    def curvlinops(self) -> Callable[[Tensor], Tensor]:
        # One of its dependencies needs this decorator, which PyTorch has dropped, for other work.
        vars(torch.jit).setdefault("script", lambda function: function)
        from curvlinops import HessianLinearOperator

        loss, data = nn.CrossEntropyLoss(), [(self.x, self.y)]
        operator = HessianLinearOperator(
            self.net, loss, self.weights, data, check_deterministic=False
        )
        return lambda vector: operator @ vector

    def eigenthings(self) -> Any:
        from hessian_eigenthings import HessianOperator, supervised_loss

        return HessianOperator(self.net, [(self.x, self.y)], supervised_loss(F.cross_entropy))

    def tops(self) -> dict[str, Callable[[], float]]:
        from hessian_eigenthings import lanczos

        def eigenthings() -> float:
            found = lanczos(self.eigenthings(), k=1, max_iter=10, tol=RESIDUAL, which="LA")
            return float(found.eigenvalues[0])

        return {
            "ARPACK on plain autograd": lambda: by_arpack(
                self.size, lambda it: self.autograd()(it), RESIDUAL
            ),
            "ARPACK on a kept graph": lambda: by_arpack(self.size, self.autograd(), RESIDUAL),
            "PyHessian": self.pyhessian_to_the_residual,
            "PyHessian by its own test": lambda: self.pyhessian().eigenvalues()[0][0],
            "curvlinops with ARPACK": lambda: by_arpack(self.size, self.curvlinops(), RESIDUAL),
            "hessian-eigenthings, 10 steps": eigenthings,
        }

    def traces(self) -> dict[str, Callable[[], float]]:
        def probed(times: Callable[[Tensor], Tensor]) -> float:
            signs = (2.0 * torch.randint(2, [self.size]) - 1 for _ in iter(int, 1))
            return until_sure(lambda: float((it := next(signs)) @ times(it)))

        def pyhessian() -> float:
            operator = self.pyhessian()
            return until_sure(lambda: operator.trace(1)[0])

        return {
            "PyHessian": pyhessian,
            "curvlinops": lambda: probed(self.curvlinops()),
            "hessian-eigenthings": lambda: probed(self.eigenthings().matvec),
        }


def timed(rounds: int, find: Callable[[int], float]) -> tuple[float, list[float]]:
    """The mean seconds over random starts, and each one's value."""
    started, values = time.perf_counter(), []
    for seed in range(rounds):
        torch.manual_seed(seed)
        values.append(find(seed))
    return (time.perf_counter() - started) / rounds, values


def figures(rounds: int) -> Iterator[Figure]:
    warnings.filterwarnings("ignore", "Using backward")
    torch.set_num_threads(1)
    pixels, labels = (torch.tensor(part[:COUNT]) for part in examples("fashion-mnist"))
    x, y = pixels.view(-1, 1, 28, 28) / 255, labels.long()
    for kind in ("ResNet", "ViT"):
        contest = Contest(trained(kind, x, y), x, y)
        # The first calls import what is loaded late.
        contest.curvlinops(), contest.eigenthings(), contest.pyhessian()
        contest.gengap("hessian_trace", 0.5, 0)
        races = [("top eigenvalue", "hessian_top", RESIDUAL, contest.tops())]
        # The peers take minutes over a trace, so one network has to do.
        if kind == "ResNet":
            races.append(("trace", "hessian_trace", TRACE_ERROR, contest.traces()))
        for work, measure, tolerance, peers in races:
            seconds, ours = timed(rounds, partial(contest.gengap, measure, tolerance))
            for name, find in peers.items():
                taken, theirs = timed(rounds, partial(lambda find, _: find(), find))
                peer = Peer(f"{name}, {statistics.mean(theirs):.4g}", taken)
                yield Figure(
                    f"{work}, {kind}", seconds, 1, peer, remark=f"{statistics.mean(ours):.4g}"
                )
