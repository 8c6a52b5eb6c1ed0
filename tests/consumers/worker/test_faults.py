"""Each fault ends in exact recovery, or in a stop that names the cause and the way out."""

import errno
import os
import signal
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from consumers.kafka.client import LATEST
from consumers.kafka.topics import TopicError
from consumers.worker.ledger import HistoryError
from consumers.worker.model_log.checkpoints import CheckpointError
from consumers.worker.processor import Processor
from stream_nb import load
from stream_nb.errors import ModelFileError
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import encoded, fitted
from tests.support.tripwire import COMMIT_STEPS, at
from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka


def test_a_kill_at_each_step_of_seeding_and_committing_changes_nothing(scene):
    scene.properties["group.instance.id"] = "only"
    for step in ("base written", "base committed", "declaration written", *COMMIT_STEPS):
        scene.feed(300, bad=3)
        doomed = scene.spawn_doomed(step, checkpoint=scene.folder / "model.nb")
        assert doomed.wait() == -signal.SIGKILL, doomed.log
    scene.check(scene.run(checkpoint=scene.folder / "model.nb").model)


def test_the_next_owner_waits_out_a_dead_workers_transaction(scene):
    scene.properties |= {"session.timeout.ms": "2000", "transaction.timeout.ms": "4000"}
    scene.feed(600, bad=3)
    assert scene.spawn_doomed("offsets sent").wait() == -signal.SIGKILL
    scene.check(scene.run().model)


def test_a_zombie_cannot_commit_and_goes_back_to_work(scene):
    # Its transaction outlives its membership, so only the group's generation can stop it.
    scene.properties |= {"session.timeout.ms": "2000", "transaction.timeout.ms": "120000"}
    scene.feed(600, bad=3)
    checkpoint = scene.folder / "zombie.nb"
    zombie = scene.spawn_doomed("answers written", number=signal.SIGSTOP, checkpoint=checkpoint)
    eventually(lambda: "struck" in zombie.log)
    scene.run()
    scene.feed(300)
    zombie.signal(signal.SIGCONT)
    eventually(lambda: zombie.exit_code or len(scene.answers()) >= len(scene.records))
    zombie.signal(signal.SIGTERM)
    assert zombie.wait() == 0, zombie.log
    assert "going back to the last commit" in zombie.log
    scene.check(load(checkpoint))


def test_a_rebalance_in_the_middle_of_a_transaction_aborts_it(scene, monkeypatch):
    scene.feed(10)
    scene.run()
    monkeypatch.setattr("consumers.worker.transaction.Transaction.is_due", lambda *_, **__: False)
    scene.feed(600, bad=3)
    written = sum(scene.wire.offsets(scene.output))
    first = scene.start()
    first.until(lambda: sum(scene.wire.offsets(scene.output)) >= written + 600)
    second = scene.start()
    second.until(lambda: second.status.is_ready)
    monkeypatch.undo()
    for running in (first, second):
        running.until_learned(scene.labelled)
    assert sum(scene.wire.offsets(scene.output)) >= written + 1200
    scene.check(first.stop().model, second.stop().model)


def test_a_transaction_that_times_out_is_done_again(scene):
    scene.feed(300, bad=3)
    client = scene.client(transaction_timeout_ms="1000")

    def outlast_it():
        before = scene.wire.offsets(scene.model_topic)
        eventually(lambda: scene.wire.offsets(scene.model_topic) != before)  # The abort marker.

    worker = scene.run(client=client, hook=at("delta written", outlast_it))
    assert worker.status.recoveries
    scene.check(worker.model)


def test_slow_records_make_smaller_batches_and_not_endless_timeouts(scene, monkeypatch):
    process = Processor.process

    def slowly(self, batch, declare):
        time.sleep(len(batch) * 0.01)
        return process(self, batch, declare)

    monkeypatch.setattr(Processor, "process", slowly)
    scene.properties |= {"session.timeout.ms": "1500", "max.poll.interval.ms": "1500"}
    scene.wire.create(scene.input)
    scene.feed(260)
    scene.check(scene.run(client=scene.client(transaction_timeout_ms="1500")).model)


