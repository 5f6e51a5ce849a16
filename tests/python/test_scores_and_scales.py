"""Errors, margins and products of norms are those of the function that a module computes."""

import copy
import subprocess
import sys

import gengap
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from sklearn.metrics import davies_bouldin_score
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")
ENGINES = ["native", "torch"]


@pytest.fixture
def data():
    torch.manual_seed(0)
    x = torch.randn(200, 4)
    return x, (x[:, 0] > 0).long()


def fitted(model, x, y, loss=F.cross_entropy):
    start, optimizer = copy.deepcopy(model.state_dict()), torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(40):
        optimizer.zero_grad()
        loss(model(x), y).backward()
        optimizer.step()
    model.eval()
    return start


@pytest.mark.parametrize("engine", ENGINES)
def test_a_tie_goes_to_the_class_that_argmax_gives(engine, data):
    (x, y), model = data, nn.Sequential(nn.Linear(4, 2, bias=False), nn.ReLU())
    model[0].weight.data = torch.tensor([[0.0, 0, 0, 0], [1, 0, 0, 0]])
    record = gengap.measure(model, (x[:100], y[:100]), test=(x[100:], y[100:]), engine=engine)
    assert record.train.error == record.test.error == 0
    assert record.measures["holdout_certificate"].value > (y[100:] == 0).float().mean()


@pytest.mark.parametrize("is_after_relu", [False, True])
def test_products_of_norms_count_batch_norm_whoever_runs_the_module(is_after_relu, data):
    middle = [nn.BatchNorm1d(6), nn.ReLU()][:: -1 if is_after_relu else 1]
    model = nn.Sequential(nn.Linear(4, 6), *middle, nn.Linear(6, 2))
    start, norm = fitted(model, *data), model[2 if is_after_relu else 1]
    gains = norm.weight / (norm.running_var + norm.eps).sqrt()
    first = model[0].weight * (gains.abs().max() if is_after_relu else gains[:, None])
    product = torch.linalg.matrix_norm(first, 2) * torch.linalg.matrix_norm(model[3].weight, 2)
    native, other = (gengap.measure(model, data, init=start, engine=it).measures for it in ENGINES)
    assert native["spectral_product"].value == pytest.approx(product.item(), 1e-4)
    ids = ["spectral_product_over_margin", "frobenius_sum", "spectral_complexity", "distance"]
    for name in [*ids, "spectral_complexity_init"]:
        assert other[name].value == pytest.approx(native[name].value, 1e-4), name


@pytest.mark.parametrize("outputs", [1, 2])
def test_an_own_loss_takes_probabilities_and_margins_take_logits(outputs, data):
    def loss(prediction, labels):
        likely = prediction[:, -1]
        return (likely - labels).square()

    (x, y), last = data, nn.Sigmoid() if outputs == 1 else nn.Softmax(1)
    model = nn.Sequential(nn.Linear(4, outputs), last)
    fitted(model, x, y, lambda *given: loss(*given).mean())
    logits = model[0](x).detach()
    margins = (2 * y - 1) * (logits[:, 0] if outputs == 1 else logits[:, 1] - logits[:, 0])
    record = gengap.measure(model, data, loss=loss)
    assert record.train.loss == pytest.approx(loss(model(x), y).mean().item(), 1e-4)
    assert record.train.error == pytest.approx((margins < 0).float().mean().item())
    assert record.measures["margin"].value == pytest.approx(margins.quantile(0.05).item(), 1e-4)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = nn.Linear(4, 2)

    def forward(self, x):
        return F.linear(x, self.matrix.weight.tril())


def test_masked_weights_need_an_init_that_can_be_masked(data):
    save_file(Masked().state_dict(), "start.safetensors")
    with pytest.raises(ValueError, match="changes 'matrix.weight' before it applies it"):
        gengap.measure(Masked(), data, init="start.safetensors", engine="torch")


class Tempered(nn.Sequential):
    def forward(self, x):
        return super().forward(x) / 0.1


def test_products_have_a_temperature_and_need_the_graph_of_a_layer_that_is_used_twice(data):
    first, last = nn.Linear(4, 4), nn.Linear(4, 2)
    product = torch.linalg.matrix_norm(first.weight, 2) * torch.linalg.matrix_norm(last.weight, 2)
    found = gengap.measure(Tempered(first, nn.ReLU(), last), data, engine="torch").measures
    assert found["spectral_product"].value == pytest.approx(10 * product.item(), 1e-4)
    found = gengap.measure(
        nn.Sequential(first, nn.ReLU(), first, last), data, engine="torch"
    ).measures
    assert "more than once" in found["spectral_product"].skipped


def test_folding_adds_no_biases_to_the_count_of_parameters(data):
    model = nn.Sequential(nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.Linear(6, 2)).eval()
    for engine in ENGINES:
        assert gengap.measure(model, data, engine=engine).measures["parameters"].value == 24 + 14


def test_large_outputs_on_labels_from_0_to_1_may_be_logits(data):
    model = nn.Linear(4, 1)
    model.weight.data *= 20
    with pytest.raises(ValueError, match="as their logits would"):
        gengap.measure(model, (data[0], torch.rand(200)))


def test_a_pruned_module_is_measured_from_its_unpruned_start(data):
    model = nn.Sequential(nn.Linear(4, 2))
    start = copy.deepcopy(model)
    prune.l1_unstructured(model[0], "weight", 0.5)
    found = gengap.measure(model, data, init=start).measures["distance"].value
    assert found == pytest.approx((model[0].weight - start[0].weight).norm().item(), 1e-4)


