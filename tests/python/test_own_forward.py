"""A module's own forward pass is what is measured, or else the call is refused."""

import copy
import json
import tempfile

import gengap
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

ENGINES = pytest.mark.parametrize("engine", [None, "torch"])


class Net(nn.Module):
    def __init__(self, step, **parts):
        super().__init__()
        self.step = step
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs, **named):
        return self.step(self, *inputs, **named)


def mlp(*widths):
    torch.manual_seed(0)
    layers = [nn.Linear(*pair) for pair in zip(widths, widths[1:], strict=False)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*[it for layer in layers for it in (layer, nn.ReLU())][:-1])


def measured(model, data=None, only=("margin",), **options):
    return gengap.measure(model, data, only=only, quiet=True, threads=1, **options)


def check_loss(model, inputs, logits, **options):
    """The record has the loss of these logits on the labels that they get right."""
    y = logits.argmax(1)
    batch = {**inputs, "labels": y} if isinstance(inputs, dict) else (*inputs, y)
    expected = functional.cross_entropy(logits.double(), y).item()
    assert measured(model, [batch], **options).train.loss == pytest.approx(expected, 1e-4)


def pixels(*shape):
    return torch.tensor(np.random.default_rng(0).integers(256, size=shape, dtype="uint8"))


@ENGINES
@pytest.mark.parametrize(
    "scale", [lambda x: x / 255, lambda x: x.float().div_(127.5) - 1, lambda x: x.float() - 120]
)
def test_bytes_reach_a_module_that_scales_them_undivided(scale, engine):
    net = Net(lambda self, x: self.body(scale(x).flatten(1)) / 8, body=mlp(36, 8, 3))
    check_loss(net, [x := pixels(40, 6, 6)], net(x), engine=engine)


@ENGINES
def test_bytes_that_a_module_only_casts_are_asked_about(engine):
    body, x = mlp(36, 8, 3), pixels(40, 6, 6)
    check_loss(body, [x], body(x.flatten(1) / 255), engine=engine)
    net = Net(lambda self, x: self.body(x.float().flatten(1)) / 50, body=body)
    with pytest.raises(ValueError, match='normalize="none" or normalize="pixels"'):
        check_loss(net, [x], net(x), engine=engine)
    check_loss(net, [x], net(x), engine=engine, normalize="none")
    check_loss(net, [x], net(x / 255), engine=engine, normalize="pixels")


@ENGINES
def test_a_test_set_on_another_scale_is_refused(engine):
    x, y = pixels(40, 36).float(), torch.arange(40) % 3
    with pytest.raises(ValueError, match="scaled otherwise"):
        measured(mlp(36, 3), (x / 255, y), test=(x, y), engine=engine)


@ENGINES
def test_a_file_of_channels_last_images_reaches_the_module_as_it_is(engine):
    net, x = nn.Sequential(nn.Flatten(), mlp(108, 3)), torch.randn(30, 6, 6, 3)
    np.savez("data.npz", x=x, y=net(x).argmax(1))
    assert measured(net, "data.npz", engine=engine).train.error == 0


def test_masks_and_integers_keep_their_types():
    def step(self, x, padding, shift):
        attended = self.attention(x, x, x, key_padding_mask=padding)[0][:, 0]
        return self.head(attended) + (shift >> 1)[:, None] * torch.arange(3)

    net = Net(step, head=mlp(4, 3), attention=nn.MultiheadAttention(4, 1, batch_first=True)).eval()
    shift = torch.arange(30) % 3
    inputs = 3 * torch.randn(30, 6, 4), torch.arange(6) > shift[:, None], shift
    check_loss(net, inputs, net(*inputs))


def test_whole_numbers_are_cast_for_a_module_that_needs_floats():
    net, x = mlp(5, 8, 3), torch.randint(9, (30, 5))
    check_loss(net, [x.numpy()], net(x.float()), engine="native")


