"""What a worker has done and how it is: the source of its status line, metrics and health."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from consumers.drift import DriftWatch
from consumers.field_watch import FieldWatch
from consumers.json_output import class_name
from consumers.step import Outcome
from consumers.worker.processor import Result

log = logging.getLogger(__name__)

OUTCOMES = ("answered", "learned", "dead_letter", "tombstone")
_WINDOW = 10_000
_REPORT_EVERY = 10.0
_STUCK_AFTER = 300.0

#: How often each (true class, predicted class) pair occurred. None is no label or no prediction.
Confusion = Counter[tuple[str | None, str | None]]


@dataclass(frozen=True, slots=True)
class Quality:
    """Over about the last 10,000 answers. A share of nothing is left out."""

    accuracy: float | None
    precision: dict[str, float]
    recall: dict[str, float]
    predicted_share: dict[str, float]


def _confusion(outcome: Outcome) -> Confusion:
    names = [None, *map(class_name, outcome.classes)]
    pairs = (outcome.labels + 1) * len(names) + outcome.predicted.clip(-1) + 1
    codes, counts = np.unique(pairs, return_counts=True)
    found = zip(codes.tolist(), counts.tolist(), strict=True)
    return Counter({(names[c // len(names)], names[c % len(names)]): n for c, n in found})


@dataclass
class Status:
    """Records are counted when they are committed. Other threads may read any of it."""

    fields: FieldWatch
    drift: DriftWatch | None = None
    records: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    lag: dict[int, int] = field(default_factory=dict)
    recoveries: int = 0
    model_bytes: int = 0
    model_records: int = 0
    model_version: int = 0
    checkpoint_at: float = 0.0
    is_ready: bool = False
    #: Told the seconds that each "batch" and "commit" took.
    on_timing: Callable[[str, float], None] = lambda stage, seconds: None

    _pulse_at: float = field(default_factory=time.monotonic)
    _pending: Counter[str] = field(default_factory=Counter)
    _pending_confusion: Confusion = field(default_factory=Counter)
    _pending_errors: list[np.ndarray] = field(default_factory=list)
    _recent: deque[Confusion] = field(default_factory=deque)
    _recent_total: int = 0
    _handled: int = 0
    _reported: tuple[float, int] = field(default_factory=lambda: (time.monotonic(), 0))

    def pulse(self) -> None:
        self._pulse_at = time.monotonic()

    @property
    def is_alive(self) -> bool:
        """True through an outage too: a restart would not mend one."""
        return time.monotonic() - self._pulse_at < _STUCK_AFTER

    def note(self, result: Result) -> None:
        outcome = result.outcome
        self.fields.observe(outcome.table)
        is_labelled = outcome.labels >= 0
        self._pending.update(
            answered=len(result.answers),
            learned=int(np.count_nonzero(is_labelled)),
            dead_letter=len(result.dead_letters),
            tombstone=result.tombstones,
            handled=outcome.table.size + result.tombstones,
        )
        if result.answers:
            self._pending_confusion.update(_confusion(outcome))
            is_scored = is_labelled & (outcome.predicted >= 0)
            self._pending_errors.append((outcome.labels != outcome.predicted)[is_scored])

    def commit(self) -> None:
        self._handled += self._pending["handled"]
        for name in OUTCOMES:
            self.records[name] += self._pending[name]
        if self._pending_confusion:
            self._recent.append(self._pending_confusion)
            self._recent_total += self._pending_confusion.total()
            while self._recent_total - self._recent[0].total() >= _WINDOW:
                self._recent_total -= self._recent.popleft().total()
            if self.drift:
                self.drift.observe(np.concatenate(self._pending_errors))
        self.abandon()

    def abandon(self) -> None:
        self._pending, self._pending_confusion, self._pending_errors = Counter(), Counter(), []

    def quality(self) -> Quality:
        right, true, scored, predicted = (Counter[str]() for _ in range(4))
        for confusion in self._recent.copy():
            for (label, prediction), count in confusion.items():
                if prediction is not None:
                    predicted[prediction] += count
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
        now, (then, before) = time.monotonic(), self._reported
        if now - then < _REPORT_EVERY and not is_last:
            return
        self._reported = now, self._handled
        lag = sum(self.lag.values())
        if self._handled == before and not lag and not is_last:
            return
        rate, accuracy = (self._handled - before) / (now - then), self.quality().accuracy
        parts = [f"{self._handled:,} records", f"{rate:,.0f}/s", f"lag {lag:,}"]
        parts += [] if accuracy is None else [f"accuracy {accuracy:.1%}"]
        parts += [f"{dead:,} dead letters"] if (dead := self.records["dead_letter"]) else []
        facts = {**self.records, "rate": round(rate), "lag": lag, "accuracy": accuracy}
        log.info("%s", ", ".join(parts), extra={"facts": facts})
