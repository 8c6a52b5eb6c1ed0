"""Delimited text to rows in one compiled pass: numbers as a matrix, other cells as spans.

A frame library's reader pads a short row with nulls, loses its place at a stray quote and cannot
tell a row's line. Checking a block before handing it over costs as much as this whole pass.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumers.codecs.digits import Bytes, number_at
from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.kernels.compiled import borrowing_kernel, inlined

Spans = NDArray[np.int32]  # The last axis is start, stop and whether the cell was in quotes.

_NEWLINE, _QUOTE, _SPACE, _TAB = b'\n" \t'
_NO_BYTE = 0xFF  # UTF-8 never holds it.
_OPEN_QUOTE = -1  # In place of an offset or of a number of cells.
_LONGEST_SHARED = 64  # Longer cells seldom repeat, so they are not compared.

_U = np.uint64  # An unsigned index spares numba its test for a negative one.


class Dialect(NamedTuple):
    """What separates the cells of delimited text, and whether quotes enclose them."""

    separator: str
    has_quotes: bool = True

    @property
    def codes(self) -> tuple[int, int]:
        """The separator and the quote as bytes, for the kernels."""
        return ord(self.separator), _QUOTE if self.has_quotes else _NO_BYTE


@dataclass
class Rows:
    """Rows of the right width from one block, and where the scan stopped."""

    block: bytes
    lines: Ints  # (rows, 2): the first and last line of each.
    numbers: Floats  # (rows, number columns); NaN if the cell is empty or unread.
    texts: Spans  # (text columns, rows, 3)
    unread: Spans  # (cells, 3): the cells of number columns that are not plain numbers,
    unread_at: Ints  # and their positions in the flattened `numbers`.
    refused: dict[int, str]
    stop: int
    next_line: int

    def distinct(self, spans: Spans) -> tuple[list[str], Ints]:
        """The cells' trimmed texts, in order of first appearance, and each cell's among them."""
        firsts, codes = np.empty((2, len(spans)), np.int64)
        table = np.full(2 << len(spans).bit_length(), -1)  # Open addressing, under half full.
        count = _share(np.frombuffer(self.block, np.uint8), spans, table, firsts, codes)
        return _texts(self.block, *spans[firsts[:count]].T.tolist()), codes


def scan(
    dialect: Dialect,
    is_number: Flags,
    decimal: str | None,
    most_rows: int,
    block: bytes,
    start: int,
    line: int,
    is_last: bool,
) -> Rows:
    """Up to `most_rows` rows from offset `start`, which is on `line`. A block ends a line.

    With no `decimal` mark, only whole numbers are read. Unless the block `is_last`, the scan stops
    before a row whose quote is still open.
    """
    mark = ord(decimal) if decimal and decimal != dialect.separator else _NO_BYTE
    width, number_columns = len(is_number), int(is_number.sum())
    room = min(most_rows, (len(block) - start) // width + 1)
    lines, numbers = np.empty((room, 2), np.int64), np.empty((room, number_columns))
    texts = np.empty((width - number_columns, room, 3), np.int32)
    unread, unread_at = np.empty((numbers.size, 3), np.int32), np.empty(numbers.size, np.int64)
    faults = np.empty((room, 2), np.int64)
    rows, unread_count, fault_count, stop, line = _scan(
        np.frombuffer(block, np.uint8), start, line, is_last,
        *dialect.codes, mark, is_number,
        lines, numbers.ravel(), texts, unread, unread_at, faults,
    )  # fmt: skip
    return Rows(
        block,
        lines[:rows],
        numbers[:rows],
        texts[:, :rows],
        unread[:unread_count],
        unread_at[:unread_count],
        {line: _fault(cells, width) for line, cells in faults[:fault_count].tolist()},
        stop,
        line,
    )


def row_at(block: bytes, start: int, dialect: Dialect) -> tuple[list[str], int]:
    """One row of any width, and the offset after it. It has no cells if a quote is left open."""
    line_end = block.index(b"\n", start)
    if block.find(b'"', start, line_end) < 0:
        cells = block[start:line_end].decode().split(dialect.separator)
        return list(map(str.strip, cells)), line_end + 1
    text, spans = np.frombuffer(block, np.uint8), []
    while True:
        *span, end, _ = _cell(text, start, *dialect.codes)
        if end == _OPEN_QUOTE:
            return [], line_end + 1
        spans.append(span)
        start = end + 1
        if block[end] == _NEWLINE:
            return _texts(block, *map(list, zip(*spans, strict=True))), start


def _texts(block: bytes, starts: list[int], stops: list[int], quoted: list[int]) -> list[str]:
    return [
        (block[start:stop].replace(b'""', b'"') if own else block[start:stop]).decode().strip()
        for start, stop, own in zip(starts, stops, quoted, strict=True)
    ]


def _fault(cells: int, width: int) -> str:
    if cells == _OPEN_QUOTE:
        return "a quote is opened and never closed; if quotes are plain text, give --no-quotes"
    hint = "; a value that holds the separator must be in quotes" if cells > width else ""
    return f"the header has {width} cells, but this row has {cells}{hint}"


@borrowing_kernel
def _scan(
    text: Bytes, at: int, line: int, is_last: bool,
    separator: int, quote: int, decimal: int, is_number: Flags,
    lines: Ints, numbers: Floats, texts: Spans, unread: Spans, unread_at: Ints, faults: Ints,
) -> tuple[int, int, int, int, int]:  # fmt: skip
    """Fill the arrays of the last line. Each fault is a line and the number of cells on it."""
    width = len(is_number)
    rows = unread_count = fault_count = 0
    while at < len(text) and rows < len(lines) and fault_count < len(faults):
        row_start, unread_before = at, unread_count
        number_slot, text_slot = rows * (width - len(texts)), 0
        cells = filled = breaks = 0  # `filled` counts up to the last cell that is not empty.
        while True:
            wants_number = cells < width and is_number[_U(cells)]
            value, end = number_at(text, at, decimal) if wants_number else (np.nan, at)
            cells += 1
            if value == value and (text[_U(end)] == separator or text[_U(end)] == _NEWLINE):
                filled = cells
            else:
                start, stop, is_quoted, end, own_breaks = _cell(text, at, separator, quote)
                if end == _OPEN_QUOTE:
                    break
                breaks += own_breaks
                filled = cells if stop > start else filled
                if wants_number:
                    value, number_end = number_at(text, start, decimal)
                    if stop > start and (value != value or number_end != stop):
                        _put(unread, unread_count, start, stop, is_quoted)
                        unread_at[unread_count] = number_slot
                        unread_count += 1
                        value = np.nan
                elif cells <= width:
                    _put(texts[text_slot], rows, start, stop, is_quoted)
                    text_slot += 1
            if wants_number:
                numbers[_U(number_slot)] = value
                number_slot += 1
            at = end + 1
            if text[_U(end)] == _NEWLINE:
                break

        if end == _OPEN_QUOTE:
            if not is_last:
                return rows, unread_before, fault_count, row_start, line
            while text[at] != _NEWLINE:
                at += 1
            at, cells, filled = at + 1, _OPEN_QUOTE, 1
        if 0 < filled <= width <= cells:
            lines[rows, 0], lines[rows, 1] = line, line + breaks
            rows += 1
        else:
            unread_count = unread_before
            if filled:
                faults[fault_count, 0], faults[fault_count, 1] = line, cells
                fault_count += 1
        line += breaks + 1
    return rows, unread_count, fault_count, at, line


@inlined
def _put(spans: Spans, index: int, start: int, stop: int, is_quoted: int) -> None:
    spans[index, 0], spans[index, 1], spans[index, 2] = start, stop, is_quoted


@borrowing_kernel
def _cell(text: Bytes, at: int, separator: int, quote: int) -> tuple[int, int, int, int, int]:
    """The span of the cell at this offset, the offset of the byte that ends it, and its breaks.

    A cell is in quotes only if they enclose all of it. Any other quote is part of its text.
    """
    while text[_U(at)] != separator and (text[_U(at)] == _SPACE or text[_U(at)] == _TAB):
        at += 1
    if text[_U(at)] == quote:
        stop, breaks = at + 1, 0
        while stop < len(text) and (text[_U(stop)] != quote or text[_U(stop + 1)] == quote):
            breaks += text[_U(stop)] == _NEWLINE
            stop += 2 if text[_U(stop)] == quote else 1
        if stop == len(text):
            return at, at, 0, _OPEN_QUOTE, 0
        end = stop + 1
        while text[_U(end)] == _SPACE:
            end += 1
        if text[_U(end)] == separator or text[_U(end)] == _NEWLINE:
            return at + 1, stop, 1, end, breaks
    end = at
    while text[_U(end)] != separator and text[_U(end)] != _NEWLINE:
        end += 1
    stop = end
    while stop > at and text[_U(stop - 1)] == _SPACE:
        stop -= 1
    return at, stop, 0, end, 0


@borrowing_kernel
def _share(text: Bytes, spans: Spans, table: Ints, firsts: Ints, codes: Ints) -> int:
    """Give equal cells one code, and list each code's first cell. Returns how many there are."""
    size, count = len(table), 0
    for cell in range(len(spans)):
        start, length = spans[cell, 0], spans[cell, 1] - spans[cell, 0]
        code = count
        if length <= _LONGEST_SHARED:
            digest = _U(0)
            for at in range(start, start + length):
                digest = (digest + _U(text[_U(at)])) * _U(0x9E3779B97F4A7C15)
            slot = np.int64(digest >> _U(32)) & (size - 1)
            while table[slot] >= 0 and not _are_equal(text, spans, cell, firsts[table[slot]]):
                slot = (slot + 1) & (size - 1)
            if table[slot] < 0:
                table[slot] = count
            code = table[slot]
        codes[cell] = code
        if code == count:
            firsts[count] = cell
            count += 1
    return count


@inlined
def _are_equal(text: Bytes, spans: Spans, one: int, other: int) -> bool:
    length = spans[one, 1] - spans[one, 0]
    differences = (length ^ (spans[other, 1] - spans[other, 0])) | (spans[one, 2] ^ spans[other, 2])
    for offset in range(0 if differences else length):
        differences |= text[_U(spans[one, 0] + offset)] ^ text[_U(spans[other, 0] + offset)]
    return bool(differences == 0)
