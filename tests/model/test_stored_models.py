"""Model files that a release wrote must open, whole, in every later one.

`python -m tests.model.test_stored_models` adds the files of a new format. Old ones never change.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import stream_nb
from stream_nb.sealing import FORMAT_VERSION
from tests.streams import EVERY_KIND, mixed

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.nb")), ids=lambda path: path.stem)
def test_a_stored_model_answers_and_learns_as_it_did(path):
    then, model = json.loads(path.with_suffix(".json").read_text()), stream_nb.load(path)
    assert (type(model).__name__, model.classes_.tolist()) == (then["model"], then["classes"])
    np.testing.assert_allclose(
        model.test_then_train(then["X"], then["y"]), then["answers"], atol=1e-6
    )


def examples():
    X, y = mixed(105)
    counts = np.random.default_rng(0).poisson(np.arange(1, 5), (105, 4)).tolist()
    dated = [{**x, "at": 1_700_000_000 + 60 * row} for row, x in enumerate(X)]
    yield "every-kind", stream_nb.NaiveBayes(**EVERY_KIND, word_pairs=True), X, y
    yield (
        "half-life-auto",
        stream_nb.NaiveBayes(half_life="auto", smoothing=1, calibrate=False),
        X,
        y,
    )
    yield "event-time", stream_nb.NaiveBayes(binary="note", half_life="1h", time="at"), dated, y
    for preset in ("Gaussian", "Multinomial", "Complement", "Bernoulli", "Categorical"):
        yield preset.lower(), getattr(stream_nb, f"{preset}NB")(), counts, y


if __name__ == "__main__":
    folder = STORED / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    for name, model, X, y in examples():
        model.fit(X[:100], y[:100]).save(folder / f"{name}.nb")
        facts = {"model": type(model).__name__, "classes": model.classes_.tolist()}
        facts |= {
            "X": X[100:],
            "y": y[100:],
            "answers": model.test_then_train(X[100:], y[100:]).tolist(),
        }
        (folder / f"{name}.json").write_text(json.dumps(facts) + "\n")
