"""After the warm-up, nothing that a worker does needs a kernel that is not ready.

Each case runs in a fresh process. A kernel that is loaded from the cache counts as not ready,
since without a cache it would have been compiled.
"""

import gc
import logging
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from numba.core import event
from numba.core.dispatcher import Dispatcher

from consumers.codecs.json_input import JsonDecoder
from consumers.codecs.json_output import encode_answers
from consumers.step import Step, StepSettings
from consumers.warm_up import warm_up, warm_up_every_model
from stream_nb.answers.decisions import Decisions
from stream_nb.errors import InputError
from stream_nb.kinds import PRESETS
from stream_nb.model import Model
from stream_nb.models import from_bytes
from stream_nb.options import Options
from stream_nb.replica import Replica
from tests.support.streams import EVERY_KIND, mixed

DECLARED = EVERY_KIND | {
    "counts": ["clicks", "bag", "pixels"],
    "binary": ["flag", "tags", "embedding"],
    "category": ["country", "code", "digits"],
}
CASES = {
    "default": ({}, {}),
    "reasons": ({"word_pairs": True}, {"reasons": 2, "top": 1, "prior": {"a": 0.5}}),
    "declared": (DECLARED, {"reasons": 2, "decisions": Decisions(thresholds={"a": 0.3})}),
    "half-life in records": (DECLARED | {"half_life": 20, "smoothing": 1, "calibrate": False}, {}),
    "half-life in time": ({"half_life": "1h", "time": "at"}, {"reasons": 1}),
    "chosen half-life": (DECLARED | {"half_life": "auto"}, {"reasons": 1}),
    **{
        name: ({"preset": name, "smoothing": 1, "calibrate": False}, {"reasons": 1})
        for name in PRESETS
    },
}
NUMBERS = ("amount", "clicks", "code", "pixels", "embedding", "flag", "at")


def batches():
    """Lists of messages: large and small, of many fields and of few, plain and odd."""
    chance = random.Random(0)
    records, labels = mixed(600)
    for row, (record, label) in enumerate(zip(records, labels, strict=True)):
        record |= {
            "label": label,
            "at": 1.7e9 + row,
            "code": chance.randrange(300),
            "digits": str(chance.randrange(9)),
            "pixels": [chance.randrange(4) for _ in range(10)],
            "embedding": [chance.random() for _ in range(9)],
            "user": {"age": chance.random()},
            "city": f"città{row} 東京",
        }

    def only(names, some):
        return [
            {name: own[name] for name in (*names, "label", "at") if name in own} for own in some
        ]

    yield only(NUMBERS, records[:1])
    yield only(NUMBERS, records[:300])
    yield records[:3]
    yield records
    yield records[:1]
    for name in {name: None for record in records for name in record}:
        yield only([name], records[:5])
        yield only([name], records[5:6])
        odd = [None, "", "NA", "7", 1e300, -1, 2.5, True, [], [1, None], ["x", 1], {"k": 2}, "é"]
        yield [only(NUMBERS, records[:1])[0] | {name: value} for value in odd]
    yield [{"label": "a", "at": 1.7e9}, {}, "not an object"]
    yield [own | {"label": f"class {row % 11}"} for row, own in enumerate(records[:40])]
    for many in (records * 5, only(NUMBERS, records) * 5):
        yield [own | {"label": None} for own in many]


def work(options, settings):
    """What a worker does, with a second that only follows it."""
    replica, follower = Replica(Model(options)), Replica(Model(options))
    decoder, plain = JsonDecoder(verbatim=["label"]), StepSettings()
    for number, records in enumerate(batches()):
        messages = list(map(msgspec.json.encode, records))
        # Reasons are slow, and work row by row whatever the batch's size.
        own = settings if len(records) < 20 else plain
        times = np.full(len(records), 1.7e9)
        for table in (JsonDecoder().decode(messages), decoder.decode(messages)):
            replica.declare(Step(replica, own).new_kinds(table))
            encode_answers(Step(replica, own).run(table, times=times), own.top)
        encode_answers(Step(follower, own).run(table, learn=False))
        Step(replica, own).run(table, True, False, times, table.raw("label"))
        if options.half_life is None:
            with suppress(InputError):
                replica.unlearn(table, table.raw("label"), own.reserved)
        delta = replica.take_delta()
        replica.fold(delta, own=True)
        follower.declare(replica.committed.kinds)
        follower.fold(delta, own=False)
        if number % 10 == 3:
            follower = Replica(from_bytes(follower.committed.to_bytes())[0])
            replica.discard()
    assert replica.committed.records > 500
    small = Model(options).with_max_memory(1 << 16).merge(follower.committed)
    assert small.evicted_words or options.preset in ("gaussian", "bernoulli")
    Step(small, settings).run(decoder.decode(messages[:5]), learn=False)


def signatures():
    kernels = (own for own in gc.get_objects() if issubclass(type(own), Dispatcher))
    return {f"{own.__module__}.{own.__name__}{sig}" for own in kernels for sig in own.signatures}


def missed_by_warm_up(case):
    given, settings = CASES[case]
    options, settings = Options.of(**given), StepSettings(**settings)
    warm_up(options, settings)
    ready = signatures()
    with event.install_recorder("numba:compile") as compiles:
        work(options, settings)
    return sorted(signatures() - ready), len(compiles.buffer)


def missed_by_image():
    warm_up_every_model()
    ready = signatures()
    for given, settings in CASES.values():
        warm_up(Options.of(**given), StepSettings(**settings))
    return sorted(signatures() - ready)


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize("case", CASES)
def test_a_worker_needs_no_kernel_that_the_warm_up_left_out(case):
    assert in_fresh_process(missed_by_warm_up, case) == ([], 0)


def test_an_image_holds_the_kernels_of_every_model():
    assert in_fresh_process(missed_by_image) == []


@pytest.mark.parametrize(
    "given",
    [
        {"max_memory": "64KiB"},
        {"prior": [0.2, 0.3, 0.5]},
        {"ignore": "*"},
        {"text": "*"},
        {"preset": "categorical", "smoothing": 1, "min_categories": [2, 3]},
        {"preset": "complement", "smoothing": 0, "norm": True},
        {"half_life": 0.001},
        {"half_life": "0.001s"},
    ],
    ids=str,
)
def test_the_warm_up_takes_any_options_and_warns_of_nothing(given, caplog):
    caplog.set_level(logging.WARNING)
    warm_up(Options.of(**given), StepSettings(label="y", classes=("x",)))
    assert caplog.messages == []
