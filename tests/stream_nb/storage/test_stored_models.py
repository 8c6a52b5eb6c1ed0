"""Model files that a release wrote must open, whole, in every later one.

`tests/stored/freeze.py` adds the files of a new format. Old ones never change.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import stream_nb

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.nb")), ids=lambda path: path.stem)
def test_a_stored_model_answers_and_learns_as_it_did(path):
    then, model = json.loads(path.with_suffix(".json").read_text()), stream_nb.load(path)
    assert (type(model).__name__, model.classes_.tolist()) == (then["model"], then["classes"])
    np.testing.assert_allclose(
        model.test_then_train(then["X"], then["y"]), then["answers"], atol=1e-6
    )
