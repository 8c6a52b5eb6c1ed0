"""Independent Gaussians, from Welford's running mean and sum of squared deviations (M2)."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.encoding.numbers import Numbers
from stream_nb.errors import InputError
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, enlarged
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, Lanes, load, store, where
from stream_nb.limits import MAX_CORRELATED_COLUMNS, MAX_MAGNITUDE, MAX_NUMERIC_COLUMNS
from stream_nb.options import Options
from stream_nb.packing import Saved, pack_each, unpack_each
from stream_nb.records.table import dense
from stream_nb.views.base import (
    GAIN,
    INFLATION,
    LABEL,
    SCORED,
    Round,
    Sort,
    Span,
    Transfer,
    View,
)
from stream_nb.views.columns import Columns
from stream_nb.views.moments import (
    M2,
    MEAN,
    MOMENTS,
    NONZERO,
    POOLED,
    WEIGHT,
    combined,
    removal_faults,
    telling_means,
    tidied,
)
from stream_nb.views.reining import rein_in, reined_shares
from stream_nb.wording import shown

# A variance floor is a share of the column's OWN variance, plus one of the LARGEST column's. The
# second has a CAP, in typical variances, or one outlier would flatten every column.
# With HEAVY tails it is Student's t with three degrees of freedom.
# Unless NATS is 0, the evidence is reined in past so many, and multiplied by TRUST.
OWN, LARGEST, CAP, HEAVY, TRUST, NATS = range(6)

# One outlier spoils a variance for good. So in the weighted model these curves answer while it is
# young, and fade out with these ages, as the buckets and the clipped covariance take over.
_HALVED, _FADED = 256, 4096
_NATS = 32  # Room for one example of a new class to outweigh the prior.
_SORT = Sort("bell curves", 0.7)

_MOST_PRECISION = 1e100  # With values within ±1e100, every score stays finite.
_CELLS_AT_ONCE = 2**20  # Of a sparse matrix, as it is filled out.
_COLUMNS_TO_A_LOG = 1000 * LANES  # The product of a thousand mantissas cannot overflow.


class Gaussian(View[Floats]):
    """A mean and a variance for each class and numeric column."""

    def __init__(self, options: Options) -> None:
        # scikit-learn's floor comes from a variance that takes no notice of sample weights.
        self.pools_unweighted = options.preset is not None
        self.plain = (0.01 if options.smoothing == "auto" else 1e-9, 0, 0, 0, 1, 0)
        if options.preset:
            self.plain = (0, float(options.smoothing), 0, 0, 1, 0)
        self.recent = (0.01, 0, 0, 1, 1, 0)
        self.weighted = {_SORT: (0.01, 0, 0, 1, 1, _NATS)}
        self.columns = Columns()
        self.moments = np.zeros((1, 4, 0))

    def grow(self, classes: int) -> None:
        self.moments = enlarged(self.moments, 1 + classes, 4, len(self.columns))

    def bind(self, data: Numbers, learned: Flags | None) -> Floats:
        if learned is not None and data.names != self.columns.names:
            self.columns.add(data.names)
            self.grow(0)
        return self.columns.aligned(data)

    def arguments(self, bound: Any) -> tuple[Any, ...]:
        """What the kernel needs."""
        return self.moments, self.settings, self.pools_unweighted

    def sweep(self, bound: Any, span: Span, first: int) -> None:
        step = span.stop if isinstance(bound, np.ndarray) else _CELLS_AT_ONCE // len(self.columns)
        for start in range(span.start, span.stop, max(step, 1)):
            sweep(
                dense(bound[start : min(start + step, span.stop)]), span.steps[start:],
                self.moments, self.settings, self.pools_unweighted,
                span.evidence[start - span.start :], first,
            )  # fmt: skip

    def shares(self, bound: Floats, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        x = dense(bound[span.start : span.start + 1])
        given = np.flatnonzero(~np.isnan(x))
        shares = np.zeros((len(given), len(self.moments) - 1))
        for setting, weight in zip(self.settings, weights, strict=True):
            parts = _by_column(x, self.moments, setting).T[given]
            if setting[NATS]:
                known = self.moments[1:, WEIGHT].sum(axis=1)
                parts = reined_shares(parts, known, setting[NATS], setting[TRUST])
            shares += weight * parts
        return [self.columns.names[column] for column in given], shares

    def refit(self, round_: Round) -> None:
        is_too_wide = np.count_nonzero(self.moments[POOLED, WEIGHT]) > min(
            MAX_CORRELATED_COLUMNS, round_.room**0.5
        )
        fading = max(1 - round_.age / _FADED, 0) / (1 + round_.age / _HALVED)
        self._trust(1.0 if is_too_wide else fading)

    def _trust(self, trust: float) -> None:
        if self.by_field:
            self.settings[0, TRUST] = trust

    def telling(self, inflation: Floats, top: int) -> Iterator[tuple[int, str, float]]:
        weight, mean, m2 = self.moments[:, :3].transpose(1, 0, 2)
        return telling_means(self.columns.names, weight, mean, m2, top)

    def absorb(self, other: Self, transfer: Transfer) -> None:
        self.columns.add(other.columns.names)
        self.grow(0)
        cells, ours, theirs = self._paired(other, transfer)
        merged = combined(ours, theirs)
        if transfer.removes:
            merged = tidied(merged, ours)
        self.moments[cells] = merged.transpose(1, 0, 2)

    def check_removal(self, other: Self, transfer: Transfer) -> None:
        names = other.columns.names
        if (missing := self.columns.find(names) < 0).any():
            raise InputError(
                f"cannot unlearn field {shown(names[missing.argmax()])}: never learned"
            )
        _, ours, theirs = self._paired(other, transfer)
        left = combined(ours, theirs)
        records = np.append(transfer.records_left.sum(), transfer.records_left[transfer.classes])
        for failed, why in removal_faults(left, ours, theirs, records[:, None]):
            if failed.any():
                raise InputError(
                    f"cannot unlearn field {shown(names[failed.any(0).argmax()])}: {why}"
                )

    def _paired(
        self, other: Self, transfer: Transfer
    ) -> tuple[tuple[np.ndarray, ...], Floats, Floats]:
        """The cells that `other` touches, and both sides' (4, rows, columns) moments in them."""
        rows = np.append(POOLED, transfer.classes + 1)
        cells = np.ix_(rows, np.arange(4), self.columns.find(other.columns.names))
        factors = np.append(-1.0 if transfer.removes else 1.0, transfer.factors)
        theirs = other.moments.transpose(1, 0, 2).copy()
        theirs[[WEIGHT, M2, NONZERO]] *= factors[:, None]
        return cells, self.moments[cells].transpose(1, 0, 2), theirs

    def vacated(self, taken: Self) -> set[str]:
        names = taken.columns.names
        return {*compress(names, ~self.moments[:, WEIGHT, self.columns.find(names)].any(axis=0))}

    def rescale(self, factors: Floats) -> None:
        self.moments[1:, [WEIGHT, M2, NONZERO]] *= factors[:, None, None]

    @property
    def nbytes(self) -> int:
        return self.moments.nbytes

    def dump(self) -> Saved:
        used = self.moments[:, WEIGHT].any(axis=0)
        moments = pack_each(MOMENTS, self.moments[:, :, used].swapaxes(0, 1))
        return {
            "columns": list(compress(self.columns.names, used)),
            "moments": moments,
            "trust": float(self.settings[0, TRUST]),
        }

    def restore(self, saved: Saved, classes: int) -> None:
        self.columns = Columns(saved["columns"])
        self._trust(min(max(msgspec.convert(saved["trust"], float), 0.0), 1.0))
        if len(self.columns) > MAX_NUMERIC_COLUMNS:
            raise ValueError("there are too many numeric columns")
        self.moments = unpack_each(
            saved["moments"], MOMENTS, 1 + classes, len(self.columns), axis=1, least=-np.inf
        )
        if (self.moments[:, [WEIGHT, M2, NONZERO]] < 0).any():
            raise ValueError("a weight or a variance is negative")
        if (np.abs(self.moments[:, MEAN]) > 2 * MAX_MAGNITUDE).any():
            raise ValueError("a mean is out of range")


