"""The steps that bring what earlier releases stored up to the current formats.

Only this file knows an old format. A step is a function over plain decoded data, and spells out
both its formats, so that later changes to the classes that hold such data leave it true. To change
a format, add a step to its `Format`.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

import msgspec
import numpy as np

from stream_nb.errors import ModelFileError
from stream_nb.kernels.arrays import Floats
from stream_nb.options import Options
from stream_nb.packing import Saved, pack, pack_each, unpack
from stream_nb.records.values import to_category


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

    def check(self, version: int, origin: str) -> None:
        """Raise NewerFormatError if this release cannot read that version."""
        if version > self.version:
            raise NewerFormatError(
                f"{origin} has format {version}, from a newer release; this one reads up to "
                f"format {self.version}; upgrade stream-nb"
            )

    def upgraded(self, saved: Any, origin: str) -> Any:
        """`saved` in the current format. Raises ValueError if it has no format's shape."""
        try:
            version = self.version_of(saved)
            if type(version) is not int or version < 1:
                raise ValueError("it has no format version")
            self.check(version, origin)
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


# Format 1 stored these by their places in lists.
_AUTO_HALF_LIVES = (math.inf, 4096.0, 512.0, 64.0, 8.0, 1.0)
_CLASS_COUNTS = ("weight", "lifetime", "records", "inflation", "last_seen")
_FORMS = ((1.0, 0.0), (0.75, 0.0), (0.5, 0.0), (1.0, 1.0), (0.75, 1.0), (0.5, 1.0))
_CANDIDATES: dict[str, list[list[float]]] = {
    "numeric": [[own, 0, 0] for own in (0.01, 1e-9, 1e-3, 0.1)]
    + [[0, largest, 2] for largest in (1e-9, 1e-6, 0.01, 0.1, 0.3)],
    "counts": [[1, 0, 0], [0.1, 0, 0], [0.01, 0, 0], [1, 0, 1]],
    "binary": [[]],
    "category": [[1, 0, 0], [0.1, 0, 0]],
    "text": [
        [1, 0, 0], [0.2, 0, 0], [0.03, 0, 0], [0.1, 1, 0], [0.01, 1, 0], [0.3, 1, 1], [0.05, 1, 1],
    ],
    "correlated": [[1e-3, 0], [0.03, 0], [0.3, 0], [0, 0.1], [0, 1]],
}  # fmt: skip


def _sealed_from_1(sealed: tuple[int, Saved]) -> tuple[int, Saved]:
    if "options" in (content := sealed[1]):
        return 2, _model_from_1(content)
    models = {name: content[name] for name in ("model", "learned", "unlearned") if name in content}
    return 2, content | {n: own and _model_from_1(own) for n, own in models.items()}


def _model_from_1(saved: Saved) -> Saved:
    """The tuner's choices become plain views' settings, which get the starting weights."""
    options = msgspec.convert(saved["options"], Options)
    classes, memories = len(saved["labels"]["values"]), saved["memories"]
    half_lives = _AUTO_HALF_LIVES if options.half_life == "auto" else options.half_lives
    submodels = [_submodel_from_1(own, options, classes) for own in memories]
    at = _leader_of_1(unpack(saved["losses"], len(half_lives) + 1, 2))
    suffix = f", half-life {half_lives[at]:g}" if at else ""
    counts = unpack(submodels[at]["class_counts"]["weight"], classes)
    sorts = {}
    if memories[at]["likelihoods"]:
        strength, form = memories[at]["tuner"]["calibration"]
        strength, of_prior = _strengths_from_1(strength, form, counts)
        sorts = {f"plain {kind}{suffix}": strength for kind in _CANDIDATES}
        sorts |= {"prior": -1.0, f"prior{suffix}": of_prior - (not at)}
    parts = ("latest", "mean", "squares", "size")
    return {name: saved[name] for name in ("options", "fields", "labels", "evicted_words")} | {
        "half_lives": _named(map(str, half_lives), submodels),
        "weights": {
            "overall": pack_each(
                ("age", "haste", "scale", "haste_squares", "scale_squares"),
                np.vstack([0, 0.5, 1, 0, 0]),
            ),
            "starts_at_zero": bool(sorts),
            "biases": pack_each((*parts[:3], "offset"), np.zeros((4, classes))),
            "sorts": {"names": list(sorts)}
            | pack_each(parts, np.outer([1, 1, 0, 0], [*sorts.values()])),
            "terms": {"names": []} | pack_each(parts, np.zeros((4, 0))),
        },
        "clock": pack_each(("now", "doubts", "claimed"), unpack(saved["clock"]["state"], 3, 1)),
    }


def _leader_of_1(losses: Floats) -> int:
    """Which half-life was answering: the best of late, by the better of two judges."""
    patience = 0.03 if losses[-1, 1] < losses[-1, 0] - 1e-9 else 1.0
    judged = patience * losses[:-1, 0] + losses[:-1, 1]
    return int((judged <= judged.min() + 1e-9).argmax())


def _strengths_from_1(strength: float, form: int, counts: Floats) -> tuple[float, float]:
    """Weights for the likelihood and the prior that meet the calibration curve where it matters.

    That is where the likelihood just outweighs the prior or, with even classes, at two nats.
    """
    power, tempers_prior = _FORMS[form]
    learned = counts[counts > 0]
    nats = (
        2.0
        if tempers_prior or not len(learned)
        else max(np.log(learned.max() / learned.min()), 0.1)
    )
    weight = float(nats / (nats / strength) ** (1 / power))
    return weight, weight if tempers_prior else 1.0