class Magnified(nn.Sequential):
    def forward(self, x):
        return super().forward((x - 1) / 0.1)


@pytest.mark.parametrize("engine", ENGINES)
def test_products_have_a_modules_own_scaling_of_its_inputs(engine, data):
    model = Magnified(nn.Linear(4, 2))
    found = gengap.measure(model, data, engine=engine).measures["spectral_product"].value
    assert found == pytest.approx(10 * torch.linalg.matrix_norm(model[0].weight, 2).item(), 1e-4)


def test_a_loss_that_broadcasts_is_refused(data):
    with pytest.raises(ValueError, match="rest of its batch"):
        gengap.measure(
            nn.Linear(4, 1), (data[0], data[0][:, 0]), loss=lambda a, b: (a - b).square().mean(1)
        )


class Finished(nn.Sequential):
    def forward(self, x):
        return self.finish(super().forward(x))


@pytest.mark.parametrize(
    ("outputs", "finish"),
    [
        (3, lambda z: z.softmax(1).clamp(0.2, 0.5)),
        (3, lambda z: z.softmax(1) + (2 * z).softmax(1)),
        (3, lambda z: z.softmax(1).bfloat16().float()),
        (3, lambda z: 100 * z.exp() / z.exp().sum(1, True)),
        (3, lambda z: z.sigmoid().clamp(0.4, 0.6)),
        (1, lambda z: 100 * z.sigmoid()),
    ],
)
def test_probabilities_that_were_worked_on_are_no_logits(outputs, finish, data):
    model = Finished(nn.Linear(4, outputs))
    model.finish = finish
    with pytest.raises(ValueError, match="seems to give probabilities"):
        gengap.measure(model, data)


def test_batch_norm_shows_the_transposed_convolutions_in_a_file():
    up = [nn.ConvTranspose2d(*sizes, 4, bias=False) for sizes in [(20, 8), (8, 8), (8, 3)]]
    down = [nn.Conv2d(*sizes, 4, bias=False) for sizes in [(3, 8), (8, 8), (8, 20)]]
    for layers, outputs in [(up, 1), (down, 0)]:
        model = nn.Sequential(layers[0], nn.BatchNorm2d(8), layers[1], nn.BatchNorm2d(8), layers[2])
        torch.save(model.state_dict(), "model.pt")
        expected = [
            torch.linalg.matrix_norm(it.weight.movedim(outputs, 0).flatten(1), 2).item()
            for it in layers
        ]
        assert [it.spectral for it in gengap.measure("model.pt").layers] == pytest.approx(
            expected, 1e-4
        )


@pytest.mark.parametrize(
    "names",
    [
        ("net", "target_net"),
        ("encoder_q", "encoder_k"),
        ("model", "teacher"),
        ("model", "best_model"),
    ],
)
def test_a_network_and_its_slow_copy_are_not_one_deep_network(names):
    net = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
    torch.save(nn.ModuleDict({it: copy.deepcopy(net) for it in names}).state_dict(), "both.pt")
    with pytest.raises(ValueError, match="several networks"):
        gengap.measure("both.pt")
    assert gengap.measure("both.pt", select=names[0]).measures["parameters"].value == 83


class DroppedTwice(nn.Sequential):
    def forward(self, x):
        return self[2](F.dropout(self[1](self[0](x).relu()), 0.3, self.training))


def test_a_rate_is_not_taken_from_a_layer_that_a_function_drops_again(data):
    model = DroppedTwice(nn.Linear(4, 6), nn.Dropout(0.3), nn.Linear(6, 2))
    assert gengap.measure(model, data).measures["dropout_regularizer"].skipped


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_softmax_of_one_output_is_no_sigmoid(last, data):
    for call in (gengap.measure, gengap.certify):
        with pytest.raises(ValueError, match="constant for one output"):
            call(nn.Sequential(nn.Linear(4, 1), last), data)


def test_curvature_is_skipped_where_detach_cuts_a_path_that_matters(data):
    model = Finished(nn.Linear(4, 2))
    options = {"only": ["hessian_top"], "engine": "torch"}
    found = []
    for model.finish in [
        lambda z: z,
        lambda z: z - z.amax(1, True).detach(),
        lambda z: z + z.detach(),
        lambda z: z + z.data,
        lambda z: z + torch.no_grad()(torch.tanh)(z),
    ]:
        found.append(gengap.measure(model, data, **options).measures["hessian_top"])
    assert found[1].value == pytest.approx(found[0].value, 1e-3)
    assert all("by detach" in it.skipped for it in found[2:])


def test_outputs_that_were_fitted_to_several_flags_are_no_logits(data):
    x, model = data[0], nn.Linear(4, 4)
    fitted(model, x, flags := (x > 0).float(), F.mse_loss)
    with pytest.raises(ValueError, match="follows the labels 0 and 1"):
        gengap.measure(model, (x, flags))
    fitted(model, x, flags, F.binary_cross_entropy_with_logits)
    assert gengap.measure(model, (x, flags)).train.error < 0.1


@pytest.mark.parametrize("finish", [lambda z: 100 * z.sigmoid(), F.hardsigmoid])
def test_a_model_file_that_ends_in_a_scaled_probability_gives_no_logit(finish, data):
    model = Finished(nn.Linear(4, 1))
    model.finish = finish
    torch.onnx.export(model, (data[0][:2],), "risk.onnx", dynamo=False)
    for call in (gengap.measure, gengap.certify):
        with pytest.raises(ValueError, match="scaled or clipped"):
            call("risk.onnx", data)


