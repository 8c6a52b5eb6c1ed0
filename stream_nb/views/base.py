"""What a view must do, and what it is told about each record.

A view is one small Naive Bayes over part of a record. For each class it gives evidence: a
log-likelihood, but for a term that is the same in all classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.packing import Saved

# The columns of `Span.steps`. To forget, a class does not shrink all that it holds, which would
# cost a pass over the vocabulary. It inflates what it learns next: GAIN is weight × INFLATION.
# A record is SCORED if it is to be answered, or has an IMPORTANCE for the learning of weights.
# UNIT is what smoothing takes for one record, so that sample weights that sum to 1 still teach.
LABEL, GAIN, INFLATION, SCORED, IMPORTANCE, UNIT = range(6)
STEP = 6

# What is left by a subtraction, as a share of what was there, that is taken to be rounding.
ROUNDING = 1e-9

type Setting = tuple[float, ...]  # The numbers that shape a scoring, such as its smoothing.


class Sort(NamedTuple):
    """One way of scoring. Its terms share a weight, which begins at `start`."""

    name: str
    start: float


class Term(NamedTuple):
    """A term of the score, with a weight of its own: one way of scoring some fields."""

    sort: Sort
    fields: tuple[str, ...] = ()


@dataclass(slots=True)
class Span:
    """A stretch of a batch. Each record in it is scored, and then learned if it has a label."""

    start: int
    stop: int
    steps: Floats  # (the batch's rows, STEP). LABEL is -1 where there is none.
    inflation: Floats  # (classes,), at `start`
    evidence: Floats  # (rows from `start` on, terms, classes), to which the views add

    @property
    def only_scores(self) -> bool:
        """Whether its records are answered, and none is learned."""
        steps = self.steps[self.start : self.stop]
        return bool(steps[0, SCORED]) and bool(steps[:, LABEL].max() < 0)

    def scoring(self, rows: int, terms: int, first: int = 0) -> Span:
        """A span from row `first` that learns nothing, with the statistics as they stand here."""
        steps = np.zeros((first + rows, STEP))
        steps[first:, [LABEL, SCORED, UNIT]] = -1, 1, self.steps[self.start, UNIT]
        evidence = np.zeros((rows, terms, len(self.inflation)))
        return Span(first, first + rows, steps, self.inflation, evidence)


@dataclass(slots=True)
class Transfer:
    """How another model's statistics map onto ours."""

    classes: Ints  # Our number for each of its classes.
    factors: Floats  # What each of its classes is multiplied by. Negative, to unlearn.
    records_left: Floats  # (our classes,), once the transfer is made.

    @property
    def removes(self) -> bool:
        """Whether it unlearns."""
        return bool((self.factors < 0).any())


@dataclass(slots=True)
class Round:
    """What a view may use to fit itself anew. Rounds come at fixed record counts."""

    records: int  # That have been learned.
    views: Mapping[str, View[Any]]  # Those before it in the registry have had this round.
    class_weights: Floats  # As of now, less what has been forgotten.
    inflation: Floats
    room: int  # How many numbers each view may keep, for all its classes together.
    #: Whether it may choose anew what to count. A fold leaves that to the workers.
    leads: bool
    unit: float  # The weight that smoothing takes for one record.
    age: float  # How many records the weights have been fitted on.

    @property
    def classes(self) -> int:
        """How many classes have been learned."""
        return max(int(np.count_nonzero(self.class_weights)), 1)


class View[Bound](ABC):
    """Raw statistics that add up. Smoothing comes from `scorings`, and is never in them."""

    #: Whether what it counts is itself fitted, so that its statistics depend on the order.
    is_fitted = False
    #: How plain Naive Bayes scores it, and how the weighted model does.
    plain: Setting = ()
    weighted: Mapping[Sort, Setting]

    expected_size = 0  # How many words to make room for at once, if it has words.

    def score_with(self, scorings: Mapping[Sort, Setting], by_field: bool) -> None:
        """Give a term for each of `scorings` and, if `by_field`, for each field apart."""
        self.sorts, self.by_field = tuple(scorings), by_field
        self.settings: Floats = np.array(list(scorings.values()), np.float64, ndmin=2)

    def check_setting(self, setting: Setting) -> None:
        """Raise ValueError unless the kernel can trust a stored setting."""
        if len(setting) != len(self.plain) or not all(0 <= own <= 1e15 for own in setting):
            raise ValueError("a view's setting is out of range")

    def terms(self, bound: Bound) -> tuple[Term, ...]:
        """The terms that `sweep` gives for this batch, in order."""
        return tuple(map(Term, self.sorts))

    @abstractmethod
    def grow(self, classes: int) -> None:
        """Make room for that many classes."""

    @abstractmethod
    def bind(self, data: Any, learned: Flags | None) -> Bound:
        """Match a batch with the statistics, making room for what its `learned` rows bring."""

    @abstractmethod
    def sweep(self, bound: Bound, span: Span, first: int) -> None:
        """Score and learn, record by record. Its terms start at `first` in `span.evidence`."""

    @abstractmethod
    def shares(self, bound: Bound, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        """The features of the span's first record, and what each adds to each class's score.

        `weights` has one for each of `terms`.
        """

    @property
    def is_dear(self) -> bool:
        """Whether scoring costs so much that the weights should learn from few records."""
        return False

    def refit(self, round_: Round) -> None:  # noqa: B027
        """Bring up to date whatever it does not keep so with each record."""

    def follow(self, other: Self) -> None:  # noqa: B027
        """From now on, count what `other` counts, so that it can be added to that."""

    def is_worth_sending(self, whole: Self) -> bool:
        """Whether a delta should carry this now, given the `whole` that it is a part of."""
        return True

    def round_off(self) -> None:  # noqa: B027
        """Give up digits that do not matter, so that a delta is small."""

    def telling(self, inflation: Floats, top: int) -> Iterator[tuple[int, str, float]]:
        """The `top` features that best set each class apart, with their strength in nats."""
        return iter(())

    @abstractmethod
    def absorb(self, other: Self, transfer: Transfer) -> None:
        """Add another's statistics, or take them away. An overdrawn count stops at zero."""

    def check_removal(self, other: Self, transfer: Transfer) -> None:  # noqa: B027
        """Raise InputError unless `absorb` can take `other` away and leave right statistics."""

    def vacated(self, taken: Self) -> set[str]:
        """The fields and columns of `taken`, just subtracted, of which nothing is left."""
        return set()

    def drop(self, fields: Collection[str]) -> None:  # noqa: B027
        """Keep no trace of these vacated fields and columns."""

    def mend(self) -> None:  # noqa: B027
        """Make whole whatever an interrupt of `bind` left half done."""

    @abstractmethod
    def rescale(self, factors: Floats) -> None:
        """Multiply each class's weights."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that the statistics take."""

    def evictable_bytes(self, classes: int) -> int:
        """What its words would take with that many classes."""
        return 0

    @abstractmethod
    def dump(self) -> Saved:
        """The statistics, by name, with no trace of what has been unlearned."""

    @abstractmethod
    def restore(self, saved: Saved, classes: int) -> None:
        """Take the state from `dump`. Raise ValueError if a kernel could not trust it."""
