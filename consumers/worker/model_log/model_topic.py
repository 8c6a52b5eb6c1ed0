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
from consumers.kafka.reading import POLL_LIMIT, STALL, batches_until
from consumers.kafka.topics import TopicError, reach, require
from consumers.worker.ledger import NEW_GROUP, GapError, HistoryError, Ledger, once_settled
from consumers.worker.model_log.entries import Assembler, read_piece
from consumers.worker.model_log.fold import Fold, starting_point
from consumers.worker.settings import model_topic_of
from stream_nb.model import Model
from stream_nb.replica import Replica

log = logging.getLogger(__name__)


class ModelTopic:
    """`pulse` is called during long reads. It may raise to end one."""

    fold: Fold

    def __init__(
        self, client: Client, admin: Admin, group: str, reader: str, pulse: Callable[[], None]
    ) -> None:
        self.group = group
        self.name = model_topic_of(group)
        self.partition = Partition(self.name, 0)
        self.id = require(admin, self.name, f'has group "{group}" ever run on this cluster?').id
        self._admin = admin
        self._pulse = pulse
        self._consumer = client.consumer(reader)
        self._must_seek = True

    def load(self, checkpoint: tuple[Ledger, Model] | None = None) -> bool:
        """Start from the checkpoint if the topic still reaches back to it, or else from the
        topic's own base or snapshot. False if the group has not been seeded.
        """
        start = self._offset(EARLIEST)
        end = once_settled(lambda: self._end(checkpoint[0].position if checkpoint else 0))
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

    def catch_up(self, patience: float = STALL) -> None:
        """Fold everything written so far, waiting for open transactions to end."""
        if self._must_seek:
            if self.fold.cursor < self._offset(EARLIEST):
                log.warning("fell behind the trimming of %s; loading its snapshot", self.name)
                self.load()
            self._consumer.seek({self.partition: self.fold.cursor})
            self._must_seek = False
        for batch in self._batches(self.fold.cursor, self._offset(LATEST), patience):
            self._fold_all(batch)

    def catch_up_past_trims(self, patience: float = STALL) -> None:
        """For a reader with no work in hand, whose fold may therefore be replaced."""
        while True:
            try:
                return self.catch_up(patience)
            except OffsetLostError:
                self.doubt()

    def doubt(self) -> None:
        """After a failure: a poll may have been lost, so the next catch-up seeks first."""
        self._must_seek = True

    def _fold_all(self, batch: Polled) -> None:
        for row, offset in enumerate(batch.offsets):
            self.fold.add(batch.values[row], offset, batch.origin(row))
        self.fold.pass_to(batch.positions.get(self.partition, 0))

    def _batches(self, position: int, end: int, patience: float = STALL) -> Iterator[Polled]:
        return batches_until(self._consumer, self.partition, position, end, self._pulse, patience)

    def _offset(self, which: int) -> int:
        return self._admin.offsets([self.partition], which)[self.partition]

    def close(self) -> None:
        self._consumer.close()


@dataclass(frozen=True)
class ModelTopics:
    """A group's `own` topic records what it has covered. `answering` holds the model that it
    answers with: the same topic, unless it follows another group.
    """

    own: ModelTopic
    answering: ModelTopic

    @property
    def each(self) -> tuple[ModelTopic, ...]:
        return (self.own,) if self.answering is self.own else (self.own, self.answering)

    @property
    def replica(self) -> Replica:
        replica = self.answering.fold.replica
        assert replica is not None
        return replica

    @property
    def topic_ids(self) -> dict[str, str]:
        return self.own.fold.ledger.topic_ids | {self.answering.name: self.answering.id}

    def close(self) -> None:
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
