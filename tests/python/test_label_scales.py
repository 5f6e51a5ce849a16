"""Labels that stand for none, or are on another scale than training's, give no score."""

import gengap
import numpy as np
import pytest
import torch
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")
QUICK = {"epochs": 1, "only": ["parameters"], "quiet": True}
X = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
CLASSES, PRICES = (X[:, 0] > 0) + 0, np.exp(5 + X[:, 0] / 4)
TRANSFORMS = [
    lambda it: (it - it.mean()) / it.std(),
    lambda it: (it - it.min()) / np.ptp(it),
    np.log1p,
    np.log10,
]


def linear(targets):
    """The least-squares fit, as a module."""
    fit = np.linalg.lstsq(np.c_[X, np.ones(len(X))], targets)[0]
    model = nn.Linear(4, 1)
    model.weight.data[:], model.bias.data[:] = torch.tensor(fit[:4]), fit[4]
    return model


def test_test_labels_that_are_all_0_are_refused():
    trained, blank = (X[:400], CLASSES[:400]), (X[400:], 0 * CLASSES[400:])
    run = gengap.train(trained, "linear", test_fraction=0, out="run", **QUICK)
    for attempt in (
        lambda: gengap.train(trained, "linear", test=blank, **QUICK),
        lambda: gengap.measure(nn.Linear(4, 2), trained, test=blank),
        lambda: gengap.certify(run, blank, data=trained),
        lambda: gengap.train((X[:400], X[:400, 0]), "linear", test=blank, **QUICK),
    ):
        with pytest.raises(ValueError, match="all the same"):
            attempt()
    found = gengap.certify(run, blank, data=trained, allow_repeats=True)
    assert found.test.error == pytest.approx(np.mean(run.predict(blank[0]) != 0))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_targets_that_only_one_set_has_transformed_are_refused(transform):
    for one, other in [(PRICES, transform(PRICES)), (transform(PRICES), PRICES)]:
        sets = {"data": (X[:400], one[:400]), "test": (X[400:], other[400:])}
        with pytest.raises(ValueError, match="lie far from the training targets"):
            gengap.train(arch="linear", **sets, **QUICK)
        assert gengap.measure(linear(one), task="regression", **sets).test.examples == 200


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_regressor_is_scored_in_the_units_that_it_was_fitted_to(transform, engine):
    for own, other in [(PRICES, transform(PRICES)), (transform(PRICES), PRICES)]:
        model = linear(own)
        with pytest.raises(ValueError, match="as in training"):
            gengap.measure(model, (X, other), engine=engine)
        with pytest.raises(ValueError, match="as in training"):
            gengap.certify(model, (X, other), engine=engine, range=(-9, 999))
        loss = np.mean((model(torch.tensor(X)).detach().numpy()[:, 0] - own) ** 2)
        assert gengap.measure(model, (X, own), engine=engine).train.loss == pytest.approx(
            loss, 1e-3
        )


@pytest.mark.parametrize("change", [lambda it: 2 * it, lambda it: it / 5, lambda it: 0 * it + 3])
def test_later_ratings_on_another_scale_are_refused(change):
    random = np.random.default_rng(0)
    users, items = np.divmod(random.permutation(900), 30)
    ratings = random.integers(1, 6, 900)
    trained, other = (users[:700], items[:700], ratings[:700]), change(ratings[700:])
    with pytest.raises(ValueError, match="on another scale"):
        gengap.complete(trained, test=(users[700:], items[700:], other), quiet=True)
    fit = gengap.complete(trained, out="fit", quiet=True)
    np.savetxt("later.csv", np.c_[users[700:], items[700:], other], "%g", ",", header="")
    with pytest.raises(ValueError, match="on another scale"):
        gengap.certify(fit, "later.csv")
    assert gengap.certify(fit, "later.csv", range=(0, 10)).test.examples == 200


def test_a_test_table_without_a_header_may_not_have_its_label_at_the_other_end():
    counts = np.random.poisson(0.4, 600)
    table = np.c_[X, counts, np.random.randint(3, size=600)]
    np.savetxt("train.csv", table[:300], "%g", ",")
    np.savetxt("test.csv", np.roll(table[300:], 1, axis=1), "%g", ",")
    with pytest.raises(ValueError, match="other end"):
        gengap.train("train.csv", "linear", test="test.csv", **QUICK)


@pytest.mark.parametrize("shift", [1, -1])
def test_test_labels_may_not_count_from_another_number(shift):
    y = np.random.randint(1, 11, 600)
    with pytest.raises(ValueError, match="moved by one"):
        gengap.train((X[:400], y[:400]), "linear", test=(X[400:], y[400:] + shift), **QUICK)


def test_minus_one_among_half_stars_stands_for_no_rating():
    users, items = np.divmod(np.arange(600), 30)
    with pytest.raises(ValueError, match="may stand for none"):
        gengap.complete((users, items, np.random.choice([-1, 0.5, 2, 3.5, 5], 600)))


def test_later_ratings_with_users_for_items_are_refused_though_some_items_are_new():
    users, items = np.random.randint(30, size=2000), np.random.randint(900, size=2000)
    rows = np.c_[users, items, np.random.randint(1, 6, 2000)]
    with pytest.raises(ValueError, match="its items the users"):
        gengap.complete(tuple(rows[:1500].T), test=tuple(rows[1500:, [1, 0, 2]].T))
