"""Inputs, labels and targets are paired by their names, and scaled as what they are."""

import gengap
import numpy as np
import pandas
import pytest
from scipy import sparse
from scipy.io import mmwrite

QUICK = {"arch": "linear", "epochs": 20, "only": ["margin"], "threads": 1, "quiet": True}
pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")


def two_targets(count, seed):
    rng = np.random.default_rng(seed)
    x = pandas.DataFrame(rng.normal(size=(count, 2)), columns=["a", "b"])
    return x, pandas.DataFrame({"height": x.a + 0.5 * x.b, "width": -x.b})


def test_labels_follow_their_index():
    x, y = two_targets(60, 0)
    labels = (y.height > 0).astype(int)
    with pytest.raises(ValueError, match="index"):
        gengap.train((x, labels[::-1]), **QUICK)
    x.index = labels.index = [f"row {it}" for it in range(60)]
    assert (
        gengap.train((x, labels[::-1]), **QUICK).to_dict()["id"]
        == gengap.train((x, labels), **QUICK).to_dict()["id"]
    )


def test_several_targets_and_their_inputs_are_matched_by_name():
    train, (x, y) = two_targets(100, 0), two_targets(30, 1)
    clean = gengap.train(train, test=(x, y), **QUICK)
    turned = gengap.train(train, test=(x[["b", "a"]], y[["width", "height"]]), **QUICK)
    assert turned.to_dict()["id"] == clean.to_dict()["id"]
    np.testing.assert_array_equal(clean.predict(x[["b", "a"]]), clean.predict(x))
    with pytest.raises(ValueError, match="depth"):
        gengap.train(train, test=(x, y.rename(columns={"width": "depth"})), **QUICK)


def test_one_hot_test_labels_may_lack_a_class():
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = pandas.Series(np.array(["bird", "cat", "dog"])[x.argmax(1)])
    hot, kept = pandas.get_dummies(y), (y != "bird") & (y.index >= 150)
    found, clean = (
        gengap.train((x[:150], hot[:150]), test=(x[kept], it), **QUICK)
        for it in (pandas.get_dummies(y[kept]), hot[kept])
    )
    assert found.to_dict()["id"] == clean.to_dict()["id"]


def test_a_rate_beside_a_price_is_learned():
    x, y = two_targets(300, 0)
    y = y * [50_000, 0.01] + [300_000, 0.05]
    found = gengap.train((x, y), **QUICK | {"epochs": 100}).predict(x)
    assert (((found - y) ** 2).mean() < 0.01 * y.var()).all()


def test_bytes_are_divided_only_where_they_are_pixels():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    for shape, top, divisor in [((6,), 2, 1), ((6,), 256, 1), ((8, 8), 2, 1), ((64,), 256, 255)]:
        x = rng.integers(top, size=(100, *shape), dtype=np.uint8)
        found, clean = (
            gengap.train((it, y), allow_repeats=True, lr=1e-5, **QUICK).train.loss
            for it in (x, x / np.float32(divisor))
        )
        assert found == pytest.approx(clean, rel=1e-4)


def test_test_pixels_on_another_scale_are_refused():
    rng = np.random.default_rng(0)
    x, y = rng.integers(256, size=(100, 6, 6), dtype=np.uint8), rng.integers(2, size=100)
    for train, test in [(x, x / 255), (x / 255, x), (x / 255, x / 128 - 1)]:
        with pytest.raises(ValueError, match="scaled otherwise"):
            gengap.train((train[:60], y[:60]), test=(test[60:], y[60:]), **QUICK)


