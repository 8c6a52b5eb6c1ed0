"""Any number of workers make the model that one would."""

import pickle
import threading
import time

import pytest

from consumers.kafka.client import FencedInstanceError
from consumers.kafka.topics import TopicError
from consumers.worker.startup import startup
from stream_nb import NaiveBayes, load
from tests.support.audit import assert_each_answered_once, notes_of
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import fitted
from tests.support.tripwire import at
from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka


def test_workers_that_start_together_seed_the_model_once(scene):
    seed, history = scene.folder / "seed.nb", [scene.traffic.record() for _ in range(100)]
    fitted(history).save(seed)
    scene.feed(3000, bad=10)
    options = {"from_model": seed, "start_at": "earliest", "exit_at_end": True}
    workers = [scene.start(**options) for _ in range(3)]
    for worker in [running.wait() for running in workers]:
        assert_same_statistics(worker.model, fitted(history + scene.records))
    assert_each_answered_once(scene.wire, scene.group, scene.input, scene.output, scene.bad)


def test_workers_join_and_leave_while_records_flow(scene):
    scene.feed(500)
    workers = []
    for _ in range(4):  # One more than there are partitions.
        workers.append(scene.start())
        workers[-1].until(lambda: scene.feed(100, bad=1) and workers[-1].status.is_ready)
    while len(workers) > 2:
        scene.feed(500)
        workers.pop(0).stop()
    for running in workers:
        running.until_learned(scene.labelled)
    eventually(lambda: len(scene.answers()) >= len(scene.records))
    scene.check(*(running.stop().model for running in workers))


def test_workers_agree_on_a_field_whose_first_values_differ(scene):
    scene.feed(0)
    workers = [scene.start(model=NaiveBayes(), max_refused=1) for _ in range(2)]
    eventually(lambda: all(0 < len(each.status.lag) < 3 for each in workers))
    scene.send([{"id": n, "code": "abc" if n % 3 else 7, "label": "a"} for n in range(30)])
    eventually(lambda: len(scene.answers()) + len([*scene.wire.read(scene.dead_letters)]) == 30)
    first, second = (running.stop().model for running in workers)
    assert first.kinds == second.kinds
    assert scene.model().records == (10 if first.kinds["code"] == "numeric" else 30)


def test_workers_that_together_pass_a_limit_leave_a_model_that_opens(scene):
    """Both batches are in hand before either worker has heard of the other's."""
    scene.feed(0)
    both = threading.Barrier(2)
    hooks = [at("declaration written", both.wait) for _ in range(2)]
    workers = [scene.start(model=NaiveBayes(), hook=hook, max_refused=1) for hook in hooks]
    eventually(lambda: all(0 < len(each.status.lag) < 3 for each in workers))
    for name, running in zip("ab", workers, strict=True):
        record = {"id": name, name: [0] * 60_000, "label": "x"}
        scene.send([record], partition=min(running.status.lag))
    (letter,) = eventually(lambda: [*scene.wire.read(scene.dead_letters)])
    assert "limit of 100,000 numeric columns" in notes_of(letter)["reason"]
    eventually(scene.answers)
    assert list(pickle.loads(pickle.dumps(scene.model())).kinds.values()) == ["numeric[60000]"]


def test_a_follower_answers_with_the_leaders_model_and_learns_nothing(scene, monkeypatch):
    follower = {"group": f"{scene.group}-f", "input": f"{scene.group}.asked", "follow": scene.group}
    question = scene.traffic.record(labelled=1)
    scene.send([question], follower["input"])
    monkeypatch.setattr(startup, "_FOLLOW_TIMEOUT", 0)
    with pytest.raises(TopicError, match="ever run"):
        scene.run(**follower)

    scene.feed(300)
    leader = scene.start(output=None)
    leader.until_learned(scene.labelled)
    running = scene.start(**follower, checkpoint=scene.folder / "copy.nb")
    running.until(lambda: running.status.records["answered"])
    scene.feed(300)
    running.until_learned(scene.labelled)
    scene.send([question], follower["input"])
    running.until(lambda: running.status.records["answered"] == 2)
    running.stop()

    early, late = sorted(scene.answers(), key=lambda answer: answer["model_version"])
    features = {k: v for k, v in question.items() if k not in ("id", "label")}
    expected = leader.stop().model.predict_proba_one(features)
    assert late["probabilities"] == pytest.approx(expected)
    assert early["probabilities"] != late["probabilities"]
    assert_same_statistics(load(scene.folder / "copy.nb"), fitted(scene.records))


def test_a_follower_waits_for_a_group_that_is_only_just_starting(scene, monkeypatch):
    monkeypatch.setattr(startup, "_FOLLOW_TIMEOUT", 100)
    scene.feed(100)
    follower = scene.start(group=f"{scene.group}-f", follow=scene.group)
    time.sleep(3)
    scene.run(output=None)
    follower.until_learned(scene.labelled)


def test_a_worker_that_only_learns_starts_to_answer_when_one_with_an_output_joins(scene):
    scene.feed(0)
    quiet = scene.start(output=None)
    quiet.until(lambda: quiet.status.is_ready)
    other = scene.start()
    quiet.until(lambda: other.status.is_ready and quiet.worker.settings.output)
    scene.feed(300)
    quiet.until(lambda: len(scene.answers()) == 300)
    scene.check()


def test_a_worker_whose_name_is_taken_exits(scene):
    scene.properties["group.instance.id"] = "twin"
    scene.feed(100)
    first = scene.start()
    first.until_learned(scene.labelled)
    second = scene.start()
    scene.feed(100)
    loser = eventually(lambda: next((each for each in (first, second) if each.has_ended), None))
    with pytest.raises(FencedInstanceError):
        loser.wait()
    winner = second if loser is first else first
    scene.feed(100)
    winner.until(lambda: len(scene.answers()) == 300)
    scene.check()


def test_a_static_member_that_is_fenced_once_takes_its_name_back(scene, opened):
    """As happens when a group's coordinator fails in the middle of a rebalance."""
    scene.properties["group.instance.id"] = "only"
    scene.feed(100)
    running = scene.start()
    running.until_learned(scene.labelled)
    usurper = opened(scene.client().consumer(scene.group, member=True))
    usurper.subscribe([scene.input])
    running.until(lambda: running.status.recoveries or usurper.assignment or usurper.poll(1, 0.1))
    scene.feed(100, labelled=1)
    running.until_learned(scene.labelled)
    assert running.status.recoveries
    scene.check(running.stop().model)
