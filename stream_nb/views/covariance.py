"""The numbers of a record together: discriminant analysis, from Welford's co-moments.

The covariance that the classes share gives a linear score. Where the columns are few, each class
also has its own, shrunk to the shared one and with Student's tails. Values are clipped, a gap is
filled with the column's mean, and a long stream is sampled, so the moments are close but not exact.
They are factorised in each round, and the scores lag by that much.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.encoding.numbers import Numbers
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Flags, Floats, Ints, enlarged
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store
from stream_nb.kinds import Kind
from stream_nb.limits import MAX_CORRELATED_COLUMNS, MAX_MAGNITUDE
from stream_nb.options import Options
from stream_nb.packing import Saved, pack, pack_each, rounded, unpack, unpack_each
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
)  # fmt: skip
from stream_nb.views.buckets import BUCKETS, Buckets
from stream_nb.views.columns import Columns
from stream_nb.views.discriminants import FREEDOM, Discriminants
from stream_nb.views.gaussian import Gaussian
from stream_nb.views.moments import M2, MEAN, POOLED, WEIGHT
from stream_nb.views.reining import rein_in, reined_shares

LOW, HIGH, FILL = range(3)
_LIMITS = ("low", "high", "fill")

_SORTS = (
    Sort("shared covariance", 0.1),
    Sort("shared covariance, smoothed", 0.1),
    Sort("own covariances", 0.1),
)
_WORTH_SENDING = 0.1  # The share of a large covariance that a worker gathers before it sends it.
_MOST_OWN = 2**15  # Co-moments in all classes, up to which each has its own.
_NATS = 4.0  # Past this, evidence is reined in: a column that starts to vary would give thousands.
_TAIL, _LEAST_TAIL = 0.005, 2  # The share and the records, at each end, that are clipped.
_DEVIATIONS = 6  # At which a column is clipped that has no buckets to tell its tails.
_RAREST = 0.1  # The share of records that a column must be in.
# Each record is learned at first. After each so many co-moments, one more is skipped between two.
_WORK_TO_A_STRIDE, _LONGEST_STRIDE = 2**31, 64


@dataclass(frozen=True, slots=True)
class Layout:
    """Which columns are learned, and how. It is fitted."""

    columns: Columns
    limits: Floats  # (LOW, HIGH and FILL; columns)
    stride: int = 1
    fitted_at: int = 0


@dataclass(slots=True)
class Gathered:
    """A batch's numbers, and where each of some columns is among them, or -1."""

    numbers: Numbers
    names: tuple[str, ...] | None = None
    positions: Any = None


