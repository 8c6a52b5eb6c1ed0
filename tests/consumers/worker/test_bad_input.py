"""Bad messages become dead letters. Bad set-ups end in one clear line."""

import socket

import pytest

from consumers.kafka.client import RefusedError
from consumers.step import StepSettings
from consumers.worker import WorkerSettings
from stream_nb.errors import InputError, OptionError
from tests.support.audit import notes_of

kafka = pytest.mark.kafka


def assert_stops(process, code, *words):
    assert process.wait() == code, process.log
    assert "Traceback" not in process.log
    (line,) = (line for line in process.log.splitlines() if line.startswith("Error: "))
    assert all(word in line for word in words), line


@kafka
def test_a_bad_message_is_set_aside_unchanged_and_its_batch_goes_on(scene):
    reasons = {
        b"\xff\xfe": "not valid JSON",
        b"\0\0\0\0\1avro": "--schema-registry",
        b"[1]": "expected a JSON object",
        b'{"amount": "n/a yet"}': 'field "amount"',
        b'{"amount": 1e200, "label": "ok"}': 'field "amount"',
        b'{"amount": 1, "label": "okk"}': "--classes",
        b'{"amount": 1, "label": {}}': "a label is",
        b'{"weight": 1}': "none of the model's fields",
        b'{"a":' * 5000 + b"1" + b"}" * 5000: "nested",
    }
    scene.wire.create(scene.input)
    scene.feed(50)
    producer = scene.wire.producer(scene.input)
    for value in [*reasons, None]:
        producer.produce(scene.input, value, b"key", headers=[("trace", b"t1")])
    producer.flush()
    scene.bad += reasons
    scene.feed(50)
    worker = scene.run(step=StepSettings(id="id", classes=("fraud", "ok", "review")))

    scene.check()
    assert worker.status.records["tombstone"] == 1
    for offset, letter in enumerate(scene.wire.read(scene.dead_letters), start=50):
        notes = notes_of(letter)
        assert (notes["topic"], notes["offset"]) == (scene.input, str(offset))
        assert reasons[letter.value()] in notes["reason"]
        assert letter.headers()[0] == ("trace", b"t1")


@kafka
def test_no_message_is_too_large_to_get_past(scene):
    scene.wire.create(scene.input, max_message_bytes=8 << 20)
    scene.wire.create(scene.dead_letters, max_message_bytes=3 << 20)
    scene.send(
        [{"id": "x" * (2 << 20), "amount": 1}, b"?" * (4 << 20), {"id": "small", "amount": 1}]
    )
    scene.run()
    long_id, garbage = scene.wire.read(scene.dead_letters)
    assert "max.message.bytes" in notes_of(long_id)["reason"]
    assert len(long_id.value()) > 2 << 20
    assert int(notes_of(garbage)["omitted-bytes"]) >= 4 << 20
    assert [answer["id"] for answer in scene.answers()] == ["small"]


@kafka
def test_it_stops_instead_of_draining_a_topic_that_it_cannot_read(scene):
    scene.feed(0, bad=1000)
    with pytest.raises(InputError, match=r"were refused, such as .*@\d+: .*--max-refused 1"):
        scene.run()
    assert len(list(scene.wire.read(scene.dead_letters))) < 100
    scene.run(max_refused=1)
    assert len(list(scene.wire.read(scene.dead_letters))) == 1000


@kafka
def test_each_bad_set_up_ends_in_one_line(scene):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        unreachable = scene.spawn("-b", f"127.0.0.1:{deaf.getsockname()[1]}")
        assert_stops(scene.spawn(), 1, scene.input, "does not exist")
        assert_stops(scene.spawn("-X", "acks=1"), 2, "acks must be all")
        assert_stops(scene.spawn("--save", scene.folder / "m", command="export"), 1, "ever run")

        scene.feed(100)
        checkpoint = scene.folder / "model.nb"
        scene.run(checkpoint=checkpoint)
        assert_stops(scene.spawn("--half-life", "100"), 2, "contradict", "half_life")
        damaged = checkpoint.read_bytes()[:-1]
        checkpoint.write_bytes(damaged)
        assert_stops(scene.spawn("--checkpoint", checkpoint), 1, "damaged", "move it away")
        assert checkpoint.read_bytes() == damaged
        assert_stops(unreachable, 1, "no answer from Kafka at 127.0.0.1")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"output": "in"}, "must all differ"),
        ({"group": "a b"}, "cannot name a topic"),
        ({"from_model": "seed.nb"}, "needs --start-at"),
        ({"start_at": "model"}, "needs --from-model"),
        ({"start_at": "yesterday"}, "--start-at takes"),
        ({"follow": "other"}, "needs --output"),
        ({"commit_every": 60}, "at most 5s"),
        ({"label_topic": "labels"}, "needs --id"),
        ({"default_label": "ok"}, "needs --label-topic"),
        (
            {
                "label_topic": "labels",
                "default_label": "fine",
                "step": StepSettings(id="id", classes=("ok",)),
            },
            "not one of --classes",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(OptionError, match=words):
        WorkerSettings(**({"group": "g", "input": "in"} | settings))


@kafka
def test_a_topic_that_refuses_the_workers_messages_is_a_stop(scene):
    scene.wire.create(scene.output, cleanup_policy="compact")  # It takes only messages with keys.
    scene.feed(0)
    producer = scene.wire.producer(scene.input)
    producer.produce(scene.input, b'{"id": 1, "amount": 1}')
    producer.flush()
    with pytest.raises(RefusedError, match=f"cannot write.*{scene.output}"):
        scene.run()
