"""Dropout in every layer, and its explicit form, against autograd and PyTorch's own masks."""

import copy

import gengap
import numpy as np
import pytest
import torch
from gengap.torch import ExplicitDropout, dropout_regularizer
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout

ONE_STEP = {"lr": 1, "momentum": 0, "batch_size": 300, "test_fraction": 0, "epochs": 1}


def first_step(data, arch, model, **options):
    """The objective and its gradient at the model's weights, from one step of gengap's."""
    start = model.state_dict()
    run = gengap.train(
        data, arch, init=start, only=["parameters"], quiet=True, **ONE_STEP, **options
    )
    after = load_file(run.folder / "model.safetensors")
    return torch.cat(
        [
            torch.tensor([run.history[0].loss]),
            *((it - after[name]).ravel() for name, it in start.items()),
        ]
    )


def with_gradient(value, model):
    gradients = torch.autograd.grad(value, list(model.parameters()), materialize_grads=True)
    return torch.cat([it.detach().ravel() for it in (value, *gradients)])


def network(*widths):
    torch.manual_seed(0)
    layers = [
        it for pair in zip(widths, widths[1:], strict=False) for it in (nn.Linear(*pair), nn.ReLU())
    ]
    model = nn.Sequential(*layers[:-1])
    for it in model.parameters():
        it.data *= 2.5
    return model


def test_dropout_in_every_layer_has_pytorchs_expected_loss_and_gradient(digits):
    (x, y), model = digits[0], network(64, 12, 12, 12, 10)
    options = {"dropout": 0.4, "dropout_layers": "all"}
    own = torch.stack(
        [first_step((x, y), "mlp:12,12,12", model, seed=it, **options) for it in range(60)]
    )
    masked = nn.Sequential(
        *(nn.Sequential(it, nn.Dropout(0.4)) if type(it) is nn.ReLU else it for it in model)
    )
    losses = (cross_entropy(masked(torch.tensor(x)), torch.tensor(y)) for _ in range(600))
    other = torch.stack([with_gradient(it, model) for it in losses])
    errors = (other.var(0) * (1 / 60 + 1 / 600)).sqrt()
    scores = ((own.mean(0) - other.mean(0)) / errors)[errors > 1e-5]
    assert scores[0].abs() < 3.5 and scores.abs().max() < 5.5 and scores.square().mean() < 1.6


@pytest.mark.parametrize("loss", ["squared", "cross-entropy"])
def test_the_explicit_terms_gradient_is_autograds(digits, loss):
    (x, y), model = digits[0], network(64, 21, 10)
    options = {"loss": loss, "dropout_form": "explicit"}
    plain, found = (first_step((x, y), "mlp:21", model, dropout=p, **options) for p in (0, 0.6))
    features, weight = model[:2](torch.tensor(x)), model[2].weight
    logits = model[2](features) if loss == "cross-entropy" else None
    expected = with_gradient(dropout_regularizer(features, weight, 0.6, logits), model)
    torch.testing.assert_close(found - plain, expected, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("outputs", [10, 1])
def test_the_terms_error_against_every_mask_shrinks_with_the_rate(digits, outputs):
    model = network(64, 8, outputs).double()
    x, y = torch.tensor(digits[0][0][:50]).double(), torch.tensor(digits[0][1][:50])
    features, masks = 3 * model[:2](x), (torch.arange(256)[:, None] >> torch.arange(8)) % 2

    def loss(logits):
        if outputs == 1:
            return binary_cross_entropy_with_logits(logits[:, 0], (y % 2).double())
        return cross_entropy(logits, y)

    def added_and_term(features, p):
        chances = p ** (8 - masks.sum(1).double()) * (1 - p) ** masks.sum(1).double()
        losses = torch.stack([loss(model[2](features * it / (1 - p))) for it in masks])
        term = dropout_regularizer(features, model[2].weight, p, model[2](features))
        return (chances @ losses - loss(model[2](features))).item(), term.item()

    errors = [abs(np.subtract(*added_and_term(features, p))) for p in (0.5, 0.2, 0.05, 0.01)]
    assert errors == sorted(errors, reverse=True) and errors[-1] < 0.05 * errors[0]
    # Where no unit moves the logits far, the second order is all that there is.
    added, term = added_and_term(features / 100, 0.5)
    assert term == pytest.approx(added, 0.01)


def test_the_module_replaces_dropout_and_is_measured(digits):
    (x, y), plain = digits[0], network(64, 16, 10)
    model = copy.deepcopy(nn.Sequential(*plain[:2], ExplicitDropout(0.3, plain[2]), plain[2]))
    assert len(model.state_dict()) == 4
    logits = model(torch.tensor(x))
    term = model[2].penalty()
    assert torch.equal(logits, plain(torch.tensor(x))) and model[2].penalty() == 0
    term.backward()
    assert model[3].weight.grad is not None and plain[2].weight.grad is None
    for engine in ("native", "torch"):
        found = gengap.measure(model, (x, y), engine=engine).measures["dropout_cross_entropy"]
        assert found.value == pytest.approx(term.item(), 1e-4)
    features = plain[:2](torch.tensor(x))
    masked = np.mean(
        [
            cross_entropy(plain[2](dropout(features, 0.3)), torch.tensor(y)).item()
            for _ in range(300)
        ]
    )
    assert term.item() == pytest.approx(
        masked - cross_entropy(logits, torch.tensor(y)).item(), 0.15
    )
    model(torch.tensor(x))
    with pytest.raises(RuntimeError, match="penalty"):
        model(torch.tensor(x))


def test_two_dropouts_in_a_row_have_one_rate(digits):
    plain = network(64, 16, 10)
    model = nn.Sequential(*plain[:2], nn.Dropout(0.5), nn.Dropout(0.2), plain[2])
    assert gengap.measure(model, digits[0], engine="torch").spec["dropout"] == pytest.approx(0.6)


def test_a_replaced_head_is_noticed():
    head = nn.Linear(4, 3)
    model = nn.Sequential(ExplicitDropout(0.3, head), nn.Linear(4, 2))
    model(torch.ones(5, 4))
    with pytest.raises(RuntimeError, match="replaced"):
        model[0].penalty()
    model[1] = head
    model(torch.ones(5, 4))
    assert model[0].penalty() > 0 and not head._forward_pre_hooks
