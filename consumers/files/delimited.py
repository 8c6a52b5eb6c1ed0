"""CSV and its kin, a chunk at a time."""

from collections.abc import Iterator
from itertools import chain

from consumers.files.cells import SAMPLE_ROWS, CellReader
from consumers.files.chunks import FrameChunk
from consumers.files.header import Header, column_names, find_header
from consumers.files.rows import Rows, RowSplitter
from consumers.files.settings import Expected, ReadSettings
from consumers.files.source import Source, UndecodableError
from stream_nb.errors import InputError
from stream_nb.limits import MAX_RECORD_BYTES

_HEADER_SEARCH_BYTES = 2**20


def read_delimited(
    source: Source, settings: ReadSettings, expected: Expected
) -> Iterator[FrameChunk]:
    blocks = source.text_blocks(settings.chunk_bytes, settings.encoding)
    start = _start(source, blocks, settings)
    header = find_header(source.name, start, settings, expected)
    names = column_names(source.name, header.cells, expected.names)
    line = start.count(b"\n", 0, header.end) + 1
    batches = _rows(source, chain([start[header.end :]], blocks), header, line, settings)
    del start

    cells = CellReader(source.name, names, header.separator, settings, expected)
    sample: list[Rows] = []
    for rows in batches:
        sample.append(rows)
        if sum(len(each.lines) for each in sample) >= SAMPLE_ROWS:
            break
    cells.study(b"".join(rows.data for rows in sample))
    while sample:
        yield cells.read(sample.pop(0))
    yield from map(cells.read, batches)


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
    source: Source, blocks: Iterator[bytes], header: Header, line: int, settings: ReadSettings
) -> Iterator[Rows]:
    splitter, width = RowSplitter(header.separator), len(header.cells)
    rest = b""
    try:
        for block in blocks:
            if len(block) - block.rfind(b"\n", 0, -1) > MAX_RECORD_BYTES:
                last_line = line + rest.count(b"\n") + block.count(b"\n") - 1
                raise source.too_long(last_line, "is this a table?")
            rows, rest, line = splitter.split(rest + block, line, width, last=False)
            yield rows
            if len(rest) > MAX_RECORD_BYTES:
                raise source.too_long(line, "is a quote left open?")
    except UndecodableError:
        raise source.undecodable(line + rest.count(b"\n"), settings.encoding) from None
    if rest:
        yield splitter.split(rest, line, width, last=True)[0]
