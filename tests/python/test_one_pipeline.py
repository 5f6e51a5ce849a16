"""`compare`, `certify` and the estimators read a model and its examples as `measure` does."""

import copy

import gengap
import lightning
import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from gengap.sklearn import DropoutClassifier, DropoutRegressor
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")
QUICK = {"only": ["parameters"], "quiet": True}
TINY = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def loader(**columns):
    return DataLoader(
        [dict(zip(columns, it, strict=True)) for it in zip(*columns.values(), strict=True)], 16
    )


class Centring(lightning.LightningModule):
    def on_after_batch_transfer(self, batch, _):
        return batch[0] - 5, batch[1]

    def forward(self, x):
        return x


def test_compare_applies_hooks_and_refuses_labels_that_are_no_class():
    x = torch.randn(200, 1) + 5
    y, models = (x[:, 0] > 5).long(), {"hooked": Centring(), "plain": nn.Identity()}
    found = gengap.compare(models, DataLoader(TensorDataset(x, y), 32, shuffle=True)).models
    assert [it.mean for it in found] == pytest.approx([0, 1 - y.float().mean().item()])
    with pytest.raises(ValueError, match="-100"):
        gengap.compare({"a": nn.Linear(1, 2), "b": nn.Linear(1, 2)}, (x, y.where(y > 0, -100)))


def test_compare_takes_the_batches_of_transformers():
    config = transformers.BertConfig(**TINY, intermediate_size=8, initializer_range=1.0)
    models = {it: transformers.BertForSequenceClassification(config).eval() for it in "ab"}
    ids, y = torch.randint(1, 20, (60, 9)), torch.randint(2, (60,))
    mask = (torch.arange(9) < torch.randint(6, 10, (60, 1))).long()
    found = gengap.compare(models, loader(input_ids=ids, attention_mask=mask, labels=y)).models
    errors = [(it(ids, mask).logits.argmax(1) != y).float().mean().item() for it in models.values()]
    assert [it.mean for it in found] == pytest.approx(errors)


def gpt():
    config = transformers.GPT2Config(**TINY, bos_token_id=0, eos_token_id=0, initializer_range=1.0)
    return transformers.GPT2LMHeadModel(config).eval()


def test_a_language_models_certificate_scores_what_its_labels_say():
    model, ids = gpt(), torch.randint(1, 20, (60, 10))
    labels = ids.where(torch.arange(10) > 5, -100)
    expected = model(ids, labels=labels).loss.item()
    for holdout in [
        loader(input_ids=ids, labels=labels),
        DataLoader(TensorDataset(ids, labels), 7),
    ]:
        found = gengap.certify(model, holdout).test.loss
        assert found == pytest.approx(expected, 1e-3)
    with pytest.raises(ValueError, match="padding"):
        gengap.certify(model, ids * (torch.arange(10) < torch.randint(4, 9, (60, 1))))


def test_a_language_model_that_sees_later_tokens_is_refused():
    config = transformers.BertConfig(**TINY, intermediate_size=8, initializer_range=1.0)
    model, ids = transformers.BertLMHeadModel(config), torch.randint(1, 20, (30, 8))
    for call in (gengap.certify, gengap.measure):
        with pytest.raises(ValueError, match="depends on later tokens"):
            call(model, loader(input_ids=ids, labels=ids))


@pytest.mark.parametrize("length", [9, 12])
def test_an_encoder_decoders_padding_is_not_scored(length):
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_heads": 2, "num_layers": 1}
    config = transformers.T5Config(vocab_size=20, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    x, mask = torch.randint(2, 20, (32, length)), torch.arange(9) < torch.randint(3, 10, (32, 1))
    y = torch.randint(2, 20, (32, 9)) * mask
    expected = model(input_ids=x, labels=y.where(mask, -100)).loss.item()
    marked = loader(input_ids=x, labels=y.where(mask, -100))
    masked = loader(input_ids=x, labels=y, decoder_attention_mask=mask.long())
    for data in (marked, masked):
        assert gengap.measure(model, data, **QUICK).train.loss == pytest.approx(expected, 1e-4)
    with pytest.raises(ValueError, match="padding"):
        gengap.measure(model, loader(input_ids=x, labels=y), **QUICK)


class Stepwise(nn.Linear):
    def forward(self, x, attention_mask):
        return super().forward(x)


@pytest.mark.parametrize("outputs", [1, 3])
def test_masked_steps_are_left_out_of_several_labels_and_refused_in_regression(outputs):
    model, x = Stepwise(4, outputs), torch.randn(32, 9, 4)
    mask, y = torch.arange(9) < torch.randint(3, 10, (32, 1)), torch.rand(32, 9, outputs)
    data = loader(x=x, attention_mask=mask.long(), labels=y.round().squeeze(2))
    expected = F.binary_cross_entropy_with_logits(model(x, mask)[mask], y.round()[mask])
    assert gengap.measure(model, data, **QUICK).train.loss == pytest.approx(expected.item(), 1e-4)
    with pytest.raises(ValueError, match="a regression scores them all"):
        gengap.measure(model, loader(x=x, attention_mask=mask.long(), labels=9 * y), **QUICK)


def test_a_model_file_is_refused_soft_labels_and_pixels_that_it_wants_divided():
    model, x = nn.Linear(40, 2), torch.randint(256, (300, 40)).float()
    model.weight.data *= 9
    logits = model(x / 255).detach()
    model.bias.data -= logits.mean(0)
    logits -= logits.mean(0)
    y = torch.multinomial((2 * logits).softmax(1), 1)[:, 0]
    torch.onnx.export(model, (x[:2],), "model.onnx", dynamo=False)
    with pytest.raises(ValueError, match="soft labels or shares"):
        gengap.measure("model.onnx", (x / 255, logits.softmax(1)), **QUICK)
    clear = (logits.diff().abs()[:, 0] > 1.5).nonzero()[:, 0]
    data = x[clear], y[clear]
    for call in (gengap.measure, gengap.certify):
        with pytest.raises(ValueError, match="on another scale"):
            call("model.onnx", data)
    assert gengap.measure("model.onnx", data, normalize="pixels", **QUICK).train.error < 0.1


@pytest.fixture
def flips():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 3)), columns=["a", "b", "c"])
    return frame.assign(y=random.integers(2, size=300))


