"""Batches, layers and losses mean what they mean in the libraries that people bring them from."""

import math

import gengap
import gengap.torch
import lightning
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
import transformers
from gengap.sklearn import DropoutClassifier
from safetensors.torch import save_file
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

QUICK = {"only": ["parameters"], "quiet": True}
pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def separable(count=400):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, 5))
    return 5 * x + 3, (x[:, 0] + random.normal(size=count) / 2 > 0) * 1


def padded(vocabulary=20):
    mask = (torch.arange(10) < torch.randint(3, 11, (24, 1))).long()
    return torch.randint(1, vocabulary, (24, 10)) * mask, mask


def test_a_mask_in_a_tuple_or_under_another_name_is_the_attention_mask():
    config = transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=1, pad_token_id=0)
    model, (ids, mask) = transformers.GPT2LMHeadModel(config).eval(), padded()
    labels = ids.masked_fill(mask == 0, -100)
    expected = pytest.approx(model(ids, attention_mask=mask, labels=labels).loss.item(), 1e-5)
    loaders = (DataLoader(TensorDataset(ids, mask, *it), 8) for it in ([], [labels], [ids]))
    for data in [*loaders, [{"input_ids": ids, "mask": mask}]]:
        assert gengap.measure(model, data, **QUICK).train.loss == expected
    for call in (gengap.measure, gengap.certify):
        with pytest.raises(ValueError, match="padding"):
            call(model, [{"input_ids": ids}])


@pytest.mark.parametrize("padding", [0, None])
def test_a_taggers_padding_is_not_scored(padding):
    model, (ids, mask) = nn.Sequential(nn.Embedding(20, 3, padding), nn.Linear(3, 4)), padded()
    tags = (ids % 3 + 1) * mask
    with pytest.raises(ValueError, match="padding"):
        gengap.measure(model, (ids, tags), **QUICK)
    found = gengap.measure(model, (ids, tags.masked_fill(mask == 0, -100)), **QUICK)
    expected = F.cross_entropy(model(ids).mT, tags, ignore_index=0).item()
    assert found.train.loss == pytest.approx(expected, 1e-5)


class Normalizing(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(5, 2)

    def forward(self, x):
        return self.net(x)

    def on_after_batch_transfer(self, batch, _):
        x = batch[0].sub_(3) / 5
        return x + torch.randn_like(x) * self.trainer.training, batch[1]

    def training_step(self, batch):
        return F.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightnings_hooks_prepare_a_loaders_batches_as_in_validation():
    x, y = map(torch.tensor, separable())
    model, loader = Normalizing(), DataLoader(TensorDataset(x := x.float(), y), 100)
    callback = gengap.torch.LightningCallback(loader, only=["parameters"])
    options = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    lightning.Trainer(max_epochs=2, callbacks=[callback], **options).fit(model, loader)
    expected = F.cross_entropy(model((x - 3) / 5), y).item()
    assert callback.tracker.history[-1]["train_loss"] == pytest.approx(expected, 1e-5)
    with pytest.raises(ValueError, match="on_after_batch_transfer"):
        gengap.measure(model, (x, y))


class Masked(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight.tril(), self.bias)


class Standardized(nn.Conv1d):
    def forward(self, x):
        return F.conv1d(x, weight=self.weight / self.weight.std(), bias=self.bias)


@pytest.mark.parametrize("engine", [None, "torch"])
def test_a_layer_has_the_weights_that_it_applies(engine):
    model = nn.Sequential(Standardized(2, 2, 3), nn.Flatten(), nn.ReLU(), Masked(6, 3))
    data = torch.randn(30, 2, 5), torch.randint(3, (30,))
    found = gengap.measure(model, data, engine=engine, only=["weight_norm"], quiet=True)
    applied = model[0].weight / model[0].weight.std(), model[3].weight.tril()
    norms = [it.norm().item() for it in applied]
    assert [it.frobenius for it in found.layers] == pytest.approx(norms, 1e-5)
    assert found.measures["weight_norm"].value == pytest.approx(math.hypot(*norms), 1e-5)


def test_an_output_that_was_fitted_to_0_and_1_is_not_cut_at_0():
    x, y = separable()
    model = nn.Linear(5, 1)
    solution = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y)[0]
    model.load_state_dict(
        {"weight": torch.tensor(solution[None, :5]), "bias": torch.tensor(solution[5:])}
    )
    calls = [
        lambda: gengap.measure(model, (x, y)),
        lambda: gengap.certify(model, (x, y)),
        lambda: gengap.certify(model, (x, y), engine="torch"),
        lambda: gengap.compare({"a": model, "b": lambda it: it[:, 0] > 3}, (x, y)),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="no logit"):
            call()


