"""Examples that come after training must be prepared as training's were, and be none of them."""

import gengap
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")
QUICK = {"epochs": 1, "only": ["parameters"], "quiet": True}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def table(random, rows=300):
    frame = pd.DataFrame(random.normal(5, size=(rows, 6))).add_prefix("x")
    return frame.assign(label=random.integers(2, size=rows))


def strokes(random, count):
    """Images that are blank but for a few bars."""
    images = np.zeros((count, 28, 28), np.uint8)
    for image in images:
        for row, column in random.integers(20, size=(6, 2)):
            image[row : row + 2, column : column + 8] = random.integers(200, 256)
    return images


def test_a_holdout_needs_no_test_file_of_the_runs():
    x = np.random.default_rng(0).normal(size=(900, 5))
    train, test, held = ((it, (it[:, 0] > 0) + 0) for it in np.split(x, 3))
    run = gengap.train(train, "linear", test=test, quiet=True)
    found = gengap.certify(run, holdout=held, data=train).test.error
    assert found == pytest.approx(np.mean(run.predict(held[0]) != held[1]))


def test_sparse_images_are_known_after_a_lossy_copy(random):
    x, y = strokes(random, 400), random.integers(2, size=400)
    run = gengap.train((x[:200], y[:200]), "linear", test_fraction=0, out="run", **QUICK)
    noisy = np.clip(x + random.normal(0, 12, x.shape), 0, 255).astype(np.uint8)
    with pytest.raises(ValueError, match="near copies"):
        gengap.certify(run, (noisy[:200], y[:200]), data=(x[:200], y[:200]))
    assert gengap.certify(run, (noisy[200:], y[200:]), data=(x[:200], y[:200])).test.examples == 200
    for other, cause in [
        (x > 0, "scaled already"),
        ((x > 0).astype(np.uint8), "all 0 or 1"),
        (x * 257.0, "far higher"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run.predict(other)


def test_an_image_that_is_drawn_in_its_alpha_channel_is_refused(random, tmp_path):
    for at, image in enumerate(strokes(random, 4)):
        (folder := tmp_path / "images" / str(at % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.stack([0 * image, image], 2), "LA").save(folder / f"{at}.png")
    with pytest.raises(ValueError, match="alpha channel"):
        gengap.train("images", "linear", **QUICK)


def test_a_fine_tune_refuses_rounded_copies_of_its_bases_examples(random):
    old, new = table(random), table(random)
    new[["x0", "x1"]] *= 3
    for name, frame in {"old": old, "new": new, "rounded": old.round(3)}.items():
        frame.to_csv(f"{name}.csv", index=False)
    gengap.train("old.csv", "linear", out="base", **QUICK)
    tuned = gengap.train("new.csv", "linear", init="base/model.safetensors", out="tuned", **QUICK)
    for call in [
        lambda: gengap.certify(tuned, "rounded.csv"),
        lambda: gengap.measure(tuned, test="rounded.csv"),
        lambda: gengap.train(
            "new.csv", "linear", init="tuned/model.safetensors", test="rounded.csv", **QUICK
        ),
    ]:
        with pytest.raises(ValueError, match="near copies"):
            call()
    assert gengap.certify(tuned, table(random)).test.examples == 300


def test_an_export_knows_its_column_of_groups(random):
    old, new = (table(random).assign(patient=np.arange(300) // 3) for _ in range(2))
    gengap.train(old, "linear", group="patient", **QUICK).export("model.onnx")
    with pytest.raises(ValueError, match="groups that the model was trained on"):
        gengap.certify("model.onnx", new, data=old)
    with pytest.raises(ValueError, match="came in groups"):
        gengap.certify("model.onnx", new.drop(columns="patient"))
    assert gengap.certify("model.onnx", new).measures["holdout_certificate"].details.unit == "group"


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_column_in_another_unit_is_refused(factor, random):
    old, new = table(random), table(random)
    run, other = gengap.train(old, "linear", **QUICK), new.assign(x2=new.x2 * factor)
    for call in (run.predict, lambda it: gengap.train(old, "linear", test=it, **QUICK)):
        with pytest.raises(ValueError, match='"x2" lies on another scale'):
            call(other)
    assert len(run.predict(other, normalize="standard")) == len(run.predict(new)) == 300


def test_a_centred_column_is_not_read_from_an_array(random):
    frame = table(random).assign(x0=1.7e9 + 100 * random.normal(size=300))
    with pytest.raises(ValueError, match="give these as a table"):
        gengap.train(frame, "linear", **QUICK).predict(frame.values[:, :6])


def test_one_hot_labels_need_a_column_for_each_class(random):
    x, y = random.normal(size=(200, 4)), np.eye(3)[np.arange(200) % 3]
    test = x[150:][y[150:, 0] == 0], y[150:][y[150:, 0] == 0, 1:]
    with pytest.raises(ValueError, match="have 2 columns, and there are 3 classes"):
        gengap.train((x[:150], y[:150]), "linear", test=test, **QUICK)


def test_a_split_after_training_gives_no_gap(random):
    record = gengap.measure(nn.Linear(6, 2), table(random), test_fraction=0.2, only=["margin"])
    assert record.test.examples == 60 and not record.gap


@pytest.mark.parametrize(
    "form", [lambda it: it, lambda it: scipy.sparse.coo_matrix(np.nan_to_num(it))]
)
def test_a_test_matrix_with_its_own_users_is_refused(form, random):
    stars = np.where(random.random((30, 20)) < 0.5, random.integers(1, 6, (30, 20)), np.nan)
    with pytest.raises(ValueError, match="give both one shape"):
        gengap.complete(form(stars), test=form(stars[3:]))


def test_scores_that_name_no_class_are_errors_or_refused(random):
    x, y = random.normal(size=(600, 4)), random.integers(3, size=600)
    forest = RandomForestClassifier(20, random_state=0).fit(x[:300], np.eye(3)[y[:300]])
    held = x[350:], np.eye(3)[y[350:]]
    assert gengap.certify(forest, held).test.error == pytest.approx(1 - forest.score(*held))
    pairs = SVC(decision_function_shape="ovo").fit(x[:300], y[:300])
    with pytest.raises(ValueError, match="pairs of classes"):
        gengap.certify(pairs.decision_function, (x[300:], y[300:]))


def test_small_numbers_are_no_totals_and_rates_may_be_a_header(random):
    values = pd.DataFrame(random.random((50, 2)) / 1e5, columns=["y", "net"])
    values.to_csv("small.csv", index=False)
    assert gengap.certify("small.csv", label="y", range=(0, 1e-5)).test.examples == 50
    values.set_axis([0.1, 0.5], axis=1).to_csv("rates.csv", index=False)
    with pytest.raises(ValueError, match="header"):
        gengap.compare("rates.csv")
    assert gengap.compare("rates.csv", header="yes").examples == 50


def test_a_comparison_says_that_it_clips(random):
    y = random.random(50)
    found = gengap.compare({"y": y, "wild": 9 * y, "tame": y / 2}, label="y", range=(0, 1))
    assert "clipped" in repr(found) and found.models[0].mean == pytest.approx(
        ((np.minimum(9 * y, 1) - y) ** 2).mean()
    )


class Wrapped:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_groups_are_not_paired_with_a_loaders_own_order(engine):
    torch.manual_seed(0)
    data, groups = TensorDataset(torch.randn(200, 4), torch.arange(200) // 100), np.arange(200) // 4
    model, shuffled = nn.Linear(4, 2), DataLoader(data, 32, shuffle=True)
    shards = DataLoader(data, 32, sampler=DistributedSampler(data, 1, 0))
    for loader in (Wrapped(shuffled), shards):
        with pytest.raises(ValueError, match="cannot be paired with groups"):
            gengap.certify(model, loader, groups=groups, engine=engine)
    with pytest.raises(ValueError, match="cannot be paired with groups"):
        gengap.compare({"a": model, "b": model}, shards, groups=groups)
    found = [
        gengap.certify(model, it, groups=groups, engine=engine)
        for it in (shuffled, Wrapped(DataLoader(data, 32)))
    ]
    assert len({it.measures["holdout_certificate"].value for it in found}) == 1


class Jittered(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + torch.randn(x.shape), y


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_training_examples_with_random_transforms_give_no_gap_and_no_certificate(engine):
    torch.manual_seed(0)
    x, y, model = torch.randn(200, 4), torch.arange(200) % 2, nn.Linear(4, 2)
    loader = DataLoader(Jittered(x, y), 32, shuffle=True)
    record = gengap.measure(model, loader, test=(x, y), engine=engine)
    assert not record.gap and "random transforms" in record.measures["holdout_certificate"].skipped
    with pytest.raises(ValueError, match="random transforms"):
        gengap.certify(model, (x, y), data=loader, engine=engine)


def test_folders_of_splits_are_no_classes(random, tmp_path):
    def saved(name, folders):
        for at, image in enumerate(strokes(random, 24)):
            (folder := tmp_path / name / folders[at % len(folders)]).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(image).save(folder / f"{at}.png")
        return name

    nested = [f"seg_{split}/seg_{split}/{it}" for split in ("train", "test") for it in "abc"]
    run = gengap.train(saved("nested", nested), "linear", **QUICK)
    assert (run.to_dict()["classes"], run.train.examples, run.test.examples) == (3, 12, 12)
    with pytest.raises(ValueError, match="splits and no classes"):
        gengap.train(saved("flat", ["train", "test"]), "linear", **QUICK)
    with pytest.raises(ValueError, match="either could be the classes"):
        gengap.train(saved("batches", ["1/a", "1/b", "2/a", "2/b"]), "linear", **QUICK)


def test_a_column_of_splits_is_no_input(random):
    with pytest.raises(ValueError, match="which rows are for training"):
        gengap.train(table(random).assign(part=["train", "test"] * 150), "linear", **QUICK)


@pytest.mark.parametrize("has_norm", [False, True])
def test_bytes_are_not_divided_for_a_model_that_was_trained_on_them(has_norm, random):
    torch.manual_seed(0)
    x = torch.tensor(random.integers(256, size=(200, 40), dtype=np.uint8))
    x[:, :4], y = 0, (x[:, 9] > 128).long()
    model = nn.Sequential(*[nn.BatchNorm1d(40)] * has_norm, nn.Linear(40, 2))
    optimizer = torch.optim.Adam(model.parameters(), 0.05 if has_norm else 0.003)
    for _ in range(300):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x.float()), y).backward()
        optimizer.step()
    torch.onnx.export(model.eval(), (x[:2].float(),), "model.onnx", dynamo=False)
    loss = nn.functional.cross_entropy(model(x.float()), y).item()
    for given in (model, "model.onnx"):
        if has_norm:
            assert gengap.measure(given, (x, y)).train.loss == pytest.approx(loss, 1e-2)
        else:
            with pytest.raises(ValueError, match="on another scale"):
                gengap.measure(given, (x, y))


def test_the_parts_of_a_joined_data_set_must_number_their_classes_alike():
    parts = [TensorDataset(torch.randn(9, 4), torch.zeros(9).long()) for _ in range(3)]
    for part, indices in zip(parts, [{"a": 0, "b": 1}, {"a": 0, "b": 1}, {"b": 0}], strict=True):
        part.class_to_idx = indices
    with pytest.raises(ValueError, match="has the index 1"):
        gengap.measure(nn.Linear(4, 2), parts[0] + parts[1], test=parts[2])


def test_an_array_is_not_paired_with_series_in_several_orders(random):
    frame = table(random).sample(frac=1, random_state=0).set_axis(np.arange(300)[::-1] + 5)
    columns = {"old": frame.label.sort_index(), "new": frame.label.values, "y": frame.label}
    with pytest.raises(ValueError, match="several orders"):
        gengap.compare(columns, label="y")

    def sorting(rows):
        rows.sort_values("x0", inplace=True)
        return (rows.x0 > 5).values

    with pytest.raises(ValueError, match="reorders its frame"):
        gengap.certify(sorting, frame, label="label")


def test_a_run_is_not_said_to_underfit_examples_that_it_never_saw(random):
    run = gengap.train(table(random, 100), "mlp:64", epochs=200, lr=0.05, quiet=True)
    record = gengap.measure(run, table(random))
    assert "underfitting" not in [it.kind for it in record.findings]
    assert "\ndata " in repr(record) and "\ntrain " not in repr(record)


def test_a_lone_data_set_that_lacks_a_class_is_refused():
    data, model = TensorDataset(torch.randn(60, 4), torch.arange(60) % 3), nn.Linear(4, 4)
    data.class_to_idx = {"0": 0, "1": 1, "3": 2}
    for call in (
        gengap.measure,
        gengap.certify,
        lambda it, held: gengap.compare({"a": it, "b": it}, held),
    ):
        with pytest.raises(ValueError, match="may be shifted"):
            call(model, data)


def test_unnamed_rows_are_refused_after_columns_in_another_order(random):
    cells = random.choice(600, 300, replace=False)
    frame = pd.DataFrame({"movieId": cells % 20, "userId": cells // 20, "rating": cells % 5 + 1.0})
    with pytest.raises(ValueError, match="these rows have no names"):
        gengap.complete(frame[:250], test=frame[250:].values)
    fit = gengap.complete(frame[:250], test=frame[250:], rank=2, quiet=True)
    with pytest.raises(ValueError, match="these rows have no names"):
        gengap.certify(fit, frame[250:].values.tolist(), range=(1, 5))


def test_images_that_use_12_of_their_16_bits_are_not_read_as_black(random, tmp_path):
    for top in (4000, 65000):
        for at in range(20):
            (folder := tmp_path / f"scans-{top}/{at % 2}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(top, size=(6, 6), dtype=np.uint16)).save(
                folder / f"{at}.png"
            )
    with pytest.raises(ValueError, match="little of its 16 bits"):
        gengap.train("scans-4000", "linear", epochs=1, quiet=True)
    assert gengap.train("scans-65000", "linear", epochs=1, quiet=True).train.examples == 16


class Transformed(torch.utils.data.Dataset):
    def __init__(self, data, labels, transform):
        self.data, self.labels, self.transform = data, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, at):
        return self.transform(self.data[at]).flatten(), self.labels[at]


def test_one_set_of_images_under_two_transforms_is_split_once():
    torch.manual_seed(0)
    x, y, model = torch.rand(200, 8, 8), torch.randint(2, (200,)), nn.Linear(64, 2)
    plain, shifted = (
        Transformed(x, y, it) for it in (torch.clone, lambda it: it.roll(1, 0).sqrt())
    )
    trained, subset = torch.utils.data.Subset(plain, range(120)), torch.utils.data.Subset
    leaky = DataLoader(shifted, 32, sampler=range(100, 200))
    for call in [
        lambda: gengap.measure(model, trained, test=leaky),
        lambda: gengap.certify(lambda it: it[:, :2], leaky, data=trained),
        lambda: gengap.train(trained, "linear", test=leaky, **QUICK),
    ]:
        with pytest.raises(ValueError, match="20 of the other set's 100 examples"):
            call()
    assert gengap.measure(model, trained, test=subset(shifted, range(120, 200))).test.examples == 80


@pytest.mark.parametrize(("group", "file"), [("folder", "p{}/{}.png"), ("name", "p{}_{}.png")])
def test_a_patients_images_stay_on_one_side(group, file, random, tmp_path):
    for patient, label in enumerate(random.integers(2, size=60)):
        for at in range(4):
            (path := tmp_path / "scans" / str(label) / file.format(patient, at)).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(random.integers(256, size=(6, 6), dtype=np.uint8)).save(path)
    with pytest.raises(ValueError, match=f'"{group}".*a label of its own'):
        gengap.train("scans", "linear", **QUICK)
    run = gengap.train("scans", "linear", group=group, epochs=1, quiet=True)
    assert run.measures["holdout_certificate"].details["examples"] == run.test.examples / 4
    assert len(run.predict("scans")) == 240


def test_naming_the_visits_does_not_hide_their_patients(random):
    rows = np.arange(600)
    frame = pd.DataFrame(random.normal(size=(600, 3))).assign(
        patient_id=rows // 12, visit_id=rows // 3, label=random.integers(2, size=50)[rows // 12]
    )
    with pytest.raises(ValueError, match='"patient_id".*a label of its own'):
        gengap.train(frame, "linear", group="visit_id", ignore="patient_id", **QUICK)
    run = gengap.train(frame, "linear", group="patient_id", ignore="visit_id", **QUICK)
    assert run.test.examples % 12 == 0


def test_a_column_of_file_names_shows_whose_they_are(random):
    rows = np.arange(900)
    frame = pd.DataFrame(random.normal(size=(900, 3))).assign(
        file=[f"patient{it // 15}_rec{it % 15}.wav" for it in rows],
        label=random.integers(2, size=60)[rows // 15],
    )
    frame.to_csv("recordings.csv", index=False)
    for data in (frame, "recordings.csv"):
        with pytest.raises(ValueError, match='"file".*a label of its own'):
            gengap.train(data, "linear", ignore="file", **QUICK)
        run = gengap.train(data, "linear", group="file", epochs=1, quiet=True)
        assert run.measures["holdout_certificate"].details["examples"] == 12


def test_later_values_lie_in_trainings_order(random):
    images, y = random.normal(size=(90, 5, 5, 3)), random.integers(2, size=90)
    steps, flat = images.reshape(90, 15, 5), images.reshape(90, -1)
    for x, other in [(images, flat), (flat, images), (steps, steps.swapaxes(1, 2))]:
        with pytest.raises(ValueError, match="may lie in another order"):
            gengap.train((x[:60], y[:60]), "linear", test=(other[60:], y[60:]), **QUICK)
        run = gengap.train((x, y), "linear", **QUICK)
        with pytest.raises(ValueError, match="may lie in another order"):
            run.predict(other)
    assert (run.predict(flat) == run.predict(steps)).all()


def test_a_column_that_was_standardized_already_is_refused(random):
    old, new = (table(random).assign(x2=random.normal(27, 4, 300)) for _ in range(2))
    run = gengap.train(old, "linear", **QUICK)
    for scaled in [(new.x2 - 27) / 4, (new.x2 - new.x2.min()) / np.ptp(new.x2)]:
        with pytest.raises(ValueError, match='"x2" lies on another scale'):
            run.predict(new.assign(x2=scaled))
    assert len(run.predict(new.assign(x2=new.x2 - 12))) == 300


@pytest.mark.parametrize("digits", [1, 0])
def test_a_header_of_numbers_in_another_order_is_no_example(random, digits):
    frame = pd.DataFrame(random.normal(0, 9, (300, 4))).round(digits)
    frame = frame if digits else frame.astype(int)
    frame.assign(label=frame[0] > 0).to_csv("train.csv", index=False)
    frame[[3, 2, 1, 0]].to_csv("new.csv", index=False)
    run = gengap.train("train.csv", "linear", **QUICK)
    with pytest.raises(ValueError, match="could be the header"):
        run.predict("new.csv")


@pytest.mark.parametrize(("kind", "factor"), [("normal", 1000), ("exponential", 60)])
def test_a_column_that_has_shrunk_is_refused_though_it_reached_0(random, kind, factor):
    frame = table(random, 600).assign(x0=getattr(random, kind)(scale=1000, size=600))
    run = gengap.train(frame[:300], "linear", **QUICK)
    assert len(run.predict(frame[300:])) == 300
    with pytest.raises(ValueError, match="another scale"):
        run.predict(frame[300:].assign(x0=frame.x0 / factor))


def test_a_duration_is_in_seconds_whatever_its_unit(random):
    frame = table(random).assign(x0=random.integers(-9000, 9000, 300))
    run = gengap.train(frame, "linear", **QUICK)
    for unit in ("s", "ms", "us", "ns"):
        waits = pd.to_timedelta(frame.x0, "s").astype(f"timedelta64[{unit}]")
        frame.assign(x0=waits).to_parquet("waits.parquet")
        assert np.array_equal(run.predict("waits.parquet"), run.predict(frame))


def test_a_run_keeps_its_test_examples_when_their_file_changes(random):
    frame = table(random, 900)
    frame[:300].to_csv("train.csv", index=False)
    frame[300:600].to_csv("test.csv", index=False)
    run = gengap.train("train.csv", "linear", test="test.csv", out="run", quiet=True)
    frame[300:][::-1].to_csv("test.csv", index=False)
    assert gengap.measure("run", only="parameters").test == run.test
    frame[400:600].to_csv("test.csv", index=False)
    found = gengap.measure("run", quiet=True)
    assert found.test is None and any("200 of the run's 300" in it for it in found.warnings)
    assert gengap.load("run").test == run.test and not gengap.verify("run").verified
    assert gengap.measure("run", test="test.csv", only="parameters").test.examples == 200


def test_standardized_pixels_keep_their_scale():
    x = np.random.default_rng(0).integers(256, size=(100, 8, 8), dtype=np.uint8)
    run = gengap.train((x, np.arange(100) % 2), "linear", normalize="standard", quiet=True)
    assert (run.predict(x) == run.predict(x.astype(float))).all()
    with pytest.raises(ValueError, match="scaled otherwise"):
        run.predict(x / 255)


def test_a_header_of_wavelengths_is_no_example():
    names = [400.5, 410.5, 420.5]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=names)
    frame.assign(label=(frame[400.5] > 0) + 0).to_csv("train.csv", index=False)
    run = gengap.train("train.csv", "linear", quiet=True)
    for order in names, names[::-1]:
        frame[order].to_csv("new.csv", index=False)
        assert np.array_equal(run.predict("new.csv"), run.predict(frame))


@pytest.mark.parametrize("factor", [1000, 1 / 86400])
def test_a_column_of_few_values_keeps_its_unit(factor):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300), "wait": 900 * random.integers(1, 6, 300)})
    run = gengap.train(frame.assign(label=(frame.a > 0) + 0), "linear", quiet=True)
    assert len(run.predict(frame)) == 300
    with pytest.raises(ValueError, match='"wait" lies on another scale'):
        run.predict(frame.assign(wait=frame.wait * factor))
