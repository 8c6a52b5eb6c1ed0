"""The join topic's format. A message is MessagePack: some events, some labels, or a tick."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from consumers.worker.dead_letters import Origin
from consumers.worker.ledger import NEW_GROUP, HistoryError
from stream_nb.records.labels import Label
from stream_nb.wording import shown

_LONGEST_ID = 1000
_MESSAGE_BYTES = 64 << 10


class Event(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    """An input message as JSON, with what was published for it and its own label, if any."""

    id: str
    value: bytes
    prediction: Label | None = None
    label: Label | None = None
    time: float | None = None


class LateLabel(msgspec.Struct, array_like=True, gc=False):
    """`value`, `key` and `origin` are for a dead letter, should the label be refused later."""

    id: str
    value: bytes
    label: Label
    key: bytes | None
    origin: Origin


class Events(msgspec.Struct, array_like=True, tag=True):
    records: list[Event]


class Labels(msgspec.Struct, array_like=True, tag=True):
    records: list[LateLabel]


class Tick(msgspec.Struct, array_like=True, tag=True):
    """Every event and label sent before `time`, in milliseconds since 1970, comes before this."""

    time: int


Message = Events | Labels | Tick
_DECODER = msgspec.msgpack.Decoder(Message)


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
    """Messages with their partitions. Many records share one, since each message has a cost."""
    groups: list[list[Any]] = [[] for _ in range(partitions)]
    sizes = [0] * partitions
    for record in records:
        number = zlib.crc32(record.id.encode()) % partitions
        groups[number].append(record)
        sizes[number] += len(record.value)
        if sizes[number] >= _MESSAGE_BYTES:
            yield number, msgspec.msgpack.encode(kind(groups[number]))
            groups[number], sizes[number] = [], 0
    for number, group in enumerate(groups):
        if group:
            yield number, msgspec.msgpack.encode(kind(group))


def unpacked(value: bytes | None, origin: str) -> Message:
    try:
        message: Message = _DECODER.decode(value or b"")
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise HistoryError(
            f"{origin} is not a sound join record ({error}); only this group's workers may write "
            f"there; {NEW_GROUP}"
        ) from None
    return message
