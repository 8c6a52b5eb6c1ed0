"""Labels that come on a topic of their own."""

import signal

import numpy as np
import pytest

from consumers.step import StepSettings
from consumers.worker.ledger import HistoryError
from stream_nb import NaiveBayes
from stream_nb.answers.decisions import Decisions
from stream_nb.errors import OptionError
from tests.support.audit import notes_of
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import fitted, new_model
from tests.support.tripwire import COMMIT_STEPS

pytestmark = pytest.mark.kafka

AT_ONCE = 0.001  # A wait that has ended by the time another worker starts.


@pytest.fixture
def late(scene):
    """The settings of a join. The labels have another partition count, and no keys that help."""
    scene.wire.create(f"{scene.group}.labels", 2)
    return {"label_topic": f"{scene.group}.labels"}


def send_labels(scene, records, label, partition=None):
    labels = [{"id": record["id"], "label": label} for record in records]
    scene.send(labels, f"{scene.group}.labels", partition)


def relabel(scene, records, label):
    """Send labels, and note them as the truth."""
    send_labels(scene, records, label)
    for record in records:
        record["label"] = label


def counts(worker):
    return dict(+worker.status.labels)


def test_late_early_repeated_and_corrected_labels_across_restarts(scene, late):
    events = scene.feed(300, bad=3, labelled=0)
    coming = [scene.traffic.record(labelled=0) for _ in range(50)]
    send_labels(scene, coming, "review")
    assert scene.run(**late).model.records == 0

    scene.send(coming)
    scene.records += [record | {"label": "review"} for record in coming]
    relabel(scene, events[:200], "ok")
    assert counts(scene.run(**late)) == {"joined": 250}

    relabel(scene, events[:30], "ok")
    relabel(scene, events[30:70], "fraud")
    worker = scene.run(**late)
    assert counts(worker) == {"repeated": 30, "corrected": 40}
    assert worker.status.waiting_events == 350
    scene.check(worker.model)

    assert counts(scene.run(**late, label_wait=AT_ONCE)) == {"expired": 100}
    send_labels(scene, events[:5], "review")
    scene.run(**late, label_wait=3600)
    assert counts(scene.run(**late, label_wait=AT_ONCE)) == {"unmatched": 5}
    scene.check()


def test_a_restart_without_the_wait_keeps_the_groups_last(scene, late):
    scene.feed(10, labelled=0)
    scene.run(**late, label_wait=60)
    scene.run(**late, label_wait=7 * 86_400)
    assert scene.run(**late).settings.wait == 7 * 86_400


def test_an_older_worker_does_not_undo_a_newer_ones_wait(scene, late):
    scene.feed(0)
    older = scene.start(**late, label_wait=60, output=None)
    older.until(lambda: older.status.is_ready)
    newer = scene.start(**late, label_wait=3600)
    older.until(lambda: older.worker.settings.output and older.status.is_ready)
    older.stop()
    newer.stop()
    assert scene.run(**late).settings.wait == 3600


def test_a_default_label_that_misspells_a_class_is_refused(scene, late):
    seed = scene.folder / "seed.nb"
    fitted(scene.feed(50)).save(seed)
    with pytest.raises(OptionError, match='"OK" is nearly the model\'s class "ok"'):
        scene.run(**late, default_label="OK", from_model=seed, start_at="latest")


def test_an_id_labelled_spam_once_and_ham_three_times_is_one_ham(scene, late):
    scene.send([{"id": 17, "note": "hello"}])
    scene.run(**late)
    for label in ("spam", "ham", "ham", "ham"):
        send_labels(scene, [{"id": "17"}], label, partition=0)
    model = scene.run(**late).model
    assert dict(zip(model.classes_, model.class_count_, strict=True)) == {"ham": 1}


def test_the_prediction_that_was_published_is_the_one_scored(scene, late):
    scene.feed(100, labelled=1)
    scene.run(**late)
    events = scene.feed(200, labelled=0)
    scene.run(**late)
    relabel(scene, events, "fraud")
    worker = scene.run(**late)
    ids = {event["id"] for event in events}
    published = [answer["prediction"] for answer in scene.answers() if answer["id"] in ids]
    assert 0 < worker.status.quality().accuracy == published.count("fraud") / 200
    scene.check(worker.model)


def test_an_outage_longer_than_the_wait_loses_no_label(scene, late):
    events = scene.feed(200, labelled=0)
    scene.run(**late, default_label="ok")
    relabel(scene, events[:50], "fraud")
    running = scene.start(**late, label_wait=AT_ONCE, default_label="ok")
    running.until_learned(200)
    running.until(lambda: all(scene.wire.offsets(f"{scene.group}.join", "earliest")))
    for event in events[50:]:
        event["label"] = "ok"
    scene.check(running.stop().model)
    assert counts(running) == {"joined": 50, "expired": 150, "defaulted": 150}


