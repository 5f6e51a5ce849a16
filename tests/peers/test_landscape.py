"""The costly measures of an imported residual network, against PyTorch."""

import numpy as np
import pytest
import torch
from models import gengap
from torch import nn
from torch.nn import functional as F

MEASURES = "hessian_top,hessian_trace,flatness,flatness_magnitude,sharpness,sharpness_magnitude"


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 3, 3), nn.Conv2d(3, 3, 3, padding=1)
        self.head = nn.Linear(27, 4)

    def forward(self, x):
        x = self.first(x).relu()
        return self.head(F.max_pool2d(x + self.second(x).tanh(), 2).flatten(1))


class Case:
    def __init__(self, folder, seed=0, measures=MEASURES):
        torch.manual_seed(seed)
        self.y = torch.arange(400) % 4
        x = torch.randn(400, 1, 8, 8) + 0.5 * torch.randn(4, 1, 8, 8)[self.y]
        # In single precision, each processor's rounding would train a different network.
        self.x, self.net = x.double(), Residual().double()
        optimizer = torch.optim.Adam(self.net.parameters(), 0.02)
        for _ in range(40):
            optimizer.zero_grad()
            F.cross_entropy(self.net(self.x), self.y).backward()
            optimizer.step()
        torch.onnx.export(self.net.float().eval(), (x[:1],), folder / "model.onnx", dynamo=False)
        self.weights = nn.utils.parameters_to_vector(self.net.double().parameters()).detach()
        np.savez(folder / "data.npz", x=x, y=self.y)
        line = f"measure model.onnx --data data.npz --only {measures}"
        self.found = gengap(folder, line)["measures"]

    def outputs(self, weights):
        named = dict(self.net.named_parameters())
        parts = zip(named, weights.split([p.numel() for p in named.values()]), strict=True)
        shaped = {name: part.view_as(named[name]) for name, part in parts}
        return torch.func.functional_call(self.net, shaped, self.x)

    def loss(self, weights):
        return F.cross_entropy(self.outputs(weights), self.y)

    def rise(self, weights):
        wrong = [(self.outputs(w).argmax(1) != self.y).sum() for w in (weights, self.weights)]
        return (wrong[0] - wrong[1]).item() / len(self.y)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine, PyTorch's threads wait for each other far longer than they work here."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("landscape"))


def test_error_bars_cover_the_exact_hessian(case):
    hessian = torch.autograd.functional.hessian(case.loss, case.weights)
    top, trace = case.found["hessian_top"], case.found["hessian_trace"]
    exact = torch.linalg.eigvalsh(hessian)[-1].item()
    assert abs(top["value"] - exact) <= top["details"]["residual"] <= 1e-3 * exact
    exact = hessian.trace().item()
    assert abs(trace["value"] - exact) <= 3.5 * trace["standard_error"] <= 0.05 * exact


@pytest.mark.parametrize("name", ["flatness", "flatness_magnitude"])
def test_noise_of_that_size_raises_the_error_by_a_tenth(case, name):
    sigma = case.found[name]["details"]["sigma"]
    spread = sigma if name == "flatness" else ((sigma * case.weights) ** 2 + 1e-6).sqrt()
    torch.manual_seed(0)
    draws = torch.randn(400, len(case.weights))
    rise = np.mean([case.rise(case.weights + spread * draw) for draw in draws])
    assert rise == pytest.approx(0.1, abs=0.015)


# On these networks, an ascent on the count of errors alone ends at a poor local maximum.
@pytest.fixture(scope="module", params=[0, 2, 5, 14])
def rugged(request, tmp_path_factory):
    return Case(tmp_path_factory.mktemp("rugged"), request.param, "sharpness,sharpness_magnitude")


@pytest.mark.parametrize("name", ["sharpness", "sharpness_magnitude"])
def test_plain_projected_ascent_finds_no_much_smaller_worst_case(rugged, name):
    case = rugged

    def worst_rise(alpha):
        reach = alpha if name == "sharpness" else alpha * (case.weights.abs() + 1e-3)
        weights = case.weights
        for _ in range(20):
            weights = weights + 0.25 * reach * torch.func.grad(case.loss)(weights).sign()
            weights = weights.clamp(case.weights - reach, case.weights + reach)
        return case.rise(weights)

    alpha = case.found[name]["details"]["alpha"]
    assert worst_rise(0.97 * alpha) < 0.1 < worst_rise(1.5 * alpha)
