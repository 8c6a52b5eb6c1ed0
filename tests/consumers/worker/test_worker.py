"""One worker, from start to clean stop."""

import json
import random
import signal
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from consumers.step import StepSettings
from stream_nb import GaussianNB, NaiveBayes, load
from stream_nb.errors import InputError, OptionError
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import fitted, new_model
from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka


def test_each_answer_is_that_of_predicting_and_then_learning(scene):
    chance = np.random.default_rng(0)
    labels = chance.integers(0, 3, 2000)
    rows = chance.normal(labels[:, None], 1, (2000, 2))
    pairs = enumerate(zip(rows.tolist(), labels.tolist(), strict=True))
    scene.send([{"id": n, "a": a, "b": b, "label": y} for n, ((a, b), y) in pairs], partition=0)
    scene.run(model=GaussianNB())

    first, *answers = sorted(scene.answers(), key=lambda answer: answer["id"])
    assert (first["prediction"], first["reason"]) == (None, "nothing learned yet")
    assert answers[-1]["source"] == {"topic": scene.input, "partition": 0, "offset": 1999}
    assert answers[-1]["model_version"] >= first["model_version"] > 0
    found = [[answer["probabilities"].get(c, 0) for c in "012"] for answer in answers]
    assert np.allclose(found, GaussianNB().test_then_train(rows, labels)[1:], atol=1e-6)


def test_a_restart_carries_on_and_leaves_the_checkpoint_up_to_date(scene):
    checkpoint = scene.folder / "model.nb"
    for _ in range(2):
        scene.feed(500, bad=5)
        worker = scene.run(checkpoint=checkpoint)
        scene.check(worker.model, load(checkpoint))
    assert worker.status.records["answered"] == 500
    assert worker.status.quality().accuracy > 0.6
    ends = dict(enumerate(scene.wire.offsets(scene.input)))
    assert scene.wire.group_offsets(scene.group, scene.input) == ends


def test_a_mistyped_label_field_is_pointed_out_once(scene, caplog):
    scene.feed(1200)
    scene.run(step=StepSettings(label="lable"))
    assert caplog.text.count('no record so far has had the field "lable"') == 1


def test_mistyped_options_and_labels_are_pointed_out(scene, caplog):
    caplog.set_level("INFO", "consumers")
    seed = scene.folder / "seed.nb"
    fitted(scene.feed(1000)).save(seed)
    scene.run(
        group=f"{scene.group}-2", step=StepSettings("lable"), from_model=seed, start_at="earliest"
    )
    scene.send([{"note": "x", "label": "Fraud"}, b"[]"])
    scene.run(model=new_model(text="bdy"), step=StepSettings(id="idd"))
    for words in ('field "lable"', 'field "idd"', 'field "bdy"', '"Fraud"', "a JSON object"):
        assert words in caplog.text


def test_a_restart_without_the_output_or_the_id_carries_on_with_them(scene):
    scene.feed(100)
    scene.run()
    scene.feed(100)
    scene.check(scene.run(output=None, step=StepSettings()).model)


def test_without_an_output_it_only_learns(scene):
    scene.feed(300)
    assert_same_statistics(scene.run(output=None).model, fitted(scene.records))
    assert not scene.wire.exists(scene.output)


def test_an_empty_input_is_at_its_end(scene):
    scene.feed(0)
    assert scene.run().model.records == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly(scene, number):
    scene.feed(300)
    worker = scene.spawn("--checkpoint", scene.folder / "model.nb", "--log-format", "json")
    eventually(lambda: "reading" in worker.log and len(scene.answers()) == 300)
    worker.signal(number)
    assert worker.wait() == 0
    scene.check(load(scene.folder / "model.nb"))
    last = json.loads(worker.log.splitlines()[-1])
    assert (last["answered"], last["lag"]) == (300, 0)


