"""Runs that the user trains: tracked, resumed, ranked and drawn."""

from pathlib import Path

import gengap
import lightning
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def distance(model, start):
    moved = [it - start[name] for name, it in model.state_dict().items() if it.ndim == 2]
    return torch.cat([it.ravel() for it in moved]).norm().item()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 8, False), nn.ReLU(), nn.Linear(8, 10, False))

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightning_logs_and_resumes_with_the_same_initial_weights(digits):
    loader = DataLoader(TensorDataset(*map(torch.tensor, digits[0])), 50)

    def fit(model, epochs, checkpoint=None):
        callback = gengap.torch.LightningCallback(loader, only=["distance", "margin"])
        logger = lightning.pytorch.loggers.CSVLogger("logs", version=epochs)
        trainer = lightning.Trainer(
            max_epochs=epochs, callbacks=[callback], logger=logger, accelerator="cpu"
        )
        trainer.fit(model, loader, ckpt_path=checkpoint)
        trainer.save_checkpoint("last.ckpt")
        return callback.tracker, pd.read_csv(Path(logger.log_dir, "metrics.csv"))

    first, second = Classifier(), Classifier()
    start = {name: it.clone() for name, it in first.state_dict().items()}
    fit(first, 2)
    tracker, log = fit(second, 3, "last.ckpt")
    assert [it["epoch"] for it in tracker.history] == [1, 2, 3]
    assert log["gengap/distance"].dropna().iloc[-1] == pytest.approx(distance(second, start), 1e-4)
    assert tracker.to_html().count("<svg") >= 3


def test_a_callback_follows_the_module_that_is_trained(digits):
    loader = DataLoader(TensorDataset(*map(torch.tensor, digits[0])), 50)
    callback = gengap.torch.LightningCallback(loader, only=["distance"])

    def fit(model):
        options = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
        lightning.Trainer(max_epochs=1, callbacks=[callback], **options).fit(model, loader)
        return callback.tracker.history[-1]["distance"]

    for model in Classifier(), Classifier():
        start = {name: it.clone() for name, it in model.state_dict().items()}
        for _ in range(2):
            assert fit(model) == pytest.approx(distance(model, start), 1e-4)
    model.load_state_dict(start)
    assert fit(model) == pytest.approx(distance(model, start), 1e-4)
    model.net[0].reset_parameters()
    with pytest.raises(ValueError, match="make a new callback"):
        fit(model)


def test_the_trainer_logs_and_resumes_with_the_same_initial_weights():
    config = transformers.BertConfig(
        vocab_size=30,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
    )
    tokens = torch.randint(30, (32, 6), generator=torch.Generator().manual_seed(0))
    examples = [{"input_ids": it, "labels": it[0] % 2} for it in tokens]

    def fit(epochs, resume):
        model = transformers.BertForSequenceClassification(config)
        start = {name: it.clone() for name, it in model.state_dict().items()}
        callback = gengap.torch.TrainerCallback(DataLoader(examples, 16), only=["distance"])
        arguments = transformers.TrainingArguments(
            "out", num_train_epochs=epochs, save_strategy="epoch", use_cpu=True, report_to=[]
        )
        trainer = transformers.Trainer(
            model, arguments, train_dataset=examples, callbacks=[callback]
        )
        trainer.train(resume_from_checkpoint=resume)
        return start, callback, trainer

    start, _, _ = fit(2, False)
    _, callback, trainer = fit(3, True)
    assert [it["step"] for it in trainer.state.log_history if "gengap/distance" in it] == [4, 8, 12]
    Path("out").rename("earlier")
    fit(2, False)
    with pytest.raises(ValueError, match="belongs to other weights"):
        fit(3, "earlier/checkpoint-8")
    trainer.train()
    assert all(torch.equal(it, start[name]) for name, it in callback.tracker.init.items())


def test_records_and_a_loggers_export_are_ranked_with_the_users_own_measures(digits):
    records = []
    for width in (4, 8, 16, 32, 64):
        run = gengap.train(digits[0], f"mlp:{width}", test=digits[1], epochs=width)
        records.append(gengap.measure(run, digits[0], test=digits[1], settings={"<i>size": width}))
    own = {"oracle": lambda it: it.gap.error, "contrary": lambda it: -it.gap.error}
    ranking = {it.measure: it for it in gengap.rank(records, measures=own).ranking}
    assert (ranking["oracle"].kendall_tau, ranking["contrary"].kendall_tau) == (1, -1)
    page = gengap.report(records, measures=own, figures="charts").to_html()
    assert "<i>size" not in page and "&lt;i&gt;size" in page and list(Path("charts").glob("*.svg"))

    random = np.random.default_rng(0)
    gap, noise = random.uniform(0, 0.3, 60), random.normal(size=60)
    columns = {"Name": [f"run-{it}" for it in range(60)], "train/acc": 0.99, "val/acc": 0.99 - gap}
    pd.DataFrame(columns | {"good": gap + 0.02 * noise, "poor": noise}).to_csv(
        "export.csv", index=False
    )
    best, other = gengap.rank("export.csv").ranking
    assert best.measure == "good" and other.difference_to_best[1] < 0


def test_runs_on_other_data_are_not_pooled(digits):
    runs = [gengap.train(digits[0], "mlp:8", test=digits[1], epochs=1)]
    runs.append(gengap.train((digits[0][0], digits[0][1] % 2), "mlp:8", epochs=1))
    with pytest.raises(ValueError, match="data|task"):
        gengap.report(runs)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_the_estimated_error_follows_a_shift(digits, engine):
    (x, y), test = digits
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(x)), torch.tensor(y)).backward()
        optimizer.step()
    noisy = (test[0] + np.random.default_rng(0).normal(0, 0.3, test[0].shape)).astype(np.float32)
    record = gengap.measure(model, (x, y), test=test, unlabeled=noisy, engine=engine)
    sure = [model(torch.tensor(it)).softmax(1).amax(1).detach().numpy() for it in (test[0], noisy)]
    threshold = np.sort(sure[0])[round(100 * record.test.error)]
    found = record.measures["estimated_error"]
    assert found.status == "estimate" and found.value == pytest.approx(np.mean(sure[1] < threshold))


def test_the_control_has_the_values_of_a_run_on_random_labels(digits):
    options = {"test": digits[1], "epochs": 5}
    run = gengap.train(digits[0], "mlp:16", control=True, **options)
    random = gengap.train(digits[0], "mlp:16", random_labels=1, **options)
    found = run.measures["frobenius_product"]
    assert found.at_random_labels == pytest.approx(random.measures["frobenius_product"].value)
    still = gengap.train(digits[0], "mlp:16", lr=1e-12, **options)
    assert found.at_init == pytest.approx(still.measures["frobenius_product"].value)
    assert run.history[-1].test_error == run.test.error
    assert run.baseline.error == pytest.approx(
        np.mean(digits[1][1] != np.bincount(digits[0][1]).argmax())
    )


def test_a_sweep_knows_when_another_has_taken_its_folder():
    def swept(epochs):
        study = {"run": {"data": "digits", "limit": 50, "epochs": epochs}}
        return gengap.sweep(study | {"grid": {"arch": ["mlp:4", "mlp:8"]}}, "out", quiet=True)

    first = swept(1)
    assert swept(1).to_pandas().equals(first.to_pandas())
    swept(2)
    with pytest.raises(ValueError, match="another sweep"):
        first.to_pandas()
