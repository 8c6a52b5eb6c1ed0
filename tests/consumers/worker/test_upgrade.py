"""What released workers stored still opens, and their groups carry on."""

import json
import shutil
from itertools import groupby

import msgspec
import numpy as np
import pytest

from consumers.worker.late_labels import records
from consumers.worker.late_labels.records import Event, Events, Labels, LateLabel, Watermark
from consumers.worker.ledger import Cut, GroupDefaults, HistoryError, Ledger, Range
from consumers.worker.model_log.checkpoints import Checkpoints
from consumers.worker.model_log.entries import (
    Assembler,
    Declaration,
    Delta,
    RawEntry,
    pieces_of,
    read_piece,
)
from consumers.worker.model_log.fold import Fold, starting_point
from consumers.worker.settings import WorkerSettings
from stream_nb.errors import ModelFileError
from stream_nb.models import load_with_place
from stream_nb.storage.upgrades import ENTRY, JOIN_RECORD, PIECE, PLACE, NewerFormatError
from tests.stored.make_stored_records import STORED
from tests.support.scene import Scene
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import fitted, new_model

FIRST = STORED / "format-1" / "group"
CENTURY = 100 * 365 * 86_400.0  # The frozen events grow older every day, and must still wait.


@pytest.fixture(params=sorted(STORED.glob("*/group")), ids=lambda path: path.parent.name)
def folder(request):
    return request.param


def messages_of(folder, topic):
    """Each is its partition, offset, timestamp and value."""
    return msgspec.msgpack.decode((folder / f"{topic}-topic.msgpack").read_bytes())


def expected_of(folder):
    return json.loads((folder / "expected.json").read_text())


def checkpoint_of(folder):
    model, place = load_with_place(folder / "checkpoint.nb")
    return Ledger.from_place(place, "checkpoint"), model


def whole(value, offset):
    kinds = "base", "snapshot", "declaration", "delta"
    return Assembler(kept=kinds).add(read_piece(value, "t"), offset)


def folded(folder, start):
    messages = [(offset, value) for _, offset, _, value in messages_of(folder, "model")]
    if start == "checkpoint":
        fold = Fold(*checkpoint_of(folder))
    else:
        offset, value = next(m for m in messages if read_piece(m[1], "t").kind == start)
        fold = Fold(*starting_point(whole(value, offset), offset, "t"))
    for offset, value in messages:
        if offset >= fold.cursor:
            fold.add(value, offset, "t")
    return fold


@pytest.mark.parametrize("start", ["base", "snapshot", "checkpoint"])
def test_a_frozen_group_gives_the_answers_of_its_release(folder, start):
    expected, fold = expected_of(folder), folded(folder, start)
    model = fold.replica.committed
    assert_same_statistics(model, fitted(expected["records"]))
    answers = model.predict_proba(expected["questions"])
    # Format 1's calibration curve is not kept, so only the classes are the same.
    assert np.array_equal(answers.argmax(1), np.argmax(expected["probabilities"], 1))
    assert fold.ledger.covered == folded(folder, "base").ledger.covered


def test_the_step_for_entries_names_every_part():
    entries = {n: whole(v, n).decode("t") for _, n, _, v in messages_of(FIRST, "model")}
    assert entries[12] == Declaration({}, GroupDefaults("frozen.out", "id", 0.001))
    assert entries[14].ranges == [Range("frozen.join", n, start=5, end=8) for n in range(3)]
    assert entries[14].cuts[0] == Cut(2, at=5, events_before=1, labels_before=2, replay_from=6)
    assert entries[34].ledger == msgspec.structs.replace(
        checkpoint_of(FIRST)[0], position=32, read_from=32
    )
    (snapshot,) = (read_piece(v, "t") for _, n, _, v in messages_of(FIRST, "model") if n == 34)
    assert (snapshot.replaces, snapshot.replaced_cost) == (32, 117_908)


def test_the_step_for_join_records_names_every_part():
    found = {(p, n): records.unpacked(v, "t") for p, n, _, v in messages_of(FIRST, "join")}
    assert found[2, 7] == Watermark(time=1799170873437)
    event = found[2, 9].records()[0]
    assert event == Event("p73", event.value, prediction="ok", label=None, time=None)
    assert json.loads(event.value)["id"] == "p73"
    assert found[2, 10].records()[0] == LateLabel(
        id="p62",
        value=b'{"id": "p62", "label": "ok"}',
        label="ok",
        key=b"k1",
        topic="frozen.labels",
        partition=0,
        offset=51,
        timestamp=1799170874241,
    )


