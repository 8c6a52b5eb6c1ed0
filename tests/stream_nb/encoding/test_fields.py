"""Inference of kinds, tokens, and the limits on records."""

import logging
import pickle
from datetime import datetime, timedelta

import pytest

from stream_nb import NaiveBayes, limits
from stream_nb.errors import InputError
from stream_nb.replica import Replica
from tests.support.statistics import statistics


def words(text, **options):
    found = statistics(NaiveBayes(**options).fit([text], [0]))
    return {k[2].removeprefix("text="): count for k, count in found.items() if k[3] == "layer 0"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Café E-mail CAFE\u0301", {"café": 2, "e-mail": 1}),
        ("भारत", {"भारत": 1}),
        ("がぎ", {"が": 1, "ぎ": 1, "がぎ": 1}),
        ("机器学习", dict.fromkeys(["机", "器", "学", "习", "机器", "器学", "学习"], 1)),
        ("don\u2019t Don't - STRASSE Straße", {"don't": 2, "-": 1, "strasse": 2}),
        (">>> win $5!!! 🎉🎉", {">": 1, "win": 1, "$": 1, "5": 1, "!": 1, "🎉": 2}),
        ("a\x00b \ud800", {"a": 1, "b": 1}),
    ],
)
def test_text_is_split_without_breaking_a_word(text, expected):
    assert words(text) == expected


def test_word_pairs_do_not_cross_punctuation():
    expected = {"not", "good", "not good", ",", "bad"}
    assert words("not good, bad", word_pairs=True).keys() == expected


def test_a_text_with_very_many_words_keeps_them_all():
    text = " ".join(f"w{number % 30_000}" for number in range(60_000)) + "!"
    assert words(text) == {f"w{number}": 2 for number in range(30_000)} | {"!": 1}


def test_kinds_are_inferred_and_ids_are_left_out(caplog):
    record = {
        "amount": 3, "response_time": 12.5, "paid": True, "note": "hi there", "tags": ["a"],
        "card": {"country": "NZ", "age": 2}, "embedding": [0.5, 1], "user_id": 17,
        "trace": "123e4567-e89b-12d3-a456-426614174000", "seen": "2024-05-01T10:00:00Z",
        "created_at": 1714557600, "when": datetime(2024, 5, 1),
    }  # fmt: skip
    with caplog.at_level(logging.WARNING):
        kinds = NaiveBayes().fit([record], [0]).kinds
    assert kinds == {
        "amount": "numeric", "response_time": "numeric", "paid": "binary", "note": "text",
        "tags": "category", "card.country": "text", "card.age": "numeric",
        "embedding": "numeric[2]", "user_id": "ignored", "trace": "ignored", "seen": "time",
        "created_at": "time", "when": "time",
    }  # fmt: skip
    assert 'field "user_id" is left out' in caplog.text


@pytest.mark.parametrize("spelled", [str, str.lower, str.upper])
def test_an_id_is_known_in_any_letter_case(spelled):
    model = NaiveBayes().fit([{spelled("CustomerId"): 7, spelled("Paid"): 1}], [0])
    assert model.kinds == {spelled("CustomerId"): "ignored", spelled("Paid"): "numeric"}


def test_a_declared_kind_beats_ignore_and_inference():
    model = NaiveBayes(category="user_id", ignore="*").fit([{"user_id": 7, "x": 1}], [0])
    assert model.kinds == {"user_id": "category"}


def test_an_undeclared_string_works_as_a_category_and_as_prose():
    model = NaiveBayes().fit([{"s": "NZ"}, {"s": "wire the money now"}], ["ok", "fraud"])
    assert model.predict([{"s": "NZ"}, {"s": "money now"}]).tolist() == ["ok", "fraud"]


def test_telling_features_name_what_sets_each_class_apart():
    X = [{"t": "the cat", "x": 1 + n % 2} for n in range(20)] + [{"t": "the dog", "x": 9}] * 20
    found = NaiveBayes().fit(X, ["a"] * 20 + ["b"] * 20).telling_features(2)
    assert {name for name, _ in found["b"]} == {"t=dog", "x high"}


def nested(depth):
    return {"a": nested(depth - 1) if depth else 1}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (nested(limits.MAX_NESTING + 1), "nested more than 32 deep"),
        ({f"f{n}": 1 for n in range(limits.MAX_FIELDS + 1)}, "limit of 10,000 fields"),
        ({"v": [0.0] * (limits.MAX_NUMERIC_COLUMNS + 1)}, "limit of 100,000 numeric columns"),
        ({"t": "a" * (limits.MAX_RECORD_BYTES + 1)}, "limit of 16 MiB"),
    ],
    ids=["nesting", "fields", "columns", "size"],
)
def test_a_record_past_a_limit_is_refused(record, cause):
    with pytest.raises(InputError, match=cause):
        NaiveBayes().learn_one(record, 0)


