"""Inputs that break other Naive Bayes implementations."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn import naive_bayes

from stream_nb import CategoricalNB, GaussianNB, MultinomialNB, NaiveBayes
from stream_nb.errors import InputError, OptionError
from tests.support.statistics import assert_same_statistics, statistics

numeric_models = pytest.mark.parametrize("make", [GaussianNB, NaiveBayes])


def column(*values):
    return np.array(values, float)[:, None]


def test_the_variance_floor_follows_the_whole_stream_and_not_the_last_batch():
    model = GaussianNB().partial_fit(column(0, 1, 5, 6), [0, 0, 1, 1])
    model.partial_fit(column(0, 1e5), [0, 0])
    assert model.predict_proba([[8]])[0, 1] == pytest.approx(0.9997, abs=1e-4)


@numeric_models
def test_batches_of_one_row_give_finite_probabilities(make):
    model = make()
    for x, y in [([1, 0], 0), ([1, 1], 0), ([2, 5], 1), ([3, 6], 1)]:
        model.partial_fit([x], [y])
    doubt = 0.01 if model.options.calibrate else 1e-6  # Heavy tails rule nothing out so soon.
    assert model.predict_proba([[2.5, 5.5]])[0] == pytest.approx([0, 1], abs=doubt)


@numeric_models
@pytest.mark.parametrize("query", [1, 1e4])
def test_constant_columns_leave_the_prior(make, query):
    model = make().fit(column(1, 1, 1), [0, 1, 1])
    assert model.predict_proba([[query]])[0] == pytest.approx([1 / 3, 2 / 3])


@numeric_models
def test_a_class_with_no_spread_wins_at_its_value(make):
    assert make().fit(column(1, 1, 1, 0, 5), list("aaabb")).predict_one([1]) == "a"


@numeric_models
def test_a_query_far_from_every_class_goes_to_the_nearer(make):
    assert make().fit(column(0, 1, 0.5, 10, 11), [0, 0, 0, 1, 1]).predict_one([20]) == 1


@numeric_models
def test_the_unit_of_a_column_changes_no_answer(make):
    answers = [
        make().fit(column(0, 1, 10, 11) * s, [0, 0, 1, 1]).predict_log_proba([[10.5 * s]])
        for s in 10.0 ** np.arange(-12, 13, 3)
    ]
    np.testing.assert_allclose(answers, [answers[0]] * len(answers), rtol=1e-6, atol=1e-9)


def test_a_huge_noise_column_does_not_drown_a_decisive_one():
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    X = np.column_stack([y + random.normal(0, 0.1, 2000), random.choice([0, 1e9], 2000)])
    assert NaiveBayes().fit(X, y).score(X, y) > 0.99


def test_a_large_mean_costs_no_variance():
    values = 1e9 + np.random.default_rng(0).normal(size=5000)
    found = statistics(GaussianNB().fit(values[:, None], [0] * 5000))
    assert found["numeric", "0", "0", "m2"] / 5000 == pytest.approx(values.var(), rel=1e-6)


def test_narrow_input_types_do_not_overflow():
    model = GaussianNB().fit(np.array([[200], [10]], np.uint8), [0, 0])
    assert statistics(model)["numeric", "0", "0", "mean"] == 105
    one = np.ones((1, 1), np.float32)
    model = MultinomialNB().fit(one, [0], sample_weight=np.float32([2**24])).partial_fit(one, [0])
    assert model.class_count_.tolist() == [2**24 + 1]


@numeric_models
@pytest.mark.parametrize("value", [math.inf, -math.inf, 1e200, 1e154, -1e154, 10**400])
def test_an_enormous_value_is_refused_by_row_and_by_batch(make, value):
    model = make().fit([{"x": 1.0}, {"x": 2.0}], [0, 1])
    before = model.to_bytes()
    with pytest.raises(InputError, match=r'row 1: field "x"'):
        model.partial_fit([{"x": 3.0}, {"x": value}], [0, "new"])
    with pytest.raises(InputError, match=r'field "x"'):
        model.learn_one({"x": value}, 0)
    assert model.to_bytes() == before


def test_a_class_is_divided_by_its_total_count_and_not_its_rows():
    X, y = np.array([[100, 300], [1, 0], [2, 1]]), [7, 3, 3]
    model = MultinomialNB().fit(X, y)
    expected = naive_bayes.MultinomialNB().fit(X, y).predict_proba([[1, 2]])
    np.testing.assert_allclose(model.predict_proba([[1, 2]]), expected)
    assert model.predict(X).tolist() == y


def test_each_class_is_scored_with_its_own_spread():
    model = GaussianNB().fit(column(-0.1, 0.1, -10, 10), ["narrow", "narrow", "wide", "wide"])
    assert model.predict(column(0, 3)).tolist() == ["narrow", "wide"]


@numeric_models
def test_classes_may_appear_at_any_time(make):
    model = make()
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    model.partial_fit([{"x": row % 3} for row in range(1000)], ["b"] * 1000)
    assert model.predict_proba_one({"x": 1}) == {"b": 1.0}
    model.partial_fit([{"x": 50}, {"x": 51}], ["a", "a"])
    assert (model.classes_.tolist(), model.predict_one({"x": 50})) == (["a", "b"], "a")


def test_the_spellings_of_a_label_are_one_class_in_the_type_first_seen():
    model = NaiveBayes().fit([{"x": 1}] * 4, [1, 1.0, "1", True])
    assert model.class_count_.tolist() == [4]
    assert type(model.predict_one({"x": 1})) is int


@numeric_models
@pytest.mark.parametrize("gap", [{"b": math.nan}, {"b": None}, {}])
def test_a_gap_is_left_out(make, gap):
    X, y = [{"a": a, "b": a * a} for a in (0, 1, 5, 7)], [0, 0, 1, 1]
    without = NaiveBayes(ignore="b") if make is NaiveBayes else GaussianNB(ignore="b")
    expected = without.fit(X, y).predict_proba_one({"a": 2.5})
    assert make().fit(X, y).predict_proba_one({"a": 2.5, **gap}) == pytest.approx(
        expected, abs=1e-5
    )
    found = statistics(make().fit([*X, {"a": 3, **gap}], [*y, 0]))
    assert (found["numeric", "0", "a", "weight"], found["numeric", "0", "b", "weight"]) == (3, 2)


@pytest.mark.parametrize("X", [[[1, -1]], [[1, math.nan]], [{"a": -1}], [{"a": math.nan, "b": 1}]])
def test_a_negative_or_nan_count_is_refused(X):
    with pytest.raises(InputError, match="row 0"):
        MultinomialNB().fit(X, [0])


def test_nan_in_a_frame_of_counts_is_a_gap():
    model = MultinomialNB().fit(pd.DataFrame({"a": [1, math.nan], "b": [2, 3]}), [0, 1])
    assert_same_statistics(model, MultinomialNB().fit([{"a": 1, "b": 2}, {"b": 3}], [0, 1]))


def test_a_number_sent_as_text_is_read_and_other_text_is_refused():
    model = NaiveBayes().fit([{"x": 1.5}, {"x": "3.5"}], [0, 0])
    assert statistics(model)["numeric", "0", "x", "mean"] == 2.5
    with pytest.raises(InputError, match='field "x" is numeric but got "n/a yet"'):
        model.learn_one({"x": "n/a yet"}, 0)


def test_unseen_words_are_ignored():
    model = MultinomialNB().fit([{"a": 98}, {"b": 2}], ["long", "short"])
    assert model.predict_proba_one({"a": 1, "u": 1, "v": 1})["long"] == pytest.approx(
        0.8, abs=0.005
    )


def test_an_unseen_category_gives_the_prior():
    model = CategoricalNB().fit([{"c": "x"}, {"c": "y"}, {"c": "y"}], [0, 1, 1])
    assert model.predict_proba_one({"c": "z"}) == pytest.approx({0: 1 / 3, 1: 2 / 3})


def test_an_empty_document_and_no_smoothing_give_no_nan():
    model = MultinomialNB(alpha=0).fit(["", "a", "b"], [0, 0, 1])
    answers = model.predict_proba(["", "a b", "a"])
    assert answers[0] == pytest.approx([2 / 3, 1 / 3])
    assert answers.sum(axis=1) == pytest.approx(1)


def test_an_id_given_as_the_label_is_refused_at_the_class_limit():
    with pytest.raises(InputError, match=r"row 1000: .* is the label field an id"):
        NaiveBayes().fit([{"x": 1}] * 5000, range(5000))


def test_a_frames_columns_are_matched_by_name():
    frame = pd.DataFrame({"a": [0, 1, 5, 6], "b": [9.0, 8, 1, 2], "c": list("xxyy")})
    model, untouched = NaiveBayes().fit(frame, [0, 0, 1, 1]), frame.copy()
    np.testing.assert_allclose(
        model.predict_proba(frame[["c", "b", "a"]]), model.predict_proba(frame)
    )
    np.testing.assert_allclose(
        model.predict_proba(frame[["b"]]), model.predict_proba(frame[["b"]].to_dict("records"))
    )
    pd.testing.assert_frame_equal(frame, untouched)


def test_input_with_none_of_the_models_fields_is_an_error():
    with pytest.raises(InputError, match="none of the model's fields"):
        NaiveBayes().fit([{"a": 1}], [0]).predict([{"b": 1}])


@pytest.mark.parametrize(
    ("record", "label"),
    [({"t": "never"}, 0), ({"t": "yes yes"}, 0), ({"t": "yes"}, 5), ({"x": 40.0}, 0)],
)
def test_unlearning_what_was_never_learned_is_refused(record, label):
    model = NaiveBayes().fit([{"t": "yes", "x": 1.0}, {"x": 2.0}, {"x": 3.0}], [0, 0, 0])
    before = model.to_bytes()
    with pytest.raises(InputError, match="cannot unlearn"):
        model.unlearn([record], [label])
    assert model.to_bytes() == before


def test_unlearning_an_outlier_that_erased_the_precision_is_refused():
    model = GaussianNB().fit(column(1, 2, 3, 1e30), [0] * 4)
    with pytest.raises(InputError, match="precision"):
        model.unlearn(column(1e30), [0])


def test_unlearning_under_a_half_life_is_refused():
    with pytest.raises(OptionError, match="half-life"):
        NaiveBayes(half_life=10).fit(["a"], [0]).unlearn(["a"], [0])


def test_models_with_other_options_or_kinds_do_not_merge():
    with pytest.raises(OptionError, match="smoothing"):
        MultinomialNB().merge(MultinomialNB(alpha=2))
    with pytest.raises(OptionError, match='field "x" is numeric in one model and text'):
        NaiveBayes().fit([{"x": 1}], [0]).merge(NaiveBayes().fit([{"x": "a"}], [0]))
