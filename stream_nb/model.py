"""The methods that every model has."""

import copy
import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_nb.answers.explanation import Explanation, explain
from stream_nb.encoding.batch import Batch
from stream_nb.engine.core import Core
from stream_nb.engine.evidence import Evidence
from stream_nb.engine.locking import changes, reads, wholly
from stream_nb.engine.priors import WEIGHT
from stream_nb.engine.rows import RowLane
from stream_nb.engine.shuffling import unsorted
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kinds import Kind
from stream_nb.limits import MAX_CLASSES
from stream_nb.options import Options
from stream_nb.records.labels import Label, as_labels, check_distinct, label_array
from stream_nb.records.table import Table, as_table, one_row
from stream_nb.records.values import is_gap_word, plain
from stream_nb.storage import model_file
from stream_nb.storage.atomic import replacing
from stream_nb.storage.model_file import Place
from stream_nb.storage.sealing import sealed, unsealed
from stream_nb.views.correlated import Correlated
from stream_nb.views.registry import VIEWS
from stream_nb.wording import abridged, shown


class Swept(NamedTuple):
    """What `Model.sweep` found for each row of a batch."""

    probabilities: Floats  # (rows, classes); no columns unless answers were asked for.
    labels: Ints  # The column of the class that each row was learned as, or -1.
    #: Accounts for a row's likeliest class or, given a column, for that one.
    explain: Callable[[int, int | None], Explanation]