def test_a_loss_takes_its_arguments_by_their_names():
    x, y = separable()
    guess = lambda it: (it[:, 0] > 6) * 1  # noqa: E731
    expected = pytest.approx(((y == 1) & (guess(x) == 0)).mean())
    for loss in (
        lambda y_true, y_pred: (y_true > y_pred) * 1.0,
        lambda yt, yp: (yt > yp) * 1.0,
        lambda a, b: (b > a) * 1.0,
    ):
        assert gengap.certify(guess, (x, y), loss=loss).test.loss == expected
    model, data = nn.Linear(5, 1), (torch.randn(30, 5), torch.rand(30, 1))
    found = gengap.measure(model, data, loss=lambda y, y_hat: (y - y_hat).relu(), **QUICK)
    assert found.train.loss == pytest.approx((data[1] - model(data[0])).relu().mean().item(), 1e-5)


def test_no_predictor_changes_the_inputs_of_another_or_of_the_user():
    x, y = separable()
    scaled = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(x.copy(), y)
    models = {"scaled": scaled, "plain": LogisticRegression().fit(x, y)}
    expected = pytest.approx([1 - it.score(x.copy(), y) for it in models.values()])
    for data in (x, y), DataLoader(TensorDataset(*map(torch.tensor, (x, y))), 64):
        assert [it.mean for it in gengap.compare(models, data).models] == expected
    np.testing.assert_array_equal(x, separable()[0])


def test_an_estimator_knows_its_training_examples_inside_others():
    x, y = separable()
    own = DropoutClassifier("linear", epochs=2)
    piped = make_pipeline(StandardScaler(), own)
    for model in piped, GridSearchCV(piped, {}, cv=2), VotingClassifier([("own", own)]):
        model.fit(x[:200], y[:200])
        with pytest.raises(ValueError, match="repeat training"):
            gengap.certify(model, (x[:200], y[:200]))
        found = gengap.certify(model, (x[200:], y[200:]))
        assert found.test.error == pytest.approx(1 - model.score(x[200:], y[200:]))


def test_a_regressor_is_no_classifier_and_its_targets_keep_their_digits():
    x, y = separable()
    with pytest.raises(ValueError, match="range"):
        gengap.certify(DecisionTreeRegressor().fit(x[:200], y[:200]), (x[200:], y[200:]))
    times = 1.7e9 + x[:, 0]
    found = gengap.certify(
        lambda it: it[:, 0] + 1.7e9 + 2, (x, times), range=(1.7e9 - 50, 1.7e9 + 50)
    )
    assert found.test.rmse == pytest.approx(2, 1e-6)


def test_an_ignored_column_or_an_index_shows_a_predictors_groups():
    patient = np.arange(400) // 5
    frame = pd.DataFrame(separable()[0]).assign(patient=patient, y=separable()[1][patient])
    guess = lambda it: (it[0] > 3) * 1  # noqa: E731
    for data, ignore in (frame, ["patient"]), (frame.set_index("patient"), None):
        with pytest.raises(ValueError, match='"patient.*group'):
            gengap.certify(guess, data, label="y", ignore=ignore)
        assert gengap.certify(guess, data, label="y", group="patient").test.examples == 400


def test_edited_texts_are_near_copies():
    random = np.random.default_rng(0)
    words = random.zipf(1.3, (600, 14)) % 3000

    def examples(rows):
        return [" ".join(f"w{it}" for it in row) for row in rows], random.integers(2, size=300)

    edited, guess = words[:300].copy(), lambda texts: [len(it) % 2 for it in texts]
    edited[np.arange(300), random.integers(14, size=300)] = 5000
    with pytest.raises(ValueError, match="near copies"):
        gengap.certify(guess, examples(edited), data=examples(words[:300]))
    assert (
        gengap.certify(guess, examples(words[300:]), data=examples(words[:300])).test.examples
        == 300
    )


def test_the_zeros_that_fill_a_block_are_no_ratings():
    ratings = scipy.sparse.random(20, 20, 0.4, random_state=0)
    found, plain = (
        gengap.complete(it, rank=2, quiet=True) for it in (ratings.tobsr((2, 2)), ratings)
    )
    assert found.train.examples == plain.train.examples


