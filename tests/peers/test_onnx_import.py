"""Networks that PyTorch exports to ONNX give PyTorch's logits."""

import os
import subprocess

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from models import calibrated, exported, gengap, outputs
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

EXPORTERS = pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "captured"])


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Parallel(nn.ModuleList):
    """Branches side by side, each flattened."""

    def forward(self, x):
        return torch.cat([branch(x).flatten(1) for branch in self], 1)


def activations():
    kinds = [nn.ReLU(), nn.LeakyReLU(0.2), nn.PReLU(), nn.ReLU6(), nn.Hardtanh(), nn.Sigmoid()]
    kinds += [nn.Tanh(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.ELU(0.5), nn.Softplus()]
    kinds += [nn.Hardsigmoid(), nn.Hardswish(), nn.Dropout(), Call(lambda x: x.clamp(min=0))]
    return [nn.Sequential(nn.Linear(5, 6), Call(lambda x: 4 * x), kind) for kind in kinds]


def convolutions():
    return [
        nn.Conv2d(4, 6, 3),
        nn.Conv2d(4, 6, (2, 3), (2, 1), (0, 2), bias=False),
        nn.Conv2d(4, 6, 3, 2, 3, dilation=(2, 3), groups=2),
        nn.Conv2d(4, 8, 4, padding="same", groups=4),
        nn.Sequential(nn.ZeroPad2d((0, 1, 2, 0)), nn.Conv2d(4, 2, 3, 2)),
        nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)),
        nn.Sequential(Call(lambda x: (x - x.new_tensor([1, 2, 3, 4]).view(4, 1, 1)) / 3)),
    ]


def poolings():
    kinds = [nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(3, 2, ceil_mode=True)]
    kinds += [nn.MaxPool2d(2, 1, dilation=2), nn.AvgPool2d(2), nn.AvgPool2d(3, 2, 1)]
    kinds += [nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.AvgPool2d(3, 2, 1, True)]
    kinds += [nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool2d((3, 4))]
    kinds += [Call(lambda x: x.mean((2, 3))), Call(lambda x: x.amax((-2, -1), keepdim=True))]
    kinds += [Call(lambda x: functional.avg_pool2d(x, x.shape[2:]).view(x.size(0), -1))]
    return [nn.Sequential(nn.Conv2d(4, 3, 1), kind) for kind in kinds]


def sequences():
    kinds = [nn.MaxPool1d(2), nn.AvgPool1d(3, 2, 1), nn.AdaptiveAvgPool1d(1), nn.BatchNorm1d(3)]
    return [nn.Sequential(nn.Conv1d(4, 3, 3, 2, 1), kind) for kind in kinds]


def reshapes():
    return [
        nn.Sequential(nn.Flatten(), nn.Linear(12, 5, bias=False), nn.BatchNorm1d(5)),
        nn.Sequential(Call(lambda x: x.view(-1, 12)), nn.Linear(12, 5)),
        nn.Sequential(Call(lambda x: x.reshape(x.shape[0], 1, 12)), nn.Linear(12, 5)),
        nn.Sequential(
            Call(lambda x: x.unsqueeze(1)), nn.Conv2d(1, 2, 3), Call(lambda x: x - x.relu())
        ),
        nn.Sequential(
            nn.Flatten(), nn.Linear(12, 8), nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 3, 2)
        ),
    ]


@EXPORTERS
@pytest.mark.parametrize(
    ("branches", "shape", "symbolic"),
    [
        (activations, (5,), True),
        (convolutions, (4, 9, 8), True),
        (poolings, (4, 9, 8), False),
        (sequences, (4, 11), True),
        (reshapes, (3, 4), True),
        (reshapes, (3, 4), False),
    ],
)
def test_operators(tmp_path, branches, shape, symbolic, dynamo):
    torch.manual_seed(0)
    x = torch.randn(7, *shape)
    wanted = exported(tmp_path, calibrated(Parallel(branches()), x), x, dynamo, symbolic)
    np.testing.assert_allclose(outputs(tmp_path, "model.onnx", "x.npy"), wanted, atol=2e-5)


