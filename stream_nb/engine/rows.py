"""A short cut for the row methods: a record of known, plain fields need not become a table.

It runs the same sweeps as a batch, in one call. Whatever is unusual or wrong, it leaves to the
general way.
"""

import struct
from functools import partial
from typing import Any

import numpy as np

from stream_nb.engine import priors
from stream_nb.engine.core import Core
from stream_nb.engine.interrupts import uninterrupted
from stream_nb.engine.priors import INFLATED
from stream_nb.engine.probabilities import set_probabilities
from stream_nb.engine.row_plan import RowPlan
from stream_nb.engine.sweep import NOTHING
from stream_nb.engine.weighted_row import WeightedRow
from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.kernels.compiled import kernel
from stream_nb.limits import LEAST_WEIGHT, MAX_MAGNITUDE, MAX_WEIGHT
from stream_nb.records.labels import UNLABELLED
from stream_nb.records.paths import name_of
from stream_nb.records.table import STRING
from stream_nb.views import bernoulli, gaussian, multinomial
from stream_nb.views.base import STEP

_MOST_PLANS = 256  # Records whose keys always differ would otherwise leave a plan each.
_DEEPEST = 8  # Each level of nesting takes a pass, and the general way is then as quick.
_LEARNED = np.ones(1, np.bool_)


class RowLane:
    """Scores and learns single records of one model."""

    def __init__(self, core: Core) -> None:
        self._core, self._schema = core, core.schema
        self._plans: dict[tuple[Any, ...], RowPlan | None] = {}
        self._last: tuple[tuple[Any, ...], RowPlan | None] = (), None  # Spares hashing the keys.
        self._out = NOTHING
        self._weighted: WeightedRow | None = None

    def predict(self, x: Any) -> list[float] | None:
        """The probabilities of `core.classes`, or None if the record must go the general way."""
        out = self._out
        if out.size != len(self._core.order):
            out = self._out = np.empty((1, len(self._core.order)))
        if not self._core.submodels[0].records or not self._pass(x, UNLABELLED, 0.0, out):
            return None
        probabilities: list[float] = out.tolist()[0]
        return probabilities

    def learn(self, x: Any, y: Any, weight: float) -> bool:
        """Whether the record was learned. If not, nothing has changed."""
        core = self._core
        label, submodel = core.labels.known(y), core.submodels[0]
        if (
            label == UNLABELLED
            or len(core.order) < len(core.labels.values)
            or not (type(weight) in (float, int) and LEAST_WEIGHT <= weight <= MAX_WEIGHT)
        ):
            return False
        try:
            if is_learned := self._pass(x, label, float(weight), NOTHING):
                submodel.account_for(1)
        except BaseException:
            # One kernel call learns the record, so only what is kept about it can be half done.
            # To guard each row against interrupts would take longer than to learn it.
            uninterrupted(submodel.mend)
            raise
        return is_learned

    def _pass(self, x: Any, label: int, weight: float, out: Floats) -> bool:
        if type(x) is not dict:
            if type(x) is not str:
                return False
            x = {STRING: x}
        core, keys, (last_keys, plan) = self._core, tuple(x), self._last
        if keys != last_keys:
            self._last = keys, (plan := self._plans.get(keys))
        if (
            plan is None
            or self._schema is not core.schema
            or plan.gaussian.columns.names is not plan.columns
        ):
            self._last = keys, (plan := self._replan(keys))
            if plan is None:
                return self._pass_plainer(x, label, weight, out)
        for key in plan.ignored:
            if isinstance(x[key], dict):
                return self._pass_plainer(x, label, weight, out)
        own, texts, words, flags = plan.gaussian, None, None, None
        try:
            values = plan.pack(*plan.numbers(x))
            if core.weights is not None:
                if self._weighted is None or self._weighted.is_stale:
                    self._weighted = WeightedRow(core, plan.columns)
                return self._weighted.sweep(values, label, weight, out)
            if plan.multinomial or plan.categorical or plan.bernoulli:
                texts, words, flags = _bound(plan, x, _LEARNED if weight else None)
        except struct.error, TypeError:
            return self._pass_plainer(x, label, weight, out)
        counts = core.submodels[0].class_counts
        has_passed = _pass_record(
            values, label, weight, counts.state, counts.now, counts.half_life, counts.kept_at_least,
            own.moments, own.settings, own.pools_unweighted, texts, words, flags, core.order, out,
        )  # fmt: skip
        if (texts or words) and weight and plan.has_new_words():
            core.fit_memory()
        return has_passed

    def _pass_plainer(self, x: dict[Any, Any], label: int, weight: float, out: Floats) -> bool:
        """Try again without the record's gaps, and with its objects opened one level."""
        plain: dict[Any, Any] = {}
        cells, has_changed = 0, False
        for key, value in x.items():
            if type(value) is dict and not self._core.schema.keeps_objects(name := name_of(key)):
                if name.count(".") >= _DEEPEST:
                    return False
                plain |= {f"{name}.{name_of(inner)}": own for inner, own in value.items()}
                cells, has_changed = cells + len(value), True
            elif value is None:
                has_changed = True
            else:
                plain[key], cells = value, cells + 1
        if not (has_changed and plain) or cells > len(plain):  # Or one name came twice.
            return False
        return self._pass(plain, label, weight, out)

    def _replan(self, keys: tuple[Any, ...]) -> RowPlan | None:
        core, options = self._core, self._core.options
        if (
            core.journal
            or len(core.submodels) > 1
            or options.ages_by_time
            or options.prior != "learned"
        ):
            return None
        if self._schema is not core.schema or len(self._plans) > _MOST_PLANS:
            self._schema, self._plans = core.schema, {}
        plan = self._plans[keys] = RowPlan.of(keys, core)
        return plan


