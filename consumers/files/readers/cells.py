"""Scanned rows to typed columns. A cell that misfits its column refuses its row."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from consumers.files.readers.chunks import CellChunk, Objects
from consumers.files.readers.columns import (
    BY_KIND,
    WHOLE,
    Holds,
    counts_rows,
    is_id_or_time,
    is_nearly_numbers,
    judged,
)
from consumers.files.readers.numbers import decimal_mark, is_ambiguous, to_number
from consumers.files.readers.scanner import Rows
from consumers.files.readers.settings import Expected, ReadSettings
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Ints
from stream_nb.kinds import Kind
from stream_nb.records.values import TRUTHS, is_gap_word, to_category, to_flag
from stream_nb.wording import shown

log = logging.getLogger(__name__)

_TOTALS = {
    spelled(word) + end
    for word in ("total", "totals", "grand total", "subtotal")
    for spelled in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
}
_TOTALS_ROW = "this looks like a row of totals; if not, give the first column to --category"
_CELLS_FOR_THE_MARK = 50  # From each column.
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.000")  # With a decimal comma, 3.000 is not 3.
_MISFIT = object()


class CellReader:
    """Types the cells of one file. Its first rows decide how, so the size of a chunk never does."""

    def __init__(
        self,
        file: str,
        columns: list[str],
        sample: Sequence[Counter[str]],
        separator: str,
        settings: ReadSettings,
        expected: Expected,
    ) -> None:
        self._file, self._label, self._separator = file, expected.label, separator
        self._listed_gaps, self._has_gap_words = {"", *settings.missing}, not settings.missing
        self._missing_numbers = [
            value for cell in settings.missing if (value := to_number(cell, ".")) is not None
        ]
        # A first column with no name is a saved row index.
        self._names = [name for name in columns if name]
        kinds = {name: expected.kind_of(name) for name in self._names if name != self._label}
        self._holds = {name: BY_KIND[kind] for name, kind in kinds.items() if kind in BY_KIND}
        self._holds |= dict.fromkeys(expected.verbatim, Holds.IDS)
        self._ignored = {name for name, kind in kinds.items() if kind in (Kind.IGNORED, Kind.TIME)}
        self._mark = settings.decimal
        self._study(list(zip(columns, sample, strict=True)))
        self.is_number = np.array([self._holds.get(name) is Holds.NUMBERS for name in columns])
        self._number_names = tuple(n for n, own in zip(columns, self.is_number, strict=True) if own)
        self._text_names = [n for n, own in zip(columns, self.is_number, strict=True) if not own]
        first = self._names[0]
        self._may_hold_totals = (
            bool(self._number_names)
            and self._holds.get(first) is not Holds.CATEGORIES
            and sum(sample[columns.index(first)][word] for word in _TOTALS) <= 1
        )

    @property
    def usual_mark(self) -> str | None:
        """The decimal mark to read 1.234 by. Where commas separate cells, it is a point."""
        return self._mark or ("." if self._separator == "," else None)

    def _is_gap(self, cell: str) -> bool:
        return cell in self._listed_gaps or (self._has_gap_words and is_gap_word(cell))

    def _study(self, sample: list[tuple[str, Counter[str]]]) -> None:
        filled = {
            name: Counter({cell: n for cell, n in cells.items() if not self._is_gap(cell)})
            for name, cells in sample
            if name and not all(map(self._is_gap, cells))
        }
        for name, cells in filled.items():
            if name not in self._holds:
                self._holds[name] = judged(cells, self._mark or ".,", name == self._label)
                if name not in self._ignored and (doubt := self._doubt(name, cells)):
                    log.warning("%s: column %s %s", self._file, shown(name), doubt)
        for position, (name, cells) in enumerate(sample):
            if position and not name and not all(map(self._is_gap, cells)):
                log.warning("%s: column %d has no name, and is left out", self._file, position + 1)
        numeric = [cells for name, cells in filled.items() if self._holds[name] is Holds.NUMBERS]
        self._mark = self._mark or decimal_mark(
            cell for cells in numeric for cell in list(cells)[:_CELLS_FOR_THE_MARK]
        )
        self._firsts = {name: next(iter(cells)) for name, cells in filled.items()}

    def _doubt(self, name: str, cells: Counter[str]) -> str | None:
        holds = self._holds[name]
        if holds is Holds.TEXT and is_nearly_numbers(cells):
            return "is read as text, since not all of it is numbers; --numeric or --text settles it"
        if holds is Holds.NUMBERS and counts_rows(cells) and not is_id_or_time(name, 0):
            return "only counts the rows; if it is an id, give it to --ignore"
        return None

    def read(self, rows: Rows) -> CellChunk:
        """The typed columns of some scanned rows, without the rows that are refused."""
        places = rows.lines[:, 0]
        chunk = CellChunk(
            self._names,
            self._number_names,
            rows.numbers,
            {},
            places,
            rows.refused,
            self._has_gap_words,
        )
        if len(rows.unread):
            self._read_odd_numbers(rows, chunk)
        if self._missing_numbers:
            chunk.numbers[np.isin(chunk.numbers, self._missing_numbers)] = np.nan
        for name, spans in zip(self._text_names, rows.texts, strict=True):
            if name:
                cells, codes = rows.distinct(spans)
                chunk.others[name] = self._column(name, cells, codes, chunk)
                self._refuse_headings(name, cells, codes, chunk)
        return chunk.without_refused()

    def _read_odd_numbers(self, rows: Rows, chunk: CellChunk) -> None:
        cells, codes = rows.distinct(rows.unread)
        at_row, at_column = np.divmod(rows.unread_at, len(self._number_names))
        values: list[float] = []
        is_misfit = np.zeros(len(cells), np.bool_)
        for code, cell in enumerate(cells):
            try:
                value = math.nan if self._is_gap(cell) else self._number(cell)
            except _AmbiguousError:
                first = int((codes == code).argmax())
                name = self._number_names[at_column[first]]
                raise self._ambiguity(cell, name, chunk.places[at_row[first]]) from None
            is_misfit[code] = value is None
            values.append(math.nan if value is None else value)
        chunk.numbers[at_row, at_column] = np.array(values)[codes]
        for index in np.flatnonzero(is_misfit[codes]).tolist():
            name, cell = self._number_names[at_column[index]], cells[codes[index]]
            if not self._refuses(name, cell, int(chunk.places[at_row[index]]), chunk):
                strays = chunk.others.setdefault(name, np.full(len(chunk), None))
                strays[at_row[index]] = cell

    def _number(self, cell: str) -> float | None:
        """The first cell that proves the decimal mark settles it for the rest of the file."""
        self._mark = self._mark or decimal_mark([cell])
        if not self._mark and is_ambiguous(cell) and ("," in cell or not self.usual_mark):
            raise _AmbiguousError
        number = to_number(cell, self._mark or ".")
        return TRUTHS.get(cell.lower()) if number is None else number

    def _ambiguity(self, cell: str, name: str, line: int) -> InputError:
        return InputError(
            f"{self._file}, line {line}: the {'comma' if ',' in cell else 'point'} in {shown(cell)}"
            f" (column {shown(name)}) may mark decimals or thousands; give the decimal mark,"
            " as --decimal , or --decimal ."
        )

    def _column(self, name: str, cells: list[str], codes: Ints, chunk: CellChunk) -> Objects:
        if name not in self._holds and (given := [c for c in cells if not self._is_gap(c)]):
            self._firsts[name] = given[0]
            self._holds[name] = judged(Counter(given[:1]), ".,", name == self._label)
        # Whether a word such as NA is a category or a class is for the model to say.
        holds, missing = self._holds.get(name, Holds.TEXT), self._listed_gaps
        values: list[Any] = []
        if holds in (Holds.TEXT, Holds.IDS):
            gaps = missing if holds is Holds.TEXT else {""}
            values = [None if cell in gaps else cell for cell in cells]
            return np.array(values, object)[codes]
        for code, cell in enumerate(cells):
            try:
                values.append(None if cell in missing else self._value(cell, holds))
            except _AmbiguousError:
                raise self._ambiguity(cell, name, chunk.places[(codes == code).argmax()]) from None
        column: Objects = np.array(values, object)[codes]
        if _MISFIT in values:
            for row in np.flatnonzero(column == _MISFIT).tolist():
                column[row] = cells[codes[row]]
                self._refuses(name, column[row], int(chunk.places[row]), chunk)
        return column

    def _value(self, cell: str, holds: Holds) -> Any:
        match holds:
            case Holds.NUMBERS | Holds.FLAGS if self._is_gap(cell):
                return None
            case Holds.NUMBERS:
                return _MISFIT if (number := self._number(cell)) is None else number
            case Holds.FLAGS:
                return _flag(cell)
            case Holds.WHOLE_LABELS if whole := WHOLE.fullmatch(cell):
                return int(whole[1])
            case Holds.CATEGORIES if whole := WHOLE.fullmatch(cell):
                return whole[1]
            case Holds.CATEGORIES if self._mark == "," and _THOUSANDS.fullmatch(cell):
                return cell.replace(".", "")
            case Holds.CATEGORIES:
                return to_category(cell)
        return unicodedata.normalize("NFC", cell)

    def _refuses(self, name: str, cell: str, line: int, chunk: CellChunk) -> bool:
        """Refuse a misfit's row, unless no model would use its column."""
        if name == self._names[0] and cell in _TOTALS:
            chunk.refused[line] = _TOTALS_ROW
        elif self._is_left_out(name):
            return False
        chunk.refused.setdefault(
            line,
            f"column {shown(name)} holds {self._holds[name].name.lower()} but got {shown(cell)};"
            " if that means no value, name it with --missing,"
            " or else give the column to --category",
        )
        return True

    def _is_left_out(self, name: str) -> bool:
        if (first := self._firsts.pop(name, None)) and is_id_or_time(
            name, to_number(first, self._mark or ".") or 0.0
        ):
            self._ignored.add(name)
        return name in self._ignored

    def _refuse_headings(self, name: str, cells: list[str], codes: Ints, chunk: CellChunk) -> None:
        """Refuse the rows that describe the table: its header again, or its totals."""
        found = {}
        if name == self._label and name in cells:
            found[cells.index(name)] = "this row repeats the header"
        if name == self._names[0] and self._may_hold_totals and not _TOTALS.isdisjoint(cells):
            found |= {code: _TOTALS_ROW for code, cell in enumerate(cells) if cell in _TOTALS}
        for code, reason in found.items():
            chunk.refused |= dict.fromkeys(chunk.places[codes == code].tolist(), reason)


def _flag(cell: str) -> Any:
    try:
        return TRUTHS.get(cell.lower(), to_flag(cell))
    except ValueError:
        return _MISFIT


class _AmbiguousError(Exception):
    pass
