"""Two fields at a time, for what they say together that they do not say apart.

A pair's evidence is log P(class given both cells) - log of what Naive Bayes makes of the two
cells alone, on which the first falls back (after Webb's averaged dependence estimators, 2005).

Which fields are paired, and how they are cut, is fitted. When that changes, or differs in a model
that is merged, the counts are shared out among the new cells. So they are close, but not exact.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.encoding.encoder import VALUES
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints, Keys, enlarged
from stream_nb.kernels.compiled import borrowing_kernel, inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store, where
from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.packing import Saved, pack, rough_counts, unpack
from stream_nb.views.base import (
    GAIN,
    INFLATION,
    LABEL,
    ROUNDING,
    SCORED,
    UNIT,
    Round,
    Sort,
    Span,
    Term,
    Transfer,
    View,
)  # fmt: skip
from stream_nb.views.members import MOST_RANGES, Member, chosen
from stream_nb.wording import ranged

_PAIRS = Sort("pairs", 0.0)
_ALONE, _TOGETHER = range(2)  # The m of each m-estimate, in a setting.
_GROWTH, _LONGEST_WAIT = 2, 2**18  # In records. Each new cutting blurs the counts a little.
# In all pairs and classes, to fit a cache and a delta. Counts that fade take twice the room.
_MOST_COUNTS = 200_000
GAP = -1  # In place of a cell.


class Layout:
    """Where the counts of some members lie in one table: first each alone, and then each pair."""

    def __init__(self, members: tuple[Member, ...] = (), fitted_at: int = 0) -> None:
        self.members, self.fitted_at = members, fitted_at
        self.pairs = list(combinations(range(len(members)), 2))
        self.sizes = np.array([member.cells for member in members], np.int64)
        # A member's first row has its counts in all its cells.
        lengths = [*(self.sizes + 1), *(self.sizes[a] * self.sizes[b] for a, b in self.pairs)]
        self.starts: Ints = np.cumsum([0, *lengths], dtype=np.int64)
        self.terms = tuple(Term(_PAIRS, (members[a].name, members[b].name)) for a, b in self.pairs)
        self.edges = np.full((len(members), MOST_RANGES), np.inf)
        for edges, member in zip(self.edges, members, strict=True):
            edges[: len(member.edges)] = member.edges

    def __deepcopy__(self, _: object) -> Self:
        return self  # It never changes.

    def is_later_than(self, other: Self) -> bool:
        """Between two that were fitted on as many records, all workers choose the same."""
        return (self.fitted_at, self.members) > (other.fitted_at, other.members)

    def moved(self, table: Floats, old: Self) -> Floats:
        """A table that has the `old` layout, in this one."""
        if self.members == old.members:
            return table
        moved = np.zeros((self.starts[-1], table.shape[1]))
        places = {(own.name, own.source): at for at, own in enumerate(old.members)}
        was = [places.get((own.name, own.source)) for own in self.members]
        shares = {
            at: self.members[at].shares_of(old.members[before]).T
            for at, before in enumerate(was)
            if before is not None
        }
        old_pairs = {pair: len(old.members) + at for at, pair in enumerate(old.pairs)}

        def part(layout: Layout, of: Floats, at: Any) -> Floats:
            return of[layout.starts[at] : layout.starts[at + 1]]

        for at, own in shares.items():
            counts = part(old, table, was[at])
            part(self, moved, at)[:] = np.vstack([counts[:1], own @ counts[1:]])
        for at, (a, b) in enumerate(self.pairs, len(self.members)):
            if a in shares and b in shares:
                counts = part(old, table, old_pairs[was[a], was[b]])  # type: ignore[index]
                counts = (shares[a] @ counts.reshape(shares[a].shape[1], -1)).reshape(
                    len(shares[a]), shares[b].shape[1], -1
                )
                part(self, moved, at)[:] = (shares[b] @ counts).reshape(-1, table.shape[1])
        return moved


@dataclass(slots=True)
class Paired:
    """A batch, and where each member of a layout is in it."""

    data: dict[str, Any]
    layout: Layout | None = None
    columns: Ints = field(
        default_factory=lambda: np.empty(0, np.int64)
    )  # Among the numbers, or -1.
    # For each source, each word's member (or -1) and its cell there.
    words: dict[str, Ints] = field(default_factory=dict)


class Pairs(View[Paired]):
    """The counts of the most telling fields, two by two."""

    is_fitted = True
    weighted = {_PAIRS: (4, 16)}  # noqa: RUF012

    def __init__(self, options: Options) -> None:
        self._most_counts = _MOST_COUNTS // (1 if options.half_life in (None, "auto") else 2)
        self.layout = Layout()
        self.table = np.zeros((0, 0))  # (cells, classes)

    def _lay_out(self, layout: Layout) -> None:
        self.table, self.layout = layout.moved(self.table, self.layout), layout

    def terms(self, bound: Paired) -> tuple[Term, ...]:
        return self.layout.terms

    def grow(self, classes: int) -> None:
        self.table = enlarged(self.table, 0, classes)

    def bind(self, data: dict[str, Any], learned: Flags | None) -> Paired:
        return Paired(data)

    def _cells(self, bound: Paired, start: int, stop: int) -> Ints:
        """Each member's cell in each of these rows."""
        layout, numbers = self.layout, bound.data.get(Kind.NUMERIC)
        if bound.layout is not layout:
            names = {name: at for at, name in enumerate(numbers.names if numbers else ())}
            columns = [
                names.get(m.name, -1) if m.source == Kind.NUMERIC else -1 for m in layout.members
            ]
            bound.layout, bound.columns = layout, np.array(columns, np.int64)
            bound.words = {
                source: _words_cells(layout.members, source, bound.data[source].words)
                for source in (Kind.CATEGORY, VALUES)
                if source in bound.data
            }
        cells = np.full((stop - start, len(layout.members)), GAP)
        if numbers:
            set_ranges(cells, numbers.rows(start, stop), bound.columns, layout.edges)
        for source, found in bound.words.items():
            terms = bound.data[source]
            _set_values(cells, terms.starts[start:], terms.word, found)
        return cells

    def arguments(self, bound: Paired) -> tuple[Any, ...]:
        """What the kernels need, for records that have only numbers."""
        layout = self.layout
        self._cells(bound, 0, 0)
        return bound.columns, layout.edges, self.table, layout.starts, layout.sizes, self.settings

    def sweep(self, bound: Paired, span: Span, first: int) -> None:
        if self.layout.members:
            sweep(
                self._cells(bound, span.start, span.stop), self.table, self.layout.starts,
                self.layout.sizes, self.settings, span.steps[span.start :], span.inflation,
                span.evidence, first,
            )  # fmt: skip

    def shares(self, bound: Paired, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        alone, row = span.scoring(1, len(weights), span.start), span.start
        self.sweep(bound, alone, 0)
        parts = alone.evidence[0] * weights[:, None]
        if not len(used := np.flatnonzero(parts.any(axis=1))):
            return [], parts[used]
        names = {}
        for at, member in enumerate(self.layout.members):
            if bound.columns[at] >= 0:
                value = bound.data[Kind.NUMERIC].rows(row, row + 1)[0, bound.columns[at]]
                names[at] = ranged(member.name, value, self.layout.edges[at])
        for source, found in bound.words.items():
            terms = bound.data[source]
            for word in terms.word[terms.starts[row] : terms.starts[row + 1]].tolist():
                names[found[word, 0]] = terms.words.name(word)
        pairs = map(self.layout.pairs.__getitem__, used.tolist())
        return [f"{names[a]} and {names[b]}" for a, b in pairs], parts[used]

    def refit(self, round_: Round) -> None:
        fitted_at = self.layout.fitted_at
        if round_.leads and round_.records >= min(_GROWTH * fitted_at, fitted_at + _LONGEST_WAIT):
            self._lay_out(Layout(chosen(round_, self._most_counts), round_.records))

    def follow(self, other: Self) -> None:
        if other.layout is not self.layout:
            self._lay_out(other.layout)

    def absorb(self, other: Self, transfer: Transfer) -> None:
        if other.layout.is_later_than(self.layout):
            self._lay_out(other.layout)
        theirs = self.layout.moved(other.table, other.layout)
        _add(self.table, theirs, transfer.classes, transfer.factors)

    def round_off(self) -> None:
        self.table = rough_counts(self.table)

    def drop(self, fields: Collection[str]) -> None:
        kept = tuple(own for own in self.layout.members if own.name not in fields)
        self._lay_out(Layout(kept, self.layout.fitted_at))

    def rescale(self, factors: Floats) -> None:
        self.table *= factors

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def dump(self) -> Saved:
        members, fitted_at = msgspec.to_builtins(self.layout.members), self.layout.fitted_at
        return {"members": members, "fitted_at": fitted_at, "counts": pack(self.table)}

    def restore(self, saved: Saved, classes: int) -> None:
        members = msgspec.convert(saved["members"], tuple[Member, ...])
        if list(members) != sorted(members) or len(
            {own.name + own.source for own in members}
        ) < len(members):
            raise ValueError("the paired fields are out of order")
        self.layout = Layout(members, msgspec.convert(saved["fitted_at"], int))
        self.table = unpack(saved["counts"], int(self.layout.starts[-1]), classes)


def _words_cells(members: tuple[Member, ...], source: str, words: Any) -> Ints:
    """For each of a batch's words, the member that it is a value of, or -1, and its cell there."""
    own = {member.name: at for at, member in enumerate(members) if member.source == source}
    owners = np.array([own.get(name, -1) for name in words.fields], np.int64)
    keys = np.array([key for member in members for key in member.keys], np.uint64)
    bounds = np.cumsum([0, *(len(member.keys) for member in members)])
    return _find_values(words.keys, owners[words.facts[:, 0]], keys, bounds)


@kernel
def _find_values(words: Keys, owners: Ints, keys: Keys, bounds: Ints) -> Ints:
    found = np.empty((len(words), 2), np.int64)
    for word, member in enumerate(owners):
        at = first = bounds[max(member, 0)]
        while member >= 0 and at < bounds[member + 1] and keys[at] != words[word]:
            at += 1
        found[word, 0], found[word, 1] = member, at - first
    return found


@borrowing_kernel
def set_ranges(cells: Ints, x: Floats, columns: Ints, edges: Floats) -> None:
    """Sets the cell of each member that is a number, and is in `x`."""
    for i in range(len(cells)):
        for member in range(len(columns)):
            value = x[i, columns[member]] if columns[member] >= 0 else np.nan
            if value == value:
                above = where(load(edges, (member, 0)) > value, 0.0, 1.0)
                cells[i, member] = int(lanes.total(above))


@borrowing_kernel
def _set_values(cells: Ints, starts: Ints, word: Indexes, found: Ints) -> None:
    for i in range(len(cells)):
        for entry in range(starts[i], starts[i + 1]):
            member = found[word[entry], 0]
            if member >= 0:
                cells[i, member] = found[word[entry], 1]


@borrowing_kernel
def _add(table: Floats, theirs: Floats, classes: Ints, factors: Floats) -> None:
    for row in range(len(table)):
        for c in range(len(classes)):
            before = table[row, classes[c]]
            after = before + theirs[row, c] * factors[c]
            table[row, classes[c]] = after if after > ROUNDING * before else 0.0


@kernel
def sweep(
    cells: Ints, table: Floats, starts: Ints, sizes: Ints, settings: Floats, steps: Floats,
    inflation: Floats, evidence: Floats, first: int,
) -> None:  # fmt: skip
    members, classes = len(sizes), len(inflation)
    alone, deflation = np.empty((2, members, classes)), np.empty(classes)
    for c in range(classes):
        deflation[c] = 1 / inflation[c]
    for i in range(len(cells)):
        label, gain, is_scored = int(steps[i, LABEL]), steps[i, GAIN], steps[i, SCORED] > 0
        for a in range(members):
            if cells[i, a] != GAP:
                row = starts[a] + 1 + cells[i, a]
                if is_scored:
                    m = settings[0, _ALONE] * steps[i, UNIT]
                    _set_alone(alone, a, table, starts[a], row, m, deflation)
                if label >= 0:
                    table[starts[a], label] += gain
                    table[row, label] += gain
        pair, m = 0, settings[0, _TOGETHER] * steps[i, UNIT]
        for a in range(members):
            for b in range(a + 1, members):
                if cells[i, a] != GAP and cells[i, b] != GAP:
                    row = np.uint64(starts[members + pair] + cells[i, a] * sizes[b] + cells[i, b])
                    if is_scored:
                        _score(table, row, alone, a, b, m, deflation, evidence, i, first + pair)
                    if label >= 0:
                        table[row, np.uint64(label)] += gain
                pair += 1
        if label >= 0:
            deflation[label] = 1 / steps[i, INFLATION]


@inlined
def _set_alone(
    alone: Floats, member: int, table: Floats, whole: int, row: int, m: float, deflation: Floats
) -> None:
    """In proportion, P(class given the cell), and that divided by P(class)."""
    added = lanes.repeated(0.0)
    for c in range(0, len(deflation), LANES):
        added += load(table, (whole, c)) * load(deflation, c)
    scale = 1 / (lanes.total(added) + 1e-200)
    for c in range(0, len(deflation), LANES):
        prior = load(table, (whole, c)) * load(deflation, c) * scale + 1e-30
        ratio = 1 + load(table, (row, c)) * load(deflation, c) / (m * prior)
        store(alone, (0, member, c), ratio * prior)
        store(alone, (1, member, c), ratio)


@inlined
def _score(
    table: Floats, row: np.uint64, alone: Floats, a: int, b: int, m: float, deflation: Floats,
    evidence: Floats, i: int, term: int,
) -> None:  # fmt: skip
    added = lanes.repeated(0.0)
    for c in range(0, len(deflation), LANES):
        added += load(alone, (0, a, c)) * load(alone, (1, b, c))
    scale = lanes.total(added) / m
    for c in range(0, len(deflation), LANES):
        expected = load(alone, (0, a, c)) * load(alone, (1, b, c)) + 1e-290
        count = load(table, (row, c)) * load(deflation, c)
        store(evidence, (i, term, c), lanes.log(1 + count * scale / expected))
