"""Writes what a release stores, with its answers, for every later release to open.

    python -m tests.stored.freeze FOLDER

Run it on the commit that is released. It adds what the folder lacks, and changes nothing there.
"""

import json
import pickle
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np

import stream_nb
from consumers.kafka import CLIENTS
from stream_nb import NaiveBayes
from tests.broker import start_cluster
from tests.support.scene import Scene
from tests.support.streams import EVERY_KIND, mixed

_ASKED = 40  # Enough to pass the point at which a model of 300 records is next tuned.


def models():
    """Each model's name, the model, and its records and labels."""
    X, y = mixed(340)
    dated = [{**x, "at": 1_700_000_000 + 60 * row} for row, x in enumerate(X)]
    counts = np.random.default_rng(0).poisson(np.arange(1, 5), (len(y), 4)).tolist()
    bags = [x.get("bag", {}) for x in X]
    plain = {"smoothing": 1, "calibrate": False}
    yield "inferred", NaiveBayes(), X, y
    yield "uncalibrated", NaiveBayes(**EVERY_KIND, **plain), X, y
    yield "uncalibrated-tuned", NaiveBayes(calibrate=False), X, y
    yield "half-life-records", NaiveBayes(**EVERY_KIND, half_life=50), X, y
    yield "half-life-records-uncalibrated", NaiveBayes(half_life=50, **plain), X, y
    yield "half-life-auto-calibrated", NaiveBayes(half_life="auto", correlated="vector"), X, y
    yield "event-time-uncalibrated", NaiveBayes(half_life="1h", time="at", **plain), dated, y
    yield "evicted", NaiveBayes(max_memory="64KiB", word_pairs=True), X, y
    yield "gaussian-priors", stream_nb.GaussianNB(priors=[0.2, 0.3, 0.5]), counts, y
    yield "multinomial-no-smoothing", stream_nb.MultinomialNB(alpha=0), bags, y
    yield "complement-norm", stream_nb.ComplementNB(norm=True), counts, y
    yield "bernoulli-text", stream_nb.BernoulliNB(), [x.get("note", "") for x in X], y
    yield "categorical-least", stream_nb.CategoricalNB(min_categories=12), counts, y
    odd_labels = [{"a": "NA", "b": " NA", "c": 2.5}[label] for label in y]
    yield "odd-labels", NaiveBayes(**plain), X, odd_labels


def freeze_models(folder):
    for name, model, X, y in models():
        if (folder / f"{name}.nb").exists():
            continue
        model.partial_fit(X[:-_ASKED], y[:-_ASKED], classes=set(y)).save(folder / f"{name}.nb")
        if name == "inferred":
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        facts = {"model": type(model).__name__, "classes": model.classes_.tolist()}
        facts |= {"X": X[-_ASKED:], "y": y[-_ASKED:]}
        facts["answers"] = model.test_then_train(facts["X"], facts["y"]).tolist()
        (folder / f"{name}.json").write_text(json.dumps(facts) + "\n")


def freeze_spellings(folder):
    """Categories in several spellings, kept with their records so that they can be fitted anew."""
    values = ["3", "3.0", 3, "TRUE", "true", True, " nz", "nz", "7.00", "NA", "x", " "]
    X, y = [{"c": values[row % 12], "d": values[row % 5]} for row in range(60)], [*"aabbb"] * 12
    (folder / "records.json").write_text(json.dumps({"X": X, "y": y}) + "\n")
    NaiveBayes(category="*", smoothing=1, calibrate=False).fit(X, y).save(folder / "declared.nb")
    stream_nb.CategoricalNB().fit(X, y).save(folder / "preset.nb")


def freeze_group(folder, scene):
    """A group with late labels: some waits have ended, and other events and labels still wait."""
    labels, truth = f"{scene.group}.labels", {}

    def tell(events, label=None):
        told = [{"id": each["id"], "label": label or each["truth"]} for each in events]
        truth.update({each["id"]: each["label"] for each in told})
        scene.send(told, labels, partition=0)

    def events(count):
        made = [scene.traffic.record(labelled=1) for _ in range(count)]
        records = [{k: v for k, v in each.items() if k != "label"} for each in made]
        scene.records += records
        scene.send(records)
        return [{"id": each["id"], "truth": each["label"]} for each in made]

    settings = {"label_topic": labels, "checkpoint": folder / "checkpoint.nb", "keep_dated": 0}
    tell(events(60)[:50])
    scene.run(**settings, label_wait=3600.0)
    time.sleep(0.1)
    scene.run(**settings, label_wait=0.001)
    waiting = events(40)
    tell(waiting[:20])
    scene.run(**settings, label_wait=3600.0)

    # The topic is read before the worker's exit trims it, and so has its base and its snapshot.
    del settings["checkpoint"]
    running = scene.start(**settings, snapshot_after=1, trim_delay=3600.0)
    running.until(lambda: any(b"snapshot" in m.value() for m in scene.wire.read(scene.model_topic)))
    tell(waiting[:5], "review")
    tell(waiting[20:25])
    early = [{"id": f"early{number}", "truth": "ok"} for number in range(3)]
    tell(early)
    running.until_learned(75)
    time.sleep(2)
    for topic in ("model", "join"):
        messages = [
            [each.partition(), each.offset(), each.timestamp()[1], each.value()]
            for each in scene.wire.read(f"{scene.group}.{topic}")
        ]
        (folder / f"{topic}-topic.msgpack").write_bytes(msgspec.msgpack.encode(messages))
    model = running.stop().model

    questions = [scene.traffic.record(labelled=0) for _ in range(10)]
    questions = [{k: v for k, v in each.items() if k != "id"} for each in questions]
    facts = {
        "records": [record | {"label": truth.get(record["id"])} for record in scene.records],
        "waiting_events": {each["id"]: truth.get(each["id"]) for each in waiting},
        "early_labels": {each["id"]: "ok" for each in early},
        "questions": questions,
        "probabilities": model.predict_proba(questions).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(facts) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(exist_ok=True)
    freeze_models(target)
    if not (target / "spellings").exists():
        (target / "spellings").mkdir()
        freeze_spellings(target / "spellings")
    if not (target / "group").exists():
        (target / "group").mkdir()
        with (
            start_cluster() as cluster,
            tempfile.TemporaryDirectory() as scratch,
            Scene(cluster.address, CLIENTS[0], "frozen", Path(scratch)) as made,
        ):
            freeze_group(target / "group", made)
