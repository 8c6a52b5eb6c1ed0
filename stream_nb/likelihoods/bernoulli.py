"""Binary fields: each word is present or absent, and its absence is evidence too.

Absence makes a score a sum over the whole vocabulary, which changes with each record learned. To
keep the cost with the document, words whose counts are all small whole numbers, as nearly all
are, are tallied by count in `levels`. Only the few `busy` ones are visited one by one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_nb.arrays import Flags, Floats, Indexes, Ints, enlarged, with_room
from stream_nb.compiled import fast_log, kernel, summing_kernel
from stream_nb.encoding.terms import Presences, Terms
from stream_nb.encoding.words import EXTENT, FIELD
from stream_nb.errors import InputError
from stream_nb.likelihoods.base import GAIN, INFLATION, LABEL, PROBE, ROUNDING, Lesson, Transfer
from stream_nb.likelihoods.counted import LEAST_ALPHA, NAMED, WIDTH, Counted, Placed
from stream_nb.likelihoods.vocabulary import NOWHERE
from stream_nb.options import Options
from stream_nb.packing import Saved

# The table's layers. A field's total, in layer PRESENT, is the weight of the records that had it.
PRESENT, MISSING = range(2)
_LEVELS = 32

# `busy` lists rows in column ROW, up to the length in its first cell, and marks them in IS_BUSY.
_ROW, _IS_BUSY = range(2)


@dataclass(slots=True)
class PlacedPresences:
    placed: Placed
    given: Flags
    widths: Ints


class Bernoulli(Counted[PlacedPresences]):
    def __init__(self, options: Options) -> None:
        super().__init__(layers=2)
        alpha = 1.0 if options.smoothing == "auto" else max(options.smoothing, LEAST_ALPHA)
        self.candidates = np.array([[alpha]], np.float64)
        self._levels = np.zeros((0, 0, _LEVELS))  # (fields, classes, count)
        self._busy = np.zeros((1, 2), np.int64)

    def _fit_vocabulary(self) -> None:
        super()._fit_vocabulary()
        self._levels = enlarged(self._levels, len(self.totals), self.table.shape[2], 0)
        self._busy = with_room(self._busy, self.vocabulary.size)

    def bind(self, data: Presences, learned: Flags | None) -> PlacedPresences:
        return PlacedPresences(self.place(data.terms, learned), data.given, data.widths)

    def sweep(self, bound: PlacedPresences, lesson: Lesson, choice: int) -> None:
        placed, terms = bound.placed, bound.placed.terms
        _sweep(
            terms.starts, terms.word, terms.values, terms.words.facts, placed.rows, placed.fields,
            bound.given, bound.widths, self.table, self.mentions, self.sizes, self.totals,
            self.vocabulary.facts, self._levels, self._busy, self.candidates[0, 0],
            lesson.steps, lesson.inflation, lesson.scores, lesson.trials, self.first_trial,
            lesson.start, lesson.stop,
        )  # fmt: skip

    def shares(
        self, bound: PlacedPresences, row: int, inflation: Floats, choice: int
    ) -> tuple[list[str], Floats]:
        """Each present word is scored alone, and then each given field as if it were empty."""
        placed, terms = bound.placed, bound.placed.terms
        entries = np.arange(terms.starts[row], terms.starts[row + 1])
        fields = np.flatnonzero(bound.given[row])
        starts = np.append(entries, np.full(len(fields) + 1, terms.starts[row + 1]))
        given = np.zeros((len(starts) - 1, len(placed.fields)), np.bool_)
        given[len(entries) + np.arange(len(fields)), fields] = True
        alone = Placed(
            Terms(starts, terms.word, terms.values, terms.words), placed.rows, placed.fields
        )
        lesson = Lesson.for_scoring(len(given), inflation)
        self.sweep(PlacedPresences(alone, given, bound.widths), lesson, choice)
        names = [terms.words.name(word) for word in terms.word[entries].tolist()]
        return names + [terms.words.fields[field] or "(absent)" for field in fields], lesson.scores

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
        self._busy = np.zeros((self.vocabulary.size, 2), np.int64)
        rows = np.arange(self.vocabulary.size)
        _tally_all(rows, 1, self.table, self.vocabulary.facts, self._levels, self._busy)

    def restore(self, saved: Saved, classes: int) -> None:
        super().restore(saved, classes)
        self._recount()

    def describe(self, choice: int) -> str:
        return f"Bernoulli, alpha {self.candidates[choice, 0]:g}"


@kernel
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


@summing_kernel
def _log_absent(present: float, seen: float, alpha: float) -> float:
    return fast_log((max(seen - present, 0.0) + alpha) / (max(seen, 0.0) + 2 * alpha))


@summing_kernel
def _set_absences(
    c: int, alpha: float, table: Floats, totals: Floats, facts: Ints, levels: Floats, busy: Ints,
    scratch: Floats, blank: Floats, absences: Floats,
) -> None:  # fmt: skip
    """For each field, the score of a word never seen, and what the seen words' absence adds."""
    for field in range(len(totals)):
        total = totals[field, PRESENT, c]
        blank[field, c], absences[field, c] = _log_absent(0.0, total, alpha), 0.0
        for count in range(1, _LEVELS):
            words = levels[field, c, count]
            if words:
                absences[field, c] += words * (_log_absent(count, total, alpha) - blank[field, c])
    for n in range(busy[0, _ROW]):
        row = np.uint64(busy[n + 1, _ROW])
        total = totals[np.uint64(facts[row, FIELD]), PRESENT, c]
        scratch[0, n], scratch[1, n] = table[row, PRESENT, c], total - table[row, MISSING, c]
    for n in range(busy[0, _ROW]):
        scratch[0, n] = _log_absent(scratch[0, n], scratch[1, n], alpha)
    current, run = 0, 0.0
    for n in range(busy[0, _ROW]):
        field = facts[np.uint64(busy[n + 1, _ROW]), FIELD]
        if field != current:
            absences[current, c] += run
            current, run = field, 0.0
        run += scratch[0, n] - blank[np.uint64(field), c]
    if run:
        absences[current, c] += run


