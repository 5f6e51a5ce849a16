"""Live modules: the command's numbers where gengap runs the graph, and else PyTorch's."""

import copy
import random

import gengap
import numpy as np
import pytest
import torch
import torchvision
from scipy import stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def fitted(model, x, y, steps=60):
    """Trains the model, and gives its initial state."""
    start = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.as_tensor(x)), torch.as_tensor(y)).backward()
        optimizer.step()
    return start


def mlp(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 24), nn.ReLU(), *middle, nn.Linear(24, 10))


class Own(nn.Module):
    """`step(self, x)` is its forward."""

    def __init__(self, step):
        super().__init__()
        self.body, self.step = mlp(), step

    def forward(self, x):
        return self.step(self.body, x)


def check_against_pytorch(record, logits, features, weight, y):
    logits, features, weight = (it.detach().double() for it in (logits, features, weight))
    y = torch.as_tensor(y)
    others = logits.scatter(1, y[:, None], -np.inf).amax(1)
    margins = logits.gather(1, y[:, None])[:, 0] - others
    penalty = (features.square().mean(0) * weight.square().sum(0)).sum()
    assert record.train.loss == pytest.approx(nn.functional.cross_entropy(logits, y).item(), 1e-4)
    assert record.measures["margin"].value == pytest.approx(margins.quantile(0.05).item(), 1e-4)
    assert record.measures["dropout_penalty"].value == pytest.approx(penalty.item(), 1e-4)


def check_certificate(record):
    errors = round(record.test.error * (n := record.test.examples))
    found = record.measures["holdout_certificate"]
    assert found.status == "certified"
    assert found.value == pytest.approx(stats.beta.ppf(0.95, errors + 1, n - errors), 1e-6)


def test_an_mlp_has_the_commands_numbers(digits, command, numbers):
    (data, test), model = digits, mlp(nn.Dropout(0.2))
    torch.save(start := fitted(model, *data), "start.pt")
    torch.save(model.state_dict(), "model.pt")
    line = "measure model.pt --arch mlp --dropout 0.2"
    expected = command(f"{line} --init start.pt --data digits.npz")
    assert expected["measures"]["distance_bound"]["status"] == "estimate"
    loader = DataLoader(TensorDataset(*map(torch.tensor, data)), 64, shuffle=True, drop_last=True)
    images = (data[0].reshape(-1, 8, 8), data[1])
    for record in [
        gengap.measure(model, data=loader, test=test, init=start),
        gengap.measure(nn.DataParallel(model), "digits.npz", init="start.pt"),
        gengap.measure(model, images, test=test, init=mlp(nn.Dropout())),
        gengap.measure(model.state_dict(), data, test=test, init=start, arch="mlp", dropout=0.2),
    ]:
        assert numbers(record) == numbers(expected)
    assert numbers(gengap.measure(model)) == numbers(command(line))

    found = gengap.certify(model, holdout=test, data=data)
    check_certificate(found)
    assert found.test == expected["test"]


def test_resnet_18_has_the_commands_numbers(command, numbers):
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=10)
    x, y = torch.randn(48, 3, 32, 32), torch.arange(48) % 10
    torch.onnx.export(model.eval(), (x[:2],), "start.onnx", dynamo=False)
    start = fitted(model.train(), x[:32], y[:32], steps=1)
    np.savez("data.npz", x_train=x[:32], y_train=y[:32], x_test=x[32:], y_test=y[32:])
    only = "margin,spectral_product,path_norm_l2,dropout_complexity"
    record = gengap.measure(model, (x[:32], y[:32]), test=(x[32:], y[32:]), init=start, only=only)
    assert model.training
    torch.onnx.export(model.eval(), (x[:2],), "model.onnx", dynamo=False)
    expected = command(f"measure model.onnx --data data.npz --init start.onnx --only {only}")
    assert numbers(record) == numbers(expected)
    assert all(found.log10 or found.value for found in record.measures.values())


