"""An estimator that shows it was fitted to the held-out examples gets no certificate."""

import inspect

import gengap
import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(600, 5)), RANDOM.integers(2, size=600)
TRAINED, HELD = (X[:400], Y[:400]), (X[400:], Y[400:])


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(1), SVC(gamma=9), make_pipeline(StandardScaler(), SVC(gamma=9))]
)
def test_one_that_keeps_its_rows_is_refused_without_data(model):
    with pytest.raises(ValueError, match="of the held-out examples"):
        gengap.certify(model.fit(X, Y), holdout=HELD)
    with pytest.raises(ValueError, match="of the held-out examples"):
        gengap.compare({"own": model, "other": GaussianNB().fit(*TRAINED)}, HELD)
    assert gengap.certify(model.fit(*TRAINED), holdout=HELD).test.error > 0.4


def test_trees_with_random_thresholds_are_refused_on_a_part_of_their_examples():
    model = ExtraTreesClassifier(10, random_state=0)
    with pytest.raises(ValueError, match="fitted to some of the held-out"):
        gengap.certify(model.fit(X, Y), holdout=(X[:300], Y[:300]))
    assert gengap.certify(model.fit(*TRAINED), holdout=HELD).test.error > 0.4


def test_coarse_rows_repeat_by_chance():
    for levels in (2, 4, 8):
        x = RANDOM.integers(levels, size=X.shape)
        model = KNeighborsClassifier(1).fit(x[:400], Y[:400])
        assert gengap.certify(model, holdout=(x[400:], Y[400:])).test.error > 0.4


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(5),
        GaussianNB(),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_one_that_counted_both_sets_is_refused(model):
    with pytest.raises(ValueError, match="fitted to 600 examples"):
        gengap.certify(model.fit(X, Y), holdout=HELD, data=TRAINED)
    assert gengap.certify(model.fit(*TRAINED), holdout=HELD, data=TRAINED).test.error > 0.35


def test_sets_that_were_swapped_get_no_certificate():
    model = RandomForestClassifier(9).fit(*TRAINED)
    with pytest.raises(ValueError, match="swapped"):
        gengap.certify(model, holdout=TRAINED, data=HELD)
    trained, held = ((x, x[:, 0] + y) for x, y in (TRAINED, HELD))
    tree = DecisionTreeRegressor().fit(*trained)
    with pytest.raises(ValueError, match="swapped"):
        gengap.certify(tree, holdout=trained, data=held, range=(-9, 9))
    tree.fit(*held)
    assert gengap.certify(tree, holdout=trained, data=held, range=(-9, 9)).test.loss > 0.25


def test_codes_with_a_point_are_an_estimators_classes():
    codes = np.array(["250.10", "401.9"])[(X[:, 0] > 0) + 0]
    model = GaussianNB().fit(X[:400], codes[:400])
    error = np.mean(model.predict(X[400:]) != codes[400:])
    assert gengap.certify(model, holdout=(X[400:], codes[400:])).test.error == pytest.approx(error)


def test_one_that_counted_as_many_as_are_held_out_needs_its_data():
    halves = (X[:300].round(1), Y[:300]), (X[300:].round(1), Y[300:])
    model = HistGradientBoostingClassifier(min_samples_leaf=2).fit(*halves[0])
    with pytest.raises(ValueError, match="may be among them"):
        gengap.certify(model, holdout=halves[0])
    assert gengap.certify(model, holdout=halves[1]).test.error > 0.35


@pytest.mark.parametrize("names", ["y_test, y_model", "measured, modelled", "y_real, y_calc"])
def test_labels_come_first_where_a_losss_names_say_so(names):
    def missed(*given):
        return (given[0] > given[1]) + 0.0

    kind = inspect.Parameter.POSITIONAL_ONLY
    missed.__signature__ = inspect.Signature(
        [inspect.Parameter(it, kind) for it in names.split(", ")]
    )
    record = gengap.certify(lambda x: np.zeros(len(x)), holdout=HELD, loss=missed)
    assert record.test.loss == pytest.approx(HELD[1].mean())


@pytest.mark.parametrize("count", [300, 400, 450])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(5),
        make_pipeline(StandardScaler(), RandomForestClassifier(5)),
        HistGradientBoostingClassifier(max_iter=3),
    ],
)
def test_trees_are_refused_on_another_split_of_their_rows(model, count):
    own, others = np.split(np.random.permutation(600), [count])
    with pytest.raises(ValueError, match="split again"):
        gengap.certify(model.fit(*TRAINED), holdout=(X[others], Y[others]), data=(X[own], Y[own]))


def test_many_fresh_examples_may_fill_every_leaf():
    x, y = np.random.normal(size=(20_000, 5)), np.random.randint(2, size=20_000)
    model = DecisionTreeClassifier().fit(*TRAINED)
    found = gengap.certify(model, holdout=(x, y), data=(X[:100], Y[:100]))
    assert found.test.error == pytest.approx(np.mean(model.predict(x) != y))


@pytest.mark.parametrize("depth", [1, 3, 5, None])
def test_trees_may_be_given_a_part_of_their_rows(depth):
    for model in (DecisionTreeClassifier(max_depth=depth), RandomForestClassifier(max_depth=depth)):
        for count in (100, 300, 380, 399):
            part = X[:count], Y[:count]
            assert gengap.certify(model.fit(*TRAINED), holdout=HELD, data=part).test.error > 0.35


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(20),
        GradientBoostingClassifier(),
        HistGradientBoostingClassifier(max_iter=3),
    ],
)
def test_trees_show_their_rows_by_their_thresholds(model):
    with pytest.raises(ValueError, match="some of the held-out"):
        gengap.certify(model.fit(X, Y), holdout=HELD)
    for x in (X, X.round(1), X.round(2), X.round(3), np.exp(3 * X).round(), X.argsort(0) + 0.0):
        found = gengap.certify(model.fit(x[:400], Y[:400]), holdout=(x[400:], Y[400:]))
        assert found.test.error > 0.35


@pytest.mark.parametrize(
    "model",
    [
        VotingClassifier([("a", LogisticRegression()), ("b", KNeighborsClassifier(1))]),
        RFE(RandomForestClassifier(9)),
        OneVsRestClassifier(make_pipeline(StandardScaler(), RandomForestClassifier(9))),
        CalibratedClassifierCV(RandomForestClassifier(9)),
        GaussianProcessClassifier(optimizer=None),
        MLPClassifier((4,), max_iter=5),
    ],
)
def test_what_a_wrapper_holds_is_asked_too(model):
    with pytest.raises(ValueError, match="fitted to"):
        gengap.certify(model.fit(X, Y), holdout=HELD, data=TRAINED)
    assert gengap.certify(model.fit(*TRAINED), holdout=HELD, data=TRAINED).test.error > 0.35


def test_a_step_that_works_in_place_leaves_the_holdout_alone():
    model = make_pipeline(StandardScaler(copy=False), KNeighborsClassifier()).fit(
        X[:400] + 5, Y[:400]
    )
    held = X[400:] + 5
    error = np.mean(model.predict(held.copy()) != Y[400:])
    assert gengap.certify(model, holdout=(held, Y[400:])).test.error == pytest.approx(error)
    assert np.array_equal(held, X[400:] + 5)
