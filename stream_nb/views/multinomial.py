"""Counts, categories and text: for each field, a multinomial over its words.

A category is a text of one word. Complement scoring (Rennie et al., 2003) reads the same counts,
and asks how badly a record fits all the other classes.
"""

import functools
from itertools import groupby, pairwise
from typing import Any, Self

import numpy as np

from stream_nb.encoding.collecting import DAMPED, RAW
from stream_nb.encoding.encoder import PIECES, VALUES, WORD_PAIRS
from stream_nb.encoding.terms import Terms
from stream_nb.encoding.words import EXTENT, FIELD, START, read
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store
from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.views.base import (
    GAIN,
    INFLATION,
    LABEL,
    SCORED,
    UNIT,
    Setting,
    Sort,
    Span,
    Term,
    Transfer,
)
from stream_nb.views.counted import NAMED, WIDTH, Counted
from stream_nb.views.placed import Placed, Repeats

_ALL_CLASSES = 2  # Beside a listed word's RAW and DAMPED values: its count in all classes.

# MULTINOMIAL and COMPLEMENT add a setting's SMOOTHING to each count, as α. CELL is
# log P(class given the word) - log P(class), by an m-estimate with that m.
# A setting for PROSE trusts a field as far as its texts have more than one word: a lone word has
# been counted as an exact value already.
SMOOTHING, LAYER, FORM, PROSE = range(4)
MULTINOMIAL, COMPLEMENT, CELL = range(3)
_FEW_RECORDS = 32  # With so many, a field has half of its m.
_TRUST_IN_A_LONE_WORD = 0.1  # Not none, since only words match in another letter case.

_WEIGHTED: dict[str, dict[Sort, Setting]] = {
    Kind.CATEGORY: {Sort("categories", 0.7): (4, RAW, CELL, False)},
    VALUES: {Sort("exact values", 0.6): (4, RAW, CELL, False)},
    Kind.COUNTS: {
        Sort("counts", 0.3): (1, RAW, MULTINOMIAL, False),
        Sort("counts, little smoothed", 0.2): (0.03, RAW, MULTINOMIAL, False),
        Sort("counts by complement", 0.2): (1, RAW, COMPLEMENT, False),
    },
    Kind.TEXT: {
        Sort("words", 0.8): (0.3, DAMPED, CELL, True),
        Sort("words by complement", 2.0): (0.1, DAMPED, COMPLEMENT, True),
    },
    WORD_PAIRS: {Sort("word pairs", 0.2): (1, DAMPED, CELL, False)},
    PIECES: {
        Sort("pieces of words", 0.3): (0.5, DAMPED, CELL, False),
        Sort("pieces of words by complement", 0.7): (0.1, DAMPED, COMPLEMENT, False),
    },
}


def multinomial(source: str, options: Options) -> Multinomial:
    """The view that counts one part of a batch."""
    return (NormalisedComplement if options.norm else Multinomial)(source, options)


