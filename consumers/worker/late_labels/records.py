"""The join topic's format. A message holds some events, some labels, or a watermark.

Events and labels are stored as columns, so that a field's name is written once in a message.
"""

import zlib
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, Self

import msgspec

from consumers.worker.dead_letters import Origin
from consumers.worker.ledger import NEW_GROUP, HistoryError
from consumers.worker.versioned import Versioned
from stream_nb.records.labels import Label
from stream_nb.storage.upgrades import JOIN_RECORD
from stream_nb.wording import shown

# Far more than any real id. A longer one is a wrong --id, and would fill the window's memory.
_LONGEST_ID = 1000
# Enough to spread a message's cost, and small enough to evict: a cut drops whole messages.
_MESSAGE_BYTES = 64 << 10


class Event(msgspec.Struct, gc=False):
    """An input message as JSON, with what was published for it and its own label, if any."""

    id: str
    value: bytes
    prediction: Label | None = None
    label: Label | None = None
    time: float | None = None


class LateLabel(msgspec.Struct, gc=False):
    """A label for the event `id`. The rest is its message, for a dead letter if it is refused."""

    id: str
    value: bytes
    label: Label
    key: bytes | None
    topic: str
    partition: int
    offset: int
    timestamp: int

    @property
    def origin(self) -> Origin:
        """Where the label's message lies."""
        return Origin(self.topic, self.partition, self.offset, self.timestamp)


class _Columns(msgspec.Struct):
    """Records as one list for each of their fields."""

    def __post_init__(self) -> None:
        if len(set(map(len, msgspec.structs.astuple(self)))) > 1:
            raise ValueError("its columns differ in length")

    @classmethod
    def of(cls, records: list[Any]) -> Self:
        return cls(*(list(map(attrgetter(name), records)) for name in cls.__struct_fields__))


class Events(_Columns, tag="events"):
    """A message of events, with a column for each field of `Event`."""

    id: list[str]
    value: list[bytes]
    prediction: list[Label | None]
    label: list[Label | None]
    time: list[float | None]

    def records(self) -> list[Event]:
        """The events, in the order in which they were answered."""
        return list(map(Event, *msgspec.structs.astuple(self), strict=True))


class Labels(_Columns, tag="labels"):
    """A message of labels, with a column for each field of `LateLabel`."""

    id: list[str]
    value: list[bytes]
    label: list[Label]
    key: list[bytes | None]
    topic: list[str]
    partition: list[int]
    offset: list[int]
    timestamp: list[int]

    def records(self) -> list[LateLabel]:
        """The labels, in the order in which they were read."""
        return list(map(LateLabel, *msgspec.structs.astuple(self), strict=True))


class Watermark(msgspec.Struct, tag="watermark"):
    """A message that follows every event and label sent before `time`, in ms since 1970."""

    time: int


Message = Events | Labels | Watermark
_MESSAGES: Versioned[Message] = Versioned(JOIN_RECORD, Message)


def id_of(value: Any) -> str:
    """The spelling shared by all ways to write an id.

    >>> {id_of(17), id_of(17.0), id_of("17")}
    {'17'}
    """
    if type(value) is int or (type(value) is float and value.is_integer()):
        value = str(int(value))
    if type(value) is not str or not 0 < len(value) <= _LONGEST_ID:
        raise ValueError(
            f"--id must be a whole number or 1 to {_LONGEST_ID:,} characters, not {shown(value)}"
        )
    return value


def packed[Record: (Event, LateLabel)](
    kind: type[Events] | type[Labels], records: Iterable[Record], partitions: int
) -> Iterator[tuple[int, bytes]]:
    """Encode records as messages, each with the partition of its ids.

    Many records share one, since each message has a cost.
    """
    groups: list[list[Any]] = [[] for _ in range(partitions)]
    sizes = [0] * partitions
    for record in records:
        number = zlib.crc32(record.id.encode()) % partitions
        groups[number].append(record)
        sizes[number] += len(record.value)
        if sizes[number] >= _MESSAGE_BYTES:
            yield number, encoded(kind.of(groups[number]))
            groups[number], sizes[number] = [], 0
    for number, group in enumerate(groups):
        if group:
            yield number, encoded(kind.of(group))


def encoded(message: Message) -> bytes:
    """The bytes of a join record."""
    return _MESSAGES.encode(message)


def unpacked(value: bytes | None, origin: str) -> Message:
    """The message in a join record of this release or an earlier one."""
    try:
        return _MESSAGES.decode(value or b"", origin)
    except ValueError as error:
        raise HistoryError(
            f"{origin} is not a sound join record ({error}); only this group's workers may write "
            f"there; {NEW_GROUP}"
        ) from None
