"""What a worker has done and how it is: the source of its status line, metrics and health."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from consumers.step import Outcome
from consumers.watches.drift import DriftWatch
from consumers.watches.fields import FieldWatch
from consumers.worker.result import Result
from stream_nb.records.labels import Label, label_key, label_text

log = logging.getLogger(__name__)

OUTCOMES = ("answered", "learned", "dead_letter", "tombstone")
LABEL_OUTCOMES = (
    "joined",
    "repeated",
    "corrected",
    "unmatched",
    "expired",
    "evicted",
    "replaced",
    "defaulted",
)
# Over this many answers, an accuracy has a standard error of at most half a point.
_WINDOW = 10_000
# Often enough to watch, and seldom enough to keep in a log.
_REPORT_EVERY = 10.0
# Kafka's default `max.poll.interval.ms`, after which the group too gives a member up.
_STUCK_AFTER = 300.0

#: How often each (true class, predicted class) pair occurred. None is no label or no prediction.
Confusion = Counter[tuple[str | None, str | None]]


@dataclass(frozen=True, slots=True)
class Quality:
    """Accuracy, precision, recall and each class's share of the recent predictions.

    They cover about the last 10,000 answers, or labelled answers. A share of nothing is left out.
    """

    accuracy: float | None
    precision: dict[str, float]
    recall: dict[str, float]
    predicted_share: dict[str, float]


def _confusion(outcome: Outcome) -> Confusion:
    names = [None, *map(label_text, outcome.classes)]
    pairs = (outcome.labels + 1) * len(names) + outcome.predicted.clip(-1) + 1
    codes, counts = np.unique(pairs, return_counts=True)
    found = zip(codes.tolist(), counts.tolist(), strict=True)
    return Counter({(names[c // len(names)], names[c % len(names)]): n for c, n in found})


class _Recent(deque[Confusion]):
    """The last commits' pairs: enough of them to make up the window."""

    total = 0

    def add(self, confusion: Confusion) -> None:
        if confusion:
            self.append(confusion)
            self.total += confusion.total()
            while self.total - self[0].total() >= _WINDOW:
                self.total -= self.popleft().total()

    def pairs(self) -> list[tuple[tuple[str | None, str | None], int]]:
        return [item for confusion in list(self) for item in confusion.items()]


