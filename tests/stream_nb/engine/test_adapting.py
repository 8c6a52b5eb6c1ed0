"""Calibration, forgetting and correlated columns, on generated and bundled data."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.model_selection import KFold

from stream_nb import GaussianNB, NaiveBayes
from tests.support.statistics import statistics
from tests.support.streams import echoes


def hits(model, X, y):
    answers = model.test_then_train(X, y)
    return model.classes_[answers.argmax(axis=1)] == y


def test_calibrated_confidence_is_about_the_share_that_is_right():
    (X, y), (test_X, test_y) = echoes(5000, 0), echoes(5000, 1)
    excess = {}
    for calibrate in (True, False):
        model = NaiveBayes(calibrate=calibrate).fit(X, y)
        excess[calibrate] = model.predict_proba(test_X).max(1).mean() - model.score(test_X, test_y)
    assert abs(excess[True]) < 0.05 < 0.2 < excess[False]


def test_a_rare_class_is_calibrated_where_a_threshold_would_be():
    random = np.random.default_rng(0)
    y = random.random(400_000) < 0.002
    X = (2.5 * y + random.normal(size=len(y)))[:, None] + random.normal(0, 0.5, (len(y), 8))
    chances = NaiveBayes().fit(X[::2], y[::2]).predict_proba(X[1::2])[:, 1]
    flagged = chances > 0.02
    assert chances[flagged].mean() == pytest.approx(y[1::2][flagged].mean(), rel=0.5)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("load", [load_digits, load_wine, load_iris, load_breast_cancer])
def test_the_default_is_never_clearly_worse_than_the_textbook(load, is_sorted):
    X, y = load(return_X_y=True)
    errors = dict.fromkeys((NaiveBayes, GaussianNB), 0)
    for train, test in KFold(10, shuffle=True, random_state=0).split(X):
        train = np.random.default_rng(0).permutation(train)
        train = train[y[train].argsort(kind="stable")] if is_sorted else train
        for make in errors:
            errors[make] += (make().fit(X[train], y[train]).predict(X[test]) != y[test]).sum()
    assert errors[NaiveBayes] <= errors[GaussianNB] + errors[GaussianNB] ** 0.5


@pytest.mark.parametrize("outlier", [65535, 4e9])
def test_one_outlier_does_not_flatten_the_other_columns(outlier):
    X, y = load_digits(return_X_y=True)
    X[1490, 20] = outlier
    assert NaiveBayes().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.75


def test_a_half_life_halves_a_records_weight():
    values = np.random.default_rng(0).normal(size=500)
    model = NaiveBayes(half_life=50).fit(values[:, None], [0] * 500)
    weights = 0.5 ** (np.arange(500)[::-1] / 50)
    assert model.class_count_[0] == pytest.approx(weights.sum())
    mean = statistics(model)["numeric", "0", "0", "mean"]
    assert mean == pytest.approx(np.average(values, weights=weights))


@pytest.mark.parametrize("half_life", [200, "auto"])
def test_forgetting_follows_a_flip_that_remembering_misses(half_life):
    random = np.random.default_rng(0)
    y = random.integers(2, size=9000)
    X = (3 * np.where(np.arange(9000) < 6000, y, 1 - y) + random.normal(size=9000))[:, None]
    assert hits(NaiveBayes(half_life=half_life), X, y)[-2000:].mean() > 0.9
    assert hits(NaiveBayes(calibrate=False), X, y)[-2000:].mean() < 0.5


def test_automatic_forgetting_costs_little_where_nothing_drifts():
    X, y = echoes(5000, 0)
    assert hits(NaiveBayes(half_life="auto"), X, y).mean() > hits(NaiveBayes(), X, y).mean() - 0.01


def test_a_rare_class_is_not_forgotten_away():
    model = NaiveBayes(half_life=10, calibrate=False)
    model.fit([{"x": 100 + n} for n in range(5)], ["rare"] * 5)
    model.partial_fit([{"x": n % 5} for n in range(20_000)], ["usual"] * 20_000)
    assert model.predict_one({"x": 102}) == "rare"


def test_a_half_life_in_event_time_is_not_fooled_by_one_wild_date():
    days = ["2024-01-01"] * 4 + ["2099-01-01", "2024-01-01", "2024-01-02"]
    model = NaiveBayes(half_life="1d", time="at").fit([{"at": d, "x": 1} for d in days], [0] * 7)
    assert model.class_count_[0] == pytest.approx(6 / 2 + 1)


@pytest.mark.parametrize("given", [[0, 1, 2], [0, 2]])
def test_correlated_columns_score_as_a_multivariate_normal(given):
    random = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = random.normal(size=(60, 3)) @ random.normal(size=(3, 3)) + y[:, None]
    model = NaiveBayes(correlated="*", smoothing=1, calibrate=False).fit(X, y)
    X, query = X[:, given], np.full((60, 3), np.nan)
    query[:, given] = X
    floor = np.diag(1e-3 * X.var(axis=0))
    classes = [
        multivariate_normal(X[y == c].mean(0), np.cov(X[y == c].T, ddof=0) + floor) for c in (0, 1)
    ]
    expected = softmax(np.column_stack([own.logpdf(X) for own in classes]), axis=1)
    np.testing.assert_allclose(model.predict_proba(query), expected, atol=1e-6)
