import pytest

from stream_nb import NaiveBayes

LONG = "x" * 5000


@pytest.mark.parametrize(
    ("options", "record"),
    [
        ({}, lambda word: {"note": word}),
        ({"word_pairs": True}, lambda word: {"note": f"{word} {word}"}),
        ({"category": "c"}, lambda word: {"c": word}),
        ({"counts": "c"}, lambda word: {"c": {word: 2}}),
        ({"counts": "*"}, lambda word: {word[:900]: 2}),
        ({"binary": "c"}, lambda word: {"c": [word]}),
        ({}, lambda word: {LONG[:900]: len(word), LONG[:901]: [len(word), 1]}),
        ({}, lambda word: {LONG[:900]: word == LONG}),
    ],
    ids=["word", "pair", "category", "key", "count", "tag", "number", "flag"],
)
def test_a_long_feature_is_named_short(options, record):
    model = NaiveBayes(**options).fit([record(LONG), record("y")] * 3, ["a", "b"] * 3)
    explanation = model.explain(record(LONG))
    assert 100 < max(map(len, explanation.shares)) <= 200
    assert sum(explanation.shares.values()) == pytest.approx(explanation.log_odds)


def test_features_that_shorten_alike_add_up():
    text = f"{LONG}a{LONG} {LONG}b{LONG}"
    model = NaiveBayes().fit([text, "y"], ["a", "b"])
    explanation = model.explain(text)
    assert len(explanation.shares.keys() - {"(prior)"}) == 1
    assert sum(explanation.shares.values()) == pytest.approx(explanation.log_odds)
    assert all(len(name) <= 200 for name, _ in model.telling_features()["a"])
