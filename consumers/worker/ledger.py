"""What a model has covered: its place in the input and in the model topic."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Self

import msgspec

from consumers.kafka.client import Offsets, Partition
from stream_nb.errors import ModelFileError, StreamNBError
from stream_nb.storage.upgrades import ENTRY, PLACE

Count = Annotated[int, msgspec.Meta(ge=0)]

NEW_GROUP = "start a new --group with --from-model and --start-at"
# Three seconds in all, for a stale leader to hear that it has been replaced.
_GAP_RETRIES, _GAP_PAUSE = 6, 0.5


class HistoryError(StreamNBError):
    """Going on would skip records or learn them twice."""


class GapError(HistoryError):
    """The brokers' offsets do not meet the model's."""


def retry_on_gap[Result](attempt: Callable[[], Result]) -> Result:
    """Return what `attempt` does, retrying a GapError for a few seconds.

    A frozen leader wakes to answer with its old offsets, so only a gap that lasts is real.
    """
    for _ in range(_GAP_RETRIES):
        with suppress(GapError):
            return attempt()
        time.sleep(_GAP_PAUSE)
    return attempt()


class Range(msgspec.Struct, frozen=True):
    """Input offsets from `start` up to, but not including, `end`."""

    topic: str
    partition: Count
    start: Count
    end: Count

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError("a range must end after it starts")


class Cut(msgspec.Struct, frozen=True):
    """An eviction: after the message `at`, a join partition's window dropped its oldest records."""

    partition: Count
    at: Count
    events_before: Count
    labels_before: Count
    #: The rest of the window can be rebuilt from this offset on.
    replay_from: Count


class GroupDefaults(msgspec.Struct, frozen=True):
    """The options that may change, but that a worker which is not given them takes over."""

    output: str | None = None
    id: str | None = None
    label_wait: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def __str__(self) -> str:
        wait = self.label_wait and f"{self.label_wait:.15g}s"
        options = {"--output": self.output, "--id": self.id, "--label-wait": wait}
        return " ".join(f"{flag} {value}" for flag, value in options.items() if value)

    def updated(self, newer: GroupDefaults) -> GroupDefaults:
        """These defaults, overridden by those that `newer` has."""
        given = {k: v for k, v in msgspec.structs.asdict(newer).items() if v is not None}
        return msgspec.structs.replace(self, **given)


class Ledger(msgspec.Struct, kw_only=True):
    """A group's progress and settings. It is stored beside the model in a snapshot, and as the
    `place` of a checkpoint.
    """

    group: str
    #: The options that the group started with, and that every worker must have.
    fixed_options: dict[str, str]
    defaults: GroupDefaults = GroupDefaults()
    #: The newest format that a worker has said it writes to the model topic.
    topic_format: Count = ENTRY.version
    #: The ids of the model topic and the input, which show if either is ever made again.
    topic_ids: dict[str, str]
    #: For each input topic, each partition's next offset. A partition added later starts at 0.
    covered: dict[str, dict[Count, Count]]
    #: Every entry that ends before this offset of the model topic has been folded.
    position: Count = 0
    #: Where the earliest entry began that had not ended by `position`.
    read_from: Count = 0
    #: What it costs to fold all entries, and those that a snapshot has replaced, as the bytes of
    #: a snapshot that would take as long to load.
    replay_cost: Count = 0
    replaced_cost: Count = 0
    #: The bytes of the last snapshot, or of the base.
    snapshot_size: Count = 0
    #: With late labels, how many partitions ids are spread over. Adding more must move no id.
    join_partitions: Count = 0
    #: With late labels, the cuts that a replay of the join topic would pass, oldest first.
    cuts: list[Cut] = []

    @classmethod
    def from_place(cls, place: Any, origin: str) -> Self:
        """The ledger in a checkpoint of this release or an earlier one."""
        try:
            return msgspec.convert(PLACE.upgraded(place, origin), cls)
        except ValueError, msgspec.ValidationError:
            raise ModelFileError(f"{origin} is a model, but not a worker's checkpoint") from None

    def to_place(self) -> dict[str, Any]:
        """The ledger as plain data, for a checkpoint."""
        return {"format": PLACE.version, **msgspec.to_builtins(self)}

    def next_offset(self, partition: Partition) -> int:
        """The first offset of a partition that the model has not covered."""
        return self.covered.get(partition.topic, {}).get(partition.number, 0)

    def replay_from(self, partition: int) -> int:
        """The offset from which a join partition's window can be rebuilt."""
        return max((cut.replay_from for cut in self.cuts if cut.partition == partition), default=0)

    def covers(self, ends: Offsets) -> bool:
        """Whether the model has covered every partition up to its end."""
        return all(self.next_offset(partition) >= end for partition, end in ends.items())

    def is_next(self, ranges: list[Range], origin: str) -> bool:
        """True if the ranges carry on from here, and False if they were all covered before."""
        reached = [
            (each, self.next_offset(Partition(each.topic, each.partition))) for each in ranges
        ]
        if all(each.end <= offset for each, offset in reached):
            return False
        for each, offset in reached:
            if each.start != offset or each.topic not in self.covered:
                raise HistoryError(
                    f"{origin} covers {each.topic}[{each.partition}] from offset {each.start}, "
                    f"but the model stands at {offset}; something else has written to the model "
                    f"topic or it has lost records; {NEW_GROUP}"
                )
        return True

    def advance(self, ranges: list[Range], cuts: list[Cut]) -> None:
        """Record a delta's ranges and cuts, and drop the cuts that no replay will pass."""
        for cut in cuts:
            kept = (c for c in self.cuts if c.partition != cut.partition or c.at >= cut.replay_from)
            self.cuts = [*kept, cut]
        for each in ranges:
            self.covered[each.topic][each.partition] = each.end