@pytest.mark.parametrize(
    "between, gain",
    [
        (lambda z: F.relu(z) / 8, 1 / 8),
        (lambda z: 3 * F.relu(z * torch.tensor(2.0)), 6),
        (lambda z: torch.sin(30 * z), 30),
        (lambda z: 0.5 * z * (1 + torch.erf(z / 2**0.5)), 1),
    ],
)
def test_products_of_norms_count_a_constant_between_two_layers(between, gain, data):
    model = nn.Sequential(Finished(nn.Linear(4, 6)), nn.Linear(6, 2))
    model[0].finish = between
    first, last = (torch.linalg.matrix_norm(it, 2) for it in model.parameters() if it.ndim == 2)
    found = gengap.measure(model, data, engine="torch").measures["spectral_product"]
    assert found.value == pytest.approx(gain * (first * last).item(), 1e-4)


def test_labels_that_count_from_1_are_not_scored_against_outputs_from_0(data):
    (x, y), model = data, nn.Linear(4, 3)
    fitted(model, x, y)
    for call, role in [(gengap.measure, "data"), (gengap.certify, "holdout")]:
        with pytest.raises(ValueError, match="count them from 0"):
            call(model, **{role: (x, y + 1)})
    error = (model(x).argmax(1) != y).double().mean().item()
    assert gengap.measure(model, (x, y + 1), classes=[1, 2, 3]).train.error == pytest.approx(error)
    fitted(model, x, y + 1)
    error = (model(x).argmax(1) != y + 1).double().mean().item()
    assert gengap.measure(model, (x, y + 1)).train.error == pytest.approx(error)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_module_gets_no_certificate_from_sets_that_were_swapped(engine):
    torch.manual_seed(0)
    x, y = torch.randn(300, 30), torch.randint(2, (300,))
    model = nn.Sequential(nn.Linear(30, 64), nn.ReLU(), nn.Linear(64, 2))
    trained, held = (x[:200], y[:200]), (x[200:], y[200:])
    fitted(model, *trained)
    with pytest.raises(ValueError, match="seem to be swapped"):
        gengap.certify(model, holdout=trained, data=held, engine=engine)
    record = gengap.measure(model, held, test=trained, engine=engine)
    assert "seem to be swapped" in record.measures["holdout_certificate"].skipped


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.aux = nn.Linear(4, 6), nn.Linear(6, 3)
        self.left, self.right = nn.Linear(6, 1), nn.Linear(6, 1)

    def forward(self, x):
        hidden, logits = self.body(x).relu(), x.new_zeros(len(x), 2)
        logits[:, :1] = self.left(hidden)
        logits[:, 1:].add_(self.right(hidden))
        return {"logits": logits, "aux": self.aux(hidden)}


def test_a_head_that_gives_another_output_is_no_layer(data):
    record = gengap.measure(TwoHeads(), data, engine="torch")
    assert [it.name for it in record.layers] == ["body", "left", "right"]


@pytest.mark.parametrize("stride", [1, 2])
def test_kernels_stand_for_convolutions_only_where_no_windows_overlap(stride, data):
    layers = nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 3, 2, stride), nn.ReLU(), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(9 if stride == 1 else 6, 2))
    found = gengap.measure(model, data, engine="torch").measures
    assert found["frobenius_product"].value > 0
    if stride == 1:
        assert "operator norm" in found["spectral_product"].skipped
    else:
        operator = torch.autograd.functional.jacobian(model[:2], data[0][:1]).reshape(6, 4)
        norms = (torch.linalg.matrix_norm(it, 2).item() for it in (operator, model[4].weight))
        assert found["spectral_product"].value == pytest.approx(next(norms) * next(norms), 1e-4)


@pytest.mark.parametrize("mode", ["circular", "reflect", "replicate", "upsampled"])
def test_copied_values_leave_no_product_of_spectral_norms(mode, data):
    padded = nn.Conv1d(1, 3, 2, 2, 1, padding_mode=mode) if mode != "upsampled" else None
    first = padded or nn.Sequential(nn.Upsample(6), nn.Conv1d(1, 3, 2, 2))
    model = nn.Sequential(nn.Unflatten(1, (1, 4)), first, nn.ReLU(), nn.Flatten(), nn.Linear(9, 2))
    assert "stretches" in gengap.measure(model, data).measures["spectral_product"].skipped


def test_the_padding_of_a_max_pooling_adds_no_path(data):
    def measured(*steps):
        model = nn.Sequential(nn.Unflatten(1, (1, 2, 2)), first, *steps, nn.Flatten(), last)
        return gengap.measure(model, data).measures["path_norm_l1"]

    first, last = nn.Conv2d(1, 3, 1), nn.Linear(12, 2)
    pad, pool = nn.ZeroPad2d((0, 1, 0, 1)), nn.MaxPool2d(2, 1)
    assert "max pooling" in measured(nn.LeakyReLU(), pad, pool).skipped
    sums = (first.weight.flatten().abs() + first.bias.abs()).repeat_interleave(4)
    expected = (last.weight.abs() @ sums + last.bias.abs()).sum().item()
    assert measured(nn.ReLU(), pad, pool).value == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("kernel", "is_known"), [(2, True), (4, False)])
def test_a_kernel_stands_for_its_convolution_only_if_a_window_is_whole(kernel, is_known, data):
    first, last = nn.Conv1d(1, 3, kernel, kernel, 1), nn.Linear(9 if is_known else 3, 2)
    model = nn.Sequential(nn.Unflatten(1, (1, 4)), first, nn.ReLU(), nn.Flatten(), last)
    found = gengap.measure(model, data, engine="torch").measures["spectral_product"]
    operator = torch.autograd.functional.jacobian(model[:2], data[0][:1]).reshape(-1, 4)
    expected = torch.linalg.matrix_norm(operator, 2) * torch.linalg.matrix_norm(last.weight, 2)
    assert found.value == (pytest.approx(expected.item(), 1e-4) if is_known else None)


