"""Labels and losses other than one class for each example, against PyTorch's own losses."""

import json
import math
import subprocess
import sys
from pathlib import Path

import gengap
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from datasets import ClassLabel, Dataset
from test_curvature import SMALL, hessian_of, padded_gpt2
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torch.nn import functional as F


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tagged():
    tags = torch.randint(4, (30, 7)).masked_fill(torch.rand(30, 7) < 0.3, -100)
    model = nn.Sequential(nn.Embedding(20, 3), nn.Linear(3, 4))
    return model, torch.randint(20, (30, 7)), tags, lambda o, y: F.cross_entropy(o.mT, y), None


def pixels():
    x, y = torch.randn(20, 2, 5, 5), torch.randint(3, (20, 5, 5))
    return nn.Conv2d(2, 3, 3, padding=1), x, y, F.cross_entropy, None


def soft_pixels():
    model, x, *_ = pixels()
    return model, x, torch.randn(20, 3, 5, 5).softmax(1), F.cross_entropy, None


def masks():
    model, x, *_ = pixels()
    return (
        model,
        x,
        torch.randint(2, (20, 3, 5, 5)).float(),
        F.binary_cross_entropy_with_logits,
        None,
    )


def dense(y, loss, own=None):
    return (
        nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)),
        torch.randn(50, 4),
        y,
        loss,
        own,
    )


def focal(outputs, labels):
    each = F.cross_entropy(outputs, labels, reduction="none")
    return (1 - (-each).exp()) ** 2 * each


def huber(outputs, targets):
    return F.huber_loss(outputs, targets, reduction="none").sum(1)


TASKS = {
    "tokens": tagged,
    "pixels": pixels,
    "soft pixels": soft_pixels,
    "masks": masks,
    "soft": lambda: dense(torch.randn(50, 3).softmax(1).round(decimals=2), F.cross_entropy),
    "several": lambda: dense(torch.randint(2, (50, 3)).float(), F.binary_cross_entropy_with_logits),
    "focal": lambda: dense(torch.randint(3, (50,)), lambda o, y: focal(o, y).mean(), own=focal),
    "huber": lambda: dense(torch.randn(50, 3), lambda o, y: huber(o, y).mean(), own=huber),
}


@pytest.mark.parametrize("task", TASKS)
def test_the_loss_and_its_curvature_are_pytorchs(task):
    model, x, y, loss, own = TASKS[task]()
    only = ["hessian_top", "margin"]
    record = gengap.measure(model, (x, y), only=only, loss=own, batch_size=8)
    expected = loss(model(x), y)
    assert record.train.loss == pytest.approx(expected.item(), 1e-5) and "rmse" not in record.train
    top = np.linalg.eigvalsh(hessian_of(expected, [*model.parameters()]))[-1]
    assert record.measures["hessian_top"].value == pytest.approx(top, 2e-3)
    assert (record.measures["margin"].value is not None) == (task in ("soft", "focal"))


def test_tokens_are_counted_and_no_measure_takes_them_for_a_regression():
    model, x, y, loss, _ = tagged()
    record = gengap.measure(model, (x[:20], y[:20]), test=(x[20:], y[20:]), all=True, quiet=True)
    outputs, scored = model(x[20:]), y[20:] >= 0
    assert record.test.tokens == scored.sum()
    assert record.test.error == pytest.approx(
        (outputs.argmax(2) != y[20:])[scored].double().mean().item()
    )
    assert record.test.perplexity == pytest.approx(loss(outputs, y[20:]).exp().item(), 1e-5)
    assert {it.status for it in record.measures.values()} == {None, "measure"}


def test_a_language_models_labels_are_shifted_once_however_they_come():
    model, batches = padded_gpt2()
    batch = batches[0]
    expected = model.eval()(**batch).loss.item()
    bare = {name: it for name, it in batch.items() if name != "labels"}
    shifted = F.pad(batch["labels"][:, 1:], (0, 1), value=-100)
    for labels in ({}, {"labels": batch["input_ids"]}, {"labels": shifted}):
        record = gengap.measure(model, [bare | labels], only=["parameters"], quiet=True)
        assert record.train.loss == pytest.approx(expected, 1e-5)


