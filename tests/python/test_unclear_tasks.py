"""Where labels or pixels could mean two things for somebody's model, gengap asks."""

import gengap
import pandas as pd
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


def test_a_dense_network_does_not_get_its_channels_last():
    x = torch.randint(256, (200, 6, 6, 3), dtype=torch.uint8)
    model = nn.Sequential(nn.Flatten(), nn.Linear(108, 2))
    model[1].bias.data -= model(x.movedim(3, 1) / 255).mean(0)
    y = model(x.movedim(3, 1) / 255).argmax(1)
    with pytest.raises(ValueError, match="channels first"):
        gengap.measure(model, (x, y), **QUICK)


def test_rare_padding_that_training_ignored_is_found_in_the_whole_set():
    x, model = torch.randint(1, 6, (200, 8)), nn.Embedding(6, 6)
    model.weight.data = 5 * torch.eye(6).index_fill(1, torch.tensor(0), -1)
    x[-30:, -1] = 0
    with pytest.raises(ValueError, match="never predicts the label 0"):
        gengap.measure(model, (x, x), task="tokens", **QUICK)
    with pytest.raises(ValueError, match="never predicts the label 0"):
        gengap.measure(model, (x[:150], x[:150]), test=(x[150:], x[150:]), task="tokens", **QUICK)
    model.weight.data = 5 * torch.eye(6)
    assert gengap.measure(model, (x, x), task="tokens", **QUICK).train.error == 0


class SampledHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(3, 5), nn.Linear(5, 2)

    def forward(self, x):
        hidden = self.body(x).relu()
        return sum(self.head(F.dropout(hidden, 0.1, self.training)) for _ in range(3)) / 3


def test_parallel_uses_of_a_layer_are_not_multiplied():
    record = gengap.measure(SampledHead(), (torch.randn(50, 3), torch.randint(2, (50,))))
    assert "more than once" in record.measures["spectral_product"].skipped


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_unlabelled_columns_are_matched_to_trainings_by_name(engine):
    x, model = torch.randn(600, 3) * torch.tensor([1, 3, 0.1]), nn.Linear(3, 2)
    y = torch.multinomial(model(x).mul(3).softmax(1), 1)[:, 0]
    frame = pd.DataFrame(x.numpy(), columns=[*"abc"]).assign(label=y.numpy())
    options = {"test": frame[200:400], "engine": engine, "quiet": True}
    expected = gengap.measure(model, frame[:200], unlabeled=(x[400:], None), **options)
    found = gengap.measure(model, frame[:200], unlabeled=frame[400:][[*"cab"]], **options)
    assert found.measures["estimated_error"].value == expected.measures["estimated_error"].value


class BothProbabilities(nn.Linear):
    def forward(self, x):
        chance = super().forward(x).sigmoid()
        return torch.cat([1 - chance, chance], 1)


def test_a_files_two_probabilities_are_no_logits():
    data = torch.randn(50, 3), torch.randint(2, (50,))
    file = both(BothProbabilities(3, 1), data[0])[1]
    for call in (gengap.measure, gengap.certify):
        with pytest.raises(ValueError, match="gives probabilities"):
            call(file, data)


def test_a_weak_least_squares_fit_to_a_rare_class_is_no_logit():
    x, model = torch.randn(600, 3), nn.Linear(3, 1)
    y = (torch.rand(600) < (0.4 * x[:, 0] - 2.5).sigmoid()).long()
    fit = torch.linalg.lstsq(F.pad(x, (0, 1), value=1), y[:, None].float()).solution
    model.weight.data, model.bias.data = fit[:3].T, fit[3]
    with pytest.raises(ValueError, match="follows the labels 0 and 1"):
        gengap.measure(model, (x, y), **QUICK)


def test_a_module_is_certified_for_the_loss_that_is_given():
    x, y, model = torch.randn(400, 3), torch.randint(2, (400,)), nn.Linear(3, 2)

    def cost(outputs, labels):
        return (outputs.argmax(1) != labels) * (1 + 9 * labels.float())

    record, mean = gengap.certify(model, (x, y), loss=cost, range=(0, 10)), cost(model(x), y).mean()
    assert record.test.loss == pytest.approx(mean.item())
    assert mean < record.measures["holdout_certificate"].value < mean + 1


