"""A run of a file's records, each with its place: a line, or a row of a Parquet file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

import msgspec
import numpy as np
import polars as pl

from stream_nb.arrays import Ints


@dataclass
class FrameChunk:
    """Rows of a table. `refused` and `strays` are by place, and refused rows are not in `frame`."""

    frame: pl.DataFrame
    places: Ints
    refused: dict[int, str] = field(default_factory=dict)
    strays: dict[int, dict[str, str]] = field(default_factory=dict)  # Cells of another type.

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.frame[rows], self.places[rows], {}, self.strays)

    def without_refused(self) -> Self:
        if not self.refused:
            return self
        kept = self.take(np.flatnonzero(~np.isin(self.places, list(self.refused))))
        kept.refused = self.refused
        return kept

    def frame_with_strays(self) -> pl.DataFrame:
        """The frame, in which a column with stray cells holds Python objects of mixed type."""
        if not self.strays:
            return self.frame
        names = {name for cells in self.strays.values() for name in cells}
        columns = {name: self.frame[name].to_list() for name in names}
        for row, place in enumerate(self.places.tolist()):
            for name, cell in self.strays.get(place, {}).items():
                columns[name][row] = cell
        return self.frame.with_columns(
            pl.Series(name, values, pl.Object) for name, values in columns.items()
        )

    def messages(self) -> list[bytes]:
        """Each row as a JSON object."""
        records = self.frame_with_strays().iter_rows(named=True)
        return [msgspec.json.encode(_as_json(record), enc_hook=str) for record in records]


def _as_json(record: dict[str, Any]) -> dict[str, Any]:
    # JSON has no infinity. As text, a model refuses it; as null, it would pass for a gap.
    return {
        name: str(value) if type(value) is float and math.isinf(value) else value
        for name, value in record.items()
        if value is not None
    }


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

    def messages(self) -> list[bytes]:
        return self.lines


Chunk = FrameChunk | JsonChunk


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """The records of several chunks of one file."""
    places = np.concatenate([chunk.places for chunk in chunks])
    if isinstance(chunks[0], JsonChunk):
        return JsonChunk([line for chunk in chunks for line in chunk.messages()], places)
    parts = cast(Sequence[FrameChunk], chunks)
    frame = pl.concat([part.frame for part in parts], how="vertical_relaxed", rechunk=True)
    strays = {
        place: part.strays[place]
        for part in parts
        for place in part.strays.keys() & part.places.tolist()
    }
    return FrameChunk(frame, places, strays=strays)
