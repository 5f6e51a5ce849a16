"""Certificates and comparisons of predictors that gengap did not train."""

from contextlib import nullcontext

import gengap
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from gengap.sklearn import DropoutClassifier
from scipy.stats import beta
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn


def bound(record, name="holdout_certificate"):
    return record.measures[name].value


def test_an_estimator_and_a_function_get_the_clopper_pearson_bound(digits):
    train, (x, y) = digits
    model = LogisticRegression().fit(*train)
    errors = (model.predict(x) != y).sum()
    expected = pytest.approx(beta.ppf(0.95, errors + 1, 100 - errors))
    assert bound(gengap.certify(model, holdout=(x, y), data=train, out="c")) == expected
    assert bound(gengap.certify(model.predict_proba, holdout=(x, y))) == expected
    assert (
        bound(gengap.certify(pd.DataFrame({"y": y, "p": model.predict(x)}), label="y")) == expected
    )
    assert gengap.verify("c").verified
    with pytest.raises(ValueError, match="training"):
        gengap.certify(model, holdout=train, data=train)


def test_gengaps_own_estimator_knows_its_training_examples(digits):
    train, test = digits
    model = DropoutClassifier("mlp:16", epochs=20).fit(*train)
    assert 1 - model.score(*test) < bound(gengap.certify(model, holdout=test)) < 0.7
    with pytest.raises(ValueError, match="training"):
        gengap.certify(model, holdout=train)


def test_a_regression_needs_its_range_and_is_clipped_to_it():
    random = np.random.default_rng(0)
    x = random.uniform(size=(4000, 2))
    y = np.clip(x[:, 0] + random.normal(0, 0.05, 4000), 0, 1)
    model, held = Ridge().fit(x[:2000], y[:2000]), (x[2000:], y[2000:])
    with pytest.raises(ValueError, match="range"):
        gengap.certify(model, holdout=held)
    error = np.mean((model.predict(held[0]).clip(0, 1) - held[1]) ** 2)
    assert error < bound(gengap.certify(model, holdout=held, range=(0, 1))) < error + 0.003
    absolute = gengap.certify(model, holdout=held, loss=lambda p, y: np.abs(p - y).clip(0, 1))
    assert 0.035 < bound(absolute) < 0.05


def test_groups_are_the_units_and_may_not_cross_the_split():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    x = random.normal(size=(200, 3))[groups] + random.normal(0, 0.01, (2000, 3))
    y = random.integers(2, size=200)[groups]
    model = KNeighborsClassifier(1).fit(x[:1000], y[:1000])
    held = gengap.certify(model, holdout=(x[1000:], y[1000:]), groups=groups[1000:])
    assert bound(held) > 0.5 and held.measures["holdout_certificate"].details["examples"] == 100
    with pytest.raises(ValueError, match="group"):
        sides = {"holdout": (x[::2], y[::2]), "data": (x[1::2], y[1::2])}
        gengap.certify(
            model.fit(*sides["data"]), **sides, groups=groups[::2], data_groups=groups[1::2]
        )
    run = gengap.train((x, y), "mlp:32", groups=groups, epochs=5)
    assert run.test.examples % 10 == 0 and bound(run) > 0.45


def test_compare_takes_models_and_frames_alike(digits):
    train, (x, y) = digits
    models = {"linear": LogisticRegression().fit(*train), "run": gengap.train(train, "mlp:16")}
    frame = pd.DataFrame({name: it.predict(x) for name, it in models.items()}).assign(y=y)
    found = gengap.compare(models, data=(x, y))
    assert found.to_dict()["pairs"] == gengap.compare(frame, label="y").to_dict()["pairs"]
    assert found.models[0].mean == pytest.approx(1 - models["linear"].score(x, y))
    assert "linear" in repr(found) and "<svg" in found.to_html()


def test_any_classifier_is_certified_through_its_disagreement(digits):
    train, (x, _) = digits
    certified = gengap.certify(data=train, arch="linear", certificate="holdout", epochs=60)
    model = LogisticRegression().fit(*train)
    differ = (model.predict(x) != certified.predict(x)).sum()
    found = gengap.certify(model, via=certified, unlabeled=x, data=train)
    expected = bound(certified) + beta.ppf(0.95, differ + 1, 100 - differ)
    assert bound(found, "disagreement_certificate") == pytest.approx(expected)
    with pytest.raises(ValueError, match="training"):
        gengap.certify(model, via=certified, unlabeled=train[0], data=train)


