"""One transaction: answers and dead letters, then the delta, then the group's offsets."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat

from consumers.kafka.client import Assignment, Client, Offsets, Producer
from consumers.worker.ledger import Cut, Range
from consumers.worker.model_log.entries import Delta, pieces_of
from consumers.worker.result import Result
from consumers.worker.settings import WorkerSettings
from stream_nb.errors import StreamNBError

# An idle worker sees a stop, or a new delta, within this long.
_IDLE_POLL = 0.1


class Transaction:
    """The worker's producer, and the work that it has not committed yet."""

    def __init__(self, client: Client, settings: WorkerSettings) -> None:
        self._client, self._settings = client, settings
        # A static member's next process ends this one's transaction at once, by using its id.
        name = client.properties.given.get("group.instance.id") or secrets.token_hex(8)
        self._id = f"{settings.group}.{name}"
        self._producer: Producer | None = None
        self._committed: Offsets = {}
        self._reached: Offsets = {}
        self._opened_at: float | None = None
        self._committed_at = 0.0
        self._cuts: list[Cut] = []
        #: The largest input message that the dead-letter topic takes whole.
        self.dead_letter_limit = 0

    @property
    def producer(self) -> Producer:
        """The transactional producer, made on first use."""
        if self._producer is None:
            self._producer = self._client.producer(self._settings.written, self._id)
        return self._producer

    @property
    def is_open(self) -> bool:
        """Whether there is work that has not been committed."""
        return self._opened_at is not None

    def start_from(self, offsets: Offsets) -> None:
        """Set the offsets at which the next delta's ranges start."""
        self._committed, self._reached = dict(offsets), dict(offsets)

    def add(self, result: Result | None, positions: Offsets) -> None:
        """Take a batch's work. A position that moved past markers alone is work too."""
        moved = {p: offset for p, offset in positions.items() if offset > self._reached[p]}
        if not moved:
            return
        producer, settings = self.producer, self._settings
        if not self.is_open:
            self._opened_at = time.monotonic()
            producer.begin()
        self._reached |= moved
        if result is None:
            return
        if settings.output:
            producer.send_all(settings.output, result.answers, result.keys)
        for letter in result.dead_letters:
            producer.send(settings.dead_letters, *letter.message(self.dead_letter_limit))
        for partition, message in result.forwarded:
            producer.send(settings.join_topic, message, partition=partition)
        self._cuts += result.cuts

    def poll_timeout(self) -> float:
        """How long the next poll may wait for input."""
        if not self.is_open:
            return _IDLE_POLL
        # Every commit costs every worker a fold, so a trickle is not committed record by record.
        return max(0.0, self._committed_at + self._settings.commit_every / 4 - time.monotonic())

    def is_due(self, input_is_idle: bool) -> bool:
        """Whether the open transaction is old enough, or the input idle enough, to commit."""
        if self._opened_at is None:
            return False
        is_old = time.monotonic() - self._opened_at >= self._settings.commit_every
        return is_old or (input_is_idle and not self.poll_timeout())

    def commit(self, writer: str, learned: bytes, assignment: Assignment) -> None:
        """Flush the answers, write the delta, send the offsets and commit.

        Each step is acknowledged before the next, so no part of a transaction can hold a delta
        without its answers, or offsets without their delta.
        """
        ends = {p: end for p, end in self._reached.items() if end > self._committed[p]}
        ranges = [Range(p.topic, p.number, self._committed[p], end) for p, end in ends.items()]
        producer = self.producer
        producer.flush()
        delta, self._cuts = Delta(writer, ranges, learned, self._cuts), []
        self._write(self._settings.model_topic, zip(repeat(0), pieces_of(delta)))
        producer.send_offsets(ends, assignment)
        producer.commit()
        self._committed |= ends
        self._opened_at, self._committed_at = None, time.monotonic()

    def publish(self, pieces: Iterable[bytes]) -> None:
        """Write pieces to the model topic, in a transaction of their own."""
        self.publish_to(self._settings.model_topic, zip(repeat(0), pieces))

    def publish_to(self, topic: str, messages: Iterable[tuple[int, bytes]]) -> None:
        """Write to these partitions in a transaction of its own, between the others."""
        self.producer.begin()
        self._write(topic, messages)
        self.producer.commit()

    def _write(self, topic: str, messages: Iterable[tuple[int, bytes]]) -> None:
        for partition, message in messages:
            self.producer.send(topic, message, partition=partition)
        self.producer.flush()

    def abandon(self) -> None:
        """Drop the producer. Making the next one aborts whatever this one left open."""
        producer, self._producer, self._opened_at = self._producer, None, None
        self._cuts = []
        if producer is not None:
            producer.close()

    def close(self) -> None:
        """Abort the open transaction if that can be done, and close the producer.

        An open transaction would hold up every reader until it timed out, so try to abort.
        """
        if self.is_open and self._producer is not None:
            with suppress(StreamNBError):
                self._producer.abort()
        self.abandon()

    def reopen(self) -> None:
        """Make the producer if there is none, which aborts what the last one left open."""
        _ = self.producer
