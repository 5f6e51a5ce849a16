"""Graphs with their channels last, as Keras exports them, and those of scikit-learn."""

from subprocess import CalledProcessError

import numpy as np
import pytest
import torch
from models import exported, gengap, outputs
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class ChannelsLast(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first, self.second = nn.Conv2d(channels, 4, 3), nn.Conv2d(4, 5, 3, padding=1)
        self.shift, self.head = nn.Parameter(torch.randn(4)), nn.Linear(4 * 3 * 9 + 9, 3)

    def forward(self, x):
        def turned(step, x):
            return step(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

        x = turned(self.first, x) + self.shift
        x = turned(nn.Sequential(nn.ZeroPad2d(1), nn.MaxPool2d(3, 2)), x - 2)
        x = torch.cat([x, turned(self.second, x).relu()], 3)
        return self.head(torch.cat([x.flatten(1), x.mean((1, 2))], 1))


@pytest.mark.parametrize("channels", [1, 3])
def test_transposes_round_each_convolution_and_a_zero_pad_before_a_pool(channels, tmp_path):
    torch.manual_seed(0)
    expected = exported(tmp_path, ChannelsLast(channels), torch.randn(5, 9, 8, channels), False)
    np.testing.assert_allclose(outputs(tmp_path, "model.onnx", "x.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [[3, 7], ["low", "mid", "high"]])
@pytest.mark.parametrize(
    "model", [MLPClassifier((6,), max_iter=50, random_state=0), LogisticRegression()]
)
def test_a_classifier_of_scikit_learn_gives_its_own_labels(model, classes, tmp_path):
    x = np.random.default_rng(0).normal(5, 3, (200, 4)).astype(np.float32)
    y = np.array(classes)[x[:, : len(classes)].argmax(1)]
    model = make_pipeline(StandardScaler(), model).fit(x, y)
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, x[:1]).SerializeToString())
    np.savez(tmp_path / "data.npz", x=x, y=y)
    found = gengap(tmp_path, "predict model.onnx data.npz")["predictions"]
    assert [str(it["class"]) for it in found] == list(map(str, model.predict(x)))
    record = gengap(tmp_path, "measure model.onnx --data data.npz --test-fraction 0 --only margin")
    assert record["train"]["error"] == pytest.approx(1 - model.score(x, y))


def test_a_linear_regression_of_scikit_learn_runs(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    model = Ridge().fit(x, x @ [1, 2, 3, 4] + 5)
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, x[:1]).SerializeToString())
    np.save(tmp_path / "x.npy", x)
    found = outputs(tmp_path, "model.onnx", "x.npy --task regression")
    np.testing.assert_allclose(found[:, 0], model.predict(x), atol=1e-5)


def test_a_label_that_comes_from_no_logit_is_not_predicted(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    model = SGDClassifier(loss="modified_huber", random_state=0).fit(x, (x[:, 0] > 0) + 0)
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, x[:1]).SerializeToString())
    np.save(tmp_path / "x.npy", x)
    with pytest.raises(CalledProcessError, match="status 2"):
        gengap(tmp_path, "predict model.onnx x.npy --task classification")