def test_inputs_that_go_through_kwargs_are_passed():
    class Pairs(nn.Module):
        def __init__(self):
            super().__init__()
            self.types = nn.Embedding.from_pretrained(torch.eye(2))

        def forward(self, ids, **kwargs):
            return self.types(kwargs.get("types", 0 * ids)[:, 0])

    inputs = {"ids": torch.zeros(20, 1, dtype=int), "types": torch.arange(20)[:, None] % 2}
    check_loss(Pairs(), inputs, Pairs()(**inputs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_module_is_run_in_its_own_precision(dtype):
    centre = 1e9 if dtype == torch.float64 else 2000
    torch.manual_seed(0)
    x, net = torch.randn(400, 30).double() + centre, nn.Linear(30, 2).to(dtype)
    y = (x[:, 0] > centre).long()
    net.weight.data = torch.zeros(2, 30, dtype=dtype)
    net.weight.data[1, 0], net.bias.data = 1, torch.tensor([0, -centre], dtype=dtype)
    logits = net(x.to(dtype))
    error = (logits.argmax(1) != y).double().mean().item()
    assert (error == 0) == (dtype == torch.float64)
    assert measured(net, (x, y)).train.error == pytest.approx(error)
    assert gengap.certify(net, (x, y), quiet=True).measures["holdout_certificate"].value >= error


@ENGINES
def test_the_logits_are_found_among_several_outputs(engine):
    body, x = mlp(5, 8, 3), torch.randn(30, 5)

    def net(arrange):
        return Net(lambda self, x: arrange(h := self.body[:2](x), self.body[2](h)), body=body)

    for arrange in [
        lambda h, z: (h, z),
        lambda h, z: (z, h),
        lambda h, z: {"features": h, "scores": z},
        lambda h, z: (z.sum(), z.softmax(1), z, z.argmax(1)),
    ]:
        check_loss(net(arrange), [x], body(x), engine=engine)
    with pytest.raises(TypeError, match="output="):
        check_loss(net(lambda h, z: (-z, z)), [x], body(x), engine=engine)
    check_loss(net(lambda h, z: (-z, z)), [x], body(x), engine=engine, output=1)


def test_probabilities_are_not_taken_for_logits():
    body, x = mlp(5, 8, 3), torch.randn(30, 5)
    check_loss(Net(lambda self, x: self.f(x).sin().softmax(1), f=body), [x], body(x).sin())
    hidden = Net(lambda self, x: (p := self.f(x).exp()) / p.sum(1, keepdim=True), f=body)
    with pytest.raises(ValueError, match="probabilities"):
        check_loss(hidden, [x], body(x))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda x: functional.dropout(x, 0.5), "from call to call"),
        (lambda x: x if torch.rand(()) < 0.6 else -x, "from call to call"),
        (lambda x: x - x.mean(0), "rest of its batch"),
        (lambda x: x / len(x), "rest of its batch"),
        (nn.BatchNorm1d(5, track_running_stats=False), "rest of its batch"),
    ],
)
def test_outputs_must_depend_on_the_example_alone(step, cause):
    net = Net(lambda self, x: self.body(self.first(x)), first=step, body=mlp(5, 3))
    data = torch.randn(30, 5), torch.arange(30) % 3
    for attempt in (measured, gengap.certify):
        with pytest.raises(ValueError, match=cause):
            attempt(net, data)
    assert measured(net, only=["parameters"]).measures["parameters"].value == 18


@ENGINES
def test_a_train_method_of_its_own_is_called_and_undone(engine):
    class Merging(Net):
        def train(self, mode=True):
            self.rate = 0.5 * mode
            self.body[0].weight.data += -0.3 if mode else 0.3
            return super().train(mode)

    def step(self, x):
        self.log.append(len(x))
        return self.body(functional.dropout(x, self.rate))

    net, x = Merging(step, body=mlp(5, 8, 3), rate=0.5, log=[]), torch.randn(30, 5)
    before = copy.deepcopy(net.state_dict())
    check_loss(net, [x], copy.deepcopy(net).eval()(x), engine=engine)
    assert (net.training, net.rate, net.log) == (True, 0.5, [])
    assert all(torch.equal(it, before[name]) for name, it in net.state_dict().items())


def test_an_embedding_that_rescales_its_rows_keeps_its_weights_and_gradients():
    net = nn.Sequential(nn.Embedding(20, 6, max_norm=1), nn.Flatten(), nn.Linear(18, 2))
    before, net[0].weight.grad = net[0].weight.detach().clone(), torch.ones(20, 6)
    record = measured(net, (torch.randint(20, (30, 3)), torch.arange(30) % 2))
    assert torch.equal(net[0].weight, before) and (net[0].weight.grad == 1).all()
    assert record.layers[0].frobenius == pytest.approx(before.norm().item())


def test_an_init_that_shares_the_weights_is_refused():
    net = mlp(5, 8, 3)
    state = net.state_dict()
    views = {name: it.numpy() for name, it in state.items()}
    partly = copy.deepcopy(state) | {"2.weight": state["2.weight"]}
    for model, init in [(net, state), (net, net), (net, views), (net, partly), (state, state)]:
        with pytest.raises(ValueError, match="deepcopy"):
            measured(model, init=init)


@ENGINES
def test_an_init_file_is_laid_out_as_the_module_is(engine):
    net = Net(lambda self, x: x @ self.w, w=nn.Parameter(torch.randn(4, 4)))
    torch.save(net.state_dict(), "start.pt")
    net.w.data += 0.25
    record = measured(
        net, only=["distance"], init="start.pt", example=torch.ones(2, 4), engine=engine
    )
    assert record.measures["distance"].value == pytest.approx(1, 1e-5)


