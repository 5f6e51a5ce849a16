"""A module on a GPU has the measures that it has on the CPU. GENGAP_DEVICE=cuda runs this."""

import copy
import os

import gengap
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

DEVICE = os.environ.get("GENGAP_DEVICE", "cpu")
pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="GENGAP_DEVICE names no GPU")

BODIES = {
    "dense": lambda: [nn.Flatten(), nn.Linear(64, 256), nn.ReLU()],
    "convolutional": lambda: [
        *(nn.Conv2d(1, 64, 3), nn.BatchNorm2d(64), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
    ],
    "run by PyTorch": lambda: [nn.Flatten(), nn.Linear(64, 256), nn.LayerNorm(256), nn.ReLU()],
}


@pytest.mark.parametrize("kind", BODIES)
def test_the_device_changes_no_measure(kind, digits):
    torch.manual_seed(0)
    model = nn.Sequential(*BODIES[kind](), nn.Linear(256, 10)).to(DEVICE)
    start = copy.deepcopy(model.state_dict())
    train, test = ((torch.tensor(x).view(-1, 1, 8, 8), torch.tensor(y)) for x, y in digits)
    x, y = (part.to(DEVICE) for part in train)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    loader = DataLoader(TensorDataset(*test), batch_size=32)
    found = gengap.measure(model, (x, y), test=loader, init=start, quiet=True)
    assert all(tensor.device == x.device for tensor in model.state_dict().values())
    start = {name: tensor.cpu() for name, tensor in start.items()}
    expected = gengap.measure(model.cpu(), train, test=test, init=start, quiet=True)
    found, expected = (
        {name: it["value"] for name, it in record.to_dict()["measures"].items() if "value" in it}
        for record in (found, expected)
    )
    assert {"margin", "distance"} <= expected.keys()
    assert found == pytest.approx(expected, 1e-3)