@kernel
def sweep(
    x: Floats, steps: Floats, moments: Floats, settings: Floats, pools_unweighted: bool,
    evidence: Floats, first: int,
) -> None:  # fmt: skip
    floors, known, floors_are_for = np.empty(x.shape[1]), np.empty(len(moments) - 1), -1
    for i in range(len(x)):
        for k in range(len(settings) if steps[i, SCORED] else 0):
            trust, is_heavy = settings[k, TRUST], settings[k, HEAVY] > 0
            if trust and floors_are_for != k:
                _set_floors(floors, moments, settings[k])
                floors_are_for = k
            for c in range(len(moments) - 1 if trust else 0):
                evidence[i, first + k, c] += _score(x, i, moments, c + 1, floors, is_heavy)
            if trust and settings[k, NATS]:
                for c in range(len(known)):
                    known[c] = _has_any(moments, c + 1)
                rein_in(evidence[i, first + k], known, settings[k, NATS], trust)
        label = int(steps[i, LABEL])
        if label >= 0:
            weight = 1.0 if pools_unweighted else steps[i, GAIN] / steps[i, INFLATION]
            for row, gain in ((POOLED, weight), (label + 1, steps[i, GAIN])):
                _learn(x, i, moments, row, gain)
            floors_are_for = -1


@inlined
def _has_any(moments: Floats, row: int) -> bool:
    for j in range(0, moments.shape[2], LANES):
        if lanes.anywhere(load(moments, (row, WEIGHT, j)) > 0):
            return True
    return False


