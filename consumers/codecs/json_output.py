"""An outcome as JSON messages, built a column at a time."""

import functools
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from consumers.step import Outcome
from stream_nb.answers.decisions import NULL_REASONS
from stream_nb.records.labels import label_text

_ENCODER = msgspec.json.Encoder(enc_hook=str)


class Source(msgspec.Struct, gc=False):
    """Where a record came from."""

    topic: str
    partition: int
    offset: int


def encode_answers(
    outcome: Outcome,
    top: int | None = None,
    sources: Iterable[Source] | None = None,
    model_version: int | None = None,
) -> list[bytes]:
    """One message for each of `outcome.rows`. `sources` has one entry for each of those too."""
    if not len(outcome.rows):
        return []
    fields: dict[str, Iterable[Any]] = {} if outcome.ids is None else {"id": outcome.ids}
    predicted = outcome.predicted.tolist()
    # The codes for no prediction are negative, so they index the Nones at the end.
    labels = [*outcome.classes, *repeat(None, len(NULL_REASONS))]
    fields["prediction"] = map(labels.__getitem__, predicted)
    if outcome.predicted.min() < 0:
        fields["reason"] = (NULL_REASONS.get(code, msgspec.UNSET) for code in predicted)
    fields["confidence"] = outcome.confidence.tolist()
    fields["probabilities"] = _probabilities(outcome, top)
    if outcome.reasons is not None:
        fields["reasons"] = outcome.reasons
    if outcome.copied:
        fields["fields"] = _objects(outcome.copied)
    if sources is not None:
        fields["source"] = sources
    if model_version is not None:
        fields["model_version"] = repeat(model_version, len(predicted))
    return list(map(_ENCODER.encode, _objects(fields)))


def _probabilities(outcome: Outcome, top: int | None) -> Iterable[Any]:
    names, matrix = list(map(label_text, outcome.classes)), outcome.probabilities
    is_blank = matrix.sum(axis=1) == 0
    if top is None and not is_blank.any():
        return _objects(dict(zip(names, matrix.T.tolist(), strict=True)))
    best = np.argsort(-matrix, axis=1, kind="stable")[:, :top]
    if top is None:
        best.sort(axis=1)
    rows = zip(best.tolist(), np.take_along_axis(matrix, best, 1).tolist(), is_blank, strict=True)
    return (
        {} if blank else dict(zip(map(names.__getitem__, columns), values, strict=True))
        for columns, values, blank in rows
    )


def _objects(columns: dict[str, Any]) -> Iterable[Any]:
    """Rows that encode as JSON objects with these keys."""
    struct = _struct(tuple(columns))
    if struct is None:
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return map(struct, *columns.values(), strict=True)


@functools.lru_cache(maxsize=32)
def _struct(keys: Sequence[str]) -> type[msgspec.Struct] | None:
    """A struct is the quickest to build and encode, but cannot have a key that needs escaping."""
    slots = {f"f{number}": key for number, key in enumerate(keys)}
    try:
        return msgspec.defstruct("Object", list(slots), rename=slots, gc=False)
    except ValueError:
        return None
