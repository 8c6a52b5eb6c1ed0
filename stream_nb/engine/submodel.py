"""All the statistics that are kept under one half-life."""

import math
from collections.abc import Collection, Iterator
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.engine import priors
from stream_nb.engine.interrupts import uninterrupted
from stream_nb.engine.priors import INFLATED, MOST_INFLATION, RECORDS, WEIGHT, ClassCounts
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.options import Options
from stream_nb.packing import Saved
from stream_nb.views.base import STEP, UNIT, Round, Setting, Sort, Span, Term, Transfer, View
from stream_nb.views.counted import Counted
from stream_nb.views.gaussian import Gaussian
from stream_nb.views.registry import VIEWS

# Rounds come after this many records, then each time that they have grown by a share, up to a wait.
_FIRST_ROUND, _GROWTH, _LONGEST_WAIT = 64, 0.25, 2**15
_SHORTEST_WAIT = 256  # Under a half-life, which sets the wait where it is longer than this.
_BYTES_TO_A_NUMBER_OF_ROOM = 8 * 32  # So each fitted view takes at most a 32nd of `max_memory`.


class Submodel:
    """The class counts and the views of one half-life.

    A model has one of its own. Under `half_life="auto"` it also has some that are `recent`, with
    short half-lives and only the plain views.
    """

    def __init__(self, options: Options, half_life: float, recent: bool = False) -> None:
        self.records = 0
        self.class_counts = ClassCounts(half_life, options.ages_by_time)
        self.views: dict[str, View[Any]] = {}  # Only those that have had data.
        self.expected_sizes: dict[str, int] = {}
        #: Plain views' settings that replace the usual ones. Each is a term of a weighted model.
        self.settings: dict[str, Setting] = {}
        self.settings_at = 0  # The records that they were chosen on.
        self.plain_records = 0  # Those that only the plain views hold, as in an upgraded model.
        self.refitted_at = 0  # In the other records.
        self._options, self._is_weighted = options, options.calibrate and not recent
        self._suffix = f", half-life {half_life:g}" if recent else ""
        self.prior_term = Term(Sort(f"prior{self._suffix}", 0.0)) if recent else None
        self._is_dear = False  # To score, as of the last round.

    def mode(self, answers: bool, fits: bool) -> int:
        """What the sweep of the priors is to do."""
        return (
            priors.ANSWERS * answers
            | priors.FITS * fits
            | priors.FOLLOWS * (self._options.half_life == "auto")
            | priors.SCALES * self._is_weighted
            | priors.THINS * self._is_dear
        )

    @property
    def classes(self) -> int:
        """How many classes there is room for."""
        return int(self.class_counts.state.shape[1])

    @property
    def inflation(self) -> Floats:
        """What each class's statistics are multiplied by, so that it can forget cheaply."""
        return self.class_counts.state[INFLATED]  # type: ignore[no-any-return]

    @property
    def _fully_learned(self) -> int:
        return self.records - self.plain_records

    @property
    def until_round(self) -> int:
        """How many more records are learned before the next round."""
        wait = min(int(self.refitted_at * _GROWTH), _LONGEST_WAIT)
        if (half_life := self.class_counts.half_life) < math.inf:
            wait = min(
                wait, max(0 if self._options.ages_by_time else int(half_life), _SHORTEST_WAIT) * 4
            )
        return max(max(self.refitted_at + wait, _FIRST_ROUND) - self._fully_learned, 1)

    def grow(self, classes: int) -> None:
        """Make room for that many classes."""
        if classes > self.classes:
            self.class_counts.grow(classes)
            for view in self.views.values():
                view.grow(classes)

    def names_for(self, parts: Collection[str]) -> Iterator[str]:
        """The views that read any of these parts of a batch."""
        for name, entry in VIEWS.items():
            if (entry.is_plain or self._is_weighted) and any(own in parts for own in entry.reads):
                yield name

    def view(self, name: str) -> View[Any]:
        """One of the views, which is made when it is first needed."""
        if name not in self.views:
            view = VIEWS[name].make(self._options)
            self._set_scorings(name, view)
            view.expected_size = self.expected_sizes.get(name, 0)
            view.grow(self.classes)
            self.views[name] = view
        return self.views[name]

    def _set_scorings(self, name: str, view: View[Any]) -> None:
        scorings = {**view.weighted} if self._is_weighted else {}
        plain = Sort(f"plain {name}{self._suffix}", 0.0 if self._suffix or scorings else 1.0)
        if name in self.settings or not scorings:
            usual = view.recent if self._suffix and isinstance(view, Gaussian) else view.plain
            scorings[plain] = self.settings.get(name, usual)
        view.score_with(scorings, by_field=self._is_weighted)

    def adopt_settings(self, other: Self) -> bool:
        """Take another's settings, unless ours were chosen on more records. Returns if it did."""
        if not other.settings or other.settings_at < self.settings_at:
            return False
        self.settings, self.settings_at = other.settings, other.settings_at
        for name in self.settings.keys() & self.views.keys():
            self._set_scorings(name, self.views[name])
        return True

    def span_for_scoring(self, row: int) -> Span:
        """An empty span at a batch's next row, from which views can make one that scores."""
        steps = np.zeros((row + 1, STEP))
        steps[row, UNIT] = self._unit
        return Span(row, row, steps, self.inflation, np.empty((0, 0, 0)))

    @property
    def _unit(self) -> float:
        return self.class_counts.unit if self._is_weighted else 1.0

    def expect_as_much_as(self, other: Self) -> None:
        """Size each vocabulary for as many words as `other` holds.

        Growing a table step by step costs a worker's delta more than filling it does.
        """
        for name, own in other.views.items():
            if isinstance(own, Counted):
                self.expected_sizes[name] = own.vocabulary.size * 9 // 8

    def hand_over(self, later: Self, model: Self) -> None:
        """Ready a delta to be sent. What is not yet worth its size waits in the `later` one."""
        for name, view in list(self.views.items()):
            if name in model.views and not view.is_worth_sending(model.views[name]):
                later.grow(self.classes)
                later.views[name] = self.views.pop(name)
            else:
                view.round_off()

    def follow(self, other: Self) -> None:
        """From now on, count what `other` counts."""
        for name, theirs in other.views.items():
            if not VIEWS[name].is_plain:
                self.view(name).follow(theirs)

    def refit(self, leads: bool, age: float) -> None:
        """Hold a round. `age` is that of the weights."""
        round_ = Round(
            self._fully_learned, self.views, self.class_counts.state[WEIGHT], self.inflation,
            self._options.max_memory // _BYTES_TO_A_NUMBER_OF_ROOM, leads, self._unit, age,
        )  # fmt: skip
        for name in VIEWS if self._is_weighted else ():
            if name in self.views:
                self.views[name].refit(round_)
        self.refitted_at = self._fully_learned
        self._is_dear = any(view.is_dear for view in self.views.values())

    def absorb(self, other: Self, classes: Ints, sign: int = 1) -> None:
        """Add another's statistics, or take them away. `classes` has our number for each of its."""
        transfer = self.class_counts.absorb(other.class_counts, classes, float(sign))
        for name, theirs in other.views.items():
            self.view(name).absorb(theirs, transfer)
        self.records = int(self.class_counts.state[RECORDS].sum())
        self.plain_records = int(
            np.clip(self.plain_records + sign * other.plain_records, 0, self.records)
        )
        self.refitted_at = min(self.refitted_at, self._fully_learned)
        self.deflate()

    def adopt_fitted(self, other: Self, classes: Ints) -> None:
        """Take another's fitted views in place of these."""
        transfer = Transfer(classes, np.ones(len(classes)), self.class_counts.state[RECORDS])
        for name, theirs in other.views.items():
            if theirs.is_fitted:
                self.views.pop(name, None)
                self.view(name).absorb(theirs, transfer)

    def check_removal(self, other: Self, classes: Ints) -> None:
        """Raise InputError unless `other` can be taken away."""
        records_left = self.class_counts.state[RECORDS].copy()
        records_left[classes] -= other.class_counts.state[RECORDS]
        transfer = Transfer(classes, np.full(len(classes), -1.0), records_left)
        for name, theirs in other.views.items():
            if VIEWS[name].is_plain:
                ours = self.views.get(name) or Submodel(self._options, math.inf).view(name)
                ours.grow(self.classes)
                ours.check_removal(theirs, transfer)

    def account_for(self, learned: int) -> None:
        """What follows the sweep of a span."""
        self.records += learned
        if self.class_counts.half_life < math.inf:
            self.deflate()

    def deflate(self) -> None:
        """Take inflation out of the statistics before it can overflow. No answer changes."""
        if (
            self.class_counts.half_life < math.inf
            and self.inflation.max(initial=0) > MOST_INFLATION
        ):
            uninterrupted(self._deflate)

    def _deflate(self) -> None:
        for view in self.views.values():
            view.rescale(1 / self.inflation)
        self.inflation[:] = 1

    def mend(self) -> None:
        """Bring all that follows from the statistics up to date, after an interrupt."""
        self.records = int(self.class_counts.state[RECORDS].sum())
        self.deflate()
        for view in self.views.values():
            view.mend()

    def dump(self) -> Saved:
        """The whole state as plain data."""
        return {
            "class_counts": self.class_counts.dump(),
            "plain_records": self.plain_records,
            "refitted_at": self.refitted_at,
            "is_dear": self._is_dear,
            "settings": self.settings,
            "settings_at": self.settings_at,
            "views": {name: self.views[name].dump() for name in VIEWS if name in self.views},
        }

    def restore(self, saved: Saved, classes: int) -> None:
        """Take the state from `dump`."""
        self.class_counts.restore(saved["class_counts"], classes)
        self.records = int(self.class_counts.state[RECORDS].sum())
        self.plain_records, self.refitted_at = (
            min(max(msgspec.convert(saved[name], int), 0), self.records)
            for name in ("plain_records", "refitted_at")
        )
        self._is_dear = msgspec.convert(saved["is_dear"], bool)
        self.settings_at = msgspec.convert(saved["settings_at"], int)
        self.settings = msgspec.convert(saved["settings"], dict[str, tuple[float, ...]])
        for name, setting in self.settings.items():
            VIEWS[name].make(self._options).check_setting(setting)
        for name, own in msgspec.convert(saved["views"], dict[str, Saved]).items():
            self.view(name).restore(own, classes)
