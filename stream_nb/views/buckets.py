"""A number as the buckets that it is in, from wide to narrow.

Each bucket's evidence is log P(class given the bucket) - log P(class given the next wider one).
The probability is an m-estimate that falls back on the wider bucket's, so an empty bucket says
nothing. The narrowest are a histogram's cells. The others part those at quantiles, and are added
up from them again in each round.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_nb.encoding.numbers import Numbers
from stream_nb.encoding.words import SALT
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, Ints, Keys, enlarged
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store
from stream_nb.options import Options
from stream_nb.packing import Saved, pack, rough_counts, unpack
from stream_nb.records.table import dense, is_sparse
from stream_nb.views.base import (
    GAIN,
    INFLATION,
    LABEL,
    SCORED,
    UNIT,
    Round,
    Sort,
    Span,
    Term,
    Transfer,
    View,
)  # fmt: skip
from stream_nb.views.columns import Columns
from stream_nb.views.histogram import BITS, VALUE, Histogram, cell_of, key_of, values_of
from stream_nb.wording import ranged

BUCKETS = "buckets"

#: A record with more numbers is a picture or an embedding, in which one value says little.
MOST_NUMBERS = 200
QUANTILES = 64

# Each width is (how many of the quantiles a bucket spans, m). 0 is for a histogram's cell.
# A narrower bucket differs less from its parent, and so needs more records to be believed.
_WIDTHS = {
    Sort("wide buckets", 0.15): (16, 4),
    Sort("middle buckets", 0.15): (4, 12),
    Sort("narrow buckets", 0.05): (1, 20),
    Sort("narrowest buckets", 0.02): (0, 36),
}
_MOST_CELLS, _FEWEST_CELLS = 512, 16  # For a column. With 512, a cell is a twentieth of its value.
_MOST_COUNTS = 4096  # For a column, in all its classes, so that deltas stay small.
# A value that fills more of a column than this counts as only this, and leaves buckets for others.
_HEAVIEST = 1 / 8


@dataclass(slots=True)
class Located:
    """A batch's numbers, with each one's column in the histogram, or -1."""

    numbers: Numbers
    columns: Ints
    learns: bool


class Buckets(View[Located]):
    """Counts every column, and scores by those that it had at the last round."""

    weighted = _WIDTHS

    def __init__(self, options: Options) -> None:
        self.histogram = Histogram()
        self._cut(Columns(), np.zeros((0, QUANTILES - 1), np.uint64))

    def _cut(self, scored: Columns, edges: Keys) -> None:
        """Score these columns, each with the keys at which its quantiles begin."""
        self.scored, self._edges = scored, edges
        self._terms = tuple(Term(sort, (name,)) for name in scored.names for sort in _WIDTHS)
        self._add_up()

    def _add_up(self) -> None:
        histogram = self.histogram
        self._places = self.scored.find(histogram.columns.names)
        # For each scored column, the counts in all of it and then in each bucket of each width.
        rows = 1 + sum(QUANTILES // span for span, _ in _WIDTHS.values() if span)
        self._sums = np.zeros((len(self.scored), rows, histogram.counts.shape[1]))
        self._quantile = np.zeros(len(histogram.keys), np.int64)  # That each cell is in.
        _add_up(
            histogram.keys[: len(histogram)], histogram.counts, self._places, self._edges,
            self._quantile, self._sums, np.array(list(_WIDTHS.values()), np.float64),
        )  # fmt: skip

    def terms(self, bound: Located) -> tuple[Term, ...]:
        return self._terms

    def grow(self, classes: int) -> None:
        self.histogram.grow(classes)
        self._sums = enlarged(self._sums, 0, 0, classes)

    def bind(self, data: Numbers, learned: Flags | None) -> Located:
        if learned is not None and not _is_too_wide(data):
            self.histogram.add_columns(data.names)
            if len(self._places) < len(self.histogram.columns):
                self._places = self.scored.find(self.histogram.columns.names)
        return Located(data, self.histogram.columns.find(data.names), learned is not None)

    @property
    def is_full(self) -> bool:
        """Whether the next record might bring more cells than there is room for."""
        return bool(self.histogram.size[0] + MOST_NUMBERS > len(self._quantile))

    def arguments(self, bound: Located) -> tuple[Any, ...]:
        """What the kernel needs."""
        own = self.histogram
        return (
            bound.columns, own.slots, own.keys, own.counts, own.size, SALT, own.dropped,
            self._places, self._edges, self._quantile, self._sums, self.settings,
        )  # fmt: skip

    def sweep(self, bound: Located, span: Span, first: int) -> None:
        if _is_too_wide(bound.numbers):
            return
        x, done, inflation = bound.numbers.rows(span.start, span.stop), 0, span.inflation.copy()
        while done < len(x):
            if bound.learns and self.is_full:
                self.histogram.reserve(MOST_NUMBERS)
                self._quantile = enlarged(self._quantile, len(self.histogram.keys))
            arguments = self.arguments(bound)
            done = sweep(
                arguments, x, span.steps[span.start :], inflation, span.evidence, first, done
            )

    def shares(self, bound: Located, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        alone = span.scoring(1, len(weights), span.start)
        self.sweep(Located(bound.numbers, bound.columns, False), alone, 0)
        parts = (alone.evidence[0] * weights[:, None]).reshape(len(self.scored), len(_WIDTHS), -1)
        values = dense(bound.numbers.matrix[span.start : span.start + 1])[0].tolist()
        given = dict(zip(bound.numbers.names, values, strict=True))
        used = np.flatnonzero(parts.any(axis=(1, 2))).tolist()
        # All widths speak under the name of one, which is narrow enough to say something.
        edges, names = self.quantiles[:, 3::4], self.scored.names
        return [ranged(names[at], given[names[at]], edges[at]) for at in used], parts[used].sum(1)

    @property
    def quantiles(self) -> Floats:
        """For each scored column, the values at which its quantiles begin, but for the first."""
        return np.nan_to_num(values_of(self._edges), nan=np.inf, posinf=np.inf, neginf=-np.inf)

    @property
    def by_quantile(self) -> Floats:
        """The counts, as (scored columns, quantiles, classes)."""
        return self._sums[:, -QUANTILES:]

    def extremes(self, share: float, least: float, inflation: Floats) -> Floats:
        """For each scored column, the values beyond which lie that share, or `least` records."""
        keys, counts = self.histogram.cells()
        mass, found = counts @ (1 / inflation), np.empty((2, len(self.scored)))
        bounds = keys.searchsorted(np.arange(len(self._places) + 1, dtype=np.uint64) << BITS)
        for column in np.flatnonzero(self._places >= 0).tolist():
            own = slice(bounds[column], bounds[column + 1])
            below = np.append(0, mass[own].cumsum())
            tail = min(max(share * below[-1], least), below[-1] / 4)
            at = (below.searchsorted([tail, below[-1] - tail]) - 1).clip(0, len(below) - 2)
            width = np.array([0, 1 << self.histogram.dropped[column]], np.uint64)
            found[:, self._places[column]] = (
                values_of(keys[own][at] + width) if len(below) > 1 else 0
            )
        return found

    def refit(self, round_: Round) -> None:
        histogram = self.histogram
        columns = max(int(histogram.in_use().sum()), 1)
        room = min(_MOST_COUNTS, round_.room // columns)
        histogram.limit(int(np.clip(room // round_.classes, _FEWEST_CELLS, _MOST_CELLS)))
        keys, counts = histogram.cells()
        mass, owners = counts @ (1 / round_.inflation), (keys >> BITS).astype(np.int64)
        totals = np.bincount(owners, mass, len(histogram.columns))
        names = histogram.columns.names
        commonest = sorted(np.flatnonzero(totals).tolist(), key=lambda at: (-totals[at], names[at]))
        most = min(MOST_NUMBERS, round_.room // (2 * QUANTILES * round_.classes))
        chosen = sorted(commonest[:most], key=names.__getitem__)
        edges = _edges(keys, mass, owners.searchsorted(np.arange(len(names) + 1)))
        self._cut(Columns([names[at] for at in chosen]), edges[chosen])

    def follow(self, other: Self) -> None:
        if self.histogram.match(other.histogram) or len(self._places) < len(self.histogram.columns):
            self._add_up()

    def absorb(self, other: Self, transfer: Transfer) -> None:
        self.histogram.absorb(other.histogram, transfer)
        self._add_up()

    def round_off(self) -> None:
        self.histogram.counts = rough_counts(self.histogram.counts)

    def drop(self, fields: Collection[str]) -> None:
        kept = [at for at, name in enumerate(self.scored.names) if name not in fields]
        self._cut(Columns([self.scored.names[at] for at in kept]), self._edges[kept])

    def rescale(self, factors: Floats) -> None:
        self.histogram.counts *= factors
        self._sums *= factors

    @property
    def nbytes(self) -> int:
        return len(self.histogram) * (24 + 8 * int(self._sums.shape[2])) + self._sums.nbytes

    def dump(self) -> Saved:
        return self.histogram.dump() | {"scored": self.scored.names, "edges": pack(self._edges)}

    def restore(self, saved: Saved, classes: int) -> None:
        self.histogram.restore(saved, classes)
        scored = Columns(saved["scored"])
        edges = unpack(saved["edges"], len(scored), QUANTILES - 1, most=float(VALUE))
        self._cut(scored, edges.astype(np.uint64))


def _is_too_wide(numbers: Numbers) -> bool:
    """Whether it is plain, without a look at its rows, that none has few enough numbers."""
    return len(numbers.names) > MOST_NUMBERS and is_sparse(numbers.matrix)


@kernel
def _edges(keys: Keys, mass: Floats, bounds: Ints) -> Keys:
    """Column n has the cells from `bounds[n]` on. A cell is in the quantile of its middle."""
    edges = np.empty((len(bounds) - 1, QUANTILES - 1), np.uint64)
    for column in range(len(edges)):
        first, last, total, most = bounds[column], bounds[column + 1], 0.0, np.inf
        for attempt in range(5):
            most, total = _HEAVIEST * total if attempt else most, 0.0
            for cell in range(first, last):
                total += min(mass[cell], most)
        below, edge = 0.0, 0
        for cell in range(first, last):
            share = min(mass[cell], most) / total
            # A little is added so that rounding, which depends on order, seldom decides.
            while edge < min(int((below + share / 2) * QUANTILES + 1e-6), QUANTILES - 1):
                edges[column, edge] = keys[cell] & VALUE if cell > first else 0
                edge += 1
            below += share
        for rest in range(edge, QUANTILES - 1):
            edges[column, rest] = VALUE
    return edges


@inlined
def _quantile_of(edges: Keys, place: int, key: np.uint64) -> int:
    at, step = 0, QUANTILES // 2
    while step:
        at, step = at + step * (edges[place, at + step - 1] <= key & VALUE), step // 2
    return at


@inlined
def _count(sums: Floats, place: int, quantile: int, widths: Floats, c: int, gain: float) -> None:
    sums[place, 0, c] += gain
    row = 1
    for level in range(len(widths) - 1):
        sums[place, row + int(quantile / widths[level, 0]), c] += gain
        row += int(QUANTILES / widths[level, 0])


@kernel
def _add_up(
    keys: Keys, counts: Floats, places: Ints, edges: Keys, quantile: Ints, sums: Floats,
    widths: Floats,
) -> None:  # fmt: skip
    for cell in range(1, len(keys)):
        place = places[keys[cell] >> BITS]
        if place >= 0:
            quantile[cell] = _quantile_of(edges, place, keys[cell])
            for c in range(counts.shape[1]):
                if counts[cell, c]:
                    _count(sums, place, quantile[cell], widths, c, counts[cell, c])


@kernel
def sweep(
    arguments: tuple[Any, ...], x: Floats, steps: Floats, inflation: Floats, evidence: Floats,
    first: int, done: int,
) -> int:  # fmt: skip
    """Returns how many rows are done, which is not all if the histogram fills."""
    columns, slots, keys, counts, size, salt, dropped = arguments[:7]
    places, edges, quantile, sums, widths = arguments[7:]
    bits, work = x.view(np.uint64), np.empty((2, len(inflation)))
    deflation, chances = work[0], work[1]
    for c in range(len(inflation)):
        deflation[c] = 1 / inflation[c]
    for i in range(done, len(x)):
        label, given = int(steps[i, LABEL]), 0
        if label >= 0 and size[0] + MOST_NUMBERS > len(quantile):
            return i
        for j in range(x.shape[1] if x.shape[1] > MOST_NUMBERS else 0):
            given += x[i, j] == x[i, j]
        for j in range(x.shape[1] if given <= MOST_NUMBERS else 0):
            column = columns[j]
            if x[i, j] != x[i, j] or column < 0:
                continue
            key, place, known = key_of(bits[i, j], column, dropped[column]), places[column], size[0]
            cell = cell_of(slots, keys, size, salt, key, label >= 0)
            if place >= 0:
                if not 0 < cell < known:
                    quantile[cell] = _quantile_of(edges, place, key)
                if steps[i, SCORED]:
                    _score(
                        sums, place, quantile[cell], counts, cell, widths, steps[i, UNIT],
                        deflation, chances, evidence, i, first + place * len(widths),
                    )  # fmt: skip
                if label >= 0:
                    _count(sums, place, quantile[cell], widths, label, steps[i, GAIN])
            if label >= 0:
                counts[cell, label] += steps[i, GAIN]
        if label >= 0:
            inflation[label], deflation[label] = steps[i, INFLATION], 1 / steps[i, INFLATION]
    return len(x)


@inlined
def _score(
    sums: Floats, place: int, quantile: int, counts: Floats, cell: int, widths: Floats, unit: float,
    deflation: Floats, chances: Floats, evidence: Floats, i: int, term: int,
) -> None:  # fmt: skip
    """`chances` holds the classes' probabilities in the last bucket, times `total`."""
    added = lanes.repeated(0.0)
    for c in range(0, len(chances), LANES):
        count = load(sums, (place, 0, c)) * load(deflation, c)
        store(chances, c, count)
        added += count
    total, row = lanes.total(added) + 1e-200, 1
    for level in range(len(widths)):
        span, m = widths[level, 0], widths[level, 1] * unit
        scale, added = m / total, lanes.repeated(0.0)
        for c in range(0, len(chances), LANES):
            own = (
                load(sums, (place, row + int(quantile / span), c))
                if span
                else load(counts, (cell, c))
            )
            count, expected = own * load(deflation, c), load(chances, c) * scale + 1e-290
            store(evidence, (i, term + level, c), lanes.log(1 + count / expected))
            store(chances, c, count + expected)
            added += count
        total, row = lanes.total(added) + m, row + (int(QUANTILES / span) if span else 0)