class Model:
    """A Naive Bayes classifier whose answers do not depend on how the stream is cut into batches.

    `X` is an array, a sparse matrix, a pandas or polars frame, a list of dicts or a list of
    strings. A method that refuses its input raises `InputError` and changes nothing. Threads
    may share a model, and take turns at it. After Ctrl-C a batch is wholly learned, or not at all.
    """

    def __init__(self, options: Options) -> None:
        self._start(Core(options))

    def _start(self, core: Core) -> None:
        self._lock = threading.RLock()
        self._core, self._rows = core, RowLane(core)

    @classmethod
    def around(cls, core: Core) -> Self:
        """A model whose state is `core`."""
        model = object.__new__(cls)
        model._start(core)
        return model

    @reads
    def __getstate__(self) -> bytes:
        """A pickle holds the model file, and so opens in later releases too."""
        return sealed(self._core.dump())

    def __setstate__(self, data: bytes) -> None:
        with unsealed(data, "the pickle") as saved:
            self._start(Core.restore(saved))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.records:,} records, {len(self._core.classes)} classes>"
        )

    @property
    def options(self) -> Options:
        """The options that the model was made with."""
        return self._core.options

    @property
    @reads
    def records(self) -> int:
        """How many records have been learned."""
        return self._core.records

    @property
    @reads
    def nbytes(self) -> int:
        """The memory that the statistics take."""
        return self._core.nbytes

    @property
    def classes_(self) -> np.ndarray[Any, Any]:
        """The labels, sorted: the order of the columns of `predict_proba`."""
        return label_array(self._core.classes)

    @property
    def labels(self) -> list[Label]:
        """`classes_` as a list of plain values."""
        return self._core.classes

    def has_class(self, label: Label) -> bool:
        """Whether the model has met this label, in any of its spellings."""
        return self._core.labels.find(label) is not None

    @property
    def evicted_words(self) -> int:
        """How many rare words have been dropped to stay within `max_memory`."""
        return self._core.evicted_words

    @property
    def unmatched_declarations(self) -> list[str]:
        """The names and globs that were given a kind, and that no field has fitted yet."""
        return self._core.schema.unmatched()

    @property
    @reads
    def class_count_(self) -> Floats:
        """The weight of each class, less what has been forgotten."""
        return self._core.submodels[0].class_counts.state[WEIGHT].take(self._core.order)  # type: ignore[no-any-return]

    @property
    def kinds(self) -> dict[str, str]:
        """Each field's kind. A vector's comes with its length, as in "numeric[784]"."""
        return {name: str(field) for name, field in self._core.schema.fields.items()}

    def kind_of(self, name: str) -> Kind | None:
        """A field's stored or declared kind."""
        field = self._core.schema.fields.get(name)
        return field.kind if field else self.options.kind_of(name)

    @property
    @reads
    def tuning(self) -> dict[str, str]:
        """Which sorts of view carry the weight, the most first, in words.

        Each has the nats by which it typically sets a record's class apart, and its top terms.
        """
        influence = {} if self._core.weights is None else self._core.weights.influence()
        tuning = {}
        for sort, (nats, terms) in sorted(influence.items(), key=lambda own: -abs(own[1][0])):
            top = [name for name in sorted(terms, key=lambda own: -terms[own]) if name]
            tuning[sort] = f"{nats:+.2f} nats" + (f", most from {abridged(top, 3)}" if top else "")
        return tuning

    @changes
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn these records. If they are sorted by class, shuffle them."""
        fresh, table = Model(self.options), as_table(X)
        batch = fresh._labelled(table, y, sample_weight)
        if self.options.calibrate and self.options.half_life is None:
            batch = unsorted(fresh._core, table, batch)
        fresh._core.sweep(batch, scores=False)
        self._core, self._rows = fresh._core, fresh._rows
        return self

    @changes
    def partial_fit(
        self, X: Any, y: Any, classes: Iterable[Label] | None = None, sample_weight: Any = None
    ) -> Self:
        """Learn these records too. Any `classes` are in `classes_` even before they occur."""
        declared = [] if classes is None else list(map(plain, as_labels(classes)))
        batch = self._labelled(as_table(X), y, sample_weight, declared)
        if declared:
            self._declare(declared, batch)
        self._core.sweep(batch, scores=False)
        return self

    @changes
    def test_then_train(self, X: Any, y: Any, sample_weight: Any = None) -> Floats:
        """Predict each record and then learn it, unless its label is None.

        Returns probabilities of shape (rows, classes), for `classes_` as they are afterwards. A
        row that came before anything was learned is all zeros.
        """
        return self._core.sweep(self._labelled(as_table(X), y, sample_weight, may_lack_labels=True))

    @reads
    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (rows, classes)."""
        return self._core.sweep(self._unlabelled(as_table(X)))

    @reads
    def predict_log_proba(self, X: Any) -> Floats:
        """Their logarithms, which keep the precision of the very small ones."""
        return self._core.sweep(self._unlabelled(as_table(X)), as_logs=True)

    @reads
    def predict(self, X: Any) -> np.ndarray[Any, Any]:
        """The likeliest label of each record, or None while nothing has been learned."""
        probabilities = self.predict_proba(X)
        if not self.records:
            return np.full(len(probabilities), None)
        return self.classes_[probabilities.argmax(axis=1)]

    @reads
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        probabilities, labels = self.predict_proba(X), as_labels(y)
        if not (self.records and len(labels) == len(probabilities) > 0):
            raise InputError("scoring needs a model that has learned, and a label for each row")
        numbers, _ = self._core.labels.encode(labels, {})
        is_right = self._core.order[probabilities.argmax(axis=1)] == numbers
        return float(np.average(is_right, weights=sample_weight))

    def learn_one(self, x: Any, y: Label, w: float = 1.0) -> None:
        """Learn one record, with the weight `w`."""
        with self._lock:
            if self._rows.learn(x, y, w):
                return
        self._learn_any_row(x, y, w)

    @changes
    def _learn_any_row(self, x: Any, y: Label, w: float) -> None:
        self._core.sweep(self._labelled(one_row(x), [y], w), scores=False)

    def predict_proba_one(self, x: Any) -> dict[Label, float]:
        """Each class's probability. Empty while nothing has been learned."""
        with self._lock:
            found = self._rows.predict(x) or self._predict_any_row(x)
            return dict(zip(self._core.classes, found, strict=False))

    def predict_one(self, x: Any) -> Label | None:
        """The likeliest label, or None while nothing has been learned."""
        with self._lock:
            found = self._rows.predict(x) or self._predict_any_row(x)
            return self._core.classes[found.index(max(found))] if found else None

    def _predict_any_row(self, x: Any) -> list[float]:
        found = self._core.sweep(self._core.prepare(one_row(x)).or_raise())[0]
        return found.tolist() if self.records else []

    @reads
    def explain(self, x: Any) -> Explanation:
        """Each field's and word's share of the log-odds between the winner and the runner-up."""
        return self.sweep(self.prepare(one_row(x)).or_raise(), explains=True).explain(0, None)

    @reads
    def telling_features(self, top: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each class, the features that best set it apart, with their strength in nats."""
        submodel = self._core.submodels[0]
        found: dict[int, list[tuple[str, float]]] = {
            number: [] for number in range(submodel.classes)
        }
        for view in (own for name, own in submodel.views.items() if VIEWS[name].is_plain):
            for number, *feature in view.telling(submodel.inflation, top):
                found[number].append(tuple(feature))  # type: ignore[arg-type]
        return {
            label: sorted(found[number], key=lambda feature: -feature[1])[:top]
            for label, number in zip(self._core.classes, self._core.order.tolist(), strict=True)
        }

    def merge(self, other: Model) -> Self:
        """Add all that `other` has learned, as if its stream had followed this one's."""
        # In one order, so that two threads that merge each model into the other cannot deadlock.
        first, second = sorted((self._lock, other._lock), key=id)

        def locked() -> None:
            with first, second:
                self._add(copy.deepcopy(other._core) if other is self else other._core)

        wholly(locked, first, second)
        return self

    def _add(self, other: Core) -> None:
        labels = self._core.labels
        new = sum(labels.find(label) is None for label in other.labels.values)
        if new and len(labels) + new > MAX_CLASSES:
            raise InputError(f"cannot merge: there would be over {MAX_CLASSES:,} classes")
        self._core.merge(other, leads=True)
        for submodel in self._core.submodels:
            if isinstance(correlated := submodel.views.get(Kind.CORRELATED), Correlated):
                correlated.settle()

    @changes
    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take back records that were learned, with the labels and weights that they had."""
        batch = self._labelled(as_table(X), y, sample_weight)
        taken = self._core.apart(batch)
        self._core.check_removal(taken)
        self._core.subtract(taken)
        self._core.drop_vacated_fields(taken)
        return self

    @reads
    def copy(self) -> Self:
        """A model that has learned the same, and learns on apart."""
        return self.around(copy.deepcopy(self._core))

    def with_max_memory(self, max_memory: int) -> Self:
        """This model under another bound on its memory, the one option that shapes no count."""
        self._core.options = msgspec.structs.replace(self.options, max_memory=max_memory)
        return self

    @reads
    def to_bytes(self, place: Place | None = None) -> bytes:
        """The content of a model file. `place` is a program's note of how far it has read."""
        return model_file.dumps(self._core, place)

    def save(self, path: str | os.PathLike[str], place: Place | None = None) -> None:
        """Write a model file, which `stream_nb.load` opens. The file is replaced atomically."""
        data = self.to_bytes(place)
        with replacing(path) as file:
            file.write(data)

    # The rest is for programs that set bad rows aside and go on, such as the worker. They use
    # a model from one thread, and see to interrupts themselves.

    def prepare(
        self,
        table: Table,
        labels: Sequence[Any] | None = None,
        times: Floats | None = None,
        reserved: Collection[str] = (),
        classes: Collection[Label] = (),
    ) -> Batch:
        """Check and encode a table, and change nothing.

        `reserved` fields are not features. `classes` are labels, even if they look like gaps.
        """
        return self._core.prepare(table, labels, None, times, reserved, classes)

    def sweep(
        self,
        batch: Batch,
        answers: bool = True,
        prior: Mapping[Label, float] | None = None,
        explains: bool = False,
    ) -> Swept:
        """Answer each row of a batch that was just prepared, and then learn it if it has a label.

        `prior` has shares that replace the learned ones.
        """
        core, evidence = self._core, list[Evidence]()
        found = core.sweep(batch, answers, prior, evidence=evidence if explains else None)
        labels, order = core.labels.values, core.order.tolist()
        return Swept(
            found if answers else np.empty((batch.size, 0)),
            core.columns_of(batch.labels),
            lambda row, column: explain(
                evidence[row], labels, order, None if column is None else order[column]
            ),
        )

    def is_current(self, batch: Batch) -> bool:
        """Whether no field or class has come since the batch was prepared."""
        return batch.basis == (self._core.schema, len(self._core.labels))

    def blank(self) -> Self:
        """A model that has learned nothing, but has this one's options and kinds."""
        core = Core(self.options)
        core.schema = self._core.schema
        return self.around(core)

    def adopt_tuning(self, other: Model) -> None:
        """Take all that is fitted from a model of a shuffled sample of the same records."""
        self._core.adopt_fitted(other._core)

    def _unlabelled(self, table: Table) -> Batch:
        return self._core.prepare(table).or_raise()

    def _labelled(
        self,
        table: Table,
        y: Any,
        weights: Any,
        declared: Collection[Label] = (),
        may_lack_labels: bool = False,
    ) -> Batch:
        labels: Any = y if type(y) is np.ndarray and y.ndim == 1 else as_labels(y)
        if len(labels) != table.size:
            raise InputError(f"there are {table.size:,} rows but {len(labels):,} labels")
        batch = self._core.prepare(table, labels, weights, declared=declared).or_raise()
        if not may_lack_labels and np.count_nonzero(batch.labels < 0):
            missing = np.flatnonzero((batch.labels < 0) & (batch.weights > 0))
            if len(missing):
                problem = f"row {missing[0]}: the label is missing"
                if is_gap_word(word := plain(labels[missing[0]])):
                    problem += f"; if {shown(word)} is a class, name it in partial_fit's classes="
                raise InputError(problem)
        return batch

    def _declare(self, classes: list[Label], batch: Batch) -> None:
        refused: dict[int, str] = {}
        numbers, new = self._core.labels.encode([*batch.new_labels, *classes], refused, bool)
        if refused or numbers.min(initial=0) < 0:
            raise InputError(f"classes: {next(iter(refused.values()), 'a class is missing')}")
        try:
            check_distinct(classes)
        except ValueError as error:
            raise InputError(f"classes: {error}") from None
        if new or not self._core.labels.declared.issuperset(numbers.tolist()):
            self._core.labels.add(new)
            self._core.labels.declared.update(numbers[len(batch.new_labels) :].tolist())
            self._core.show_classes()