def test_a_pooling_that_rounds_up_scales_no_product():
    pool, x = nn.AvgPool2d(3, 2, 1, ceil_mode=True), torch.randn(50, 1, 8, 8)
    model = nn.Sequential(nn.Conv2d(1, 3, 1), nn.ReLU(), pool, nn.Flatten(), nn.Linear(75, 2))
    found = gengap.measure(model, (x, torch.arange(50) % 2), engine="native").measures
    expected = (model[0].weight.norm() * model[4].weight.norm()).item()
    assert found["frobenius_product"].value == pytest.approx(expected, 1e-5)
    for it in model.parameters():
        it.data **= 2
    expected = model(torch.ones(1, 1, 8, 8)).sum().sqrt().item()
    assert found["path_norm_l2"].value == pytest.approx(expected, 1e-5)


def test_a_norms_scale_for_each_value_is_no_layer():
    layers = nn.Conv2d(1, 3, 1), nn.RMSNorm([3, 4, 4]), nn.Flatten(), nn.Linear(48, 2)
    assert [it.name for it in gengap.measure(nn.Sequential(*layers)).layers] == ["0", "3"]
    state = nn.ModuleDict(zip(["conv", "ln_1", "flat", "fc"], layers, strict=True)).state_dict()
    assert [it.name for it in gengap.measure(state).layers] == ["conv", "fc"]


class Stepping(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.inner, self.offset = nn.Parameter(torch.randn(4, 6)), nn.Parameter(torch.randn(6))
        self.step, self.head = step, nn.Linear(6, 2)

    def hidden(self, x):
        return self.step(x @ self.inner + self.offset)

    def forward(self, x):
        hidden = self.hidden(x)
        self.activity = hidden.abs()
        return self.head(hidden)


@pytest.mark.parametrize(
    "step",
    [
        nn.Sequential(nn.LayerNorm(6), nn.ReLU(inplace=True)),
        nn.Sequential(nn.RMSNorm(6), nn.GELU(), nn.Dropout()),
        torch.sin,
        lambda it: ((it - it.mean(1, keepdim=True)) / 3).relu(),
    ],
)
def test_first_layer_activations_are_what_the_next_layer_takes(step, data):
    model, only = Stepping(step).eval(), ["davies_bouldin", "parameters"]
    found = gengap.measure(model, data, only=only, engine="torch").measures
    expected = davies_bouldin_score(model.hidden(data[0]).detach(), data[1])
    assert found["davies_bouldin"].value == pytest.approx(expected, 1e-4)
    assert found["parameters"].value == 4 * 6 + 6 + 6 * 2 + 2


def test_an_einsums_matrix_has_its_outputs_first(data):
    model = Written(lambda x, u, v: torch.einsum("bi,ih->bh", x, u).relu() @ v.T)
    found = gengap.measure(model, data, engine="torch").measures["l1_inf_product"].value
    expected = model.u.abs().sum(0).max() * model.v.abs().sum(1).max()
    assert found == pytest.approx(expected.item(), 1e-5)


@pytest.mark.parametrize("engine", [None, "torch"])
@pytest.mark.parametrize(
    "apply",
    [
        F.linear,
        lambda x, weight: x @ weight.T,
        lambda x, weight: (weight @ x.T).T,
        lambda x, weight: torch.einsum("bi,oi->bo", x, weight),
    ],
)
@pytest.mark.parametrize(
    "made",
    [
        lambda it: it.inner + it.up @ it.down,
        lambda it: it.inner * it.scores.sigmoid(),
    ],
)
def test_a_layer_is_the_weight_that_its_parts_make(made, apply, engine, data):
    class Assembled(nn.Module):
        def __init__(self):
            super().__init__()
            for name, shape in (
                ("inner", (6, 4)),
                ("scores", (6, 4)),
                ("up", (6, 2)),
                ("down", (2, 4)),
            ):
                self.register_parameter(name, nn.Parameter(torch.randn(shape)))
            self.head = nn.Linear(6, 2)

        def forward(self, x):
            return self.head(apply(x, made(self)).relu())

    model = Assembled()
    norms = torch.stack([made(model).norm(), model.head.weight.norm()])
    found = gengap.measure(model, data, engine=engine).measures
    assert found["frobenius_product"].value == pytest.approx(norms.prod().item(), 1e-4)
    assert found["weight_norm"].value == pytest.approx(norms.norm().item(), 1e-4)


class Equalized(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs))

    def forward(self, x):
        return F.linear(x, self.weight / 3)


@pytest.mark.parametrize("engine", [None, "torch", "no data"])
def test_a_constant_on_a_weight_counts_in_products_and_not_in_distances(engine, data):
    model = nn.Sequential(Equalized(4, 6), nn.ReLU(), Equalized(6, 2))
    start = fitted(model, *data)
    given = {} if engine == "no data" else {"data": data, "engine": engine}
    only = ["frobenius_product", "distance", "weight_norm", "flatness", "pac_bayes_init"]
    found = gengap.measure(model, init=start, only=only[: 5 if given else 3], **given).measures
    norms = torch.stack([it.norm() for it in model.parameters()])
    moved = sum((it - start[name]).square().sum() for name, it in model.named_parameters()).item()
    assert found["frobenius_product"].value == pytest.approx(norms.prod().item() / 9, 1e-4)
    assert found["weight_norm"].value == pytest.approx(norms.norm().item(), 1e-4)
    assert found["distance"].value == pytest.approx(moved**0.5, 1e-4)
    if given:
        sigma = found["flatness"].value ** -0.5
        expected = moved / (4 * sigma**2) + np.log(len(data[0]) / sigma) + 10
        assert found["pac_bayes_init"].value == pytest.approx(expected, 1e-4)


