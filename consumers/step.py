"""The step that files and Kafka share: from a table of records to what is answered and learned."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_nb.answers.decisions import Decisions
from stream_nb.encoding.batch import Batch
from stream_nb.errors import OptionError
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.model import Model, Swept
from stream_nb.records.labels import Label, check_distinct, label_key
from stream_nb.records.table import Table
from stream_nb.records.values import is_gap
from stream_nb.replica import Replica
from stream_nb.wording import abridged, shown

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepSettings:
    """How records are read and answered. None of it is stored with the model."""

    label: str = "label"
    id: str | None = None
    root: str | None = None  # The dotted path to the record inside an envelope.
    classes: tuple[str, ...] = ()  # If given, a row with any other label is refused.
    copy: tuple[str, ...] = ()  # Input fields to repeat in the answer.
    decisions: Decisions = field(default_factory=Decisions)
    prior: Mapping[Label, float] | None = None  # Shares that replace the learned ones.
    reasons: int = 0
    top: int | None = None  # How many classes' probabilities an answer lists.

    def __post_init__(self) -> None:
        if self.id in ("", self.label):
            raise OptionError("--id must name a field, and not the label's")
        try:
            check_distinct(self.classes)
        except ValueError as error:
            raise OptionError(f"--classes: {error}") from None
        shares = list((self.prior or {}).values())
        if min(shares, default=1) <= 0 or sum(shares) > 1 + 1e-9:
            raise OptionError("each --prior must be over 0, and together at most 1")

    @property
    def reserved(self) -> tuple[str, ...]:
        """The fields that are never features."""
        return (self.label,) if self.id is None else (self.label, self.id)

    def checked(self, label: Any, model: Model | None = None) -> Label | None:
        """The label, or None for a missing one. Raises ValueError if it cannot be a class."""
        if (key := label_key(label)) is None or key in self._class_keys:
            return None if key is None else label
        if is_gap(label) and not (model and model.has_class(label)):
            return None
        if self.classes:
            allowed = abridged(self.classes, 10)
            raise ValueError(f"label {shown(label)} is not one of --classes ({allowed})")
        return label  # type: ignore[no-any-return]

    def refusals(self, labels: list[Any], model: Model) -> dict[int, str]:
        """The rows whose labels cannot be classes, and why."""
        refused = {}
        for row, label in enumerate(labels):
            try:
                self.checked(label, model)
            except ValueError as error:
                refused[row] = str(error)
        return refused

    @cached_property
    def _class_keys(self) -> set[str | None]:
        return set(map(label_key, self.classes))


@dataclass(slots=True)
class Outcome:
    """What a step made of a table. Apart from `refused`, everything is for each of `rows`."""

    refused: dict[int, str]
    rows: Ints  # The table's rows that were accepted.
    classes: list[Label]
    labels: Ints  # Each row's true class, as a position in `classes`, or -1 if it was not learned.
    probabilities: Floats  # (rows, classes); no columns if no answer was asked for.
    predicted: Ints  # A position in `classes`, or a key of `decisions.NULL_REASONS`.
    table: Table  # All the rows, with nested objects opened.
    ids: list[Any] | None = None
    copied: dict[str, list[Any]] = field(default_factory=dict)
    reasons: list[dict[str, float]] | None = None  # Feature to share of the log-odds.

    @property
    def confidence(self) -> Floats:
        """The probability of the predicted class or, with none predicted, of the likeliest."""
        chosen = (
            self.probabilities[np.arange(len(self.rows)), self.predicted.clip(0)]
            if self.classes
            else 0.0
        )
        if self.predicted.min(initial=0) >= 0:
            return np.asarray(chosen)
        return np.where(self.predicted >= 0, chosen, self.probabilities.max(axis=1, initial=0))


class Step:
    """Answers and learns tables with one model, setting aside the rows that cannot be used."""

    def __init__(self, model: Model | Replica, settings: StepSettings) -> None:
        self.settings = settings
        self._source = model
        self._prepared: tuple[Table, Batch] | None = None
        self._unheard_of = {*settings.decisions.thresholds, *(settings.prior or {})}

    @property
    def model(self) -> Model:
        """The model that answers and learns."""
        return self._source.live if isinstance(self._source, Replica) else self._source

    def new_kinds(
        self, table: Table, times: Floats | None = None, labels: list[Any] | None = None
    ) -> dict[str, str]:
        """The kinds that learning `table` would infer. A group agrees on them before it `run`s."""
        batch = self.prepare(
            table, True, np.full(table.size, np.nan) if times is None else times, labels
        )
        self._prepared = table, batch
        return {name: str(kind) for name, kind in batch.new_fields.items()}

    def prepare(
        self,
        table: Table,
        learn: bool,
        times: Floats | None = None,
        labels: list[Any] | None = None,
    ) -> Batch:
        """Check and encode `table`. `labels`, if given, stand in for its label field."""
        model, reserved = self.model, self.settings.reserved
        prepared, self._prepared = self._prepared, None
        if learn and prepared and prepared[0] is table and model.is_current(batch := prepared[1]):
            if model.options.ages_by_time and model.options.time is None and times is not None:
                batch.times = np.array(times, np.float64)
            return batch
        if not learn:
            return model.prepare(table, reserved=reserved)
        labels = table.raw(self.settings.label) if labels is None else labels
        if self.settings.classes:
            table = replace(table, refused=self.settings.refusals(labels, model) | table.refused)
        return model.prepare(table, labels, times, reserved, self.settings.classes)

    def run(
        self,
        table: Table,
        learn: bool = True,
        answer: bool = True,
        times: Floats | None = None,
        labels: list[Any] | None = None,
    ) -> Outcome:
        """Answer each row and then, if it has a label, learn it.

        `times` are seconds since 1970. `labels` are late ones, in place of the label field.
        """
        model, settings = self.model, self.settings
        batch = self.prepare(table, learn, times, labels)
        batch.is_late = labels is not None
        is_learned, refused = batch.labels >= 0, batch.refused
        rows = np.delete(np.arange(table.size), list(refused)) if refused else np.arange(table.size)
        accepted: Ints | slice = rows if refused else slice(None)

        learned_before = model.records + is_learned.cumsum() - is_learned
        swept = model.sweep(batch, answer, settings.prior, answer and settings.reasons > 0)
        probabilities, classes = swept.probabilities[accepted], model.labels
        outcome = Outcome(
            refused=dict(sorted(refused.items())),
            rows=rows,
            classes=classes,
            labels=swept.labels[accepted],
            probabilities=probabilities,
            predicted=settings.decisions.decide(
                probabilities, classes if answer else [], learned_before[accepted]
            ),
            table=batch.table,
        )
        if answer:
            self._add_details(outcome, swept)
        return outcome

    def _add_details(self, outcome: Outcome, swept: Swept) -> None:
        model, settings = self.model, self.settings

        def values(name: str) -> list[Any]:
            raw = outcome.table.raw(name)
            return [raw[row] for row in outcome.rows.tolist()] if outcome.refused else raw

        outcome.ids = None if settings.id is None else values(settings.id)
        outcome.copied = {name: values(name) for name in settings.copy}
        if settings.reasons:
            outcome.reasons = []
            for row, column in zip(outcome.rows.tolist(), outcome.predicted.tolist(), strict=True):
                shares = swept.explain(row, column if column >= 0 else None).shares
                best = sorted(shares.items(), key=lambda item: -item[1])[: settings.reasons]
                outcome.reasons.append({name: share for name, share in best if share > 0})
        if self._unheard_of and model.records >= 1000:
            for label in self._unheard_of:
                if not model.has_class(label):
                    log.warning(
                        "a threshold or prior names class %s, which is not learned yet",
                        shown(label),
                    )
            self._unheard_of = set()
