"""One suite of checks, which every back end must pass."""

import copy

import gengap
import numpy as np
import pytest
import torch
from torch import nn
from torch.func import functional_call

ENGINES = ["native", "torch"]
NETWORKS = {
    "dense": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(36, 12), nn.ReLU(), nn.Linear(12, 8), nn.Tanh(), nn.Linear(8, 3)
    ),
    "convolutional": lambda: nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 3)
    ),
}


def trained(model, x, y):
    start = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return start


@pytest.fixture
def images():
    torch.manual_seed(0)
    y = torch.arange(24) % 3
    return torch.randn(24, 1, 6, 6) + 0.5 * torch.randn(3, 1, 6, 6)[y], y


def derivatives(model, batches):
    """By plain autograd in 64 bits: the Hessian of the mean loss, and each example's gradient."""
    model = copy.deepcopy(model).double().eval()
    own = dict(model.named_parameters())
    point = torch.cat([it.detach().flatten() for it in own.values()])

    def losses(vector):
        parts = vector.split([it.numel() for it in own.values()])
        weights = {name: part.view_as(own[name]) for name, part in zip(own, parts, strict=True)}
        inputs = ((x.double() if x.is_floating_point() else x, y) for x, y in batches)
        found = ((functional_call(model, weights, x), y) for x, y in inputs)
        return torch.cat([nn.functional.cross_entropy(*it, reduction="none") for it in found])

    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        hessian = torch.autograd.functional.hessian(lambda it: losses(it).mean(), point)
        return hessian, torch.autograd.functional.jacobian(losses, point), point


def check_against_autograd(model, batches, **options):
    hessian, gradients, point = derivatives(model, batches)
    expected = {
        "hessian_top": torch.linalg.eigvalsh(hessian)[-1],
        "gradient_noise": (gradients - gradients.mean(0)).square().sum(1).mean(),
        "fisher_rao": (gradients @ point).square().mean().sqrt(),
    }
    found = gengap.measure(model, batches, only=list(expected), quiet=True, **options).measures
    for name, value in expected.items():
        assert found[name].value == pytest.approx(value.item(), rel=1e-4), found[name]


@pytest.mark.parametrize("engine", ENGINES)
def test_derivatives_are_autograds(images, engine):
    trained(model := NETWORKS["convolutional"](), *images)
    check_against_autograd(model, [images], engine=engine)


@pytest.mark.parametrize("network", NETWORKS)
def test_every_measure_is_the_same_through_both(images, network):
    start = trained(model := NETWORKS[network](), *images)
    native, supplied = (
        gengap.measure(
            model, images, init=start, all=True, tolerance=0.1, dropout=0.5, engine=it, quiet=True
        )
        for it in ENGINES
    )
    assert supplied.train == pytest.approx(native.train, rel=1e-4)
    needs = {it.id: " ".join(it.needs) for it in gengap.explain() if it.networks}
    compared = 0
    for name, wanted in native.measures.items():
        found = supplied.measures[name]
        if wanted.value is None or "graph" in needs[name] or "ReLU" in needs[name]:
            assert found.value is None, name
        # Without the graph, a convolution's operator norm is that of its reshaped kernel.
        elif network == "dense" or "spec" not in name and "rank" not in name:
            slack = 0.02 if name.startswith(("sharpness", "flatness", "pac_bayes")) else 1e-3
            assert found.value == pytest.approx(wanted.value, rel=slack, abs=1e-6), name
            compared += 1
    assert compared >= 35


def test_a_layer_norm_has_its_hessian(images):
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(36, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 3)
    )
    trained(model, *images)
    check_against_autograd(model, [images])


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 2)
        self.attend = nn.TransformerEncoderLayer(4, 2, 4, 0.0, batch_first=True)

    def forward(self, ids):
        return self.head(self.attend(self.embed(ids)).mean(1))


def test_attention_on_batches_of_two_lengths():
    torch.manual_seed(0)
    batches = [(torch.randint(1, 9, (6, it)), torch.arange(6) % 2) for it in (5, 7, 5)]
    check_against_autograd(model := Tokens(), batches)
    found = gengap.measure(model, batches, only=["mixup_error"], quiet=True).measures
    assert "real numbers" in found["mixup_error"].skipped


