"""Counts, categories and text: for each field, a multinomial over its words.

A category is a text of one word. Complement scoring (Rennie et al., 2003) reads the same counts,
and asks how badly a record fits all the other classes.
"""

from typing import Self

import numpy as np

from stream_nb.arrays import Flags, Floats, Indexes, Ints
from stream_nb.compiled import fast_log, kernel, summing_kernel
from stream_nb.encoding.terms import DAMPED, RAW, Terms
from stream_nb.encoding.words import EXTENT, FIELD
from stream_nb.likelihoods.base import GAIN, INFLATION, LABEL, PROBE, Lesson, Transfer
from stream_nb.likelihoods.counted import LEAST_ALPHA, NAMED, WIDTH, Counted, Placed
from stream_nb.options import Options

ALPHA, LAYER, COMPLEMENT = range(3)
_CANDIDATES = {
    "category": [(1, RAW, False), (0.1, RAW, False)],
    "counts": [(1, RAW, False), (0.1, RAW, False), (0.01, RAW, False), (1, RAW, True)],
    "text": [
        (1, RAW, False),
        (0.2, RAW, False),
        (0.03, RAW, False),
        (0.1, DAMPED, False),
        (0.01, DAMPED, False),
        (0.3, DAMPED, True),
        (0.05, DAMPED, True),
    ],
}


class Multinomial(Counted[Placed]):
    def __init__(self, options: Options, kind: str) -> None:
        super().__init__(layers=2 if kind == "text" and not options.preset else 1)
        if options.smoothing == "auto":
            self.candidates = np.array(_CANDIDATES[kind], np.float64)
        else:
            alpha = max(options.smoothing, LEAST_ALPHA)
            self.candidates = np.array([(alpha, RAW, options.preset == "complement")], np.float64)

    def bind(self, data: Terms, learned: Flags | None) -> Placed:
        return self.place(data, learned)

    def sweep(self, bound: Placed, lesson: Lesson, choice: int) -> None:
        terms = bound.terms
        _sweep(
            terms.starts, terms.word, terms.values, terms.words.facts, bound.rows, bound.fields,
            self.table, self.mentions, self.sizes, self.totals, self.candidates, choice,
            lesson.steps, lesson.inflation, lesson.scores, lesson.trials, self.first_trial,
            lesson.start, lesson.stop,
        )  # fmt: skip

    def shares(
        self, bound: Placed, row: int, inflation: Floats, choice: int
    ) -> tuple[list[str], Floats]:
        terms = bound.terms
        entries = np.arange(terms.starts[row], terms.starts[row + 1] + 1)
        alone = Placed(
            Terms(entries, terms.word, terms.values, terms.words), bound.rows, bound.fields
        )
        lesson = Lesson.for_scoring(len(entries) - 1, inflation)
        self.sweep(alone, lesson, choice)
        return [terms.words.name(word) for word in terms.word[entries[:-1]].tolist()], lesson.scores

    def absorb(self, other: Self, transfer: Transfer) -> None:
        rows, fields = self._place_other(other, add=True)
        self._add_counts(other, rows, transfer)
        self._add_totals(other, fields, transfer)
        if transfer.removes and other.sizes[:, WIDTH].any():
            self._recount()

    def _recount(self) -> None:
        super()._recount()
        self.sizes[:, WIDTH], self.totals[:] = 0, 0
        _total(self.table, self.mentions, self.vocabulary.facts, self.sizes, self.totals)

    def restore(self, saved: dict[str, object], classes: int) -> None:
        super().restore(saved, classes)
        super()._recount()

    def describe(self, choice: int) -> str:
        alpha, layer, complement = self.candidates[choice]
        counts = "log counts at unit length" if layer == DAMPED else "raw counts"
        return f"{'complement' if complement else 'multinomial'} on {counts}, alpha {alpha:g}"


