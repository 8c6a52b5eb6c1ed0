"""One worker's copy of a model that a group learns together."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_nb.encoding.schema import Field
from stream_nb.engine.core import Core
from stream_nb.errors import ModelFileError
from stream_nb.model import Model
from stream_nb.records.labels import Label
from stream_nb.records.table import Table
from stream_nb.storage.sealing import sealed, unsealed


@dataclass(slots=True)
class Delta:
    """What a worker learned, and apart from that unlearned, between two commits."""

    learned: Core
    unlearned: Core | None = None

    def apply_to(self, core: Core) -> None:
        core.merge(self.learned)
        if self.unlearned is not None:
            core.subtract(self.unlearned)

    def dumps(self) -> bytes:
        unlearned = self.unlearned and self.unlearned.dump()
        return sealed({"learned": self.learned.dump(), "unlearned": unlearned}, compress=True)

    @classmethod
    def loads(cls, data: bytes) -> Self:
        with unsealed(data, "a delta in the model topic") as saved:
            unlearned = None if saved["unlearned"] is None else Core.restore(saved["unlearned"])
            return cls(Core.restore(saved["learned"]), unlearned)


class Replica:
    """`committed` is the fold of the group's deltas, the same in every worker, and the only model
    that is ever saved. `live` answers: it also holds this worker's learning that is on its way.
    """

    def __init__(self, committed: Model) -> None:
        self.committed = committed
        self.discard()

    def discard(self) -> None:
        """Drop all learning that has not been folded."""
        self._on_its_way: deque[Delta] = deque()
        self._open = self._blank_delta()
        self._rebuild_live()

    def take_delta(self) -> bytes:
        """What has been learned since the last call, or b"" if nothing has."""
        delta, live = self._open, self.live._core
        if not delta.learned.records and delta.unlearned is None:
            return b""
        ours, theirs = live.weights, self.committed._core.weights
        if ours and theirs and delta.learned.weights and ours.is_well_past(theirs):
            delta.learned.weights.adopt(ours, np.arange(len(delta.learned.labels)))
        self._on_its_way.append(delta)
        self._open = self._blank_delta()
        later = self._open.learned
        for submodel, last in zip(later.submodels, delta.learned.submodels, strict=False):
            submodel.expect_as_much_as(last)
        later.labels.add(delta.learned.labels.values)
        later.show_classes()
        delta.learned.submodels[0].hand_over(later.submodels[0], live.submodels[0])
        live.journal = self._open.learned
        return delta.dumps()

    def fold(self, data: bytes, own: bool) -> None:
        """Add the group's next delta. It is `own` if it is the oldest taken here and not folded."""
        if not data:
            return
        delta = self._on_its_way.popleft() if own else Delta.loads(data)
        evicted = self.committed._core.evicted_words
        delta.apply_to(self.committed._core)
        if self.committed._core.evicted_words != evicted:
            self._rebuild_live()
        elif not own:
            delta.apply_to(self.live._core)

    def declare(self, kinds: Mapping[str, str]) -> None:
        """Fix the kinds of new fields. A field that already has one keeps it.

        One that other workers' fields have left no room for gets none, so its records are refused.
        """
        try:
            fields = {name: Field.parse(kind) for name, kind in kinds.items()}
        except ValueError as error:
            raise ModelFileError(
                f"a declaration in the model topic is malformed: {error}"
            ) from None
        for name in self.committed._core.schema.excess(fields):
            del fields[name]
        self.committed._core.declare(fields)
        self.live._core.declare(fields, announce=False)

    def unlearn(self, table: Table, labels: Sequence[Label], reserved: Collection[str]) -> None:
        """Take back the rows that could be learned. If that is refused, nothing changes."""
        live = self.live._core
        batch = self.live.prepare(table, labels, reserved=reserved)
        if not (batch.labels >= 0).any():
            return
        taken = live.apart(batch)
        live.check_removal(taken)
        live.subtract(taken)
        self._open.unlearned = self._open.unlearned or self._blank_core()
        self._open.unlearned.merge(taken)

    def _blank_delta(self) -> Delta:
        return Delta(self._blank_core())

    def _blank_core(self) -> Core:
        core = Core(self.committed.options)
        core.evicts = False
        return core

    def _rebuild_live(self) -> None:
        self.live = self.committed.copy()
        live = self.live._core
        live.evicts = False  # Only the fold evicts, so that all workers drop the same words.
        for delta in (*self._on_its_way, self._open):
            delta.apply_to(live)
        if len(self._open.learned.labels):
            # The journal numbers its classes as the live model does, and those may have moved.
            renumbered = self._blank_core()
            renumbered.labels.add(live.labels.values)
            renumbered.merge(self._open.learned)
            self._open.learned = renumbered
        live.journal = self._open.learned
