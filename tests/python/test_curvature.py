"""Curvature of the models that people study, against ARPACK and whole Hessians from autograd.

GENGAP_DEVICE=cuda runs these on a GPU.
"""

import os

import gengap
import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = os.environ.get("GENGAP_DEVICE", "cpu")
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def texts(count, width):
    mask = (torch.arange(width) < torch.randint(3, width + 1, (count, 1))).long()
    return {"input_ids": torch.randint(1, 12, (count, width)) * mask, "attention_mask": mask}


def images():
    return [
        {"pixel_values": torch.randn(24, 1, 8, 8), "labels": torch.randint(3, (24,))} for _ in "ab"
    ]


def resnet():
    sizes = {"embedding_size": 3, "hidden_sizes": [3, 4], "depths": [1, 1], "layer_type": "basic"}
    config = transformers.ResNetConfig(num_channels=1, num_labels=3, **sizes)
    return transformers.ResNetForImageClassification(config), images()


def vit():
    sizes = {"image_size": 8, "patch_size": 4, "num_channels": 1, "num_labels": 3}
    return transformers.ViTForImageClassification(
        transformers.ViTConfig(**sizes, **SMALL)
    ), images()


def bert_with_lora():
    config = transformers.BertConfig(vocab_size=12, initializer_range=0.3, **SMALL)
    lora = LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["query", "value"])
    batches = [texts(24, width) | {"labels": torch.randint(2, (24,))} for width in (6, 9)]
    for batch in batches:
        batch["token_type_ids"] = batch["input_ids"] % 2
    return get_peft_model(transformers.BertForSequenceClassification(config), lora), batches


def padded_gpt2():
    sizes = {"n_positions": 9, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_inner": 8}
    config = transformers.GPT2Config(vocab_size=12, bos_token_id=0, eos_token_id=0, **sizes)
    batches = [texts(16, width) for width in (7, 9)]
    for batch in batches:
        batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return transformers.GPT2LMHeadModel(config), batches


def mean_loss(model, batches):
    """From the model's own loss on each batch."""
    labels = [it["labels"] for it in batches]
    counts = [(it[:, 1:] >= 0).sum() if it.ndim > 1 else len(it) for it in labels]
    return sum(model(**it).loss * n for it, n in zip(batches, counts, strict=True)) / sum(counts)


def listed(measures):
    return [it["value"] for it in measures["hessian_eigenvalues"].details["eigenvalues"]]


def hessian_of(loss, parameters):
    slopes = torch.autograd.grad(loss, parameters, create_graph=True, materialize_grads=True)
    slopes = torch.cat([it.flatten() for it in slopes])
    rows = (
        torch.autograd.grad(it, parameters, retain_graph=True, materialize_grads=True)
        for it in slopes
    )
    return (
        torch.stack([torch.cat([it.flatten() for it in row]) for row in rows])
        .double()
        .cpu()
        .numpy()
    )


@pytest.mark.parametrize("make", [resnet, vit, bert_with_lora, padded_gpt2])
def test_the_top_eigenvalues_and_the_trace_are_autograds(make):
    torch.manual_seed(0)
    model, batches = make()
    model, batches = model.to(DEVICE), [{k: it.to(DEVICE) for k, it in b.items()} for b in batches]
    parameters = [it for it in model.parameters() if it.requires_grad]
    optimizer = torch.optim.Adam(parameters, 0.02)
    model.train()
    for _ in range(15):
        optimizer.zero_grad()
        mean_loss(model, batches).backward()
        optimizer.step()

    only = ["hessian_top", "hessian_trace", "hessian_eigenvalues"]
    record = gengap.measure(
        model, batches, only=only, parameters="trainable", eigenvalues=3, tolerance=0.05, quiet=True
    )
    with sdpa_kernel(SDPBackend.MATH):
        loss = mean_loss(model.eval(), batches)
        hessian = hessian_of(loss, parameters)
    operator = LinearOperator(hessian.shape, hessian.__matmul__, dtype=float)
    tops = eigsh(operator, 3, which="LA")[0][::-1]
    assert record.train.loss == pytest.approx(loss.item(), 1e-4)
    assert listed(record.measures) == pytest.approx(tops, 0.005)
    trace = record.measures["hessian_trace"]
    assert abs(trace.value - hessian.trace()) <= 3 * trace.standard_error <= 0.16 * trace.value
    top = gengap.measure(model, batches, only=only[:1], parameters="trainable", quiet=True)
    assert top.measures["hessian_top"].value == pytest.approx(tops[0], 0.005)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_the_gauss_newton_matrix_is_the_one_from_the_jacobian(engine):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    x, y = 2 * torch.randn(60, 4), torch.randint(3, (60,))
    only = ["gauss_newton_top", "gauss_newton_trace", "hessian_eigenvalues"]
    found = gengap.measure(model, (x, y), only=only, engine=engine, quiet=True).measures

    own = dict(model.named_parameters())
    parts = torch.func.jacrev(lambda it: torch.func.functional_call(model, it, x))(own)
    jacobian, p = torch.cat([it.flatten(2) for it in parts.values()], 2), model(x).softmax(1)
    inner = torch.diag_embed(p) - p[:, :, None] * p[:, None]
    matrix = (jacobian.mT @ inner @ jacobian).mean(0).detach().numpy()
    assert found["gauss_newton_top"].value == pytest.approx(np.linalg.eigvalsh(matrix)[-1], 2e-3)
    trace = found["gauss_newton_trace"]
    assert abs(trace.value - matrix.trace()) <= 3 * trace.standard_error < 0.3 * trace.value
    tops = np.linalg.eigvalsh(hessian_of(F.cross_entropy(model(x), y), [*own.values()]))[:-6:-1]
    assert listed(found) == pytest.approx(tops, 5e-3)


def test_a_glob_chooses_a_block_of_the_hessian_and_the_bounds_stay():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3))
    x, y = torch.randn(60, 4), torch.randint(3, (60,))
    record = gengap.measure(model, (x, y), only=["hessian_top", "path_norm_l2"], parameters="0.*")
    block = hessian_of(F.cross_entropy(model(x), y), [*model[0].parameters()])
    assert record.measures["hessian_top"].value == pytest.approx(
        np.linalg.eigvalsh(block)[-1], 2e-3
    )
    assert record.measures["path_norm_l2"].value > 0 and record.spec["parameters"] == "0.*"
    with pytest.raises(ValueError, match="none is 'attention'"):
        gengap.measure(model, (x, y), parameters="attention")


