"""PyTorch takes the same steps as gengap's own engine."""

import os
import signal
import time
from pathlib import Path

import gengap
import numpy as np
import pytest
import torch
from gengap._engine import Learner
from safetensors.torch import load_file
from torch import nn

# GENGAP_DEVICE=cuda runs these tests on a GPU.
TORCH = {"engine": "torch", "device": os.environ.get("GENGAP_DEVICE", "cpu")}
SHARED = {"data": "digits", "limit": 200, "epochs": 3, "only": ["distance"], "quiet": True}


@pytest.mark.parametrize(
    "options",
    [
        {"arch": "mlp:32,16", "lr": 0.1, "weight_decay": 0.01, "dropout": 0.5},
        {"arch": "linear", "momentum": 0, "no_bias": True, "lr_decay_every": 1},
        {"arch": "mlp:16", "loss": "squared", "dropout": 0.3, "dropout_form": "explicit"},
        {"arch": "mlp:16", "loss": "squared", "classes": [4, 7], "dropout": "auto"},
        {"arch": "mlp:16", "task": "regression", "normalize": "standard", "lr": 0.003},
        {"arch": "cnn:16", "optimizer": "adam", "cosine": True, "augment": "shift:1,flip"},
        {"arch": "conv:4,pool,conv:6", "lr": 0.1, "dropout": 0.2},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_the_engines_agree(options):
    threads = torch.get_num_threads()
    own = gengap.train(**SHARED, **options)
    other = gengap.train(**SHARED, **options, **TORCH, threads=1)
    for found, expected in zip(other.history, own.history, strict=True):
        assert found.loss == pytest.approx(expected.loss, 1e-3)
        assert found.get("error") == pytest.approx(expected.get("error"), abs=0.011)
    assert other.test.loss == pytest.approx(own.test.loss, 1e-3)
    assert other.measures["distance"].value == pytest.approx(own.measures["distance"].value, 1e-3)
    assert {it.name for it in other.folder.iterdir()} == {it.name for it in own.folder.iterdir()}
    assert other.spec.engine == "torch" and other.to_dict()["id"] != own.to_dict()["id"]
    assert torch.get_num_threads() == threads


def test_the_regularizers_gradient_is_the_engines(digits):
    (x, y), options = digits[0], {"lr": 1, "momentum": 0, "batch_size": 300, "test_fraction": 0}
    options |= {"loss": "squared", "dropout_form": "explicit", "epochs": 1, "only": ["margin"]}
    plain, run = (gengap.train((x, y), "mlp:12", dropout=p, **options) for p in (0, 0.6))
    model = nn.Sequential(nn.Linear(64, 12), nn.ReLU(), nn.Linear(12, 10))
    model.load_state_dict(load_file(run.folder / "init.safetensors"))
    value = gengap.torch.dropout_regularizer(model[:2](torch.tensor(x)), model[2].weight, p=0.6)
    assert value.item() == pytest.approx(run.history[0].loss - plain.history[0].loss, 1e-4)
    value.backward()
    without, with_it = (load_file(it.folder / "model.safetensors") for it in (plain, run))
    for name in ("0.weight", "0.bias", "2.weight"):
        gradient = model.get_parameter(name).grad
        torch.testing.assert_close(gradient, without[name] - with_it[name], atol=1e-6, rtol=1e-4)


def test_the_regularizer_is_dropouts_mean_cost():
    torch.manual_seed(0)
    features, weight, targets = torch.rand(5, 3), torch.randn(2, 3), torch.randn(5, 2)
    masks = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3)
    chances = (0.25 * (1 - masks) + 0.75 * masks).prod(1)
    losses = ((masks[:, None] * features / 0.75) @ weight.T - targets).square().sum(2).mean(1)
    cost = chances @ losses - (features @ weight.T - targets).square().sum(1).mean()
    torch.testing.assert_close(gengap.torch.dropout_regularizer(features, weight, 0.25), cost)
    assert gengap.torch.dropout_regularizer(300 * features.half(), weight.half(), 0.5).isfinite()


def test_an_interrupted_run_resumes_exactly(numbers, monkeypatch):
    options = {**SHARED, **TORCH, "arch": "mlp:8", "optimizer": "adam", "epochs": 30, "threads": 1}
    whole, step, steps = gengap.train(**options), Learner.step, []

    def interrupting(*given):
        steps.append(given[-1])
        if given[-1] == 6:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(
            0.05 if given[-1] >= 6 and not Path("run/checkpoint.safetensors").exists() else 0
        )
        return step(*given)

    monkeypatch.setattr(Learner, "step", interrupting)
    with pytest.raises(KeyboardInterrupt):
        gengap.train(**options, out="run")
    assert numbers(gengap.train(**options, out="run")) == numbers(whole)
    assert steps == list(range(1, 121))


def test_a_missing_device_and_divergence_are_errors():
    with pytest.raises(ValueError, match="`device=.cuda:99.` cannot be used"):
        gengap.train(**SHARED, arch="linear", engine="torch", device="cuda:99")
    with pytest.raises(gengap.DivergedError):
        gengap.train((np.eye(9), np.arange(9) / 2), "mlp:4", lr=1e6, **TORCH)
