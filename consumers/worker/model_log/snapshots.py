"""Keeping the model topic in proportion to the model: write a snapshot, read it back, trim."""

import time
from collections.abc import Callable, Iterator
from itertools import islice

from consumers.kafka.client import Admin
from consumers.kafka.topics import trim_if_allowed
from consumers.worker.model_log.entries import Entry, pieces_of
from consumers.worker.model_log.model_topic import ModelTopic
from consumers.worker.settings import WorkerSettings

_PIECES_AT_A_TIME = 8  # Short transactions: an open one holds up every reader.


def piece_batches(entry: Entry) -> Iterator[list[bytes]]:
    """An entry's pieces, in batches that each make one transaction."""
    pieces = pieces_of(entry)
    return iter(lambda: list(islice(pieces, _PIECES_AT_A_TIME)), [])


class Snapshots:
    """The writer of a model topic's snapshots, which also trims what they replace.

    One worker of the group does this, a little after each commit, so that answers flow on.
    """

    def __init__(
        self,
        topic: ModelTopic,
        publish: Callable[[list[bytes]], None],
        admin: Admin,
        settings: WorkerSettings,
    ) -> None:
        self._topic, self._publish = topic, publish
        self._admin, self._settings = admin, settings
        self._unwritten: Iterator[list[bytes]] | None = None
        self._trimmed = 0
        self._planned_trim: tuple[int, float] | None = None

    def advance(self) -> None:
        """Take one step: begin or go on with a snapshot, and make a trim that is due."""
        fold = self._topic.fold
        # Snapshots then add at most half to what is written, and start-up reads a few models.
        worthwhile = max(self._settings.snapshot_after, 2 * fold.ledger.snapshot_size)
        backlog = fold.ledger.replay_cost - fold.ledger.replaced_cost
        if self._unwritten is None and backlog >= worthwhile:
            self._unwritten = piece_batches(fold.snapshot())
        if self._unwritten is not None:
            if pieces := next(self._unwritten, None):
                self._publish(pieces)
            else:
                self._unwritten = None
                self._topic.catch_up()

        if self._planned_trim is None and fold.replaced > self._trimmed:
            self._planned_trim = fold.replaced, time.monotonic() + self._settings.trim_delay
        if self._planned_trim and time.monotonic() >= self._planned_trim[1]:
            self._trim(self._planned_trim[0])

    def abandon(self) -> None:
        """Give up the snapshot that is being written.

        Readers ignore a snapshot that has no last piece, and a later trim removes it.
        """
        self._unwritten = None

    def finish(self) -> None:
        """Complete a due snapshot and trim, so that short runs keep the topic bounded too."""
        self.advance()
        while self._unwritten is not None:
            self.advance()
        if self._topic.fold.replaced > self._trimmed:
            self._trim(self._topic.fold.replaced)

    def _trim(self, offset: int) -> None:
        self._trimmed, self._planned_trim = offset, None
        trim_if_allowed(self._admin, self._topic.partition, offset)