def test_a_frozen_module_gives_the_features_and_is_recorded(digits):
    train, (x, y) = digits
    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Linear(64, 200), torch.nn.ReLU())
    run = gengap.certify(data=train, test=(x, y), features=backbone, arch="linear", out="c")
    found = run.measures["disintegrated_certificate"]
    assert any("backbone" in it for it in found.assumptions) and found.value < 0.6
    assert np.mean(run.predict(x) != y) == pytest.approx(found.details["test_error"])
    assert gengap.verify("c", data=train, test=(x, y)).verified
    torch.nn.init.normal_(backbone[0].weight)
    with pytest.raises(ValueError, match="backbone"):
        run.predict(x)


def test_a_language_models_bounds_are_on_the_means_over_documents():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=1, n_positions=32)
    model = transformers.GPT2LMHeadModel(config).eval()
    documents = [torch.randint(20, (5 + at % 20,)) for at in range(60)]
    record = gengap.certify(model, holdout=documents, smoothing=0.1, out="c")
    with torch.no_grad():
        chances = [
            model(it[None]).logits[0, :-1].softmax(1).gather(1, it[1:, None]) for it in documents
        ]
    loss = np.mean([-(0.9 * it + 0.1 / 20).log().mean().item() for it in chances])
    found = record.measures["cross_entropy_certificate"]
    assert found.details["mean"] == pytest.approx(loss, 1e-5) and loss < found.value < loss + 0.5
    assert record.test.loss == pytest.approx(np.mean([-it.log().mean() for it in chances]), 1e-6)
    assert bound(record) > 0.9 and gengap.verify("c").verified


def test_training_rows_are_known_in_any_order_of_columns():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 4)), columns=list("dcba"))
    y, model = random.integers(2, size=200), lambda it: (it["a"] > 0).astype(int)
    with pytest.raises(ValueError, match="repeat"):
        gengap.certify(model, holdout=(frame.sort_index(axis=1), y), data=(frame, y))
    with pytest.raises(ValueError, match="same columns"):
        gengap.certify(model, holdout=(frame.rename(columns={"d": "e"}), y), data=(frame, y))


def test_a_modules_one_output_is_read_as_what_it_is():
    x, line = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32), nn.Linear(3, 1)
    values = line(torch.tensor(x)).detach().numpy()[:, 0]
    models = {"logit": line, "sigmoid": nn.Sequential(line, nn.Sigmoid())}
    assert [it.mean for it in gengap.compare(models, (x, values > 0)).models] == [0, 0]
    models["sigmoid"] = lambda it: np.zeros(len(it))
    found = gengap.compare(models, (x, values), range=(-9, 9)).models
    assert [it.mean for it in found] == pytest.approx([0, np.mean(values**2)], abs=1e-6)


@pytest.mark.parametrize("has_ids", [False, True])
def test_copied_sentences_are_found_in_a_frame(has_ids):
    words = np.random.default_rng(0).integers(3000, size=(400, 8))
    texts = pd.DataFrame({"text": [str(it) for it in words], "label": words[:, 0] % 2})
    for copies in (1, 2):
        rows = pd.concat([texts] * copies).sample(frac=1, random_state=0, ignore_index=True)
        rows = rows.assign(id=range(len(rows))) if has_ids else rows
        given = {"holdout": rows[:200], "data": rows[200:], "label": "label"}
        with pytest.raises(ValueError, match="training") if copies > 1 else nullcontext():
            assert gengap.certify(lambda it: np.zeros(len(it)), **given).test.examples == 200


def test_a_loss_gets_predictions_shaped_as_the_labels_and_gives_one_value_each():
    x = np.random.default_rng(0).random((100, 1))
    given = {"holdout": (x, x[:, 0] + 0.25), "range": (0, 2)}
    found = gengap.certify(lambda it: it, loss=lambda p, t: np.abs(p - t), **given)
    assert found.test.loss == pytest.approx(0.25)
    with pytest.raises(ValueError, match=r"shape \(100, 100\)"):
        gengap.certify(lambda it: it, loss=lambda p, t: np.abs(p[:, None] - t), **given)


