"""Binary fields: each word is present or absent, and its absence is evidence too.

Absence makes a score a sum over the whole vocabulary, which changes with each record learned. To
keep the cost with the document, words whose counts are all small whole numbers, as nearly all
are, are tallied by count in `levels`. Only the few `busy` ones are visited one by one.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_nb.encoding.terms import Presences
from stream_nb.encoding.words import EXTENT, FIELD
from stream_nb.errors import InputError
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints, enlarged
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, Lanes, load, store
from stream_nb.options import Options
from stream_nb.packing import Saved
from stream_nb.views.base import GAIN, INFLATION, LABEL, ROUNDING, SCORED, Span, Transfer
from stream_nb.views.counted import NAMED, WIDTH, Counted
from stream_nb.views.placed import Placed, Repeats
from stream_nb.views.vocabulary import NOWHERE

# The table's layers. A field's total, in layer PRESENT, is the weight of the records that had it.
PRESENT, MISSING = range(2)
_LEVELS = 32  # Four vectors' worth. In a text, all but a few words are rarer than that.
_COUNTS = np.arange(float(_LEVELS))
_BLANK, _SEEN = range(2)

# `busy` lists rows in column ROW, up to the length in its first cell, and marks them in IS_BUSY.
_ROW, _IS_BUSY = range(2)


@dataclass(slots=True)
class PlacedPresences:
    placed: Placed
    given: Flags
    widths: Ints


class Bernoulli(Counted[PlacedPresences]):
    """In how many records of each class each flag or word was present."""

    def __init__(self, options: Options) -> None:
        super().__init__(("present", "missing"))
        self._alpha = options.alpha
        self.weighted = {}  # It is scored in the plain way.
        self._levels = np.zeros((0, 0, _LEVELS))  # (fields, classes, count)
        self._busy = np.zeros((1, 2), np.int64)

    def _fit_vocabulary(self) -> None:
        super()._fit_vocabulary()
        self._levels = enlarged(self._levels, len(self.totals), self.table.shape[2], 0)
        self._busy = enlarged(self._busy, len(self.table), 0)

    def bind(self, data: Presences, learned: Flags | None) -> PlacedPresences:
        return PlacedPresences(self.place(data.terms, learned), data.given, data.widths)

    def sweep(self, bound: PlacedPresences, span: Span, first: int) -> None:
        terms = bound.placed.terms
        repeats, values = Repeats.of(terms, span), terms.values[0, : terms.starts[-1]]
        if repeats and not np.isnan(most := values.max()):  # A gap has a score of its own.
            words, rows = len(repeats.words), slice(span.start, span.stop)
            fields = np.arange(len(bound.widths))
            alone = repeats.alone(bound.placed, len(fields))
            each = self._apart(bound, alone, fields, span)
            repeats.add_scores(each, terms, values if most <= 1 else np.sign(values), span)
            span.evidence[: span.stop - span.start, 0] += bound.given[rows] @ each[words:, 0]
        else:
            self._sweep(bound, span, first)

    def _apart(self, bound: PlacedPresences, alone: Placed, fields: Ints, at: Span) -> Floats:
        """Scores rows of one word each, and then a last row for each field, as if it were empty."""
        rows = len(alone.terms.starts) - 1
        given = np.zeros((rows, len(bound.widths)), np.bool_)
        given[np.arange(rows - len(fields), rows), fields] = True
        span = at.scoring(rows, 1)
        self._sweep(PlacedPresences(alone, given, bound.widths), span, 0)
        return span.evidence

    def _sweep(self, bound: PlacedPresences, span: Span, first: int) -> None:
        sweep(
            self.arguments(bound), span.steps, span.inflation, span.evidence, first,
            span.start, span.stop,
        )  # fmt: skip

    def arguments(self, bound: PlacedPresences) -> tuple[Any, ...]:
        placed, terms = bound.placed, bound.placed.terms
        return (
            terms.starts, terms.word, terms.values, terms.words.facts, placed.rows, placed.fields,
            bound.given, bound.widths, self.table, self.mentions, self.sizes, self.totals,
            self.vocabulary.facts, self._levels, self._busy, self._alpha,
        )  # fmt: skip

    def shares(
        self, bound: PlacedPresences, span: Span, weights: Floats
    ) -> tuple[list[str], Floats]:
        placed, terms, row = bound.placed, bound.placed.terms, span.start
        entries = np.arange(terms.starts[row], terms.starts[row + 1])
        fields = np.flatnonzero(bound.given[row])
        starts = np.append(entries, np.full(len(fields) + 1, terms.starts[row + 1]))
        alone = placed.with_rows(starts, terms.word, terms.values)
        scores = self._apart(bound, alone, fields, span)[:, 0] * weights.sum()
        names = [terms.words.name(word) for word in terms.word[entries].tolist()]
        return names + [terms.words.fields[field] or "(absent)" for field in fields], scores

    def absorb(self, other: Self, transfer: Transfer) -> None:
        rows, fields = self._place_other(other, add=True)
        _tally_all(rows, -1, self.table, self.vocabulary.facts, self._levels, self._busy)
        self._add_counts(other, rows, transfer)
        _tally_all(rows, 1, self.table, self.vocabulary.facts, self._levels, self._busy)
        self._add_totals(other, fields, transfer)

    def check_removal(self, other: Self, transfer: Transfer) -> None:
        super().check_removal(other, transfer)
        rows, fields = self._place_other(other, add=False)
        if (fields >= 0).all():
            left = self.totals[:, PRESENT].copy()
            left[np.ix_(fields, transfer.classes)] -= other.totals[:, PRESENT]
            # Sets are not searched for a word that is left in more records than there are.
            rows_left = self.table[: self.vocabulary.size if self._are_flags() else 1].sum(axis=1)
            if self._are_flags():
                rows_left[np.ix_(rows, transfer.classes)] -= other.table[: len(rows)].sum(axis=1)
            slack = ROUNDING * self.totals.max(initial=0)
            bounds = left[self.vocabulary.facts[: len(rows_left), FIELD]] + slack
            if (left >= -slack).all() and (rows_left <= bounds).all():
                return
        raise InputError("cannot unlearn these binary fields: a count would be negative")

    def _are_flags(self) -> bool:
        return not self.sizes[:, NAMED].any()

    def rescale(self, factors: Floats) -> None:
        super().rescale(factors)
        self._recount()

    def _recount(self) -> None:
        super()._recount()
        self._levels = np.zeros((len(self.totals), self.table.shape[2], _LEVELS))
        self._busy = np.zeros((len(self.table), 2), np.int64)
        rows = np.arange(self.vocabulary.size)
        _tally_all(rows, 1, self.table, self.vocabulary.facts, self._levels, self._busy)

    def restore(self, saved: Saved, classes: int) -> None:
        super().restore(saved, classes)
        self._recount()


@inlined
def _tally(row: int, change: int, table: Floats, facts: Ints, levels: Floats, busy: Ints) -> None:
    """Call with -1 before a word's counts change, and with 1 after."""
    if row == NOWHERE or busy[row, _IS_BUSY]:
        return
    for c in range(table.shape[2]):
        count = table[row, PRESENT, c]
        if count >= _LEVELS or count != int(count) or table[row, MISSING, c]:
            busy[0, _ROW] += 1
            busy[busy[0, _ROW], _ROW], busy[row, _IS_BUSY] = row, True
            return
    for c in range(table.shape[2]):
        levels[facts[row, FIELD], c, int(table[row, PRESENT, c])] += change