def test_the_learning_coefficient_of_a_live_linear_regression_is_half_its_parameters():
    torch.manual_seed(0)
    model, x = nn.Linear(5, 1), 5 * torch.randn(2000, 5)
    model.bias.requires_grad_(False)
    data = x, model(x).detach() + 0.1 * torch.randn(2000, 1)
    options = {"parameters": "trainable", "engine": "torch", "quiet": True}
    found = gengap.measure(model, data, only=["learning_coefficient"], **options)
    assert found.measures["learning_coefficient"].value == pytest.approx(2.5, 0.1)


def test_weight_normalization_has_the_curvature_of_its_formula():
    torch.manual_seed(0)
    model, x, y = (
        nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)),
        torch.randn(40, 6),
        torch.randint(3, (40,)),
    )
    bias, length, direction = model.parameters()
    loss = F.cross_entropy(F.linear(x, length * F.normalize(direction), bias), y)
    top = np.linalg.eigvalsh(hessian_of(loss, [bias, length, direction]))[-1]
    found = gengap.measure(model, (x, y), only=["hessian_top"], quiet=True)
    assert found.measures["hessian_top"].value == pytest.approx(top, 1e-4)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_budget_decides_what_is_measured_and_no_value(engine):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 3)).eval()
    data = torch.randn(50, 4), torch.randint(3, (50,))
    only = ["hessian_top", "weight_norm"]
    free, ample, spent = (
        gengap.measure(model, data, only=only, engine=engine, budget=it).measures
        for it in (None, 60, 1e-9)
    )
    assert free["hessian_top"].value == ample["hessian_top"].value
    assert "budget" in spent["hessian_top"].skipped
    assert spent["weight_norm"].value == free["weight_norm"].value


def test_a_tiny_modules_trace_is_its_whole_diagonal():
    model = nn.Sequential(nn.Linear(3, 4), nn.Mish(), nn.Linear(4, 2))
    x, y, own = torch.randn(90, 3), torch.randint(2, (90,)), dict(model.named_parameters())

    def loss(weights):
        return nn.functional.cross_entropy(torch.func.functional_call(model, weights, x), y)

    blocks = torch.func.hessian(loss)(own)
    trace = sum(blocks[name][name].reshape(it.numel(), -1).trace() for name, it in own.items())
    found = gengap.measure(model, (x, y), only=["hessian_trace"]).measures["hessian_trace"]
    assert found.value == pytest.approx(trace.item(), 1e-5)


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, fault):
        ctx.save_for_backward(x, x.sigmoid())
        ctx.fault = fault
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, seed):
        x, saved = ctx.saved_tensors
        s = saved if ctx.fault == "saved" else x.sigmoid()
        return seed * s * (1 + x * (1 - s)) * (-1 if ctx.fault == "reversed" else 1), None


class ByHand(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.first, self.norm, self.last = (
            fault,
            nn.Linear(4, 6),
            nn.LayerNorm(6),
            nn.Linear(6, 3),
        )

    def forward(self, x):
        hidden = self.norm(self.first(x))
        return self.last(Swish.apply(hidden, self.fault) if self.fault else F.silu(hidden))


@pytest.mark.parametrize(
    ("fault", "cause"), [("none", None), ("saved", "second derivative"), ("reversed", "gradient")]
)
def test_a_backward_pass_written_by_hand_is_right_or_skipped(fault, cause):
    def top(fault):
        torch.manual_seed(0)
        data = torch.randn(64, 4), torch.randint(3, (64,))
        return gengap.measure(ByHand(fault), data, only=["hessian_top"], quiet=True).measures[
            "hessian_top"
        ]

    if cause:
        assert cause in top(fault).skipped
    else:
        assert top(fault).value == pytest.approx(top(None).value, 1e-3)
