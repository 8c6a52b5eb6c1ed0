"""The committed model, as a deterministic fold of the model topic's messages."""

import secrets

import msgspec

from consumers.worker.ledger import NEW_GROUP, HistoryError, Ledger
from consumers.worker.model_log.entries import (
    Assembler,
    Declaration,
    Delta,
    RawEntry,
    Snapshot,
    read_piece,
)
from stream_nb.errors import InputError, ModelFileError, OptionError
from stream_nb.model import Model
from stream_nb.models import from_bytes
from stream_nb.replica import Replica
from stream_nb.storage.upgrades import NewerFormatError

# Folding even an empty delta takes about as long as loading this many bytes of a snapshot.
_ENTRY_COST = 16_384


def starting_point(whole: RawEntry, offset: int, origin: str) -> tuple[Ledger, Model | None]:
    """What a base or a snapshot holds. Its last piece lies at `offset`."""
    entry = whole.decode(origin)
    assert isinstance(entry, Snapshot)
    if whole.kind == "base":
        entry.ledger.read_from = entry.ledger.position = offset + 1
        entry.ledger.snapshot_size = whole.size
    return entry.ledger, from_bytes(entry.model, origin)[0] if entry.model else None


class Fold:
    """The model and the ledger that result from applying the model topic's entries in order."""

    def __init__(self, ledger: Ledger, model: Model | None) -> None:
        self.ledger = ledger
        try:
            self.replica = None if model is None else Replica(model)
        except OptionError as error:
            raise ModelFileError(f"the group's model is malformed: {error}; {NEW_GROUP}") from None
        #: Marks the deltas whose learning `replica.live` already holds.
        self.writer = secrets.token_hex(8)
        #: The next offset to read. It is behind `ledger.position` only just after loading.
        self.cursor = ledger.read_from
        #: The topic before this offset is replaced by a snapshot that was read back whole.
        self.replaced = 0
        self._assembler = Assembler(kept=("declaration", "delta"))

    def add(self, message: bytes | None, offset: int, origin: str) -> None:
        """Take the next message, and apply its entry if that is now whole and not yet covered."""
        piece, ledger = read_piece(message, origin), self.ledger
        is_new = offset >= ledger.position
        if not self._assembler.expects(piece):
            if is_new and piece.kind in ("declaration", "delta"):
                raise HistoryError(
                    f"{origin} is part of an entry that has lost a piece; {NEW_GROUP}"
                )
        elif whole := self._assembler.add(piece, offset):
            if piece.kind == "snapshot":
                self.replaced = max(self.replaced, min(piece.replaces, whole.first_offset))
                ledger.replaced_cost = max(ledger.replaced_cost, piece.replaced_cost)
                ledger.snapshot_size = whole.size
            elif is_new and piece.kind != "base":
                self._apply(whole.decode(origin), origin)
                ledger.replay_cost += whole.size + _ENTRY_COST
        self.pass_to(offset + 1)

    def pass_to(self, offset: int) -> None:
        """Move on to an offset, as over transaction markers."""
        self.cursor = max(self.cursor, offset)
        self.ledger.position = max(self.ledger.position, offset)

    def _apply(self, entry: Snapshot | Declaration | Delta, origin: str) -> None:
        try:
            if isinstance(entry, Declaration):
                self.ledger.defaults = self.ledger.defaults.updated(entry.defaults)
                self.ledger.topic_format = max(self.ledger.topic_format, entry.topic_format)
                if self.replica:
                    self.replica.declare(entry.kinds)
            elif isinstance(entry, Delta):
                self._apply_delta(entry, origin)
        except NewerFormatError as error:
            raise NewerFormatError(f"{origin}: {error}") from None
        except (ModelFileError, OptionError, InputError) as error:
            raise ModelFileError(f"{origin}: {error}; {NEW_GROUP}") from None

    def _apply_delta(self, delta: Delta, origin: str) -> None:
        own = delta.writer == self.writer
        if self.ledger.is_next(delta.ranges, origin):
            if self.replica:
                self.replica.fold(delta.learned, own)
            self.ledger.advance(delta.ranges, delta.cuts)
        elif own:
            raise HistoryError(
                f"{origin}: another worker had already covered these records, so they were "
                "answered twice; the model is sound; check that the broker supports transactions"
            )

    def forget_uncommitted(self) -> None:
        """Drop this worker's learning that has not been folded.

        If one of this worker's deltas still turns up, it is folded like any other's.
        """
        self.writer = secrets.token_hex(8)
        if self.replica:
            self.replica.discard()

    def place(self) -> Ledger:
        """The ledger as it is saved."""
        read_from = self._assembler.earliest_needed(otherwise=self.cursor)
        return msgspec.structs.replace(self.ledger, read_from=read_from)

    def snapshot(self) -> Snapshot:
        """The committed model and its place, as an entry."""
        model = self.replica.committed.to_bytes() if self.replica else b""
        return Snapshot(self.place(), model)
