"""A short cut for the row methods: a record of known, plain fields need not become a table.

It runs the same kernels as a batch. Whatever is unusual or wrong, it leaves to the general way.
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
from stream_nb.batch import NO_TIMES, Batch
from stream_nb.calibration import set_probabilities
from stream_nb.compiled import kernel
from stream_nb.core import Core
from stream_nb.encoding import terms
from stream_nb.encoding.encoder import Encoded
from stream_nb.encoding.numbers import Numbers, any_outside
from stream_nb.labels import UNLABELLED
from stream_nb.likelihoods import gaussian
from stream_nb.likelihoods.gaussian import Gaussian
from stream_nb.limits import MAX_MAGNITUDE, MAX_RECORD_BYTES, MAX_WEIGHT
from stream_nb.memory import NO_TRIALS, NOTHING
from stream_nb.schema import IGNORED, Field
from stream_nb.table import STRING, from_records

_MOST_PLANS = 256
_REFUSED = -1
_ONE_ROW = from_records([{}])
_UNLABELLED = np.full(1, UNLABELLED)


@dataclass(slots=True)
class _Plan:
    """How to read records that have one set of keys."""

    gaussian: Gaussian | None
    columns: tuple[str, ...]
    numbers: Callable[[dict[str, Any]], Any]
    pack: Callable[..., bytes]
    strings: dict[str, terms.Cells]  # By kind.
    is_fused: bool  # Whether one kernel call does everything.


class RowLane:
    def __init__(self, core: Core) -> None:
        self._core, self._schema = core, core.schema
        self._plans: dict[tuple[Any, ...], _Plan | None] = {}
        # A record is usually predicted and then learned, and is tokenised once for both.
        self._last_strings: tuple[terms.Cells | None, list[str], terms.Terms | None] = (
            None,
            [],
            None,
        )

    def predict(self, x: Any) -> list[float] | None:
        """The probabilities of `core.classes`, or None if the record must go the general way."""
        core, x = self._core, {STRING: x} if type(x) is str else x
        if not (plan := self._plan(x)):
            return None
        if plan.is_fused:
            out = np.empty((1, len(core.order)))
            is_done = self._fused(plan, x, UNLABELLED, 0.0, NO_TRIALS, out) != _REFUSED
            return out.tolist()[0] if is_done else None
        data = self._encoded(plan, x)
        if data is None:
            return None
        return core.sweep(Batch(_ONE_ROW, data, _UNLABELLED, NO_TIMES, {})).tolist()[0]  # type: ignore[no-any-return]

    def learn(self, x: Any, y: Any, weight: float) -> bool:
        """Whether the record was learned. If not, nothing has changed."""
        core, x = self._core, {STRING: x} if type(x) is str else x
        plan, label = self._plan(x), core.labels.known(y)
        if (
            not plan
            or label == UNLABELLED
            or len(core.order) < len(core.labels.values)
            or not (type(weight) in (float, int) and 1 / MAX_WEIGHT <= weight <= MAX_WEIGHT)
        ):
            return False
        if plan.is_fused:
            memory = core.memories[0]
            probes = self._fused(plan, x, label, float(weight), memory.tuner.trials, NOTHING)
            if probes != _REFUSED:
                memory.account_for(1, probes, tunes=True)
            return probes != _REFUSED
        data = self._encoded(plan, x)
        if data is not None:
            labels, weights = np.array((label,)), np.array((float(weight),))
            core.sweep(Batch(_ONE_ROW, data, labels, weights, {}), scores=False)
        return data is not None

    def _fused(
        self, plan: Any, x: dict[str, Any], label: int, weight: float, trials: Floats, out: Floats
    ) -> int:
        try:
            values = plan.pack(*plan.numbers(x))
        except struct.error:
            return _REFUSED
        core, own = self._core, plan.gaussian
        weights, tuner = core.memories[0].weights, core.memories[0].tuner
        return _pass_numbers(
            values, label, weight, weights.state, weights.now, weights.half_life,
            weights.kept_at_least, own.moments, own.candidates, own.first_trial,
            own.pools_unweighted, tuner.choices[0], trials, core.order, tuner.strength, tuner.form,
            out,
        )  # fmt: skip

    def _encoded(self, plan: _Plan, x: dict[str, Any]) -> dict[str, Encoded] | None:
        data: dict[str, Encoded] = {}
        if plan.columns:
            try:
                values = np.frombuffer(bytearray(plan.pack(*plan.numbers(x))))
            except struct.error:
                return None
            if any_outside(values, -MAX_MAGNITUDE, MAX_MAGNITUDE, True):
                return None
            data["numeric"] = Numbers(plan.columns, values[None])
        for kind, cells in plan.strings.items():
            strings = [x[name] for name in cells.fields]
            if not all([type(own) is str and len(own) <= MAX_RECORD_BYTES for own in strings]):  # noqa: C419
                return None
            data[kind] = (
                self._texts(cells, strings) if kind == "text" else terms.from_words(cells, strings)
            )
        return data

    def _texts(self, cells: terms.Cells, strings: list[str]) -> terms.Terms:
        last_cells, last_strings, found = self._last_strings
        if found is None or last_cells is not cells or last_strings != strings:
            options = self._core.options
            found = terms.from_texts(cells, strings, options.word_pairs, options.text_layers)
            self._last_strings = cells, strings, found
        return found

    def _plan(self, x: Any) -> _Plan | None:
        if type(x) is not dict:
            return None
        keys = tuple(x)
        plan = self._plans.get(keys)
        if self._schema is not self._core.schema or len(self._plans) > _MOST_PLANS:
            self._schema, self._plans, plan = self._core.schema, {}, None
        if plan is None or (plan.gaussian and plan.gaussian.columns.names is not plan.columns):
            plan = self._plans[keys] = self._new_plan(keys)
        return plan

    def _new_plan(self, keys: tuple[Any, ...]) -> _Plan | None:
        core, schema, options = self._core, self._core.schema, self._core.options
        plain = ("numeric", "text") if options.preset else ("numeric", "text", "category")
        by_kind: dict[Field, dict[str, Any]] = {Field(kind): {} for kind in (*plain, IGNORED)}
        for key in keys:
            field = schema.fields.get(str(key)) or (
                Field(IGNORED) if schema.ignores(str(key)) else None
            )
            # An ignored object could hold a field that is not.
            if field not in by_kind or (field.kind == IGNORED and schema.has_fields_in(str(key))):
                return None
            by_kind[field][str(key)] = key
        numeric, own = by_kind[Field("numeric")], core.memories[0].likelihoods.get("numeric")
        own = own if numeric and isinstance(own, Gaussian) else None
        columns = own.columns.names if own else ()
        strings = {kind: _cells(names) for kind in plain[1:] if (names := by_kind[Field(kind)])}
        if options.ages_by_time or not core.records or not numeric.keys() <= set(columns):
            return None
        if any(name not in keys for cells in strings.values() for name in cells.fields):
            return None
        is_fused = (
            bool(own)
            and not strings
            and len(core.memories) == 1
            and options.prior == "learned"
            and core.journal is None
        )
        pack = struct.Struct(f"{len(columns)}d").pack
        return _Plan(own, columns, _getter(columns, numeric, keys), pack, strings, is_fused)


def _cells(fields: dict[str, Any]) -> terms.Cells:
    each = np.arange(len(fields))
    return terms.Cells(1, tuple(fields), np.zeros_like(each), each, each)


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
def _pass_numbers(
    values: bytes, label: int, weight: float, state: Floats, now: Floats, half_life: float,
    kept_at_least: float, moments: Floats, candidates: Floats, first_trial: int,
    pools_unweighted: bool, choice: int, trials: Floats, order: Ints, strength: float, form: int,
    out: Floats,
) -> int:  # fmt: skip
    """`Passage.advance` for one record of numbers. Returns the probes made, or _REFUSED."""
    x, given = np.empty((1, moments.shape[2])), np.frombuffer(values, np.float64)
    for j in range(len(given)):
        if abs(given[j]) > MAX_MAGNITUDE:
            return _REFUSED
        x[0, j] = given[j]
    labels, weights, steps = np.empty(1, np.int64), np.empty(1), np.empty((1, 4))
    labels[0], weights[0], nothing = label, weight, weights[:0]
    work = np.zeros((2, len(out), state.shape[1]))
    start, stop, as_logs = (
        len(nothing),
        len(x),
        len(x) < 0,
    )  # Literals would compile the sweeps anew.
    scores, prior = work[0], work[1]
    _, _, probes = priors.sweep(
        labels, weights, nothing, state, now, steps, prior, trials, half_life, kept_at_least,
        stop, start, stop,
    )  # fmt: skip
    gaussian.sweep(
        x, steps, moments, candidates, scores, trials, first_trial, pools_unweighted, choice,
        start, stop,
    )  # fmt: skip
    if len(out):
        set_probabilities(scores, prior, nothing, order, out, strength, form, as_logs, start, stop)
    return probes
