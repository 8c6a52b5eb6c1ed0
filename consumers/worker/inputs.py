"""The worker's share of the input: where it resumes, and how much it takes at a time."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from consumers.kafka.client import (
    EARLIEST,
    LATEST,
    Admin,
    Assignment,
    Client,
    Consumer,
    FencedInstanceError,
    Offsets,
    Partition,
    Polled,
    TransientError,
)
from consumers.worker.ledger import NEW_GROUP, GapError, Ledger, retry_on_gap

# Batches start small, as a record's cost is unknown. One over the most falls out of the cache.
_FIRST_LIMIT, _MOST_LIMIT = 256, 2048
# Twice this is still under the usual --commit-every, so one batch does not delay a commit.
_BATCH_SECONDS = 0.04
# A coordinator's failure can fence a member twice. This many in so many seconds is a duplicate id.
_MOST_FENCES, _FENCE_WINDOW = 4, 30.0
# A sound join may wait out a dead member's session and a change of coordinator, but no longer.
_LONGEST_JOIN = 45.0


class Inputs:
    """The group member that reads this worker's share of the input."""

    def __init__(self, client: Client, admin: Admin, group: str, topics: list[str]) -> None:
        self._client, self._admin, self._group, self._topics = client, admin, group, topics
        self._limit = _FIRST_LIMIT
        self._consumer = self._joined()
        #: The assignment that is being read. Any other must be resumed first.
        self.resumed: Assignment | None = None
        #: The last resort, since it rebalances the whole group.
        self.must_rejoin = False
        self._was_member_at = time.monotonic()
        self._fenced_at: deque[float] = deque(maxlen=_MOST_FENCES)

    def _joined(self) -> Consumer:
        with ExitStack() as undo:
            consumer = undo.enter_context(closing(self._client.consumer(self._group, member=True)))
            consumer.subscribe(self._topics)
            undo.pop_all()
        return consumer

    def rejoin(self) -> None:
        """Replace the consumer with a new member of the group."""
        old, self._consumer = self._consumer, self._joined()
        self.resumed, self.must_rejoin = None, False
        self._was_member_at = time.monotonic()
        old.close()

    def note_fence(self, error: FencedInstanceError) -> None:
        """Plan to rejoin after being fenced, or raise `error` if that keeps happening.

        A group's new coordinator may hold a static member's older id, and fence it for no reason,
        even twice for one failure. A real duplicate takes the id back at once, each time.
        """
        self._fenced_at.append(now := time.monotonic())
        if len(self._fenced_at) == _MOST_FENCES and now - self._fenced_at[0] < _FENCE_WINDOW:
            raise error
        self.must_rejoin = True

    @property
    def assignment(self) -> Assignment | None:
        """The member's partitions, or None during a rebalance."""
        return self._consumer.assignment

    def poll(self, timeout: float) -> Polled:
        """The next batch. A join that takes too long sets `must_rejoin`."""
        if self.assignment is not None:
            self._was_member_at = time.monotonic()
        elif time.monotonic() - self._was_member_at > _LONGEST_JOIN:
            self.must_rejoin = True  # The clients wait five minutes for a silent coordinator.
        return self._consumer.poll(self._limit, timeout)

    def adjust_batch_size(self, size: int, seconds: float) -> None:
        """Size batches by how long they take, so that heavy records cannot outlast a timeout."""
        if seconds > _BATCH_SECONDS * 2:
            self._limit = max(1, min(self._limit, size) // 2)
        elif size == self._limit and seconds < _BATCH_SECONDS / 2:
            self._limit = min(self._limit * 2, _MOST_LIMIT)

    def resume(self, assignment: Assignment, caught_up: Callable[[], Ledger]) -> Offsets:
        """Seek to where the model stands, unless that would skip records."""
        starts = retry_on_gap(lambda: self._starts(assignment.partitions, caught_up))
        if self.assignment is not assignment:
            raise TransientError("the group rebalanced again")
        self._consumer.seek(starts)
        self.resumed = assignment
        return starts

    def _starts(self, partitions: Sequence[Partition], caught_up: Callable[[], Ledger]) -> Offsets:
        # This waits for the last owner's pending commit, so that its delta is in the topic.
        committed = self._consumer.committed(partitions)
        earliest = self._admin.offsets(partitions, EARLIEST)
        ledger = caught_up()
        latest = self._admin.offsets(partitions, LATEST)
        starts = {partition: ledger.next_offset(partition) for partition in partitions}
        for partition, start in starts.items():
            _refuse_gap(partition, start, committed.get(partition, 0), earliest, latest)
        return starts

    def close(self) -> None:
        """Close the consumer."""
        self._consumer.close()


def _refuse_gap(
    partition: Partition, start: int, committed: int, earliest: Offsets, latest: Offsets
) -> None:
    if (first := earliest[partition]) > start:
        fault = f"now starts at {first}: {first - start} offsets ({start} to {first - 1}) are lost"
    elif (end := latest[partition]) < start:
        fault = f"ends at {end}: the broker has lost records"
    elif committed > start:
        fault = (
            f"has the group's offset at {committed}, which would skip {committed - start} "
            f"offsets; reset the group's offset to {start} to learn them"
        )
    else:
        return
    raise GapError(
        f"the model stands at offset {start} of {partition}, which {fault}; to go on from "
        f"elsewhere, save the model with stream-nb export and {NEW_GROUP}"
    )
