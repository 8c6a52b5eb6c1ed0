"""Where a table starts in delimited text, what separates its cells, and its columns' names."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from consumers.files.readers.scanner import Dialect, row_at
from consumers.files.readers.settings import Expected, ReadSettings
from stream_nb.errors import InputError
from stream_nb.wording import shown

log = logging.getLogger(__name__)

_SEPARATORS = "\t;|,"  # A tie goes to the first, since commas also turn up inside values.
# Enough rows to outnumber those of any title. Blank ones are cheap, but must end too.
_ROWS_SEARCHED, _MOST_BLANK_ROWS = 50, 1_000
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?\n')


class Header(NamedTuple):
    """A row that may be the header: its cells, how they were split, and where it is."""

    dialect: Dialect
    cells: list[str]
    line: int
    end: int  # The offset of the first byte after it.


def find_header(name: str, start: bytes, settings: ReadSettings, expected: Expected) -> Header:
    """The header among the first rows of a file, below any title."""
    hint = _EXCEL_HINT.match(start)
    separators = settings.separator or (hint[1].decode() if hint else _SEPARATORS)
    offset = hint.end() if hint else 0
    if settings.header_line:
        offset = sum(len(line) + 1 for line in start.split(b"\n")[: settings.header_line - 1])
    dialects = [Dialect(mark, settings.quotes is not False) for mark in separators]
    rows = max((_first_rows(start, offset, dialect) for dialect in dialects), key=_regularity)
    if not rows and settings.header_line and start.strip():
        raise InputError(f"{name}: there is no header on line {settings.header_line}")
    if not rows:
        raise InputError(f"{name}: there is no header; the file is empty")
    if settings.header_line:
        return rows[0]
    known = set(map(_folded, expected.names))
    width, _ = _usual_width(rows)

    def likeness(row: Header) -> tuple[bool, int, bool]:
        is_wide = 2 * sum(map(bool, row.cells)) >= width
        return is_wide, len(known.intersection(map(_folded, row.cells))), len(row.cells) >= width

    # The header is no lower than the first row that fills the table's width, and its neighbour.
    full = (i for i, row in enumerate(rows) if sum(map(bool, row.cells)) >= max(width, 3))
    header = max(rows[: next(full, len(rows)) + 2], key=likeness)
    if header is not rows[0]:
        log.warning(
            "%s: the header is taken from line %d, and what is above it is skipped;"
            " --header-line chooses another",
            *(name, header.line),
        )
    return header


def _first_rows(text: bytes, offset: int, dialect: Dialect) -> list[Header]:
    rows: list[Header] = []
    for _ in range(_MOST_BLANK_ROWS + _ROWS_SEARCHED):
        if offset >= len(text) or len(rows) == _ROWS_SEARCHED:
            break
        cells, end = row_at(text, offset, dialect)
        if any(cells):
            rows.append(Header(dialect, cells, text.count(b"\n", 0, offset) + 1, end))
        offset = end
    return rows


def _usual_width(rows: list[Header]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)


def _regularity(rows: list[Header]) -> tuple[float, bool]:
    width, count = _usual_width(rows)
    if width > 1:
        return count / len(rows), False
    return 0, bool(rows) and rows[0].dialect.separator == ","


def _folded(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def column_names(name: str, cells: Sequence[str], known: Iterable[str]) -> list[str]:
    """Each column's name, spelled as the caller knows it if only case and spaces differ."""
    present = set(cells)
    wanted = set(known)
    absent = {_folded(field): field for field in sorted(wanted - present)}
    names = [cell if cell in wanted else absent.get(_folded(cell), cell) for cell in cells]
    if twice := [column for column, count in Counter(names).items() if column and count > 1]:
        raise InputError(
            f"{name}: two columns are named {shown(twice[0])}; rename one,"
            " or give the header's line with --header-line"
        )
    return names
