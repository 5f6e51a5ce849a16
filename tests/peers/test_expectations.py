"""A model file is given what it expects, or the command asks."""

import json
import os
import subprocess

import numpy as np
import pytest
import torch
from models import gengap, outputs
from safetensors.torch import save_file
from torch import nn


class Net(nn.Module):
    def __init__(self, step, **parts):
        super().__init__()
        self.step = step
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.step(self, x)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def export(net, x, file="net.onnx"):
    np.save("x.npy", x)
    torch.onnx.export(net.eval(), (x.float(),), file, dynamo=False)


def refusal(line):
    command = [os.environ["GENGAP_BIN"], *line.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2, done.stdout
    return done.stderr


def check_outputs(expected, options=""):
    found = outputs(".", f"net.onnx {options}", "x.npy")
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("scale", "divisor"),
    [
        (lambda x: x / 255, 1),
        (lambda x: (x - 127.5) / 127.5, 1),
        (lambda x: x - 120, 1),
        (lambda x: (x - 0.45) / 0.22, 255),
        (lambda x: x, 255),
    ],
)
def test_pixels_are_scaled_once(scale, divisor):
    net = Net(lambda self, x: self.head(scale(x).flatten(1)), head=nn.Linear(36, 3))
    export(net, x := torch.randint(256, (9, 1, 6, 6), dtype=torch.uint8))
    check_outputs(net(x / divisor))


def test_a_run_refuses_pixels_on_another_scale_than_its_own():
    x, y = np.random.default_rng(0).integers(256, size=(40, 6, 6), dtype="uint8"), np.arange(40) % 2
    np.savez("bytes.npz", x=x, y=y)
    np.savez("floats.npz", x=x / 255, y=y)
    for own, other, option in [("bytes", "floats", "none"), ("floats", "bytes", "pixels")]:
        gengap(".", f"train --data {own}.npz --arch linear --epochs 1 --out {own}")
        assert f"--normalize {option}" in refusal(f"predict {own} {other}.npz")
        found = outputs(".", f"{own} --normalize {option}", f"{other}.npz")
        np.testing.assert_allclose(found, outputs(".", own, f"{own}.npz"), atol=1e-5)


def test_a_flat_model_is_not_given_images_in_a_guessed_order():
    x = torch.randn(9, 6, 6, 3)
    export(nn.Linear(108, 3), x.flatten(1))
    np.save("images.npy", x)
    assert "channels last" in refusal("predict net.onnx images.npy")


def test_the_prediction_is_found_among_several_outputs():
    first, head, x = nn.Linear(5, 8), nn.Linear(8, 3), torch.randn(9, 5)

    def export_as(arrange):
        export(Net(lambda it, x: arrange(h := it.a(x).relu(), it.b(h)), a=first, b=head), x)

    for arrange in [lambda h, z: (h, z), lambda h, z: (z, h), lambda h, z: (z.softmax(1), z)]:
        export_as(arrange)
        check_outputs(head(first(x).relu()))
    export_as(lambda h, z: (2 * z, z))
    assert "which output" in refusal("predict net.onnx x.npy")


def test_one_output_needs_a_task_and_is_clipped_to_a_range():
    export(net := nn.Linear(5, 1), x := 3 * torch.randn(20, 5))
    assert "--task regression" in refusal("predict net.onnx x.npy")
    check_outputs(net(x), "--task regression")
    check_outputs(net(x).clamp(-1, 0.5), "--task regression --range -1,0.5")
    export(nn.Sequential(net, nn.Sigmoid()), x)
    check_outputs(net(x))


def test_a_run_predicts_within_the_range_that_it_was_certified_for():
    x = np.random.default_rng(0).random((300, 2))
    np.savez("a.npz", x=x[:200], y=x[:200, 0])
    np.savez("b.npz", x=x[200:], y=x[200:, 0])
    np.save("far.npy", [[50.0, 0], [-50, 0]])
    train = "train --data a.npz --arch linear --epochs 60 --lr 0.1"
    gengap(".", f"{train} --range 0,1 --out told")
    gengap(".", f"{train} --out later")
    assert outputs(".", "later", "far.npy").max() > 2
    gengap(".", "certify later --holdout b.npz --range 0,1")
    for run in ("told", "later"):
        assert outputs(".", run, "far.npy").tolist() == [[1], [0]]


