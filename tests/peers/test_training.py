"""Training follows PyTorch, step by step, from the same start and in the same order."""

import numpy as np
import pytest
import torch
from models import gengap
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim import SGD, Adam
from torch.optim.lr_scheduler import CosineAnnealingLR, StepLR


def conv(inputs, filters, kernel=3, stride=1):
    return [nn.Conv2d(inputs, filters, kernel, stride, kernel // 2), nn.ReLU()]


def top(*widths):
    layers = [[nn.Linear(a, b), nn.ReLU()] for a, b in zip(widths, widths[1:], strict=False)]
    return sum(layers, [])[:-1]


def pool():
    return nn.MaxPool2d(2)


NETWORKS = {
    "mlp:70,33": lambda: top(3 * 18 * 16, 70, 33, 4),
    "cnn:20": lambda: [*conv(3, 16, 5, 2), nn.Flatten(), *top(16 * 9 * 8, 20, 4)],
    "conv:6,conv:7,pool,conv:20,pool,dense:24": lambda: [
        *[*conv(3, 6), *conv(6, 7), pool(), *conv(7, 20), pool()],
        *[nn.Flatten(), *top(20 * 4 * 4, 24, 4)],
    ],
    "alexnet:16": lambda: [
        *[*conv(3, 64, 3, 2), pool(), *conv(64, 192), pool()],
        *[*conv(192, 384), *conv(384, 256), *conv(256, 256), pool()],
        *[nn.Flatten(), *top(256, 4096, 16, 4)],
    ],
}

# The options, and PyTorch's optimizer and schedule for them.
RULES = {
    "--lr 0.05": (lambda p: SGD(p, 0.05, 0.9), None),
    "--lr 0.1 --momentum 0 --weight-decay 0.1": (lambda p: SGD(p, 0.1, weight_decay=0.1), None),
    "--lr 0.05 --lr-decay 0.5 --lr-decay-every 3": (
        lambda p: SGD(p, 0.05, 0.9),
        lambda optimizer: StepLR(optimizer, 3, 0.5),
    ),
    "--optimizer adam --lr 0.001 --weight-decay 0.01 --cosine": (
        lambda p: Adam(p, 0.001, weight_decay=0.01),
        lambda optimizer: CosineAnnealingLR(optimizer, 10),
    ),
}


def objective(net, x, y, dropout):
    features = net[:-1](x)
    if dropout is None:
        return nn.functional.cross_entropy(net[-1](features), y)
    loss = (net[-1](features) - torch.eye(4)[y]).square().sum(1).mean()
    penalty = (net[-1].weight.square().sum(0) * features.square().mean(0)).sum()
    return loss + dropout / (1 - dropout) * penalty


@pytest.mark.parametrize(
    ("arch", "rule", "examples", "batch", "dropout"),
    [(arch, "--lr 0.05", 32, 32, None) for arch in NETWORKS]
    + [("cnn:20", rule, 50, 20, None) for rule in RULES]
    + [("mlp:70,33", rule, 600, 400, None) for rule in RULES]
    + [(arch, "--lr 0.05", 32, 32, 0.4) for arch in ["mlp:70,33", "cnn:20"]],
)
def test_ten_epochs_match(tmp_path, arch, rule, examples, batch, dropout):
    torch.manual_seed(0)
    y = torch.arange(examples) % 4
    x = torch.rand(examples, 3, 18, 16) - 0.5 + 0.2 * torch.randn(4, 3, 18, 16)[y]
    net = nn.Sequential(*NETWORKS[arch]())
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    save_file(net.state_dict(), tmp_path / "start.safetensors")
    line = f"train --data data.npz --arch {arch} --init start.safetensors --no-shuffle {rule}"
    line += f" --epochs 10 --batch-size {batch} --only parameters --out run"
    if dropout:
        line += f" --loss squared --dropout {dropout} --dropout-form explicit"
    record = gengap(tmp_path, line)

    make_optimizer, make_schedule = RULES[rule]
    optimizer = make_optimizer(net.parameters())
    schedule = make_schedule and make_schedule(optimizer)
    x = x.flatten(1) if arch.startswith("mlp") else x
    wanted = []
    for _ in range(10):
        total = 0.0
        for inputs, labels in zip(x.split(batch), y.split(batch), strict=True):
            optimizer.zero_grad()
            loss = objective(net, inputs, labels, dropout)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(labels)
        wanted.append(total / examples)
        if schedule:
            schedule.step()

    assert [epoch["loss"] for epoch in record["history"]] == pytest.approx(wanted, rel=1e-4)
    assert wanted[-1] < wanted[0]
    trained = load_file(tmp_path / "run" / "model.safetensors")
    torch.testing.assert_close(trained, dict(net.state_dict()), rtol=1e-3, atol=2e-4)
