"""Reading a group's model topic: finding where to start, catching up and keeping up."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

from consumers.kafka.client import (
    EARLIEST,
    LATEST,
    Admin,
    Client,
    OffsetLostError,
    Partition,
    Polled,
    TransientError,
)
from consumers.kafka.reading import POLL_LIMIT, STALL_TIMEOUT, batches_until
from consumers.kafka.topics import TopicError, reach, require
from consumers.worker.ledger import NEW_GROUP, GapError, HistoryError, Ledger, retry_on_gap
from consumers.worker.model_log.entries import Assembler, read_piece
from consumers.worker.model_log.fold import Fold, starting_point
from consumers.worker.settings import model_topic_of
from stream_nb.model import Model
from stream_nb.replica import Replica

log = logging.getLogger(__name__)


class ModelTopic:
    """A reader of one group's model topic, and the fold of what it has read.

    `on_progress` is called during long reads. It may raise to end one.
    """

    fold: Fold

    def __init__(
        self, client: Client, admin: Admin, group: str, reader: str, on_progress: Callable[[], None]
    ) -> None:
        self.group = group
        self.name = model_topic_of(group)
        self.partition = Partition(self.name, 0)
        self.id = require(admin, self.name, f'has group "{group}" ever run on this cluster?').id
        self._admin = admin
        self._on_progress = on_progress
        self._consumer = client.consumer(reader)
        self._must_seek = True

    def load(self, checkpoint: tuple[Ledger, Model] | None = None) -> bool:
        """Start from the checkpoint if the topic still reaches back to it, or else from the
        topic's own base or snapshot. False if the group has not been seeded.
        """
        start = self._offset(EARLIEST)
        end = retry_on_gap(lambda: self._end(checkpoint[0].position if checkpoint else 0))
        found = checkpoint if checkpoint and checkpoint[0].read_from >= start else None
        found_here = found or self._first_whole_model(start, end)
        if found_here is None:
            if start == 0:
                return False
            if self._offset(EARLIEST) != start:
                raise TransientError(f"{self.name} was trimmed while it was being read")
            raise HistoryError(
                f"{self.name} starts at offset {start} and holds no snapshot of what came "
                f"before; something else has deleted its records; {NEW_GROUP}"
            )
        self.fold = Fold(*found_here)
        self._must_seek = True
        return True

    def _end(self, checkpoint_at: int) -> int:
        if (end := self._offset(LATEST)) < checkpoint_at:
            raise GapError(
                f"the checkpoint is at offset {checkpoint_at} of {self.name}, which ends at "
                f"{end}: the topic has lost records; {NEW_GROUP}"
            )
        return end

    def _first_whole_model(self, start: int, end: int) -> tuple[Ledger, Model | None] | None:
        assembler = Assembler(kept=("base", "snapshot"))
        self._consumer.seek({self.partition: start})
        for batch in self._batches(start, end):
            for row, offset in enumerate(batch.offsets):
                origin = batch.origin(row)
                piece = read_piece(batch.values[row], origin)
                # After a trim, a base that is still here may be one that lost the race.
                usable = piece.kind in ("base", "snapshot") and piece.replaces >= start
                if usable and assembler.expects(piece) and (whole := assembler.add(piece, offset)):
                    return starting_point(whole, offset, origin)
        return None

    def follow(self) -> None:
        """Fold what has arrived, without waiting."""
        self._fold_all(self._consumer.poll(POLL_LIMIT, 0))

    def catch_up(self, timeout: float = STALL_TIMEOUT) -> None:
        """Fold everything written so far, waiting for open transactions to end."""
        if self._must_seek:
            if self.fold.cursor < self._offset(EARLIEST):
                log.warning("fell behind the trimming of %s; loading its snapshot", self.name)
                self.load()
            self._consumer.seek({self.partition: self.fold.cursor})
            self._must_seek = False
        for batch in self._batches(self.fold.cursor, self._offset(LATEST), timeout):
            self._fold_all(batch)

    def catch_up_past_trims(self, timeout: float = STALL_TIMEOUT) -> None:
        """Catch up, loading the snapshot if a trim overtakes the reader.

        That replaces the fold, so it is only for a reader with no work in hand.
        """
        while True:
            try:
                return self.catch_up(timeout)
            except OffsetLostError:
                self.invalidate_position()

    def invalidate_position(self) -> None:
        """Make the next catch-up seek first, since a failure may have lost a poll."""
        self._must_seek = True

    def _fold_all(self, batch: Polled) -> None:
        for row, offset in enumerate(batch.offsets):
            self.fold.add(batch.values[row], offset, batch.origin(row))
        self.fold.pass_to(batch.positions.get(self.partition, 0))

    def _batches(self, position: int, end: int, timeout: float = STALL_TIMEOUT) -> Iterator[Polled]:
        return batches_until(
            self._consumer, self.partition, position, end, self._on_progress, timeout
        )

    def _offset(self, which: int) -> int:
        return self._admin.offsets([self.partition], which)[self.partition]

    def close(self) -> None:
        """Close the consumer."""
        self._consumer.close()


@dataclass(frozen=True)
class ModelTopics:
    """The model topics that a worker reads.

    A group's `own` topic records what it has covered. `answering` holds the model that it answers
    with: the same topic, unless it follows another group.
    """

    own: ModelTopic
    answering: ModelTopic

    @property
    def each(self) -> tuple[ModelTopic, ...]:
        """The one or two distinct topics."""
        return (self.own,) if self.answering is self.own else (self.own, self.answering)

    @property
    def replica(self) -> Replica:
        """The replica that answers."""
        replica = self.answering.fold.replica
        assert replica is not None
        return replica

    @property
    def topic_ids(self) -> dict[str, str]:
        """The id that each topic must still have, for the model's offsets to apply."""
        return self.own.fold.ledger.topic_ids | {self.answering.name: self.answering.id}

    def close(self) -> None:
        """Close each topic's consumer."""
        for topic in self.each:
            topic.close()


def current_model(client: Client, group: str) -> tuple[Model, Ledger]:
    """A group's committed model and its place. This writes nothing and joins no group."""
    with (
        closing(reach(client, model_topic_of(group))) as admin,
        closing(ModelTopic(client, admin, group, group, lambda: None)) as topic,
    ):
        while True:
            try:
                if not topic.load() or not topic.fold.replica:
                    raise TopicError(f'group "{group}" has no model; name a group that learns')
                topic.catch_up()
                assert topic.fold.replica
                return topic.fold.replica.committed, topic.fold.place()
            except OffsetLostError:
                log.info("%s was trimmed while it was being read; starting again", topic.name)
