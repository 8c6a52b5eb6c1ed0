"""The estimators of `stream_nb.sklearn`, used as scikit-learn's own are."""

import inspect
import pickle
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import stream_nb
from stream_nb import sklearn
from tests.stream_nb.test_presets import DIGITS, LABELS, NAMES, PRESETS, assert_close

pytestmark = pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=80)
NUMBERS = {"b": RANDOM.poisson(2 + 3 * Y), "a": RANDOM.poisson(9 - 4 * Y)}
MIXED = NUMBERS | {
    "size": RANDOM.normal(Y),
    "colour": np.where(RANDOM.random(80) < 0.2 + 0.6 * Y, "red", "blue").tolist(),
    "new": RANDOM.random(80) < 0.3 + 0.4 * Y,
}
TEXTS = ["cheap pills now", "lunch at noon", "cheap watches", "notes from lunch"] * 3
KINDS = ["spam", "ham"] * 6

FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "numbered": lambda data: pd.DataFrame(data).set_axis(range(len(data), 0, -1), axis=1),
    "array": lambda data: pd.DataFrame(data).to_numpy(),
    "lists": lambda data: pd.DataFrame(data).to_numpy().tolist(),
}


@parametrize_with_checks([getattr(sklearn, name)() for name in NAMES])
def test_the_presets_pass_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("name", "options"), PRESETS)
def test_a_preset_answers_as_scikit_learns_does(name, options):
    ours = clone(getattr(sklearn, name)(**options)).fit(DIGITS, LABELS)
    oracle = getattr(naive_bayes, name)(**options).fit(DIGITS, LABELS)
    assert_close(ours.predict_proba(DIGITS), oracle.predict_proba(DIGITS))
    assert_close(ours.class_count_, oracle.class_count_)
    assert ours.get_params().items() >= oracle.get_params().items()


@pytest.mark.parametrize("name", [*NAMES, "NaiveBayes"])
def test_an_estimator_takes_the_arguments_of_its_model(name):
    estimator = getattr(sklearn, name, sklearn.NaiveBayesClassifier)
    expected = inspect.signature(getattr(stream_nb, name)).parameters
    assert inspect.signature(estimator).parameters == expected


def test_a_preset_is_searched_in_a_pipeline_as_scikit_learns_is():
    def scores(model):
        pipeline, grid = make_pipeline(CountVectorizer(), model), {"multinomialnb__alpha": [0.1, 9]}
        search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
        return search.fit(TEXTS, KINDS).cv_results_["mean_test_score"]

    assert_close(scores(sklearn.MultinomialNB()), scores(naive_bayes.MultinomialNB()))


USES = {
    "pipeline": lambda m: make_pipeline(CountVectorizer(), m).fit(TEXTS, KINDS).predict(TEXTS),
    "parameter": lambda m: make_pipeline(m).set_params(**{f"{type(m).__name__.lower()}__a": 1}),
    "clone": clone,
    "search": lambda m: GridSearchCV(m, {"max_memory": ["1GiB"]}, cv=2).fit(TEXTS, KINDS),
    "cross-validation": lambda m: cross_val_score(make_pipeline(m), TEXTS, KINDS, cv=2),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("name", "estimator"),
    [("MultinomialNB", "MultinomialNB"), ("NaiveBayes", "NaiveBayesClassifier")],
)
def test_a_model_taken_for_an_estimator_names_the_one_to_use(name, estimator, use):
    with pytest.raises(TypeError, match=rf"use stream_nb\.sklearn\.{estimator},"):
        USES[use](getattr(stream_nb, name)())


@pytest.mark.parametrize("fitted", FORMS)
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("NaiveBayesClassifier", MIXED),
        ("CategoricalNB", MIXED),
        *((name, NUMBERS) for name in ["NaiveBayesClassifier", *NAMES]),
    ],
)
def test_frames_and_arrays_match_by_position(name, data, fitted):
    model = getattr(sklearn, name)().fit(FORMS[fitted](data), Y)
    expected = model.predict_proba(FORMS[fitted](data))
    twice = clone(model).fit(FORMS[fitted](data), Y).partial_fit(FORMS[fitted](data), Y)
    for form in FORMS.values():
        assert_close(pickle.loads(pickle.dumps(model)).predict_proba(form(data)), expected)
        both = clone(model).fit(FORMS[fitted](data), Y).partial_fit(form(data), Y)
        assert both.model_.kinds == model.model_.kinds
        assert_close(both.predict_proba(form(data)), twice.predict_proba(form(data)))


