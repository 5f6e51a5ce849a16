"""A module's measures do not depend on who runs it, however its layers are written."""

import copy
import random
from collections import OrderedDict

import gengap
import pytest
import torch
from torch import nn
from torch.nn import functional as F


class Written(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, it in parts.items():
            setattr(self, name, nn.Parameter(it) if torch.is_tensor(it) else it)

    def forward(self, x):
        return self.function(self, x)


def written(function, is_turned=False):
    def layer(inputs, outputs):
        weight = torch.randn((inputs, outputs) if is_turned else (outputs, inputs)) / 3
        return Written(function, weight=weight, bias=torch.randn(outputs))

    return layer


LAYERS = [
    nn.Linear,
    written(lambda it, x: F.linear(x, it.weight / 2, 2 * it.bias)),
    written(lambda it, x: x @ it.weight + it.bias, is_turned=True),
    written(lambda it, x: torch.addmm(it.bias, x, it.weight.T, alpha=0.5)),
    written(lambda it, x: torch.addmm(it.bias, x, 0.3 * it.weight), is_turned=True),
    lambda *sizes: nn.Linear(*sizes, bias=False),
    lambda i, o: nn.Sequential(nn.Unflatten(1, (i, 1, 1)), nn.Conv2d(i, o, 1), nn.Flatten()),
]
STEPS = [
    nn.Identity,
    nn.BatchNorm1d,
    lambda _: Written(lambda _, x: 1 - 2 * x),
    lambda _: Written(lambda it, x: x * it.heat.exp(), heat=torch.tensor(0.5)),
    lambda w: Written(lambda it, x: x * it.gain, gain=torch.rand(1, w) + 0.5),
    lambda w: Written(lambda it, x: it.b.addcmul(x, it.g), g=torch.rand(w) + 1, b=torch.rand(w)),
    lambda w: Written(
        lambda it, x: x + 0.3 * it.branch(it.norm(x).relu()),
        norm=nn.BatchNorm1d(w),
        branch=nn.Linear(w, w),
    ),
]


@pytest.mark.parametrize("seed", range(21))
def test_both_engines_agree(seed):
    torch.manual_seed(seed)
    pick = random.Random(seed).choice
    model = nn.Sequential(
        *(pick(STEPS)(5), LAYERS[seed % 7](5, 6), pick(STEPS)(6), nn.ReLU()),
        *(pick(STEPS)(6), pick(LAYERS)(6, 3), STEPS[seed // 3](3)),
    )
    x, start = torch.randn(100, 5), copy.deepcopy(model.state_dict())
    y, optimizer = x[:, :3].argmax(1), torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    native, other = (
        gengap.measure(model, (x, y), init=start, engine=it, quiet=True).to_dict()["measures"]
        for it in ("native", "torch")
    )
    shared = [name for name in native if all("value" in it[name] for it in (native, other))]
    assert {"frobenius_product", "distance", "spectral_complexity_init"} <= set(shared)
    for name in shared:
        assert other[name]["value"] == pytest.approx(native[name]["value"], 2e-3, 1e-5), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_frozen_batch_norm_counts_once(dtype):
    def frozen(it, x):
        return x * (it.running_var + it.eps).rsqrt()

    norm = Written(frozen, eps=0.0)
    norm.register_buffer("running_var", torch.full((6,), 4.0))
    first, last = nn.Linear(5, 6), nn.Linear(6, 3)
    model = nn.Sequential(Written(lambda _, x: x.float()), first, norm, nn.ReLU(), last)
    data = torch.randint(99, (60, 5)).to(dtype), torch.arange(60) % 3
    found = gengap.measure(model, data, engine="torch").measures["frobenius_product"].value
    assert found == pytest.approx((first.weight.norm() * last.weight.norm()).item() / 2, 1e-5)


@pytest.mark.parametrize("name", ["swa", "criterion"])
def test_a_layer_that_runs_counts_whatever_its_name(name):
    block = nn.Sequential(nn.Linear(5, 5), nn.ReLU(), nn.Linear(5, 5))
    parts = OrderedDict([("first", nn.Linear(5, 5)), (name, block), ("last", nn.Linear(5, 3))])
    model, data = nn.Sequential(parts), (torch.randn(60, 5), torch.arange(60) % 3)
    found = gengap.measure(model, data, init=copy.deepcopy(model), engine="torch").measures
    assert (found["parameters"].value, found["distance"].value) == (108, 0)


def test_clones_of_a_layer_are_not_tied():
    layer = nn.Linear(8, 8)
    model = nn.Sequential(layer, nn.ReLU(), copy.deepcopy(layer))
    assert gengap.measure(model).measures["parameters"].value == 144


def test_a_scale_on_a_tied_embedding_unties_nothing():
    table, head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
    head.weight = table.weight
    model = nn.Sequential(table, Written(lambda _, x: (2 * x).mean(1)), head)
    data = torch.randint(9, (60, 5)), torch.arange(60) % 9
    found = gengap.measure(model, data, quiet=True).measures["frobenius_product"].value
    assert found == pytest.approx(2 * table.weight.norm().item(), 1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda it, x: it.b(it.a(x).tanh()) + torch.tensor([2.0, 0, -1]),
        lambda it, x: F.linear(it.a(x).tanh(), it.b.weight, 3 * it.b.bias),
        lambda it, x: it.b(it.a(x).tanh() + it.a.bias),
    ],
)
def test_derivatives_are_in_the_modules_own_biases(function):
    torch.manual_seed(0)
    model = Written(function, a=nn.Linear(5, 4), b=nn.Linear(4, 3))
    data, only = (torch.randn(60, 5), torch.arange(60) % 3), ["fisher_rao", "hessian_top"]
    one, other = (gengap.measure(model, data, only=only, engine=it) for it in ("native", "torch"))
    for name in only:
        assert one.measures[name].value == pytest.approx(other.measures[name].value, 1e-3)


def test_a_layers_block_of_the_hessian_has_its_bias_under_any_name():
    torch.manual_seed(0)
    first = Written(lambda it, x: x @ it.W + it.b, W=torch.randn(5, 4), b=torch.randn(4))
    model = nn.Sequential(first, nn.ReLU(), nn.Linear(4, 3))
    data = torch.randn(60, 5), torch.arange(60) % 3
    found = gengap.measure(model, data, only=["hessian_top_layer"], engine="torch")
    assert len(found.measures["hessian_top_layer"].details["layers"]) == 2


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_sliced_weight_counts_as_it_is_applied(engine):
    def slim(it, x):
        return F.linear(F.linear(x, it.a[:4]).relu(), it.b[:, :4])

    model = Written(slim, a=torch.randn(9, 5), b=torch.randn(3, 9))
    found = gengap.measure(model, (torch.randn(60, 5), torch.arange(60) % 3), engine=engine)
    norms = torch.stack([model.a[:4].norm(), model.b[:, :4].norm()])
    assert found.measures["frobenius_product"].value == pytest.approx(norms.prod().item(), 1e-5)
    assert found.measures["weight_norm"].value == pytest.approx(norms.norm().item(), 1e-5)


def test_sums_cover_the_records_layers_where_one_is_no_parameter():
    features = torch.randn(5, 7)
    model = Written(lambda it, x: it.head((x @ features).relu()), head=nn.Linear(7, 3))
    data = torch.randn(60, 5), torch.arange(60) % 3
    found = gengap.measure(model, data, init=copy.deepcopy(model)).measures
    expected = features.norm().hypot(model.head.weight.norm()).item()
    assert found["weight_norm"].value == pytest.approx(expected, 1e-5)
    assert (found["distance"].value, found["parameters"].value) == (0, 59)
