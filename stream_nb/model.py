"""The methods that every model has."""

import copy
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from stream_nb.arrays import Floats
from stream_nb.batch import Batch, stranger_message, strangers
from stream_nb.calibration import FORMS
from stream_nb.core import Core
from stream_nb.errors import InputError
from stream_nb.explanation import Evidence, Explanation
from stream_nb.labels import Label, label_array
from stream_nb.likelihoods.correlated import Correlated
from stream_nb.limits import MAX_CLASSES
from stream_nb.options import Options
from stream_nb.priors import WEIGHT
from stream_nb.rows import RowLane
from stream_nb.sealing import sealed, unsealed
from stream_nb.table import Table, as_table, one_row


class Model:
    """A Naive Bayes classifier whose answers do not depend on how the stream is cut into batches.

    `X` is an array, a sparse matrix, a pandas or polars frame, a list of dicts or a list of
    strings. A method that refuses its input raises `InputError` and changes nothing. Threads
    may predict together, but learning needs the model to itself.
    """

    def __init__(self, options: Options) -> None:
        self._start(Core(options))

    def _start(self, core: Core) -> None:
        self.core = core
        self._rows = RowLane(core)

    @classmethod
    def around(cls, core: Core) -> Self:
        model = object.__new__(cls)
        model._start(core)
        return model

    def __getstate__(self) -> bytes:
        """A pickle holds the model file, and so opens in later releases too."""
        return sealed(self.core.dump())

    def __setstate__(self, data: bytes) -> None:
        with unsealed(data, "the pickle") as saved:
            self._start(Core.restore(saved))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.records:,} records, {len(self.core.classes)} classes>"
        )

    @property
    def options(self) -> Options:
        return self.core.options

    @property
    def records(self) -> int:
        """How many records have been learned."""
        return self.core.records

    @property
    def nbytes(self) -> int:
        return self.core.nbytes

    @property
    def classes_(self) -> np.ndarray[Any, Any]:
        """The labels, sorted: the order of the columns of `predict_proba`."""
        return label_array(self.core.classes)

    @property
    def class_count_(self) -> Floats:
        """The weight of each class, less what has been forgotten."""
        return self.core.memory.weights.state[WEIGHT].take(self.core.order)  # type: ignore[no-any-return]

    @property
    def kinds(self) -> dict[str, str]:
        """Each field's kind. A vector's comes with its length, as in "numeric[784]"."""
        return {name: str(field) for name, field in self.core.schema.fields.items()}

    def kind_of(self, name: str) -> str | None:
        """A field's stored or declared kind."""
        field = self.core.schema.fields.get(name)
        return field.kind if field else self.core.schema.declared(name)

    @property
    def tuning(self) -> dict[str, str]:
        """The smoothing, calibration and half-life now in use, in words."""
        memory, tuner = self.core.memory, self.core.memory.tuner
        tuning = {
            kind: own.describe(memory.choice(kind)) for kind, own in memory.likelihoods.items()
        }
        if self.options.calibrate:
            power, tempers_prior = FORMS[tuner.form]
            tempered = "posterior" if tempers_prior else "likelihood"
            tuning["calibration"] = (
                f"strength {tuner.strength:.3g} and power {power:g} on the {tempered}"
            )
        if self.options.half_life == "auto":
            tuning["half_life"] = f"{memory.weights.half_life:g} records".replace(
                "inf records", "none"
            )
        return tuning

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn these records."""
        fresh = Model(self.options).partial_fit(X, y, sample_weight=sample_weight)
        self._start(fresh.core)
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Iterable[Label] | None = None, sample_weight: Any = None
    ) -> Self:
        """Learn these records too. Any `classes` are in `classes_` even before they occur."""
        batch = self._labelled(as_table(X), y, sample_weight)
        if classes is not None:
            self._declare(_as_list(classes), batch)
        self.core.sweep(batch, scores=False)
        return self

    def test_then_train(self, X: Any, y: Any, sample_weight: Any = None) -> Floats:
        """Predict each record and then learn it, unless its label is None.

        Returns probabilities of shape (rows, classes), for `classes_` as they are afterwards. A
        row that came before anything was learned is all zeros.
        """
        return self.core.sweep(self._labelled(as_table(X), y, sample_weight, may_lack_labels=True))

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (rows, classes)."""
        return self.core.sweep(self._unlabelled(as_table(X)))

    def predict_log_proba(self, X: Any) -> Floats:
        return self.core.sweep(self._unlabelled(as_table(X)), as_logs=True)

    def predict(self, X: Any) -> np.ndarray[Any, Any]:
        """The likeliest label of each record, or None while nothing has been learned."""
        probabilities = self.predict_proba(X)
        if not self.records:
            return np.full(len(probabilities), None)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        probabilities, labels = self.predict_proba(X), _as_list(y)
        if not (self.records and len(labels) == len(probabilities) > 0):
            raise InputError("scoring needs a model that has learned, and a label for each row")
        numbers, _ = self.core.labels.encode(labels, {})
        is_right = self.core.order[probabilities.argmax(axis=1)] == numbers
        return float(np.average(is_right, weights=sample_weight))

    def learn_one(self, x: Any, y: Label, w: float = 1.0) -> None:
        if not self._rows.learn(x, y, w):
            self.core.sweep(self._labelled(one_row(x), [y], w), scores=False)

    def predict_proba_one(self, x: Any) -> dict[Label, float]:
        """Each class's probability. Empty while nothing has been learned."""
        found = self._rows.predict(x) or self._predict_any_row(x)
        return dict(zip(self.core.classes, found, strict=False))

    def predict_one(self, x: Any) -> Label | None:
        found = self._rows.predict(x) or self._predict_any_row(x)
        return self.core.classes[found.index(max(found))] if found else None

    def _predict_any_row(self, x: Any) -> list[float]:
        found = self.core.sweep(self.core.prepare(one_row(x)).or_raise())[0]
        return found.tolist() if self.records else []

    def explain(self, x: Any) -> Explanation:
        """Each field's and word's share of the log-odds between the winner and the runner-up."""
        evidence: list[Evidence] = []
        self.core.sweep(self.core.prepare(one_row(x)).or_raise(), evidence=evidence)
        return evidence[0].explain(self.core.labels.values, self.core.order.tolist())

    def telling_features(self, top: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each class, the features that best set it apart, with their strength in nats."""
        memory = self.core.memory
        found: dict[int, list[tuple[str, float]]] = {number: [] for number in range(memory.classes)}
        for kind, likelihood in memory.likelihoods.items():
            for number, *feature in likelihood.telling(memory.inflation, memory.choice(kind), top):
                found[number].append(tuple(feature))  # type: ignore[arg-type]
        return {
            label: sorted(found[number], key=lambda feature: -feature[1])[:top]
            for label, number in zip(self.core.classes, self.core.order.tolist(), strict=True)
        }

    def merge(self, other: Model) -> Self:
        """Add all that `other` has learned, as if its stream had followed this one's."""
        labels = self.core.labels
        new = sum(labels.find(label) is None for label in other.core.labels.values)
        if new and len(labels) + new > MAX_CLASSES:
            raise InputError(f"cannot merge: there would be over {MAX_CLASSES:,} classes")
        self.core.merge(copy.deepcopy(other.core) if other is self else other.core)
        for memory in self.core.memories:
            if isinstance(correlated := memory.likelihoods.get("correlated"), Correlated):
                correlated.settle()
        return self

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take back records that were learned, with the labels and weights that they had."""
        batch = self._labelled(as_table(X), y, sample_weight)
        taken = self.core.apart(batch)
        self.core.check_removal(taken)
        self.core.subtract(taken)
        return self

    def copy(self) -> Self:
        return self.around(copy.deepcopy(self.core))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `stream_nb.load` opens. The file is replaced atomically."""
        from stream_nb.model_file import write

        write(path, self)

    def _unlabelled(self, table: Table) -> Batch:
        batch = self.core.prepare(table).or_raise()
        if 0 < batch.size == np.count_nonzero(strangers(batch.table, self.core.schema)):
            raise InputError(stranger_message(self.core.schema))
        return batch

    def _labelled(self, table: Table, y: Any, weights: Any, may_lack_labels: bool = False) -> Batch:
        labels: Any = y if type(y) is np.ndarray and y.ndim == 1 else _as_list(y)
        if len(labels) != table.size:
            raise InputError(f"there are {table.size:,} rows but {len(labels):,} labels")
        batch = self.core.prepare(table, labels, weights).or_raise()
        if not may_lack_labels and np.count_nonzero(batch.labels < 0):
            missing = np.flatnonzero((batch.labels < 0) & (batch.weights > 0))
            if len(missing):
                raise InputError(f"row {missing[0]}: the label is missing")
        return batch

    def _declare(self, classes: list[Label], batch: Batch) -> None:
        refused: dict[int, str] = {}
        numbers, new = self.core.labels.encode([*batch.new_labels, *classes], refused)
        if refused or numbers.min(initial=0) < 0:
            raise InputError(f"classes: {next(iter(refused.values()), 'a class is missing')}")
        if new or not self.core.labels.declared.issuperset(numbers.tolist()):
            self.core.labels.add(new)
            self.core.labels.declared.update(numbers[len(batch.new_labels) :].tolist())
            self.core.show_classes()


def _as_list(y: Any) -> list[Any]:
    if hasattr(y, "iloc"):
        y = y.to_numpy(dtype=object, na_value=None) if y.isna().any(axis=None) else y.to_numpy()
    if isinstance(y, np.ndarray):
        return list((y[:, 0] if y.shape[1:] == (1,) else np.atleast_1d(y)).tolist())
    if isinstance(y, str) or not isinstance(y, Iterable):
        raise InputError(f"expected a label for each row, but got one {type(y).__name__}")
    return list(y.to_list() if hasattr(y, "to_list") else y)
