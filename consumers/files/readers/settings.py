"""What a reader is told: how the file is written, and what is expected in it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from stream_nb.kinds import Kind

FORMATS = ("csv", "jsonl", "parquet")


@dataclass(frozen=True)
class ReadSettings:
    """How a file is written. What is None is worked out from the file."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    quotes: bool | None = None
    header_line: int | None = None
    missing: tuple[
        str, ...
    ] = ()  # If given, these cells are the gaps, in place of the usual words.
    chunk_bytes: int = 2 * 2**20
    chunk_rows: int = 2**14  # The scores of a chunk take room for every row and class.


@dataclass(frozen=True)
class Expected:
    """The fields that the caller knows of. A header is matched to these names."""

    label: str = "label"
    verbatim: Collection[str] = ()  # Such as the id: read as text, however they look.
    fields: Collection[str] = ()
    kind_of: Callable[[str], Kind | None] = lambda name: None

    @property
    def names(self) -> list[str]:
        return [self.label, *self.verbatim, *self.fields]