def test_a_kind_declared_by_name_holds_for_an_array_or_a_sparse_matrix():
    frame = pd.DataFrame(NUMBERS)
    model = sklearn.NaiveBayesClassifier(category="a").fit(frame, Y)
    assert model.model_.kinds == {"b": "numeric", "a": "category"}
    for X in (frame.to_numpy(), sparse.csr_array(frame.to_numpy())):
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            assert_close(model.predict_proba(X), model.predict_proba(frame))


def test_gaps_in_an_array_are_those_of_its_frame():
    frame = pd.DataFrame(MIXED).astype({"new": object}).mask(np.eye(80, 5, dtype=bool))
    model = sklearn.NaiveBayesClassifier().fit(frame, Y)
    assert_close(model.predict_proba(frame.to_numpy()), model.predict_proba(frame))


@pytest.mark.parametrize("fitted", FORMS)
@pytest.mark.parametrize("form", ["array", "lists", "numbered"])
def test_another_number_of_columns_is_refused(fitted, form):
    model = sklearn.NaiveBayesClassifier().fit(FORMS[fitted](MIXED), Y)
    with pytest.raises(ValueError, match="X has 4 features"):
        model.predict(FORMS[form](dict(list(MIXED.items())[1:])))


@pytest.mark.parametrize("name", ["NaiveBayesClassifier", "CategoricalNB"])
def test_rows_of_strings_are_learned(name):
    X = pd.DataFrame({"sky": ["grey", "blue", np.nan, "blue"] * 5, "wind": ["gale", "calm"] * 10})
    y, model = ["rain", "dry"] * 10, getattr(sklearn, name)()
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), model)
    assert pipeline.fit(X, y).predict(X).tolist() == y
    rows = X.fillna("grey").to_numpy(str)
    assert model.fit(rows, y).predict(rows.tolist()).tolist() == y


def test_objects_that_spell_numbers_are_numbers():
    X = FORMS["array"](NUMBERS)
    spelled = X.astype(str).astype(object)
    expected = naive_bayes.MultinomialNB().fit(X, Y).predict_proba(X)
    assert_close(sklearn.MultinomialNB().fit(spelled, Y).predict_proba(spelled), expected)


def test_a_new_fit_forgets_the_columns_of_the_last():
    model = sklearn.NaiveBayesClassifier().fit(pd.DataFrame(NUMBERS), Y)
    model.fit(pd.DataFrame(MIXED).to_dict("records"), Y)
    assert model.score(pd.DataFrame(MIXED).iloc[:, ::-1], Y) > 0.8


class Verdict(str, Enum):  # noqa: UP042
    FRAUD = "fraud"
    OK = "ok"


@pytest.mark.parametrize("form", [list, pd.Series, lambda y: np.array(y, object)])
def test_members_of_an_enum_come_back_as_their_values(form):
    X, y = [[0.0], [0.1], [9.0], [9.1]], form([Verdict.OK] * 2 + [Verdict.FRAUD] * 2)
    whole = sklearn.NaiveBayesClassifier().fit(X, y)
    for model in (whole, sklearn.GaussianNB().partial_fit(X, y, classes=Verdict)):
        assert model.predict(X).tolist() == ["ok", "ok", "fraud", "fraud"]
        assert list(map(type, model.classes_.tolist())) == [str, str]
        assert model.score(X, y) == 1


@pytest.mark.parametrize("name", NAMES)
def test_a_prior_of_the_wrong_length_is_refused_by_fit(name):
    model = getattr(sklearn, name)(**{"priors" if name == "GaussianNB" else "class_prior": [1.0]})
    with pytest.raises(ValueError, match="Number of priors must match number of classes"):
        model.fit(DIGITS, LABELS)
    with pytest.raises(NotFittedError):
        model.predict(DIGITS)