@pytest.mark.parametrize("keeps_checkpoint", [True, False])
def test_ten_kills_at_random_moments_change_nothing(scene, keeps_checkpoint):
    chance, checkpoint = random.Random(1), scene.folder / "model.nb"
    scene.properties["group.instance.id"] = "only"
    options = ["--checkpoint", checkpoint, "--checkpoint-every", "20ms", "--commit-every", "10ms"]
    for _ in range(10):
        scene.feed(1000, bad=5)
        worker = scene.spawn(*options)
        if chance.random() < 0.8:
            eventually(lambda worker=worker: "reading" in worker.log)
        time.sleep(chance.uniform(0, 0.15))
        worker.signal(signal.SIGKILL)
        assert worker.wait() == -signal.SIGKILL, worker.log
        if not keeps_checkpoint:
            checkpoint.unlink(missing_ok=True)
    assert scene.spawn(*options, "--exit-at-end").wait() == 0
    scene.check(load(checkpoint))


@pytest.mark.parametrize("place", ["latest", "time"])
def test_a_new_group_starts_from_a_saved_model_at_a_chosen_place(scene, place):
    seed = scene.folder / "seed.nb"
    fitted(scene.feed(200)).save(seed)
    if place == "time":
        time.sleep(0.01)
        place = datetime.now(UTC).isoformat()
    else:
        scene.run(from_model=seed, start_at=place)
    later = scene.feed(100)
    worker = scene.run(from_model=seed, start_at=place)
    assert_same_statistics(worker.model, fitted(scene.records))
    assert {answer["id"] for answer in scene.answers()} == {record["id"] for record in later}


def test_export_saves_the_groups_model(scene):
    scene.feed(200)
    scene.run()
    assert scene.spawn("--save", scene.folder / "out.nb", command="export").wait() == 0
    scene.check(load(scene.folder / "out.nb"))


def test_options_that_shape_answers_may_change_and_the_others_may_not(scene):
    scene.feed(200)
    scene.run()
    with pytest.raises(OptionError, match="word_pairs"):
        scene.run(model=new_model(word_pairs=True))
    with pytest.raises(OptionError, match="--label label"):
        scene.run(step=StepSettings(label="country"))
    scene.send([{"id": "last", "amount": 170, "shop": 4}])
    scene.run(step=StepSettings(id="id", top=1, reasons=1, copy=("shop",)))
    (last,) = (answer for answer in scene.answers() if answer["id"] == "last")
    assert (list(last["probabilities"]), last["fields"]) == ([last["prediction"]], {"shop": 4})
    assert len(last["reasons"]) == 1


def test_a_model_that_outgrows_its_memory_stops_and_goes_on_in_a_group_with_more(scene):
    scene.send([{"id": n, "v": [n] * 400, "label": n} for n in range(3)], partition=0)
    with pytest.raises(InputError, match="max_memory"):
        scene.run(model=NaiveBayes(max_memory="64KiB"))
    larger = NaiveBayes(max_memory="1MiB")
    with pytest.raises(OptionError, match="--from-model"):
        scene.run(model=larger)
    saved = scene.folder / "saved.nb"
    assert scene.spawn("--save", saved, command="export").wait() == 0
    worker = scene.run(group=f"{scene.group}-2", model=larger, from_model=saved, start_at="model")
    assert (worker.model.records, worker.model.options.max_memory) == (3, 2**20)
    # The first group answers those that fit, if it polls them alone, perhaps to another partition.
    assert sorted(answer["id"] for answer in scene.answers()) == [0, 1, 2]


def test_a_half_life_in_time_follows_the_messages_timestamps(scene):
    scene.feed(0)
    producer, hour = scene.wire.producer(scene.input), 3_600_000
    now = int(time.time() * 1000)
    for timestamp in [now - 2 * hour] * 4 + [now - hour, now]:
        producer.produce(
            scene.input, b'{"amount": 1, "label": "a"}', partition=0, timestamp=timestamp
        )
    producer.flush()
    assert scene.run(model=new_model(half_life="1h")).model.class_count_ == pytest.approx([2.5])
