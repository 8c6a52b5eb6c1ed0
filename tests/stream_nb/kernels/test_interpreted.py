"""Under `NUMBA_DISABLE_JIT=1` the kernels run as Python, and give the answers of compiled ones."""

import json
import math
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import stream_nb
from consumers.cli import program
from consumers.codecs.json_input import JsonDecoder
from consumers.codecs.json_output import encode_answers
from consumers.step import Step, StepSettings
from stream_nb.kernels import lanes
from stream_nb.kernels.compiled import kernel
from tests.support.samples import orders, write_csv
from tests.support.streams import EVERY_KIND, mixed

# Those that take each of the parser's ways: exact, long, signed, and too long or large to read.
NUMBERS = "0 -0.5 1e3 2.5E-7 0.30000000000000004 9007199254740993 1234567890123456789012 1e-200"


@pytest.fixture(scope="module")
def interpreted():
    """Calls a function in a process that has no JIT, and in which a warning is an error."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("error",)) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NUMBA_DISABLE_JIT", "1")
            assert not pool.submit(is_compiled).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def is_compiled():
    return hasattr(arithmetic, "signatures")


def assert_same(ours, theirs):
    """Equal in type and value, but for the rounding that fused and reordered sums change."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert_same(sorted(ours.items()), sorted(theirs.items()))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, float):
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-12, nan_ok=True)
    else:
        assert ours == theirs


@kernel
def arithmetic(zero, keys):
    before = after = lanes.repeated(1.0)
    after += 1.0
    return keys[0] * keys[0], 1 / zero, zero / zero, lanes.total(before), lanes.total(after / zero)


def edges():
    return arithmetic(0.0, np.array([2**63 + 3], np.uint64))


def test_arithmetic_wraps_and_divides_by_zero_as_compiled_code_does(interpreted):
    for found in (interpreted(edges), edges()):
        assert_same(found, (9, math.inf, math.nan, 8.0, math.inf))


def stream(name, options, size):
    records, labels = mixed(size)
    if name != "NaiveBayes":
        records = np.random.default_rng(0).integers(3, size=(size, 9))
    model = getattr(stream_nb, name)(**options)
    answers = model.test_then_train(records, labels).tolist()
    model.learn_one(records[0], labels[0])
    if "half_life" not in options:
        model.unlearn(records[:2], labels[:2])
    model.merge(stream_nb.models.from_bytes(model.to_bytes())[0])
    shares = model.explain(records[1]).shares
    return answers, model.predict_proba_one(records[2]), shares, model.tuning


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("NaiveBayes", EVERY_KIND | {"word_pairs": True}, 70),  # Past the first round of tuning.
        ("NaiveBayes", EVERY_KIND | {"half_life": "auto", "calibrate": False}, 8),
        *((name, {}, 12) for name in stream_nb.__all__ if name.endswith("NB")),
    ],
)
def test_a_stream_gets_the_same_answers(interpreted, name, options, size):
    assert_same(interpreted(stream, name, options, size), stream(name, options, size))


def messages():
    vector = ", ".join(NUMBERS.split()[:5] * 2)
    lines = [
        f'{{"v": [{vector}, {number}], "code": {code}, "t": "Né 東京 a-b!", "label": {row % 2}}}'
        for row, (number, code) in enumerate(
            zip(NUMBERS.split(), [7, 1e300, -1, 2.5] * 2, strict=True)
        )
    ]
    decoder, step = JsonDecoder(), Step(stream_nb.NaiveBayes(category="code"), StepSettings())
    tables = [decoder.decode([line.encode() for line in lines]) for _ in range(2)]
    return [json.loads(answer) for table in tables for answer in encode_answers(step.run(table))]


def test_json_gets_the_same_answers(interpreted):
    found = messages()
    assert len(found) >= 12
    assert_same(interpreted(messages), found)


def learned_from(path):
    model = path.with_suffix(".nb")
    model.unlink(missing_ok=True)
    result = CliRunner().invoke(program, ["learn", str(path), "--save", str(model)])
    assert result.exit_code == 0, (result.output, result.exception)
    loaded = stream_nb.load(model)
    return loaded.records, loaded.kinds, loaded.predict_proba(orders(5, seed=1)).tolist()


def test_csv_teaches_the_same_model(interpreted, tmp_path):
    records = orders(16)
    for record, number in zip(records, NUMBERS.split(), strict=False):
        record["items"] = number
    write_csv(path := tmp_path / "orders.csv", records)
    assert_same(interpreted(learned_from, path), learned_from(path))
