"""The step that files and Kafka share: from a table of records to what is answered and learned."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.batch import Batch, stranger_message, strangers
from stream_nb.core import Core
from stream_nb.decisions import Decisions
from stream_nb.encoding.values import abridged, shown
from stream_nb.errors import OptionError
from stream_nb.explanation import Evidence
from stream_nb.labels import Label, label_key
from stream_nb.model import Model
from stream_nb.models import model_of
from stream_nb.replica import Replica
from stream_nb.table import Table, from_records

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
        shares = list((self.prior or {}).values())
        if min(shares, default=1) <= 0 or sum(shares) > 1 + 1e-9:
            raise OptionError("each --prior must be over 0, and together at most 1")

    @property
    def reserved(self) -> tuple[str, ...]:
        """The fields that are never features."""
        return (self.label,) if self.id is None else (self.label, self.id)

    def checked(self, label: Any) -> Label | None:
        """The label, or None for a missing one. Raises ValueError if it cannot be a class."""
        key = label_key(label)
        if key is not None and self.classes and key not in self._class_keys:
            allowed = abridged(self.classes, 10)
            raise ValueError(f"label {shown(label)} is not one of --classes ({allowed})")
        return None if key is None else label

    def refusals(self, labels: list[Any]) -> dict[int, str]:
        refused = {}
        for row, label in enumerate(labels):
            try:
                self.checked(label)
            except ValueError as error:
                refused[row] = str(error)
        return refused

    @cached_property
    def _class_keys(self) -> set[str | None]:
        return set(map(label_key, self.classes))


@dataclass(slots=True)
class Outcome:
    """Apart from `refused`, everything has one entry for each of `rows`."""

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
    def __init__(self, model: Model | Replica, settings: StepSettings) -> None:
        self.settings = settings
        self._source = model
        self._prepared: tuple[Table, object, int, Batch] | None = None
        self._unheard_of = {*settings.decisions.thresholds, *(settings.prior or {})}

    @property
    def model(self) -> Model:
        return self._source.live if isinstance(self._source, Replica) else self._source

    def new_kinds(
        self, table: Table, times: Floats | None = None, labels: list[Any] | None = None
    ) -> dict[str, str]:
        """The kinds that learning `table` would infer. A group agrees on them before it `run`s."""
        core = self.model.core
        batch = self.prepare(
            table, True, np.full(table.size, np.nan) if times is None else times, labels
        )
        self._prepared = table, core.schema, len(core.labels), batch
        return {name: str(kind) for name, kind in batch.new_fields.items()}

    def prepare(
        self,
        table: Table,
        learn: bool,
        times: Floats | None = None,
        labels: list[Any] | None = None,
    ) -> Batch:
        """Check and encode `table`. `labels`, if given, stand in for its label field."""
        core, reserved = self.model.core, self.settings.reserved
        prepared, self._prepared = self._prepared, None
        if (
            learn
            and prepared
            and prepared[0] is table
            and prepared[1:3] == (core.schema, len(core.labels))
        ):
            if core.options.ages_by_time and core.options.time is None and times is not None:
                prepared[3].times = np.array(times, np.float64)
            return prepared[3]
        if not learn:
            return core.prepare(table, reserved=reserved)
        labels = table.raw(self.settings.label) if labels is None else labels
        if self.settings.classes:
            table = replace(table, refused=self.settings.refusals(labels) | table.refused)
        return core.prepare(table, labels, times=times, reserved=reserved)

    def run(
        self,
        table: Table,
        learn: bool = True,
        answer: bool = True,
        times: Floats | None = None,
        labels: list[Any] | None = None,
    ) -> Outcome:
        """Answer each row and then, if it has a label, learn it. `times` are seconds since 1970."""
        core, settings = self.model.core, self.settings
        batch = self.prepare(table, learn, times, labels)
        is_learned = batch.labels >= 0
        refused = batch.refused
        if not is_learned.all():
            schema = core.schema.plus(batch.new_fields)
            lost = np.flatnonzero(strangers(batch.table, schema, settings.reserved) & ~is_learned)
            if len(lost):
                refused = dict.fromkeys(lost.tolist(), stranger_message(schema)) | refused
        rows = np.delete(np.arange(table.size), list(refused)) if refused else np.arange(table.size)
        accepted: Ints | slice = rows if refused else slice(None)

        learned_before = core.records + is_learned.cumsum() - is_learned
        evidence: list[Evidence] | None = [] if answer and settings.reasons else None
        probabilities = core.sweep(batch, answer, settings.prior, evidence=evidence)
        probabilities = probabilities[accepted] if answer else np.empty((len(rows), 0))
        classes = core.classes
        outcome = Outcome(
            refused=dict(sorted(refused.items())),
            rows=rows,
            classes=classes,
            labels=core.columns_of(batch.labels[accepted]),
            probabilities=probabilities,
            predicted=settings.decisions.decide(
                probabilities, classes if answer else [], learned_before[accepted]
            ),
            table=batch.table,
        )
        if answer:
            self._add_details(outcome, evidence)
        return outcome

    def _add_details(self, outcome: Outcome, evidence: list[Evidence] | None) -> None:
        core, settings = self.model.core, self.settings

        def values(name: str) -> list[Any]:
            raw = outcome.table.raw(name)
            return [raw[row] for row in outcome.rows.tolist()] if outcome.refused else raw

        outcome.ids = None if settings.id is None else values(settings.id)
        outcome.copied = {name: values(name) for name in settings.copy}
        if evidence is not None:
            order, outcome.reasons = core.order.tolist(), []
            for row, column in zip(outcome.rows.tolist(), outcome.predicted.tolist(), strict=True):
                winner = order[column] if column >= 0 else None
                shares = evidence[row].explain(core.labels.values, order, winner).shares
                best = sorted(shares.items(), key=lambda item: -item[1])[: settings.reasons]
                outcome.reasons.append({name: share for name, share in best if share > 0})
        if self._unheard_of and core.records >= 1000:
            for label in self._unheard_of:
                if core.labels.find(label) is None:
                    log.warning(
                        "a threshold or prior names class %s, which is not learned yet",
                        shown(label),
                    )
            self._unheard_of = set()

    def warm_up(self) -> None:
        """Load or compile the kernels that this model can need, without changing it."""
        options = self.model.options
        samples: dict[str | None, dict[str, Any]] = {
            None: {"n": 1.0, "m": 2, "t": "a b", "u": "c", "b": True, "c": ["x"], "v": [1, 2]},
            "gaussian": {"n": 1.0, "m": 2, "v": [1, 2]},
        }
        record = samples.get(options.preset, {"n": 1.0, "m": 2, "t": "a b", "v": [1, 2]})
        declared = dict.fromkeys(
            ("numeric", "counts", "binary", "category", "text", "correlated", "ignore"), ()
        )
        scratch = Replica(model_of(Core(msgspec.structs.replace(options, time=None, **declared))))
        step = Step(scratch, StepSettings(reasons=min(self.settings.reasons, 1)))
        table = from_records([{**record, "label": row % 2} for row in range(6)])
        step.run(table, times=np.zeros(table.size))
        scratch.fold(scratch.take_delta(), own=False)
