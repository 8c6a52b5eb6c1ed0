"""Any supported file as chunks of records, in constant memory."""

import codecs
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from consumers.files.readers.chunks import Chunk, JsonChunk
from consumers.files.readers.delimited import read_delimited
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import Source, UndecodableError, open_source
from stream_nb.errors import InputError
from stream_nb.limits import MAX_RECORD_BYTES


def read_chunks(source: Source, settings: ReadSettings, expected: Expected) -> Iterator[Chunk]:
    """The records of a source, in the format that is given, or else told by its start and name."""
    match settings.format or _format_of(source):
        case "parquet":
            from consumers.files.readers.parquet import (
                read_parquet,  # No other format needs polars.
            )

            return read_parquet(source, settings, expected)
        case "jsonl":
            return _read_json_lines(source, settings)
        case _:
            return read_delimited(source, settings, expected)


def read_ahead(chunks: Iterator[Chunk]) -> Generator[Chunk]:
    """The same chunks, each read by another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            yield chunk


def json_messages(
    path: str, settings: ReadSettings | None = None, expected: Expected | None = None
) -> Iterator[list[bytes]]:
    """A file's records as JSON objects, a chunk at a time. JSON Lines pass through unchanged.

    A row that cannot be made into a record is an error, raised after the rows before it.
    """
    with open_source(path) as source:
        if not source.stream.peek(1):
            return
        for chunk in read_chunks(source, settings or ReadSettings(), expected or Expected()):
            if not chunk.refused:
                yield chunk.messages()
                continue
            line, reason = min(chunk.refused.items())
            yield chunk.take(np.flatnonzero(chunk.places < line)).messages()
            raise InputError(f"{source.name}, line {line}: {reason}")


def _format_of(source: Source) -> str:
    start = source.stream.peek(64).removeprefix(codecs.BOM_UTF8).lstrip()
    suffix = Path(source.name.lower().removesuffix(".gz")).suffix
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{source.name} is a workbook or a zip archive; save the table as CSV")
    if suffix in (".csv", ".tsv"):
        return "csv"
    if start.startswith(b"PAR1") or suffix == ".parquet":
        return "parquet"
    if start.startswith(b"[") and start[1:].lstrip().startswith(b"{"):
        raise InputError(
            f"{source.name} is one JSON array; write one object on each line, as jq -c '.[]' does"
        )
    return "jsonl" if start.startswith(b"{") or suffix in (".jsonl", ".ndjson") else "csv"


def _read_json_lines(source: Source, settings: ReadSettings) -> Iterator[JsonChunk]:
    size = settings.chunk_bytes // 4 + 1  # Decoded, JSON takes far more room than cells do.
    encoding = settings.encoding
    if not encoding and b"\0" in source.stream.peek(4)[:4]:
        raise source.undecodable(1, None)
    blocks = (
        source.text_blocks(size, encoding) if encoding else source.raw_blocks(size, promptly=True)
    )
    line = 1
    try:
        for block in blocks:
            lines = block.splitlines()
            if lines and len(lines[-1]) > MAX_RECORD_BYTES:
                raise source.too_long(line + len(lines) - 1, "write one object on each line")
            filled = [row for row, text in enumerate(lines) if text and not text.isspace()]
            yield JsonChunk([lines[row] for row in filled], line + np.array(filled, np.int64))
            line += len(lines)
    except UndecodableError:
        raise source.undecodable(line, encoding) from None