@kernel
def _sweep(
    starts: Ints, word: Indexes, values: Floats, their_facts: Ints, rows: Ints, fields: Ints,
    given: Flags, widths: Ints, table: Floats, mentions: Floats, sizes: Ints, totals: Floats,
    facts: Ints, levels: Floats, busy: Ints, alpha: float, steps: Floats, inflation: Floats,
    scores: Floats, trials: Floats, first_trial: int, start: int, stop: int,
) -> None:  # fmt: skip
    classes = len(inflation)
    alphas, score, is_stale = np.empty(classes), np.empty(classes), np.ones(classes, np.bool_)
    for c in range(classes):
        alphas[c] = alpha * inflation[c]
    blank, absences = np.empty((len(totals), classes)), np.empty((len(totals), classes))
    scratch, present = np.empty((2, busy[0, _ROW] + len(rows))), np.empty((2, len(rows)), np.uint32)

    for i in range(start, stop):
        probe = int(steps[i, PROBE])
        if probe >= 0 or len(scores):
            for c in range(classes):
                if is_stale[c]:
                    _set_absences(
                        c, alphas[c], table, totals, facts, levels, busy, scratch, blank, absences
                    )
                is_stale[c], score[c] = False, 0.0
            for own, field in enumerate(fields):
                if given[i, own] and field >= 0:
                    size = sizes[field, NAMED] + sizes[field, WIDTH]
                    for c in range(classes):
                        score[c] += absences[field, c] + size * blank[field, c]
            count = 0
            for entry in range(starts[i], starts[i + 1]):
                w = word[entry]
                row, field = rows[w], fields[their_facts[w, FIELD]]
                if field < 0 or not (
                    sizes[field, WIDTH] if their_facts[w, EXTENT] else mentions[row]
                ):
                    continue
                if values[0, entry] > 0:
                    present[0, count], present[1, count] = row, field
                    count += 1
                elif values[0, entry] != 0:  # NaN: a gap, which takes the word's absence back.
                    for c in range(classes):
                        seen = totals[field, PRESENT, c] - table[row, MISSING, c]
                        score[c] -= _log_absent(table[row, PRESENT, c], seen, alphas[c])
            for c in range(classes):
                score[c] += _log_odds(present, count, table, totals, c, alphas[c], scratch)
                if len(scores):
                    scores[i, c] += score[c]
                if probe >= 0:
                    trials[probe, first_trial, c] = score[c]

        label = int(steps[i, LABEL])
        if label < 0:
            continue
        alphas[label], is_stale[label] = alpha * steps[i, INFLATION], True
        for own, field in enumerate(fields):
            if given[i, own]:
                totals[field, PRESENT, label] += steps[i, GAIN]
                sizes[field, WIDTH] = max(sizes[field, WIDTH], widths[own])
        for entry in range(starts[i], starts[i + 1]):
            row = np.uint64(rows[word[entry]])
            sizes[facts[row, FIELD], NAMED] += mentions[row] == 0 and facts[row, EXTENT] == 0
            mentions[row] += 1
            if values[0, entry] != 0:
                is_quiet = not busy[row, _IS_BUSY]
                if is_quiet:
                    _tally(rows[word[entry]], -1, table, facts, levels, busy)
                table[row, PRESENT if values[0, entry] > 0 else MISSING, label] += steps[i, GAIN]
                if is_quiet:
                    _tally(rows[word[entry]], 1, table, facts, levels, busy)


@summing_kernel
def _log_odds(
    present: Indexes,
    count: int,
    table: Floats,
    totals: Floats,
    c: int,
    alpha: float,
    scratch: Floats,
) -> float:
    """What the present words add to a score that took them all for absent."""
    for n in range(count):
        row, field = present[0, n], present[1, n]
        scratch[0, n] = table[row, PRESENT, c]
        scratch[1, n] = totals[field, PRESENT, c] - table[row, MISSING, c]
    total = 0.0
    for n in range(count):
        total += fast_log(
            (scratch[0, n] + alpha) / (max(scratch[1, n] - scratch[0, n], 0.0) + alpha)
        )
    return total