def test_a_file_of_dense_layers_is_run_whole_and_in_its_order_or_not_at_all():
    model = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 2))
    data = torch.randn(50, 5), torch.randint(2, (50,))
    torch.save(list(model.parameters()), "list.pt")
    found = gengap.measure("list.pt", data, arch="mlp", **QUICK)
    assert found.train.loss == pytest.approx(F.cross_entropy(model(data[0]), data[1]).item(), 1e-5)

    names = ["W_ih", "b_h", "W_ho", "b_o"]
    np.savez("odd.npz", **dict(zip(names, model.state_dict().values(), strict=True)))
    torch.save(model.state_dict() | {"std": torch.rand(5)}, "scaled.pt")
    torch.save(nn.Sequential(model[0], nn.Tanh(), model[2]), "tanh.pt")
    shapes = {"fc1": (6, 5), "hidden": (6, 6), "fc2": (6, 6), "out": (2, 6)}
    save_file({f"{name}.weight": torch.randn(it) for name, it in shapes.items()}, "s.safetensors")
    causes = {"odd.npz": "b_h", "scaled.pt": "std", "tanh.pt": "Tanh", "s.safetensors": "one order"}
    for file, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            gengap.measure(file, data, arch="mlp")


def test_a_run_knows_its_training_examples_inside_a_function():
    x, y = separable()
    run = gengap.train((x[:200], y[:200]), "linear", epochs=2, **QUICK)
    for predictor in run.predict, lambda it: run.outputs(it).argmax(1):
        with pytest.raises(ValueError, match="repeat training"):
            gengap.certify(predictor, (x[:200], y[:200]))
        found = gengap.certify(predictor, (x[200:], y[200:]))
        assert found.test.error == pytest.approx((run.predict(x[200:]) != y[200:]).mean())
    assert len(run.predict(x[:200])) == 200


def test_a_forward_method_runs_in_evaluation_mode():
    model, x = nn.Sequential(nn.Linear(5, 4), nn.Dropout(0.9)), torch.randn(50, 5)
    assert gengap.certify(model.forward, (x, model[0](x).argmax(1))).test.error == 0


class Pruned(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.old, self.head = nn.Linear(5, 8), nn.Linear(8, 50), nn.Linear(8, 3)
        self.register_buffer("mask1", (torch.rand(8, 5) < 0.3).float())

    def forward(self, x):
        return self.head(F.linear(x, self.fc1.weight * self.mask1, self.fc1.bias).relu())


@pytest.mark.parametrize("engine", [None, "torch"])
def test_a_parents_mask_counts_and_an_unused_layer_does_not(engine):
    model, data = Pruned(), (torch.randn(30, 5), torch.randint(3, (30,)))
    init = {name: it if "mask" in name else 2 * it for name, it in model.state_dict().items()}
    only = ["weight_norm", "spectral_product", "parameters", "distance", "hessian_trace"]
    found = gengap.measure(model, data, engine=engine, init=init, only=only, quiet=True).measures
    applied = (model.fc1.weight * model.mask1).detach(), model.head.weight.detach()
    norm = math.hypot(*(it.norm() for it in applied))
    product = math.prod(torch.linalg.matrix_norm(it, 2).item() for it in applied)
    assert [found[it].value for it in only[:4]] == pytest.approx([norm, product, 75, norm], 1e-4)
    assert found["hessian_trace"].value > 0


def test_logits_of_shares_are_not_taken_for_the_shares():
    model, x = nn.Linear(5, 1), 3 * torch.randn(60, 5)
    y = model(x).detach().sigmoid()[:, 0]
    with pytest.raises(ValueError, match="logits"):
        gengap.measure(model, (x, y))
    expected = F.binary_cross_entropy(y, y).item()
    assert gengap.measure(model, (x, y), task="multi-label", **QUICK).train.loss == pytest.approx(
        expected, 1e-5
    )


def test_a_tuple_in_the_tokenizers_order_keeps_its_mask():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=20, num_hidden_layers=1, initializer_range=1.0, **sizes
    )
    model, (ids, mask) = transformers.BertForSequenceClassification(config).eval(), padded()
    types, y = torch.zeros_like(ids), torch.randint(2, (24,))
    expected = pytest.approx(model(ids, mask, types, labels=y).loss.item(), 1e-5)
    for parts in (ids, types, mask, y), (ids, mask, types, y):
        assert (
            gengap.measure(model, DataLoader(TensorDataset(*parts), 8), **QUICK).train.loss
            == expected
        )


def test_an_ignored_id_shows_that_a_predictor_was_trained_on_these_patients():
    x, y = separable()
    old, new = (pd.DataFrame(it).assign(patient=range(200), y=y[:200]) for it in (x[:200], x[200:]))
    with pytest.raises(ValueError, match="patient"):
        gengap.certify(lambda it: (it[0] > 3) * 1, new, data=old, label="y", ignore="patient")


