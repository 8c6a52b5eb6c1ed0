"""A run of a file's records, each with its place: a line, or a row of a Parquet file.

`refused` gives the reason for each place whose row could not be made into a record.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.records.table import Block, Column, Table, from_frame

if TYPE_CHECKING:
    import polars as pl

Objects = NDArray[np.object_]


@dataclass
class CellChunk:
    """Rows of delimited text. A number column is in `others` too if it has a stray word."""

    names: list[str]
    number_names: tuple[str, ...]
    numbers: Floats  # (rows, number_names); NaN is a gap.
    others: dict[str, Objects]  # None is a gap.
    places: Ints
    refused: dict[int, str] = field(default_factory=dict)
    has_gap_words: bool = True

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Ints) -> Self:
        others = {name: values[rows] for name, values in self.others.items()}
        return replace(
            self, numbers=self.numbers[rows], others=others, places=self.places[rows], refused={}
        )

    def without_refused(self) -> Self:
        if not self.refused:
            return self
        kept = self.take(np.flatnonzero(~np.isin(self.places, list(self.refused))))
        return replace(kept, refused=self.refused)

    def followed_by(self, later: Sequence[Self]) -> Self:
        chunks = (self, *later)
        others = {
            name: np.concatenate([c.others.get(name, np.full(len(c), None)) for c in chunks])
            for name in {name: None for chunk in chunks for name in chunk.others}
        }
        numbers = np.concatenate([chunk.numbers for chunk in chunks])
        return replace(self, numbers=numbers, others=others, places=_places(*chunks), refused={})

    def values(self, name: str) -> list[Any]:
        """A column as JSON would give it, so a whole number is an int."""
        if name not in self.number_names:
            column = self.others[name] if name in self.others else np.full(len(self), None)
            return cast(list[Any], column.tolist())
        numbers = self.numbers[:, self.number_names.index(name)]
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
        values = numbers.astype(object)
        values[is_whole] = numbers[is_whole].astype(np.int64)
        gaps = np.isnan(numbers)
        values[gaps] = self.others[name][gaps] if name in self.others else None
        return cast(list[Any], values.tolist())

    def table(self, reserved: Collection[str]) -> Table:
        """`reserved` names the fields that are never features, and so need no column."""
        rows = np.arange(len(self))
        features = (name for name in self.others if name not in reserved)
        columns = [Column(name, rows, self.others[name].tolist()) for name in features]
        blocks = [Block(self.number_names, rows, self.numbers)] if self.number_names else []
        return Table(
            len(self),
            self.values,
            blocks,
            columns,
            has_header=True,
            has_gap_words=self.has_gap_words,
        )

    def messages(self) -> list[bytes]:
        return _messages(self.names, zip(*map(self.values, self.names), strict=True))


@dataclass
class FrameChunk:
    """Rows of a Parquet file."""

    frame: pl.DataFrame
    places: Ints
    refused: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    def take(self, rows: Ints) -> Self:
        return type(self)(self.frame[rows], self.places[rows])

    def followed_by(self, later: Sequence[Self]) -> Self:
        frame = self.frame
        for chunk in later:
            frame = frame.vstack(chunk.frame)
        return type(self)(frame.rechunk(), _places(self, *later))

    def table(self, reserved: Collection[str]) -> Table:
        return from_frame(self.frame)

    def messages(self) -> list[bytes]:
        return _messages(self.names, self.frame.iter_rows())


@dataclass
class JsonChunk:
    """Lines of JSON, as they were read."""

    lines: list[bytes]
    places: Ints
    refused: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Ints) -> Self:
        return type(self)([self.lines[row] for row in rows.tolist()], self.places[rows])

    def followed_by(self, later: Sequence[Self]) -> Self:
        lines = [line for chunk in (self, *later) for line in chunk.lines]
        return type(self)(lines, _places(self, *later))

    def messages(self) -> list[bytes]:
        return self.lines


Chunk = CellChunk | FrameChunk | JsonChunk


def joined(chunks: Sequence[Any]) -> Chunk:
    """The records of several chunks of one file."""
    whole: Chunk = chunks[0].followed_by(chunks[1:])
    return whole


def _places(*chunks: Chunk) -> Ints:
    return np.concatenate([chunk.places for chunk in chunks])


def _messages(names: list[str], rows: Iterable[tuple[Any, ...]]) -> list[bytes]:
    """Each row as a JSON object, without its gaps."""
    # JSON has no infinity. As text, a model refuses it; as null, it would pass for a gap.
    records = (
        {
            name: str(value) if type(value) is float and math.isinf(value) else value
            for name, value in zip(names, row, strict=True)
            if value is not None
        }
        for row in rows
    )
    return list(map(msgspec.json.Encoder(enc_hook=str).encode, records))
