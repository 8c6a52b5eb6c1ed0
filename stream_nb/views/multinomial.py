"""Counts, categories and text: for each field, a multinomial over its words.

A category is a text of one word. Complement scoring (Rennie et al., 2003) reads the same counts,
and asks how badly a record fits all the other classes.
"""

from typing import Any, Self

import numpy as np

from stream_nb.encoding.collecting import DAMPED, RAW
from stream_nb.encoding.terms import Terms
from stream_nb.encoding.words import EXTENT, FIELD
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store
from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.views.base import GAIN, INFLATION, LABEL, SAMPLE, Span, Transfer, scorings
from stream_nb.views.counted import NAMED, WIDTH, Counted
from stream_nb.views.placed import Placed, Repeats

_WORDS, _FIELDS = range(2)
_ALL_CLASSES = 2  # Beside a listed row's RAW and DAMPED values: its count in all classes.

ALPHA, LAYER, COMPLEMENT = range(3)
_CANDIDATES = {
    Kind.CATEGORY: [(1, RAW, False), (0.1, RAW, False)],
    Kind.COUNTS: [(1, RAW, False), (0.1, RAW, False), (0.01, RAW, False), (1, RAW, True)],
    Kind.TEXT: [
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
    """The counts of all the fields of one kind."""

    def __init__(self, options: Options, kind: Kind) -> None:
        super().__init__(("raw", "damped")[: options.text_layers if kind == Kind.TEXT else 1])
        if options.smoothing == "auto":
            self.candidates = np.array(_CANDIDATES[kind], np.float64)
        else:
            self.candidates = np.array(
                [(options.alpha, RAW, options.preset == "complement")], np.float64
            )

    def bind(self, data: Terms, learned: Flags | None) -> Placed:
        return self.place(data, learned)

    def sweep(self, bound: Placed, span: Span, choice: int) -> None:
        if repeats := Repeats.of(bound.terms, span):
            each = Span.for_scoring(len(repeats.words), span.inflation)
            self._sweep(repeats.alone(bound), each, choice)
            values = bound.terms.values[int(self.candidates[choice, LAYER])]
            repeats.add_scores(each.scores, bound.terms, values, span)
        else:
            self._sweep(bound, span, choice)

    def _sweep(self, bound: Placed, span: Span, choice: int) -> None:
        sweep(
            self.arguments(bound), choice, span.steps, span.inflation, span.scores,
            span.trials, span.start, span.stop,
        )  # fmt: skip

    def arguments(self, bound: Placed) -> tuple[Any, ...]:
        terms = bound.terms
        return (
            terms.starts, terms.word, terms.values, terms.words.facts, bound.rows, bound.fields,
            self.table, self.mentions, self.sizes, self.totals, self.candidates, self.first_trial,
        )  # fmt: skip

    def shares(
        self, bound: Placed, row: int, inflation: Floats, choice: int
    ) -> tuple[list[str], Floats]:
        terms = bound.terms
        entries = np.arange(terms.starts[row], terms.starts[row + 1] + 1)
        alone = bound.with_rows(entries, terms.word, terms.values)
        span = Span.for_scoring(len(entries) - 1, inflation)
        self.sweep(alone, span, choice)
        return [terms.words.name(word) for word in terms.word[entries[:-1]].tolist()], span.scores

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

    def sweep(self, bound: Placed, span: Span, choice: int) -> None:
        if not len(span.scores):
            super().sweep(bound, span, choice)
            return
        scores = np.zeros_like(span.scores)
        learned = np.flatnonzero(span.steps[span.start : span.stop, LABEL] >= 0)
        start = span.start
        for stop in [*(span.start + learned + 1).tolist(), span.stop]:
            norms = self._norms()
            part = Span(start, stop, span.steps, span.inflation, scores, span.trials)
            super().sweep(bound, part, choice)
            span.scores[start:stop] += scores[start:stop] / norms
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
def sweep(
    arguments: tuple[Any, ...], choice: int, steps: Floats, inflation: Floats, scores: Floats,
    trials: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    starts, word, values, facts, rows, fields = arguments[:6]
    table, mentions, sizes, totals, candidates, first_trial = arguments[6:]
    longest = 0
    for i in range(start, stop):
        longest = max(longest, starts[i + 1] - starts[i])
    # A record's known words and its fields, as rows of `table` and `totals` with their values.
    listed, listed_values = np.empty((2, longest), np.uint32), np.empty((2, 3, longest))
    deflation = np.empty(len(inflation))
    for c in range(len(inflation)):
        deflation[c] = 1.0 / inflation[c]

    for i in range(start, stop):
        first, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
        sample = int(steps[i, SAMPLE])
        if len(scores) or sample >= 0:
            words, runs = _gather(
                first, last, word, values, facts, rows, fields, mentions, sizes, listed,
                listed_values,
            )  # fmt: skip
            for scoring in scorings(len(candidates), sample, scores):
                is_trial = scoring < len(candidates)
                _score(
                    table, totals, sizes, listed, listed_values, words, runs, deflation, candidates,
                    scoring if is_trial else choice, trials, sample if is_trial else -1,
                    first_trial + scoring, scores, i,
                )  # fmt: skip
        label = int(steps[i, LABEL])
        if label >= 0:
            _learn(
                first, last, word, values, facts, rows, fields, table, mentions, sizes, totals,
                np.uint64(label), steps[i, GAIN],
            )  # fmt: skip
            deflation[label] = 1.0 / steps[i, INFLATION]


@inlined
def _gather(
    first: np.uint64, last: np.uint64, word: Indexes, values: Floats, facts: Ints, rows: Ints,
    fields: Ints, mentions: Floats, sizes: Ints, listed: Indexes, listed_values: Floats,
) -> tuple[np.uint64, np.uint64]:  # fmt: skip
    """Lists a record's known words, and each run of them from one field with its total."""
    words = runs = np.uint64(0)
    entry, top, one = first, np.uint64(len(values) - 1), np.uint64(1)
    while entry < last:
        own = facts[word[entry], FIELD]
        field, words_before, raw, damped = fields[own], words, 0.0, 0.0
        width = sizes[field, WIDTH] if field >= 0 else 0
        while entry < last and facts[word[entry], FIELD] == own:
            row = np.uint64(rows[word[entry]])
            if mentions[row] > 0 or 0 < facts[word[entry], EXTENT] <= width:
                listed[_WORDS, words] = row
                listed_values[_WORDS, RAW, words] = values[RAW, entry]
                listed_values[_WORDS, DAMPED, words] = values[top, entry]
                raw, damped = raw + values[RAW, entry], damped + values[top, entry]
                words += one
            entry += one
        if words > words_before:
            listed[_FIELDS, runs] = field
            listed_values[_FIELDS, RAW, runs], listed_values[_FIELDS, DAMPED, runs] = raw, damped
            runs += one
    return words, runs


@inlined
def _score(
    table: Floats, totals: Floats, sizes: Ints, listed: Indexes, listed_values: Floats,
    words: np.uint64, runs: np.uint64, deflation: Floats, candidates: Floats, k: int,
    trials: Floats, sample: int, trial: int, scores: Floats, i: int,
) -> None:  # fmt: skip
    """Adds Σ value × log((count + α) / (total + α × size)); for a complement, takes it away."""
    alpha, layer = candidates[k, ALPHA], np.uint64(candidates[k, LAYER])
    is_complement = candidates[k, COMPLEMENT] > 0
    out = trials[sample, trial] if sample >= 0 else scores[i]
    if is_complement:
        _add_up(table, listed[_WORDS], words, layer, deflation, listed_values[_WORDS, _ALL_CLASSES])
        _add_up(
            totals, listed[_FIELDS], runs, layer, deflation, listed_values[_FIELDS, _ALL_CLASSES]
        )
    for c in range(0, len(deflation), LANES):
        score, scale = lanes.repeated(0.0), load(deflation, c)
        for n in range(words):
            count = load(table, (listed[_WORDS, n], layer, c)) * scale
            if is_complement:
                count = lanes.at_least(listed_values[_WORDS, _ALL_CLASSES, n] - count, 0.0)
            score += listed_values[_WORDS, layer, n] * lanes.log(count + alpha)
        for n in range(runs):
            field = listed[_FIELDS, n]
            total = load(totals, (field, layer, c)) * scale
            if is_complement:
                total = lanes.at_least(listed_values[_FIELDS, _ALL_CLASSES, n] - total, 0.0)
            size = sizes[field, NAMED] + sizes[field, WIDTH]
            score -= listed_values[_FIELDS, layer, n] * lanes.log(total + alpha * size)
        store(out, c, load(out, c) + (-1.0 if is_complement else 1.0) * score)


@inlined
def _add_up(
    counts: Floats, rows: Indexes, size: np.uint64, layer: np.uint64, deflation: Floats, out: Floats
) -> None:
    for n in range(size):
        total = lanes.repeated(0.0)
        for c in range(0, len(deflation), LANES):
            total += load(counts, (rows[n], layer, c)) * load(deflation, c)
        out[n] = lanes.total(total)


@inlined
def _learn(
    first: np.uint64, last: np.uint64, word: Indexes, values: Floats, facts: Ints, rows: Ints,
    fields: Ints, table: Floats, mentions: Floats, sizes: Ints, totals: Floats, label: np.uint64,
    gain: float,
) -> None:  # fmt: skip
    entry, has_damped = first, table.shape[1] > DAMPED
    while entry < last:
        own = facts[word[entry], FIELD]
        field, raw, damped = fields[own], 0.0, 0.0
        while entry < last and facts[word[entry], FIELD] == own:
            row = np.uint64(rows[word[entry]])
            if mentions[row] == 0:
                sizes[field, NAMED] += facts[word[entry], EXTENT] == 0
                sizes[field, WIDTH] = max(sizes[field, WIDTH], facts[word[entry], EXTENT])
            mentions[row] += 1
            table[row, RAW, label] += gain * values[RAW, entry]
            raw += values[RAW, entry]
            if has_damped:
                table[row, DAMPED, label] += gain * values[DAMPED, entry]
                damped += values[DAMPED, entry]
            entry += np.uint64(1)
        totals[field, RAW, label] += gain * raw
        if has_damped:
            totals[field, DAMPED, label] += gain * damped
