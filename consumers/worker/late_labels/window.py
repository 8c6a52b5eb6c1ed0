"""One join partition's recent events and labels: a function of its messages and its cuts."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, takewhile
from operator import attrgetter

import msgspec

from consumers.worker.late_labels.records import Event, LateLabel
from consumers.worker.ledger import Cut
from stream_nb.records.labels import Label, label_key

#: What holding an event or a label is charged, beyond its id and the event's message: what its
#: objects and its slot in a dict take, rounded up.
EVENT_BYTES, LABEL_BYTES = 320, 240
# Each cut is kept in the ledger and scans the window, so a full window sheds a little extra.
_KEPT_SHARE = 31 / 32


class Held(msgspec.Struct, gc=False):
    """What a window keeps about an event or a label. `offset` is that of its join record."""

    offset: int
    #: When it was forwarded, in milliseconds since 1970.
    timestamp: int
    #: The offset of the earliest message that its state depends on.
    needs: int
    label: Label | None


class HeldEvent(Held, gc=False):
    """An event that is waiting, with its latest label if it has had one."""

    value: bytes
    prediction: Label | None
    time: float | None


class HeldLabel(Held, gc=False):
    """The latest label for an id, and whether an event has met it."""

    is_matched: bool


@dataclass(slots=True)
class Changes:
    """What the model must do about some messages."""

    #: Events with their first label.
    labelled: list[tuple[HeldEvent, Label]] = field(default_factory=list)
    #: Events with the label that they had, and the one that contradicts it.
    corrected: list[tuple[HeldEvent, Label, LateLabel]] = field(default_factory=list)
    #: Events whose wait has ended, oldest first.
    ended: list[HeldEvent] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def _shared(label: Label | None) -> Label | None:
    return sys.intern(label) if isinstance(label, str) else label


def _charge(id_: str, held: Held) -> int:
    fixed = EVENT_BYTES + len(held.value) if isinstance(held, HeldEvent) else LABEL_BYTES
    # Python stores text that is not ASCII in up to four bytes a character, under a longer header.
    return fixed + (len(id_) if id_.isascii() else 4 * len(id_) + 32)


class _Queue[Item: Held](dict[str, Item]):
    """By id, oldest first."""

    nbytes = 0

    def put(self, id_: str, held: Item) -> Item | None:
        if (old := self.pop(id_, None)) is not None:
            self.nbytes -= _charge(id_, old)
        self[id_] = held
        self.nbytes += _charge(id_, held)
        return old

    def cutoff(self, deadline: float, room: float) -> int:
        """The offset before which all must go, for the rest to be recent and to fit."""
        before, excess = 0, self.nbytes - room
        for id_, held in self.items():
            if excess <= 0 and held.timestamp > deadline:
                break
            before, excess = held.offset + 1, excess - _charge(id_, held)
        return before

    def drop(self, before: int) -> list[Item]:
        old = dict(takewhile(lambda item: item[1].offset < before, self.items()))
        for id_, held in old.items():
            del self[id_]
            self.nbytes -= _charge(id_, held)
        return list(old.values())


class Window:
    """The events and labels that one join partition holds, by id.

    A label is remembered even once it is matched. Whether an event finds one then never depends on
    older events, which a replay may not see.
    """

    def __init__(self, partition: int, takes_corrections: bool) -> None:
        self.partition = partition
        self.events: _Queue[HeldEvent] = _Queue()
        self.labels: _Queue[HeldLabel] = _Queue()
        self._takes_corrections = takes_corrections

    @property
    def nbytes(self) -> int:
        """What the window is charged against its memory bound."""
        return self.events.nbytes + self.labels.nbytes

    def has_any_before(self, deadline: float) -> bool:
        """Whether anything held was forwarded by `deadline`, in ms since 1970."""
        oldest = (next(iter(queue.values())) for queue in (self.events, self.labels) if queue)
        return any(held.timestamp <= deadline for held in oldest)

    def add_events(
        self, events: list[Event], offset: int, timestamp: int, changes: Changes
    ) -> None:
        """Hold one join record's events, and match them with labels that came early."""
        for event in events:
            label, prediction = _shared(event.label), _shared(event.prediction)
            held = HeldEvent(offset, timestamp, offset, label, event.value, prediction, event.time)
            if (early := self.labels.get(event.id)) is not None:
                held.label, held.needs, early.is_matched = early.label, early.offset, True
            if held.label is not None:
                changes.labelled.append((held, held.label))
            if self.events.put(event.id, held) is not None:
                changes.counts["replaced"] += 1

    def add_labels(
        self, labels: list[LateLabel], offset: int, timestamp: int, changes: Changes
    ) -> None:
        """Hold one join record's labels, and match them with their events."""
        for late in labels:
            label, event = _shared(late.label), self.events.get(late.id)
            needs = offset if event is None else event.offset
            self.labels.put(late.id, HeldLabel(offset, timestamp, needs, label, event is not None))
            if event is None:
                continue
            if event.label is None:
                event.label = label
                changes.labelled.append((event, late.label))
            elif label_key(event.label) == label_key(label):
                changes.counts["repeated"] += 1
            else:
                changes.corrected.append((event, event.label, late))
                if self._takes_corrections:
                    event.label = label

    def cut(self, at: int, deadline: float, bound: float, changes: Changes) -> Cut | None:
        """Drop what was forwarded by `deadline`, and the oldest of the rest if over `bound`."""
        room = bound * _KEPT_SHARE if self.nbytes > bound else bound
        # Neither queue can push the other under half.
        for_labels = min(self.labels.nbytes, max(room - self.events.nbytes, room / 2))
        events_before = self.events.cutoff(deadline, room - for_labels)
        labels_before = self.labels.cutoff(deadline, for_labels)
        if not events_before and not labels_before:
            return None
        for event in self.events.drop(events_before):
            changes.ended.append(event)
            if event.label is None:
                changes.counts["expired" if event.timestamp <= deadline else "evicted"] += 1
        labels = self.labels.drop(labels_before)
        changes.counts["unmatched"] += sum(not label.is_matched for label in labels)
        held = chain(self.events.values(), self.labels.values())
        replay_from = min(map(attrgetter("needs"), held), default=at + 1)
        return Cut(self.partition, at, events_before, labels_before, replay_from)

    def repeat(self, cut: Cut) -> None:
        """Make a recorded cut again, in a replay."""
        self.events.drop(cut.events_before)
        self.labels.drop(cut.labels_before)
