"""The default model's answers on generated streams, where the truth is known."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from consumers.step import Step, StepSettings
from stream_nb import NaiveBayes
from stream_nb.models import from_bytes
from stream_nb.records.table import from_records
from stream_nb.replica import Replica


def blobs(size, seed, columns=4, classes=2, apart=1.75):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=size)
    centres = np.random.default_rng(0).normal(size=(classes, columns))
    centres *= apart * 2 / np.linalg.norm(centres[0] - centres[1])
    return centres[y] + random.normal(size=(size, columns)), y


def as_records(X):
    return [{f"x{j}": value for j, value in enumerate(row)} for row in X.tolist()]


@pytest.mark.parametrize("half_life", [None, 2000])
@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("row", [0, -1])
def test_one_outlier_costs_under_a_point(row, columns, half_life):
    (X, y), test = blobs(5000, 1, columns), blobs(5000, 2, columns)
    clean = NaiveBayes(half_life=half_life).fit(X, y).score(*test)
    X[row, 0] = 999_999_999
    assert NaiveBayes(half_life=half_life).fit(X, y).score(*test) > clean - 0.01 > 0.93


def test_a_far_tail_of_an_amount_that_says_little_gives_no_certainty():
    random = np.random.default_rng(0)
    y = random.random(20_000) < 0.2
    amounts = np.exp(random.normal(3 + 0.1 * y, 1))
    query = np.exp(3 + np.array([[4.0], [5.0], [7.0]]))
    truth = 1 / (1 + 4 * np.exp(-0.1 * (np.log(query[:, 0]) - 3.05)))
    found = NaiveBayes().fit(amounts[:, None], y).predict_proba(query)[:, 1]
    np.testing.assert_allclose(found, truth, atol=0.15)


@pytest.mark.parametrize("share", [0.002, 0.02])
def test_a_rare_class_gets_as_much_probability_as_it_has_records(share):
    random = np.random.default_rng(0)
    y = random.random(100_000) < share
    X = (1.5 * y + random.normal(size=len(y)))[:, None] + random.normal(0, 0.5, (len(y), 6))
    model = NaiveBayes()
    assert model.test_then_train(X, y)[:, 1].sum() == pytest.approx(y.sum(), rel=0.15)


def test_intents_with_few_examples_are_not_drowned_by_those_with_many():
    random = np.random.default_rng(0)
    topics = [[f"{random.integers(16**6):06x}" for _ in range(300)]]
    topics += [list(random.choice(topics[0], 12)) for _ in range(40)]

    def asked(intent):
        return " ".join([*random.choice(topics[0], 5), *random.choice(topics[1 + intent], 3)])

    y = random.permutation(np.repeat(np.arange(40), [10] * 10 + [100] * 30))
    rare = np.repeat(np.arange(10), 30)
    X, questions = list(map(asked, y)), list(map(asked, rare))
    plain = NaiveBayes(calibrate=False).fit(X, y).score(questions, rare)
    assert NaiveBayes().fit(X, y).score(questions, rare) > 1.5 * plain


def test_fitting_rows_sorted_by_class_is_as_good_as_shuffled_and_their_numbers_leak_nothing():
    (X, y), (test_X, test_y) = blobs(3000, 1, 8, 5, 1), blobs(3000, 2, 8, 5, 1)
    shuffled = log_loss(test_y, NaiveBayes().fit(X, y).predict_proba(test_X))
    order, numbers = y.argsort(kind="stable"), np.arange(3000)[:, None]
    model = NaiveBayes().fit(np.hstack([numbers, X[order]]), y[order])
    assert log_loss(test_y, model.predict_proba(np.hstack([numbers, test_X]))) < 1.03 * shuffled


def test_short_memories_cost_little_when_labels_are_late():
    X, y = blobs(20_000, 1, apart=1)
    bursts = np.argsort(np.arange(len(y)) // 40 * 2 + y, kind="stable")
    records, y, losses = as_records(X[bursts]), y[bursts].tolist(), {}
    for half_life in (None, "auto"):
        step, answers = Step(model := NaiveBayes(half_life=half_life), StepSettings()), []
        for start in range(0, len(y), 500):
            part = slice(start, start + 500)
            answers += [model.predict_proba(records[part])] if start >= 2000 else []
            step.run(from_records(records[part]), answer=False, labels=y[part])
        losses[half_life] = log_loss(y[2000:], np.vstack(answers))
    assert losses["auto"] < 1.03 * losses[None]


@pytest.mark.parametrize(
    "record",
    [
        lambda a, b, noise: {"a": a + noise[0], "b": b + noise[1]},
        lambda a, b, noise: {"a": "xy"[a], "b": "xy"[b]},
        lambda a, b, noise: {"a": a == 1, "b": b + noise[1]},
    ],
    ids=["numbers", "strings", "a flag and a number"],
)
def test_two_fields_that_matter_only_together_are_learned_and_named(record):
    random = np.random.default_rng(0)
    bits, noise = random.integers(2, size=(3000, 2)).tolist(), random.random((3000, 2)).tolist()
    X, y = [record(*own, n) for own, n in zip(bits, noise, strict=True)], [a ^ b for a, b in bits]
    model = NaiveBayes().fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.95
    assert any(
        " and " in name and "a" in name and "b" in name for name in model.explain(X[0]).shares
    )


def test_grades_and_hours_are_read_and_named():
    random = np.random.default_rng(0)
    hours, grades = random.integers(24, size=3000), random.choice(["A+", "A-"], 3000)
    X = [{"at": f"2026-02-02T{h:02}:30:00", "grade": g} for h, g in zip(hours, grades, strict=True)]
    model = NaiveBayes().fit(X, hours < 5)
    assert (model.score(X, hours < 5), model.kinds["at"]) == (1, "time")
    assert next(iter(model.explain({"at": "2027-01-01T03:00:00"}).shares)) == "at.hour=03:00"
    assert NaiveBayes().fit(X, grades).explain({"grade": "A-"}).shares["grade=A-"] > 0


def test_a_bucket_is_named_as_a_range_that_holds_the_value():
    X, y = blobs(5000, 1, 1)
    shares = NaiveBayes().fit(as_records(X), y).explain({"x0": 1.0}).shares
    ((low, _, _, _, high),) = [name.split() for name in shares if "≤" in name]
    assert float(low) <= 1 < float(high)


def test_sample_weights_that_sum_to_one_teach_as_much():
    (X, y), test = blobs(3000, 1), blobs(1000, 2)
    light = NaiveBayes().fit(X, y, np.full(len(y), 1 / len(y)))
    assert light.score(*test) == pytest.approx(NaiveBayes().fit(X, y).score(*test), abs=0.005)


@pytest.mark.parametrize("options", [{}, {"half_life": 500}, {"half_life": "auto"}])
def test_a_grown_model_answers_alike_in_any_batches_and_after_loading(options):
    X, y = blobs(6000, 1, 6, 3)
    expected, model, answers = (
        NaiveBayes(**options).test_then_train(X, y),
        NaiveBayes(**options),
        [],
    )
    for part in np.split(np.arange(6000), [50, 64, 700, 701, 3000]):
        answers.append(model.test_then_train(X[part], y[part]))
        model, _ = from_bytes(model.to_bytes())
    np.testing.assert_allclose(np.vstack(answers), expected, atol=1e-8)


def checkers(size, seed):
    X = np.random.default_rng(seed).normal(size=(size, 5))
    return X, (X[:, 0] > 0.3) + 2 * ((X[:, 1] > 0) ^ (X[:, 2] > -0.5))


@pytest.mark.parametrize("commit", [100, 3000])
def test_three_workers_end_within_a_point_of_one(commit):
    (X, y), test = checkers(9000, 1), checkers(5000, 2)
    replicas = [Replica(NaiveBayes()) for _ in range(3)]
    for round_ in np.arange(9000).reshape(-1, 3, commit):
        for replica, rows in zip(replicas, round_, strict=True):
            replica.live.test_then_train(X[rows], y[rows])
        for author, delta in [(replica, replica.take_delta()) for replica in replicas]:
            for replica in replicas:
                replica.fold(delta, own=replica is author)
    assert len({replica.committed.to_bytes() for replica in replicas}) == 1
    assert replicas[0].committed.score(*test) > NaiveBayes().fit(X, y).score(*test) - 0.01


@pytest.mark.parametrize("half_life", [None, 20_000])
@pytest.mark.parametrize("classes", [2, 26])
def test_a_delta_of_fifty_fields_stays_small(classes, half_life):
    X, y = blobs(30_000, 1, 50, classes)
    replica = Replica(NaiveBayes(half_life=half_life))
    for rows in np.split(np.arange(len(y)), 6):
        replica.live.partial_fit(X[rows], y[rows])
        replica.fold(delta := replica.take_delta(), own=True)
        assert len(delta) < 256_000
