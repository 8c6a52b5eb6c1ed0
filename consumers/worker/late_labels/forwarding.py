"""The first half of the join: answer events, check labels, and send both on by id."""

from collections.abc import Iterator
from itertools import repeat

from consumers.codecs.json_input import decoded
from consumers.kafka.client import Polled
from consumers.worker.dead_letters import RefusalWatch
from consumers.worker.late_labels.records import Event, Events, Labels, LateLabel, id_of, packed
from consumers.worker.processor import Declare, Messages, Processor
from consumers.worker.result import Result
from consumers.worker.settings import WorkerSettings
from stream_nb.records.labels import Label
from stream_nb.records.paths import dig
from stream_nb.wording import shown


class Forwarder:
    """The stage that repartitions events and labels by id, onto the join topic."""

    def __init__(self, settings: WorkerSettings, processor: Processor, partitions: int) -> None:
        self._settings, self._processor, self._partitions = settings, processor, partitions
        self._id = str(settings.step.id)
        self._refusals = RefusalWatch(settings)

    def events(self, polled: Polled, declare: Declare) -> Result:
        """Answer a batch of events, and forward them.

        Nothing is learned here, not even an event's own label: one worker must both learn an event
        and unlearn it.
        """
        processor = self._processor
        messages = processor.read(polled)
        table = processor.table_of(messages)
        ids, labels = table.raw(self._id), table.raw(self._settings.step.label)
        checked: list[tuple[str, Label | None]] = []
        for row, (id_, label) in enumerate(zip(ids, labels, strict=True)):
            try:
                checked.append(
                    (id_of(id_), self._settings.step.checked(label, processor.step.model))
                )
            except ValueError as error:
                checked.append(("", None))
                table.refused.setdefault(row, str(error))
        # With the kinds fixed now, an event that cannot be learned is refused before it waits.
        model = processor.step.model
        any_label = [*self._settings.step.classes, *model.labels, "any"][0]
        processor.agree_on_kinds(table, declare, [any_label] * table.size)
        result = processor.answer(messages, table, learns=False)
        result.forwarded += packed(
            Events, self._events(messages, checked, result), self._partitions
        )
        return result

    def _events(
        self, messages: Messages, checked: list[tuple[str, Label | None]], result: Result
    ) -> Iterator[Event]:
        outcome, keeps_time = result.outcome, self._processor.step.model.options.ages_by_time
        assert outcome is not None
        columns = outcome.predicted.tolist() if result.answers else repeat(-1)
        for row, column in zip(outcome.rows.tolist(), columns, strict=False):
            id_, label = checked[row]
            prediction = outcome.classes[column] if column >= 0 else None
            time = messages.batch.timestamps[row] / 1000 if keeps_time else None
            yield Event(id_, messages.values[row], prediction, label, time)

    def labels(self, polled: Polled, result: Result) -> None:
        """Check a batch of labels, and add their join records and dead letters to `result`."""
        batch, values, refused, counts = self._processor.read(polled)
        accepted = []
        origins = zip(batch.topics, batch.partitions, batch.offsets, batch.timestamps, strict=True)
        for row, (value, origin) in enumerate(zip(values, origins, strict=True)):
            if row not in refused:
                try:
                    id_, label = self._parsed(value)
                except ValueError as error:
                    refused[row] = str(error)
                else:
                    sent, key = batch.values[row] or b"", batch.keys[row]
                    accepted.append(LateLabel(id_, sent, label, key, *origin))
        result.dead_letters += self._refusals.letters(batch, refused)
        result.forwarded += packed(Labels, accepted, self._partitions)
        result.counts["tombstone"] += counts["tombstone"]

    def _parsed(self, value: bytes) -> tuple[str, Label]:
        """A label may or may not share the events' envelope and their names for the two fields."""
        step = self._settings.step
        record = decoded(value)
        if step.root is not None and isinstance(inner := dig(record, step.root), dict):
            record = inner
        id_, label = dig(record, self._id), dig(record, step.label)
        label = step.checked(
            dig(record, "label") if label is None else label, self._processor.step.model
        )
        if label is None:
            raise ValueError(f"expected a JSON object with the field {shown(step.label)}")
        return id_of(dig(record, "id") if id_ is None else id_), label
