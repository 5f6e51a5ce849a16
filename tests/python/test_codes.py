"""The codes of classes, users and items mean the same in every set."""

import gengap
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import Dataset
from scipy.io import mmwrite
from scipy.sparse import coo_array

QUICK = {"only": ["parameters"], "quiet": True}


@pytest.fixture
def inputs():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6))).add_prefix("x")


def test_a_matrix_is_not_matched_against_other_ids():
    random = np.random.default_rng(0)
    ratings = pd.DataFrame(random.integers(1, 6, (30, 20))).rename_axis(
        index="user", columns="item"
    )
    is_held = random.random(ratings.shape) < 0.2
    test = np.where(is_held, ratings, np.nan)
    assert gengap.complete(ratings.mask(is_held), test=test).test.examples == is_held.sum()
    ratings.index += 1
    with pytest.raises(ValueError, match="counted from 0"):
        gengap.complete(ratings.mask(is_held), test=test)
    with pytest.raises(ValueError, match="counted from 0"):
        gengap.complete(test, test=ratings.mask(is_held))


@pytest.mark.parametrize("name", ["All", "Overall"])
def test_a_pivot_tables_margins_are_no_ratings(name):
    random = np.random.default_rng(0)
    cells = [(user, item, random.integers(1, 6)) for user in range(1, 31) for item in range(1, 21)]
    ratings = pd.DataFrame(cells, columns=["user", "item", "rating"]).sample(400, random_state=0)
    plain, summed = (
        gengap.complete(
            ratings.pivot_table("rating", "user", "item", margins=it, margins_name=name)
        )
        for it in (False, True)
    )
    assert summed.train == plain.train and plain.train.examples == 400


@pytest.mark.parametrize("codes", [["1.1", "1.10"], ["250.0", "250.00"], ["1E2", "10E1"]])
def test_codes_that_are_one_number_are_not_merged_unasked(inputs, codes):
    frame = inputs.assign(label=np.resize([*codes, "V58", "E11", "other"], 400))
    with pytest.raises(ValueError, match="labels have both"):
        gengap.train(frame, "linear", **QUICK)
    with pytest.raises(ValueError, match="labels have both"):
        table = {"y": frame.label, "guess": frame.label[::-1].to_numpy()}
        gengap.certify(pd.DataFrame(table), label="y", task="classification")
    run = gengap.train(frame, "linear", spelling="loose", **QUICK)
    assert run.outputs(frame.drop(columns="label")).shape == (400, 4)


def test_two_data_sets_must_number_their_classes_alike(inputs):
    frame = inputs.assign(label=np.resize(["bird", "cat", "dog"], 400))
    train, test, lacking = (
        Dataset.from_pandas(it, preserve_index=False).class_encode_column("label")
        for it in (frame[:200], frame[200:], frame[200:].query("label != 'bird'"))
    )
    assert gengap.train(train, "linear", test=test, **QUICK).test.examples == 200
    train.to_parquet("train.parquet")
    lacking.to_parquet("lacking.parquet")
    for data, held in (train, lacking), ("train.parquet", "lacking.parquet"):
        with pytest.raises(ValueError, match="has the index"):
            gengap.train(data, "linear", test=held, **QUICK)
    with pytest.raises(ValueError, match="has the index"):
        gengap.certify(lambda it: (it.x0 > 0) + 0, lacking, data=train, label="label")


def test_pairs_that_count_from_0_do_not_meet_a_matrix_market_files_ids():
    mmwrite("r.mtx", coo_array(np.random.default_rng(0).integers(1, 6, (30, 20))))
    fit = gengap.complete("r.mtx", quiet=True)
    with pytest.raises(ValueError, match="count from 0"):
        fit.predict([0, 4, 9], [3, 5, 1])
    with pytest.warns(gengap.GengapWarning, match="unseen"):
        assert fit.predict(0, [3, 5, 1]).shape == (3,)