def test_waiting_events_survive_kills_and_rebalances(scene, late):
    scene.properties["group.instance.id"] = "a"
    for step in COMMIT_STEPS:
        events = scene.feed(200, bad=2, labelled=0)
        relabel(scene, events[:100], "ok")
        assert scene.spawn_doomed(step, time=2, **late).wait() == -signal.SIGKILL
    scene.run(**late)
    workers = [scene.start(client=scene.client(group_instance_id=n), **late) for n in "ab"]
    workers[1].until(lambda: workers[1].status.is_ready)
    relabel(scene, scene.records[::2], "fraud")
    workers[0].until(lambda: sum(w.status.labels.total() for w in workers) == 400)
    scene.check()


def test_at_the_bound_the_oldest_wait_less(scene, late, caplog):
    events = scene.feed(2000, labelled=0)
    options = {**late, "label_memory": 200_000, "default_label": "ok"}
    worker = scene.run(**options)
    assert worker.status.waiting_bytes <= 200_000
    assert worker.status.labels["evicted"] + worker.status.waiting_events == 2000
    assert "filled --label-memory" in caplog.text
    # Even under a higher bound, a replay does not bring back what was learned.
    worker = scene.run(**late, default_label="ok", label_wait=AT_ONCE)
    assert_same_statistics(worker.model, fitted(events, ["ok"] * 2000))


def test_what_cannot_be_joined_is_a_dead_letter(scene, late):
    scene.send([{"amount": 1}, {"id": "a", "amount": 2}, {"id": "b", "amount": "x"}], partition=0)
    labels = [b"{", {"id": "a"}, {"label": "ok"}, {"id": "a", "label": "okk"}, None]
    scene.send(labels, late["label_topic"], partition=0)
    scene.run(**late, step=StepSettings(id="id", classes=("ok",)))
    notes = map(notes_of, scene.wire.read(scene.dead_letters))
    reasons = {(note["topic"].rpartition(".")[2], note["offset"]): note["reason"] for note in notes}
    expected = {
        ("in", "0"): "--id must be",
        ("in", "2"): 'field "amount"',
        ("labels", "0"): "not valid JSON",
        ("labels", "1"): 'the field "label"',
        ("labels", "2"): "--id must be",
        ("labels", "3"): "--classes",
    }
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[place] for place, words in expected.items())


def test_with_a_default_label_only_the_last_word_is_learned_even_under_a_half_life(scene, late):
    options = {**late, "default_label": "ok", "model": new_model(half_life=1e9)}
    events = scene.feed(3, labelled=0)
    for label in ("fraud", "review"):
        send_labels(scene, events[:1], label, partition=0)
    assert scene.run(**options).model.records == 0
    model = scene.run(**options, label_wait=AT_ONCE).model
    assert model.classes_.tolist() == ["ok", "review"]
    assert model.class_count_ == pytest.approx([2, 1])


def test_under_a_half_life_a_correction_is_refused_and_the_first_label_stands(scene, late):
    events = scene.feed(1, labelled=0)
    scene.run(**late, model=new_model(half_life="1h"))
    for label in ("ok", "fraud"):
        send_labels(scene, events, label, partition=0)
    assert scene.run(**late, model=new_model(half_life="1h")).model.classes_ == ["ok"]
    (letter,) = scene.wire.read(scene.dead_letters)
    assert b"fraud" in letter.value()
    assert "half-life" in notes_of(letter)["reason"]


def test_waiting_events_that_something_else_deleted_are_a_stop(scene, late):
    scene.feed(100, labelled=0)
    scene.run(**late)
    scene.wire.trim(f"{scene.group}.join", 0, 1)
    with pytest.raises(HistoryError, match="events are waiting from 0"):
        scene.run(**late)


def test_with_only_rare_positives_labelled_it_learns_the_prior_and_catches_as_many(scene, late):
    chance = np.random.default_rng(0)
    is_fraud = np.arange(25_000) % 500 == 0
    rows = chance.normal(1.8 * is_fraud[:, None], 1, (25_000, 4)).tolist()
    records = [dict(zip("abcd", row, strict=True)) for row in rows]
    events = [{"id": n, **record} for n, record in enumerate(records)]
    decisions = Decisions({"fraud": 0.02})
    options = {
        **late,
        "default_label": "ok",
        "model": NaiveBayes(),
        "step": StepSettings(id="id", decisions=decisions),
    }
    scene.wire.create(scene.input)
    send_labels(scene, events[:15_000:500], "fraud")
    scene.send(events[:15_000])
    scene.run(**options)
    model = scene.run(**options, label_wait=AT_ONCE).model
    assert model.class_count_.tolist() == [30, 14_970]

    scene.send(events[15_000:])
    scene.run(**options, label_wait=3600)
    flagged = {answer["id"] for answer in scene.answers() if answer["prediction"] == "fraud"}
    offline = NaiveBayes().fit(records[:15_000], np.where(is_fraud[:15_000], "fraud", "ok"))
    wanted = set(15_000 + np.flatnonzero(offline.predict_proba(records[15_000:])[:, 0] >= 0.02))
    frauds = set(np.flatnonzero(is_fraud))
    assert len(flagged & frauds) >= len(wanted & frauds) >= 10
    assert len(flagged) == pytest.approx(len(wanted), rel=0.2)