def _bound(plan: RowPlan, x: dict[Any, Any], learned: Flags | None) -> tuple[Any, Any, Any]:
    """The sweeps' arguments for each counted kind. New words get rows only once all is checked."""
    text, category, binary = plan.multinomial, plan.categorical, plan.bernoulli
    terms, presences = text and plan.texts(x), binary and plan.flags(x)
    words = category and plan.categories(x)
    if plan.columns and any(abs(value) > MAX_MAGNITUDE for value in plan.numbers(x)):
        raise TypeError
    return (
        text and text.arguments(text.place(terms, learned)),
        category and category.arguments(category.place(words, learned)),
        binary and binary.arguments(binary.bind(presences, learned)),
    )


@partial(kernel, nogil=False, _nrt=False)
def _pass_record(
    values: bytes, label: int, weight: float, state: Floats, now: Floats, half_life: float,
    kept_at_least: float, moments: Floats, settings: Floats, pools_unweighted: bool, texts: Any,
    words: Any, flags: Any, order: Ints, out: Floats,
) -> bool:  # fmt: skip
    """Lends the arrays: to own them, or to give up the GIL, would cost more than the work."""
    return _sweep_record(
        values, label, weight, state, now, half_life, kept_at_least, moments, settings,
        pools_unweighted, texts, words, flags, order, out,
    )  # fmt: skip


@kernel
def _sweep_record(
    values: bytes, label: int, weight: float, state: Floats, now: Floats, half_life: float,
    kept_at_least: float, moments: Floats, settings: Floats, pools_unweighted: bool, texts: Any,
    words: Any, flags: Any, order: Ints, out: Floats,
) -> bool:  # fmt: skip
    """`Sweep.advance` for one record. Returns False if a number is out of range."""
    classes, width, given = state.shape[1], moments.shape[2], np.frombuffer(values, np.float64)
    x, steps = np.empty((1, width)), np.empty((1, STEP))
    labels, weights = np.empty(1, np.int64), np.empty(1)
    for j in range(width):
        if abs(given[j]) > MAX_MAGNITUDE:
            return False
        x[0, j] = given[j]
    labels[0], weights[0], nothing = label, weight, weights[:0]
    work, inflation = np.zeros((2, len(out), classes)), state[INFLATED]
    if texts is not None or words is not None or flags is not None:
        inflation = inflation.copy()  # As it stands before this record.
    evidence, prior = work[:1], work[1]
    start, stop, no = len(nothing), len(x), len(x) < 0  # Literals would compile the sweeps anew.
    priors.sweep(
        labels, weights, nothing, state, now, steps, prior, half_life, kept_at_least,
        priors.ANSWERS * len(out), stop, start, stop,
    )  # fmt: skip
    if width:
        gaussian.sweep(x, steps, moments, settings, pools_unweighted, evidence, start)
    if flags is not None:
        bernoulli.sweep(flags, steps, inflation, evidence, start, start, stop)
    if texts is not None:
        multinomial.sweep(texts, steps, inflation, evidence, start, start, stop)
    if words is not None:
        multinomial.sweep(words, steps, inflation, evidence, start, start, stop)
    if len(out):
        set_probabilities(work[0], prior, nothing, order, out, no)
    return True
