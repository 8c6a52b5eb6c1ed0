"""A model's state, and the few operations that change it. `model.py` is its public face."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.encoding.batch import Batch, prepare
from stream_nb.encoding.numbers import element_names
from stream_nb.encoding.schema import Field, Schema
from stream_nb.engine.clock import Clock
from stream_nb.engine.eviction import MODEL_SHARE, evict
from stream_nb.engine.evidence import Evidence
from stream_nb.engine.priors import NOW, RECORDS
from stream_nb.engine.submodel import Submodel
from stream_nb.engine.sweep import Sweep
from stream_nb.engine.weights import Weights
from stream_nb.errors import InputError, OptionError
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.packing import Saved
from stream_nb.records.labels import Label, Labels
from stream_nb.records.paths import parents
from stream_nb.records.table import Table
from stream_nb.views.base import ROUNDING
from stream_nb.wording import shown

log = logging.getLogger(__name__)

_LEARNED_PRIOR: Floats = np.empty(0)


class Core:
    """The fields, the classes, and a submodel for each half-life."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.schema = Schema(options)
        self.labels = Labels()
        own, *recent = options.half_lives
        self.submodels = [Submodel(options, own), *(Submodel(options, h, True) for h in recent)]
        self.weights = Weights(bool(recent)) if options.calibrate or recent else None
        self.clock = Clock(own)
        self.order: Ints = np.empty(0, np.int64)  # The classes that are shown, sorted by label.
        self.classes: list[Label] = []  # Their labels.
        self.changes = 0  # Goes up whenever the arrays that hold the state may have been replaced.
        self.evicts = True
        self.evicted_words = 0
        self.journal: Core | None = None  # Learns whatever this learns, and nothing else.

    @property
    def records(self) -> int:
        """How many records have been learned."""
        return self.submodels[0].records

    @property
    def nbytes(self) -> int:
        """The memory that the statistics take."""
        return sum(own.nbytes for submodel in self.submodels for own in submodel.views.values())

    def prepare(
        self,
        table: Table,
        labels: Sequence[Any] | None = None,
        weights: Any = None,
        times: Floats | None = None,
        reserved: Collection[str] = (),
        declared: Collection[Label] = (),
    ) -> Batch:
        """Check and encode a table for this model, and change nothing."""
        return prepare(table, self.schema, self.labels, labels, weights, times, reserved, declared)

    def sweep(
        self,
        batch: Batch,
        scores: bool = True,
        prior: Mapping[Label, float] | None = None,
        as_logs: bool = False,
        evidence: list[Evidence] | None = None,
    ) -> Floats:
        """Score each row and then learn it. Returns a column of probabilities for each class.

        If `evidence` is given, each row's is added to it, as it stood before the row was learned.
        """
        if learns := len(batch.weights) > 0:
            self.changes += 1
            self._admit(batch, scores)
        order, fixed = (self.order, self.fixed_prior(prior)) if scores else (None, _LEARNED_PRIOR)
        sweep = Sweep(self.submodels, self.weights, batch, order, fixed, fits=True)
        for row in range(batch.size) if evidence is not None else ():
            evidence.append(Evidence(sweep, row))  # type: ignore[union-attr]
            sweep.advance(row + 1)
        sweep.advance(batch.size, as_logs)
        if learns:
            if self.journal is not None:
                self.journal.note(batch, self)
            self.fit_memory()
        return sweep.probabilities

    def columns_of(self, numbers: Ints) -> Ints:
        """Each class number's place in `classes`, or -1."""
        columns = np.full(len(self.labels) + 1, -1)
        columns[self.order] = np.arange(len(self.order))
        return columns[numbers]

    def apart(self, batch: Batch) -> Self:
        """What a batch alone teaches, to be subtracted."""
        alone = type(self)(self.options)
        alone.note(batch, self)
        return alone

    def note(self, batch: Batch, model: Core) -> None:
        """Count a batch that was prepared for `model`, as that would, and fit nothing."""
        if not (batch.labels >= 0).any():
            return
        self.labels.add([*model.labels.values[len(self.labels) :], *batch.new_labels])
        self.schema = self.schema.plus(batch.new_fields)
        if self.weights is not None:
            self.weights.grow(len(self.labels))
        for theirs in model.submodels:
            ours = self._submodel(theirs.class_counts.half_life)
            ours.grow(len(self.labels))
            ours.follow(theirs)
        Sweep(self.submodels, None, batch, None, _LEARNED_PRIOR, fits=False).advance(batch.size)

    def _submodel(self, half_life: float) -> Submodel:
        for own in self.submodels:
            if own.class_counts.half_life == half_life:
                return own
        self.submodels.append(Submodel(self.options, half_life, recent=True))
        self.submodels[-1].grow(len(self.labels))
        return self.submodels[-1]

    def _admit(self, batch: Batch, scores: bool) -> None:
        if batch.new_labels or batch.new_fields:
            self._check_room(batch)
        if batch.new_labels or len(self.order) < len(self.labels.values):
            if scores:
                self._check_prior_covers(len(self.labels) + len(batch.new_labels))
            self.labels.add(batch.new_labels)
            self.show_classes(batch.labels)
        if batch.new_fields:
            self.declare(batch.new_fields)
        if self.options.ages_by_time:
            batch.times = self.clock.believed(batch.times, batch.labels, time.time())

    def _check_room(self, batch: Batch) -> None:
        classes = len(self.labels) + len(batch.new_labels)
        each = self.schema.plus(batch.new_fields).bytes_for_each_class() * len(self.submodels)
        if 2 * classes * each > self.options.max_memory:
            raise InputError(
                f"the numeric and correlated columns of {classes:,} classes need a max_memory of"
                f" {2 * classes * each / 2**20:,.1f} MiB; use fewer columns, or carry the model"
                " into a new one with more (merge, --from-model)"
            )

    def declare(self, fields: Mapping[str, Field], announce: bool = True) -> None:
        """Give new fields their kinds."""
        for name, field in fields.items():
            if announce and field.kind == Kind.IGNORED and name not in self.schema.fields:
                log.warning(
                    "field %s is left out, as an id, an odd timestamp or a list of objects;"
                    " declare its kind to use it", shown(name),
                )  # fmt: skip
        self.schema = self.schema.plus(fields)

    def show_classes(self, coming: Ints | None = None) -> None:
        """Make room for every class, and show those that are declared, learned or `coming`."""
        self.changes += 1
        self.fit_memory()
        for submodel in self.submodels:
            submodel.grow(len(self.labels))
        if self.weights is not None:
            self.weights.grow(len(self.labels))
        learned = np.flatnonzero(self.submodels[0].class_counts.state[RECORDS])
        shown_now = {*self.labels.declared, *learned.tolist()}
        if coming is not None:
            shown_now.update(np.unique(coming[coming >= 0]).tolist())
        self.order = np.array(self.labels.in_order(shown_now), np.int64)
        self.classes = [self.labels.values[number] for number in self.order]

    def fit_memory(self) -> None:
        """Evict words, if that is needed to stay within `max_memory`."""
        if not self.evicts:
            return
        budget = self.options.max_memory * MODEL_SHARE / len(self.submodels)
        for submodel in self.submodels:
            if evicted := evict(submodel, budget, len(self.labels.values)):
                if not self.evicted_words:
                    log.warning("the model has reached max_memory; its rarest words are dropped")
                self.evicted_words += evicted

    def _check_prior_covers(self, classes: int) -> None:
        if isinstance(prior := self.options.prior, tuple) and 0 < classes != len(prior):
            raise OptionError(
                f"{len(prior)} priors were given for {classes} classes;"
                " name them all with partial_fit(X, y, classes=...)"
            )

    def fixed_prior(self, shares: Mapping[Label, float] | None = None) -> Floats:
        """A prior by class number that replaces the learned one, or an empty array."""
        if shares is None and self.options.prior == "learned":
            return _LEARNED_PRIOR
        fixed = np.full(len(self.labels), 1.0 if shares is None else np.nan)
        if shares is not None:
            for label, share in shares.items():
                if (number := self.labels.find(label)) is not None:
                    fixed[number] = share
        elif isinstance(self.options.prior, tuple) and len(self.order):
            self._check_prior_covers(len(self.order))
            fixed[self.order] = self.options.prior
        return fixed

    def merge(self, other: Self, leads: bool = False) -> None:
        """Add `other`, taken as the later part of one stream.

        The weights that were fitted on more records win. If it `leads`, all else is fitted anew.
        """
        self._check_mergeable(other)
        classes = np.array(self.labels.add(other.labels.values), np.int64)
        self.labels.declared |= {int(classes[number]) for number in other.labels.declared}
        self.schema = self.schema.plus(other.schema.fields)
        self.show_classes()
        has_new_settings = False
        for theirs in other.submodels:
            ours = self._submodel(theirs.class_counts.half_life)
            ours.absorb(theirs, classes)
            has_new_settings |= ours.adopt_settings(theirs)
        if self.weights is not None and other.weights is not None:
            # Settings come with starting weights, which hold until some are fitted.
            is_later_start = other.weights.starts_at_zero and (
                has_new_settings or len(self.submodels) > 1
            )
            if other.weights.age > self.weights.age or (is_later_start and not self.weights.age):
                self.weights.adopt(other.weights, classes)
            if leads or self.submodels[0].until_round == 1:
                self.submodels[0].refit(leads, self.weights.age)
        self.clock.catch_up(self.submodels[0].class_counts.now[NOW])
        self.show_classes()

    def adopt_fitted(self, other: Self) -> None:
        """Take the weights and the fitted views of a model that has no other classes."""
        if self.weights is not None and other.weights is not None:
            classes, self.changes = self.numbers_of(other), self.changes + 1
            self.weights.adopt(other.weights, classes)
            self.submodels[0].adopt_fitted(other.submodels[0], classes)
            self.submodels[0].refit(leads=False, age=self.weights.age)

    def _check_mergeable(self, other: Self) -> None:
        theirs = msgspec.structs.replace(other.options, max_memory=self.options.max_memory)
        if differences := self.options.differences(theirs):
            raise OptionError(f"cannot merge models whose options differ: {'; '.join(differences)}")
        for name, field in other.schema.fields.items():
            if (ours := self.schema.fields.get(name, field)) != field:
                raise OptionError(
                    f"cannot merge: field {shown(name)} is {ours} in one model and {field} in the"
                    " other; declare its kind when training both"
                )
        for problem in self.schema.excess(other.schema.fields).values():
            raise InputError(f"cannot merge: {problem}")

    def check_removal(self, other: Self) -> None:
        """Raise unless `subtract` would leave right statistics."""
        if self.options.half_life is not None:
            raise OptionError(
                "cannot unlearn under a half-life: what is left of a record is unknown"
            )
        ours, theirs = self.submodels[0].class_counts.state, other.submodels[0].class_counts.state
        for label, taken in zip(other.labels.values, theirs.T, strict=True):
            number = self.labels.find(label)
            if (
                number is None
                or (taken[: RECORDS + 1] > ours[: RECORDS + 1, number] * (1 + ROUNDING)).any()
            ):
                raise InputError(f"cannot unlearn more of class {shown(label)} than was learned")
        self.submodels[0].check_removal(other.submodels[0], self.numbers_of(other))

    def subtract(self, other: Self) -> None:
        """Take `other` away. Without `check_removal` first, an overdrawn count stops at zero."""
        self.labels.add(other.labels.values)
        self.show_classes()
        self.submodels[0].absorb(other.submodels[0], self.numbers_of(other), sign=-1)
        self.show_classes()

    def drop_vacated_fields(self, taken: Self) -> None:
        """Forget the fields, which may be words, that only the records just subtracted had."""
        views = self.submodels[0].views
        vacated = {
            name
            for kind, own in taken.submodels[0].views.items()
            for name in views[kind].vacated(own)
        }
        gone = set()
        for name in vacated.union(*map(parents, vacated)) & self.schema.fields.keys():
            width = self.schema.fields[name].width
            if name and (name in vacated or (width and vacated >= {*element_names(name, width)})):
                gone.add(name)
        self.schema, self.changes = self.schema.without(gone), self.changes + 1
        if vacated:
            for view in views.values():
                view.drop(vacated)
            if self.weights is not None:
                self.weights.drop(vacated)

    def numbers_of(self, other: Self) -> Ints:
        return np.array([self.labels.find(label) for label in other.labels.values], np.int64)

    def dump(self) -> Saved:
        """The whole state as plain data."""
        return {
            "options": msgspec.to_builtins(self.options),
            "fields": {name: str(field) for name, field in self.schema.fields.items()},
            "labels": self.labels.dump(),
            "half_lives": {str(own.class_counts.half_life): own.dump() for own in self.submodels},
            "weights": self.weights and self.weights.dump(),
            "clock": self.clock.dump(),
            "evicted_words": self.evicted_words,
        }

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        """The state that `dump` gave. Raises ValueError if a kernel could not trust it."""
        core = cls(msgspec.convert(saved["options"], Options))
        fields = msgspec.convert(saved["fields"], dict[str, str])
        core.schema = core.schema.plus({name: Field.parse(kind) for name, kind in fields.items()})
        core.labels.restore(saved["labels"])
        stored = msgspec.convert(saved["half_lives"], dict[str, Saved])
        for half_life in {*map(float, stored)} | {*core.options.half_lives}:
            if not (
                half_life in core.options.half_lives
                or (core.options.half_life == "auto" and half_life >= 1)
            ):
                raise ValueError("a half-life is out of range")
        for name, own in stored.items():
            core._submodel(float(name)).restore(own, len(core.labels))
        if core.weights is not None:
            core.weights.restore(saved["weights"], len(core.labels))
        core.clock.restore(saved["clock"])
        core.evicted_words = msgspec.convert(saved["evicted_words"], int)
        core.evicts = False
        core.show_classes()
        core.evicts = True
        return core
