"""CSV and its kin, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from consumers.files.readers.cells import CellReader
from consumers.files.readers.chunks import CellChunk
from consumers.files.readers.header import column_names, find_header
from consumers.files.readers.scanner import Rows, scan
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import Source, UndecodableError
from stream_nb.errors import InputError
from stream_nb.limits import MAX_RECORD_BYTES

_HEADER_SEARCH_BYTES = 2**20  # Room for a title, the header and some rows of a very wide table.
# Enough rows to tell a stray word from a column of text, and fewer where rows are wide and slow.
_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 1_000, 50_000, 20

Scan = Callable[[bytes, int, int, bool], Rows]  # Of a block, an offset, a line, and if it is last.


def read_delimited(
    source: Source, settings: ReadSettings, expected: Expected
) -> Iterator[CellChunk]:
    """The rows below a file's header. What each column holds is judged from the first of them."""
    blocks = source.text_blocks(settings.chunk_bytes, settings.encoding)
    start = _start(source, blocks, settings)
    header = find_header(source.name, start, settings, expected)
    names = column_names(source.name, header.cells, expected.names)
    while not names[-1]:  # Separators that end the header, and perhaps not every row.
        names.pop()
    dialect, line = header.dialect, start.count(b"\n", 0, header.end) + 1
    blocks, studied = chain([start[header.end :]], blocks), []

    def remembered() -> Iterator[bytes]:
        for block in blocks:
            studied.append(block)
            yield block

    size = min(max(_SAMPLE_CELLS // len(names), _LEAST_SAMPLE_ROWS), _SAMPLE_ROWS)
    as_text = partial(scan, dialect, np.zeros(len(names), np.bool_), None, size)
    sample = _sample(_rows(source, remembered(), as_text, line, settings), len(names), size)
    cells = CellReader(source.name, names, sample, dialect.separator, settings, expected)

    def as_typed(block: bytes, offset: int, line: int, is_last: bool) -> Rows:
        layout = (dialect, cells.is_number, cells.usual_mark, settings.chunk_rows)
        return scan(*layout, block, offset, line, is_last)

    for rows in _rows(source, chain(studied, blocks), as_typed, line, settings):
        if dialect.separator == "\t" and settings.quotes is None:
            _check_quotes(source, rows, len(names))
        yield cells.read(rows)


def _start(source: Source, blocks: Iterator[bytes], settings: ReadSettings) -> bytes:
    start = bytearray()
    try:
        for block in blocks:
            start += block
            if len(start) >= _HEADER_SEARCH_BYTES:
                break
    except UndecodableError:
        raise source.undecodable(start.count(b"\n") + 1, settings.encoding) from None
    first_line = start[: start.find(b"\n")]
    if b"\0" in first_line:
        raise source.undecodable(1, settings.encoding)
    if len(first_line) > MAX_RECORD_BYTES:
        raise InputError(f"{source.name}: the first line is too long to be a header")
    return bytes(start)


def _rows(
    source: Source, blocks: Iterator[bytes], scanned: Scan, line: int, settings: ReadSettings
) -> Iterator[Rows]:
    rest = b""  # A row whose quote is still open.
    try:
        for block in chain(blocks, [None]):
            if block and len(block) - block.rfind(b"\n", 0, -1) > MAX_RECORD_BYTES:
                last_line = line + rest.count(b"\n") + block.count(b"\n") - 1
                raise source.too_long(last_line, "is this a table?")
            text, offset = rest + (block or b""), 0
            while (rows := scanned(text, offset, line, block is None)).stop > offset:
                offset, line = rows.stop, rows.next_line
                yield rows
            rest = text[offset:]
            if len(rest) > MAX_RECORD_BYTES:
                raise source.too_long(line, "is a quote left open?")
    except UndecodableError:
        raise source.undecodable(line + rest.count(b"\n"), settings.encoding) from None


def _sample(batches: Iterator[Rows], width: int, size: int) -> list[Counter[str]]:
    """How often each text occurs in each column of the first rows."""
    sample: list[Counter[str]] = [Counter() for _ in range(width)]
    refused = 0
    for rows in batches:
        for counts, spans in zip(sample, rows.texts, strict=True):
            cells, codes = rows.distinct(spans[:size])
            counts.update(map(cells.__getitem__, codes.tolist()))
        size, refused = size - len(rows.lines), refused + len(rows.refused)
        if size <= 0 or refused > _SAMPLE_ROWS:
            break
    return sample


def _check_quotes(source: Source, rows: Rows, width: int) -> None:
    """Many tab-separated files quote nothing, and there two stray quotes would swallow rows."""
    spread = rows.lines[rows.lines[:, 1] > rows.lines[:, 0]].tolist()
    lines = rows.block[: rows.stop].split(b"\n")[:-1] if spread else []
    for first, last in spread:
        own = (lines[line - rows.next_line] for line in range(first, last + 1))
        if all(text.count(b"\t") == width - 1 for text in own):
            raise InputError(
                f"{source.name}, lines {first} to {last} may be one row with a cell in quotes, or"
                " several whose quotes are plain text; give --quotes or --no-quotes"
            )