def test_words_for_labels_need_their_order():
    export(net := nn.Linear(5, 3), x := 3 * torch.randn(60, 5))
    y = np.array(["low", "medium", "high"])[net(x).argmax(1)]
    np.savez("all.npz", x=x, y=y)
    np.savez("two.npz", x=x[y != "low"], y=y[y != "low"])
    assert "--classes" in refusal("measure net.onnx --data all.npz")
    for data in ("all", "two"):
        record = gengap(".", f"measure net.onnx --data {data}.npz --classes low,medium,high")
        assert record["train"]["error"] == 0


def test_layers_of_one_size_are_not_ordered_by_their_names():
    layers = nn.ModuleDict({name: nn.Linear(8, 8) for name in ("fc_in", "hidden", "fc_out")})
    np.save("x.npy", x := torch.randn(9, 8))
    save_file(layers.state_dict(), "net.safetensors")
    assert "more than one order" in refusal("predict net.safetensors x.npy --arch mlp")
    torch.save(layers.state_dict(), "net.pt")
    expected = layers.fc_out(layers.hidden(layers.fc_in(x).relu()).relu()).detach()
    np.testing.assert_allclose(outputs(".", "net.pt --arch mlp", "x.npy"), expected, atol=1e-5)
    for names in (["mid", "proj", "head"], ["second", "one", "third"]):
        defined = nn.ModuleDict(zip(names, layers.values(), strict=True))
        torch.save(defined.state_dict(), "other.pt")
        assert "more than one order" in refusal("predict other.pt x.npy --arch mlp")
    torch.save(nn.Sequential(*layers.values()).state_dict(), "numbered.pt")
    assert "same names" in refusal("measure numbered.pt --init net.safetensors")
    np.savez("square.npz", W1=x[:8], W2=x[1:])
    assert "transposed" in refusal("predict square.npz x.npy --arch mlp")


@pytest.mark.parametrize(
    ("step", "parts"),
    [
        (lambda it, x: x @ it.fc.weight, {}),
        (lambda it, x: it.fc(x) / 2, {}),
        (lambda it, x: it.norm(it.fc(x)), {"norm": nn.BatchNorm1d(8)}),
    ],
)
def test_a_state_dict_is_no_init_for_weights_that_onnx_changed(step, parts):
    net = Net(step, fc=nn.Linear(8, 8), **parts)
    torch.save(net.state_dict(), "start.pt")
    export(net, torch.randn(2, 8))
    assert "give both as ONNX" in refusal("measure net.onnx --init start.pt")
    assert "give both as ONNX" in refusal("measure start.pt --init net.onnx")
    assert gengap(".", "measure net.onnx --init net.onnx")["measures"]["distance"]["value"] == 0


@pytest.mark.parametrize("name", ["model-0000{}-of-00002.safetensors", "part{}.safetensors"])
def test_one_shard_is_not_the_model(name, tmp_path):
    shards = {f"{index}.weight": name.format(index) for index in (1, 2)}
    for tensor, shard in shards.items():
        save_file({tensor: torch.randn(8, 8)}, shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert "one shard" in refusal(f"measure {name.format(1)}")
    assert gengap(".", "measure .")["measures"]["parameters"]["value"] == 128


def test_zeros_round_a_max_pool_win_where_the_values_are_negative():
    def net(activation):
        pooled = [nn.ZeroPad2d(1), nn.MaxPool2d(3, 2), nn.Flatten()]
        return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), activation, *pooled, nn.Linear(64, 3))

    export(rectified := net(nn.ReLU()), x := torch.randn(9, 1, 8, 8))
    check_outputs(rectified(x))
    export(signed := net(nn.Tanh()), x)
    check_outputs(signed(x))