class Multinomial(Counted[Placed]):
    """The counts of all the fields of one kind."""

    def __init__(self, source: str, options: Options) -> None:
        self._source = source
        is_prose = source in (Kind.TEXT, WORD_PAIRS, PIECES)
        super().__init__(("raw", "damped")[: options.text_layers if is_prose else 1])
        self.plain = (options.alpha, RAW, options.preset == "complement", False)
        self.weighted = _WEIGHTED[source]
        if options.smoothing != "auto":
            self.weighted = {next(iter(self.weighted)): self.plain}

    def check_setting(self, setting: Setting) -> None:
        super().check_setting(setting)
        if not setting[SMOOTHING] or setting[LAYER] >= len(self.layers):
            raise ValueError("a view's setting is out of range")

    def bind(self, data: Terms, learned: Flags | None) -> Placed:
        return self.place(data, learned)

    def terms(self, bound: Placed) -> tuple[Term, ...]:
        return (
            _terms(self.sorts, bound.terms.words.fields) if self.by_field else super().terms(bound)
        )

    def sweep(self, bound: Placed, span: Span, first: int) -> None:
        if repeats := Repeats.of(bound.terms, span):
            each = span.scoring(len(repeats.words), 1)
            self._sweep(repeats.alone(bound), each, 0)
            values = bound.terms.values[int(self.settings[0, LAYER])]
            repeats.add_scores(each.evidence, bound.terms, values, span)
        else:
            self._sweep(bound, span, first)

    def _sweep(self, bound: Placed, span: Span, first: int) -> None:
        sweep(
            self.arguments(bound), span.steps, span.inflation, span.evidence, first, span.start,
            span.stop,
        )  # fmt: skip

    def arguments(self, bound: Placed) -> tuple[Any, ...]:
        """What the kernel needs."""
        terms = bound.terms
        return (
            terms.starts, terms.word, terms.values, terms.words.facts, bound.rows, bound.fields,
            self.table, self.mentions, self.sizes, self.totals, self.settings, self.by_field,
        )  # fmt: skip

    def shares(self, bound: Placed, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        terms = bound.terms
        entries = np.arange(terms.starts[span.start], terms.starts[span.start + 1] + 1)
        alone = span.scoring(len(entries) - 1, len(weights))
        if len(entries) > 1:
            self.sweep(bound.with_rows(entries, terms.word, terms.values), alone, 0)
        names = [terms.words.name(word) for word in terms.word[entries[:-1]].tolist()]
        if self._source == PIECES:
            names = _whole_words(terms, entries[:-1])
        return names, weights @ alone.evidence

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


class NormalisedComplement(Multinomial):
    """Complement scores divided by the size of each class's weights: scikit-learn's `norm`.

    That size depends on every word, so here alone the cost follows the vocabulary.
    """

    def sweep(self, bound: Placed, span: Span, first: int) -> None:
        if not span.steps[span.start, SCORED]:
            super().sweep(bound, span, first)
            return
        learned = np.flatnonzero(span.steps[span.start : span.stop, LABEL] >= 0)
        for start, stop in pairwise(
            np.unique([0, *(learned + 1), span.stop - span.start]).tolist()
        ):
            norms, evidence = self._norms(), np.zeros_like(span.evidence[start:stop])
            part = Span(span.start + start, span.start + stop, span.steps, span.inflation, evidence)
            super().sweep(bound, part, first)
            span.evidence[start:stop] += evidence / norms

    def _norms(self) -> Floats:
        alpha, sizes = self.settings[0, SMOOTHING], self.sizes.sum(axis=1, keepdims=True)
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


def _whole_words(terms: Terms, entries: Ints) -> list[str]:
    """For each of a record's pieces, the name of the word that its second letter is in.

    Each piece starts a letter after the one before, so together they spell the text again, but
    for pieces that are repeated.
    """
    words, names = terms.words, []
    for field, own in groupby(terms.word[entries].tolist(), lambda word: words.facts[word, FIELD]):
        pieces = [read(words.letters[slice(*words.facts[word, START:])]) for word in own]
        text, places = "", []
        for piece in pieces:
            overlap = max(n for n in range(len(piece)) if text.endswith(piece[:n]))
            places.append(len(text) - overlap + 1 + (piece[1] == " "))
            text += piece[overlap:]
        for at in places:
            word = text[:at].rpartition(" ")[2] + text[at:].partition(" ")[0]
            names.append(f"{words.fields[field]}={word}")
    return names


@functools.lru_cache(maxsize=64)
def _terms(sorts: tuple[Sort, ...], fields: tuple[str, ...]) -> tuple[Term, ...]:
    return tuple(Term(sort, (field,)) for field in fields for sort in sorts)


@kernel
def sweep(
    arguments: tuple[Any, ...], steps: Floats, inflation: Floats, evidence: Floats, first: int,
    start: int, stop: int,
) -> None:  # fmt: skip
    starts, word, values, facts, rows, fields = arguments[:6]
    table, mentions, sizes, totals, settings, by_field = arguments[6:]
    longest = 0
    for i in range(start, stop):
        longest = max(longest, starts[i + 1] - starts[i])
    # The known words of one of a record's fields, as rows of `table` with their values.
    listed, listed_values = np.empty(longest, np.uint32), np.empty((3, longest))
    deflation = np.empty(len(inflation))
    for c in range(len(inflation)):
        deflation[c] = 1.0 / inflation[c]

    for i in range(start, stop):
        entry, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
        while entry < last and steps[i, SCORED]:
            own = facts[word[entry], FIELD]
            field, term = fields[own], first + own * len(settings) * by_field
            entry, words = _gather(
                entry, last, word, values, facts, rows, sizes[field, WIDTH] if field >= 0 else 0,
                mentions, listed, listed_values,
            )  # fmt: skip
            for k in range(len(settings) if words else 0):
                _score(
                    table, totals, field, sizes[field, NAMED] + sizes[field, WIDTH], listed,
                    listed_values, words, deflation, settings[k], steps[i, UNIT],
                    evidence[i - start, term + k],
                )  # fmt: skip
        label = int(steps[i, LABEL])
        if label >= 0:
            _learn(
                np.uint64(starts[i]), last, word, values, facts, rows, fields, table, mentions,
                sizes, totals, np.uint64(label), steps[i, GAIN],
            )  # fmt: skip
            deflation[label] = 1.0 / steps[i, INFLATION]


@inlined
def _gather(
    entry: np.uint64, last: np.uint64, word: Indexes, values: Floats, facts: Ints, rows: Ints,
    width: int, mentions: Floats, listed: Indexes, listed_values: Floats,
) -> tuple[np.uint64, np.uint64]:  # fmt: skip
    """Lists the known words in a run from one field. Returns the run's end, and how many."""
    words, top, one = np.uint64(0), np.uint64(len(values) - 1), np.uint64(1)
    own = facts[word[entry], FIELD]
    while entry < last and facts[word[entry], FIELD] == own:
        row = np.uint64(rows[word[entry]])
        if mentions[row] > 0 or 0 < facts[word[entry], EXTENT] <= width:
            listed[words] = row
            listed_values[RAW, words] = values[RAW, entry]
            listed_values[DAMPED, words] = values[top, entry]
            words += one
        entry += one
    return entry, words


@inlined
def _score(
    table: Floats, totals: Floats, field: int, size: int, listed: Indexes, listed_values: Floats,
    words: np.uint64, deflation: Floats, setting: Floats, unit: float, out: Floats,
) -> None:  # fmt: skip
    """Adds Σ value × log(the word's smoothed share); for a complement, takes it away."""
    smoothing, layer, form = setting[SMOOTHING] * unit, np.uint64(setting[LAYER]), setting[FORM]
    everything = length = 0.0
    if form != MULTINOMIAL:
        everything = _in_all_classes(totals, field, layer, deflation) + 1e-200
    if form == CELL:  # While a field has few records, each is all that there is to go by.
        smoothing *= (everything + unit) / (everything + _FEW_RECORDS * unit)
    trust = -1.0 if form == COMPLEMENT else 1.0
    if setting[PROSE]:  # Raw counts outweigh damped ones by about the root of a text's length.
        excess = 1 - everything / (
            _in_all_classes(totals, field, np.uint64(RAW), deflation) + 1e-200
        )
        trust *= min(_TRUST_IN_A_LONE_WORD + 2 * max(excess, 0.0), 1.0)
    for n in range(words):
        length += listed_values[layer, n]
        if form == COMPLEMENT:
            listed_values[_ALL_CLASSES, n] = _in_all_classes(table, listed[n], layer, deflation)
    for c in range(0, len(deflation), LANES):
        score, scale = lanes.repeated(0.0), load(deflation, c)
        total = load(totals, (field, layer, c)) * scale
        if form == CELL:
            scale = scale * everything / (smoothing * total + 1e-200 * everything)
        for n in range(words):
            count = load(table, (listed[n], layer, c)) * scale
            if form == MULTINOMIAL:
                count += smoothing
            elif form == COMPLEMENT:
                count = lanes.at_least(listed_values[_ALL_CLASSES, n] - count, 0.0) + smoothing
            else:
                count += 1
            score += listed_values[layer, n] * lanes.log(count)
        if form == COMPLEMENT:
            total = lanes.at_least(everything - total, 0.0)
        if form != CELL:
            score -= length * lanes.log(total + smoothing * size)
        store(out, c, load(out, c) + trust * score)


@inlined
def _in_all_classes(counts: Floats, row: int, layer: np.uint64, deflation: Floats) -> float:
    total = lanes.repeated(0.0)
    for c in range(0, len(deflation), LANES):
        total += load(counts, (row, layer, c)) * load(deflation, c)
    return float(lanes.total(total))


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
