"""The program that decodes a Parquet file for `parquet.py`, in a process of its own.

On a damaged file polars may panic, which writes to standard error, or abort its process, which
nothing can catch.

The arguments are a path, and the most bytes and rows of a chunk. The output is a series of pickles:
the columns' names with the number of rows, and then each chunk's size in bytes, which that chunk
follows as an Arrow stream. Where it cannot go on, it writes a ValueError that holds the reason and,
if one is to blame, the column's name.
"""

import io
import pickle
import sys
from collections.abc import Iterator

import polars as pl
from polars.datatypes import DataTypeClass

_FIRST_SLICE_ROWS = 500  # Enough to tell how large a row is.
_CHUNKS_IN_A_SLICE = 12  # Each slice opens the file and its row group anew.
_FAILURES = (Exception, pl.exceptions.PanicException)


def _decoded(path: str, chunk_bytes: int, chunk_rows: int) -> Iterator[object]:
    """Slices are asked for one by one: `collect_batches` reads whole row groups far ahead."""
    scan = pl.scan_parquet(path, glob=False, low_memory=True)
    names = scan.collect_schema().names()
    yield names, scan.select(pl.len()).collect().item()
    done, wanted = 0, _FIRST_SLICE_ROWS
    while True:
        rows = scan.slice(done, wanted)
        try:
            frame = _usable(rows.collect())
        except _FAILURES as error:
            yield _blamed(rows, names) or ValueError(_reason(error), None)
            return
        if not len(frame):
            return
        row_bytes = max(int(frame.estimated_size()) // len(frame), 8 * len(names))
        size = min(chunk_bytes // row_bytes + 1, chunk_rows)
        yield from frame.iter_slices(size)
        done, wanted = done + len(frame), size * _CHUNKS_IN_A_SLICE


def _usable(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame in types that numpy has. Raises if Python lacks a value, such as the year 10000."""
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            frame[name].min(), frame[name].max()
        elif not _is_plain(dtype):
            frame[name].to_list()
    return frame.cast({pl.Int128: pl.Int64, pl.UInt128: pl.UInt64})


def _is_plain(dtype: pl.DataType | DataTypeClass) -> bool:
    """Whether Python has every value of this type."""
    if isinstance(dtype, pl.List | pl.Array):
        return _is_plain(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return all(_is_plain(field.dtype) for field in dtype.fields)
    others = (pl.String, pl.Boolean, pl.Binary, pl.Categorical, pl.Enum, pl.Null)
    return dtype.is_integer() or dtype.is_float() or dtype in others


def _blamed(rows: pl.LazyFrame, names: list[str]) -> ValueError | None:
    """The error of the first column that fails by itself."""
    for position, name in enumerate(names):
        try:
            _usable(rows.select(pl.nth(position)).collect())
        except _FAILURES as error:
            return ValueError(_reason(error), name)
    return None


def _reason(error: BaseException) -> str:
    """What went wrong, in a line. A panic's text is about polars, and not about the file."""
    return "" if isinstance(error, pl.exceptions.PanicException) else str(error).partition("\n")[0]


def _write(message: object, scratch: io.BytesIO) -> None:
    """Frames share `scratch`, since fresh memory for each costs nearly as much as decoding it."""
    output = sys.stdout.buffer
    if isinstance(message, pl.DataFrame):
        scratch.seek(0)
        message.write_ipc_stream(scratch)
        pickle.dump(scratch.tell(), output)
        output.write(scratch.getbuffer()[: scratch.tell()])
    else:
        pickle.dump(message, output)
    output.flush()


if __name__ == "__main__":
    scratch = io.BytesIO()
    try:
        for message in _decoded(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])):
            _write(message, scratch)
    except _FAILURES as error:
        _write(ValueError(_reason(error), None), scratch)