class Frozen(nn.Sequential):
    def forward(self, x):
        with torch.no_grad():
            x = self[0](x.flatten(1))
        return self[1](x)


def test_parameters_that_autograd_cannot_see_skip_the_derivatives(images):
    model = Frozen(nn.Linear(36, 4), nn.Linear(4, 3))
    found = gengap.measure(model, images, only=["hessian_top"], engine="torch").measures
    assert "hides '0.weight'" in found["hessian_top"].skipped


@pytest.mark.parametrize("engine", ENGINES)
def test_near_copies_are_refused(engine):
    random = np.random.default_rng(0)
    x = np.repeat(random.normal(size=(60, 12)), 4, 0) + 0.02 * random.normal(size=(240, 12))
    x, y = x.astype(np.float32), np.repeat(random.integers(2, size=60), 4)
    with pytest.raises(ValueError, match="near copies"):
        gengap.certify(nn.Linear(12, 2), (x[::2], y[::2]), data=(x[1::2], y[1::2]), engine=engine)


def test_modules_that_differ_outside_their_matrices_share_no_folder(images):
    model = nn.Sequential(nn.Flatten(), nn.LayerNorm(36), nn.Linear(36, 3))
    gengap.measure(model, images, out="out", quiet=True)
    model[1].weight.data *= 2
    with pytest.raises(ValueError, match="other settings or data"):
        gengap.measure(model, images, out="out", quiet=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_squared_loss_is_not_taken_against_other_targets(engine):
    x = torch.rand(40, 1).round()
    for model in (nn.Linear(1, 1), nn.Sequential(nn.Linear(1, 1), nn.Sigmoid())):
        with torch.no_grad():
            weight, bias = model.parameters()
            weight[:], bias[:] = 1, 0
        with pytest.raises(ValueError, match="regression"):
            gengap.measure(model, (x, x[:, 0].long()), loss="squared", engine=engine)
    signs = 2 * x - 1
    found = gengap.measure(model[0], (signs, x[:, 0].long()), loss="squared", engine=engine)
    assert found.train.loss == 0


class Centring(nn.Sequential):
    def forward(self, x):
        return self[0]((x.flatten(1) - 128) / 128)


def test_bytes_that_would_wrap_around_are_refused():
    x, y = torch.randint(256, (20, 6, 6), dtype=torch.uint8), torch.arange(20) % 2
    with pytest.raises(ValueError, match="wraps around"):
        gengap.measure(Centring(nn.Linear(36, 2)), (x, y))


class Tempered(nn.Sequential):
    def forward(self, x):
        return super().forward(x) / 0.1


@pytest.mark.parametrize("kind", ["batch norm", "temperature"])
def test_what_the_export_folds_is_measured_in_the_modules_own_parameters(kind, images):
    layers = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3)]
    model = nn.Sequential(*layers) if kind == "batch norm" else Tempered(layers[0], *layers[2:])
    start = trained(model, *images)
    check_against_autograd(model, [images])
    record = gengap.measure(model, images, init=start)
    moved = [it - start[name] for name, it in model.named_parameters() if it.ndim > 1]
    expected = sum(it.square().sum() for it in moved).sqrt().item()
    assert record.measures["distance"].value == pytest.approx(expected, 1e-5)
    assert record.measures["path_norm_l2"].value > 0
    torch.onnx.export(model.eval(), (images[0][:2],), "model.onnx", dynamo=False)
    assert "folded" in gengap.measure("model.onnx", quiet=True).to_dict()["warning_kinds"]


def test_a_later_set_of_another_float_type_is_cast(images):
    (x, y), model = images, nn.Sequential(nn.Flatten(), nn.LayerNorm(36), nn.Linear(36, 3))
    tests = [(x[12:], y[12:]), (x[12:].double(), y[12:])]
    found = [gengap.measure(model, (x[:12], y[:12]), test=it, quiet=True).test for it in tests]
    assert found[0] == found[1]
