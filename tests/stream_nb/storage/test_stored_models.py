"""Model files that a release wrote must open, whole, in every later one.

`tests/stored/freeze.py` adds the files of a new format. Old ones never change.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import stream_nb
from tests.support.statistics import assert_same_statistics

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.nb")), ids=lambda path: path.stem)
def test_a_stored_model_answers_and_learns_as_it_did(path):
    then, model = json.loads(path.with_suffix(".json").read_text()), stream_nb.load(path)
    assert (type(model).__name__, model.classes_.tolist()) == (then["model"], then["classes"])
    answers = model.test_then_train(then["X"], then["y"])
    is_weighted = model.options.calibrate or model.options.half_life == "auto"
    if is_weighted and path.parent.name == "format-1":  # No weights give its calibration curve.
        assert (answers.argmax(axis=1) == np.argmax(then["answers"], axis=1)).mean() >= 0.98
    else:
        np.testing.assert_allclose(answers, then["answers"], atol=1e-6)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.pickle")), ids=lambda path: path.stem)
def test_a_pickle_opens_as_its_model_file_does(path):
    pickled, stored = pickle.loads(path.read_bytes()), stream_nb.load(path.with_suffix(".nb"))
    assert pickled.to_bytes() == stored.to_bytes()


@pytest.mark.parametrize("name", ["declared", "preset"])
def test_the_spellings_of_a_stored_category_become_one(name):
    folder = STORED / "format-1" / "spellings"
    records, stored = (
        json.loads((folder / "records.json").read_text()),
        stream_nb.load(folder / f"{name}.nb"),
    )
    fresh = stored.copy().fit(records["X"], records["y"])
    assert_same_statistics(stored, fresh)
    np.testing.assert_allclose(
        stored.predict_proba(records["X"]), fresh.predict_proba(records["X"])
    )