@EXPORTERS
@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1)], ids=["softmax", "log"])
def test_a_graph_is_measured_as_its_bare_weights_are(tmp_path, last, dynamo):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 3)), torch.randn(50, 6)
    torch.save(model.state_dict(), tmp_path / "start.pt")
    model[0].weight.data += 0.1 * torch.randn(9, 6)
    np.savez(tmp_path / "data.npz", x=x, y=model(x).argmax(1))
    save_file(model.state_dict(), tmp_path / "bare.safetensors")
    exported(tmp_path, model.append(last), x, dynamo)
    graph = gengap(tmp_path, "measure model.onnx --data data.npz --init start.pt")
    bare = gengap(tmp_path, "measure bare.safetensors --arch mlp --data data.npz --init start.pt")
    assert graph["measures"]["margin"]["value"] > 0
    assert all(graph[part] == bare[part] for part in ["train", "layers", "measures"])


def test_logits_never_pass_for_regression_values(tmp_path):
    torch.manual_seed(0)
    x = torch.randn(20, 6)
    y = exported(tmp_path, nn.Sequential(nn.Linear(6, 3), nn.Softmax(1)), x, dynamo=False)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    for line in ["measure model.onnx --data data.npz --loss squared", "predict model.onnx x.npy"]:
        command = [os.environ["GENGAP_BIN"], *line.split(), "--task", "regression"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 2
        assert "cannot be used in regression" in done.stderr


def test_a_regression_keeps_its_final_sigmoid(tmp_path):
    torch.manual_seed(0)
    x = torch.randn(20, 6)
    y = exported(tmp_path, nn.Sequential(nn.Linear(6, 1), nn.Sigmoid()), x, dynamo=False)
    np.savez(tmp_path / "data.npz", x=x, y=y + 0.25)
    found = outputs(tmp_path, "model.onnx --task regression", "x.npy")
    np.testing.assert_allclose(found, y, atol=1e-6)
    record = gengap(tmp_path, "measure model.onnx --data data.npz --task regression")
    assert record["train"]["rmse"] == pytest.approx(0.25, abs=1e-6)
    assert "left off" not in " ".join(record["warnings"])
    record = gengap(tmp_path, "certify model.onnx --holdout data.npz --task regression --range 0,2")
    assert record["test"]["rmse"] == pytest.approx(0.25, abs=1e-6)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 6)
        self.mix = nn.Linear(6, 8)
        self.norm = nn.LayerNorm(8)
        self.lstm = nn.LSTM(8, 5, batch_first=True, bidirectional=True)
        self.head = nn.Linear(10, 2)

    def forward(self, tokens):
        x = self.norm(self.mix(self.embedding(tokens)))
        x = (x @ x.transpose(1, 2) + torch.full((4, 4), -torch.inf).triu(1)).softmax(-1) @ x
        return self.head(self.lstm(x)[0][:, -1])


@EXPORTERS
def test_a_graph_that_cannot_be_run_gives_every_matrix(tmp_path, dynamo):
    torch.manual_seed(0)
    model = Recurrent()
    exported(tmp_path, model, torch.randint(11, (2, 4)), dynamo, symbolic=False)
    record = gengap(tmp_path, "measure model.onnx")
    assert "LSTM" in record["warnings"][0]
    matrices = [each.detach() for each in model.parameters() if each.dim() == 2]
    wanted = [torch.linalg.matrix_norm(matrix, 2).item() for matrix in matrices]
    found = [layer["spectral"] for layer in record["layers"]]
    assert sorted(found) == pytest.approx(sorted(wanted), rel=1e-5)


@EXPORTERS
def test_pretrained_resnet_18(tmp_path, dynamo):
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    torch.manual_seed(0)
    wanted = exported(tmp_path, model, torch.randn(2, 3, 224, 224), dynamo)
    found = outputs(tmp_path, "model.onnx", "x.npy")
    print("largest difference", np.abs(found - wanted).max())
    np.testing.assert_allclose(found, wanted, atol=1e-3, rtol=0)


@EXPORTERS
@pytest.mark.parametrize("name", os.environ.get("TORCHVISION_MODELS", "squeezenet1_1").split(","))
def test_torchvision(tmp_path, name, dynamo):
    torch.manual_seed(0)
    size = {"alexnet": 224, "vgg11_bn": 224, "inception_v3": 96}.get(name, 64)
    x = torch.randn(2, 3, size, size)
    options = {"aux_logits": False, "init_weights": False} if name[:4] in ("goog", "ince") else {}
    model = calibrated(torchvision.models.get_model(name, num_classes=10, **options), x)
    wanted = exported(tmp_path, model, x, dynamo)
    found = outputs(tmp_path, "model.onnx", "x.npy")
    np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max(), rtol=0)
