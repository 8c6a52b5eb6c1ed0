"""The type of each column of delimited text, so that a row equals the same record in JSON."""

import logging
from contextlib import suppress
from enum import Enum, auto

import polars as pl

from consumers.files.chunks import FrameChunk
from consumers.files.numbers import decimal_mark, is_ambiguous, to_numbers
from consumers.files.rows import Rows
from consumers.files.settings import Expected, ReadSettings
from stream_nb.encoding.values import shown
from stream_nb.errors import InputError

log = logging.getLogger(__name__)

SAMPLE_ROWS = 1_000
_STRAY_SHARE = 0.05  # Up to this share of words, a column holds numbers and some mistakes.
_CODE = r"^(0\d+|[1-9]\d{15,})$"  # As a number, it would lose a leading zero or its last digits.
_WHOLE = r"^(0|-?[1-9]\d{0,14})$"
_NUMBER_LIKE = r"^[-+(]?\p{Sc}? ?-?\d[\d.,]* ?[%\p{Sc})]?$"
_FLAGS = {"true": True, "false": False}


class Holds(Enum):
    NUMBERS = auto()
    WHOLE_NUMBERS = auto()
    FLAGS = auto()
    CATEGORIES = auto()
    TEXT = auto()


_BY_KIND = {
    "numeric": Holds.NUMBERS,
    "correlated": Holds.NUMBERS,
    "category": Holds.CATEGORIES,
    "text": Holds.TEXT,
    "presence": Holds.TEXT,
    "ignored": Holds.TEXT,
}


