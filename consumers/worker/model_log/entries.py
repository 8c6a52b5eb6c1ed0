"""The model topic's format: entries, cut into pieces that each fit in a Kafka message.

A message is a CRC-32 (4 bytes, little-endian) followed by a versioned `Piece`. Different
workers' pieces interleave. An entry takes effect where its last piece lies.
"""

import secrets
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import msgspec

from consumers.worker.ledger import NEW_GROUP, Count, Cut, GroupDefaults, Ledger, Range
from consumers.worker.versioned import Versioned
from stream_nb.errors import ModelFileError
from stream_nb.storage import upgrades

PIECE_BYTES = 900_000  # Under Kafka's default limit of 1 MB, with room for framing.

Kind = Literal["base", "snapshot", "declaration", "delta"]


class Snapshot(msgspec.Struct):
    """The fold up to some place. The followers of another group have no model of their own."""

    kind: ClassVar[Kind] = "snapshot"
    ledger: Ledger
    model: bytes


class Base(Snapshot):
    """What a group starts from. The first whole one wins."""

    kind: ClassVar[Kind] = "base"


class Declaration(msgspec.Struct):
    """The kinds of new fields. The first one for each field wins, and the last of each default."""

    kind: ClassVar[Kind] = "declaration"
    kinds: dict[str, str]
    defaults: GroupDefaults = GroupDefaults()
    #: The format that the worker is about to write, if the group has had only older ones.
    topic_format: Count = 0


class Delta(msgspec.Struct):
    """What one transaction learned, and from which records."""

    kind: ClassVar[Kind] = "delta"
    writer: str
    ranges: list[Range]
    learned: bytes
    cuts: list[Cut] = []


Entry = Snapshot | Declaration | Delta
_ENTRIES: dict[Kind, Versioned[Entry]] = {
    each.kind: Versioned(upgrades.ENTRY, each) for each in (Base, Snapshot, Declaration, Delta)
}


class Piece(msgspec.Struct):
    """One message of the model topic: part `index` of the entry whose random id is `entry`."""

    kind: Kind
    entry: str
    index: Count
    is_last: bool
    #: For a snapshot, the offset before which the topic is no longer needed, and the replay
    #: cost of the entries until then.
    replaces: Count
    replaced_cost: Count
    data: bytes


_PIECES: Versioned[Piece] = Versioned(upgrades.PIECE, Piece)


def pieces_of(entry: Entry) -> Iterator[bytes]:
    """The messages that hold an entry. It is encoded at once, so it may change afterwards."""
    data = _ENTRIES[entry.kind].encode(entry)
    name, kind, size = secrets.token_hex(8), entry.kind, PIECE_BYTES
    replaced = (
        (entry.ledger.read_from, entry.ledger.replay_cost)
        if isinstance(entry, Snapshot)
        else (0, 0)
    )

    def piece(index: int, start: int) -> bytes:
        end = start + size
        body = _PIECES.encode(
            Piece(kind, name, index, end >= len(data), *replaced, data[start:end])
        )
        return zlib.crc32(body).to_bytes(4, "little") + body

    return (piece(index, start) for index, start in enumerate(range(0, len(data), size)))


def _malformed(origin: str, fault: object) -> ModelFileError:
    return ModelFileError(
        f"{origin} is not a sound model-topic record ({fault}); only this group's workers may "
        f"write there; {NEW_GROUP}"
    )


def read_piece(message: bytes | None, origin: str) -> Piece:
    """The piece in a message of this release or an earlier one. `origin` names it in errors."""
    body = memoryview(message or b"")[4:]
    if not message or zlib.crc32(body).to_bytes(4, "little") != message[:4]:
        raise _malformed(origin, "its checksum does not match")
    try:
        return _PIECES.decode(body, origin)
    except ValueError as error:
        raise _malformed(origin, error) from None


@dataclass(slots=True)
class RawEntry:
    """The pieces of one entry that have been read so far."""

    kind: Kind
    first_offset: int
    count: int = 0
    size: int = 0
    parts: list[bytes] = field(default_factory=list)

    def decode(self, origin: str) -> Entry:
        """The entry, once all its pieces have been read."""
        try:
            return _ENTRIES[self.kind].decode(b"".join(self.parts), origin)
        except ValueError as error:
            raise _malformed(origin, error) from None


class Assembler:
    """Puts interleaved pieces together. Only the data of the `kept` kinds is held."""

    def __init__(self, kept: tuple[Kind, ...]) -> None:
        self._kept = kept
        self._unfinished: dict[str, RawEntry] = {}

    def expects(self, piece: Piece) -> bool:
        """Whether the piece is the next of its entry.

        It is not if its entry began before reading did, or has lost a piece.
        """
        raw = self._unfinished.get(piece.entry)
        if raw is None:
            return piece.index == 0
        return (piece.index, piece.kind) == (raw.count, raw.kind)

    def add(self, piece: Piece, offset: int) -> RawEntry | None:
        """Take an expected piece. Returns its entry once that is whole."""
        raw = self._unfinished.setdefault(piece.entry, RawEntry(piece.kind, offset))
        raw.count += 1
        raw.size += len(piece.data)
        if piece.kind in self._kept:
            raw.parts.append(piece.data)
        return self._unfinished.pop(piece.entry) if piece.is_last else None

    def earliest_needed(self, otherwise: int) -> int:
        """The offset of the first piece of the oldest unfinished entry that is kept."""
        starts = (each.first_offset for each in self._unfinished.values() if each.parts)
        return min(starts, default=otherwise)