def test_added_partitions_are_read_from_their_start(scene):
    scene.feed(100)
    running = scene.start(client=scene.client(topic_metadata_refresh_interval_ms="500"))
    running.until_learned(scene.labelled)
    scene.wire.add_partitions(scene.input, 5)
    scene.feed(100, labelled=1)
    running.until_learned(scene.labelled)
    scene.check(running.stop().model)


def test_only_committed_input_counts_and_markers_at_its_end_are_passed(scene):
    scene.feed(0)
    producer = scene.wire.producer(scene.input, {"transactional.id": scene.input})
    producer.init_transactions()
    for endings in ("commit abort commit", "abort", "commit abort"):
        for ending in endings.split():
            records = [scene.traffic.record() for _ in range(60)]
            producer.begin_transaction()
            for number, record in enumerate(records):
                producer.produce(scene.input, encoded(record), partition=number % 3)
            producer.flush()
            getattr(producer, f"{ending}_transaction")()
            scene.records += records * (ending == "commit")
        worker = scene.run()
    scene.check(worker.model)


def test_group_offsets_that_are_deleted_or_rewound_are_not_believed(scene):
    scene.feed(200)
    scene.run()
    scene.wire.delete_group(scene.group)
    scene.feed(200)
    scene.run()
    scene.wire.set_group_offsets(scene.group, scene.input, [0, 0, 0])
    scene.feed(200)
    scene.check(scene.run().model)


def test_group_offsets_that_would_skip_records_are_a_stop(scene):
    scene.wire.create(scene.input)
    scene.feed(5)
    scene.run()
    scene.feed(5)
    scene.wire.set_group_offsets(scene.group, scene.input, [8])
    with pytest.raises(HistoryError, match="skip 3 offsets; reset the group's offset to 5"):
        scene.run()
    scene.wire.set_group_offsets(scene.group, scene.input, [5])
    scene.check(scene.run().model)


@pytest.mark.parametrize("wrong", [-1001, 1], ids=["placeholder", "stale"])
def test_a_wrong_end_offset_from_a_failing_leader_is_outlasted(scene, monkeypatch, wrong):
    checkpoint = scene.folder / "model.nb"
    scene.feed(100)
    scene.run(checkpoint=checkpoint)
    scene.feed(100)
    with closing(scene.client().admin()) as admin:
        kind, ask, asked = type(admin), type(admin)._ask_offsets, Counter()

    def fail_twice_for_each_topic(self, partitions, time):
        asked[partitions[0].topic] += time == LATEST
        fails = time == LATEST and asked[partitions[0].topic] <= 2
        return dict.fromkeys(partitions, wrong) if fails else ask(self, partitions, time)

    monkeypatch.setattr(kind, "_ask_offsets", fail_twice_for_each_topic)
    running = scene.start(checkpoint=checkpoint)
    running.until_learned(scene.labelled)
    eventually(lambda: len(scene.answers()) == 200)
    scene.check(running.stop().model)


def test_input_lost_to_retention_is_a_stop_whose_way_out_works(scene):
    scene.wire.create(scene.input)
    first = scene.feed(5, labelled=1)
    scene.run()
    scene.feed(4)
    last = scene.feed(3, labelled=1)
    scene.wire.trim(scene.input, 0, 9)
    with pytest.raises(HistoryError, match=r"4 offsets \(5 to 8\) are lost.*stream-nb export"):
        scene.run()
    scene.model().save(scene.folder / "seed.nb")
    seed = {"from_model": scene.folder / "seed.nb", "start_at": "earliest"}
    assert_same_statistics(scene.run(group=f"{scene.group}-2", **seed).model, fitted(first + last))