def tree_on(frame):
    columns = make_column_transformer(("passthrough", ["a", "b", "c"]))
    return make_pipeline(columns, DecisionTreeClassifier()).fit(frame, frame.y)


def test_a_row_number_hides_no_training_example_and_a_split_column_shows_them(flips):
    tree, again = tree_on(flips), flips.sample(200, random_state=0, ignore_index=True)
    with pytest.raises(ValueError, match="repeat training examples"):
        gengap.certify(
            lambda it: tree.predict(it), again.reset_index(), data=flips.reset_index(), label="y"
        )
    marked = flips.assign(part=["train"] * 200 + ["test"] * 100)
    with pytest.raises(ValueError, match="marks some rows as training"):
        gengap.certify(tree, marked, label="y")
    with pytest.raises(ValueError, match="marks some rows as training"):
        gengap.compare({"a": tree, "b": tree}, marked, label="y")


def test_scores_follow_their_estimators_classes_and_columns_their_training_order(flips):
    x, y = flips[["a", "b", "c"]], np.where(flips.a > 0, 1, 2)
    tree = DecisionTreeClassifier().fit(x[:200].values, y[:200])
    expected = 1 - tree.score(x[200:].values, y[200:])
    assert gengap.certify(
        tree.predict_proba, (x[200:].values, y[200:])
    ).test.error == pytest.approx(expected)
    turned = gengap.certify(
        lambda it: tree.predict(it.values),
        (x[200:][["c", "b", "a"]], y[200:]),
        data=(x[:200], y[:200]),
    )
    assert turned.test.error == pytest.approx(expected)


def test_a_loss_gets_numbers_that_do_not_wrap_in_the_order_of_its_names(flips):
    held = flips.values, (5 + flips.y.values).astype(np.uint8)
    found = gengap.certify(
        lambda x: np.full(len(x), 4, np.uint8), held, loss=lambda y, f: (f - y + 2) / 4
    )
    assert found.test.loss == pytest.approx((1 - flips.y.mean()) / 4)
    with pytest.raises(ValueError, match="probabilities"):
        gengap.certify(
            tree_on(flips[:200]), flips[200:], label="y", loss=lambda y_true, y_prob: y_prob
        )


@pytest.mark.parametrize(
    "classes", [[1, 2, 3], ["10", "9", "NA"], ["10", "9", "9"], ["a", "A", "b"]]
)
@pytest.mark.parametrize("loss", [None, "squared"])
def test_an_estimators_run_has_its_classes_and_columns(classes, loss, flips):
    x = flips.rename(columns={"b": "target"})
    y = np.array(classes)[np.digitize(x.a, [-0.5, 0.5])]
    model = DropoutClassifier("mlp:16", epochs=30, lr=0.02, loss=loss).fit(x, y)
    assert model.score(x, y) > 0.9
    assert set(DropoutClassifier(epochs=1).fit(x.values, y).predict(x.values)) <= set(classes)
    assert (model.run_.predict(x[x.columns[::-1]]) == model.predict(x)).all()


def test_an_estimator_keeps_the_last_digits_of_times():
    seconds = np.linspace(0, 100, 200)[:, None]
    model = DropoutRegressor("linear", lr=0.05).fit(1.7e9 + seconds, seconds[:, 0])
    assert model.score(1.7e9 + seconds, seconds[:, 0]) > 0.999


def test_an_averaged_model_has_its_modules_hooks():
    x = torch.randn(200, 1) + 5
    model, data = (
        torch.optim.swa_utils.AveragedModel(Centring()),
        TensorDataset(x, (x[:, 0] > 5).long()),
    )
    assert gengap.certify(model, DataLoader(data, 32)).test.error == 0


