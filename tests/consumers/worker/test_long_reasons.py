"""No feature's name makes an answer too large for the output topic."""

import pytest

from consumers.step import StepSettings
from stream_nb import NaiveBayes

pytestmark = pytest.mark.kafka


def test_a_worker_gets_past_words_of_a_megabyte(scene):
    word = "x" * 2**20
    long = {"note": word, "kind": word, "bag": {word: 1}, "label": "long"}
    short = {"note": "y", "kind": "y", "bag": {"y": 1}, "label": "short"}
    scene.wire.create(scene.input, max_message_bytes=8 << 20)
    scene.send([{"id": n, **record} for n, record in enumerate([long, short] * 2)], partition=0)
    model = NaiveBayes(category="kind", counts="bag")
    scene.run(model=model, step=StepSettings(id="id", reasons=5))

    answers = scene.answers()
    assert [answer["id"] for answer in answers] == [0, 1, 2, 3]
    reasons = answers[2]["reasons"]
    assert {name.partition("=x")[0] for name in reasons} == {"note", "kind", "bag"}
    assert max(map(len, reasons)) <= 200
