"""Messages that cannot be used: what is written about each, and when there are too many."""

from typing import NamedTuple, Self

from consumers.kafka.client import Headers, Polled
from consumers.worker.settings import WorkerSettings
from stream_nb.errors import InputError

# Enough records that a few bad ones in a row do not stop a worker.
_WINDOW = 100
# A reason may quote the input, and must fit in the space kept for a dead letter's added headers.
_LONGEST_REASON = 1000
# A header's two lengths, as varints of up to five bytes.
_HEADER_FRAMING = 10


class Origin(NamedTuple):
    """Where a message lies, and its timestamp."""

    topic: str
    partition: int
    offset: int
    timestamp: int

    @classmethod
    def of(cls, batch: Polled, row: int) -> Self:
        """The origin of one message of a batch."""
        return cls(
            batch.topics[row], batch.partitions[row], batch.offsets[row], batch.timestamps[row]
        )


class DeadLetter(NamedTuple):
    """A message that cannot be used, and the reason."""

    value: bytes | None
    key: bytes | None
    headers: Headers
    origin: Origin
    reason: str

    @classmethod
    def of(cls, batch: Polled, row: int, reason: str) -> Self:
        """The dead letter for one message of a batch."""
        origin = Origin.of(batch, row)
        return cls(batch.values[row], batch.keys[row], batch.headers(row), origin, reason)

    def message(self, room: int) -> tuple[bytes | None, bytes | None, Headers]:
        """The value, key and headers to write.

        One too large for its topic would stop the group for ever, so only its added headers go.
        """
        notes = {**self.origin._asdict(), "reason": self.reason[:_LONGEST_REASON]}
        size = len(self.value or b"") + len(self.key or b"")
        size += sum(len(k.encode()) + len(v or b"") + _HEADER_FRAMING for k, v in self.headers)
        if size > room:
            notes["omitted-bytes"] = size
        added = [
            (f"stream-nb.{name}", str(note).encode(errors="backslashreplace"))
            for name, note in notes.items()
        ]
        return (
            (b"", None, added) if size > room else (self.value, self.key, [*self.headers, *added])
        )


class RefusalWatch:
    """The limit on the share of records that are refused.

    It stops the worker before a wrong option drains a whole topic into the dead letters.
    """

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._seen = self._refused = 0

    def letters(self, batch: Polled, refused: dict[int, str]) -> list[DeadLetter]:
        """The dead letters of a batch's refused rows. Raises InputError over the limit."""
        self._seen += len(batch)
        self._refused += len(refused)
        if self._seen >= _WINDOW:
            if refused and self._refused > self._settings.max_refused * self._seen:
                row, reason = next(iter(refused.items()))
                raise InputError(
                    f"{self._refused} of the last {self._seen} records were refused, such as "
                    f"{batch.origin(row)}: {reason}; mend the options, or give --max-refused 1 to "
                    f"send them all to {self._settings.dead_letters}"
                )
            self._seen = self._refused = 0
        return [DeadLetter.of(batch, row, reason) for row, reason in refused.items()]
