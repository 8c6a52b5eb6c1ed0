"""What each column of delimited text holds, so that a row equals the same record in JSON."""

import re
from collections import Counter
from enum import Enum, auto
from itertools import filterfalse

import numpy as np

from consumers.files.readers.numbers import to_number
from stream_nb.encoding.schema import Schema
from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.records.table import from_records
from stream_nb.records.values import TRUTHS

WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,14})(?:[.,]0{1,2})?")

_STRAY_SHARE = 0.05  # Up to this share of words, a column holds numbers and some mistakes.
_MEASURED = 20  # So many different numbers beside a word or two are no set of categories.
_INTEGER_OR_FRACTION = {mark: re.compile(rf"-?\d+([{mark}]\d+)?") for mark in ".,"}
_CODE = re.compile(r"0\d+|[1-9]\d{15,}")  # As a number, it would lose its first or last digits.


class Holds(Enum):
    """What a column's cells are made into."""

    NUMBERS = auto()
    FLAGS = auto()
    TEXT = auto()
    CATEGORIES = auto()
    LABELS = auto()
    WHOLE_LABELS = auto()
    IDS = auto()


BY_KIND = {
    Kind.NUMERIC: Holds.NUMBERS,
    Kind.CORRELATED: Holds.NUMBERS,
    Kind.CATEGORY: Holds.CATEGORIES,
    Kind.TEXT: Holds.TEXT,
    Kind.PRESENCE: Holds.TEXT,
}


def judged(cells: Counter[str], marks: str, is_label: bool) -> Holds:
    """What a column with these cells holds, if its decimal mark is one of `marks`."""
    if is_label:
        return Holds.WHOLE_LABELS if all(map(WHOLE.fullmatch, cells)) else Holds.LABELS
    strays = _STRAY_SHARE * cells.total()
    if sum(count for cell, count in cells.items() if cell.lower() not in TRUTHS) <= strays:
        return Holds.FLAGS
    odd = filterfalse(_INTEGER_OR_FRACTION[marks[0]].fullmatch, cells)
    words = [cell for cell in odd if all(to_number(cell, mark) is None for mark in marks)]
    is_measured = len(words) <= 2 and len(cells) - len(words) >= _MEASURED
    is_mostly_numbers = sum(cells[word] for word in words) <= strays
    if (is_measured or is_mostly_numbers) and not any(map(_CODE.fullmatch, cells)):
        return Holds.NUMBERS
    return Holds.TEXT


def is_nearly_numbers(cells: Counter[str]) -> bool:
    """Whether most cells of a column of text are numbers, and not codes."""
    plain = (c for c in cells if to_number(c, ".") is not None or to_number(c, ",") is not None)
    return 2 * sum(cells[cell] for cell in plain if not _CODE.fullmatch(cell)) > cells.total()


def counts_rows(cells: Counter[str]) -> bool:
    """Whether a column's cells go 1, 2, 3 and so on, from any start."""
    first = next(iter(cells))
    if not (first.isdecimal() and len(first) < 16 and len(cells) == cells.total() >= _MEASURED):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(first)))


def is_id_or_time(name: str, value: float) -> bool:
    """Whether a field that starts with this number is no measurement to a model."""
    found = Schema(Options()).infer(from_records([{name: value}]), np.ones(1, np.bool_), (), {})
    return any(field.kind in (Kind.IGNORED, Kind.TIME) for field, _ in found.values())