def test_distilbert_is_measured_on_its_own_batches():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = AutoModelForSequenceClassification.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    verdicts = [("dull", 0), ("a mess", 0), ("superb", 1), ("not bad at all", 1), ("long", 1)]

    def loader(*things):
        rows = [(f"the {it} was {verdict}", label) for it in things for verdict, label in verdicts]

        def collate(rows):
            texts, labels = zip(*rows, strict=True)
            batch = tokenizer(list(texts), padding=True, return_tensors="pt")
            return {**batch, "labels": torch.tensor(labels)}

        return DataLoader(rows, 4, collate_fn=collate), collate(rows)

    (data, whole), (test, _) = loader("film", "plot"), loader("cast", "music")
    only = ["margin", "dropout_penalty", "weight_norm", "path_norm_l2", "holdout_certificate"]
    with pytest.warns(gengap.GengapWarning, match="PyTorch runs this module"):
        record = gengap.measure(model, data, test=test, only=only)
    seen = []
    model.classifier.register_forward_hook(lambda _, taken, given: seen.extend([given, *taken]))
    model(**whole)
    check_against_pytorch(record, *seen, model.classifier.weight, whole["labels"])
    check_certificate(record)
    matrices = [it.double().square().sum().item() for it in model.parameters() if it.ndim == 2]
    assert record.measures["weight_norm"].value == pytest.approx(sum(matrices) ** 0.5)
    assert record.gap.error == record.test.error - record.train.error
    assert "needs the graph" in record.measures["path_norm_l2"].skipped


def test_pytorch_supplies_no_measure_that_differs_from_the_engines(digits):
    (data, test), model = digits, mlp()
    options = {"init": fitted(model, *data), "dropout": 0.5, "limit": 250}
    own = gengap.measure(model, data, test=test, **options)
    supplied = gengap.measure(model, "digits.npz", engine="torch", batch_size=7, **options)
    check_certificate(supplied)
    valued = {name: it.value for name, it in supplied.measures.items() if not it.skipped}
    assert {"margin", "co_adaptation", "spectral_complexity_init"} <= valued.keys()
    assert valued == pytest.approx({name: own.measures[name].value for name in valued}, 1e-4)
    for name, value in own.gap.items():
        assert supplied.gap[name] == pytest.approx(value, 1e-4)
    with pytest.raises(ValueError, match="need a network that gengap runs"):
        gengap.measure(model, data, engine="torch", normalize="standard")


