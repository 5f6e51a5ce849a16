"""A stored certificate, recomputed from its files by NumPy, SciPy and PyTorch's distributions."""

import json

import numpy as np
import pytest
import torch
from models import gengap
from safetensors.numpy import load_file
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import beta
from torch.distributions import MultivariateNormal, kl_divergence


def kl_inverse(mean, budget):
    return brentq(lambda p: rel_entr(mean, p) + rel_entr(1 - mean, 1 - p) - budget, mean, 1 - 1e-12)


def rows(mean, deviation, axes=None):
    """One Gaussian for each row, whose noise lies along the rows of `axes`."""
    mean, deviation = (torch.tensor(np.atleast_2d(x)).double() for x in (mean, deviation))
    axes = torch.eye(mean.shape[1]).double() if axes is None else torch.tensor(axes).double()
    factor = deviation[:, :, None] * axes
    return MultivariateNormal(mean, factor.transpose(1, 2) @ factor)


@pytest.mark.parametrize("fraction", [0.0, 0.5])
def test_the_files_give_the_recorded_bounds(tmp_path, fraction):
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 900)
    x = (random.normal(size=(900, 6)) + 2 * np.eye(6)[y]).astype(np.float32)
    np.savez(tmp_path / "blobs.npz", x=x, y=y)
    line = f"certify --data blobs.npz --test-fraction 0 --arch mlp:8 --prior-fraction {fraction}"
    found = gengap(tmp_path, f"{line} --posterior-layers 2 --out run")["measures"]
    run = tmp_path / "run"
    manifest = json.loads((run / "certificate.json").read_text())
    prior, posterior, drawn = (
        load_file(run / f"{name}.safetensors") for name in ("prior", "posterior", "model")
    )
    x, y = x[manifest["bound_examples"]], y[manifest["bound_examples"]]

    def errors(w):
        hidden = np.maximum(x @ w["0.weight"].T + w["0.bias"], 0)
        return int(((hidden @ w["2.weight"].T + w["2.bias"]).argmax(1) != y).sum())

    names = ["0.weight", "0.bias", "2.weight", "2.bias"]
    kl, log_ratio, samples = 0.0, 0.0, {}
    torch.manual_seed(0)
    for name, deviation in zip(names, np.ravel(manifest["prior_deviations"]), strict=True):
        axes = posterior["axes"] if name == names[0] else None
        q = rows(posterior[f"mean.{name}"], posterior[f"deviation.{name}"], axes)
        p = rows(prior[name], np.full_like(prior[name], deviation))
        h = torch.tensor(np.atleast_2d(drawn[name])).double()
        kl += kl_divergence(q, p).sum().item()
        log_ratio += (q.log_prob(h) - p.log_prob(h)).sum().item()
        samples[name] = q.sample((2000,)).numpy().reshape(2000, *prior[name].shape)

    def bound(error, divergence, details):
        surprise = np.log(2 * np.sqrt(len(y)) / details["delta"]) + details["penalty"]
        return kl_inverse(error, (divergence + surprise) / len(y))

    own = found["pac_bayes_certificate"]["details"]
    draws = own["passes"] * len(y)
    plain = np.mean([errors({name: samples[name][i] for name in names}) for i in range(2000)])
    assert own["errors"] / draws == pytest.approx(plain / len(y), abs=0.005)
    error = kl_inverse(own["errors"] / draws, -np.log(own["delta_draws"]) / draws)
    assert found["pac_bayes_certificate"]["value"] == pytest.approx(bound(error, kl, own), 1e-6)

    single = found["disintegrated_certificate"]
    wanted = bound(errors(drawn) / len(y), log_ratio, single["details"])
    assert single["value"] == pytest.approx(wanted, 1e-4)
    if fraction > 0:
        wanted = beta.ppf(1 - 0.0125, errors(prior) + 1, len(y) - errors(prior))
        assert found["holdout_certificate"]["value"] == pytest.approx(wanted, 1e-9)
