"""A short cut for the row methods: a record of known numbers and text need not become a table.

It runs the same sweeps as a batch, in one call. Whatever is unusual or wrong, it leaves to the
general way.
"""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from stream_nb import priors
from stream_nb.arrays import Floats, Ints
from stream_nb.calibration import set_probabilities
from stream_nb.compiled import kernel
from stream_nb.core import Core
from stream_nb.encoding import terms
from stream_nb.labels import UNLABELLED
from stream_nb.likelihoods import gaussian, multinomial
from stream_nb.limits import MAX_MAGNITUDE, MAX_RECORD_BYTES, MAX_WEIGHT
from stream_nb.memory import NO_TRIALS, NOTHING
from stream_nb.options import KINDS
from stream_nb.priors import INFLATED
from stream_nb.schema import IGNORED, Field
from stream_nb.table import STRING

_MOST_PLANS = 256
_REFUSED = -1
_NUMERIC, _TEXT = KINDS.index("numeric"), KINDS.index("text")
_LEARNED = np.ones(1, np.bool_)


@dataclass(slots=True)
class _Plan:
    """How to read records that have one set of keys."""

    gaussian: gaussian.Gaussian
    columns: tuple[str, ...]
    numbers: Callable[[dict[str, Any]], Any]
    pack: Callable[..., bytes]
    text: Any
    cells: terms.Cells
    # A record is usually predicted and then learned, and is tokenised once for both.
    last_read: tuple[list[str], terms.Terms] | None = None


class RowLane:
    def __init__(self, core: Core) -> None:
        self._core, self._schema = core, core.schema
        self._plans: dict[tuple[Any, ...], _Plan | None] = {}

    def predict(self, x: Any) -> list[float] | None:
        """The probabilities of `core.classes`, or None if the record must go the general way."""
        out = np.empty((1, len(self._core.order)))
        return None if self._pass(x, UNLABELLED, 0.0, NO_TRIALS, out) < 0 else out.tolist()[0]

    def learn(self, x: Any, y: Any, weight: float) -> bool:
        """Whether the record was learned. If not, nothing has changed."""
        core = self._core
        label, memory = core.labels.known(y), core.memories[0]
        if (
            label == UNLABELLED
            or len(core.order) < len(core.labels.values)
            or not (type(weight) in (float, int) and 1 / MAX_WEIGHT <= weight <= MAX_WEIGHT)
        ):
            return False
        probes = self._pass(x, label, float(weight), memory.tuner.trials, NOTHING)
        if probes != _REFUSED:
            memory.account_for(1, probes, True)
        return probes != _REFUSED

    def _pass(self, x: Any, label: int, weight: float, trials: Floats, out: Floats) -> int:
        if type(x) is not dict:
            return (
                self._pass({STRING: x}, label, weight, trials, out) if type(x) is str else _REFUSED
            )
        core, plan = self._core, self._plans.get(tuple(x))
        if (
            plan is None
            or self._schema is not core.schema
            or plan.gaussian.columns.names is not plan.columns
        ):
            plan = self._replan(tuple(x))
            if plan is None:
                return _REFUSED
        try:
            values = plan.pack(*plan.numbers(x))
        except struct.error:
            return _REFUSED
        memory, own, placed = core.memories[0], plan.gaussian, None
        weights, tuner, known_words = memory.weights, memory.tuner, 0
        if plan.text:
            if not (found := self._read(plan, x)):
                return _REFUSED
            if values and any(abs(value) > MAX_MAGNITUDE for value in plan.numbers(x)):
                return _REFUSED  # Before its words are given rows.
            known_words = plan.text.vocabulary.size
            placed = plan.text.arguments(plan.text.place(found, _LEARNED if weight else None))
        probes = _pass_record(
            values, label, weight, weights.state, weights.now, weights.half_life,
            weights.kept_at_least, own.moments, own.candidates, own.first_trial,
            own.pools_unweighted, placed, tuner.choices, trials, core.order, tuner.strength,
            tuner.form, out,
        )  # fmt: skip
        if known_words and plan.text.vocabulary.size > known_words:
            core.fit_memory()
        return probes

    def _read(self, plan: _Plan, x: dict[str, Any]) -> terms.Terms | None:
        texts = []
        for name in plan.cells.fields:
            text = x[name]
            if type(text) is not str or len(text) > MAX_RECORD_BYTES:
                return None
            texts.append(text)
        read, options = plan.last_read, self._core.options
        if read is None or read[0] != texts:
            found = terms.from_texts(plan.cells, texts, options.word_pairs, options.text_layers)
            read = plan.last_read = texts, found
        return read[1]

    def _replan(self, keys: tuple[Any, ...]) -> _Plan | None:
        if self._schema is not self._core.schema or len(self._plans) > _MOST_PLANS:
            self._schema, self._plans = self._core.schema, {}
        plan = self._plans[keys] = _plan_for(keys, self._core)
        return plan


