"""Where labels or pixels could mean two things for somebody's model, gengap asks."""

import gengap
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")
QUICK = {"only": ["parameters"], "quiet": True}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def both(model, x):
    torch.onnx.export(model, (x[:2].float(),), "model.onnx", dynamo=False)
    return model, "model.onnx"


@pytest.mark.parametrize("slope", [0.3, 0.8])
def test_a_weak_logit_is_not_scored_against_raters_shares(slope):
    x, model = torch.randn(400, 1), nn.Linear(1, 1, bias=False)
    model.weight.data.fill_(slope)
    shares = (torch.rand(400, 3) < (slope * x).sigmoid()).float().mean(1)
    for it in both(model, x):
        with pytest.raises(ValueError, match="as their logits would"):
            gengap.measure(it, (x, shares), **QUICK)
        with pytest.raises(ValueError, match="as their logits would"):
            gengap.certify(it, (x, shares), range=(0, 1))
    loss = F.binary_cross_entropy_with_logits(model(x)[:, 0], shares).item()
    found = gengap.measure(model, (x, shares), task="multi-label", **QUICK)
    assert found.train.loss == pytest.approx(loss, 1e-5)


def test_a_regressor_of_raw_bytes_does_not_get_them_divided():
    x, model = torch.randint(256, (200, 40), dtype=torch.uint8), nn.Linear(40, 1)
    y = model(x.float()).detach()[:, 0]
    for it in both(model, x):
        with pytest.raises(ValueError, match="on another scale"):
            gengap.measure(it, (x, y), **QUICK)
        assert gengap.measure(it, (x, y), normalize="none", **QUICK).train.rmse < 1e-3


def test_a_classifier_of_centred_pixels_does_not_get_them_only_divided():
    x, model = torch.randint(256, (200, 40), dtype=torch.uint8), nn.Linear(40, 2, bias=False)
    model.weight.data[1] += 0.3
    y = model(x / 127.5 - 1).argmax(1)
    for it in both(model, x):
        with pytest.raises(ValueError, match="pixels that are centred"):
            gengap.measure(it, (x, y), **QUICK)
        assert gengap.measure(it, (x / 127.5 - 1, y), **QUICK).train.error == 0


def test_a_placeholder_is_no_target_of_a_module():
    x, model = torch.randn(100, 3), nn.Linear(3, 2)
    y = model(x).detach()
    y[::9, 1] = -999
    with pytest.raises(ValueError, match="-999 lies far"):
        gengap.measure(model, (x, y), **QUICK)


def test_an_autoencoder_is_no_classifier_of_its_loaders_labels():
    x, y = torch.rand(100, 64), torch.randint(10, (100,))
    model = nn.Sequential(nn.Linear(64, 8), nn.ReLU(), nn.Linear(8, 64))
    with pytest.raises(ValueError, match="autoencoder"):
        gengap.measure(model, (x, y), **QUICK)
    loss = F.cross_entropy(model(x), y).item()
    found = gengap.measure(model, (x, y), task="classification", **QUICK)
    assert found.train.loss == pytest.approx(loss, 1e-5)


@pytest.mark.parametrize(("count", "task"), [(1, "regression"), (3, "multi-label")])
def test_a_classifier_without_a_problem_type_needs_its_task(count, task):
    sizes = {"dim": 8, "n_layers": 1, "n_heads": 2, "hidden_dim": 8, "vocab_size": 30}
    config = transformers.DistilBertConfig(**sizes, num_labels=count)
    model = transformers.DistilBertForSequenceClassification(config).eval()
    labels = F.one_hot(torch.randint(3, (20,)))[:, :count].float()
    batch = {"input_ids": torch.randint(1, 30, (20, 6)), "labels": labels}
    with pytest.raises(ValueError, match="no problem_type"):
        gengap.measure(model, [batch], **QUICK)
    found = gengap.measure(model, [batch], task=task, **QUICK)
    assert found.train.loss == pytest.approx(model(**batch).loss.item(), 1e-4)
