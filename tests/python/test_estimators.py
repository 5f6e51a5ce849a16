import pickle
import shutil

import joblib
import numpy as np
import pytest
from gengap.sklearn import DropoutClassifier, DropoutRegressor
from sklearn.datasets import load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator


@pytest.mark.parametrize("estimator", [DropoutClassifier, DropoutRegressor])
def test_scikit_learns_checks_pass(estimator):
    statuses = [result["status"] for result in check_estimator(estimator())]
    assert statuses.count("passed") > 40 and "failed" not in statuses


def test_a_search_over_a_pipeline_finds_a_good_classifier():
    x, y = load_wine(return_X_y=True, as_frame=True)
    names = np.array(["barolo", "grignolino", "barbera"])[y]
    pipeline = make_pipeline(StandardScaler(), PCA(5), DropoutClassifier("mlp:32"))
    grid = {"dropoutclassifier__lr": [1e-7, 1e-2], "dropoutclassifier__dropout": [0, 0.5]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(x, names)
    assert search.best_score_ > 0.9 and search.best_params_["dropoutclassifier__lr"] == 1e-2
    assert 1 - search.score(x, names) == pytest.approx(search.best_estimator_[-1].run_.train.error)


def test_the_regressor_learns_targets_in_their_own_units():
    regressor = DropoutRegressor(dropout=0.5, dropout_form="explicit")
    assert cross_val_score(regressor, *load_diabetes(return_X_y=True), cv=3).mean() > 0.4


def test_a_fitted_estimator_holds_its_own_weights():
    x, y = load_wine(return_X_y=True)
    fitted = DropoutClassifier("linear").fit(x, y)
    expected = fitted.predict(x)
    assert np.mean(expected == y) > 0.8
    shutil.rmtree(fitted.run_.folder)
    joblib.dump(fitted, "saved")
    for estimator in (fitted, joblib.load("saved"), pickle.loads(pickle.dumps(fitted))):
        shutil.rmtree(estimator.run_.folder)
        assert np.array_equal(estimator.predict(x), expected)
