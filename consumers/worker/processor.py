"""From a batch of messages to its answers and dead letters, learning on the way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consumers.json_input import JsonDecoder
from consumers.json_output import Source, encode_answers
from consumers.kafka.client import Batch, Headers
from consumers.step import Outcome, Step
from consumers.worker.registry import Registry
from consumers.worker.settings import WorkerSettings
from stream_nb.errors import InputError
from stream_nb.replica import Replica
from stream_nb.table import Table

_REFUSAL_WINDOW = 100
_LONGEST_REASON = 1000


class DeadLetter(NamedTuple):
    value: bytes | None
    key: bytes | None
    headers: Headers


@dataclass(slots=True)
class Result:
    outcome: Outcome
    answers: list[bytes]
    keys: list[bytes | None]
    dead_letters: list[DeadLetter]
    tombstones: int


class Decoded(NamedTuple):
    batch: Batch  # Without its tombstones, so that its rows are the table's.
    table: Table
    tombstones: int


class Processor:
    def __init__(
        self, settings: WorkerSettings, replica: Callable[[], Replica], registry: Registry | None
    ) -> None:
        self._settings = settings
        self._registry = registry
        self._decoder = JsonDecoder(settings.step.root, settings.step.reserved + settings.step.copy)
        self._replica = replica
        self._stepping: tuple[Replica, Step] | None = None
        self._seen = self._refused = 0

    @property
    def step(self) -> Step:
        # A worker that falls behind a trim gets a new replica.
        replica = self._replica()
        if self._stepping is None or self._stepping[0] is not replica:
            self._stepping = replica, Step(replica, self._settings.step)
        return self._stepping[1]

    def decode(self, polled: Batch) -> Decoded:
        batch = polled
        if not all(batch.values):
            batch = batch.select(row for row, value in enumerate(batch.values) if value is not None)
        values: list[bytes] = batch.values  # type: ignore[assignment]
        refused: dict[int, str] = {}
        if self._registry:
            values, refused = self._registry.as_json(batch)
        table = self._decoder.decode(values)
        for row in table.refused.keys() - refused.keys():
            if values[row].startswith(b"\0"):
                refused[row] = "not valid JSON; if it has a schema, give --schema-registry"
        table.refused |= refused
        return Decoded(batch, table, len(polled) - len(batch))

    def new_kinds(self, decoded: Decoded) -> dict[str, str]:
        return {} if self._settings.follow else self.step.new_kinds(decoded.table)

    def run(self, decoded: Decoded, model_version: int) -> Result:
        batch, settings, step = decoded.batch, self._settings, self.step
        times = np.array(batch.timestamps) / 1000 if step.model.options.ages_by_time else None
        outcome = step.run(decoded.table, not settings.follow, bool(settings.output), times)
        self._stop_if_nearly_all_is_refused(batch, outcome.refused)
        letters = [_dead_letter(batch, row, reason) for row, reason in outcome.refused.items()]
        if not settings.output:
            return Result(outcome, [], [], letters, decoded.tombstones)
        kept = batch.select(outcome.rows.tolist()) if outcome.refused else batch
        sources = map(Source, [settings.input] * len(kept), kept.partitions, kept.offsets)
        answers = encode_answers(outcome, settings.step.top, sources, model_version)
        return Result(outcome, answers, kept.keys, letters, decoded.tombstones)

    def _stop_if_nearly_all_is_refused(self, batch: Batch, refused: dict[int, str]) -> None:
        self._seen += len(batch)
        self._refused += len(refused)
        if self._seen < _REFUSAL_WINDOW:
            return
        if refused and self._refused > self._settings.max_refused * self._seen:
            row, reason = next(iter(refused.items()))
            raise InputError(
                f"{self._refused} of the last {self._seen} records were refused, such as "
                f"{batch.origin(row)}: {reason}; mend the options, or give --max-refused 1 to "
                f"send them all to {self._settings.dead_letters}"
            )
        self._seen = self._refused = 0


def _dead_letter(batch: Batch, row: int, reason: str) -> DeadLetter:
    notes = {
        "topic": batch.topics[row],
        "partition": batch.partitions[row],
        "offset": batch.offsets[row],
        "timestamp": batch.timestamps[row],
        "reason": reason[:_LONGEST_REASON],
    }
    added = [(f"stream-nb.{k}", str(v).encode(errors="backslashreplace")) for k, v in notes.items()]
    return DeadLetter(batch.values[row], batch.keys[row], [*batch.headers(row), *added])