@pytest.mark.parametrize("ending", [nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_graph_that_gengap_cannot_run_keeps_its_margins(ending, digits):
    (data, test), model = digits, mlp(nn.LayerNorm(24))
    fitted(model, *data)
    whole = nn.Sequential(model, ending)
    record = gengap.measure(whole, data, test=test)
    features = model[:-1](torch.tensor(data[0]))
    check_against_pytorch(record, model[-1](features), features, model[-1].weight, data[1])
    check_certificate(record)
    check_certificate(gengap.certify(whole, test, data=data))

    seen = tuple(np.concatenate([a[:90], b[:10]]) for a, b in zip(data, test, strict=True))
    with pytest.raises(ValueError, match="90 of the 100 held-out examples repeat"):
        gengap.certify(whole, seen, data=data, batch_size=9)
    rest = gengap.measure(whole, data, test=seen)
    assert rest.test.examples == 10
    check_certificate(rest)


@pytest.mark.parametrize(
    "step",
    [
        lambda body, x: body(x) if x.max() < 5 else -body(x),
        lambda body, x: body(x).div_(4).tanh(),
        lambda body, x: (body(x.sub_(1)), None),
        lambda body, x: {"logits": 2 * body(x).sin()},
    ],
    ids=["by value", "scaled in place", "tuple", "mapping"],
)
def test_a_forward_of_its_own_is_what_is_measured(step, digits):
    (x, y), model = digits[0], Own(step)
    x[100:] *= 9
    before, batches = x.copy(), [(x[:100], y[:100]), (x[100:], y[100:])]
    record = gengap.measure(model, batches, only=["margin"])
    assert (x == before).all()
    results = [model(torch.tensor(x)) for x, _ in batches]
    results = [
        r if torch.is_tensor(r) else r[0 if isinstance(r, tuple) else "logits"] for r in results
    ]
    loss = nn.functional.cross_entropy(torch.cat(results), torch.tensor(y))
    assert record.train.loss == pytest.approx(loss.item(), 1e-4)


class Packed(nn.Module):
    """Takes the same prompt for every example, and all of the batch's pixels in one vector."""

    def __init__(self):
        super().__init__()
        self.body = mlp()

    def forward(self, prompt, pixels):
        return self.body(pixels.view(len(prompt), -1))


def test_examples_that_differ_only_in_packed_inputs_keep_their_own_outputs(digits):
    (x, y), model = map(torch.tensor, digits[0]), Packed()
    batches = [
        {"prompt": torch.ones(len(x), 1), "pixels": x.flatten(), "labels": y}
        for x, y in zip(x.split(50), y.split(50), strict=True)
    ]
    loss = nn.functional.cross_entropy(model.body(x), y).item()
    assert gengap.measure(model, batches, only=["margin"]).train.loss == pytest.approx(loss, 1e-5)


def test_an_index_column_hides_no_repeated_example(digits):
    (x, y), model = map(torch.tensor, digits[0]), Own(lambda body, x: body(x))
    data, holdout = ([{"x": x, "idx": torch.arange(300) + first, "y": y}] for first in (0, 300))
    with pytest.raises(ValueError, match="300 of the 300 held-out examples repeat"):
        gengap.certify(model, holdout, data=data)


def test_shapes_and_constants_in_a_forward_keep_its_graph(digits):
    def step(body, x):
        assert x.shape[1] == 8
        return body(x.view(len(x), -1) - torch.tensor(0.5))

    data = (digits[0][0].reshape(-1, 8, 8), digits[0][1])
    assert gengap.measure(Own(step), data, engine="native").measures["path_norm_l2"].value > 0


def test_regression_keeps_a_final_sigmoid(digits):
    x = digits[0][0]
    model, y = nn.Sequential(mlp(), nn.Linear(10, 1), nn.Sigmoid()), x[:, 20] / 2 + 0.01
    error = model(torch.tensor(x))[:, 0].detach().numpy() - y
    assert gengap.measure(model, (x, y)).train.mae == pytest.approx(np.abs(error).mean(), 1e-4)


@pytest.mark.parametrize(
    ("engine", "dtype"),
    [("native", torch.float32), ("torch", torch.float32), (None, torch.bfloat16)],
)
def test_the_module_and_the_random_state_are_untouched(engine, dtype, digits):
    class Noisy(TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x + 1e-3 * (torch.rand(1) + random.random() + np.random.rand()), y

    def state():
        tensors = [*model.state_dict().values(), torch.get_rng_state(), generator.get_state()]
        parts = [(it.training, len(it._forward_hooks)) for it in model.modules()]
        others = random.getstate(), np.random.get_state()[1:3][0].tolist(), np.random.get_state()[2]
        return [(it.dtype, it.tolist()) for it in tensors], parts, others

    model, generator = mlp(nn.BatchNorm1d(24), nn.Dropout()).to(dtype), torch.Generator()
    model[3].eval()
    loader = DataLoader(Noisy(*map(torch.tensor, digits[0])), 50, True, generator=generator)
    before = state()
    assert gengap.measure(model, loader, engine=engine, only=["margin"]).train.examples == 300
    assert state() == before
    assert all(it.requires_grad and it.grad is None for it in model.parameters())


def test_slips_with_a_module_are_named(digits):
    (x, y), model = digits[0], mlp()
    with pytest.raises(ValueError, match=r"0.weight.*shape \[24, 3\].*\[24, 64\]"):
        gengap.measure(model, init={**mlp().state_dict(), "0.weight": torch.zeros(24, 3)})
    with pytest.raises(ValueError, match="cannot run on a batch of shape"):
        gengap.measure(model, (x[:, :9], y))
    with pytest.raises(ValueError, match="not one of the model's classes"):
        gengap.measure(model, (x, y + 1), engine="torch")
    model[0].weight.data[1, 2] = np.nan
    with pytest.raises(ValueError, match=r"^Sequential \(module in memory\).*0\.weight"):
        gengap.measure(model, (x, y))


def test_a_tracker_keeps_the_batches_of_iterators(digits):
    (data, test), model = digits, mlp()
    tracker = gengap.torch.Tracker(model, iter([data]), test=iter([test]), only=["margin"])
    assert tracker.step() | {"epoch": 2} == tracker.step()
    assert (tracker.record.train.examples, tracker.record.test.examples) == (300, 100)


def test_a_tracker_follows_a_loop(digits):
    (data, test), model = digits, mlp()
    tracker = gengap.torch.Tracker(model, data, test=test, only=["distance", "margin"])
    start = fitted(model, *data, steps=5)
    tracker.step()
    fitted(model, *data, steps=5)
    row = tracker.step()
    moves = [
        (it - start[name]).norm() ** 2 for name, it in model.state_dict().items() if it.ndim > 1
    ]
    assert row["distance"] == pytest.approx(sum(moves).sqrt().item(), 1e-5)
    assert (row["epoch"], row["gap"]) == (2, row["test_error"] - row["train_error"])
    assert all(type(value) in (int, float) for value in row.values())
    assert tracker.to_pandas().distance.is_monotonic_increasing