def test_what_could_be_read_two_ways_is_asked_for():
    model, ids = nn.Sequential(nn.Embedding(9, 3), nn.Linear(3, 9)), torch.randint(9, (20, 5))
    with pytest.raises(ValueError, match="causal-lm"):
        gengap.measure(model, (ids, ids))
    record = gengap.measure(model, (ids, ids), task="causal-lm", only=["parameters"])
    assert record.train.loss == pytest.approx(
        F.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:]).item()
    )
    with pytest.raises(ValueError, match="which axis"):
        gengap.measure(model, (torch.randint(9, (20, 9)), torch.randint(9, (20, 9))))
    with pytest.raises(ValueError, match="one value for each example"):
        gengap.measure(model, (ids, ids), loss=lambda outputs, _: outputs.mean())
    with pytest.raises(ValueError, match="one class for each example"):
        gengap.certify(model, (ids, ids.flip(1)))


def test_a_failure_names_the_measure_and_the_batch_and_changes_nothing():
    class Frail(nn.Linear):
        def forward(self, x):
            if (x > 90).any() and (self.always or torch.is_grad_enabled()):
                raise torch.OutOfMemoryError("too large")
            return super().forward(x)

    model, x, y = Frail(4, 3), torch.randn(40, 4), torch.randint(3, (40,))
    x[25] = 99
    for model.always, words in [(True, ["scores", "batch 3"]), (False, ["hessian_top", "batch"])]:
        with pytest.raises(torch.OutOfMemoryError) as caught:
            gengap.measure(model, (x, y), only=["hessian_top"], engine="torch", batch_size=10)
        assert all(word in " ".join(caught.value.__notes__) for word in words)
        assert model.training and model.weight.grad is None


def test_the_drop_rate_is_the_modules_own():
    x, y = torch.randn(40, 4), torch.randint(3, (40,))
    body = [nn.Dropout(0.1), nn.Linear(4, 6), nn.LayerNorm(6), nn.ReLU()]
    model = nn.Sequential(*body, nn.Dropout(0.3), head := nn.Linear(6, 3)).eval()
    found = gengap.measure(model, (x, y), only=["dropout_regularizer"], quiet=True)
    expected = gengap.torch.dropout_regularizer(model[:-1](x), head.weight, 0.3).item()
    assert found.measures["dropout_regularizer"].value == pytest.approx(expected, 1e-4)
    found = gengap.measure(
        nn.Sequential(*body, head), (x, y), only=["dropout_regularizer"], quiet=True
    )
    assert found.measures["dropout_regularizer"].skipped


def test_a_tracker_says_why_a_measure_is_skipped():
    model, x, y, *_ = tagged()
    tracker = gengap.torch.Tracker(model, (x[:20], y[:20]), test=(x[20:], y[20:]), only=["margin"])
    with pytest.warns(gengap.GengapWarning, match="margin is skipped: needs one class"):
        row = tracker.step()
    assert row["gap"] == pytest.approx(row["test_error"] - row["train_error"])


WORDS = ["pad", *"abcdefghijk"]


