"""Checkpoints give the norms of the weights that PyTorch would use."""

import os
import subprocess

import pytest
import torch
from models import gengap
from torch import nn
from torch.nn.utils import parametrizations, prune


def network():
    return nn.Sequential(nn.Conv2d(3, 4, (2, 3)), nn.ReLU(), nn.Flatten(), nn.Linear(4, 2))


def check(folder, model):
    with torch.no_grad():
        model.eval()(torch.ones(1, 3, 2, 3))
    layers = gengap(folder, "measure saved.pt")["layers"]
    assert [layer["name"] for layer in layers] == ["0", "3"]
    for layer, module in zip(layers, [model[0], model[3]], strict=True):
        matrix = module.weight.detach().flatten(1)
        assert layer["frobenius"] == pytest.approx(matrix.norm().item(), rel=1e-5)
        assert layer["spectral"] == pytest.approx(torch.linalg.norm(matrix, 2).item(), rel=1e-5)


SAVERS = {
    "module": torch.save,
    "legacy module": lambda m, path: torch.save(m, path, _use_new_zipfile_serialization=False),
    "parallel": lambda m, path: torch.save(nn.DataParallel(m), path),
    "channels last": lambda m, path: torch.save(
        m.to(memory_format=torch.channels_last).state_dict(), path
    ),
    "beside an average": lambda m, path: torch.save(
        {"ema": network().state_dict(), "state_dict": m.state_dict(), "rng": torch.get_rng_state()},
        path,
    ),
    "any key": lambda m, path: torch.save({"best": m.state_dict(), "losses": torch.ones(5)}, path),
}


@pytest.mark.parametrize("saver", SAVERS)
def test_ways_of_saving(tmp_path, saver):
    torch.manual_seed(0)
    model = network()
    SAVERS[saver](model, tmp_path / "saved.pt")
    check(tmp_path, model)


@pytest.mark.parametrize(
    "change",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        lambda module: prune.l1_unstructured(module, "weight", 0.5),
    ],
)
def test_reparametrized_weights(tmp_path, change):
    torch.manual_seed(0)
    model = network()
    change(model[0])
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    torch.save(model.state_dict(), tmp_path / "saved.pt")
    check(tmp_path, model)


@pytest.mark.parametrize("change", [nn.utils.spectral_norm, parametrizations.spectral_norm])
@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
@pytest.mark.parametrize("outputs", [4, 5])
def test_spectral_norm_along_either_axis(tmp_path, change, kind, outputs):
    torch.manual_seed(0)
    model = nn.Sequential(change(kind(4, outputs, 3)))
    model(torch.ones(1, 4, 3, 3))
    torch.save(model.eval().state_dict(), tmp_path / "saved.pt")
    [layer] = gengap(tmp_path, "measure saved.pt")["layers"]
    assert layer["frobenius"] == pytest.approx(model[0].weight.norm().item(), rel=1e-5)


def test_an_unknown_parametrization_is_named(tmp_path, capfd):
    model = nn.Sequential(parametrizations.orthogonal(nn.Linear(3, 3)))
    torch.save(model.state_dict(), tmp_path / "saved.pt")
    with pytest.raises(subprocess.CalledProcessError):
        gengap(tmp_path, "measure saved.pt")
    assert "parametrization" in capfd.readouterr().err


def test_views_cannot_multiply_a_small_file(tmp_path):
    values = torch.ones(100)
    views = {f"{at}.weight": values[at].expand(2000, 2000) for at in range(100)}
    torch.save(views, tmp_path / "saved.pt")
    command = [os.environ["GENGAP_BIN"], "measure", tmp_path / "saved.pt"]
    assert "repeat 100 stored" in subprocess.run(command, capture_output=True, text=True).stderr


def test_nothing_in_a_pickle_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    model = network()
    torch.save({"extra": Touch(), "model": model.state_dict()}, tmp_path / "saved.pt")
    check(tmp_path, model)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("pack", [lambda m: m, lambda m: {k: c.state_dict() for k, c in m.items()}])
def test_a_child_is_not_taken_for_an_optimizer(tmp_path, pack):
    model = nn.ModuleDict({"opt_encoder": nn.Linear(4, 5), "head": nn.Linear(5, 2)})
    torch.save(pack(model), tmp_path / "saved.pt")
    layers = gengap(tmp_path, "measure saved.pt")["layers"]
    assert [layer["name"] for layer in layers] == ["opt_encoder", "head"]


@pytest.mark.parametrize(
    "change",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        lambda module, name: prune.l1_unstructured(module, name, 0.5),
    ],
)
def test_a_reparametrized_weight_may_have_any_name(tmp_path, change):
    torch.manual_seed(0)
    model = nn.LSTMCell(3, 4)
    change(model, "weight_hh")
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.eval()(torch.ones(3))
    torch.save(model.state_dict(), tmp_path / "saved.pt")
    found = {it["name"]: it["frobenius"] for it in gengap(tmp_path, "measure saved.pt")["layers"]}
    expected = {name: getattr(model, name).norm().item() for name in ("weight_ih", "weight_hh")}
    assert found == pytest.approx(expected, rel=1e-5)