class NormalisedComplement(Multinomial):
    """Complement scores divided by the size of each class's weights: scikit-learn's `norm`.

    That size depends on every word, so here alone the cost follows the vocabulary.
    """

    def sweep(self, bound: Placed, lesson: Lesson, choice: int) -> None:
        if not len(lesson.scores):
            super().sweep(bound, lesson, choice)
            return
        scores = np.zeros_like(lesson.scores)
        learned = np.flatnonzero(lesson.steps[lesson.start : lesson.stop, LABEL] >= 0)
        start = lesson.start
        for stop in [*(lesson.start + learned + 1).tolist(), lesson.stop]:
            norms = self._norms()
            part = Lesson(start, stop, lesson.steps, lesson.inflation, scores, lesson.trials)
            super().sweep(bound, part, choice)
            lesson.scores[start:stop] += scores[start:stop] / norms
            start = stop

    def _norms(self) -> Floats:
        alpha, sizes = self.candidates[0, ALPHA], self.sizes.sum(axis=1, keepdims=True)
        counts = self.table[: self.vocabulary.size, RAW]
        others = np.maximum(counts.sum(axis=1, keepdims=True) - counts, 0)
        totals = np.maximum(self.totals[:, RAW].sum(axis=1, keepdims=True) - self.totals[:, RAW], 0)
        norms = (sizes * np.log(totals / alpha + np.maximum(sizes, 1))).sum(axis=0)
        norms -= np.log1p(others / alpha).sum(axis=0)
        return np.where(norms > 1e-12, norms, 1.0)


@kernel
def _total(table: Floats, mentions: Floats, facts: Ints, sizes: Ints, totals: Floats) -> None:
    for row in range(len(facts)):
        if mentions[row] > 0:
            field = facts[row, FIELD]
            sizes[field, WIDTH] = max(sizes[field, WIDTH], facts[row, EXTENT])
            for layer in range(table.shape[1]):
                for c in range(table.shape[2]):
                    totals[field, layer, c] += table[row, layer, c]


@kernel
def _sweep(
    starts: Ints, word: Indexes, values: Floats, facts: Ints, rows: Ints, fields: Ints,
    table: Floats, mentions: Floats, sizes: Ints, totals: Floats, candidates: Floats, choice: int,
    steps: Floats, inflation: Floats, scores: Floats, trials: Floats, first_trial: int,
    start: int, stop: int,
) -> None:  # fmt: skip
    longest = 0
    for i in range(start, stop):
        longest = max(longest, starts[i + 1] - starts[i])
    # A record's known words, and then its fields, as (row, value in each layer).
    word_rows, word_values = np.empty(longest, np.uint32), np.empty((table.shape[1], longest))
    field_rows, field_values = np.empty(longest, np.uint32), np.empty((table.shape[1], longest))
    scratch = np.empty((2, longest))
    deflation = np.empty(len(inflation))
    for c in range(len(inflation)):
        deflation[c] = 1.0 / inflation[c]

    for i in range(start, stop):
        first, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
        probe = int(steps[i, PROBE])
        if len(scores) or probe >= 0:
            words, runs = _gather(
                first, last, word, values, facts, rows, fields, mentions, sizes,
                word_rows, word_values, field_rows, field_values,
            )  # fmt: skip
            for k in range(
                0 if probe >= 0 else len(candidates), len(candidates) + bool(len(scores))
            ):
                is_trial = k < len(candidates)
                _score(
                    table, word_rows, word_values, words, totals, field_rows, field_values, runs,
                    sizes, deflation, candidates, k if is_trial else choice, scratch,
                    trials[probe, first_trial + k] if is_trial else scores[i],
                )  # fmt: skip
        label = int(steps[i, LABEL])
        if label >= 0:
            _learn(
                first, last, word, values, facts, rows, fields, table, mentions, sizes, totals,
                np.uint64(label), steps[i, GAIN],
            )  # fmt: skip
            deflation[label] = 1.0 / steps[i, INFLATION]