def test_at_max_memory_the_rarest_words_go_and_the_useful_ones_stay():
    model = NaiveBayes(max_memory="1MiB")
    for start in range(0, 40_000, 500):
        texts = [f"{'cat' if n % 2 else 'dog'} u{n}" for n in range(start, start + 500)]
        model.partial_fit(texts, [0, 1] * 250)
        assert model.nbytes <= 2**20 / 4
    assert statistics(model)["text", "1", "text=cat", "layer 0"] == 20_000
    assert model.predict(["cat", "dog"]).tolist() == [1, 0]


def test_correlated_columns_that_cannot_fit_max_memory_are_refused():
    with pytest.raises(InputError, match="max_memory"):
        NaiveBayes(correlated="*", max_memory="10MiB").fit([[0.0] * 500] * 2, [0, 1])


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (lambda own: ([{own: [0.0] * 60_000}], [0]), "limit of 100,000 numeric columns"),
        (lambda own: ([{"x": 1}] * 600, [f"{own}{n}" for n in range(600)]), "over 1,000 classes"),
    ],
    ids=["columns", "classes"],
)
def test_a_merge_that_would_pass_a_limit_is_refused(records, cause):
    first, second = (NaiveBayes().fit(*records(own)) for own in "ab")
    with pytest.raises(InputError, match=cause):
        first.merge(second)
    assert first.records == second.records


def test_count_fields_merge_without_limit():
    merged = NaiveBayes(counts="*")
    for own in "abc":
        merged.merge(NaiveBayes(counts="*").fit([{f"{own}{n}": 1 for n in range(6000)}], [own]))
    assert merged.predict([{"a0": 1}, {"c5999": 1}]).tolist() == ["a", "c"]


def test_workers_that_together_pass_the_limit_of_classes_keep_them_all_and_take_no_more():
    replicas = {own: Replica(NaiveBayes()) for own in "ab"}
    for own, replica in replicas.items():
        replica.live.partial_fit([{"x": 1}] * 600, [f"{own}{n}" for n in range(600)])
    reader = Replica(NaiveBayes())
    for replica in replicas.values():
        reader.fold(replica.take_delta(), own=False)
    model = pickle.loads(pickle.dumps(reader.committed))
    assert len(model.classes_) == model.records == 1200
    with pytest.raises(InputError, match="limit of 1,000 classes"):
        model.learn_one({"x": 1}, "c")


@pytest.mark.parametrize("word", ["N/A", "#n/a", "NaN", "null", "NULL"])
@pytest.mark.parametrize("value", [12.5, "some words"])
def test_a_word_for_no_value_is_a_gap_and_decides_no_kind(word, value):
    records, labels = [{"x": word}, {"x": value}, {"x": word}], [0, 1, 1]
    expected = statistics(NaiveBayes().fit([{}, {"x": value}, {}], labels))
    by_row = NaiveBayes()
    for record, label in zip(records, labels, strict=True):
        by_row.learn_one(record, label)
    assert statistics(by_row) == statistics(NaiveBayes().fit(records, labels)) == expected


def test_a_word_for_no_value_is_a_declared_category_like_any_other():
    model = NaiveBayes(category="x")
    model.learn_one({"x": "null"}, "none")
    model.learn_one({"x": "other"}, "some")
    assert model.predict([{"x": "null"}, {"x": "other"}]).tolist() == ["none", "some"]


def test_an_object_in_a_field_that_was_left_out_counts_by_row_as_in_a_batch():
    records = [{"x": 1, "id": 1}] * 2 + [{"x": 1, "id": {"by": by}} for by in ("ann", "bob") * 3]
    labels, by_row = [0, 1] * 4, NaiveBayes()
    for record, label in zip(records, labels, strict=True):
        by_row.learn_one(record, label)
    assert statistics(by_row) == statistics(NaiveBayes().fit(records, labels))
    assert by_row.predict_one(records[-1]) == 1


def test_a_duration_is_a_number_of_seconds():
    found = statistics(NaiveBayes().fit([{"took": timedelta(minutes=2)}], [0]))
    assert found["numeric", "0", "took", "mean"] == 120