@pytest.mark.parametrize("kind", [torch.uint8, torch.float32])
def test_a_run_on_divided_pixels_is_not_given_whole_ones(kind):
    x, y = torch.randint(256, (300, 40)).to(kind), torch.randint(2, (300,))
    run = gengap.train((x[:200] / 255, y[:200]), "linear", epochs=1, **QUICK)
    with pytest.raises(ValueError, match="scaled otherwise"):
        run.predict(x[200:])
    with pytest.raises(ValueError, match="scaled otherwise"):
        gengap.certify(run, (x[200:], y[200:]), data=(x[:200] / 255, y[:200]))
    assert (run.predict(x[200:], normalize="pixels") == run.predict(x[200:] / 255)).all()


class Spectral(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)
        self.modes = nn.Parameter(torch.randn(4, 4, dtype=torch.cfloat))

    def forward(self, x):
        return super().forward((torch.fft.fft(x) @ self.modes).real)


def test_no_measure_of_the_whole_leaves_a_complex_layer_out():
    only, data = (
        ["parameters", "weight_norm", "hessian_top"],
        (torch.randn(40, 4), torch.randint(2, (40,))),
    )
    record = gengap.measure(Spectral(), data, only=only)
    assert all(record.measures[it].skipped for it in only)


def test_a_regressor_of_shares_is_no_classifier_though_a_few_sums_are_off():
    shares, model = torch.randn(300, 3).softmax(1), nn.Linear(3, 3, bias=False)
    model.weight.data = torch.eye(3)
    x = shares + 0.05 * torch.randn(300, 3)
    x[0] += 0.2
    with pytest.raises(ValueError, match="shares to predict"):
        gengap.measure(model, (x, shares), **QUICK)


class Prototypes(nn.Linear):
    def forward(self, x):
        return torch.cdist(x, self.weight)


def test_distances_to_prototypes_are_no_logits():
    model, x = Prototypes(4, 3), torch.randn(200, 4)
    with pytest.raises(ValueError, match="distances"):
        gengap.measure(model, (x, model(x).argmin(1)), **QUICK)


def test_an_empty_row_does_not_make_one_hot_labels_several():
    labels = F.one_hot(torch.randint(3, (100,))).float()
    labels[5] = 0
    with pytest.raises(ValueError, match="one-hot, but for"):
        gengap.measure(nn.Linear(4, 3), (torch.randn(100, 4), labels), **QUICK)


SIZES = {
    "vocab_size": 30,
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}


def test_a_decoder_behind_an_encoder_is_no_causal_language_model():
    parts = (transformers.BertConfig(initializer_range=0.5, **SIZES) for _ in range(2))
    config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    config.decoder_start_token_id, config.pad_token_id = 1, 0
    model = transformers.EncoderDecoderModel(config).eval()
    batch = {name: torch.randint(2, 30, (20, 6)) for name in ("input_ids", "labels")}
    found = gengap.measure(model, [batch], **QUICK).train.loss
    assert found == pytest.approx(model(**batch).loss.item(), 1e-5)


def test_a_model_with_another_loss_is_not_scored_by_its_tokens():
    convolution = {"conv_dim": (8,), "conv_stride": (4,), "conv_kernel": (4,)}
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**convolution, **SIZES))
    labels = F.pad(torch.randint(3, 30, (20, 5)), (0, 7), value=-100)
    with pytest.raises(ValueError, match="own loss"):
        gengap.measure(model, [{"input_values": torch.randn(20, 48), "labels": labels}], **QUICK)


def test_padding_is_found_where_its_token_is_a_real_one_too():
    tokens = torch.randint(8, (64, 30))
    tagger, tags = nn.Embedding(8, 3), tokens % 3
    assert gengap.measure(tagger, (tokens, tags), only=["parameters"]).train.examples == 64
    is_padding = torch.arange(30) >= torch.randint(5, 30, (64, 1))
    padded = tokens.masked_fill(is_padding, 0), tags.masked_fill(is_padding, 0)
    with pytest.raises(ValueError, match="filled up with padding"):
        gengap.measure(tagger, padded)
