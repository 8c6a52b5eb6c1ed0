"""From a batch of messages to its answers and dead letters, learning on the way."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from consumers.codecs.json_input import JsonDecoder
from consumers.codecs.json_output import Source, encode_answers
from consumers.codecs.registry import Registry
from consumers.kafka.client import Polled
from consumers.step import Step
from consumers.worker.dead_letters import RefusalWatch
from consumers.worker.model_log.model_topic import ModelTopics
from consumers.worker.result import Result
from consumers.worker.settings import WorkerSettings
from stream_nb.records.table import Table

#: Makes the group agree on the kinds of new fields. It may commit the open transaction.
Declare = Callable[[dict[str, str]], None]


class Messages(NamedTuple):
    """A batch whose values are ready to decode, with the reason for each row that is not."""

    batch: Polled  # Without its tombstones.
    values: list[bytes]  # As JSON.
    unreadable: dict[int, str]
    counts: Counter[str]


class Processor:
    """The stage that decodes a batch, runs the model on it and encodes the answers.

    `room` is how many bytes of a message's key and fields fit in its answer.
    """

    def __init__(
        self, settings: WorkerSettings, topics: ModelTopics, registry: Registry | None, room: int
    ) -> None:
        self.decoder = JsonDecoder(settings.step.root, settings.step.reserved + settings.step.copy)
        self._settings, self._topics, self._registry, self._room = settings, topics, registry, room
        self._refusals = RefusalWatch(settings)
        self._step = topics.replica, Step(topics.replica, settings.step)

    @property
    def step(self) -> Step:
        """The step that runs the current replica."""
        # A worker that falls behind a trim gets a new replica.
        if self._step[0] is not (replica := self._topics.replica):
            self._step = replica, Step(replica, self._settings.step)
        return self._step[1]

    def process(self, polled: Polled, declare: Declare) -> Result:
        """Answer a batch, and learn it unless this worker follows another group."""
        messages = self.read(polled)
        table, learns = self.table_of(messages), not self._settings.follow
        if learns:
            self.agree_on_kinds(table, declare)
        return self.answer(messages, table, learns)

    def read(self, polled: Polled) -> Messages:
        """Drop the tombstones, and turn values that have a schema into JSON."""
        batch = polled
        if not all(batch.values):
            batch = batch.select(row for row, value in enumerate(batch.values) if value is not None)
        counts = Counter(handled=len(polled), tombstone=len(polled) - len(batch))
        if self._registry:
            return Messages(batch, *self._registry.as_json(batch), counts)
        return Messages(batch, batch.values, {}, counts)  # type: ignore[arg-type]

    def table_of(self, messages: Messages) -> Table:
        """The messages as columns, with the rows that cannot be used marked as refused."""
        table = self.decoder.decode(messages.values)
        for row in table.refused:
            if messages.values[row].startswith(b"\0"):
                table.refused[row] = "not valid JSON; if it has a schema, give --schema-registry"
        table.refused |= messages.unreadable
        if self._settings.output:
            self._refuse_unanswerable(messages, table)
        return table

    def _refuse_unanswerable(self, messages: Messages, table: Table) -> None:
        """An answer too large for the output topic would stop the group for ever."""
        step, keys = self._settings.step, messages.batch.keys
        repeated = [*step.copy, *filter(None, [step.id])]
        largest = max(map(len, filter(None, keys)), default=0)
        if repeated:
            # Written again, a number such as 1e9 can be several times as long.
            largest += 8 * len(repeated) * max(map(len, messages.values), default=0)
        if largest <= self._room:
            return
        for row, (key, *values) in enumerate(zip(keys, *map(table.raw, repeated), strict=True)):
            if row not in table.refused:
                size = len(key or b"") + len(msgspec.json.encode(values))
                if size > self._room:
                    table.refused[row] = (
                        f"its key, id and copied fields take {size:,} bytes, too many for "
                        f"{self._settings.output}; raise that topic's max.message.bytes"
                    )

    def agree_on_kinds(
        self, table: Table, declare: Declare, labels: list[Any] | None = None
    ) -> None:
        """Declare the table's new fields to the group, until each has a kind."""
        while kinds := self.step.new_kinds(table, labels=labels):
            declare(kinds)

    def answer(self, messages: Messages, table: Table, learns: bool) -> Result:
        """Run the model on the table, and encode its answers and dead letters."""
        batch, settings, step = messages.batch, self._settings, self.step
        times = np.array(batch.timestamps) / 1000 if step.model.options.ages_by_time else None
        outcome = step.run(table, learns, bool(settings.output), times)
        letters = self._refusals.letters(batch, outcome.refused)
        result = Result(outcome, dead_letters=letters, counts=messages.counts)
        result.counts["learned"] = int(np.count_nonzero(outcome.labels >= 0))
        if settings.output:
            kept = batch.select(outcome.rows.tolist()) if outcome.refused else batch
            sources = map(
                Source, [settings.input] * len(kept), kept.partitions, kept.offsets, strict=True
            )
            version = self._topics.answering.fold.ledger.position
            result.answers = encode_answers(outcome, settings.step.top, sources, version)
            result.keys = kept.keys
        return result