def test_a_forest_that_never_errs_on_coarse_inputs_must_show_its_own():
    x, y = load_digits(return_X_y=True)
    forest = RandomForestClassifier(20, random_state=0).fit(x[:1200], y[:1200])
    with pytest.raises(ValueError, match="give its own as data"):
        gengap.certify(forest, holdout=(x[:1200:3], y[:1200:3]))
    assert gengap.certify(forest, holdout=(x[1200:], y[1200:])).test.error > 0.05


@pytest.mark.parametrize("name", ["patient_id", "subject"])
def test_a_few_patients_whose_errors_differ_are_groups(name):
    random, patient = np.random.default_rng(0), np.arange(1600) // 200
    frame = pd.DataFrame({name: patient, "x": random.normal(size=1600)})
    frame["y"] = (frame.x > 0) ^ (random.random(1600) < 0.05 + 0.15 * (patient % 2))
    with pytest.raises(ValueError, match="not independent"):
        gengap.certify(lambda it: it.x > 0, holdout=frame, label="y", ignore=name)
    with pytest.raises(ValueError, match="not independent"):
        gengap.certify(frame.assign(x=frame.x > 0), label="y", ignore=name)


def test_a_fold_is_no_predictor_and_a_list_of_two_is_a_pair():
    x, y = load_digits(return_X_y=True)
    with pytest.raises(ValueError, match="no predictor's"):
        gengap.compare(pd.DataFrame({"y": y, "own": y, "fold": np.arange(len(y)) % 3}), label="y")
    assert gengap.certify(lambda it: [0] * len(it), holdout=[x, y]).test.error == (y > 0).mean()


def test_a_pipeline_is_not_certified_on_the_examples_whose_means_it_has():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 30)), random.integers(0, 2, 200)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[:100], y[:100])
    with pytest.raises(ValueError, match="the means of the held-out"):
        gengap.certify(model, holdout=(x[:100], y[:100]))
    assert gengap.certify(model, holdout=(x[100:], y[100:])).test.error > 0.35


def test_overlapping_windows_are_no_documents():
    config = transformers.GPT2Config(vocab_size=99, n_embd=8, n_layer=1, n_head=1, n_positions=32)
    model, text = transformers.GPT2LMHeadModel(config), torch.randint(99, (1600,))
    with pytest.raises(ValueError, match="overlapping windows"):
        gengap.certify(model, holdout=text.unfold(0, 32, 16))
    assert gengap.certify(model, holdout=text.unfold(0, 32, 32)).test.examples == 50


def test_no_test_error_comes_from_windows_that_overlap_the_training_text():
    config = transformers.GPT2Config(vocab_size=99, n_embd=8, n_layer=1, n_head=1, n_positions=32)
    model = transformers.GPT2LMHeadModel(config)
    windows = torch.randint(99, (1600,), generator=torch.Generator().manual_seed(0)).unfold(
        0, 24, 4
    )

    def measure(*sets):
        train, test = ([{"input_ids": it, "labels": it}] for it in sets)
        return gengap.measure(model, train, test=test, only="weight_norm")

    with pytest.raises(ValueError, match="overlapping windows"):
        measure(windows[::2], windows[1::2])
    assert measure(windows[:200], windows[200:300]).test.examples == 100


@pytest.mark.parametrize("step", [25, 40])
def test_overlapping_chunks_of_a_text_give_no_certificate(step):
    random = np.random.default_rng(0)
    words = [f"w{it}" for it in random.integers(0, 900, 8000)]
    chunks = [" ".join(words[at : at + 40]) for at in range(0, 7960, step)]
    holdout = chunks, random.integers(0, 2, len(chunks))
    with pytest.raises(ValueError, match="overlapping") if step < 40 else nullcontext():
        assert gengap.certify(lambda it: [0] * len(it), holdout=holdout).test.examples == 199


