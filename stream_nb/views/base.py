"""What a view must do, and what it is told about each record."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.kernels.compiled import inlined
from stream_nb.packing import Saved

# The columns of `Span.steps`. To forget, a class does not shrink all that it holds, which would
# cost a pass over the vocabulary. It inflates what it learns next: GAIN is weight × INFLATION.
LABEL, GAIN, INFLATION, SAMPLE = range(4)

# What is left by a subtraction, as a share of what was there, that is taken to be rounding.
ROUNDING = 1e-9


@dataclass(slots=True)
class Span:
    """A stretch of a batch. Each record in it is scored, and then learned if it has a label."""

    start: int
    stop: int
    steps: Floats  # (rows, 4). LABEL and SAMPLE are -1 where there is none.
    inflation: Floats  # (classes,), at `start`
    scores: Floats  # (rows, classes), to which log-likelihoods are added; no rows, no scoring
    trials: Floats  # (samples, candidates, classes): a sampled record's scores under each setting

    @property
    def only_scores(self) -> bool:
        return len(self.scores) > 0 and bool(self.steps[self.start : self.stop, LABEL].max() < 0)

    @classmethod
    def for_scoring(cls, rows: int, inflation: Floats) -> Self:
        steps, scores = np.full((rows, 4), -1.0), np.zeros((rows, len(inflation)))
        return cls(0, rows, steps, inflation, scores, np.empty((0, 0, 0)))


@inlined
def scorings(candidates: int, sample: int, scores: Floats) -> range:
    """A sample is scored under each candidate. A last scoring gives any record its real score."""
    return range(0 if sample >= 0 else candidates, candidates + (1 if len(scores) else 0))


@dataclass(slots=True)
class Transfer:
    """How another model's statistics map onto ours."""

    classes: Ints  # Our number for each of its classes.
    factors: Floats  # What each of its classes is multiplied by. Negative, to unlearn.
    records_left: Floats  # (our classes,), once the transfer is made.

    @property
    def removes(self) -> bool:
        return bool((self.factors < 0).any())


class View[Bound](ABC):
    """Raw statistics that add up. Smoothing comes from `candidates`, and is never in them."""

    candidates: Floats  # (candidates, settings). The first is used until the tuner knows better.
    expected_size = 0  # How many words to make room for at once, if it has words.
    first_trial = 0  # Where the candidates stand in `Span.trials`.

    @abstractmethod
    def grow(self, classes: int) -> None:
        """Make room for that many classes."""

    @abstractmethod
    def bind(self, data: Any, learned: Flags | None) -> Bound:
        """Match a batch with the statistics, making room for what its `learned` rows bring."""

    @abstractmethod
    def sweep(self, bound: Bound, span: Span, choice: int) -> None:
        """Score with candidate `choice`, and learn, record by record."""

    @abstractmethod
    def shares(
        self, bound: Bound, row: int, inflation: Floats, choice: int
    ) -> tuple[list[str], Floats]:
        """A record's features, and each one's log-likelihood in each class."""

    @abstractmethod
    def telling(self, inflation: Floats, choice: int, top: int) -> Iterator[tuple[int, str, float]]:
        """The `top` features that best set each class apart, with their strength in nats."""

    @abstractmethod
    def absorb(self, other: Self, transfer: Transfer) -> None:
        """Add another's statistics, or take them away."""

    @abstractmethod
    def check_removal(self, other: Self, transfer: Transfer) -> None:
        """Raise InputError unless `absorb` can take `other` away and leave right statistics."""

    @abstractmethod
    def vacated(self, taken: Self) -> set[str]:
        """The fields and columns of `taken`, just subtracted, of which nothing is left."""

    def mend(self) -> None:  # noqa: B027
        """Make whole whatever an interrupt of `bind` left half done."""

    @abstractmethod
    def rescale(self, factors: Floats) -> None:
        """Multiply each class's weights."""

    @abstractmethod
    def describe(self, choice: int) -> str:
        """A candidate, in words."""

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
