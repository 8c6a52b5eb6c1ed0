"""Parquet, a chunk at a time."""

import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from consumers.files.readers import parquet_decoder
from consumers.files.readers.chunks import FrameChunk
from consumers.files.readers.header import column_names
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import Source
from stream_nb.errors import InputError
from stream_nb.wording import shortened, shown


def read_parquet(
    source: Source, settings: ReadSettings, expected: Expected
) -> Iterator[FrameChunk]:
    """A Parquet file's rows. Whatever cannot be decoded raises InputError."""
    source.unit = "row"
    with ExitStack() as stack:
        path = Path(source.name)
        if not source.is_plain_file:  # Parquet is read from its end, so a stream is stored first.
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input.parquet"
            with path.open("wb") as copy:
                shutil.copyfileobj(source.stream, copy)
        # Without -P, the modules beside the decoder would hide Python's own, such as `numbers`.
        command = [sys.executable, "-P", parquet_decoder.__file__, str(path.resolve())]
        command += [str(settings.chunk_bytes), str(settings.chunk_rows)]
        decoder = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        )
        stack.callback(decoder.kill)
        assert decoder.stdout
        yield from _chunks(source, decoder.stdout, expected)


def _chunks(source: Source, decoded: IO[bytes], expected: Expected) -> Iterator[FrameChunk]:
    stored, total = _received(source, decoded)
    names = column_names(source.name, [name.strip() or name for name in stored], expected.names)
    done = 0
    while done < total:
        frame = _received(source, decoded)
        frame.columns = names
        places = np.arange(done, done + len(frame)) + 1
        done += len(frame)
        source.share_read = done / total
        yield FrameChunk(frame, places)


def _received(source: Source, decoded: IO[bytes]) -> Any:
    """The decoder's next message or frame. Its failure, or its end, is raised."""
    try:
        message = pickle.load(decoded)
        if isinstance(message, int):
            if len(arrow := decoded.read(message)) < message:
                raise EOFError
            return pl.read_ipc_stream(arrow)
    except EOFError, pickle.UnpicklingError, pl.exceptions.PolarsError:
        message = ValueError("", None)
    if not isinstance(message, ValueError):
        return message
    reason, column = message.args
    detail = f" ({shortened(reason)})" if reason else ""
    if column is None:
        raise InputError(
            f"{source.name}: this is not readable as Parquet{detail}; it is cut short or damaged,"
            " or a column has a type that cannot be read, such as an interval; write it again"
        )
    raise InputError(
        f"{source.name}: column {shown(column)} is damaged, or has a type or value that cannot be"
        f" read{detail}; write the file again, with that column as text or without it"
    )
