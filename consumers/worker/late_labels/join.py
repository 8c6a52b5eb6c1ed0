"""The second half of the join: this worker's windows, and the topic that they come from."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from consumers.kafka.client import (
    EARLIEST,
    LATEST,
    Admin,
    Client,
    Offsets,
    Partition,
    Polled,
)
from consumers.kafka.reading import batches_until
from consumers.kafka.topics import require, trim_if_allowed
from consumers.worker.late_labels.learning import Learner
from consumers.worker.late_labels.records import Events, Labels, Watermark, encoded, unpacked
from consumers.worker.late_labels.window import Changes, Window
from consumers.worker.ledger import NEW_GROUP, HistoryError, Ledger
from consumers.worker.result import Result
from consumers.worker.settings import WorkerSettings
from consumers.worker.transaction import Transaction

log = logging.getLogger(__name__)

# A wait then lasts at most 2% too long, and the ledger holds about 50 cuts for each partition.
_WATERMARKS_IN_A_WAIT = 50
# Each watermark costs a transaction, so a short wait gets at most four a second.
_LEAST_WATERMARK_PAUSE = 0.25


class _EndOffsets(NamedTuple):
    """Where the input and the labels ended at some time."""

    time: float
    ends: Offsets


class Join:
    """A windowed join of events and labels, over this worker's partitions of the join topic.

    Time passes only by watermarks, and one is written only once the group has forwarded all that
    was sent before its time. So no outage or backlog can end a wait whose label has been sent.
    """

    def __init__(
        self,
        client: Client,
        admin: Admin,
        settings: WorkerSettings,
        transaction: Transaction,
        learner: Learner,
        partitions: int,
    ) -> None:
        self._client, self._admin, self._settings = client, admin, settings
        self._transaction, self._learner = transaction, learner
        self._partitions = [Partition(settings.join_topic, n) for n in range(partitions)]
        self._windows: dict[int, Window] = {}
        self._trimmed: dict[int, int] = {}
        self._has_warned = False
        self._pending: _EndOffsets | None = None
        self._watermark_at = 0.0
        self._start = self._end_offsets()
        self._ends: Offsets | None = None

    @property
    def waiting_events(self) -> int:
        """How many events this worker holds."""
        return sum(len(window.events) for window in self._windows.values())

    @property
    def waiting_bytes(self) -> int:
        """What the held events and labels are charged against --label-memory."""
        return sum(window.nbytes for window in self._windows.values())

    def process(self, batch: Polled, result: Result) -> None:
        """Add a batch of join records to the windows, and learn what that decides."""
        settings, changes = self._settings, {number: Changes() for number in batch.partitions}
        bound = settings.label_memory / len(self._partitions)
        for row, number in enumerate(batch.partitions):
            window = self._windows[number]
            watermark = self._add(batch, row, changes[number])
            if watermark or window.nbytes > bound:
                deadline = watermark.time - settings.wait * 1000 if watermark else -math.inf
                if cut := window.cut(batch.offsets[row], deadline, bound, changes[number]):
                    result.cuts.append(cut)
        for number, found in changes.items():
            self._learner.apply(found, number, result)
        if result.counts["evicted"] and not self._has_warned:
            self._has_warned = True
            log.warning("waiting events have filled --label-memory, so the oldest wait less")

    def _add(self, batch: Polled, row: int, changes: Changes) -> Watermark | None:
        window = self._windows[batch.partitions[row]]
        message = unpacked(batch.values[row], batch.origin(row))
        offset, timestamp = batch.offsets[row], batch.timestamps[row]
        if isinstance(message, Events):
            window.add_events(message.records(), offset, timestamp, changes)
        elif isinstance(message, Labels):
            window.add_labels(message.records(), offset, timestamp, changes)
        return message if isinstance(message, Watermark) else None

    def restore(self, starts: Offsets, ledger: Ledger, on_progress: Callable[[], None]) -> None:
        """Rebuild the windows as they stood at `starts`, without learning."""
        ends = {p: end for p, end in starts.items() if p.topic == self._settings.join_topic}
        self._windows = {p.number: Window(p.number, self._learner.takes_corrections) for p in ends}
        firsts = {p: ledger.replay_from(p.number) for p in ends}
        firsts = {p: first for p, first in firsts.items() if first < ends[p]}
        if not firsts:
            return
        for partition, earliest in self._admin.offsets(list(firsts), EARLIEST).items():
            if earliest > firsts[partition]:
                raise HistoryError(
                    f"{partition} starts at offset {earliest}, but events are waiting from "
                    f"{firsts[partition]} on; something else has deleted its records; {NEW_GROUP}"
                )
        cuts = {(cut.partition, cut.at): cut for cut in ledger.cuts}
        with closing(self._client.consumer(self._settings.group)) as consumer:
            for partition, first in firsts.items():
                consumer.seek({partition: first})
                for batch in batches_until(
                    consumer, partition, first, ends[partition], on_progress
                ):
                    for row, offset in enumerate(batch.offsets):
                        if offset < ends[partition]:
                            self._add(batch, row, Changes())
                            if cut := cuts.get((partition.number, offset)):
                                self._windows[partition.number].repeat(cut)

    def maintain(self, ledger: Ledger) -> None:
        """Write the watermarks that are due, and trim what no replay needs.

        Call it between transactions.
        """
        settings, now = self._settings, time.time()
        pause = max(settings.wait / _WATERMARKS_IN_A_WAIT, _LEAST_WATERMARK_PAUSE)
        if self._pending is None and now - self._watermark_at >= pause:
            deadline = (now - settings.wait) * 1000
            if any(window.has_any_before(deadline) for window in self._windows.values()):
                self._pending = self._end_offsets()
        if self._pending and ledger.covers(self._pending.ends):
            self._write_watermark(list(self._windows), self._pending)
            self._pending, self._watermark_at = None, now
        if settings.exit_at_end and self._ends is None and ledger.covers(self._start.ends):
            self._write_watermark([partition.number for partition in self._partitions], self._start)
            self._ends = self._admin.offsets(self._partitions, LATEST)
        for number in self._windows:
            if (first := ledger.replay_from(number)) > self._trimmed.get(number, 0):
                self._trimmed[number] = first
                trim_if_allowed(self._admin, Partition(settings.join_topic, number), first)

    def has_reached_the_end(self, ledger: Ledger) -> bool:
        """Whether all that was sent before the worker started has been joined."""
        return self._ends is not None and ledger.covers(self._ends)

    def _end_offsets(self) -> _EndOffsets:
        seen = _EndOffsets(time.time(), {})
        for topic in self._settings.sources:
            partitions = require(self._admin, topic, "create it again").partitions
            seen.ends.update(self._admin.offsets(partitions, LATEST))
        return seen

    def _write_watermark(self, numbers: list[int], seen: _EndOffsets) -> None:
        watermark = encoded(Watermark(int(seen.time * 1000)))
        if numbers:
            self._transaction.publish_to(
                self._settings.join_topic, [(n, watermark) for n in numbers]
            )
