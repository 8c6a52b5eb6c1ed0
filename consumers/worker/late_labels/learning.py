"""Teaching the model what a window has found out."""

from collections.abc import Sequence

import numpy as np

from consumers.worker.dead_letters import DeadLetter, Origin
from consumers.worker.late_labels.records import LateLabel
from consumers.worker.late_labels.window import Changes, HeldEvent
from consumers.worker.model_log.model_topic import ModelTopics
from consumers.worker.processor import Processor
from consumers.worker.result import Result
from consumers.worker.settings import WorkerSettings
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Floats
from stream_nb.records.labels import Label
from stream_nb.records.table import Table

# One watermark can end a million waits, whose table would not fit in memory beside them.
_ROWS_AT_A_TIME = 4096

Examples = Sequence[tuple[HeldEvent, Label]]
Corrections = Sequence[tuple[HeldEvent, Label, LateLabel]]


class Learner:
    """The stage that learns joined events, and unlearns corrected labels."""

    def __init__(self, settings: WorkerSettings, processor: Processor, topics: ModelTopics) -> None:
        self._settings, self._processor, self._topics = settings, processor, topics
        self.takes_corrections = (
            settings.default_label is not None or topics.replica.live.options.half_life is None
        )

    def apply(self, changes: Changes, partition: int, result: Result) -> None:
        """Make one partition's changes to the model, and count them in `result`."""
        default = self._settings.default_label
        examples, corrections = changes.labelled, changes.corrected
        result.counts.update(changes.counts, joined=len(examples))
        if default is not None:
            # Learned as they came, the labelled classes would always be a whole wait ahead of the
            # default, which skews the prior and the calibration. So every event waits to the end.
            examples = [(e, default if e.label is None else e.label) for e in changes.ended]
            defaulted = sum(event.label is None for event in changes.ended)
            result.counts.update(defaulted=defaulted, corrected=len(corrections))
            corrections = []
        result.counts["learned"] += self._learn(examples, partition, result)
        result.scored += [(y, e.prediction) for e, y in examples if e.prediction is not None]
        result.classes = self._topics.replica.live.labels
        if corrections and self.takes_corrections:
            # Learning comes first, so that a chain of corrections never overdraws a class.
            self._learn([(e, late.label) for e, _, late in corrections], partition, result)
            self._unlearn(corrections, result)
        elif corrections:
            reason = "a correction cannot be made under a half-life; the first label stands"
            result.dead_letters += [_refusal(late, reason) for *_, late in corrections]

    def _learn(self, examples: Examples, partition: int, result: Result) -> int:
        learned = 0
        for start in range(0, len(examples), _ROWS_AT_A_TIME):
            events, labels = map(list, zip(*examples[start : start + _ROWS_AT_A_TIME], strict=True))
            table, step = self._table(events), self._processor.step
            if step.new_kinds(table, labels=labels):
                self._topics.own.catch_up()  # Whoever forwarded them has declared them.
            refused = step.run(table, True, False, _times(events), labels).refused
            learned += len(events) - len(refused)
            for row, reason in refused.items():
                event = events[row]
                origin = Origin(self._settings.join_topic, partition, event.offset, event.timestamp)
                reason = f"answered, but cannot be learned: {reason}"
                result.dead_letters.append(DeadLetter(event.value, None, (), origin, reason))
        return learned

    def _unlearn(self, corrections: Corrections, result: Result) -> None:
        replica = self._topics.replica
        # A label that would have been one class too many was never learned.
        known = [each for each in corrections if replica.live.has_class(each[1])]
        table, labels = self._table([event for event, *_ in known]), [old for _, old, _ in known]
        try:
            # Not through the step: the old label may no longer be one of --classes.
            replica.unlearn(table, labels, self._settings.step.reserved)
            result.counts["corrected"] += len(corrections)
        except InputError as error:
            if len(corrections) == 1:
                reason = f"learned, but the old label stays learned too: {error}"
                result.dead_letters.append(_refusal(corrections[0][2], reason))
            else:
                self._unlearn(corrections[: len(corrections) // 2], result)
                self._unlearn(corrections[len(corrections) // 2 :], result)

    def _table(self, events: list[HeldEvent]) -> Table:
        return self._processor.decoder.decode([event.value for event in events])


def _times(events: list[HeldEvent]) -> Floats | None:
    return None if events[0].time is None else np.array([event.time for event in events])


def _refusal(late: LateLabel, reason: str) -> DeadLetter:
    return DeadLetter(late.value, late.key, (), late.origin, reason)