@kernel
def _tally_all(
    rows: Ints, change: int, table: Floats, facts: Ints, levels: Floats, busy: Ints
) -> None:
    for row in rows:
        _tally(row, change, table, facts, levels, busy)


@inlined
def _log_absent(present: Lanes, seen: Lanes, alpha: Lanes) -> Lanes:
    absent = lanes.at_least(seen - present, 0.0)
    return lanes.log((absent + alpha) / (lanes.at_least(seen, 0.0) + 2 * alpha))


@inlined
def _set_absences(
    c: int, alpha: float, table: Floats, totals: Floats, facts: Ints, levels: Floats, busy: Ints,
    scratch: Floats, absences: Floats,
) -> None:  # fmt: skip
    """For each field, the score of a word never seen, and what the seen words' absence adds."""
    for field in range(len(totals)):
        seen, added = lanes.repeated(totals[field, PRESENT, c]), lanes.repeated(0.0)
        blank = _log_absent(lanes.repeated(0.0), seen, alpha)
        for level in range(0, _LEVELS, LANES):
            words = load(levels, (field, c, level))
            if lanes.anywhere(words > 0):
                added += words * (_log_absent(load(_COUNTS, level), seen, alpha) - blank)
        absences[field, _BLANK, c] = lanes.largest(blank)
        absences[field, _SEEN, c] = lanes.total(added)
    n = 0
    while n < busy[0, _ROW]:
        field, run = facts[busy[n + 1, _ROW], FIELD], 0
        while n < busy[0, _ROW] and facts[np.uint64(busy[n + 1, _ROW]), FIELD] == field:
            row = np.uint64(busy[n + 1, _ROW])
            scratch[0, np.uint64(run)] = table[row, PRESENT, np.uint64(c)]
            scratch[1, np.uint64(run)] = table[row, MISSING, np.uint64(c)]
            n, run = n + 1, run + 1
        present, missing, added = scratch[0][:run], scratch[1][:run], lanes.repeated(0.0)
        for at in range(0, run, LANES):
            seen = totals[field, PRESENT, c] - load(missing, at)
            added += _log_absent(load(present, at), seen, alpha) - absences[field, _BLANK, c]
        absences[field, _SEEN, c] += lanes.total(added)


