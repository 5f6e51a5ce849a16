"""A run's network gives the same outputs in onnxruntime and in PyTorch."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from models import gengap, outputs
from safetensors.torch import load_file
from torch import nn

NETWORKS = {
    "linear": lambda: [nn.Linear(288, 4)],
    "mlp:9,7": lambda: [nn.Linear(288, 9), nn.ReLU(), nn.Linear(9, 7), nn.ReLU(), nn.Linear(7, 4)],
    "conv:5,pool,dense:6": lambda: [
        *[nn.Conv2d(3, 5, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()],
        *[nn.Linear(5 * 6 * 4, 6), nn.ReLU(), nn.Linear(6, 4)],
    ],
}


def trained_on_images(folder, arch, options=""):
    x = np.random.default_rng(0).integers(256, size=(40, 3, 12, 8), dtype=np.uint8)
    y = np.arange(40) % 4
    np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=x[:24], y_test=y[:24])
    line = f"train --data data.npz --arch {arch} --epochs 8 --only parameters --out run {options}"
    return x[:24], y[:24], gengap(folder, line)


def check_export(folder, x, source):
    shape = gengap(folder, "export run --to model.onnx")["input_shape"]
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    [found] = session.run(None, {"input": x.astype(np.float32).reshape(-1, *shape)})
    own = outputs(folder, "run", source)
    np.testing.assert_allclose(found, own, atol=1e-5)
    read_back = gengap(folder, f"predict model.onnx {source}")
    assert read_back == gengap(folder, f"predict run {source}")


@pytest.mark.parametrize("arch", NETWORKS)
def test_pytorch_loads_the_saved_weights(tmp_path, arch):
    x, y, record = trained_on_images(tmp_path, arch)
    model = nn.Sequential(*NETWORKS[arch]())
    model.load_state_dict(load_file(tmp_path / "run/model.safetensors"))
    x = torch.tensor(x) / 255
    logits = model(x if "conv" in arch else x.flatten(1)).detach().numpy()
    np.testing.assert_allclose(outputs(tmp_path, "run", "data.npz"), logits, atol=1e-5)
    assert record["test"]["error"] == pytest.approx(np.mean(logits.argmax(1) != y))


@pytest.mark.parametrize("options", ["", "--normalize standard --no-bias"])
@pytest.mark.parametrize("arch", [*NETWORKS, "cnn:8"])
def test_images(tmp_path, arch, options):
    check_export(tmp_path, trained_on_images(tmp_path, arch, options)[0], "data.npz")


@pytest.mark.parametrize("options", ["", "--normalize standard"])
def test_a_dense_network_takes_whole_images_if_their_channels_came_last(tmp_path, options):
    x = np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
    np.savez(tmp_path / "data.npz", x=x, y=np.arange(40) % 4)
    gengap(tmp_path, f"train --data data.npz --arch mlp:5 --only parameters --out run {options}")
    assert gengap(tmp_path, "export run --to model.onnx")["input_shape"] == [3, 8, 8]
    check_export(tmp_path, x.transpose(0, 3, 1, 2), "data.npz")


@pytest.mark.parametrize("options", ["", "--loss squared", "--task regression"])
def test_tables(tmp_path, options):
    x = np.random.default_rng(0).normal(50, 9, (30, 2)).round(2)
    kinds = np.arange(30) % 3
    rows = [f"{a},{'pqr'[k]},{b},{int(a > b)}\n" for (a, b), k in zip(x, kinds, strict=True)]
    (tmp_path / "t.csv").write_text("a,kind,b,label\n" + "".join(rows))
    gengap(tmp_path, f"train --data t.csv --arch mlp:5 --only parameters --out run {options}")
    inputs = gengap(tmp_path, "export run --to model.onnx")["inputs"]
    assert inputs == ["a", "kind=p", "kind=q", "kind=r", "b"]
    check_export(tmp_path, np.column_stack([x[:, 0], np.eye(3)[kinds], x[:, 1]]), "t.csv")


def test_an_edited_export_is_run_as_it_stands(tmp_path):
    x, _, _ = trained_on_images(tmp_path, "mlp:9", "--normalize standard")
    shape = gengap(tmp_path, "export run --to model.onnx")["input_shape"]
    model = onnx.load(tmp_path / "model.onnx")
    [mean] = [tensor for tensor in model.graph.initializer if tensor.name == "mean"]
    mean.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(mean) + 50, "mean"))
    onnx.save(model, tmp_path / "edited.onnx")
    np.save(tmp_path / "x.npy", x := x.astype(np.float32).reshape(-1, *shape))
    [expected] = onnxruntime.InferenceSession(tmp_path / "edited.onnx").run(None, {"input": x})
    np.testing.assert_allclose(outputs(tmp_path, "edited.onnx", "x.npy"), expected, atol=1e-4)