@pytest.mark.parametrize("names", [["Am7", "AM7", "Cm7", "CM7"], [" the", "the", " and", "and"]])
def test_classes_that_a_predictor_tells_apart_are_not_merged(names):
    codes = np.random.randint(4, size=900)
    x, y = (
        np.c_[codes // 2 + np.random.random(900) / 9, np.random.random(900)],
        np.array(names)[codes],
    )
    y[:600] = np.array(names)[codes // 2 * 2 + (x[:, 1] > 0.5)][:600]
    model = LogisticRegression().fit(x[:600], y[:600])
    found = gengap.certify(model, (x[600:], y[600:]), data=(x[:600], y[:600]))
    assert found.test.error == pytest.approx(1 - model.score(x[600:], y[600:]))
    if names[0].isalnum():
        table = pd.DataFrame({"y": y[600:], "model": model.predict(x[600:])})
        table.to_csv("chords.csv", index=False)
        with pytest.raises(ValueError, match="two spellings"):
            gengap.certify("chords.csv", label="y")
        assert gengap.certify("chords.csv", label="y", spelling="exact").test == found.test
    else:
        assert gengap.certify(lambda it: model.predict(it), (x[600:], y[600:])).test == found.test


@pytest.mark.parametrize("is_index", [False, True])
def test_errors_that_gather_by_a_column_that_is_no_input_need_their_groups(is_index):
    site = np.repeat(np.arange(40), 30)
    frame = pd.DataFrame({"x": np.random.normal(size=1200), "site": site})
    is_swapped = np.isin(site, np.random.choice(40, 8, replace=False))
    frame["y"] = (frame.x > 0) ^ is_swapped
    given = {"label": "y"} | ({} if is_index else {"ignore": "site"})

    def certified(frame, **options):
        frame = frame.set_index("site") if is_index else frame
        return gengap.certify(lambda it: it.x > 0, frame, **given | options)

    with pytest.raises(ValueError, match="mean loss of its own"):
        certified(frame)
    assert certified(frame, group="site", ignore=None).test.error == pytest.approx(0.2)
    assert certified(frame.assign(site=np.random.permutation(site))).test.error == pytest.approx(
        0.2
    )


def test_a_frame_of_outputs_is_read_by_its_names_or_refused():
    x = np.random.default_rng(0).random((300, 1))
    y = (x[:, 0] > 0.4) + 0
    found = gengap.certify(lambda it: pd.DataFrame({"p_1": it[:, 0], "p_0": 1 - it[:, 0]}), (x, y))
    assert found.test.error == pytest.approx(np.mean((x[:, 0] > 0.5) != y))
    for form in pd.DataFrame, np.asarray:
        with pytest.raises(ValueError, match="beside its confidence"):
            gengap.certify(lambda it, form=form: form(np.hstack([it > 0.5, it])), (x, y))
    with pytest.raises(ValueError, match="another order"):
        gengap.certify(lambda it: pd.Series(it[:, 0]).sort_values() > 0.5, (x, y))
    found = gengap.certify(
        lambda it: it[:, 0],
        (x, y),
        loss=lambda observed, expected: np.maximum(observed - expected, 0),
        range=(0, 1),
    )
    assert found.test.loss == pytest.approx(np.maximum(y - x[:, 0], 0).mean())


def test_groups_and_one_hot_labels_keep_their_rows_and_names():
    random, patient = np.random.default_rng(0), np.arange(600) // 3
    x, y = random.normal(size=(600, 2)), pd.Series(random.integers(2, size=600))

    def rule(it):
        return (it[:, 0] > 0) + 0

    def bound(labels, **options):
        return gengap.certify(rule, (x, labels), **options).measures["holdout_certificate"].value

    pairs = pd.DataFrame({"site": patient % 2, "patient": patient // 2})
    assert bound(y, groups=pairs) == bound(y, groups=patient) != bound(y)
    with pytest.raises(ValueError, match="order"):
        bound(y.sample(frac=1), groups=pd.Series(patient))
    with pytest.raises(ValueError, match="order"):
        gengap.train((x, y.sample(frac=1)), "linear", groups=pd.Series(patient))
    words = pd.get_dummies(np.where(rule(x), "high", "low"))
    found = gengap.certify(lambda it: pd.DataFrame({"low": 0.0, "high": it[:, 0]}), (x, words))
    assert found.test.error == 0
    assert gengap.certify(rule, (x, pd.get_dummies(rule(x))[[1, 0]])).test.error == 0
