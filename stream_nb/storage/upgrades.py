"""The steps that bring what earlier releases stored up to the current formats.

Only this file knows an old format. A step is a function over plain decoded data, and spells out
both its formats, so that later changes to the classes that hold such data leave it true. To change
a format, add a step to its `Format`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from stream_nb.errors import ModelFileError


class NewerFormatError(ModelFileError):
    """The data was written by a later release than this one."""


@dataclass(frozen=True)
class Format:
    """One kind of stored thing, and the history of its form."""

    #: The version of some decoded data, whichever release wrote it.
    version_of: Callable[[Any], Any]
    #: The first takes format 1 to format 2, and so on.
    steps: tuple[Callable[[Any], Any], ...]

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.steps) + 1

    def upgraded(self, saved: Any, origin: str) -> Any:
        """`saved` in the current format. Raises ValueError if it has no format's shape."""
        try:
            version = self.version_of(saved)
            if type(version) is not int or version < 1:
                raise ValueError("it has no format version")
            if version > self.version:
                raise NewerFormatError(
                    f"{origin} has format {version}, from a newer release; this one reads up to "
                    f"format {self.version}; upgrade stream-nb"
                )
            for step in self.steps[version - 1 :]:
                saved = step(saved)
        except (TypeError, LookupError, AttributeError) as error:
            raise ValueError(f"a part is missing or of the wrong type: {error}") from None
        return saved


def _named(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def _columns(names: tuple[str, ...], rows: list[list[Any]]) -> dict[str, Any]:
    """Rows as a list for each name. A row may leave out the nulls at its end."""
    padded = [[value for _, value in zip_longest(names, row)] for row in rows]
    return _named(names, map(list, zip(*padded, strict=True)))


def _cuts_from_1(cuts: list[list[int]]) -> list[dict[str, int]]:
    names = "partition", "at", "events_before", "labels_before", "replay_from"
    return [_named(names, cut) for cut in cuts]


def _ledger_from_1(ledger: dict[str, Any]) -> dict[str, Any]:
    return {
        "group": ledger["group"],
        "fixed_options": ledger["terms"],
        "defaults": ledger.get("habits", {}),
        "topic_format": 1,
        "topic_ids": ledger["topic_ids"],
        "covered": {topic: dict(enumerate(ends)) for topic, ends in ledger["covered"].items()},
        "position": ledger["position"],
        "read_from": ledger["read_from"],
        "replay_cost": ledger["weight"],
        "replaced_cost": ledger["replaced_weight"],
        "snapshot_size": ledger["snapshot_size"],
        "join_partitions": ledger["join_partitions"],
        "cuts": _cuts_from_1(ledger["cuts"]),
    }


def _piece_from_1(piece: list[Any]) -> list[Any]:
    names = "kind", "entry", "index", "is_last", "replaces", "replaced_cost", "data"
    return [2, _named(names, piece[1:])]


def _entry_from_1(entry: dict[str, Any]) -> list[Any]:
    if "ledger" in entry:  # A base or a snapshot.
        return [2, {"ledger": _ledger_from_1(entry["ledger"]), "model": entry["model"]}]
    if "kinds" in entry:  # A declaration.
        return [2, {"kinds": entry["kinds"], "defaults": entry.get("habits", {})}]
    delta = {
        "writer": entry["writer"],
        "ranges": [_named(("topic", "partition", "start", "end"), r) for r in entry["ranges"]],
        "learned": entry["learned"],
        "cuts": _cuts_from_1(entry["cuts"]),
    }
    return [2, delta]


def _join_record_from_1(record: list[Any]) -> list[Any]:
    match record:
        case ["Events", events]:
            columns = _columns(("id", "value", "prediction", "label", "time"), events)
            return [2, {"type": "events", **columns}]
        case ["Labels", labels]:
            names = "id", "value", "label", "key", "topic", "partition", "offset", "timestamp"
            columns = _columns(names, [[*label, *origin] for *label, origin in labels])
            return [2, {"type": "labels", **columns}]
        case ["Tick", time]:
            return [2, {"type": "watermark", "time": time}]
    raise ValueError("it holds no events, labels or time")


def _place_from_1(place: dict[str, Any]) -> dict[str, Any]:
    return {"format": 2, **_ledger_from_1(place)}


#: A message of a model topic, after its checksum. The pieces of an entry join up to an `ENTRY`.
PIECE = Format(lambda piece: piece[0], (_piece_from_1,))
#: An entry of a model topic. The models inside it are sealed, and have a version of their own.
ENTRY = Format(lambda entry: 1 if isinstance(entry, dict) else entry[0], (_entry_from_1,))
#: A message of a join topic.
JOIN_RECORD = Format(
    lambda record: 1 if isinstance(record[0], str) else record[0], (_join_record_from_1,)
)
#: The `place` in a worker's checkpoint.
PLACE = Format(lambda place: place.get("format", 1), (_place_from_1,))
