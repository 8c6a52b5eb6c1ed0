"""Readies the kernels, so that no compilation holds up a worker that has joined its group.

A scratch model takes sample messages along each of a worker's ways. Run as a program, this fills
an image's cache, for every model and for other processors too.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from consumers.codecs.json_input import JsonDecoder
from consumers.codecs.json_output import encode_answers
from consumers.step import Step, StepSettings
from stream_nb.kernels.baking import bake
from stream_nb.kinds import DECLARABLE, PRESETS
from stream_nb.model import Model
from stream_nb.models import from_bytes
from stream_nb.options import Options
from stream_nb.records.table import Table
from stream_nb.replica import Replica

Record = dict[str, Any]

# A value of each form. The vector is long enough for the decoder to read it with a kernel.
_FORMS: Record = {
    "number": 1.5,
    "code": 2,
    "flag": True,
    "digits": "3",
    "word": "a",
    "phrase": "a few words",
    "tags": ["a", "b"],
    "vector": list(range(1, 9)),
    "map": {"a": 1, "b": 2},
}

_LEAST_MEMORY = 1 << 16  # The least `max_memory` that a model may have.
_ROWS = 200  # Enough for rounds of fitting, and with a new word each, to outgrow `_LEAST_MEMORY`.
_MANY = 4096  # A batch that learns nothing takes a short cut if it has this many words of a kind.


def warm_up(options: Options, settings: StepSettings) -> None:
    """Load or compile the kernels that a worker with these options can need."""
    kinds = [kind for kind in DECLARABLE if getattr(options, kind)]
    options = msgspec.structs.replace(
        options,
        **{kind: (f"{kind}_*",) if kind in kinds else () for kind in DECLARABLE},
        ignore=(),
        time=None,
        max_memory=Options().max_memory,
        prior="uniform" if isinstance(options.prior, tuple) else options.prior,
    )
    fields = {f"{kind}_{form}": _FORMS[form] for kind in ("inferred", *kinds) for form in _FORMS}
    with _unheard():
        _rehearse(options, _accepted(options, fields), min(settings.reasons, 1))


def warm_up_every_model() -> None:
    """Load or compile the kernels that any worker can need."""
    every_kind: Record = {kind.value: kind.value for kind in DECLARABLE}
    presets: list[Record] = [
        {"preset": preset, "smoothing": 1.0, "calibrate": False} for preset in PRESETS
    ]
    for model in (Record(), Record(calibrate=False), *presets):
        for half_life in (None, "auto", "1h"):
            options = Options.of(**model, **every_kind, half_life=half_life)
            warm_up(options, StepSettings(reasons=1))


def _accepted(options: Options, fields: Record) -> Record:
    """The fields that a model with these options does not refuse."""
    table = _table([{name: value, "label": 0} for name, value in fields.items()])
    step = Step(Model(options), StepSettings())
    refused = step.prepare(table, learn=True, times=np.zeros(table.size)).refused
    return {name: fields[name] for row, name in enumerate(fields) if row not in refused}


def _rehearse(options: Options, fields: Record, reasons: int) -> None:
    """Learn, answer, explain, unlearn, fold, load and evict."""
    replica = Replica(Model(options))

    def run(table: Table, learn: bool = True, reasons: int = 0) -> None:
        step = Step(replica, StepSettings(reasons=reasons))
        encode_answers(step.run(table, learn, times=np.zeros(table.size)))

    words = [name for name, value in fields.items() if value == _FORMS["word"]]
    labelled = [
        (_varied(fields) if row % 3 else fields)
        | dict.fromkeys(words, f"w{row}")
        | {"label": row % 2}
        for row in range(_ROWS)
    ]
    run(_table(labelled))
    # An array's layout is part of a kernel's signature, and can differ for one row or one field.
    run(_table(labelled[:1]), reasons=reasons)
    for name, value in fields.items():
        run(_table([{name: value, "label": 0}] * 2), reasons=reasons)
    run(_table([fields] * (_MANY // len(_FORMS["vector"]))), learn=False)
    run(_table([dict.fromkeys(words, "w0")] * _MANY), learn=False)

    late = _table(labelled[:2])
    Step(replica, StepSettings()).run(late, answer=False, times=np.zeros(late.size))
    if options.half_life is None:
        replica.unlearn(late, late.raw("label"), StepSettings().reserved)

    delta = replica.take_delta()
    replica.fold(delta, own=True)
    loaded, _ = from_bytes(replica.committed.to_bytes())
    Replica(loaded.with_max_memory(_LEAST_MEMORY)).fold(delta, own=False)


def _varied(fields: Record) -> Record:
    """The same fields with other values, since only fields that vary are paired."""
    others = {float: 2.5, int: 3, bool: False}
    return {name: others.get(type(value), value) for name, value in fields.items()}


def _table(records: list[Record]) -> Table:
    decoder, messages = JsonDecoder(verbatim=["label"]), list(map(msgspec.json.encode, records))
    decoder.decode(messages[:1])  # From then on it decodes by this shape.
    return decoder.decode(messages)


@contextmanager
def _unheard() -> Iterator[None]:
    """Drop the scratch model's warnings, which would pass for the real model's."""
    engine, thread = logging.getLogger("stream_nb.engine.core"), threading.get_ident()

    def is_another_threads(record: logging.LogRecord) -> bool:
        return record.thread != thread

    engine.addFilter(is_another_threads)
    try:
        yield
    finally:
        engine.removeFilter(is_another_threads)


if __name__ == "__main__":
    warm_up_every_model()
    bake()
