"""Delimited text cut into whole rows that polars is sure to read as they were meant.

polars expects RFC 4180: it pads a short row with nulls, and a stray quote makes it lose its
place. So a block is checked first, with a few array operations, and only one that fails is
tidied row by row.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_nb.arrays import Ints

_NEWLINE, _QUOTE, _SPACE = b'\n" '
_IN_QUOTES = rb'[^"]*+(?:""[^"]*+)*+'


@dataclass
class Rows:
    """Rows of one width in RFC 4180, the line on which each starts, and those refused."""

    data: bytes
    lines: Ints
    refused: dict[int, str] = field(default_factory=dict)


class Row(NamedTuple):
    cells: list[bytes] | None  # As RFC 4180 writes them. None if a quote is still open.
    end: int


class RowSplitter:
    def __init__(self, separator: str) -> None:
        self.separator = mark = separator.encode()
        self._blank = mark + b" \t\n"
        stop = re.escape(mark) + rb"\n"
        self._cell = re.compile(
            rb' *(?:("%b") *(?=[%b])|("%b\Z))|([^%b]*)' % (_IN_QUOTES, stop, _IN_QUOTES, stop)
        )

    def row_at(self, block: bytes, start: int) -> Row:
        end = block.index(b"\n", start)
        if block.find(b'"', start, end) < 0:
            return Row(block[start:end].split(self.separator), end + 1)
        cells = []
        while True:
            found = self._cell.match(block, start)
            assert found  # The last alternative matches anything.
            quoted, unclosed, bare = found.groups()
            if unclosed:
                return Row(None, end + 1)
            cells.append(quoted or (b'"%b"' % bare.replace(b'"', b'""') if b'"' in bare else bare))
            start = found.end() + 1
            if block[start - 1] == _NEWLINE:
                return Row(cells, start)

    def is_blank(self, text: bytes) -> bool:
        return not text.strip(self._blank)

    def split(self, block: bytes, line: int, width: int, last: bool) -> tuple[Rows, bytes, int]:
        """The rows of a block that starts on `line`; what is unfinished; and where that starts."""
        regular = None if last else self._regular(block, line, width)
        return regular or self._tidied(block, line, width, last)

    def _regular(self, block: bytes, line: int, width: int) -> tuple[Rows, bytes, int] | None:
        text = np.frombuffer(block, np.uint8)
        breaks = np.flatnonzero(text == _NEWLINE)
        separators = text == self.separator[0]
        closing = np.arange(len(breaks))  # Which of the line breaks end a row.
        if b'"' in block:
            is_quote = text == _QUOTE
            quotes = np.flatnonzero(is_quote)
            neighbours = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
            if not np.isin(neighbours, (self.separator[0], _NEWLINE, _QUOTE)).all():
                return None
            outside = ~np.logical_xor.accumulate(is_quote)
            separators &= outside
            closing = closing[outside[breaks]]
        if not len(closing):
            return None
        ends = breaks[closing] + 1
        starts = np.concatenate([[0], ends[:-1]])
        widths = np.add.reduceat(separators[: ends[-1]].view(np.uint8), starts, dtype=np.uint32) + 1
        if (widths != width).any():
            return None
        maybe_blank = np.isin(text[starts], list(self._blank))
        for start, end in zip(starts[maybe_blank], ends[maybe_blank], strict=True):
            if self.is_blank(block[start:end]):
                return None
        lines = line + np.concatenate([[0], closing + 1])
        return Rows(block[: ends[-1]], lines[:-1]), block[ends[-1] :], int(lines[-1])

    def _tidied(self, block: bytes, line: int, width: int, last: bool) -> tuple[Rows, bytes, int]:
        kept, lines, refused = [], [], {}
        start = 0
        while start < len(block):
            cells, end = self.row_at(block, start)
            if cells is None:
                if not last:
                    break
                refused[line] = "a quote is opened and never closed"
            elif self.is_blank(block[start:end]):
                pass
            elif len(cells) < width or not self.is_blank(b"".join(cells[width:])):
                refused[line] = f"the header has {width} cells, but this row has {len(cells)}"
                if len(cells) > width:
                    refused[line] += "; a value that holds the separator must be in quotes"
            else:
                kept.append(self.separator.join(cells[:width]) + b"\n")
                lines.append(line)
            line += block.count(b"\n", start, end)
            start = end
        return Rows(b"".join(kept), np.array(lines, np.int64), refused), block[start:], line