@inlined
def _learn(x: Floats, i: int, moments: Floats, row: int, gain: float) -> None:
    for j in range(0, x.shape[1], LANES):
        value = load(x, (i, j))
        before, mean = load(moments, (row, WEIGHT, j)), load(moments, (row, MEAN, j))
        m2, nonzero = load(moments, (row, M2, j)), load(moments, (row, NONZERO, j))
        added, gap = where(value == value, gain, 0.0), where(value == value, value - mean, 0.0)
        share = added / (before + gain)
        store(moments, (row, WEIGHT, j), before + added)
        store(moments, (row, MEAN, j), mean + gap * share)
        store(moments, (row, M2, j), m2 + gap * gap * (before * share))
        store(moments, (row, NONZERO, j), nonzero + where(value == 0, 0.0, added))


@inlined
def _set_floors(floors: Floats, moments: Floats, setting: Floats) -> None:
    """A column that has never varied says nothing about the class. Only its floor is 0."""
    own, largest, cap = setting[OWN], setting[LARGEST], setting[CAP]
    most = lanes.repeated(0.0)
    for j in range(0, len(floors), LANES):
        m2 = load(moments, (POOLED, M2, j))
        variance = where(m2 > 0, m2 / load(moments, (POOLED, WEIGHT, j)), 0.0)
        most = lanes.at_least(variance, most)
        store(floors, j, variance)
    shared = largest * lanes.largest(most)
    if cap and shared:
        shared = min(shared, cap * _typical(floors))
    for j in range(0, len(floors), LANES):
        variance = load(floors, j)
        store(floors, j, where(variance > 0, own * variance + (shared + 1e-300), 0.0))


@inlined
def _typical(variances: Floats) -> float:
    """Roughly the geometric mean of those that are not 0."""
    logs = count = lanes.repeated(0.0)
    for j in range(0, len(variances), LANES):
        variance = load(variances, j)
        logs += where(variance > 0, lanes.exponent(variance) + lanes.mantissa(variance) - 1, 0.0)
        count += where(variance > 0, 1.0, 0.0)
    return math.exp(lanes.LOG_2 * lanes.total(logs) / lanes.total(count))


@inlined
def _fit(
    x: Floats, i: int, moments: Floats, row: int, floors: Floats, is_heavy: bool, j: int
) -> tuple[Lanes, Lanes]:
    """Precisions, and squared distances in standard deviations. A gap gives 1 and 0.

    A class that has not seen a column uses the pool's. Heavy tails are all in the first.
    """
    value, floor = load(x, (i, j)), load(floors, j)
    weight, mean = load(moments, (row, WEIGHT, j)), load(moments, (row, MEAN, j))
    m2, counts = load(moments, (row, M2, j)), (value == value) & (floor > 0)
    if lanes.anywhere(counts & (weight == 0)):
        mean = where(weight > 0, mean, load(moments, (POOLED, MEAN, j)))
        m2 = where(weight > 0, m2, load(moments, (POOLED, M2, j)))
        weight = where(weight > 0, weight, load(moments, (POOLED, WEIGHT, j)))
    precision = where(counts, weight / (m2 + weight * floor), 1.0)
    precision = where(precision < _MOST_PRECISION, precision, _MOST_PRECISION)
    gap = where(counts, value - mean, 0.0)
    if is_heavy:
        spread = 1 + where(gap * gap * precision < 1e20, gap * gap * precision, 1e20) * (1 / 3)
        return precision / (spread * spread * (spread * spread)), lanes.repeated(0.0)
    return precision, gap * gap * precision


@inlined
def _score(x: Floats, i: int, moments: Floats, row: int, floors: Floats, is_heavy: bool) -> float:
    """The log-density, but for a constant.

    The variances change with every record, so their logarithms cannot be kept. Instead the
    mantissas are multiplied and the exponents added, and one logarithm serves many columns.
    """
    total = lanes.repeated(0.0)
    for start in range(0, len(floors), _COLUMNS_TO_A_LOG):
        mantissas, exponents = lanes.repeated(1.0), lanes.repeated(0.0)
        for j in range(start, min(start + _COLUMNS_TO_A_LOG, len(floors)), LANES):
            precision, squares = _fit(x, i, moments, row, floors, is_heavy, j)
            mantissas *= lanes.mantissa(precision)
            exponents += lanes.exponent(precision)
            total -= squares
        total += lanes.log(mantissas) + exponents * lanes.LOG_2
    return 0.5 * float(lanes.total(total))


@kernel
def _by_column(x: Floats, moments: Floats, setting: Floats) -> Floats:
    floors, shares = np.empty(x.shape[1]), np.empty((len(moments) - 1, x.shape[1]))
    _set_floors(floors, moments, setting)
    for c in range(len(shares)):
        for j in range(0, len(floors), LANES):
            precision, squares = _fit(x, 0, moments, c + 1, floors, setting[HEAVY] > 0, j)
            store(shares, (c, j), 0.5 * (lanes.log(precision) - squares))
    return shares