class Covariance(View[Gathered]):
    """Each class's mean, and the co-moments of each class or of all together."""

    is_fitted = True
    weighted = dict.fromkeys(_SORTS, ())

    def __init__(self, options: Options) -> None:
        self.weights = np.zeros(0)
        self._start(Layout(Columns(), np.zeros((3, 0))), False)

    def _start(self, layout: Layout, apart: bool) -> None:
        classes, width = len(self.weights), len(layout.columns)
        self.layout, self.is_apart = layout, apart
        self.weights, self.means = np.zeros(classes), np.zeros((classes, width))
        self.comoments = np.zeros((classes if apart else 1, width, width))  # The lower triangles.
        self.discriminants = Discriminants.none(classes, width)
        self._skipped = np.zeros(1, np.int64)

    def _lay_out(self, layout: Layout, apart: bool) -> None:
        if layout.columns.names != self.layout.columns.names:
            self._start(layout, apart)
        elif self.is_apart and not apart:
            self.comoments, self.is_apart = self.comoments.sum(axis=0, keepdims=True), False
        self.layout = layout

    def grow(self, classes: int) -> None:
        self.weights, self.means = enlarged(self.weights, classes), enlarged(self.means, classes, 0)
        self.comoments = enlarged(self.comoments, classes * self.is_apart, 0, 0)
        self.discriminants = self.discriminants.grown(len(self.weights))

    def bind(self, data: Numbers, learned: Flags | None) -> Gathered:
        return Gathered(data)

    def _positions(self, bound: Gathered) -> Ints:
        if bound.names is not (names := self.layout.columns.names):
            bound.names, bound.positions = names, Columns(bound.numbers.names).find(names)
        return bound.positions  # type: ignore[no-any-return]

    def arguments(self, bound: Gathered) -> tuple[Any, ...]:
        """What the kernel needs."""
        return (
            self._positions(bound), self.layout.limits, self.layout.stride, self._skipped,
            self.weights, self.means, self.comoments, self.is_apart, *self.discriminants,
        )  # fmt: skip

    def sweep(self, bound: Gathered, span: Span, first: int) -> None:
        if len(self.layout.columns):
            x = bound.numbers.rows(span.start, span.stop)
            steps = span.steps[span.start :]
            sweep(self.arguments(bound), x, steps, span.evidence, first)

    def shares(self, bound: Gathered, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        x = np.append(bound.numbers.rows(span.start, span.start + 1), np.nan)[
            self._positions(bound)
        ]
        if not (given := ~np.isnan(x)).any():
            return [], np.empty((0, len(self.weights)))
        low, high, fill = self.layout.limits
        shares = np.zeros((int(given.sum()), len(self.weights)))
        by_column = self.discriminants.by_column(np.where(given, x.clip(low, high), fill))
        for weight, parts in zip(weights, by_column, strict=False):
            # What the filled columns say is spread over the others.
            parts = parts[given] + parts[~given].sum(axis=0) / len(shares)
            known = self.discriminants.known
            shares += weight * reined_shares(parts, known, _NATS, given.mean() ** 2)
        return [self.layout.columns.names[at] for at in np.flatnonzero(given)], shares

    def refit(self, round_: Round) -> None:
        # It forgets here, and not by inflation, since the classes may share their co-moments.
        width = len(self.layout.columns)
        kept = np.minimum(np.maximum(round_.class_weights, 2 * width) / (self.weights + 1e-300), 1)
        shared = (kept @ self.weights) / (self.weights.sum() + 1e-300)
        self.comoments *= kept[:, None, None] if self.is_apart else shared
        self.weights *= kept
        if round_.leads:
            layout = _layout(round_)
            size = len(layout.columns) ** 2 * round_.classes
            self._lay_out(layout, size <= min(_MOST_OWN, round_.room // 2))
        self.discriminants = Discriminants.of(
            self.weights, self.means, self.comoments, self.is_apart, round_.unit
        )

    def follow(self, other: Self) -> None:
        self._lay_out(other.layout, other.is_apart)

    def absorb(self, other: Self, transfer: Transfer) -> None:
        if other.layout.fitted_at > self.layout.fitted_at:
            self._lay_out(other.layout, other.is_apart)
        if other.layout.columns.names != self.layout.columns.names:
            return
        self._lay_out(self.layout, other.is_apart)
        sign = -1.0 if transfer.removes else 1.0
        theirs = other.comoments if self.is_apart else other.comoments.sum(axis=0, keepdims=True)
        groups = transfer.classes if self.is_apart else [0]
        self.comoments[groups] += sign * theirs
        ours, added = self.weights[transfer.classes], sign * other.weights
        is_left = ours + added > 1e-6 * ours
        share = np.divide(added, ours + added, np.zeros(len(ours)), where=is_left)
        gaps = other.means - self.means[transfer.classes]
        scaled = gaps * (ours * share)[:, None]
        between = scaled[:, :, None] * gaps[:, None] if self.is_apart else (scaled.T @ gaps)[None]
        self.comoments[groups] += np.tril(between)
        self.means[transfer.classes] += gaps * share[:, None]
        self.weights[transfer.classes] = (ours + added) * is_left
        if self.is_apart:
            self.comoments[self.weights == 0] = 0

    def is_worth_sending(self, whole: Self) -> bool:
        is_small = self.comoments.size <= _MOST_OWN
        return is_small or bool(self.weights.sum() >= _WORTH_SENDING * whole.weights.sum())

    def round_off(self) -> None:
        self.comoments = rounded(self.comoments, 23)  # As a float32 has.

    def drop(self, fields: Collection[str]) -> None:
        if any(name in fields for name in self.layout.columns.names):
            self._start(Layout(Columns(), np.zeros((3, 0))), False)

    def rescale(self, factors: Floats) -> None:
        pass  # Its weights are never inflated.

    @property
    def nbytes(self) -> int:
        return sum(own.nbytes for own in (self.means, self.comoments, *self.discriminants))

    def dump(self) -> Saved:
        layout = self.layout
        return {
            "columns": layout.columns.names,
            "limits": pack_each(_LIMITS, layout.limits),
            "stride": layout.stride,
            "fitted_at": layout.fitted_at,
            "skipped": int(self._skipped[0]),
            "is_apart": self.is_apart,
            "weights": pack(self.weights),
            "means": pack(self.means),
            "comoments": pack(self.comoments),
            "discriminants": self.discriminants.dump(),
        }

    def restore(self, saved: Saved, classes: int) -> None:
        columns = Columns(saved["columns"])
        names = ("stride", "fitted_at", "skipped")
        stride, fitted_at, skipped = (msgspec.convert(saved[name], int) for name in names)
        if (
            width := len(columns)
        ) > MAX_CORRELATED_COLUMNS or not 0 <= skipped <= _LONGEST_STRIDE >= stride > 0:
            raise ValueError("the covariance has too many columns, or a wrong stride")
        limits = unpack_each(saved["limits"], _LIMITS, width, least=-np.inf)
        self.layout = Layout(columns, limits.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), stride, fitted_at)
        self._skipped[0], self.is_apart = skipped, msgspec.convert(saved["is_apart"], bool)
        self.weights = unpack(saved["weights"], classes)
        self.means = unpack(saved["means"], classes, width, least=-1e120, most=1e120)
        groups = classes if self.is_apart else 1
        self.comoments = unpack(saved["comoments"], groups, width, width, least=-np.inf)
        self.discriminants = Discriminants.restored(saved["discriminants"], classes, width)


def _layout(round_: Round) -> Layout:
    """The columns that most records have, each clipped to where nearly all its values lie."""
    gaussian, buckets = round_.views[Kind.NUMERIC], round_.views[BUCKETS]
    assert isinstance(gaussian, Gaussian)
    assert isinstance(buckets, Buckets)
    weight, mean, m2 = gaussian.moments[POOLED, [WEIGHT, MEAN, M2]]
    common = np.flatnonzero(weight > _RAREST * weight.max(initial=0)).tolist()
    common.sort(key=gaussian.columns.names.__getitem__)
    if len(common) > min(MAX_CORRELATED_COLUMNS, round_.room**0.5):
        common = []
    columns = Columns([gaussian.columns.names[at] for at in common])
    mean, variance = mean[common], m2[common] / weight[common]
    reach = _DEVIATIONS * np.sqrt(np.maximum(variance, np.median(variance) if common else 0))
    limits = np.array([mean - reach, mean + reach, mean])
    if (has_buckets := (places := buckets.scored.find(columns.names)) >= 0).any():
        tails = buckets.extremes(_TAIL, _LEAST_TAIL * round_.unit, round_.inflation)
        limits[:FILL, has_buckets] = tails[:, places[has_buckets]]
        limits[FILL] = limits[FILL].clip(limits[LOW], limits[HIGH])
    stride = min(1 + round_.records * len(common) ** 2 // _WORK_TO_A_STRIDE, _LONGEST_STRIDE)
    return Layout(columns, limits.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), stride, round_.records)


@kernel
def sweep(
    arguments: tuple[Any, ...], x: Floats, steps: Floats, evidence: Floats, first: int
) -> None:
    positions, limits, stride, skipped, weights, means, comoments, is_apart = arguments[:8]
    known, centre, slopes, constants, centres, whiteners = arguments[8:]
    work = np.empty((2, len(positions)))
    values, gaps = work[0], work[1]
    for i in range(len(x)):
        given = 0
        for j, position in enumerate(positions):
            value = x[i, position] if position >= 0 else np.nan
            given += value == value
            value = value if value == value else limits[FILL, j]
            values[j] = min(max(value, limits[LOW, j]), limits[HIGH, j])
        # The more that is filled in, the less is known.
        trust = (given / max(len(positions), 1)) ** 2
        if steps[i, SCORED] and given:
            _score_shared(values, centre, slopes, constants, evidence, i, first)
            for c in range(len(whiteners)):
                distance = _distance(values, centres, whiteners, c, gaps)
                spread = (FREEDOM + len(values)) / 2 * np.log(1 + distance / FREEDOM)
                evidence[i, first + 2, c] = constants[2, c] - spread
            for k in range(3):
                rein_in(evidence[i, first + k], known, _NATS, trust)
        label = int(steps[i, LABEL])
        if label >= 0 and 2 * given > len(positions):
            skipped[0] += 1
            if skipped[0] >= stride:
                weight, skipped[0] = stride * steps[i, GAIN] / steps[i, INFLATION], 0
                _learn(values, weight, label, weights, means, comoments[label * is_apart], gaps)


@inlined
def _score_shared(
    values: Floats, centre: Floats, slopes: Floats, constants: Floats, evidence: Floats,
    i: int, first: int,
) -> None:  # fmt: skip
    for c in range(0, constants.shape[1], LANES):
        plain, smoothed = load(constants, (0, c)), load(constants, (1, c))
        for j in range(len(values)):
            plain += (values[j] - centre[j]) * load(slopes, (j, 0, c))
            smoothed += (values[j] - centre[j]) * load(slopes, (j, 1, c))
        store(evidence, (i, first, c), plain)
        store(evidence, (i, first + 1, c), smoothed)


@inlined
def _distance(values: Floats, centres: Floats, whiteners: Floats, c: int, gaps: Floats) -> float:
    """Mahalanobis's, squared. A whitener is upper triangular."""
    for j in range(0, len(values), LANES):
        store(gaps, j, load(values, j) - load(centres, (c, j)))
    squares = lanes.repeated(0.0)
    for k in range(0, len(values), LANES):
        white = lanes.repeated(0.0)
        for j in range(min(k + LANES, len(values))):
            white += gaps[j] * load(whiteners, (c, j, k))
        squares += white * white
    return min(float(lanes.total(squares)), 1e100)


@inlined
def _learn(
    values: Floats, weight: float, c: int, weights: Floats, means: Floats, comoments: Floats,
    gaps: Floats,
) -> None:  # fmt: skip
    share = weight / (weights[c] + weight)
    for j in range(len(values)):
        gaps[j] = values[j] - means[c, j]
        means[c, j] += gaps[j] * share
    for j in range(len(values)):
        scaled, row = gaps[j] * weights[c] * share, comoments[j][: j + 1]
        for k in range(0, j + 1, LANES):
            store(row, k, load(row, k) + scaled * load(gaps, k))
    weights[c] += weight