def test_a_parametrized_weight_is_the_one_in_effect():
    net = mlp(8, 8, 3)
    nn.utils.parametrize.register_parametrization(net[0], "weight", nn.Softplus())
    start, first = copy.deepcopy(net.state_dict()), net[0].weight.clone()
    net[0].parametrizations.weight.original.data += 1
    found = measured(net, only=["weight_norm", "distance"], init=start, engine="torch").measures
    whole = torch.cat([net[0].weight, net[2].weight])
    assert found["weight_norm"].value == pytest.approx(whole.norm().item(), 1e-5)
    assert found["distance"].value == pytest.approx((net[0].weight - first).norm().item(), 1e-5)
    with pytest.raises(ValueError, match="parametrization"):
        measured(net.state_dict())


@ENGINES
def test_a_layer_that_is_applied_twice_counts_once(engine):
    net, x = mlp(5, 8, 8, 8, 3), torch.randn(30, 5)
    net[4] = net[2]
    check_loss(net, [x], net(x), engine=engine)
    found = measured(net, only=["parameters", "weight_norm"], engine=engine).measures
    assert found["parameters"].value == sum(it.numel() for it in net.parameters())
    norm = torch.cat([it.ravel() for it in net.parameters() if it.ndim > 1]).norm().item()
    assert found["weight_norm"].value == pytest.approx(norm)


def test_examples_are_told_apart_by_their_inputs_and_not_by_their_units():
    dead = nn.Sequential(nn.Linear(5, 4), nn.Threshold(99, 0), nn.Linear(4, 2))
    data, test = ((torch.randn(80, 5), torch.arange(80) % 2) for _ in range(2))
    record = measured(dead, data, ["holdout_certificate"], test=test, engine="torch")
    assert (record.train.examples, record.test.examples) == (80, 80)
    assert record.measures["holdout_certificate"].details.examples == 80


def test_padding_hides_no_training_example():
    def step(self, ids, attention_mask):
        return self.head((self.words(ids) * attention_mask[..., None]).sum(1))

    net, ids = Net(step, words=nn.Embedding(99, 4), head=mlp(4, 2)), torch.randint(2, 99, (60, 5))

    def padded(more):
        longer = functional.pad(ids, (0, more), value=1)
        return [{"ids": longer, "attention_mask": longer != 1, "labels": torch.arange(60) % 2}]

    with pytest.raises(ValueError, match="repeat|train"):
        gengap.certify(net, padded(3), data=padded(1))


def test_a_copy_is_left_out_whether_or_not_its_batch_padded_it():
    parts = {"words": nn.Embedding(999, 4, padding_idx=0), "head": mlp(4, 2)}
    net = Net(lambda self, ids: self.head(self.words(ids).sum(1)), **parts)
    ids, labels = torch.randint(1, 999, (200, 12)), torch.arange(200) % 2
    trained = functional.pad(ids[:100], (0, 3)), labels[:100]
    assert measured(net, trained, test=(ids[70:], labels[70:])).test.examples == 100


def test_a_limit_draws_the_same_examples_whoever_runs_the_module():
    net, data = mlp(5, 8, 2), (torch.randn(400, 5), torch.arange(400) // 200)
    own, supplied = (measured(net, data, limit=50, engine=it).train for it in (None, "torch"))
    assert supplied == pytest.approx(own, 1e-4)
    assert own.loss != pytest.approx(measured(net, (data[0][:50], data[1][:50])).train.loss, 1e-3)


@ENGINES
def test_a_record_names_no_folder(engine, tmp_path):
    net, x = mlp(5, 8, 3), torch.randn(30, 5)
    np.savez(data := tmp_path / "data.npz", x=x, y=np.arange(30) % 3)
    torch.save(net.state_dict(), init := tmp_path / "start.pt")
    records = [
        gengap.measure(net, data, init=init, engine=engine, quiet=True),
        gengap.certify(net, data, engine=engine, quiet=True),
        gengap.measure(net.state_dict(), init=copy.deepcopy(net), quiet=True),
    ]
    assert tempfile.gettempdir() not in json.dumps([it.to_dict() for it in records])


def trained(net, x, y):
    optimizer = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(150):
        functional.cross_entropy(net(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()


def test_a_tracker_gives_each_status_and_trusts_only_a_start_that_it_saw():
    net, x = mlp(5, 16, 3), torch.randn(60, 5)
    data = x, x[:, :3].argmax(1)
    tracker = gengap.torch.Tracker(net, data, only=["distance_bound", "margin"])
    trained(net, *data)
    row = tracker.step()
    assert row["distance_bound_certified"] == 1 and "margin_measure" not in row
    assert "distance_bound_certified" in tracker.to_pandas()
    loaded = mlp(5, 16, 3)
    loaded.load_state_dict(net.state_dict())
    for late in (net, loaded):
        row = gengap.torch.Tracker(late, data, only=["distance_bound"]).step()
        assert "distance_bound_certified" not in row
