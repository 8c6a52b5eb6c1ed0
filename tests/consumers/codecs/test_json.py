"""JSON in and out, against the standard library's reading of the same messages."""

import gc
import json
import random
import weakref

import numpy as np
import pytest

from consumers.codecs.json_input import JsonDecoder
from consumers.codecs.json_output import Source, encode_answers
from consumers.step import Step, StepSettings
from stream_nb import NaiveBayes
from stream_nb.records.table import from_records
from tests.support.statistics import assert_same_statistics

ODD_VALUES = [None, "3.5", "text", True, [], [1, 2], {"inner": 1}, 1e200, 2**60, -0.0, [None] * 9]


def messages(seed):
    """Mostly of one shape, with every kind of exception to it."""
    choose = random.Random(seed)
    for row in range(900):
        record = {
            "id": 2**60 + row, "a": choose.gauss(0, 1), "b": choose.randrange(9), 'q"': 1,
            "v": [choose.choice([choose.random(), 7, -1e-7]) for _ in range(9)],
            "tags": [2**60 + choose.randrange(3) for _ in range(8)], "code": choose.randrange(4),
            "t": choose.choice(["a b", "é", ""]), "label": choose.choice([1, 2, None]),
        }  # fmt: skip
        if row % 50:
            del record['q"']
        if row > 100 and choose.random() < 0.08:
            record[choose.choice(["a", "v", "t", "new"])] = choose.choice(ODD_VALUES)
        if choose.random() < 0.05:
            del record[choose.choice(["a", "v", "t"])]
        yield json.dumps(
            record, **choose.choice([{}, {"separators": ",:"}, {"indent": 1}])
        ).encode()


@pytest.mark.parametrize("seed", range(4))
def test_messages_teach_and_answer_as_their_dicts_do(seed):
    settings, raw = StepSettings(id="id"), list(messages(seed))
    ours, oracle = (Step(NaiveBayes(category=["tags", "code"]), settings) for _ in range(2))
    decoder = JsonDecoder(verbatim=settings.reserved)
    for start in range(0, len(raw), 100):
        batch = raw[start : start + 100]
        actual = ours.run(decoder.decode(batch))
        expected = oracle.run(from_records(list(map(json.loads, batch))))
        assert (actual.refused.keys(), actual.ids) == (expected.refused.keys(), expected.ids)
        np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-9)
    assert_same_statistics(ours.model, oracle.model)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b'{"x": ', "not valid JSON"),
        (b"[1]", "expected a JSON object"),
        (b'{"x": "\xff"}', "not valid JSON"),
        (b'{"v": ["\xff"], "label": 0}', "not valid JSON"),
        (b'{"v": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested too deeply"),
        (b'{"v": [1, 2], "label": 0}', 'field "v" is numeric[8] but got 2 values'),
        (b'{"x": 1, "label": {"a": 1}}', "a label is text"),
        (b'{"other": 1}', "none of the model's fields"),
    ],
    ids=range(8),
)
def test_a_bad_message_is_refused_with_its_cause_and_the_rest_go_on(message, cause):
    good = json.dumps({"x": 1, "v": [1] * 8, "label": 0}).encode()
    step, decoder = Step(NaiveBayes(), StepSettings()), JsonDecoder(verbatim=["label"])
    step.run(decoder.decode([good]))
    outcome = step.run(decoder.decode([good, message, good]))
    assert cause in outcome.refused[1]
    assert (outcome.rows.tolist(), step.model.records) == ([0, 2], 3)


def test_a_batch_with_a_bad_message_is_freed_without_the_collector():
    decoder = JsonDecoder()
    decoder.decode([b'{"x": 1}'])
    gc.disable()
    try:
        matrix = weakref.ref(decoder.decode([b'{"x": 1}', b'{"x": ']).blocks[0].matrix)
        assert matrix() is None
    finally:
        gc.enable()


def test_an_answer_has_the_documented_fields():
    step = Step(NaiveBayes(), StepSettings(id="id"))
    records = [{"id": "a", "t": "x", "label": 'say "hi"'}, {"id": "b", "t": "x"}]
    answers = encode_answers(step.run(from_records(records)), None, [Source("in", 0, 7)] * 2, 3)
    common = {"source": {"topic": "in", "partition": 0, "offset": 7}, "model_version": 3}
    assert list(map(json.loads, answers)) == [
        {"id": "a", "prediction": None, "reason": "nothing learned yet", "confidence": 0,
         "probabilities": {}, **common},
        {"id": "b", "prediction": 'say "hi"', "confidence": 1, "probabilities": {'say "hi"': 1},
         **common},
    ]  # fmt: skip