def test_padded_frames_and_turned_targets_are_not_scored():
    model, mask = nn.Linear(5, 3), padded()[1]
    x, tags = torch.randn(24, 10, 5) * mask[..., None], torch.randint(1, 3, (24, 10)) * mask
    for labels in tags, x[..., :3]:
        with pytest.raises(ValueError, match="padding"):
            gengap.measure(model, (x, labels))
    found = gengap.measure(model, (x, tags.masked_fill(mask == 0, -100)), **QUICK)
    expected = F.cross_entropy(model(x).mT, tags, ignore_index=0).item()
    assert found.train.loss == pytest.approx(expected, 1e-5)
    layer, x = nn.Conv1d(3, 2, 1), torch.randn(24, 3, 7)
    with pytest.raises(ValueError, match="order of axes"):
        gengap.measure(layer, (x, layer(x).detach().mT))
    found = gengap.measure(layer, (x, layer(x).detach()), engine="torch", **QUICK)
    assert found.train.rmse < 1e-6
    assert not any("transposed" in it for it in found.to_dict()["warnings"])


def test_a_segmentation_mask_may_have_or_lack_its_channel():
    x, many, one = torch.randn(12, 2, 5, 6), nn.Conv2d(2, 3, 1), nn.Conv2d(2, 1, 1)
    y = torch.randint(2, (12, 5, 6))
    found = gengap.measure(many, (x, y[:, None]), **QUICK).train
    expected = F.cross_entropy(many(x), y).item(), (many(x).argmax(1) != y).float().mean().item()
    assert (found.loss, found.error) == pytest.approx(expected, 1e-5)
    found, z = gengap.measure(one, (x, y), **QUICK).train, one(x)[:, 0]
    expected = F.binary_cross_entropy_with_logits(z, y.float()), ((z > 0) != y).float().mean()
    assert (found.loss, found.error) == pytest.approx([it.item() for it in expected], 1e-5)


@pytest.mark.parametrize("name", ["response_mask", "lm_labels", "segment_ids"])
def test_an_item_for_each_token_is_not_dropped_unread(name):
    sizes = {"n_positions": 9, "n_embd": 8, "n_layer": 1, "n_head": 2, "vocab_size": 12}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    ids = torch.randint(12, (40, 8))
    batch = {"input_ids": ids, "length": torch.full((40,), 8), "special_tokens_mask": ids * 0}
    loss = model.eval()(ids, labels=ids).loss.item()
    assert gengap.measure(model, [batch], **QUICK).train.loss == pytest.approx(loss, 1e-5)
    assert gengap.certify(model, [batch]).test.examples == 40
    batch[name] = ids % 2
    with pytest.raises(ValueError, match=name):
        gengap.measure(model, [batch], **QUICK)
    with pytest.raises(ValueError, match=name):
        gengap.certify(model, [batch])


class Optional(nn.Linear):
    def forward(self, x, gain=None):
        return super().forward(x if gain is None else x * gain[:, None])


def test_an_optional_argument_is_not_left_empty_beside_an_unread_item():
    model, x, y = Optional(4, 3), torch.randn(60, 4), torch.randint(3, (60,))
    batch = {"x": x, "index": torch.arange(60), "y": y}
    loss = F.cross_entropy(model(x), y).item()
    assert gengap.measure(model, [batch], **QUICK).train.loss == pytest.approx(loss, 1e-5)
    with pytest.raises(ValueError, match="'gains'.*'gain'"):
        gengap.measure(model, [batch | {"gains": torch.rand(60)}], **QUICK)


class Stream(torch.utils.data.IterableDataset):
    """Fills one tensor again for each item."""

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        buffer = self.x[0].clone()
        return ((buffer.copy_(x), y) for x, y in zip(self.x, self.y, strict=True))


def test_a_stream_may_reuse_its_tensor_and_its_batches_are_no_sequences():
    model, x, y = nn.Linear(4, 3), torch.randn(200, 4), torch.randint(3, (200,))
    loss = F.cross_entropy(model(x), y).item()
    assert gengap.measure(model, Stream(x, y), **QUICK).train.loss == pytest.approx(loss, 1e-5)
    with pytest.raises(ValueError, match="batch_size=None"):
        gengap.measure(model, Stream(x.split(50), y.split(50)), **QUICK)


def test_an_export_that_fails_prints_nothing(capfd):
    model = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 3))
    gengap.measure(model, (torch.randn(60, 4), torch.randint(3, (60,))), **QUICK)
    assert not capfd.readouterr().out
