"""What a table shows of its rows beside their values: their times, and what stands for nothing."""

import gengap
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import train_test_split

QUICK = {"epochs": 1, "only": ["parameters"], "quiet": True}


@pytest.fixture
def recording():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(lfilter([1], [1, -0.9], random.normal(size=(1500, 8)), axis=0))
    return frame.add_prefix("x").assign(label=random.integers(2, size=50).repeat(30))


@pytest.mark.parametrize("clock", ["index", "dates", "seconds"])
def test_a_shuffled_recording_is_known_by_its_clock(clock, recording):
    times = {"dates": pd.date_range("2020", periods=1500, freq="min"), "seconds": range(1500)}
    options = QUICK | ({} if clock == "index" else {"ignore": "time"})
    frame = recording if clock == "index" else recording.assign(time=times[clock])
    train, test = train_test_split(frame, random_state=0)
    for name, part in {"train": train, "test": test}.items():
        part.to_csv(f"{name}.csv", index=clock == "index")
    for data, other in [
        (train, None),
        (train, test),
        ("train.csv", None),
        ("train.csv", "test.csv"),
    ]:
        with pytest.raises(ValueError, match="successive readings"):
            gengap.train(data, "linear", test=other, **options)
    assert gengap.train(frame[:1000], "linear", test=frame[1000:], **options).test.examples == 500


def test_whole_prices_are_no_classes_in_a_table_of_predictions():
    prices = np.random.default_rng(0).integers(100, 160, 2000)
    table = pd.DataFrame({"y": prices, "forest": np.clip(prices + 1, 100, 159)})
    with pytest.raises(ValueError, match="classes or quantities"):
        gengap.certify(table, label="y")
    assert gengap.certify(table, label="y", range=(100, 160)).test.loss < 1
    assert gengap.certify(table - 100, label="y").test.error > 0.9


def test_a_run_that_was_logged_with_no_accuracy_is_not_ranked():
    runs = pd.DataFrame({"norm": range(8), "train_acc": 0.99, "val_acc": np.linspace(0.9, 0.8, 8)})
    runs.loc[7, ["train_acc", "val_acc"]] = 0
    with pytest.raises(ValueError, match="stand for a failed run"):
        gengap.rank(runs)


def test_zeros_that_fill_a_matrix_are_no_ratings():
    random = np.random.default_rng(0)
    stars = random.integers(1, 6, (30, 20)) * (random.random((30, 20)) < 0.3)
    ratings = (*np.indices(stars.shape).reshape(2, -1), stars.ravel())
    with pytest.raises(ValueError, match="most ratings are 0"):
        gengap.complete(ratings, quiet=True)
    assert gengap.complete(ratings, range=(0, 5), rank=2, quiet=True).train.examples == 600
