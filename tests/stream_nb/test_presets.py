"""The presets against scikit-learn's one-shot `fit`, the only safe oracle."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import naive_bayes
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer

import stream_nb

PRESETS = [
    ("GaussianNB", {}),
    ("GaussianNB", {"var_smoothing": 0.01, "priors": [0.1] * 10}),
    ("MultinomialNB", {}),
    ("MultinomialNB", {"alpha": 0.1, "fit_prior": False}),
    ("ComplementNB", {}),
    ("ComplementNB", {"norm": True}),
    ("BernoulliNB", {}),
    ("BernoulliNB", {"binarize": 8.0, "alpha": 0.5}),
    ("CategoricalNB", {}),
    ("CategoricalNB", {"min_categories": 20}),
]
NAMES = [name for name, options in PRESETS if not options]
DIGITS, LABELS = (part[:400] for part in load_digits(return_X_y=True))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("name", "options"), PRESETS)
@given(cuts=st.lists(st.integers(0, 400), max_size=6), weighted=st.booleans())
def test_any_batches_give_the_one_shot_fit(name, options, cuts, weighted):
    weights = np.random.default_rng(0).uniform(0.1, 3, 400) if weighted else np.ones(400)
    model = getattr(stream_nb, name)(**options)
    for rows in np.split(np.arange(400), sorted(cuts)):
        model.partial_fit(DIGITS[rows], LABELS[rows], sample_weight=weights[rows])
    oracle = getattr(naive_bayes, name)(**options).fit(DIGITS, LABELS, sample_weight=weights)
    assert_close(model.predict_proba(DIGITS), oracle.predict_proba(DIGITS))
    assert_close(np.exp(model.predict_log_proba(DIGITS)), oracle.predict_proba(DIGITS))
    assert_close(model.class_count_, oracle.class_count_)
    assert model.score(DIGITS, LABELS) == oracle.score(DIGITS, LABELS)


@pytest.mark.parametrize("name", NAMES[:4])
def test_test_then_train_gives_each_row_the_fit_of_the_rows_before(name):
    answers = getattr(stream_nb, name)().test_then_train(DIGITS, LABELS)
    assert not answers[0].any()
    for row in (30, 31, 200, 399):
        oracle = getattr(naive_bayes, name)().fit(DIGITS[:row], LABELS[:row])
        assert_close(answers[row], oracle.predict_proba(DIGITS[[row]])[0])


FORMS = {
    "sparse": sparse.csr_matrix,
    "sparse columns": sparse.csc_array,
    "float32, column order": lambda X: np.asfortranarray(X, np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "dicts": lambda X: [dict(enumerate(row)) for row in X.tolist()],
    "vector field": lambda X: [{"pixels": row} for row in X.tolist()],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", [*NAMES, "NaiveBayes"])
def test_every_form_of_input_gives_the_same_answers(name, form):
    if (name, form) == ("CategoricalNB", "vector field"):
        pytest.skip("a list in a category field is a list of tags")
    expected = getattr(stream_nb, name)().fit(DIGITS, LABELS).predict_proba(DIGITS)
    X = FORMS[form](DIGITS)
    assert_close(getattr(stream_nb, name)().fit(X, LABELS).predict_proba(X), expected)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_raw_text_gives_the_fit_of_its_counts(name):
    random = np.random.default_rng(0)
    labels = random.integers(11, size=900)
    texts = [" ".join(f"w{w % 3000 + y}" for w in random.zipf(1.2, 25)) for y in labels]
    counter = CountVectorizer().fit(texts[:800])
    oracle = getattr(naive_bayes, name)().fit(counter.transform(texts[:800]), labels[:800])
    model = getattr(stream_nb, name)().fit(texts[:800], labels[:800])
    assert_close(model.predict_proba(texts), oracle.predict_proba(counter.transform(texts)))


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_a_very_wide_sparse_matrix_counts_every_column(name):
    X = sparse.random_array((60, 2**17), density=1e-4, format="csr", rng=0)
    oracle = getattr(naive_bayes, name)().fit(X[:50], LABELS[:50])
    model = getattr(stream_nb, name)().fit(X[:50], LABELS[:50])
    assert_close(model.predict_proba(X), oracle.predict_proba(X))


def test_a_sparse_matrix_of_measurements_is_never_filled_out_whole():
    X = sparse.random_array((400, 50_000), density=1e-3, format="csr", rng=0)
    model = stream_nb.GaussianNB().fit(X[:2], LABELS[:2])
    tracemalloc.start()
    answers = model.partial_fit(X[2:], LABELS[2:] % 2).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * 50_000 / 4
    oracle = naive_bayes.GaussianNB().fit(X.toarray(), LABELS % 2)
    assert_close(answers, oracle.predict_proba(X.toarray()))


def test_more_columns_than_one_logarithm_serves():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 17_003)) * 0.7, np.arange(40) % 2
    expected = naive_bayes.GaussianNB().fit(X, y).predict_log_proba(X)
    assert_close(stream_nb.GaussianNB().fit(X, y).predict_log_proba(X), expected)


@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.parametrize("alpha", [1e-13, 1e-30])
def test_a_forced_alpha_is_used_as_given(name, alpha):
    X, y, asked = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]], [0, 0, 1, 1], [[1, 1, 1], [1, 0, 0]]
    if name == "BernoulliNB":  # scikit-learn's loses a tiny alpha where a class always has a flag.
        X[3] = [0, 0, 0]
    model = pickle.loads(pickle.dumps(getattr(stream_nb, name)(alpha=alpha).fit(X, y)))
    # Its complement loses one too, but for two classes of one size that is the multinomial.
    oracle = getattr(naive_bayes, name.replace("Complement", "Multinomial"))(alpha=alpha).fit(X, y)
    assert_close(model.predict_log_proba(asked), oracle.predict_log_proba(asked))


@pytest.mark.parametrize(("name", "options"), PRESETS[2:])
def test_a_forced_alpha_of_zero_keeps_scores_finite(name, options):
    model = getattr(stream_nb, name)(**options | {"alpha": 0}).fit(DIGITS[:50], LABELS[:50])
    assert model.options.force_alpha
    assert np.isfinite(model.predict_log_proba(DIGITS)).all()


@pytest.mark.parametrize("name", NAMES[1:])
def test_an_alpha_that_is_not_forced_is_raised_with_a_warning(name):
    preset = getattr(stream_nb, name)
    with pytest.warns(UserWarning, match="alpha too small") as theirs:
        getattr(naive_bayes, name)(alpha=0, force_alpha=False).fit(DIGITS, LABELS)
    with pytest.warns(UserWarning, match="alpha too small") as ours:
        model = preset(alpha=0, force_alpha=False)
    assert (str(ours[0].message), ours[0].filename) == (str(theirs[0].message), __file__)
    assert model.options == preset(alpha=1e-10).options
    assert preset(force_alpha=False).options == preset().options


def test_a_complement_prior_must_fit_the_classes_but_changes_no_score():
    options = {"class_prior": np.arange(1, 11)}
    expected = naive_bayes.ComplementNB(**options).fit(DIGITS, LABELS).predict_proba(DIGITS)
    model = stream_nb.ComplementNB(**options)
    assert_close(model.fit(DIGITS, LABELS).predict_proba(DIGITS), expected)
    with pytest.raises(ValueError, match="10 priors were given for 2 classes"):
        model.fit(DIGITS, LABELS % 2).predict(DIGITS)
