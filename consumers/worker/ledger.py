"""What a model has covered: its place in the input and in the model topic."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Self

import msgspec

from consumers.kafka.client import Offsets, Partition
from stream_nb.errors import ModelFileError, StreamNBError

Count = Annotated[int, msgspec.Meta(ge=0)]

NEW_GROUP = "start a new --group with --from-model and --start-at"
_DOUBTS, _DOUBT_SECONDS = 6, 0.5


class HistoryError(StreamNBError):
    """Going on would skip records or learn them twice."""


class GapError(HistoryError):
    """The brokers' offsets do not meet the model's."""


def once_settled[Result](attempt: Callable[[], Result]) -> Result:
    """Believe only a gap that lasts: a frozen leader wakes to answer with its old offsets."""
    for _ in range(_DOUBTS):
        with suppress(GapError):
            return attempt()
        time.sleep(_DOUBT_SECONDS)
    return attempt()


class Range(msgspec.Struct, array_like=True, frozen=True):
    """Input offsets from `start` up to, but not including, `end`."""

    topic: str
    partition: Annotated[int, msgspec.Meta(ge=0, lt=1_000_000)]
    start: Count
    end: Count

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError("a range must end after it starts")


class Cut(msgspec.Struct, array_like=True, frozen=True):
    """After the message `at` some offset, a join partition's window dropped its oldest records."""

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
        given = {k: v for k, v in msgspec.structs.asdict(newer).items() if v is not None}
        return msgspec.structs.replace(self, **given)


class Ledger(msgspec.Struct, kw_only=True):
    group: str
    terms: dict[str, str]
    defaults: GroupDefaults = msgspec.field(default=GroupDefaults(), name="habits")
    #: The ids of the model topic and the input, which show if either is ever made again.
    topic_ids: dict[str, str]
    #: For each input topic, each partition's next offset. A partition added later starts at 0.
    covered: dict[str, list[Count]]
    #: Every entry that ends before this offset of the model topic has been folded.
    position: Count = 0
    #: Where the earliest entry began that had not ended by `position`.
    read_from: Count = 0
    #: The weight of all entries, of those that a snapshot has replaced, and of that snapshot.
    weight: Count = 0
    replaced_weight: Count = 0
    snapshot_size: Count = 0
    #: With late labels, how many partitions ids are spread over. Adding more must move no id.
    join_partitions: Count = 0
    #: With late labels, the cuts that a replay of the join topic would pass, oldest first.
    cuts: list[Cut] = []

    @classmethod
    def from_place(cls, place: Any, origin: str) -> Self:
        try:
            return msgspec.convert(place, cls)
        except msgspec.ValidationError:
            raise ModelFileError(f"{origin} is a model, but not a worker's checkpoint") from None

    def to_place(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def next_offset(self, partition: Partition) -> int:
        offsets = self.covered.get(partition.topic, [])
        return offsets[partition.number] if partition.number < len(offsets) else 0

    def replay_from(self, partition: int) -> int:
        return max((cut.replay_from for cut in self.cuts if cut.partition == partition), default=0)

    def covers(self, ends: Offsets) -> bool:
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
        for cut in cuts:
            kept = (c for c in self.cuts if c.partition != cut.partition or c.at >= cut.replay_from)
            self.cuts = [*kept, cut]
        for each in ranges:
            offsets = self.covered[each.topic]
            offsets += [0] * (each.partition + 1 - len(offsets))
            offsets[each.partition] = each.end
