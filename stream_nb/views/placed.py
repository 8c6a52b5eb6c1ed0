"""A batch's words matched with a model's table, and a short cut for scoring many of them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stream_nb.encoding.terms import Terms
from stream_nb.kernels.arrays import Floats, Indexes, Ints
from stream_nb.kernels.compiled import borrowing_kernel
from stream_nb.kernels.lanes import LANES, load, store
from stream_nb.views.base import Span

_LEAST_ENTRIES = 4096  # With fewer, setting the short cut up costs more than it saves.


@dataclass(slots=True)
class Placed:
    """Terms, with the place of each of their words and fields in the table."""

    terms: Terms
    rows: Ints
    fields: Ints

    def with_rows(self, starts: Ints, word: Indexes, values: Floats) -> Placed:
        """Other rows of the same words."""
        return Placed(Terms(starts, word, values, self.terms.words), self.rows, self.fields)


class Repeats(NamedTuple):
    """The distinct words of a stretch in which nothing is learned.

    A word then scores the same wherever it is, so it is scored once, as a row of its own.
    """

    words: Indexes
    places: Indexes  # Each of the batch's words' place in `words`.

    @classmethod
    def of(cls, terms: Terms, span: Span) -> Self | None:
        """None unless that would save work."""
        first, last = terms.starts[span.start], terms.starts[span.stop]
        if last - first < max(_LEAST_ENTRIES, len(terms.words.keys)) or not (
            span.evidence.shape[1] == 1 and span.only_scores
        ):
            return None
        places, words = np.zeros((2, len(terms.words.keys)), np.uint32)
        count = _list_words(terms.word[first:last], places, words)
        return cls(words[:count], places) if 2 * count < last - first else None

    def alone(self, placed: Placed, blank_rows: int = 0) -> Placed:
        size = len(self.words)
        starts = np.arange(size + blank_rows + 1).clip(max=size)
        return placed.with_rows(starts, self.words, np.ones((len(placed.terms.values), size)))

    def add_scores(self, each: Floats, terms: Terms, values: Floats, span: Span) -> None:
        """Add up, for each of the span's rows, the scores that `each` of its words has alone."""
        starts = terms.starts[span.start : span.stop + 1]
        _add_scores(each, self.places, starts, terms.word, values, span.evidence)


@borrowing_kernel
def _list_words(word: Indexes, places: Indexes, words: Indexes) -> int:
    for own in word:
        places[own] = 1
    count = 0
    for own in range(len(places)):
        words[count], is_used = own, places[own]
        places[own] = count
        count += is_used
    return count


@borrowing_kernel
def _add_scores(
    each: Floats, places: Indexes, starts: Ints, word: Indexes, values: Floats, evidence: Floats
) -> None:
    for i in range(len(starts) - 1):
        for c in range(0, evidence.shape[2], LANES):
            score = load(evidence, (i, 0, c))
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                score += values[entry] * load(each, (places[word[entry]], 0, c))
            store(evidence, (i, 0, c), score)
