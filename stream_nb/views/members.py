"""The fields that take part in pairs, each cut into a few cells."""

from collections.abc import Iterator

import msgspec
import numpy as np

from stream_nb.encoding.encoder import VALUES
from stream_nb.encoding.words import FIELD
from stream_nb.kernels.arrays import Floats
from stream_nb.kinds import Kind
from stream_nb.views.base import Round
from stream_nb.views.buckets import BUCKETS, QUANTILES, Buckets
from stream_nb.views.counted import Counted

MOST_RANGES = 8  # Of a number. Its edges then fit one vector.
_SAMPLE = 32  # Four values to a range.
_MOST_VALUES = 16  # Of a category, where the last cell is for all the rarer ones.
_MOST_MEMBERS = 20  # They make 190 pairs.
_RECORDS_TO_A_CELL = 8  # With fewer to each cell of a pair, its fields are cut more coarsely.


class Member(msgspec.Struct, frozen=True, order=True, omit_defaults=True):
    """A number with the `edges` of its ranges, or a category with its commonest values' `keys`."""

    name: str
    source: str  # The part of a batch that it is in.
    edges: tuple[float, ...] = ()
    keys: tuple[int, ...] = ()
    #: Values that stand for equal shares of the records, to say how two cuttings overlap.
    sample: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.edges) >= MOST_RANGES or not all(0 <= key < 2**64 for key in self.keys):
            raise ValueError("a paired field is cut wrongly")

    @property
    def cells(self) -> int:
        """How many cells it is cut into."""
        return 1 + len(self.edges) + len(self.keys)

    def shares_of(self, other: Member) -> Floats:
        """For each cell of another cutting of this field, its share in each of ours."""
        shares = np.zeros((other.cells, self.cells))
        if self.source != Kind.NUMERIC:
            cells = {key: cell for cell, key in enumerate(self.keys)}
            moves = [cells.get(key, len(cells)) for key in (*other.keys, -1)]
            shares[np.arange(other.cells), moves] = 1
            return shares
        sample = np.array([*self.sample, *other.sample, -np.inf, *other.edges])
        weights = np.where(np.arange(len(sample)) < len(sample) - other.cells, 1, 1e-6)
        at = tuple(np.searchsorted(own.edges, sample, "right") for own in (other, self))
        np.add.at(shares, at, weights)
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)


def chosen(round_: Round, most_counts: int) -> tuple[Member, ...]:
    """The fields that say most about the class, as many as there is room for."""
    most = max(2, int((round_.records / _RECORDS_TO_A_CELL) ** 0.5))
    found = [*_numbers(round_, min(most, MOST_RANGES)), *_categories(round_)]
    found.sort(key=lambda own: (-round(own[0], 9), own[1]))
    members: list[Member] = []
    room = min(most_counts, round_.room) // round_.classes
    for _, member in found:
        needs = member.cells * sum(own.cells for own in members)
        if member.cells > 1 and needs <= room and len(members) < _MOST_MEMBERS:
            members.append(member)
            room -= needs
    return tuple(sorted(members)) if len(members) > 1 else ()


def _numbers(round_: Round, ranges: int) -> Iterator[tuple[float, Member]]:
    if not isinstance(buckets := round_.views.get(BUCKETS), Buckets):
        return
    tables = buckets.by_quantile / round_.inflation
    for name, starts, table in zip(buckets.scored.names, buckets.quantiles, tables, strict=True):
        sizes = table.sum(axis=1)
        filled = np.flatnonzero(sizes > 1e-9 * sizes.sum())
        firsts = filled[np.diff(filled * ranges // QUANTILES, prepend=-1) > 0]
        middles = (sizes.cumsum() / sizes.sum()).searchsorted((np.arange(_SAMPLE) + 0.5) / _SAMPLE)
        sample = np.append(-np.inf, starts)[middles.clip(max=QUANTILES - 1)].tolist()
        edges = starts[firsts[1:] - 1].tolist()
        member = Member(name, Kind.NUMERIC.value, tuple(edges), sample=tuple(sample))
        yield _information(np.add.reduceat(table, firsts)), member


def _categories(round_: Round) -> Iterator[tuple[float, Member]]:
    for source in (Kind.CATEGORY.value, VALUES):
        if not isinstance(view := round_.views.get(source), Counted):
            continue
        words = view.vocabulary.words
        mentions, owners = view.mentions[: len(words.keys)], words.facts[:, FIELD]
        rows = np.flatnonzero(mentions > 1)
        rows = rows[np.lexsort((words.keys[rows], -mentions[rows], owners[rows]))]
        bounds = owners[rows].searchsorted(np.arange(len(words.fields) + 1))
        for field, name in enumerate(words.fields):
            own = rows[bounds[field] : bounds[field + 1]][: _MOST_VALUES - 1]
            counts = view.table[own, 0]
            others = np.maximum(view.totals[field, 0] - counts.sum(axis=0), 0)
            table = np.vstack([counts, others]) / round_.inflation
            keys = tuple(sorted(words.keys[own].tolist()))
            if np.count_nonzero(table.sum(axis=1) > 1e-9 * table.sum()) > 1:
                yield _information(table), Member(name, source, keys=keys)


def _information(table: Floats) -> float:
    """What the rows say about the class, in nats for all the records together."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / max(table.sum(), 1e-300))
    filled = (table > 0) & (expected > 0)
    return float(table[filled] @ np.log(table[filled] / expected[filled]))