def test_tokens_may_differ_by_a_leading_space():
    random = np.random.default_rng(0)
    labels = random.choice(["the", " the", " cat", "s", " 1", "1"], 600)
    guesses = np.where(random.random(600) < 0.3, np.char.strip(labels), labels)
    frame = pd.DataFrame({"y": labels, "model": guesses})
    frame.to_csv("tokens.csv", index=False)
    for data in frame, "tokens.csv":
        with pytest.raises(ValueError, match="leading space"):
            gengap.certify(data, label="y")
        for spelling, error in ("exact", np.mean(labels != guesses)), ("loose", 0):
            found = gengap.certify(data, label="y", spelling=spelling)
            assert found.test.error == pytest.approx(error)
    frame.assign(y=frame.y.str.strip(), model=" " + frame.y.str.strip()).to_csv("spaced.csv")
    assert gengap.certify("spaced.csv", label="y").test.error == 0


def test_long_ids_keep_their_groups_apart(inputs):
    user, labels = np.arange(400) // 2 + 2 * 10**16, np.arange(400) % 3 % 2
    results = pd.DataFrame({"y": labels, "model": labels[::-1], "user": user})
    for table in results, results.astype({"user": "Int64"}), pl.DataFrame(dict(results.items())):
        found = gengap.certify(table, label="y", group="user").measures["holdout_certificate"]
        small = gengap.certify(results.assign(user=user % 1000), label="y", group="user")
        assert found.value == small.measures["holdout_certificate"].value
    np.savez("long.npz", x=inputs.to_numpy(), y=labels, user=user)
    with pytest.raises(ValueError, match="too many digits"):
        gengap.train("long.npz", "linear", group="user", **QUICK)


@pytest.mark.parametrize("ids", [["aBc", "abc"], ["1.1", "1.10"], ["07", "7"]])
def test_ids_that_may_be_two_groups_are_not_merged(inputs, ids):
    frame = inputs.assign(label=np.arange(400) % 2, user=np.resize([*ids, *range(100, 150)], 400))
    frame.to_csv("t.csv", index=False)
    for data in frame, "t.csv":
        with pytest.raises(ValueError, match="one group or two"):
            gengap.train(data, "linear", group="user", **QUICK)
    with pytest.raises(ValueError, match="one group or two"):
        gengap.certify(frame[["user", "label"]].assign(model=1), label="label", group="user")


def test_no_table_is_read_past_its_own_view(inputs):
    frame = inputs.assign(label=(inputs.x0 > 0) + 0)
    data = Dataset.from_pandas(frame)
    shown = gengap.train(data.with_format("numpy", columns=["x1", "label"]), "linear", **QUICK)
    assert shown.test == gengap.train(frame[["x1", "label"]], "linear", **QUICK).test
    with pytest.raises(ValueError, match="transform"):
        shown.predict(data.with_transform(lambda it: it))
    with pytest.raises(TypeError, match="pandas or Polars"):
        shown.predict(pa.Table.from_pandas(frame[["x1"]]))
    with pytest.raises(TypeError, match="pandas or Polars"):
        gengap.compare(pa.Table.from_pandas(frame), label="label")


def test_whole_predictions_near_their_labels_are_no_classes():
    random = np.random.default_rng(0)
    y = random.integers(101, size=3000)
    frame = pd.DataFrame({"y": y, "model": (y + random.integers(-6, 7, 3000)).clip(0, 100)})
    with pytest.raises(ValueError, match="as a regression does"):
        gengap.certify(frame, label="y")
    assert gengap.certify(frame.assign(model=y[::-1]), label="y").test.error > 0.9


def test_a_later_table_may_not_have_an_input_twice(inputs):
    run = gengap.train(inputs.assign(label=np.arange(400) % 2), "linear", **QUICK)
    with pytest.raises(ValueError, match="more often than in training"):
        run.predict(pd.concat([inputs[["x0"]] * 0, inputs], axis=1))