def test_noise_on_a_weights_parts_does_not_measure_the_weight(data):
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 6))
    fitted(model := nn.Sequential(normed, nn.ReLU(), nn.Linear(6, 2)), *data)
    found = gengap.measure(model, data, only=["flatness", "pac_bayes_origin"]).measures
    assert found["flatness"].value > 0 and "other tensors" in found["pac_bayes_origin"].skipped


@pytest.mark.parametrize("name", ["vloss", "valid0_auc", "oof_loss", "ood_acc"])
def test_a_held_out_score_is_no_measure(name):
    gap = np.linspace(0.01, 0.2, 12)
    found = gengap.rank(pd.DataFrame({"gap": gap, "norm": gap % 0.1, name: gap**2})).to_pandas()
    assert list(found.kendall_tau.dropna().index) == ["norm"]


def test_a_fixed_projection_leaves_no_product_of_norms(data):
    fixed = torch.randn(4, 4)
    model = Written(lambda x, u, v: ((x @ fixed).relu() @ u.T).relu() @ v.T)
    found = gengap.measure(model, data, engine="torch").measures
    assert all("no parameter" in found[f"{it}_product"].skipped for it in ("spectral", "frobenius"))


def test_outputs_with_steps_are_no_classes_for_one_label(data):
    model = nn.Sequential(nn.Linear(4, 10), nn.Unflatten(1, (5, 2)))
    torch.onnx.export(model, (data[0][:2],), "steps.onnx", dynamo=False)
    for call in [
        lambda: gengap.measure(model, data),
        lambda: gengap.certify("steps.onnx", data),
        lambda: gengap.certify(lambda x: model(x).detach(), data),
        lambda: gengap.compare({"one": model, "other": model}, data),
    ]:
        with pytest.raises(ValueError, match="one score for each class"):
            call()


def test_a_label_that_training_ignored_is_not_scored():
    torch.manual_seed(0)
    x, model = torch.randint(1, 9, (64, 12)), nn.Embedding(9, 9)
    y = x * (torch.rand(64, 12) < 0.3)
    for _ in range(3):
        fitted(model, x, y, lambda z, y: F.cross_entropy(z.transpose(1, 2), y, ignore_index=0))
    with pytest.raises(ValueError, match="never predicts the label 0"):
        gengap.measure(model, (x, y))
    assert gengap.measure(model, (x, y.masked_fill(y == 0, -100))).train.error == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_an_autoencoders_targets_are_on_the_scale_of_its_outputs(engine):
    pixels, model = torch.randint(256, (50, 64), dtype=torch.uint8), nn.Linear(64, 64)
    with pytest.raises(ValueError, match="targets look like pixels"):
        gengap.measure(model, (pixels, pixels), task="regression", engine=engine)
    found = gengap.measure(model, (pixels, pixels / 255), task="regression", engine=engine)
    expected = F.mse_loss(model(pixels / 255), pixels / 255).sqrt().item()
    assert found.train.rmse == pytest.approx(expected, 1e-4)


def test_a_distance_is_no_logit(data):
    x, model = data[0], Finished(nn.Linear(4, 1))
    model.finish = torch.abs
    with pytest.raises(ValueError, match="never negative"):
        gengap.measure(model, (x, (model(x) < model(x).median()).long()[:, 0]))


class Written(nn.Module):
    """Two layers as bare parameters, which `function` applies."""

    def __init__(self, function):
        super().__init__()
        self.u, self.v = nn.Parameter(torch.randn(4, 4)), nn.Parameter(torch.randn(3, 4))
        self.function = function

    def forward(self, x):
        return self.function(x, self.u, self.v)


def gelu(x):
    return x * (1 + torch.erf(x / 2**0.5)) * 0.5


GAMMA = torch.tensor([1.0, -2.0, 0.5, 3.0])


@pytest.mark.parametrize(
    ("function", "applied"),
    [
        (lambda x, u, v: F.linear(F.mish(F.linear(x, u) / 2), v) / 5, lambda u, v: (u / 2, v / 5)),
        (lambda x, u, v: (x @ u.T / 2 + 1).relu() @ v.t(), lambda u, v: (u / 2, v)),
        (lambda x, u, v: (x @ u).relu() @ (v.T * 3), lambda u, v: (u.T, 3 * v)),
        (
            lambda x, u, v: 16 * F.linear(x @ u.T, F.normalize(v)),
            lambda u, v: (u, 16 * F.normalize(v)),
        ),
        (lambda x, u, v: gelu((x @ u.T).div_(4)) @ v.sign().T, lambda u, v: (u / 4, v.sign())),
        (lambda x, u, v: (x @ u.T * GAMMA).relu() @ v.T, lambda u, v: (GAMMA[:, None] * u, v)),
        (lambda x, u, v: ((x - 1) / GAMMA @ u.T).relu() * GAMMA @ v.T, lambda u, v: (6 * u, v)),
        (lambda x, u, v: F.layer_norm(x @ u.T * 7, [4]) @ v.T, lambda u, v: (u, v)),
    ],
)
def test_constants_count_however_a_layer_is_written(data, function, applied):
    model = Written(function)
    found = gengap.measure(model, data, engine="torch").measures
    for name, order in [("spectral", 2), ("frobenius", "fro"), ("l1_inf", torch.inf)]:
        first, second = (torch.linalg.matrix_norm(it, order) for it in applied(model.u, model.v))
        assert found[f"{name}_product"].value == pytest.approx((first * second).item(), 1e-4)


