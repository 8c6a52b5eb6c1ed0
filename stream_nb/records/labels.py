"""The classes of a model: which labels are the same, and the order in which they are shown."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Ints
from stream_nb.limits import MAX_CLASSES
from stream_nb.packing import Saved
from stream_nb.records.values import Label, is_blank, is_gap_word, label_key, label_text, plain
from stream_nb.wording import shown

__all__ = [
    "UNLABELLED",
    "Label",
    "Labels",
    "as_labels",
    "check_distinct",
    "label_array",
    "label_key",
    "label_text",
]

UNLABELLED = -1


def check_distinct(classes: Iterable[Any]) -> None:
    """Raise ValueError if two texts that are declared as classes are one label."""
    spellings: dict[str | None, str] = {}
    for label in map(plain, classes):
        if isinstance(label, str) and spellings.setdefault(key := label_key(label), label) != label:
            raise ValueError(
                f"{shown(spellings[key])} and {shown(label)} are one label, since tools rewrite"
                " numbers and booleans in these ways; list it once or, if they are two classes,"
                f" put a letter before each in the data, as in {shown('c' + label)}"
            )


class Labels:
    """Numbers each class as it first appears, and keeps its label in the type first seen."""

    def __init__(self) -> None:
        self.values: list[Label] = []
        self.declared: set[int] = set()  # Shown even when nothing is learned of them.
        self._by_key: dict[str | None, int] = {None: UNLABELLED}
        self._by_value: dict[Any, int] = {None: UNLABELLED}

    def __len__(self) -> int:
        return len(self.values)

    def find(self, label: Any) -> int | None:
        """The number of a label in any of its spellings, or None for one that is not a class."""
        return self._by_key.get(label_key(label))

    def known(self, label: Any) -> int:
        """The number of a label that has been met in this very form, or UNLABELLED."""
        try:
            return self._by_value.get(label, UNLABELLED)
        except TypeError:
            return UNLABELLED

    def add(self, labels: Iterable[Label]) -> list[int]:
        """The number of each label, which becomes a class if it is not one yet."""
        numbers = []
        for label in labels:
            number = self._by_key.setdefault(label_key(label), len(self.values))
            if number == len(self.values):
                self.values.append(label)
            self._by_value[label] = number
            numbers.append(number)
        return numbers

    def encode(
        self,
        labels: Sequence[Any],
        refused: dict[int, str],
        is_declared: Callable[[str], bool] = lambda _: False,
    ) -> tuple[Ints, list[Label]]:
        """Each row's class number, and the labels to `add` to make those numbers true.

        Rows in `refused` are unlabelled, and those with a bad label join them. A word for no
        value is a missing label, unless it is a class already or `is_declared`.
        """
        new: dict[str | None, tuple[int, Label]] = {}
        try:
            numbers = self._all_known(labels)
        except KeyError, TypeError:
            labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
            numbers = np.full(len(labels), UNLABELLED)
            seen = {**self._by_value}
            for row, label in enumerate(labels):
                if isinstance(label, str | int | float) and label in seen:
                    numbers[row] = seen[label]
                elif row not in refused:
                    try:
                        numbers[row] = seen[label] = self._number(plain(label), new, is_declared)
                    except ValueError as error:
                        refused[row] = str(error)
        if refused:
            numbers[list(refused)] = UNLABELLED
        return numbers, [label for _, label in new.values()]

    def _all_known(self, labels: Any) -> Ints:
        if isinstance(labels, np.ndarray):
            is_long = labels.dtype == np.int64 and len(labels) > 256
            if is_long and labels.min() >= 0 and labels.max() < MAX_CLASSES:
                counts = np.bincount(labels)
                counts[counts > 0] = self._all_known(np.flatnonzero(counts).tolist())
                return counts.take(labels)
            labels = labels.tolist()
        return np.fromiter(map(self._by_value.__getitem__, labels), np.int64, len(labels))

    def _number(
        self,
        label: Any,
        new: dict[str | None, tuple[int, Label]],
        is_declared: Callable[[str], bool],
    ) -> int:
        key = label_key(label)
        if key in self._by_key:
            return self._by_key[key]
        if is_blank(label) or (is_gap_word(label) and not is_declared(label)):
            return UNLABELLED
        if key not in new and len(self) + len(new) >= MAX_CLASSES:
            raise ValueError(
                f"label {shown(label)} would pass the limit of {MAX_CLASSES:,} classes;"
                " is the label field an id or a measurement?"
            )
        return new.setdefault(key, (len(self) + len(new), label))[0]

    def in_order(self, numbers: Iterable[int] | None = None) -> list[int]:
        """Class numbers, by default all, sorted by label: numbers before text."""
        numbers = range(len(self)) if numbers is None else numbers
        return sorted(numbers, key=lambda n: (isinstance(self.values[n], str), self.values[n]))

    def dump(self) -> Saved:
        return {"values": self.values, "declared": sorted(self.declared)}

    def restore(self, saved: Saved) -> None:
        values = msgspec.convert(saved["values"], list[Label])
        # Workers that each took their last new classes at once may together pass MAX_CLASSES.
        if self.add(values) != list(range(len(values))):
            raise ValueError("a class is blank or repeated")
        self.declared = msgspec.convert(saved["declared"], set[int])
        if not self.declared <= set(range(len(values))):
            raise ValueError("a declared class does not exist")


def label_array(labels: Sequence[Label | None]) -> np.ndarray[Any, Any]:
    """An array that keeps each label's type, which numpy would otherwise make common."""
    return np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


def as_labels(y: Any) -> list[Any]:
    """From anything that a model's methods take as `y`."""
    if hasattr(y, "iloc"):
        y = y.to_numpy(dtype=object, na_value=None) if y.isna().any(axis=None) else y.to_numpy()
    if isinstance(y, np.ndarray):
        return list((y[:, 0] if y.shape[1:] == (1,) else np.atleast_1d(y)).tolist())
    if isinstance(y, str) or not isinstance(y, Iterable):
        raise InputError(f"expected a label for each row, but got one {type(y).__name__}")
    return list(y.to_list() if hasattr(y, "to_list") else y)