def _plan_for(keys: tuple[Any, ...], core: Core) -> _Plan | None:
    schema, options, likelihoods = core.schema, core.options, core.memories[0].likelihoods
    if len(core.memories) > 1 or core.journal or options.ages_by_time or options.norm:
        return None
    by_kind: dict[Field, dict[str, Any]] = {Field(k): {} for k in ("numeric", "text", IGNORED)}
    for key in keys:
        name = str(key)
        field = schema.fields.get(name) or (Field(IGNORED) if schema.ignores(name) else None)
        # An ignored object could hold a field that is not.
        if field not in by_kind or (field.kind == IGNORED and schema.has_fields_in(name)):
            return None
        by_kind[field][name] = key
    numeric, texts, _ = by_kind.values()
    own = likelihoods.get("numeric") if numeric else None
    own = own if isinstance(own, gaussian.Gaussian) else gaussian.Gaussian(options)
    columns, each = own.columns.names, np.arange(len(texts))
    if not numeric.keys() <= set(columns) or not texts.keys() <= set(keys):
        return None
    if (texts and "text" not in likelihoods) or options.prior != "learned":
        return None
    return _Plan(
        own, columns, _getter(columns, numeric, keys), struct.Struct(f"{len(columns)}d").pack,
        likelihoods["text"] if texts else None, terms.Cells(1, tuple(texts), each * 0, each, each),
    )  # fmt: skip


def _getter(
    columns: tuple[str, ...], key_of: dict[str, Any], keys: tuple[Any, ...]
) -> Callable[[dict[str, Any]], Any]:
    wanted = tuple(key_of.get(name, name) for name in columns)
    if wanted == keys:
        return dict.values
    if len(key_of) == len(columns) > 1:
        return itemgetter(*wanted)
    return lambda x: [x.get(key, math.nan) for key in wanted]


@kernel
def _pass_record(
    values: bytes, label: int, weight: float, state: Floats, now: Floats, half_life: float,
    kept_at_least: float, moments: Floats, candidates: Floats, first_trial: int,
    pools_unweighted: bool, placed: Any, choices: Ints, trials: Floats, order: Ints,
    strength: float, form: int, out: Floats,
) -> int:  # fmt: skip
    """`Passage.advance` for one record. Returns the probes made, or _REFUSED."""
    classes, width, given = state.shape[1], moments.shape[2], np.frombuffer(values, np.float64)
    x, labels, weights, steps = (
        np.empty((1, width)),
        np.empty(1, np.int64),
        np.empty(1),
        np.empty((1, 4)),
    )
    for j in range(width):
        if abs(given[j]) > MAX_MAGNITUDE:
            return _REFUSED
        x[0, j] = given[j]
    labels[0], weights[0], nothing = label, weight, weights[:0]
    work, inflation = np.zeros((2, len(out), classes)), state[INFLATED].copy()
    scores, prior = work[0], work[1]
    start, stop, no = len(nothing), len(x), len(x) < 0  # Literals would compile the sweeps anew.
    _, _, probes = priors.sweep(
        labels, weights, nothing, state, now, steps, prior, trials, half_life, kept_at_least,
        stop, start, stop,
    )  # fmt: skip
    if width:
        gaussian.sweep(
            x, steps, moments, candidates, scores, trials, first_trial, pools_unweighted,
            choices[_NUMERIC], start, stop,
        )  # fmt: skip
    if placed is not None:
        multinomial.sweep(placed, choices[_TEXT], steps, inflation, scores, trials, start, stop)
    if len(out):
        set_probabilities(scores, prior, nothing, order, out, strength, form, no, start, stop)
    return probes