class Sliced(nn.Sequential):
    def forward(self, x):
        return super().forward(x)[:, :3]


def test_outputs_that_are_sliced_away_are_in_no_product():
    model = Sliced(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 50))
    data = torch.randn(60, 4), torch.randint(3, (60,))
    found = gengap.measure(model, data, only=["frobenius_product"], quiet=True).measures
    product = model[0].weight.norm() * model[2].weight[:3].norm()
    assert found["frobenius_product"].value == pytest.approx(product.item(), 1e-5)


def test_a_loss_with_weights_is_no_part_of_the_network():
    parts = nn.ModuleDict({"net": nn.Linear(4, 3), "criterion": nn.Sequential(nn.Linear(3, 9))})
    torch.save(parts.state_dict(), "all.pt")
    assert gengap.measure("all.pt").measures["parameters"].value == 15


@pytest.mark.parametrize("alias", [lambda it: it.data, lambda it: it.detach()])
def test_what_a_module_writes_behind_autograd_counts(data, alias):
    class Capped(nn.Linear):
        def forward(self, x):
            alias(x := x + 0).clamp_(max=9)
            return super().forward(x)

    (x, y), model = data, Capped(4, 2)
    x[180:, 0] += 500
    found = gengap.measure(model, (x, y), only=["parameters"]).train.loss
    assert found == pytest.approx(F.cross_entropy(model(x), y).item(), 1e-4)


def test_a_layer_that_is_sparse_or_quantized_is_not_dropped_from_the_whole():
    model = nn.Sequential(nn.Conv2d(1, 4, 2), nn.Flatten(), nn.Linear(4, 3))
    quantized = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    state, weight = model.state_dict(), model[2].weight.detach()
    stored = weight.to_sparse(), torch.quantize_per_tensor(weight, 0.01, 0, torch.qint8)
    for given in quantized, quantized.state_dict(), *(state | {"2.weight": it} for it in stored):
        assert "needs every layer" in gengap.measure(given).measures["parameters"].skipped
    recurrent = nn.Sequential(nn.Linear(4, 4), nn.LSTM(4, 4))
    recurrent = torch.ao.quantization.quantize_dynamic(recurrent, {nn.LSTM})
    torch.save(recurrent.state_dict(), "recurrent.pt")
    assert gengap.measure("recurrent.pt").measures["parameters"].skipped
    with pytest.raises(ValueError, match="packed weights"):
        gengap.measure(recurrent)
    with pytest.raises(TypeError, match="weights of its own"):
        gengap.measure({"body": model[0].state_dict(), "head.weight": weight})


@pytest.mark.parametrize("score", ["acc", "rmse", "loss"])
@pytest.mark.parametrize(
    "other",
    [
        *("std_err", "acc_err", "acc_std", "calibration_error", "grad_acc", "acc_drop"),
        *("best_acc_epoch", "loss_weight", "baseline_acc", "error_reduction"),
    ],
)
def test_a_gap_is_not_made_of_spreads(score, other):
    random, gap = np.random.default_rng(0), np.linspace(0.01, 0.2, 12)
    runs = pd.DataFrame({"norm": range(12), f"train_{score}": random.uniform(0.5, 0.7, 12)})
    runs[f"test_{score}"] = runs[f"train_{score}"] + (-gap if score == "acc" else gap)
    runs = runs.assign(
        **{f"{it}_{other}": random.uniform(0.01, 0.02, 12) for it in ("train", "test")}
    )
    assert gengap.rank(runs, quiet=True).to_pandas().kendall_tau["norm"] == pytest.approx(1)


def test_a_log_probability_is_no_logit():
    class Logged(nn.Linear):
        def forward(self, x):
            return (super().forward(x).mul(9).sigmoid() + 1e-8).log()

    model, x = Logged(4, 1), torch.randn(200, 4)
    with pytest.raises(ValueError, match="log-probability"):
        gengap.measure(model, (x, (model(x)[:, 0] > -0.69).long()))


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize(
    "end",
    [lambda it: it.sigmoid().clamp(1e-7, 0.99), lambda it: (it.sigmoid() + (2 * it).sigmoid()) / 2],
)
def test_a_probability_is_not_predicted_from_as_a_logit(end, count):
    class Squashed(nn.Linear):
        def forward(self, x):
            return end(super().forward(x))

    x = torch.randn(count, 4)
    torch.onnx.export(Squashed(4, 1), (x[:1],), "model.onnx", dynamo=False)
    np.save("x.npy", x)
    line = [sys.executable, "-m", "gengap", "predict", "model.onnx", "x.npy", "--task"]
    refused = subprocess.run([*line, "classification"], capture_output=True, text=True)
    assert refused.returncode == 2 and "probability" in refused.stderr
    assert len(subprocess.check_output([*line, "regression"]).split()) == count + 1


