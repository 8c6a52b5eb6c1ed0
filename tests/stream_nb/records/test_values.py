"""What a value means in the library. `tests/consumers/test_routes.py` holds the routes to it."""

from enum import Enum, IntEnum

import numpy as np
import pandas as pd
import pytest

from stream_nb import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB, NaiveBayes
from stream_nb.errors import InputError, OptionError
from stream_nb.models import from_bytes
from stream_nb.river import NaiveBayesClassifier
from tests.support.statistics import assert_same_statistics


class Verdict(str, Enum):  # noqa: UP042
    FRAUD = "fraud"
    OK = "ok"


class Level(IntEnum):
    LOW = 1
    HIGH = 2


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    ("names", "record"),
    [
        ([0, 1], lambda a, b: {0: a, 1: b}),
        (["http.req"], lambda a, b: {"http.req": {"code": a, "size": b}}),
        (["a"], lambda a, b: {"a": {7: {"b.c": a, "d": b}}}),
    ],
)
@pytest.mark.parametrize("code", [-1, 0.5, 2**60])
def test_categories_are_learned_under_any_key(names, record, code):
    X = [record(code, 2), record(code + 1, 2)]
    assert NaiveBayes(category=names).fit(X, ["a", "b"]).predict(X).tolist() == ["a", "b"]


@pytest.mark.parametrize("members", [Verdict, Level, Colour])
def test_members_of_an_enum_are_their_values(members):
    values = [member.value for member in members]
    X = [{"c": member, member: 1.0} for member in members]
    model = NaiveBayes(category="c").partial_fit(X, list(members), classes=members)
    model.learn_one(X[0], X[0]["c"])
    assert model.predict(X).tolist() == values
    assert type(model.predict_one(X[1])) is type(values[1])
    assert model.score(X, list(members)) == 1
    plain = [{"c": value, value: 1.0} for value in [*values, values[0]]]
    assert_same_statistics(model, NaiveBayes(category="c").fit(plain, [*values, values[0]]))


def test_a_word_for_no_value_is_a_class_only_once_it_is_declared():
    X, model = [{"x": 1}, {"x": 9}], NaiveBayes()
    with pytest.raises(InputError, match=r'row 0: the label is missing; if "NA" is a class'):
        model.partial_fit(X, ["NA", "EU"])
    model.partial_fit(X, ["NA", "EU"], classes=["NA", "EU"]).learn_one(X[0], "NA")
    assert dict(zip(model.classes_, model.class_count_, strict=True)) == {"EU": 1, "NA": 2}


def test_declared_classes_that_are_one_label_are_refused():
    with pytest.raises(InputError, match=r'"311" and "311\.0" are one label'):
        NaiveBayes().partial_fit([{"x": 1}], ["311"], classes=["311", "311.0"])


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, x: model.predict([x]),
        lambda model, x: model.predict(pd.DataFrame([x])),
        lambda model, x: model.predict_one(x),
        lambda model, x: model.predict_proba_one(x),
        lambda model, x: model.explain(x),
        lambda model, x: model.test_then_train([x], [None]),
    ],
)
def test_a_record_that_names_no_field_of_the_model_is_refused(ask):
    model = NaiveBayes().fit([{"x": 1}, {"x": 9}], ["a", "b"])
    with pytest.raises(InputError, match="none of the model's fields is here; it learned from x"):
        ask(model, {"y": 1})
    ask(model, {"x": None, "y": 1})


@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB()])
def test_a_bag_of_unseen_words_is_answered(model):
    model.fit([{"a": 1}, {"a": 1}, {"b": 1}], ["a", "a", "b"])
    assert model.predict([{"c": 1}]).tolist() == [model.predict_one({"c": 1})] == ["a"]


def test_in_river_a_record_of_new_features_gets_the_prior():
    model = NaiveBayesClassifier()
    model.learn_one({"x": 1}, "a")
    assert model.predict_proba_one({"y": 1}) == {"a": 1}


def test_tiny_weights_are_taken_and_those_that_would_underflow_count_as_none():
    X, y = np.arange(3000.0)[:, None] % 7, np.arange(3000) % 2
    weights = 0.9 ** np.arange(3000)
    model = GaussianNB().fit(X, y, weights)
    assert model.records == np.count_nonzero(weights >= 1e-100)
    np.testing.assert_allclose(model.class_count_, np.bincount(y, weights))
    scaled = GaussianNB().fit(X[:50], y[:50], weights[:50] * 1e-40)
    np.testing.assert_allclose(
        scaled.predict_proba(X[:7]),
        GaussianNB().fit(X[:50], y[:50], weights[:50]).predict_proba(X[:7]),
    )


def test_a_light_record_outlasts_the_unlearning_of_a_heavy_one():
    model = (
        MultinomialNB().fit(["a", "b", "c"], ["x", "x", "y"], [1, 1e-30, 1]).unlearn(["a"], ["x"])
    )
    assert from_bytes(model.to_bytes())[0].records == 2


@pytest.mark.parametrize(
    ("model", "usual", "secret"),
    [
        (NaiveBayes(), "hello", "hello zebra"),
        (NaiveBayes(word_pairs=True, category="c"), {"c": "x"}, {"c": "zebra", "t": "a zebra"}),
        (NaiveBayes(), {"n": 1}, {"n": 2, "zebra": 3, "zebras": [1, 2], "zebra?": True}),
        (NaiveBayes(), {"n": "a"}, {"zebra": "b", "zebras": ["c"]}),
        (NaiveBayes(correlated="*"), {"n": 1}, {"n": 2, "zebra": 3}),
        (MultinomialNB(), {"hello": 1}, {"hello": 2, "zebra": 1}),
        (MultinomialNB(), {"bag": {"hello": 1}}, {"bag": {"zebra": 1}}),
        (BernoulliNB(), "hello", "hello zebra"),
        (BernoulliNB(), {"hello": 1}, {"hello": 1, "zebra": 1}),
        (CategoricalNB(), {"c": "x"}, {"c": "zebra"}),
    ],
)
def test_unlearning_the_only_record_with_a_word_takes_it_out_of_the_file(model, usual, secret):
    never = model.copy().fit([usual, usual], ["a", "b"])
    model.fit([usual, secret, usual], ["a", "a", "b"])
    assert b"zebra" in model.to_bytes()
    data = model.unlearn([secret], ["a"]).to_bytes()
    assert b"zebra" not in data
    for each in (model, from_bytes(data)[0]):
        assert_same_statistics(each, never)
        assert_same_statistics(
            each.partial_fit([secret], ["b"]), never.copy().partial_fit([secret], ["b"])
        )


def test_a_threshold_that_is_no_number_is_refused():
    with pytest.raises(OptionError, match="binarize"):
        BernoulliNB(binarize=float("nan"))
