"""Ids that name groups are heeded on every route by which examples come."""

import gengap
import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from PIL import Image
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

QUICK = {"only": ["parameters"], "quiet": True}
GROUPS = "label of its own|groups were trained on"
ENGINES = pytest.mark.parametrize("engine", ["native", "torch"])


@pytest.fixture
def visits():
    """Four visits each of 100 patients, whom the inputs do not give away."""
    random, patient = np.random.default_rng(0), np.tile(np.arange(100), 4)
    frame = pd.DataFrame(random.normal(size=(400, 6))).add_prefix("x")
    return frame.assign(label=random.integers(2, size=100)[patient]).set_axis(
        pd.Index([f"P{it}" for it in patient], name="patient_id")
    )


def unrelated(frame):
    return frame.set_axis(pd.Index([f"Q{it}" for it in range(len(frame))]))


def pair(frame):
    return frame.drop(columns="label").to_numpy(np.float32), frame.label


def saved(frame):
    frame.to_csv(name := f"{len(frame)}.csv")
    return name


def mappings(frame):
    rows = zip(*pair(frame), frame.index, strict=True)
    items = [{"input": x, "label": y, frame.index.name: name} for x, y, name in rows]
    return DataLoader(items, 32, shuffle=True)


@ENGINES
@pytest.mark.parametrize("form", [lambda it: it, pair, saved, mappings])
def test_a_modules_test_set_is_no_later_visit(visits, engine, form):
    options = QUICK | {"engine": engine} | ({"ignore": "patient_id"} if form is saved else {})
    model = nn.Linear(6, 2)
    with pytest.raises(ValueError, match=GROUPS):
        gengap.measure(model, form(visits[:100]), test=form(visits[100:]), **options)
    fresh = unrelated(visits).rename_axis("patient_id")
    assert gengap.measure(model, form(fresh[:100]), test=form(fresh[100:]), **options).gap


def test_both_engines_count_a_columns_groups(visits):
    frame, model = visits.reset_index(), nn.Linear(6, 2)
    frame.iloc[5, 1] = np.nan
    options = {"group": "patient_id", "missing": "drop-rows"}
    native, other = (
        gengap.certify(model, frame, engine=it, **options) for it in ("native", "torch")
    )
    bound = native.measures["holdout_certificate"].value
    assert other.measures["holdout_certificate"].value == pytest.approx(bound)
    assert any("dropped 1 of 400" in it for it in other.warnings)
    with pytest.raises(ValueError, match="group"):
        gengap.certify(model, frame[200:], data=frame[:200], engine="torch", **options)


def test_the_labels_index_stands_for_an_arrays(visits):
    with pytest.raises(ValueError, match=GROUPS):
        gengap.train(pair(visits), "linear", **QUICK)
    with pytest.raises(ValueError, match="group"):
        gengap.certify(lambda x: (x[:, 0] > 0) + 0, pair(visits))
    assert gengap.train(pair(unrelated(visits)), "linear", **QUICK).test.examples == 80


def test_an_unnamed_index_counts_in_parquet(visits):
    visits.rename_axis(None).to_parquet("visits.parquet")
    with pytest.raises(ValueError, match=GROUPS):
        gengap.train("visits.parquet", "linear", **QUICK)
    results = pd.DataFrame({"y": visits.label, "guess": (visits.x0 > 0) + 0}).reset_index(drop=True)
    pd.concat([results[:50]] * 8).sample(frac=1).to_parquet("copies.parquet")
    with pytest.raises(ValueError, match="index repeats"):
        gengap.certify("copies.parquet", label="y")
    results.index = ["train", "test"] * 200
    for file, save in ("all.parquet", results.to_parquet), ("all.csv", results.to_csv):
        save(file)
        with pytest.raises(ValueError, match="training examples"):
            gengap.certify(file, label="y")


@ENGINES
def test_an_image_folders_names_show_groups(visits, engine, tmp_path):
    for at, (patient, label) in enumerate(visits.label.items()):
        (folder := tmp_path / "scans" / str(label)).mkdir(exist_ok=True, parents=True)
        pixels = np.random.randint(256, size=(6, 6), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{patient}_slice{at // 100}.png")
    images = ImageFolder(tmp_path / "scans", transforms.ToTensor())
    order = torch.randperm(400).tolist()
    both = ConcatDataset([Subset(images, order[:200]), Subset(images, order[200:])])
    model = nn.Sequential(nn.Flatten(), nn.Linear(108, 2))
    with pytest.raises(ValueError, match=GROUPS):
        gengap.certify(model, Subset(both, order[:300]), engine=engine)
    assert (
        gengap.certify(model, Subset(images, range(0, 400, 4)), engine=engine).test.examples == 100
    )


def in_npz(frame):
    x, y = pair(frame)
    np.savez("all.npz", x=x, y=y, **{frame.index.name: frame.index.tolist()})
    return "all.npz"


def in_dataset(frame):
    x, y = pair(frame)
    columns = {"x": x.tolist(), "label": y.tolist(), frame.index.name: frame.index.tolist()}
    return Dataset.from_dict(columns)


@pytest.mark.parametrize("form", [in_npz, in_dataset, mappings])
def test_ids_and_times_beside_arrays_are_heeded(visits, form):
    random, model = np.random.default_rng(0), nn.Linear(6, 2)
    readings = pd.DataFrame(random.normal(size=(400, 6)).cumsum(0)).rename_axis("time")
    readings["label"] = random.integers(2, size=20).repeat(20)
    np.savez("own.npz", x=random.normal(size=(90, 6)), y=np.arange(90) % 2)
    network = model if form is mappings else gengap.train("own.npz", "linear")
    for frame, cause in (visits, GROUPS), (readings.sample(frac=1), "successive readings"):
        with pytest.raises(ValueError, match=cause):
            gengap.certify(network, form(frame))
        if form is not in_npz:
            with pytest.raises(ValueError, match="group"):
                gengap.certify(
                    model, form(frame), loss=lambda it, y: it.argmax(1) != y, range=(0, 1)
                )
    assert gengap.certify(network, form(unrelated(visits).rename_axis("id"))).test.examples == 400


@pytest.mark.parametrize("form", ["{}_{}.png", "{} ({}).png", "{1}-{0}.png"])
def test_an_images_name_needs_no_digit_to_show_its_group(visits, form, tmp_path):
    for at, (patient, label) in enumerate(visits.label.items()):
        (folder := tmp_path / "faces" / str(label)).mkdir(exist_ok=True, parents=True)
        name = patient.translate(str.maketrans("0123456789", "abcdefghij"))
        pixels = np.random.randint(256, size=(6, 6), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / form.format(name, at // 100))
    with pytest.raises(ValueError, match=GROUPS):
        gengap.train(tmp_path / "faces", "linear", **QUICK)