@pytest.mark.parametrize(
    ("train", "test", "other"),
    [
        ("mean_train_d2_absolute_error_score", "mean_test_d2_absolute_error_score", "time"),
        ("train_acc", "val_acc", "test_acc_top5"),
        ("train_acc", "val_acc", "test_ood_acc"),
        ("train_acc", "final_test_acc", "val_acc"),
        ("Loss/train_accuracy", "Loss/val_accuracy", "Loss/val_loss"),
    ],
)
def test_a_gap_is_made_of_one_score_on_both_sides(train, test, other):
    random, gap = np.random.default_rng(0), np.linspace(0.01, 0.2, 12)
    runs = pd.DataFrame({"norm": range(12), train: random.uniform(0.5, 0.7, 12)})
    runs[test], runs[other] = runs[train] - gap, random.uniform(0.5, 0.7, 12)
    assert gengap.rank(runs).to_pandas().iloc[0].kendall_tau == pytest.approx(1)
    if other.endswith("top5"):
        with pytest.raises(ValueError, match="no pair"):
            gengap.rank(runs.drop(columns=test))


@pytest.mark.parametrize(
    ("name", "sign"), [("{}_loss_dice", 1), ("mean_{}_score", -1), ("{}_dice", -1)]
)
def test_a_score_of_unclear_direction_is_refused_where_the_runs_belie_its_name(name, sign):
    def ranked(gap):
        runs = {"norm": range(12), name.format("train"): 0.5, name.format("test"): 0.5 + gap}
        return gengap.rank(pd.DataFrame(runs)).ranking[0].kendall_tau

    assert ranked(sign * np.linspace(0.01, 0.2, 12)) == pytest.approx(1)
    with pytest.raises(ValueError, match="whether more is better"):
        ranked(-sign * np.linspace(0.01, 0.2, 12))


def test_errors_under_an_accuracys_name_are_refused():
    runs = pd.DataFrame(
        {"norm": range(12), "train_acc": 0.02, "val_acc": np.linspace(0.1, 0.2, 12)}
    )
    with pytest.raises(ValueError, match="whether more is better"):
        gengap.rank(runs)


@pytest.mark.parametrize("variant", ["acc_class0", "max_error", "teacher_acc"])
def test_a_score_of_the_whole_comes_before_one_of_a_part(variant):
    gap = np.linspace(0.01, 0.2, 12)
    runs = {"norm": gap, "train_loss": 0.3, "val_loss": 0.3 + gap}
    runs |= {f"train_{variant}": 0.5, f"val_{variant}": np.resize([0.5, 0.4, 0.6], 12)}
    assert gengap.rank(pd.DataFrame(runs)).to_pandas().kendall_tau["norm"] == 1


@pytest.mark.parametrize("whole", [1, 100])
def test_runs_that_did_not_fit_are_known_by_their_accuracy(whole):
    train = np.resize([1, 0.99, 0.995, 0.98], 16)
    runs = {
        "norm": range(16),
        "train_acc": train * whole,
        "val_acc": np.linspace(0.9, 0.6, 16) * whole,
    }
    assert gengap.rank(pd.DataFrame(runs), max_train_error=0.01).ranking[0].runs == 12


def test_runs_are_not_pooled_across_data_or_units_and_an_error_bar_is_no_score():
    gap, half = np.linspace(0.02, 0.1, 12), np.arange(12) % 2
    runs = pd.DataFrame({"norm": gap, "train_acc": 0.99, "test_acc": 0.99 - gap})
    with pytest.raises(ValueError, match="different tasks or data"):
        gengap.rank(runs.assign(dataset=np.array(["mnist", "cifar"])[half]))
    with pytest.raises(ValueError, match="in percent in some rows"):
        gengap.rank({"norm": gap, "train_err": 0 * gap, "test_err": gap * 100.0**half})
    with pytest.raises(ValueError, match="only 0 and 1"):
        gengap.rank(runs.assign(gap=half))
    barred = runs.assign(train_err=0.001, test_err=0.002 + half / 1000, dataset="mnist")
    assert gengap.rank(barred).to_pandas().kendall_tau["norm"] == 1


@pytest.mark.parametrize("form", ["added", "looked up", "joined"])
def test_position_embeddings_are_no_factor_of_a_lipschitz_constant(form):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.places = nn.Linear(4, 6), nn.Embedding(5, 6)
            self.last = nn.Linear(60 if form == "joined" else 30, 2)

        def forward(self, x):
            own = self.places(torch.arange(5)) if form == "looked up" else self.places.weight
            x, own = self.first(x), own.expand(len(x), 5, 6)
            return self.last(
                (torch.cat([own, x], 1) if form == "joined" else x + own).relu().flatten(1)
            )

    model, data = Net(), (torch.randn(50, 5, 4), torch.arange(50) % 2)
    norms = [torch.linalg.matrix_norm(it.weight, 2).item() for it in (model.first, model.last)]
    found = gengap.measure(model, data, only="spectral_product").measures["spectral_product"]
    assert found.value == pytest.approx(np.prod(norms), 1e-4)


@pytest.mark.parametrize(
    "values",
    [
        ["100,10", "100,100"],
        ["100,10", "100,100", "100,100,100"],
        ["2.1", "2.10"],
        ["Cc", "cC"],
        ["011", "11"],
    ],
)
def test_two_settings_are_not_merged_as_one_decimal(values):
    runs = pd.DataFrame(
        {"hidden": np.resize(values, 12), "norm": range(12), "gap": np.linspace(0, 1, 12)}
    )
    with pytest.raises(ValueError, match="one setting or two"):
        gengap.rank(runs, settings=["hidden"])


