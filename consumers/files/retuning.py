"""Weights for files that are sorted by class.

Weights are learned from records that the counts do not hold yet. In a sorted file the first class
has none left once it has a rival, so they are taken from a shuffled sample, with the pairs
and covariances that they were fitted for. No exact statistic changes.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from consumers.files.file_run import FileRun
from consumers.files.readers.chunks import Chunk, JsonChunk
from consumers.step import Step
from stream_nb.model import Model
from stream_nb.records.order import is_sorted

log = logging.getLogger(__name__)

# The weights have nearly settled by then. The sample is held in memory.
_SAMPLE_RECORDS, _SAMPLE_BYTES = 30_000, 32 << 20
_ROWS_AT_A_TIME = 1000  # Decoded, the whole sample would take many times its size.

Part = Callable[[Iterator[Chunk]], Iterator[Chunk]]


def retune_if_sorted(run: FileRun, paths: Sequence[str], learned: Part = iter) -> None:
    """Fit the weights again on a shuffled sample, if its records came sorted by class.

    The model must hold these files and nothing else: of each, the part that was `learned`.
    """
    model = run.model
    if not _is_sorted(model, run.class_changes) or not all(map(os.path.isfile, paths)):
        return
    log.info("the records are sorted by class, so a shuffled sample is read for the weights")
    messages = _sample(run, paths, learned)
    shuffled = model.blank()
    step = Step(shuffled, run.settings)
    for start in range(0, len(messages), _ROWS_AT_A_TIME):
        lines = messages[start : start + _ROWS_AT_A_TIME]
        step.run(run.table(JsonChunk(lines, np.arange(len(lines)))), answer=False)
    model.adopt_tuning(shuffled)


def _is_sorted(model: Model, changes: int) -> bool:
    options = model.options
    return (
        options.calibrate and options.half_life is None and is_sorted(changes, model.class_count_)
    )


def _sample(run: FileRun, paths: Sequence[str], learned: Part) -> list[bytes]:
    random, share = np.random.default_rng([0, 2]), _SAMPLE_RECORDS / run.model.records
    draws: list[tuple[float, bytes]] = []
    size = 0
    for path in paths:
        with run.reopen(path) as chunks:
            for chunk in learned(chunks):
                lots = random.random(len(chunk))
                rows = np.flatnonzero(lots < share)
                messages = chunk.take(rows).messages()
                draws += zip(lots[rows].tolist(), messages, strict=True)
                size += sum(map(len, messages))
                while size > _SAMPLE_BYTES:
                    share = min(share, 1) / 2
                    draws = [draw for draw in draws if draw[0] < share]
                    size = sum(len(message) for _, message in draws)
    return [message for _, message in sorted(draws)]
