"""Snapshots keep the model topic short, and dated checkpoints let a user go back."""

import random
import signal
from string import ascii_lowercase

import pytest

from consumers.worker.ledger import HistoryError
from consumers.worker.model_log import entries
from stream_nb import load
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import fitted
from tests.support.tripwire import SNAPSHOT_STEPS
from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka

EAGER = {"snapshot_after": 0, "trim_delay": 0, "commit_every": 0.01}


@pytest.fixture
def small_pieces(monkeypatch):
    """A delta then takes several messages, and a snapshot several transactions."""
    monkeypatch.setattr(entries, "PIECE_BYTES", 300)


def first_offset(scene):
    return scene.wire.offsets(scene.model_topic, "earliest")[0]


def feed_until(scene, condition):
    return lambda: condition() or not scene.feed(20)


def test_the_topic_follows_the_models_size_and_not_the_streams_age(scene):
    scene.feed(1000)
    running = scene.start(**EAGER)
    for _ in range(40):
        scene.feed(10, labelled=1)
        running.until_learned(scene.labelled)
    running.stop()
    kinds = [entries.read_piece(m.value(), "").kind for m in scene.wire.read(scene.model_topic)]
    assert "base" not in kinds
    assert kinds.count("delta") < 20
    scene.feed(10)
    scene.check(scene.run().model)


def test_a_model_larger_than_a_message_is_shared_and_snapshotted(scene):
    chance = random.Random(0)
    scene.records = [
        {
            "id": n,
            "note": " ".join("".join(chance.choices(ascii_lowercase, k=12)) for _ in range(1000)),
            "label": "ok",
        }
        for n in range(120)
    ]
    scene.send(scene.records)
    scene.run(**EAGER)
    pieces = [entries.read_piece(m.value(), "") for m in scene.wire.read(scene.model_topic)]
    assert any(piece.kind == "snapshot" and piece.index > 0 for piece in pieces)
    assert first_offset(scene) > 0
    assert_same_statistics(scene.model(), fitted(scene.records))


@pytest.mark.usefixtures("small_pieces")
def test_two_workers_pieces_interleave(scene):
    scene.feed(100)
    workers = [scene.start(**EAGER, checkpoint=scene.folder / f"{n}.nb") for n in range(2)]
    workers[0].until(feed_until(scene, lambda: all(w.status.records["learned"] for w in workers)))
    before = first_offset(scene)
    workers[0].until(feed_until(scene, lambda: first_offset(scene) > before))
    scene.feed(2000)
    for running in workers:
        running.stop()
    scene.check(*(scene.run(checkpoint=scene.folder / f"{n}.nb").model for n in range(2)))


@pytest.mark.usefixtures("small_pieces")
def test_a_kill_at_each_step_of_a_snapshot_loses_nothing(scene):
    scene.properties["group.instance.id"] = "only"
    scene.feed(300)
    for step in SNAPSHOT_STEPS:
        doomed = scene.spawn_doomed(step, **EAGER)
        eventually(feed_until(scene, lambda doomed=doomed: doomed.exit_code is not None))
        assert doomed.exit_code == -signal.SIGKILL, doomed.log
    assert first_offset(scene) > 0
    scene.check(scene.run().model)


@pytest.mark.parametrize("stops_at_once", [False, True])
def test_a_reader_that_falls_behind_a_trim_loads_the_snapshot(scene, stops_at_once):
    scene.feed(100)
    leader = scene.start(**EAGER)
    leader.until_learned(scene.labelled)
    scene.send([], f"{scene.group}.asked")
    follower = scene.spawn(
        *("--group", f"{scene.group}-f", "--follow", scene.group),
        *("--input", f"{scene.group}.asked", "--output", f"{scene.group}.told"),
        *("--checkpoint", scene.folder / "copy.nb"),
    )
    eventually(lambda: "reading" in follower.log)
    follower.signal(signal.SIGSTOP)
    for _ in range(2):  # The first trim may only remove what its last fetch brings.
        end = scene.wire.offsets(scene.model_topic)[0]
        leader.until(feed_until(scene, lambda end=end: first_offset(scene) > end + 6))
    leader.until_learned(scene.labelled)
    leader.stop()
    earlier = len(follower.log)
    follower.signal(signal.SIGCONT)
    if not stops_at_once:
        eventually(lambda: "reading" in follower.log[earlier:].partition("fell behind")[2])
    follower.signal(signal.SIGTERM)
    assert follower.wait() == 0
    assert_same_statistics(load(scene.folder / "copy.nb"), fitted(scene.records))


@pytest.mark.parametrize("is_trimmed", [False, True])
def test_a_stale_checkpoint_is_brought_up_to_date(scene, is_trimmed):
    checkpoint = scene.folder / "model.nb"
    scene.feed(100)
    scene.run(checkpoint=checkpoint)
    end, _ = scene.wire.offsets(scene.model_topic)[0], scene.feed(100)
    running = scene.start(**(EAGER if is_trimmed else {}))
    running.until(feed_until(scene, lambda: not is_trimmed or first_offset(scene) > end))
    running.until_learned(scene.labelled)
    running.stop()
    scene.run(checkpoint=checkpoint)
    scene.check(load(checkpoint))


def test_a_model_topic_that_something_else_trimmed_is_a_stop(scene):
    scene.feed(100)
    scene.run()
    scene.wire.trim(scene.model_topic, 0, 2)
    with pytest.raises(HistoryError, match=r"holds no snapshot.*new --group"):
        scene.run()


def test_only_a_few_dated_checkpoints_are_kept(scene):
    old = [scene.folder / f"model.2020010{day}T000000Z.nb" for day in (1, 2, 3)]
    for path in old:
        path.touch()
    scene.feed(100)
    scene.run(checkpoint=scene.folder / "model.nb", keep_dated=2)
    kept, new = sorted(scene.folder.glob("model.2*.nb"))
    assert kept == old[-1]
    assert load(new).records == 0


@pytest.mark.parametrize("way", ["relearn the mended input", "carry on"])
def test_a_new_group_rolls_back_to_a_dated_checkpoint(scene, way):
    checkpoint, new = scene.folder / "model.nb", f"{scene.group}-2"
    good = scene.feed(300)
    scene.run(checkpoint=checkpoint, keep_dated=0)
    spoiled = [scene.traffic.record(labelled=1) for _ in range(300)]
    scene.send([record | {"label": "wrong"} for record in spoiled])
    scene.run(checkpoint=checkpoint)
    (dated,) = scene.folder.glob("model.2*.nb")
    assert "wrong" in load(checkpoint).classes_
    assert "wrong" not in load(dated).classes_

    seed = {"group": new, "output": None, "from_model": dated}
    if way == "carry on":
        later = scene.feed(100)
        scene.run(**seed, start_at=f"group:{scene.group}")
    else:
        later = spoiled
        scene.send(spoiled, f"{new}.in")
        scene.run(**seed, input=f"{new}.in", start_at="earliest")
    assert_same_statistics(scene.model(new), fitted(good + later))


def test_a_new_group_can_start_at_a_checkpoints_own_place(scene):
    checkpoint, new = scene.folder / "model.nb", f"{scene.group}-2"
    scene.feed(200)
    scene.run(checkpoint=checkpoint)
    scene.feed(200)
    scene.run(group=new, from_model=checkpoint, start_at="model")
    assert_same_statistics(scene.model(new), fitted(scene.records))