@pytest.mark.parametrize(
    ("outputs", "dim", "passes"), [(8, 1, 9), (12, 1, 9), (8, 0, 9), (8, 0, 0)]
)
def test_spectral_norm_is_applied_along_its_own_axis(outputs, dim, passes):
    for seed in range(5):
        torch.manual_seed(seed)
        layer = nn.utils.spectral_norm(nn.Linear(8, outputs), dim=dim)
        for is_training in [True] * passes + [False]:
            layer.train(is_training)(torch.ones(8))
        found = gengap.measure(layer.state_dict()).layers[0].frobenius
        assert found == pytest.approx(layer.weight.norm().item(), 1e-3)


def test_the_spread_of_a_bayesian_layer_is_no_layer():
    state = {"fc.weight_mu": torch.ones(2, 8), "fc.weight_rho": torch.full((2, 8), -5.0)}
    assert gengap.measure(state).measures["weight_norm"].value == pytest.approx(4)


def test_prototypes_that_are_subtracted_stay_a_layer(data):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.centres = nn.Linear(4, 6), nn.Parameter(torch.randn(2, 6))

        def forward(self, x):
            return -(self.first(x).relu()[:, None] - self.centres).square().sum(2)

    model = Net()
    found = gengap.measure(model, data).measures["frobenius_product"].value
    assert found == pytest.approx((model.first.weight.norm() * model.centres.norm()).item(), 1e-4)


DROPOUTS = {
    "in series": (lambda it, h: it.head(it.own(it.other(h))), 0.55),
    "beside another head's": (lambda it, h: [it.other(h), it.head(it.own(h)), it.other(h)][1], 0.1),
    "another head's alone": (lambda it, h: [it.other(h), it.head(h)][1], None),
    "a mean of outputs": (lambda it, h: (it.head(it.own(h)) + it.head(it.own(h))) / 2, None),
    "a mean of inputs": (lambda it, h: it.head((it.own(h) + it.own(h)) / 2), None),
}


@pytest.mark.parametrize("form", DROPOUTS)
def test_only_dropouts_in_series_before_the_head_give_its_rate(form, data):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.head = nn.Linear(4, 6), nn.Linear(6, 2)
            self.own, self.other = nn.Dropout(0.1), nn.Dropout(0.5)

        def forward(self, x):
            return DROPOUTS[form][0](self, self.first(x).relu())

    record = gengap.measure(Net(), data, only="weight_norm", engine="torch")
    assert record.to_dict()["spec"].get("dropout") == DROPOUTS[form][1]


def test_a_setting_is_one_whether_it_was_logged_in_32_bits_or_in_64():
    random, rates = np.random.default_rng(0), np.resize([0.1, 0.01, 0.001], 24)
    runs = pd.DataFrame({"lr": rates, "width": np.arange(24) // 6})
    runs = runs.assign(norm=random.random(24), gap=random.random(24))
    mixed = runs.assign(lr=np.where(random.random(24) < 0.5, rates, rates.astype(np.float32)))
    one, other = (gengap.rank(it, settings=["lr", "width"]).ranking[0] for it in (runs, mixed))
    assert one.granulated_tau == other.granulated_tau


def test_a_loss_that_is_called_negative_need_not_be_negated():
    def ranked(name):
        runs = {"norm": gap, f"train_{name}": np.full(12, 0.3), f"val_{name}": 0.3 + gap}
        return gengap.rank(pd.DataFrame(runs)).ranking[0].kendall_tau

    gap = np.linspace(0.01, 0.2, 12)
    assert ranked("neg_log_likelihood_loss") == pytest.approx(1)
    with pytest.raises(ValueError, match="whether more is better"):
        ranked("neg_sampling_loss")


def test_a_padding_row_that_a_tied_head_trains_has_its_curvature():
    x, found = torch.randint(3, (60, 1)), []
    model = nn.Sequential(nn.Embedding(6, 2), nn.Flatten(), nn.Linear(2, 6))
    model[2].weight = model[0].weight
    for model[0].padding_idx in None, 0:
        record = gengap.measure(model, (x, torch.arange(60) % 6), only=["hessian_top"])
        found.append(record.measures["hessian_top"].value)
    assert found[0] == found[1] and "forward" not in vars(model[0])


def test_an_embeddings_gradient_is_that_of_the_loss():
    x = torch.randint(6, (60, 3))
    model = nn.Sequential(nn.Embedding(6, 2), nn.Flatten(), nn.Linear(6, 2))
    found = []
    for model[0].scale_grad_by_freq in False, True:
        record = gengap.measure(model, (x, x[:, 0] % 2), only=["hessian_trace"])
        found.append(record.measures["hessian_trace"].value)
    assert found[0] == found[1] and model[0].scale_grad_by_freq


@pytest.mark.parametrize(
    ("step", "engine"),
    [
        (lambda it: it.relu() - 0.01 * (-it).relu(), None),
        (lambda it: (it.relu() + it.relu() + it.relu()) / 3, None),
        (lambda it: it * F.relu6(it + 3) / 6, "torch"),
    ],
)
def test_an_activations_own_constants_scale_no_product(step, engine, data):
    model = Stepping(step)
    found = gengap.measure(model, data, engine=engine).measures["frobenius_product"].value
    assert found == pytest.approx((model.inner.norm() * model.head.weight.norm()).item(), 1e-4)


def test_initial_weights_have_their_own_mask(data):
    class Masked(nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight * self.mask, self.bias)

    model = Masked(4, 2, bias=False)
    model.register_buffer("mask", torch.ones(2, 4))
    start = copy.deepcopy(model.state_dict())
    model.mask[:, 1:] = 0
    for engine in None, "torch":
        found = gengap.measure(model, data, init=start, engine=engine).measures["distance"].value
        assert found == pytest.approx(model.weight[:, 1:].norm().item(), 1e-5)
