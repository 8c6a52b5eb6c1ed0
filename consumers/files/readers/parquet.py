"""Parquet, a chunk at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from consumers.files.readers.chunks import FrameChunk
from consumers.files.readers.header import column_names
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import Source
from stream_nb.errors import InputError

_FIRST_SLICE_ROWS = 500  # Enough to tell how large a row is.
_CHUNKS_IN_A_SLICE = 12  # Each slice opens the file and its row group anew.


def read_parquet(
    source: Source, settings: ReadSettings, expected: Expected
) -> Iterator[FrameChunk]:
    source.unit = "row"
    with ExitStack() as stack:
        path = Path(source.name)
        if not source.is_plain_file:  # Parquet is read from its end, so a stream is stored first.
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input.parquet"
            with path.open("wb") as copy:
                shutil.copyfileobj(source.stream, copy)
        try:
            scan = pl.scan_parquet(path.absolute(), glob=False, low_memory=True)
            yield from _chunks(source, scan, settings, expected)
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{source.name}: this is not readable as Parquet ({reason})") from None


def _chunks(
    source: Source, scan: pl.LazyFrame, settings: ReadSettings, expected: Expected
) -> Iterator[FrameChunk]:
    """Slices are asked for one by one: `collect_batches` reads whole row groups far ahead."""
    stored = [name.strip() for name in scan.collect_schema().names()]
    names = column_names(source.name, stored, expected.names)
    total = scan.select(pl.len()).collect().item()
    done, wanted = 0, _FIRST_SLICE_ROWS
    while len(frame := scan.slice(done, wanted).collect()):
        frame.columns = names
        row_bytes = max(int(frame.estimated_size()) // len(frame), 8 * len(names))
        size = min(settings.chunk_bytes // row_bytes + 1, settings.chunk_rows)
        for part in frame.iter_slices(size):
            places = np.arange(done, done + len(part)) + 1
            done += len(part)
            source.share_read = done / total
            yield FrameChunk(part, places)
        wanted = size * _CHUNKS_IN_A_SLICE