def _submodel_from_1(saved: Saved, options: Options, classes: int) -> Saved:
    counts, views = saved["weights"], msgspec.convert(saved["likelihoods"], dict[str, Saved])
    state = unpack(counts["state"], 7, classes)
    settings = {}
    if views and options.preset is None:
        for (kind, listed), at in zip(_CANDIDATES.items(), saved["tuner"]["choices"], strict=True):
            fixed = {"numeric": [1e-9, 0, 0], "correlated": [1e-3, 0], "binary": []}
            usual = fixed.get(kind, [options.alpha, 0, 0])
            setting = listed[at] if options.smoothing == "auto" else usual
            settings[kind] = [*setting, *{"numeric": [0, 1, 0], "binary": []}.get(kind, [0])]
    return {
        "class_counts": pack_each(_CLASS_COUNTS, state[: len(_CLASS_COUNTS)])
        | pack_each(("run_label", "run"), np.zeros((2, 1)))
        | {"now": counts["now"]},
        "plain_records": int(state[2].sum()),
        "refitted_at": 0,
        "is_dear": False,
        "settings": settings,
        "settings_at": saved["tuner"]["tuned_at"],
        "views": {kind: _view_from_1(kind, own, options, classes) for kind, own in views.items()},
    }


def _view_from_1(kind: str, saved: Saved, options: Options, classes: int) -> Saved:
    def named(name: str, layers: tuple[str, ...], rows: int, *shape: int) -> Saved:
        array = unpack(saved[name], rows, len(layers), *shape, least=-np.inf)
        return pack_each(layers, array.swapaxes(0, 1))

    if kind == "numeric":
        moments = ("weight", "mean", "m2", "nonzero")
        width = len(saved["columns"])
        return saved | {"moments": named("moments", moments, 1 + classes, width), "trust": 1.0}
    if kind == "correlated":
        width = len(saved["columns"])
        return {"columns": saved["columns"]} | {
            part: named(part, ("weight", "mean", "comoment"), classes, width, width)
            | {"records": records}
            for part, records in zip(("settled", "recent"), saved["records"], strict=True)
        }
    layers: tuple[str, ...] = ("present", "missing") if kind == "binary" else ("raw",)
    if kind == "text" and options.smoothing == "auto":
        layers = ("raw", "damped")
    if kind == "category":
        saved = _respelled(saved, classes, has_codes=options.preset is not None)
    vocabulary = saved["vocabulary"]
    return {name: saved[name] for name in ("vocabulary", "mentions", "widths")} | {
        "counts": named("table", layers, vocabulary["size"], classes),
        "totals": named("totals", layers, len(vocabulary["fields"]), classes),
    }


def _respelled(saved: Saved, classes: int, has_codes: bool) -> Saved:
    """Format 1 kept apart the spellings of one category, such as "3" and "3.0"."""
    vocabulary = saved["vocabulary"]
    size, fields = vocabulary["size"], len(vocabulary["fields"])
    text = msgspec.convert(vocabulary["letters"], bytes).decode(errors="surrogatepass")
    ends = unpack(vocabulary["length"], size, most=len(text)).astype(np.int64).cumsum().tolist()
    old = [text[start:stop] for start, stop in pairwise([0, *ends])]
    if (words := list(map(to_category, old))) == old:
        return saved
    owners = unpack(vocabulary["field"], size, most=fields - 1).astype(np.int64)
    rows = {(0, ""): 0}  # The row for no word takes the blanks, and is then cleared.
    moves = [
        rows.setdefault((owner, word), len(rows)) if word else 0
        for owner, word in zip(owners.tolist(), words, strict=True)
    ]

    def gathered(array: Floats, how: np.ufunc = np.add) -> Floats:
        result = np.zeros((len(rows), *array.shape[1:]))
        how.at(result, moves, array)
        result[0] = 0
        return result

    extents = unpack(vocabulary["extent"], size)
    for row, word in enumerate(words if has_codes else ()):
        if re.fullmatch(r"0|[1-9][0-9]{0,14}", word):
            extents[row] = max(extents[row], int(word) + 1)
    table, extents = gathered(unpack(saved["table"], size, classes)), gathered(extents, np.maximum)
    owners = np.array([owner for owner, _ in rows])
    totals, widths = np.zeros((fields, classes)), unpack(saved["widths"], fields)
    np.add.at(totals, owners, table)
    np.maximum.at(widths, owners, extents)
    return {
        "vocabulary": vocabulary
        | {
            "size": len(rows),
            "field": pack(owners),
            "extent": pack(extents),
            "length": pack(np.array([len(word) for _, word in rows])),
            "letters": "".join(word for _, word in rows).encode(errors="surrogatepass"),
        },
        "table": pack(table),
        "mentions": pack(gathered(unpack(saved["mentions"], size))),
        "totals": pack(totals),
        "widths": pack(widths),
    }


#: The version and the content of a model file, a pickle, or a model or delta in a model topic.
SEALED = Format(lambda sealed: sealed[0], (_sealed_from_1,))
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