def saved(model):
    tokenizer = Tokenizer(models.WordLevel({it: at for at, it in enumerate(WORDS)}, "pad"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="pad")
    for it in (tokenizer, model):
        it.save_pretrained("model")
    return model.eval()


def test_the_command_measures_a_classifiers_folder_on_a_table():
    names = {0: "Bad", 1: "Good"}
    config = transformers.BertConfig(vocab_size=12, id2label=names, initializer_range=0.5, **SMALL)
    model = saved(transformers.BertForSequenceClassification(config))
    rows = [(torch.randint(1, 12, (5 + at % 20,)), at % 2) for at in range(40)]
    lines = [
        f"{at};{' '.join(WORDS[it] for it in ids)};{names[y].lower()}"
        for at, (ids, y) in enumerate(rows)
    ]
    Path("t.csv").write_text("\n".join(["id;review;label", *lines]))
    line = "-m gengap measure model --data t.csv --text review --only margin,parameters --json"
    record = json.loads(subprocess.check_output([sys.executable, *line.split()]))
    losses = [model(ids[None], labels=torch.tensor([y])).loss.item() for ids, y in rows]
    assert record["train"]["loss"] == pytest.approx(np.mean(losses), 1e-4)
    assert record["spec"]["model"] == "model" and record["spec"]["data"] == "t.csv"

    authors = [f"{at % 200};{' '.join(np.random.choice(WORDS[1:], 9))}" for at in range(400)]
    tastes = np.random.choice(["good", "bad"], 200)
    for name, part in ("a.csv", range(200)), ("b.csv", range(200, 400)):
        lines = [f"{authors[at]};{tastes[at % 200]}" for at in part]
        Path(name).write_text("\n".join(["author_id;review;label", *lines]))
    for options in {}, {"group": "author_id"}:
        with pytest.raises(ValueError, match="group"):
            gengap.measure("model", "a.csv", test="b.csv", text="review", **options)

    Path("t.csv").write_text("review,label\na b,good\nb c,neutral\n")
    with pytest.raises(ValueError, match="line 3: the label 'neutral'"):
        gengap.measure("model", "t.csv")
    model.config.label2id = {"Bad": 1, "Good": 0}
    saved(model)
    with pytest.raises(ValueError, match="label2id disagree"):
        gengap.measure("model", "t.csv")


def test_stars_are_not_taken_for_indices():
    names = {0: "1 star", 1: "2 stars", 2: "3 stars"}
    config = transformers.BertConfig(vocab_size=12, id2label=names, **SMALL)
    saved(transformers.BertForSequenceClassification(config))
    Path("t.csv").write_text("text,label\na b,1\nb c,2\n")
    with pytest.raises(ValueError, match="could be indices"):
        gengap.measure("model", "t.csv")
    Path("t.csv").write_text("text,label\na b,0\nb c,2\n")
    assert gengap.measure("model", "t.csv", only=["parameters"]).train.examples == 2


def test_a_data_sets_class_names_meet_the_models():
    names = {0: "Bad", 1: "Good"}
    config = transformers.BertConfig(vocab_size=12, id2label=names, initializer_range=0.5, **SMALL)
    model = saved(transformers.BertForSequenceClassification(config))
    ids, labels = torch.randint(1, 12, (40, 6)), torch.arange(40) % 3 % 2
    texts = [" ".join(WORDS[it] for it in row) for row in ids]
    for order, own in (["bad", "good"], labels), (["good", "bad"], 1 - labels):
        data = Dataset.from_dict({"text": texts, "label": own, "input_ids": ids})
        data = data.cast_column("label", ClassLabel(names=order))
        data.remove_columns("input_ids").to_parquet("t.parquet")
        found = gengap.measure("model", "t.parquet", only=["parameters"], quiet=True)
        assert found.train.loss == pytest.approx(model(ids, labels=labels).loss.item(), 1e-5)
    loader = torch.utils.data.DataLoader(data.remove_columns("text").with_format("torch"), 8)
    with pytest.raises(ValueError, match="id2label"):
        gengap.measure(model, loader)


@pytest.mark.parametrize("problem", ["regression", "multi_label_classification"])
def test_a_models_configured_task_comes_before_what_its_labels_seem(problem):
    config = transformers.BertConfig(vocab_size=12, problem_type=problem, **SMALL)
    model = transformers.BertForSequenceClassification(config).eval()
    batch = {"input_ids": torch.randint(12, (20, 5)), "labels": torch.eye(2).repeat(10, 1)}
    found = gengap.measure(model, [batch], only=["parameters"], engine="torch").train
    loss = found.rmse**2 if problem == "regression" else found.loss
    assert loss == pytest.approx(model(**batch).loss.item(), 1e-4)


def test_a_decoders_texts_are_not_padded_with_a_token_that_it_takes_for_text():
    config = padded_gpt2()[0].config
    config.pad_token_id, config.id2label = 11, {0: "1", 1: "2"}
    model = saved(transformers.GPT2ForSequenceClassification(config))
    Path("t.csv").write_text("text,label\na b,1.0\nb c d e,1.0\nc,1\n")
    losses = [
        model(torch.tensor([it]), labels=torch.tensor([0])).loss.item()
        for it in ([1, 2], [2, 3, 4, 5], [3])
    ]
    found = gengap.measure("model", "t.csv", only=["parameters"], quiet=True)
    assert found.train.loss == pytest.approx(np.mean(losses), 1e-5)


@pytest.mark.parametrize("family", ["FNet", "XLNet"])
def test_texts_are_not_padded_for_a_model_that_reads_padding(family):
    kind = getattr(transformers, f"{family}ForSequenceClassification")
    sizes = {"d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 8} if family == "XLNet" else SMALL
    config = kind.config_class(vocab_size=12, pad_token_id=0, initializer_range=0.5, **sizes)
    model, ids = saved(kind(config)), [torch.randint(1, 12, (3 + it,)) for it in range(12)]
    texts = [" ".join(WORDS[it] for it in row) for row in ids]
    pd.DataFrame({"text": texts, "label": np.arange(12) % 2}).to_csv("t.csv", index=False)
    losses = [model(it[None], labels=torch.tensor([at % 2])).loss for at, it in enumerate(ids)]
    found = gengap.measure("model", "t.csv", only=["parameters"], quiet=True)
    assert found.train.loss == pytest.approx(torch.stack(losses).mean().item(), 1e-4)


def test_a_table_of_one_text_column_is_not_split_at_its_spaces():
    saved(padded_gpt2()[0])
    texts = pd.DataFrame({"text": [" ".join(np.random.choice(WORDS[1:], 5)) for _ in range(20)]})
    texts.to_csv("t.csv", index=False)
    texts.to_parquet("t.parquet")
    plain, typed = (
        gengap.measure("model", it, only=["parameters"]) for it in ("t.csv", "t.parquet")
    )
    assert plain.train == typed.train


def test_a_text_is_scored_in_blocks_and_no_code_in_the_folder_runs():
    model, ids = saved(padded_gpt2()[0]), torch.randint(1, 12, (94,))
    Path("t.txt").write_text(" ".join(WORDS[it] for it in ids))
    record = gengap.measure("model", "t.txt", only=["parameters"], quiet=True)
    total = sum(model(it[None], labels=it[None]).loss.item() * (len(it) - 1) for it in ids.split(9))
    assert record.train.tokens == 83
    assert record.train.perplexity == pytest.approx(math.exp(total / 83), 1e-4)

    texts = pd.DataFrame({"text": ["a b c d", "e f", "g h i j k"], "label": [0, 1, 0]})
    texts.to_csv("t.csv", index=False)
    texts.to_json("rows.txt", orient="records", lines=True)
    texts.to_parquet("t.parquet")
    texts.to_csv("t.csv.gz", index=False)
    files = "t.csv", "rows.txt", "t.parquet", "t.csv.gz"
    assert len({gengap.measure("model", it, only="parameters").train.loss for it in files}) == 1

    Path("model/own.py").write_text("open('ran', 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("model/config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError):
        gengap.measure("model", "t.txt")
    assert not Path("ran").exists()


def test_a_sigmoid_that_is_written_out_is_not_taken_for_a_logit():
    class Written(nn.Linear):
        def forward(self, x):
            return 1 / (1 + torch.exp(-super().forward(x)))

    with pytest.raises(ValueError, match="probabilities"):
        gengap.measure(Written(4, 1), (torch.randn(40, 4), torch.randint(2, (40,))))


def test_a_log_sigmoid_is_left_off():
    class Logged(nn.Module):
        def forward(self, x):
            return x.sigmoid().log()

    layer, x, y = nn.Linear(4, 1), torch.randn(40, 4), torch.randint(2, (40,))
    expected = F.binary_cross_entropy_with_logits(layer(x)[:, 0], y.float()).item()
    for end in (nn.LogSigmoid(), Logged()):
        record = gengap.measure(nn.Sequential(layer, end), (x, y), only=["margin"], quiet=True)
        assert record.train.loss == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_one_output_that_was_fitted_to_0_and_1_is_no_logit(engine):
    x, model = torch.randn(300, 3), nn.Linear(3, 1)
    y = (x[:, 0] > 0).long()
    model.load_state_dict({"weight": torch.tensor([[0.4, 0, 0]]), "bias": torch.tensor([0.5])})
    with pytest.raises(ValueError, match="no logit"):
        gengap.measure(model, (x, y), engine=engine)
    nn.init.zeros_(model.bias)
    assert gengap.measure(model, (x, y), engine=engine, only=["margin"]).train.error == 0


def test_smoothed_labels_on_one_output_need_their_task():
    x, model = torch.randn(40, 3), nn.Linear(3, 1)
    y = 0.1 + 0.8 * (x[:, 0] > 0)
    with pytest.raises(ValueError, match="smoothed"):
        gengap.measure(model, (x, y))
    found = gengap.measure(model, (x, y), task="multi-label", only=["parameters"]).train.loss
    assert found == pytest.approx(
        F.binary_cross_entropy_with_logits(model(x)[:, 0], y).item(), 1e-5
    )


def test_labels_that_the_module_takes_and_leaves_unused_are_no_input():
    class Optional(nn.Linear):
        weighs = False

        def forward(self, x, other=None):
            is_used = self.weighs and other is not None
            return super().forward(x * other[:, None] if is_used else x)

    model, x = Optional(3, 2), torch.randn(40, 3)
    batches = [(x, torch.randint(1, 3, (40,)), (x[:, 0] > 0).long())]
    with pytest.raises(ValueError, match="without item 2"):
        gengap.measure(model, batches)
    model.weighs = True
    wanted = F.cross_entropy(model(*batches[0][:2]), batches[0][2]).item()
    assert gengap.measure(model, batches, only=["margin"]).train.loss == pytest.approx(wanted, 1e-5)


def test_several_sigmoids_need_their_loss(tmp_path):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Sigmoid()).eval(), torch.randn(40, 3)
    y = (x[:, 0] > 0).long()
    torch.onnx.export(model, (x,), file := tmp_path / "model.onnx", dynamo=False)
    for each in (model, file):
        with pytest.raises(ValueError, match="ends in a sigmoid"):
            gengap.measure(each, (x, y))
        found = gengap.measure(each, (x, y), loss="cross-entropy", only=["margin"]).train.loss
        assert found == pytest.approx(F.cross_entropy(model(x), y).item(), 1e-5)
    hot = F.one_hot(y).float()
    found = gengap.measure(model, (x, hot), task="multi-label", only=["parameters"]).train.loss
    assert found == pytest.approx(F.binary_cross_entropy(model(x), hot).item(), 1e-5)


def test_spaces_at_the_ends_of_a_text_reach_the_tokenizer():
    config = transformers.BertConfig(vocab_size=12, initializer_range=0.5, **SMALL)
    model = transformers.BertForSequenceClassification(config).eval()
    signs = '_ab "\n'
    tokenizer = Tokenizer(models.BPE({it: at for at, it in enumerate(signs)}, []))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="_")
    for it in (tokenizer, model):
        it.save_pretrained("model")
    table = pd.DataFrame({"label": [0, 1, 0, 1], "text": ["ab ", " ba", ' a"b\n', "bb"]})
    rows = [(torch.tensor([[*map(signs.index, text)]]), y) for y, text in table.to_numpy()]
    loss = np.mean([model(ids, labels=torch.tensor([y])).loss.item() for ids, y in rows])
    table.to_csv("t.csv", index=False)
    table.to_json("t.jsonl", orient="records", lines=True)
    table.to_parquet("t.parquet")
    for file in "t.csv", "t.jsonl", "t.parquet":
        found = gengap.measure("model", file, only="parameters").train.loss
        assert found == pytest.approx(loss, 1e-5)


