"""What must hold for every kind of field, whatever the stream."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import NaiveBayes, load
from stream_nb.models import from_bytes
from stream_nb.replica import Replica
from tests.support.statistics import assert_same_statistics
from tests.support.streams import EVERY_KIND, KINDS, mixed, only

SIZE = 150
FIXED = {"smoothing": 1, "calibrate": False}
MODELS = {kind: only(kind) for kind in KINDS} | {"every kind": EVERY_KIND, "inferred": {}}
FORGETTING = {
    "half-life": {**EVERY_KIND, "half_life": 20},
    "brief half-life": {**EVERY_KIND, "half_life": 0.5},
    "automatic half-life": {"half_life": "auto"},
}

seeds, cuts = st.integers(0, 999), st.lists(st.integers(0, SIZE), max_size=5).map(sorted)
each_model = pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
forgetting_too = pytest.mark.parametrize(
    "options", (MODELS | FORGETTING).values(), ids=MODELS | FORGETTING
)


def pieces(X, y, cuts):
    return [(X[a:b], y[a:b]) for a, b in zip([0, *cuts], [*cuts, len(y)], strict=True)]


def by_label(model, answers):
    return [{c: p for c, p in zip(model.classes_, row, strict=True) if p} for row in answers]


def assert_same_answers(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        for label in ours.keys() | theirs.keys():
            assert ours.get(label, 0) == pytest.approx(theirs.get(label, 0), abs=1e-6)


@forgetting_too
@given(seed=seeds, cuts=cuts)
def test_batch_size_changes_no_answer(options, seed, cuts):
    X, y = mixed(SIZE, seed)
    whole, split, answers = NaiveBayes(**options), NaiveBayes(**options), []
    expected = by_label(whole, whole.test_then_train(X, y))
    for piece in pieces(X, y, cuts):
        answers += by_label(split, split.test_then_train(*piece))
    assert_same_answers(answers, expected)
    assert_same_statistics(split, whole)


ROW_MODELS = {
    "numbers": {"numeric": ["amount", "clicks"]},
    "numbers, forgetting": {"numeric": ["amount", "clicks"], "half_life": 0.5},
    "numbers, automatic": {"numeric": ["amount", "clicks"], "half_life": "auto"},
    "numbers and text": {"numeric": "amount", "text": ["note", "country"], "half_life": 30},
    "text": {"text": "note"},
    "flags too": {"numeric": "amount", "text": "note", "binary": "flag"},
    "categories": {"category": ["country", "clicks"], "text": "note", "half_life": 30},
    "nested": {"numeric": ["amount", "in.deep.size"], "category": "in.code"},
    "every kind": EVERY_KIND,
}


@pytest.mark.parametrize("options", ROW_MODELS.values(), ids=ROW_MODELS)
def test_the_row_methods_give_the_answers_of_a_batch(options):
    X, y = mixed(1500)
    for x in X[::2]:
        x["in"] = {"code": x.get("country"), "deep": {"size": x.get("clicks")}}
    X[706]["clicks"], X[707]["clicks"], X[708]["country"] = 2.0, "2", ""
    X[704]["flag"], X[705]["flag"] = "yes", None
    X[700]["amount"], X[701]["amount"], X[702]["note"], X[703]["note"] = None, "2.5", None, 7
    whole, by_row, answers = (
        NaiveBayes(**options, ignore="*"),
        NaiveBayes(**options, ignore="*"),
        [],
    )
    weights = np.random.default_rng(0).choice([1.0, 2.5], len(y)).tolist()
    for x, label, weight in zip(X, y, weights, strict=True):
        answers.append(by_row.predict_proba_one(x))
        assert by_row.predict_one(x) == max(answers[-1], key=answers[-1].get, default=None)
        by_row.learn_one(x, label, weight)
    expected = whole.test_then_train(X, y, weights)
    assert_same_answers(answers, by_label(whole, expected))
    assert_same_statistics(by_row, whole)


@forgetting_too
def test_a_large_batch_gets_the_answers_of_small_ones(options):
    model, (X, _) = NaiveBayes(**options).fit(*mixed(2000)), mixed(6000, seed=1)
    small = [model.predict_proba(X[start : start + 50]) for start in range(0, len(X), 50)]
    np.testing.assert_allclose(model.predict_proba(X), np.vstack(small), atol=1e-9)


@each_model
@given(seed=seeds, cuts=cuts, random=st.randoms())
def test_merging_in_any_order_gives_the_model_of_the_whole_stream(options, seed, cuts, random):
    X, y = mixed(SIZE, seed)
    parts = [NaiveBayes(**options, **FIXED).fit(*piece) for piece in pieces(X, y, cuts)]
    while len(parts) > 1:
        random.shuffle(parts)
        parts[0].merge(parts.pop())
    whole = NaiveBayes(**options, **FIXED).fit(X, y)
    assert_same_statistics(parts[0], whole)
    if "correlated" not in options:  # Its factorisation lags by a few records.
        np.testing.assert_allclose(parts[0].predict_proba(X), whole.predict_proba(X), atol=1e-6)


@given(seed=seeds, cuts=cuts)
def test_merging_in_stream_order_forgets_as_one_model_would(seed, cuts):
    X, y = mixed(SIZE, seed)
    merged = NaiveBayes(**EVERY_KIND, half_life=400)
    for piece in pieces(X, y, cuts):
        merged.merge(NaiveBayes(**EVERY_KIND, half_life=400).fit(*piece))
    assert_same_statistics(merged, NaiveBayes(**EVERY_KIND, half_life=400).fit(X, y))


@forgetting_too
@given(seed=seeds, cut=st.integers(0, SIZE))
def test_saving_and_loading_changes_nothing(options, seed, cut):
    X, y = mixed(SIZE, seed)
    model = NaiveBayes(**options).fit(X[:cut], y[:cut])
    loaded, _ = from_bytes(model.to_bytes())
    rest = X[cut:], y[cut:]
    np.testing.assert_allclose(
        loaded.test_then_train(*rest), model.test_then_train(*rest), atol=1e-9
    )
    assert_same_statistics(loaded, model)


@each_model
@given(seed=seeds, share=st.floats(0, 0.9))
def test_unlearning_undoes_learning(options, seed, share):
    X, y = (np.array(part, object) for part in mixed(SIZE, seed))
    taken = np.random.default_rng(seed).random(SIZE) < share
    model = NaiveBayes(**options, **FIXED).fit(X, y).unlearn(X[taken], y[taken])
    expected = NaiveBayes(**options, **FIXED).fit(X[~taken], y[~taken])
    assert_same_statistics(model, expected, 1e-8)
    if "correlated" not in options:
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@forgetting_too
def test_the_shares_of_an_explanation_add_up_to_the_log_odds(options):
    X, y = mixed(400)
    model = NaiveBayes(**options).fit(X, y)
    for x in mixed(20, seed=1, gaps=0)[0]:
        explanation = model.explain(x)
        logs = dict(zip(model.classes_, model.predict_log_proba([x])[0], strict=True))
        assert explanation.prediction == model.predict_one(x)
        log_odds = logs[explanation.prediction] - logs[explanation.runner_up]
        assert sum(explanation.shares.values()) == pytest.approx(log_odds, rel=1e-6, abs=1e-6)


@forgetting_too
def test_predicting_changes_nothing(options):
    model = NaiveBayes(**options).fit(*mixed(SIZE))
    before = model.to_bytes()
    for x in mixed(30, seed=1)[0]:
        model.predict_one({**x, "note": "brand new words", "extra": 1})
        model.explain(x)
    assert model.to_bytes() == before


@each_model
@given(seed=seeds, cuts=cuts)
def test_replicas_that_fold_each_others_deltas_hold_the_whole_model(options, seed, cuts):
    X, y = mixed(SIZE, seed)
    replicas, deltas = [Replica(NaiveBayes(**options)) for _ in range(2)], []
    for number, piece in enumerate(pieces(X, y, cuts)):
        replicas[number % 2].live.partial_fit(*piece)
        deltas.append((number % 2, replicas[number % 2].take_delta()))
    for number, replica in enumerate(replicas):
        for author, delta in deltas:
            replica.fold(delta, own=author == number)
        assert_same_statistics(replica.committed, NaiveBayes(**options).fit(X, y))
        assert_same_statistics(replica.live, replica.committed)
    assert len({replica.committed.to_bytes() for replica in replicas}) == 1


def test_a_model_survives_a_file_and_pickle(tmp_path):
    X, y = mixed(SIZE)
    model = NaiveBayes(**EVERY_KIND).fit(X, y)
    model.save(tmp_path / "model.nb")
    for copy in (load(tmp_path / "model.nb"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is NaiveBayes
        np.testing.assert_allclose(copy.predict_proba(X), model.predict_proba(X), atol=1e-12)
