"""A weighted model's sweeps of one record of numbers, in one call."""

from typing import Any

import numpy as np

from stream_nb.encoding.batch import NO_TIMES, Batch
from stream_nb.encoding.numbers import Numbers
from stream_nb.engine import priors, weights
from stream_nb.engine.core import Core
from stream_nb.engine.priors import INFLATED
from stream_nb.engine.probabilities import set_probabilities
from stream_nb.engine.sweep import Sweep
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import kernel
from stream_nb.kinds import Kind
from stream_nb.limits import MAX_MAGNITUDE
from stream_nb.records.table import from_records
from stream_nb.views import buckets, covariance, gaussian, pairs
from stream_nb.views.base import STEP

_VIEWS = gaussian.Gaussian, buckets.Buckets, covariance.Covariance, pairs.Pairs


class WeightedRow:
    """The kernels' arguments for records that have all of a model's numeric columns, or NaN.

    It holds until `is_stale`.
    """

    def __init__(self, core: Core, columns: tuple[str, ...]) -> None:
        self._core, self._submodel, self._order = core, core.submodels[0], core.order
        numbers = Numbers(columns, np.zeros((1, len(columns))))
        unlabelled, basis = np.full(1, -1), (core.schema, 0)
        batch = Batch(from_records([{}]), {Kind.NUMERIC: numbers}, unlabelled, NO_TIMES, {}, basis)
        sweep = Sweep(core.submodels, core.weights, batch, core.order, NO_TIMES, fits=False)
        (part,), counts = sweep.parts, self._submodel.class_counts
        self._arguments: tuple[Any, ...] = ()
        self._made_at = self._changes()
        if core.weights is None or tuple(type(view) for view, _ in part.bound) != _VIEWS:
            return
        views: list[Any] = [view.arguments(bound) for view, bound in part.bound]  # type: ignore[attr-defined]
        self._buckets: buckets.Buckets = self._submodel.views[buckets.BUCKETS]  # type: ignore[assignment]
        if part.bound[1][1].columns.min() >= 0:
            self._arguments = (
                counts.state, counts.now, counts.half_life, counts.kept_at_least, *views,
                core.weights.arguments(sweep.places), np.array(part.firsts),
                np.zeros((1, sweep.places.shape[1], self._submodel.classes)),
            )  # fmt: skip
        self._modes = self._submodel.mode(True, False), self._submodel.mode(False, True)
        self._last_before_round = self._submodel.records + self._submodel.until_round - 1

    def _changes(self) -> tuple[int, int]:
        return self._core.changes, self._core.weights.copies if self._core.weights else 0

    @property
    def is_stale(self) -> bool:
        """Whether the model's arrays may no longer be those that this holds."""
        return self._made_at != self._changes()

    def sweep(self, values: bytes, label: int, weight: float, out: Floats) -> bool:
        """Whether it did. A record that brings a round, or needs more room, is left alone."""
        if not self._arguments or (
            weight and (self._submodel.records >= self._last_before_round or self._buckets.is_full)
        ):
            return False
        mode = self._modes[weight > 0]
        return _sweep_record(values, label, weight, mode, self._order, out, self._arguments)


@kernel
def _sweep_record(
    values: bytes, label: int, weight: float, mode: int, order: Ints, out: Floats,
    arguments: tuple[Any, ...],
) -> bool:  # fmt: skip
    """`Sweep.advance` for one record. Returns False if a number is out of range."""
    state, now, half_life, kept_at_least, of_gaussian, of_buckets, of_covariance = arguments[:7]
    of_pairs, of_weights, firsts, evidence = arguments[7:]
    given = np.frombuffer(values, np.float64)
    x, steps, work = np.empty((1, len(given))), np.empty((1, STEP)), np.empty((4, state.shape[1]))
    for j in range(len(given)):
        if abs(given[j]) > MAX_MAGNITUDE:
            return False
        x[0, j] = given[j]
    labels, sample_weights = np.full(1, label), np.full(1, weight)
    scores, prior, inflation, nothing = work[0:1], work[1:2], work[2], sample_weights[:0]
    for c in range(len(inflation)):
        inflation[c] = work[3, c] = state[INFLATED, c]  # As it stands before this record.
    start, stop = len(nothing), len(x)  # Literals would compile the sweeps anew.
    priors.sweep(
        labels, sample_weights, nothing, state, now, steps, prior, half_life, kept_at_least, mode,
        stop, start, stop,
    )  # fmt: skip
    moments, settings, pools_unweighted = of_gaussian
    gaussian.sweep(x, steps, moments, settings, pools_unweighted, evidence, firsts[0])
    buckets.sweep(of_buckets, x, steps, work[3], evidence, firsts[1], start)
    covariance.sweep(of_covariance, x, steps, evidence, firsts[2])
    columns, edges, table, starts, sizes, settings = of_pairs
    cells = np.full((1, len(sizes)), pairs.GAP)
    pairs.set_ranges(cells, x, columns, edges)
    pairs.sweep(cells, table, starts, sizes, settings, steps, inflation, evidence, firsts[3])
    weights.sweep(of_weights, steps, prior, evidence, scores)
    if len(out):
        set_probabilities(scores, prior, nothing, order, out, stop < start)
    return True