class Translator(nn.Module):
    def __init__(self, sees_all):
        super().__init__()
        self.tokens, self.sees_all = nn.Embedding(9, 9), sees_all

    def forward(self, source, target):
        own = self.tokens(target)
        return self.tokens(source).mean(1, True) + (own.flip(1) if self.sees_all else own)


def test_a_decoder_that_sees_its_targets_is_refused():
    source, target = torch.randint(9, (40, 5)), torch.randint(9, (40, 8))
    data = DataLoader(TensorDataset(source, target[:, :-1], target[:, 1:]), 16)
    assert gengap.measure(Translator(False), data, **QUICK).train.error > 0.5
    with pytest.raises(ValueError, match="depends on later tokens"):
        gengap.measure(Translator(True), data, **QUICK)


def test_a_mask_of_the_loss_counts_as_labels_of_minus_100():
    model, ids = gpt(), torch.randint(1, 20, (40, 10))
    mask = (torch.arange(10) > 5).expand(40, 10)
    expected = model(ids, labels=ids.where(mask, -100)).loss.item()
    data = loader(input_ids=ids, labels=ids, completion_mask=mask.long())
    assert gengap.measure(model, data, **QUICK).train.loss == pytest.approx(expected, 1e-4)
    assert gengap.certify(model, data).test.loss == pytest.approx(expected, 1e-3)


def test_a_disabled_adapter_leaves_its_bases_weights():
    base = transformers.BertForSequenceClassification(
        transformers.BertConfig(**TINY, intermediate_size=8)
    )
    data = loader(input_ids=torch.randint(20, (20, 6)), labels=torch.arange(20) % 2)
    expected = gengap.measure(base, data, only=["weight_norm"]).measures["weight_norm"].value
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False))
    with model.disable_adapter():
        found = gengap.measure(model, data, only=["weight_norm"]).measures["weight_norm"].value
    assert found == pytest.approx(expected)


def test_trained_token_embeddings_count_in_the_distance():
    base = gpt()
    config = peft.LoraConfig(
        target_modules=["c_fc"], fan_in_fan_out=True, trainable_token_indices=[1]
    )
    model = peft.get_peft_model(copy.deepcopy(base), config)
    next(it for name, it in model.named_parameters() if "tokens_delta" in name).data += 1
    assert gengap.measure(model, init=base).measures["distance"].value == pytest.approx(8**0.5)


def test_labels_that_are_shifted_already_are_not_shifted_again():
    model, ids = nn.Embedding(9, 9), torch.randint(9, (40, 8))
    expected = F.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:]).item()
    found = gengap.measure(model, (ids[:, :-1], ids[:, 1:]), task="causal-lm", **QUICK)
    assert found.train.loss == pytest.approx(expected, 1e-4)


def test_ranked_classes_are_no_scores(flips):
    with pytest.raises(ValueError, match="rank the classes"):
        gengap.certify(lambda x: np.argsort(-x), (flips.values[:, :3], flips.y.values))


@pytest.mark.parametrize("names", [[1, 0], ["yes", "no"]])
def test_a_frame_of_scores_is_read_by_its_columns_names(names, flips):
    def scores(x):
        return pd.DataFrame({names[0]: x[:, 0], names[1]: -x[:, 0]})

    x = flips.values[:, :3]
    assert gengap.certify(scores, (x, np.where(x[:, 0] > 0, *names))).test.error == 0


def test_shift_labels_are_scored_as_they_stand():
    model, ids = gpt(), torch.randint(1, 20, (60, 10))
    shifted = F.pad(ids[:, 1:], (0, 1), value=-100).where(torch.arange(10) > 5, -100)
    expected = F.cross_entropy(model(ids).logits.mT, shifted).item()
    for batches in [
        loader(input_ids=ids, shift_labels=shifted),
        loader(input_ids=ids, labels=ids, shift_labels=shifted),
    ]:
        assert gengap.measure(model, batches, **QUICK).train.loss == pytest.approx(expected, 1e-4)
        with pytest.raises(ValueError, match="unshifted"):
            gengap.certify(model, batches)


def test_a_module_that_branches_on_a_later_batch_is_refused():
    class Shrinks(nn.Linear):
        def forward(self, x):
            return super().forward(x / 10 if x.max() > 8 else x)

    model, x, y = Shrinks(4, 3), torch.randn(200, 4), torch.randint(3, (200,))
    expected = F.cross_entropy(model(x), y).item()
    assert gengap.measure(model, (x, y), **QUICK).train.loss == pytest.approx(expected, 1e-4)
    x[150, 0] = 9
    with pytest.raises(ValueError, match="rest of its batch"):
        gengap.measure(model, (x, y), **QUICK)
    with pytest.raises(ValueError, match="rest of its batch"):
        gengap.compare({"one": model, "other": nn.Linear(4, 3)}, (x, y))
