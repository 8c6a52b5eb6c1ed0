"""The options that shape an answer."""

import json

import pytest

from consumers.codecs.json_output import encode_answers
from consumers.step import Step, StepSettings
from stream_nb import MultinomialNB
from stream_nb.answers.decisions import Decisions
from stream_nb.records.table import from_records


def answer(record, **settings):
    """Given "wire", fraud weighs 0.1 × 2/3 against 0.9 × 1/11."""
    model = MultinomialNB().fit(["wire"] + ["hello"] * 9, ["fraud"] + ["ok"] * 9)
    step = Step(model, StepSettings(**settings))
    (message,) = encode_answers(step.run(from_records([record])), step.settings.top)
    return json.loads(message)


def test_a_threshold_predicts_a_class_that_is_not_the_likeliest():
    decisions = Decisions({"fraud": 0.2})
    assert answer({"text": "wire"})["prediction"] == "ok"
    found = answer({"text": "wire"}, decisions=decisions)
    assert (found["prediction"], found["confidence"]) == ("fraud", pytest.approx(22 / 49))
    assert answer({"text": "hello"}, decisions=decisions)["prediction"] == "ok"


def test_a_given_prior_replaces_the_learned_one():
    fraud, ok = 0.002 * 2 / 3, 0.998 / 11
    found = answer({"text": "wire"}, prior={"fraud": 0.002})["probabilities"]["fraud"]
    assert found == pytest.approx(fraud / (fraud + ok))


@pytest.mark.parametrize(
    ("decisions", "reason"),
    [
        (Decisions(min_confidence=0.9), "not sure enough"),
        (Decisions(min_records=11), "not enough learned yet"),
    ],
)
def test_a_null_prediction_says_why(decisions, reason):
    found = answer({"text": "wire"}, decisions=decisions)
    assert (found["prediction"], found["reason"]) == (None, reason)


def test_reasons_top_classes_and_copied_fields():
    found = answer({"text": "hello", "user": {"n": 5}}, reasons=2, top=1, copy=("user.n",))
    assert list(found["reasons"]) == ["(prior)", "text=hello"]
    assert (list(found["probabilities"]), found["fields"]) == (["ok"], {"user.n": 5})


def test_a_label_outside_the_allowed_classes_is_refused():
    step = Step(MultinomialNB(), StepSettings(classes=("ham", "spam")))
    outcome = step.run(from_records([{"t": "a", "label": "ham"}, {"t": "b", "label": "spma"}]))
    assert 'label "spma" is not one of --classes' in outcome.refused[1]
    assert step.model.classes_.tolist() == ["ham"]
