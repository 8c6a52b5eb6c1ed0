"""Notices when a stream's fields change: the usual sign of a rename upstream."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from stream_nb.limits import MAX_FIELDS
from stream_nb.records.table import Table
from stream_nb.wording import abridged, shown

log = logging.getLogger(__name__)

# A field is usual if it was in nearly all of one window, and missing if in none of a later one.
# At this size and share, chance alone will not take a usual field out of a whole window.
_WINDOW = 100
_USUAL_SHARE = 0.99


@dataclass(slots=True)
class FieldWatch:
    """Watches which fields records have, and logs those that appear or vanish.

    `missing` and `new` are for metrics.
    """

    unwatched: Collection[str] = ()  # Such as the label, which may come and go.
    missing: set[str] = field(default_factory=set)
    new: set[str] = field(default_factory=set)
    _seen: set[str] = field(default_factory=set)
    _usual: set[str] = field(default_factory=set)
    _counts: Counter[str] = field(default_factory=Counter)
    _rows: int = 0
    _recently_new: list[str] = field(default_factory=list)

    def observe(self, table: Table) -> None:
        """Count the fields of `Outcome.table`, in which nested ones have their full names."""
        for block in table.blocks:
            gaps = np.isnan(block.matrix)
            counts = len(gaps) - (
                gaps.sum(axis=0) if gaps.any() else np.zeros(len(block.names), int)
            )
            self._counts.update(dict(zip(block.names, counts.tolist(), strict=True)))
        for column in table.columns:
            self._counts[column.name] += column.filled
        self._rows += table.size - len(table.refused)
        if self._rows >= _WINDOW:
            self._close_window()

    def _close_window(self) -> None:
        present = {name for name, count in self._counts.items() if count}.difference(self.unwatched)
        appeared = sorted(present - self._seen)[: max(MAX_FIELDS - len(self._seen), 0)]
        vanished = sorted(self._usual - present)
        if appeared and self._seen:
            log.warning("new in the input: %s", _listed(appeared))
            self.new.update(appeared)
        recently_new, self._recently_new = self._recently_new, appeared if self._seen else []
        if vanished:
            suspects = recently_new + self._recently_new
            hint = f"; renamed to {_listed(suspects)}?" if suspects else ""
            log.warning(
                "missing from the input, though usual so far: %s%s", _listed(vanished), hint
            )
        self._seen.update(appeared)
        self.missing = (self.missing - present).union(vanished)
        self._usual -= self.missing
        self._usual |= {
            n for n in present & self._seen if self._counts[n] >= _USUAL_SHARE * self._rows
        }
        self._counts, self._rows = Counter(), 0


def _listed(names: list[str]) -> str:
    return abridged(list(map(shown, names)))