@pytest.mark.parametrize("levels", [["patient"], ["visit", "patient"]])
def test_an_index_shows_its_groups(levels):
    rng, patient = np.random.default_rng(0), np.arange(600) // 10
    visits = pandas.DataFrame(rng.normal(size=(600, 3))).add_prefix("x")
    visits = visits.assign(patient=[f"p{it}" for it in patient], visit=np.arange(600) % 10)
    visits = visits.assign(label=rng.integers(2, size=60)[patient]).set_index(levels)
    study = {"run": {"data": visits, "arch": "linear", "epochs": 1}, "grid": {"seed": [0]}}
    for call in (lambda: gengap.train(visits, **QUICK), lambda: gengap.sweep(study, quiet=True)):
        with pytest.raises(ValueError, match='"patient".*group'):
            call()
    run = gengap.train(visits, group="patient", **QUICK)
    assert run.test.examples % 10 == 0 and set(run.predict(visits)) <= {0, 1}
    gengap.train(visits.assign(label=rng.integers(2, size=600)), **QUICK)


def test_series_are_paired_by_their_index_wherever_they_meet():
    rng = np.random.default_rng(0)
    y = pandas.Series(rng.integers(2, size=200), index=rng.permutation(200) + 5)
    columns = {"y": y, "perfect": y.sample(frac=1, random_state=0), "constant": 0 * y}
    found = gengap.compare(columns, label="y").to_dict()
    assert found == gengap.compare(pandas.DataFrame(columns), label="y").to_dict()
    users, items = (pandas.Series(it, y.index) for it in np.divmod(np.arange(200), 10))
    ratings = 1.0 + users % 2 + items % 3
    fit = gengap.complete((users, items.iloc[::-1], ratings.sample(frac=1, random_state=0)))
    assert fit.predict(users, items.iloc[::-1]) == pytest.approx(ratings.to_numpy(), abs=0.05)
    with pytest.raises(ValueError, match="index"):
        gengap.complete(
            tuple(it.reset_index(drop=True) for it in (users, items))
            + (ratings.reset_index(drop=True).iloc[::-1],)
        )


def coin_flips(count=300):
    rng = np.random.default_rng(0)
    x = pandas.DataFrame(rng.normal(size=(count, 6)), index=rng.permutation(count) + 5)
    return x.add_prefix("x"), pandas.Series(rng.integers(2, size=count), x.index, name="won")


def test_training_examples_are_found_beside_any_rival_and_in_any_form():
    x, y = coin_flips()
    models = {"network": gengap.train((x, y), **QUICK), "constant": lambda it: np.zeros(len(it))}
    with pytest.raises(ValueError, match="repeat training examples"):
        gengap.compare(models, (x, y))
    x = x.assign(kind=np.where(x.x0 > 0, "high", "low"))
    for held, trained in [(x.values, x), (x, x.values)]:
        with pytest.raises(ValueError, match="200 of the 200"):
            gengap.certify(models["constant"], (held[:200], y.values[:200]), data=(trained, y))


def test_a_predictors_series_follows_its_index():
    x, _ = coin_flips()
    record = gengap.certify(lambda it: it.sort_values("x1").x0 > 0, (x, x.x0 > 0))
    assert record.test.error == 0


def test_labels_that_were_left_in_the_frame_are_refused():
    x, y = coin_flips()
    with pytest.raises(ValueError, match="still among the inputs"):
        gengap.train((x.assign(won=y), y), **QUICK)


def test_a_matrix_does_not_meet_a_matrix_market_file():
    rng = np.random.default_rng(0)
    full, is_test = rng.integers(1, 6, (30, 20)), rng.random((30, 20)) < 0.2
    train, test = (sparse.coo_array(full * it) for it in (~is_test, is_test))
    mmwrite("train.mtx", train)
    mmwrite("test.mtx", test)
    quick = {"rank": 2, "ridge": 1, "dropout": 0, "test_fraction": 0, "quiet": True}
    fit = gengap.complete(train, out="fit", **quick)
    for call in (
        lambda: gengap.complete("train.mtx", test=test),
        lambda: gengap.complete(train, test="test.mtx"),
        lambda: gengap.certify(fit, "test.mtx", range=(1, 5)),
        lambda: gengap.certify(gengap.complete("train.mtx", **quick), test, range=(1, 5)),
    ):
        with pytest.raises(ValueError, match="from 1"):
            call()
    by_name, own = (gengap.certify(it, test, range=(1, 5)) for it in ("fit", fit))
    assert by_name.test.loss == own.test.loss