@dataclass
class Status:
    """A worker's counters and gauges.

    Records are counted when they are committed. Other threads may read any of it.
    """

    fields: FieldWatch
    drift: DriftWatch | None = None
    records: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    #: What became of late labels and of the events that waited for them: see `LABEL_OUTCOMES`.
    labels: Counter[str] = field(default_factory=Counter)
    handled: int = 0
    waiting_events: int = 0
    waiting_bytes: int = 0
    #: By the input's partition number, and by the name of any other partition that is read.
    lag: dict[int | str, int] = field(default_factory=dict)
    recoveries: int = 0
    model_bytes: int = 0
    model_records: int = 0
    model_version: int = 0
    checkpoint_at: float = 0.0
    is_ready: bool = False
    #: Told the seconds that each "batch" and "commit" took.
    on_timing: Callable[[str, float], None] = lambda stage, seconds: None

    _alive_at: float = field(default_factory=time.monotonic)
    _pending: Counter[str] = field(default_factory=Counter)
    _pending_answers: Confusion = field(default_factory=Counter)
    _pending_scored: Confusion = field(default_factory=Counter)
    _pending_errors: list[np.ndarray] = field(default_factory=list)
    _answers: _Recent = field(default_factory=_Recent)
    _scored: _Recent = field(default_factory=_Recent)
    # The rate leaves out the idle time before and after the work.
    _busy_from: float | None = None
    _busy_until: float = 0.0
    _last_refusal: str = ""
    _reported: tuple[float, int, int] = field(default_factory=lambda: (time.monotonic(), 0, 0))

    def mark_alive(self) -> None:
        """Note that the worker's loop is running, for `is_alive`."""
        self._alive_at = time.monotonic()

    @property
    def is_alive(self) -> bool:
        """Whether the loop has run lately. It runs in an outage, which no restart would mend."""
        return time.monotonic() - self._alive_at < _STUCK_AFTER

    def note(self, result: Result) -> None:
        """Hold a batch's counts until its transaction ends."""
        self._busy_from = self._busy_from or self._alive_at
        self._pending.update(
            result.counts, answered=len(result.answers), dead_letter=len(result.dead_letters)
        )
        if result.dead_letters:
            *_, origin, reason = result.dead_letters[-1]
            self._last_refusal = f"{origin.topic}[{origin.partition}]@{origin.offset}: {reason}"
        if outcome := result.outcome:
            self.fields.observe(outcome.table)
            if result.answers:
                confusion = _confusion(outcome)
                self._pending_answers.update(confusion)
                self._pending_scored.update({k: n for k, n in confusion.items() if None not in k})
                is_scored = (outcome.labels >= 0) & (outcome.predicted >= 0)
                self._pending_errors.append((outcome.labels != outcome.predicted)[is_scored])
        if result.scored:
            self._note_late(result.scored, result.classes)

    def _note_late(self, scored: list[tuple[Label, Label]], classes: list[Label]) -> None:
        names = {label_key(label): label_text(label) for label in classes}
        counts = Counter(scored)
        named = {
            pair: (names.get(label_key(pair[0])), names.get(label_key(pair[1]))) for pair in counts
        }
        for pair, count in counts.items():
            self._pending_scored[named[pair]] += count
        self._pending_errors.append(np.array([named[p][0] != named[p][1] for p in scored]))

    def commit(self) -> None:
        """Count what the transaction held."""
        self.handled += self._pending["handled"]
        self._busy_until = time.monotonic()
        for name in OUTCOMES:
            self.records[name] += self._pending[name]
        for name in self.labels:
            self.labels[name] += self._pending[name]
        self._answers.add(self._pending_answers)
        self._scored.add(self._pending_scored)
        if self.drift and self._pending_errors:
            self.drift.observe(np.concatenate(self._pending_errors))
        self.abandon()

    def abandon(self) -> None:
        """Drop the counts of the open transaction."""
        self._pending, self._pending_errors = Counter(), []
        self._pending_answers, self._pending_scored = Counter(), Counter()

    def quality(self) -> Quality:
        """The quality of the recent committed answers."""
        right, true, scored, predicted = (Counter[str]() for _ in range(4))
        for (_, prediction), count in self._answers.pairs():
            if prediction is not None:
                predicted[prediction] += count
        for (label, prediction), count in self._scored.pairs():
            if label is not None and prediction is not None:
                true[label] += count
                scored[prediction] += count
                right[label] += count * (label == prediction)
        answers = predicted.total()
        return Quality(
            right.total() / true.total() if true else None,
            {name: right[name] / count for name, count in scored.items()},
            {name: right[name] / count for name, count in true.items()},
            {name: count / answers for name, count in predicted.items()},
        )

    def report(self, is_last: bool = False) -> None:
        """Log a status line, unless it is too soon or there is nothing new to say."""
        now, (then, before, labels_before) = time.monotonic(), self._reported
        if now - then < _REPORT_EVERY and not is_last:
            return
        self._reported = now, self.handled, self.labels.total()
        lag = sum(self.lag.values())
        is_idle = (self.handled, self.labels.total(), lag) == (before, labels_before, 0)
        if is_idle and not is_last:
            return
        busy, self._busy_from = self._busy_until - (self._busy_from or then), None
        rate = (self.handled - before) / busy if busy > 0 else 0.0
        accuracy = self.quality().accuracy
        parts = [f"{self.handled:,} record{'s' * (self.handled != 1)}"]
        parts += [f"{rate:,.0f}/s"] if rate or not is_last else []
        parts += [f"lag {lag:,}"]
        parts += [] if accuracy is None else [f"accuracy {accuracy:.1%}"]
        parts += [f"{dead:,} dead letters"] if (dead := self.records["dead_letter"]) else []
        facts = {**self.records, "rate": round(rate), "lag": lag, "accuracy": accuracy}
        if self.labels:
            parts += [f"{self.waiting_events:,} events held"]
            parts += [f"{count:,} {name}" for name, count in self.labels.items() if count]
            facts |= {**self.labels, "waiting_events": self.waiting_events}
        if self._last_refusal:
            log.info("the latest dead letter is %s", self._last_refusal)
            self._last_refusal = ""
        log.info("%s", ", ".join(parts), extra={"facts": facts})
