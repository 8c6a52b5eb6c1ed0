"""Readies the kernels, so that no compilation holds up a worker that has joined its group."""

from typing import Any

import msgspec
import numpy as np

from consumers.step import Step, StepSettings
from stream_nb.kinds import DECLARABLE
from stream_nb.model import Model
from stream_nb.options import Options
from stream_nb.records.table import from_records
from stream_nb.replica import Replica


def warm_up(options: Options, settings: StepSettings) -> None:
    """Load or compile the kernels that a model with these options can need."""
    samples: dict[str | None, dict[str, Any]] = {
        None: {"n": 1.0, "m": 2, "t": "a b", "u": "c", "b": True, "c": ["x"], "v": [1, 2]},
        "gaussian": {"n": 1.0, "m": 2, "v": [1, 2]},
    }
    record = samples.get(options.preset, {"n": 1.0, "m": 2, "t": "a b", "v": [1, 2]})
    declared = dict.fromkeys((*DECLARABLE, "ignore"), ())
    scratch = Replica(Model(msgspec.structs.replace(options, time=None, **declared)))
    step = Step(scratch, StepSettings(reasons=min(settings.reasons, 1)))
    table = from_records([{**record, "label": row % 2} for row in range(6)])
    step.run(table, times=np.zeros(table.size))
    scratch.fold(scratch.take_delta(), own=False)