@kernel
def sweep(
    arguments: tuple[Any, ...], steps: Floats, inflation: Floats, evidence: Floats, first: int,
    start: int, stop: int,
) -> None:  # fmt: skip
    starts, word, values, their_facts, rows, fields, given, widths = arguments[:8]
    table, mentions, sizes, totals, facts, levels, busy, alpha = arguments[8:]
    classes = len(inflation)
    alphas, is_stale = np.empty(classes), np.empty(classes, np.bool_)
    for c in range(classes):
        alphas[c], is_stale[c] = alpha * inflation[c], True
    absences, work = np.empty((len(totals), 2, classes)), np.empty((2, busy[0, _ROW] + len(rows)))

    for i in range(start, stop):
        if steps[i, SCORED]:
            for c in range(classes):
                if is_stale[c]:
                    _set_absences(c, alphas[c], table, totals, facts, levels, busy, work, absences)
                    is_stale[c] = False
            for c in range(0, classes, LANES):
                score = _all_absent(given, i, fields, sizes, absences, c) + _presence(
                    starts[i], starts[i + 1], word, values, their_facts, rows, fields, table,
                    mentions, sizes, totals, c, lanes.at_least(load(alphas, c), alpha),
                )  # fmt: skip
                store(
                    evidence, (i - start, first, c), load(evidence, (i - start, first, c)) + score
                )

        label, gain = int(steps[i, LABEL]), steps[i, GAIN]
        if label < 0:
            continue
        alphas[label], is_stale[label] = alpha * steps[i, INFLATION], True
        for own in range(len(fields)):
            if given[i, own]:
                totals[fields[own], PRESENT, label] += gain
                sizes[fields[own], WIDTH] = max(sizes[fields[own], WIDTH], widths[own])
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row = np.uint64(rows[word[entry]])
            if mentions[row] == 0:
                sizes[facts[row, FIELD], NAMED] += facts[row, EXTENT] == 0
            mentions[row] += 1
            _count(row, values[0, entry], np.uint64(label), gain, table, facts, levels, busy)


@inlined
def _all_absent(given: Flags, i: int, fields: Ints, sizes: Ints, absences: Floats, c: int) -> Lanes:
    score = lanes.repeated(0.0)
    for own in range(len(fields)):
        field = fields[own]
        if given[i, own] and field >= 0:
            size = sizes[field, NAMED] + sizes[field, WIDTH]
            score += load(absences, (field, _SEEN, c)) + size * load(absences, (field, _BLANK, c))
    return score


@inlined
def _presence(
    first: int, last: int, word: Indexes, values: Floats, their_facts: Ints, rows: Ints,
    fields: Ints, table: Floats, mentions: Floats, sizes: Ints, totals: Floats, c: int,
    alpha: Lanes,
) -> Lanes:  # fmt: skip
    """What a record's words add to a score that took them all for absent."""
    score = lanes.repeated(0.0)
    for entry in range(np.uint64(first), np.uint64(last)):
        w = word[entry]
        row, field = np.uint64(rows[w]), fields[np.uint64(their_facts[w, FIELD])]
        if mentions[row] > 0 or (field >= 0 and their_facts[w, EXTENT] and sizes[field, WIDTH]):
            present = load(table, (row, PRESENT, c))
            seen = load(totals, (np.uint64(field), PRESENT, c)) - load(table, (row, MISSING, c))
            if values[0, entry] > 0:
                absent = lanes.at_least(seen - present, 0.0)
                score += lanes.log((present + alpha) / (absent + alpha))
            elif values[0, entry] != 0:  # NaN: a gap, which takes the word's absence back.
                score -= _log_absent(present, seen, alpha)
    return score


@inlined
def _count(
    row: np.uint64, value: float, label: np.uint64, gain: float, table: Floats, facts: Ints,
    levels: Floats, busy: Ints,
) -> None:  # fmt: skip
    count = table[row, PRESENT, label]
    if value > 0 and busy[row, _IS_BUSY]:
        table[row, PRESENT, label] += gain
    elif value > 0 and gain == 1 and count + 1 < _LEVELS:
        levels[facts[row, FIELD], label, int(count)] -= 1
        levels[facts[row, FIELD], label, int(count) + 1] += 1
        table[row, PRESENT, label] += 1
    elif value != 0:
        _tally(int(row), -1, table, facts, levels, busy)
        table[row, PRESENT if value > 0 else MISSING, label] += gain
        _tally(int(row), 1, table, facts, levels, busy)
