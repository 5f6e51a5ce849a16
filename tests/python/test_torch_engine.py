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
        {"arch": "mlp:33,16,16", "lr": 0.1, "dropout": 0.3, "dropout_layers": "all"},
        {"arch": "conv:4,drop:0.2,pool,drop:0.3,dense:9,drop:0.1,dense:8,drop:0.4", "lr": 0.1},
        {"arch": "mlp:40", "lr": 0.2, "dropout": 0.6, "dropout_form": "explicit"},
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