class CellReader:
    """Parses rows. The first `SAMPLE_ROWS` decide the types, so the size of a chunk never does."""

    def __init__(
        self,
        name: str,
        columns: list[str],
        separator: str,
        settings: ReadSettings,
        expected: Expected,
    ) -> None:
        self._name = name
        self._columns = columns
        self._separator = separator
        self._missing = ["", *settings.missing]
        self._mark = settings.decimal
        self._label = expected.label
        self._holds = {
            column: _BY_KIND[kind]
            for column in columns
            if column != self._label and (kind := expected.kind_of(column)) in _BY_KIND
        } | dict.fromkeys(expected.verbatim, Holds.TEXT)
        self._awaiting_first_value: set[str] = set()

    def study(self, sample: bytes) -> None:
        """Decide the decimal mark, and the type of each column that has a value in the sample."""
        frame = self._parse(sample, set(), n_rows=SAMPLE_ROWS)
        names = [n for n in frame.columns if self._holds.get(n, Holds.NUMBERS) is Holds.NUMBERS]
        if not names or frame.is_empty():
            return
        cells = self._trimmed(_stacked(frame, names))
        self._mark = self._mark or decimal_mark(cells)
        self._decide(names, cells)

    def _decide(self, names: list[str], cells: pl.Series) -> None:
        """Type the columns that are stacked in `cells`."""
        tests = pl.DataFrame(
            {
                "values": cells.is_not_null(),
                "numbers": to_numbers(cells, self._mark).is_not_null(),
                "wholes": cells.str.contains(_WHOLE),
                "codes": cells.str.contains(_CODE),
                "flags": cells.str.to_lowercase().is_in(list(_FLAGS)),
                "alike": cells.str.contains(_NUMBER_LIKE),
            }
        )
        counts = tests.fill_null(False).to_numpy().reshape(len(names), -1, tests.width).sum(axis=1)
        for name, (values, numbers, wholes, codes, flags, alike) in zip(names, counts, strict=True):
            if name in self._holds or not values:
                continue
            enough = values * (1 - _STRAY_SHARE)
            if name == self._label:
                self._holds[name] = Holds.WHOLE_NUMBERS if wholes == values else Holds.TEXT
            elif flags >= enough or (numbers >= enough and not codes):
                self._holds[name] = Holds.FLAGS if flags >= enough else Holds.NUMBERS
                self._awaiting_first_value.add(name)
            else:
                self._holds[name] = Holds.TEXT
                if 2 * alike > values:
                    log.warning(
                        "%s: column %s is read as text, since not all its values are plain"
                        " numbers; --numeric or --category settles it",
                        *(self._name, shown(name)),
                    )

    def read(self, rows: Rows) -> FrameChunk:
        frame = self._parse_with_numbers(rows.data)
        chunk = FrameChunk(frame, rows.lines, rows.refused)
        typed: list[pl.Series] = []
        numbers = []
        for name, dtype in frame.schema.items():
            if dtype != pl.String:
                if name in self._awaiting_first_value and frame[name].count():
                    self._awaiting_first_value.remove(name)
            elif self._holds.get(name) is Holds.NUMBERS:
                numbers.append(name)
            else:
                typed.append(self._typed(self._trimmed(frame[name]), chunk))
        if numbers:
            typed += self._numbers(numbers, self._trimmed(_stacked(frame, numbers)), chunk)
        chunk.frame = frame.with_columns(typed)
        if self._label in frame.columns:
            repeats = frame[self._label].str.strip_chars() == self._label
            for row in repeats.arg_true():
                chunk.refused[int(rows.lines[row])] = "this row repeats the header"
        return chunk.without_refused()

    def _parse_with_numbers(self, rows: bytes) -> pl.DataFrame:
        """Let polars read the numbers, which is several times faster, if it can read them all."""
        numbers = {name for name, holds in self._holds.items() if holds is Holds.NUMBERS}
        # polars would take 1.234 for a fraction even where the decimal mark is a comma.
        if numbers and self._mark != ",":
            with suppress(pl.exceptions.ComputeError):
                numeric_markers = to_numbers(pl.Series(self._missing), ".").is_finite().any()
                return self._parse(rows, set() if numeric_markers else numbers)
            with suppress(pl.exceptions.ComputeError):
                return self._parse(rows, numbers, null_values=self._missing)
        return self._parse(rows, set())

    def _parse(
        self,
        rows: bytes,
        numbers: set[str],
        n_rows: int | None = None,
        null_values: list[str] | None = None,
    ) -> pl.DataFrame:
        # A column with no name is a saved row index, or comes of a separator that ends each row.
        names = [name or f"\0{position}" for position, name in enumerate(self._columns)]
        schema = {name: pl.Float64() if name in numbers else pl.String() for name in names}
        frame = pl.read_csv(
            rows,
            has_header=False,
            separator=self._separator,
            schema=schema,
            n_rows=n_rows,
            null_values=null_values,
        )
        return frame if all(self._columns) else frame[[name for name in self._columns if name]]

    def _trimmed(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars()
        return cells.set(cells.is_in(self._missing).fill_null(False), None)

    def _typed(self, cells: pl.Series, chunk: FrameChunk) -> pl.Series:
        if cells.name not in self._holds:
            if not cells.count():
                return pl.Series(cells.name, [None] * len(cells))
            self._decide([cells.name], cells.drop_nulls().head(1))
        match self._holds[cells.name]:
            case Holds.TEXT:
                return cells
            case Holds.CATEGORIES:
                return cells.str.replace(r"^(-?\d+)[.,]0{1,2}$", "${1}")
            case Holds.NUMBERS:
                return self._numbers([cells.name], cells, chunk)[0]
            case Holds.FLAGS:
                values = cells.str.to_lowercase().replace_strict(_FLAGS, default=None)
            case Holds.WHOLE_NUMBERS:
                values = cells.str.extract(_WHOLE).cast(pl.Int64, strict=False)
        self._keep_strays(cells.name, cells, values, chunk)
        return values

    def _numbers(self, names: list[str], cells: pl.Series, chunk: FrameChunk) -> list[pl.Series]:
        size = len(chunk)
        if self._mark is None and (unclear := is_ambiguous(cells)).any():
            first = unclear.arg_true()[0]
            raise InputError(
                f"{self._name}, line {chunk.places[first % size]}: the comma in"
                f" {shown(cells[first])} (column {shown(names[first // size])}) may mark decimals"
                " or thousands; give the decimal mark, as --decimal , or --decimal ."
            )
        numbers = to_numbers(cells, self._mark)
        columns = [numbers.slice(i * size, size).alias(name) for i, name in enumerate(names)]
        for i, column in enumerate(columns):
            self._keep_strays(column.name, cells.slice(i * size, size), column, chunk)
        return columns

    def _keep_strays(
        self, name: str, cells: pl.Series, values: pl.Series, chunk: FrameChunk
    ) -> None:
        """Pass on the cells that are not of their column's type, for the model to judge."""
        if values.null_count() > cells.null_count():
            first_value = next(iter(values.is_not_null().arg_true()), len(values))
            for row in (values.is_null() & cells.is_not_null()).arg_true():
                line = int(chunk.places[row])
                # As a field's first value, a stray would make the model take it for text.
                if name in self._awaiting_first_value and row < first_value:
                    chunk.refused[line] = (
                        f"column {shown(name)} holds {self._holds[name].name.lower()} but got"
                        f" {shown(cells[row])}; declare it with --category or --ignore,"
                        " or name the value with --missing"
                    )
                else:
                    chunk.strays.setdefault(line, {})[name] = cells[row]
        if values.count():
            self._awaiting_first_value.discard(name)


def _stacked(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    """The columns end to end: one call on a long series costs less than many on short ones."""
    return pl.concat([frame[name] for name in names], rechunk=True)