def test_an_input_made_again_under_a_paused_worker_is_a_stop(scene):
    scene.feed(30)
    worker = scene.spawn()
    eventually(lambda: "reading" in worker.log and len(scene.answers()) == 30)
    worker.signal(signal.SIGSTOP)
    scene.wire.delete(scene.input)
    scene.send([scene.traffic.record() for _ in range(300)])
    time.sleep(2)  # A topic's identity is trusted for this long.
    worker.signal(signal.SIGCONT)
    assert worker.wait() == 1
    assert f'"{scene.input}" was deleted and made again' in worker.log
    with pytest.raises(HistoryError, match=r"made again.*new --group"):
        scene.run()
    assert len(scene.answers()) == 30


def test_a_model_topic_that_is_deleted_and_made_again_is_a_stop(scene):
    checkpoint = scene.folder / "model.nb"
    scene.feed(100)
    scene.run(checkpoint=checkpoint)
    running = scene.start()
    running.until_learned(scene.labelled)
    scene.wire.delete(scene.model_topic)
    with pytest.raises(HistoryError, match=r"was deleted.*new --group"):
        running.wait()
    with pytest.raises(HistoryError, match=r"has offsets, but .* is empty"):
        scene.run()
    with pytest.raises(CheckpointError, match=r"made again.*--start-at model"):
        scene.run(checkpoint=checkpoint)
    scene.feed(100)
    worker = scene.run(group=f"{scene.group}-2", from_model=checkpoint, start_at="model")
    assert_same_statistics(worker.model, fitted(scene.records))


def test_a_model_topic_that_kafka_would_prune_is_refused(scene):
    scene.feed(0)
    scene.wire.create(scene.model_topic, cleanup_policy="compact")
    with pytest.raises(TopicError, match=r"cleanup\.policy=compact.*set it to delete"):
        scene.run()


def test_the_model_topic_is_made_to_keep_everything_and_give_back_disk(scene, opened):
    scene.feed(0)
    scene.run()
    config = opened(scene.client().admin()).config(scene.model_topic)
    assert (config["retention.ms"], config["segment.bytes"]) == ("-1", str(16 << 20))


def test_a_strangers_record_in_the_model_topic_is_a_stop(scene):
    scene.feed(10)
    scene.run()
    scene.send([b"hello"], scene.model_topic)
    with pytest.raises(ModelFileError, match=r"\.model\[0\]@\d+ is not a sound"):
        scene.run()


def test_a_foreign_checkpoint_is_refused_and_left_alone(scene):
    checkpoint, plain = scene.folder / "model.nb", scene.folder / "plain.nb"
    fitted(scene.feed(100)).save(plain)
    scene.run(checkpoint=checkpoint)
    before = checkpoint.read_bytes()
    with pytest.raises(CheckpointError, match=f'checkpoint of group "{scene.group}"'):
        scene.run(group=f"{scene.group}-2", checkpoint=checkpoint)
    with pytest.raises(ModelFileError, match="not a worker's checkpoint"):
        scene.run(checkpoint=plain)
    assert checkpoint.read_bytes() == before


def test_a_full_disk_stops_no_answer_and_spoils_no_checkpoint(scene, monkeypatch, caplog):
    checkpoint, was_tried = scene.folder / "model.nb", threading.Event()
    scene.feed(100)
    scene.run(checkpoint=checkpoint)
    running = scene.start(checkpoint=checkpoint, checkpoint_every=0.05)
    running.until_learned(before := scene.labelled)

    def no_room(_descriptor):
        was_tried.set()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_room)
        for _ in range(2):
            scene.feed(100)
            running.until_learned(scene.labelled)
            assert was_tried.wait(120)
        with pytest.raises(CheckpointError, match=r"No space left.*nothing is lost"):
            running.stop()
    assert "No space left" in caplog.text
    assert load(checkpoint).records == before
    assert not list(scene.folder.glob(".*"))
    scene.run(checkpoint=checkpoint)
    scene.check(load(checkpoint))