@kernel
def _gather(
    first: np.uint64, last: np.uint64, word: Indexes, values: Floats, facts: Ints, rows: Ints,
    fields: Ints, mentions: Floats, sizes: Ints, word_rows: Indexes, word_values: Floats,
    field_rows: Indexes, field_values: Floats,
) -> tuple[int, int]:  # fmt: skip
    """Lists a record's known words, and each run of them from one field with its total."""
    words, runs, current = 0, 0, -1
    for entry in range(first, last):
        w = word[entry]
        row, field, extent = rows[w], fields[np.uint64(facts[w, FIELD])], facts[w, EXTENT]
        if field < 0 or (extent > sizes[field, WIDTH] if extent else mentions[row] == 0):
            continue
        if values[RAW, entry] == 0:
            continue
        if field != current:
            current = field_rows[runs] = field
            for layer in range(len(field_values)):
                field_values[layer, runs] = 0.0
            runs += 1
        word_rows[words] = row
        for layer in range(len(word_values)):
            word_values[layer, words] = values[layer, entry]
            field_values[layer, runs - 1] += values[layer, entry]
        words += 1
    return words, runs


@kernel
def _score(
    table: Floats, word_rows: Indexes, word_values: Floats, words: int, totals: Floats,
    field_rows: Indexes, field_values: Floats, runs: int, sizes: Ints, deflation: Floats,
    candidates: Floats, k: int, scratch: Floats, out: Floats,
) -> None:  # fmt: skip
    """Adds Σ value × log((count + α) / (total + α × size)); for a complement, takes it away."""
    alpha, layer = candidates[k, ALPHA], np.uint64(candidates[k, LAYER])
    sign = -1.0 if candidates[k, COMPLEMENT] else 1.0
    for n in range(words):
        scratch[1, n] = alpha
    _add_logs(table, layer, word_rows, word_values, words, deflation, sign, scratch, sign, out)
    for n in range(runs):
        scratch[1, n] = alpha * (sizes[field_rows[n], NAMED] + sizes[field_rows[n], WIDTH])
    _add_logs(totals, layer, field_rows, field_values, runs, deflation, sign, scratch, -sign, out)


@summing_kernel
def _add_logs(
    counts: Floats, layer: np.uint64, rows: Indexes, values: Floats, size: int, deflation: Floats,
    sign: float, scratch: Floats, factor: float, out: Floats,
) -> None:  # fmt: skip
    """`scratch[1]` brings each row's smoothing."""
    for n in range(size):
        everywhere = 0.0
        for c in range(len(out) if sign < 0 else 0):
            everywhere += counts[rows[n], layer, c] * deflation[c]
        scratch[0, n] = everywhere
    for c in range(len(out)):
        total, scale = 0.0, sign * deflation[c]
        for n in range(size):
            count = scratch[0, n] + scale * counts[rows[n], layer, c]
            total += values[layer, n] * fast_log((count if count > 0 else 0.0) + scratch[1, n])
        out[c] += factor * total


@kernel
def _learn(
    first: np.uint64, last: np.uint64, word: Indexes, values: Floats, facts: Ints, rows: Ints,
    fields: Ints, table: Floats, mentions: Floats, sizes: Ints, totals: Floats, label: np.uint64,
    gain: float,
) -> None:  # fmt: skip
    for entry in range(first, last):
        w = word[entry]
        row, field = np.uint64(rows[w]), np.uint64(fields[np.uint64(facts[w, FIELD])])
        if mentions[row] == 0:
            sizes[field, NAMED] += facts[w, EXTENT] == 0
            sizes[field, WIDTH] = max(sizes[field, WIDTH], facts[w, EXTENT])
        mentions[row] += 1
        for layer in range(table.shape[1]):
            table[row, layer, label] += gain * values[layer, entry]
            totals[field, layer, label] += gain * values[layer, entry]