def test_the_step_for_a_place_names_every_part():
    ledger = checkpoint_of(FIRST)[0]
    assert ledger == Ledger(
        group="frozen",
        fixed_options={
            "--input": "frozen.in",
            "--label": "label",
            "--label-topic": "frozen.labels",
            "--id": "id",
        },
        defaults=GroupDefaults("frozen.out", "id", 3600.0),
        topic_format=1,
        topic_ids=load_with_place(FIRST / "checkpoint.nb")[1]["topic_ids"],
        covered={
            "frozen.in": {0: 34, 1: 33, 2: 33},
            "frozen.labels": {0: 70, 1: 0, 2: 0},
            "frozen.join": {0: 14, 1: 14, 2: 14},
        },
        position=31,
        read_from=31,
        replay_cost=117_908,
        snapshot_size=1644,
        join_partitions=3,
        cuts=[Cut(number, 5, 1, 2, 6) for number in (2, 0, 1)],
    )
    assert Ledger.from_place(ledger.to_place(), "t") == ledger


def test_what_is_written_has_its_version_first_and_names_its_parts():
    """An older worker stops at the version, and so never misreads or skips what follows."""
    (message,) = pieces_of(Delta("w", [Range("in", 0, 1, 2)], b"", [Cut(0, 5, 3, 2, 1)]))
    version, piece = msgspec.msgpack.decode(message[4:])
    assert version == PIECE.version
    version, delta = msgspec.msgpack.decode(piece["data"])
    assert version == ENTRY.version
    assert delta["ranges"] == [{"topic": "in", "partition": 0, "start": 1, "end": 2}]
    assert delta["cuts"][0]["replay_from"] == 1

    events = [Event("a", b"{}", "ok", 1, 2.5), Event("b", b"[]")]
    labels = [LateLabel("a", b"{}", True, None, "labels", 1, 2, 3)]
    for kind, sent in ((Events, events), (Labels, labels)):
        ((_, message),) = records.packed(kind, sent, partitions=1)
        version, columns = msgspec.msgpack.decode(message)
        assert (version, columns["id"][0]) == (JOIN_RECORD.version, "a")
        assert records.unpacked(message, "t").records() == sent


def test_data_from_a_newer_release_says_so_and_nothing_else(tmp_path):
    newer = r"from a newer release.*upgrade stream-nb$"
    with pytest.raises(NewerFormatError, match=newer):
        records.unpacked(msgspec.msgpack.encode([JOIN_RECORD.version + 1, "anything"]), "t")
    with pytest.raises(NewerFormatError, match=newer):
        RawEntry("delta", 0, parts=[msgspec.msgpack.encode([ENTRY.version + 1])]).decode("t")
    new_model().save(path := tmp_path / "newer.nb", {"format": PLACE.version + 1})
    with pytest.raises(NewerFormatError, match=newer):
        Checkpoints(path, WorkerSettings(group="g", input="in")).read()


UNEVEN = {"id": ["a"], "value": [], "prediction": [], "label": [], "time": []}


@pytest.mark.parametrize(
    "value", [None, [], {}, "x", ["x", 1], [0, {}], [True, {}], [2, {"type": "events", **UNEVEN}]]
)
def test_data_of_no_format_is_refused(value):
    with pytest.raises(HistoryError, match="not a sound join record"):
        records.unpacked(msgspec.msgpack.encode(value), "t")
    with pytest.raises(ModelFileError, match="not a worker's checkpoint"):
        Ledger.from_place(value, "t")


class WithFrozenIds:
    """A client or its admin, to which topics have their frozen ids. A broker picks its own."""

    def __init__(self, inner, ids):
        self._inner, self._ids = inner, ids

    def __getattr__(self, name):
        return getattr(self._inner, name)

    def admin(self):
        return WithFrozenIds(self._inner.admin(), self._ids)

    def describe(self, topic):
        found = self._inner.describe(topic)
        return found and found._replace(id=self._ids.get(topic, found.id))