def test_a_classifiers_padding_needs_its_mask():
    config = transformers.BertConfig(vocab_size=12, initializer_range=0.5, **SMALL)
    model = transformers.BertForSequenceClassification(config).eval()
    ids, y = torch.randint(1, 12, (40, 9)), torch.randint(2, (40,))
    assert gengap.measure(model, (ids, y), only="parameters").train.examples == 40
    ids[::2, 5:] = 0
    with pytest.raises(ValueError, match="no attention_mask"):
        gengap.measure(model, (ids, y), only="parameters")
    for mask in ids > 0, ids >= 0:
        batch = {"input_ids": ids, "attention_mask": mask.long(), "labels": y}
        found = gengap.measure(model, [batch], only="parameters").train.loss
        assert found == pytest.approx(model(**batch).loss.item(), 1e-5)


@pytest.mark.parametrize("form", ["shifted", "one logit", "one-hot", "zero rows"])
def test_padding_is_not_scored_in_any_form_of_labels(form):
    is_real = torch.arange(14) < torch.randint(3, 15, (64, 1))
    ids, tags = torch.randint(1, 12, (64, 14)) * is_real, torch.randint(2, (64, 14)) * is_real
    hot = nn.functional.one_hot(tags).float()
    width, x, y = {
        "shifted": (12, ids.flip(1)[:, :-1], ids.flip(1)[:, 1:]),
        "one logit": (1, ids, tags.float()),
        "one-hot": (2, ids, hot),
        "zero rows": (2, ids, hot * is_real[..., None]),
    }[form]
    model = nn.Sequential(nn.Embedding(12, 4, padding_idx=0), nn.Linear(4, width))
    with pytest.raises(ValueError, match="padding"):
        gengap.measure(model, (x, y), only="parameters")
    if form == "zero rows":
        classes = tags.masked_fill(~is_real, -100)
        found = gengap.measure(model, (x, classes), only="parameters").train.loss
        loss = nn.functional.cross_entropy(model(x)[is_real], tags[is_real])
        assert found == pytest.approx(loss.item(), 1e-5)