def thaw(scene, topic, messages, ends):
    """Make a topic with the messages at their own offsets. Markers and aborted records fill in."""
    scene.wire.create(topic, len(ends), retention_ms=-1, message_timestamp_after_max_ms=2**62)
    producer = scene.wire.producer(topic, {"transactional.id": topic, "linger.ms": 0})
    producer.init_transactions()
    for number, end in ends.items():
        own = {offset: rest for partition, offset, *rest in messages if partition == number}
        offset = 0
        for is_message, run in groupby(range(end), own.__contains__):
            count = len(list(run))
            if is_message:
                producer.begin_transaction()
                for timestamp, value in (own[offset + n] for n in range(count)):
                    producer.produce(topic, value, partition=number, timestamp=timestamp)
                producer.commit_transaction()
            elif aborted := count - 1 - (offset > 0):  # Each transaction ends in a marker.
                producer.begin_transaction()
                for _ in range(aborted):
                    producer.produce(topic, b"aborted", partition=number)
                producer.flush()
                producer.abort_transaction()
            offset += count
    made = {(each.partition(), each.offset()) for each in scene.wire.read(topic)}
    assert made == {(partition, offset) for partition, offset, *_ in messages}


@pytest.fixture
def frozen(folder, cluster, client_name, tmp_path):
    """The frozen group on a broker, after input that it has covered and must not read again."""
    ledger, model_messages = folded(folder, "base").ledger, messages_of(folder, "model")
    with Scene(cluster.address, client_name, ledger.group, tmp_path) as scene:
        thaw(scene, scene.model_topic, model_messages, {0: ledger.position + 1})
        thaw(scene, "frozen.join", messages_of(folder, "join"), ledger.covered["frozen.join"])
        for topic in (scene.input, "frozen.labels"):
            for number, end in ledger.covered[topic].items():
                scene.send([b"covered"] * end, topic, number)
        yield scene, WithFrozenIds(scene.client(), ledger.topic_ids)
    for topic in (*ledger.topic_ids, scene.output, scene.dead_letters):
        scene.wire.delete(topic)
    scene.wire.delete_group(scene.group)


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("client_name", "has_checkpoint"), [("confluent-kafka", True), ("kafka-python", False)]
)
def test_a_frozen_group_carries_on_exactly_once(folder, frozen, has_checkpoint):
    (scene, client), expected = frozen, expected_of(folder)
    before, checkpoint = folded(folder, "base").ledger, scene.folder / "checkpoint.nb"
    if has_checkpoint:
        shutil.copy(folder / "checkpoint.nb", checkpoint)
    settings = {"label_topic": "frozen.labels", "label_wait": CENTURY, "checkpoint": checkpoint}

    waiting = expected["waiting_events"]
    told = {id_: "fraud" for id_, label in waiting.items() if label is None}
    told[next(id_ for id_, label in waiting.items() if label == "review")] = "ok"
    scene.send([{"id": id_, "label": label} for id_, label in told.items()], "frozen.labels", 0)
    early = expected["early_labels"]
    events = [scene.traffic.record(labelled=0) | {"id": id_} for id_ in early]
    scene.send(events)

    worker = scene.run(client=client, **settings)
    assert +worker.status.labels == {"joined": len(told) - 1 + len(early), "corrected": 1}
    assert worker.status.waiting_events == len(waiting) + len(early)
    everything = expected["records"] + events
    truth = fitted(everything, [(told | early).get(r["id"], r.get("label")) for r in everything])
    assert_same_statistics(worker.model, truth)

    # A restart reads topics that hold both formats.
    if not has_checkpoint:
        checkpoint.unlink()
    worker = scene.run(client=client, **settings)
    assert (+worker.status.labels, worker.status.waiting_events) == ({}, len(waiting) + len(early))
    assert_same_statistics(worker.model, truth)
    assert sorted(answer["id"] for answer in scene.answers()) == sorted(early)
    assert not list(scene.wire.read(scene.dead_letters))

    # Older workers are told to stop once, and before anything is learned in the new format.
    topic = [m for m in scene.wire.read(scene.model_topic) if m.offset() >= before.position]
    written = [whole(m.value(), m.offset()).decode("t") for m in topic]
    first_delta = next(n for n, entry in enumerate(written) if isinstance(entry, Delta))
    notices = [n for n, entry in enumerate(written) if getattr(entry, "topic_format", 0)]
    assert notices == [first_delta - 1] * (before.topic_format < ENTRY.version)
