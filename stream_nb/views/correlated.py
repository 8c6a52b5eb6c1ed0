"""One Gaussian with a full covariance matrix for each class, for columns that move together.

Moments are kept for each pair of columns over the records that had both, so gaps and new columns
merge as exactly as anything else. Factorising is too dear to do for each record: learning gathers
in `recent`, and joins the `settled` moments, which do the scoring, at fixed record counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Self

import msgspec
import numpy as np

from stream_nb.encoding.numbers import Numbers
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Flags, Floats, enlarged
from stream_nb.limits import MAX_CORRELATED_COLUMNS, MAX_MAGNITUDE
from stream_nb.options import Options
from stream_nb.packing import Saved, pack_each, unpack_each
from stream_nb.views.base import GAIN, LABEL, ROUNDING, SCORED, Setting, Sort, Span, Transfer, View
from stream_nb.views.columns import Columns
from stream_nb.views.moments import M2, MEAN, WEIGHT, combined, telling_means
from stream_nb.views.reining import rein_in_terms, reined_shares

# For columns i and j: the WEIGHT of the records with both, the MEAN of i in them, their co-moment.
COMOMENT = M2
_MOMENTS = ("weight", "mean", "comoment")
_combined = partial(combined, are_pairs=True)

# Shrinkage adds to the diagonal a share of each column's own variance, or of the columns' mean one.
# A setting's third number, unless it is 0, is the nats past which evidence is reined in.
_WEIGHTED: dict[Sort, Setting] = {
    Sort("correlated", 0.3): (0.01, 0, 4),
    Sort("correlated, evenly smoothed", 0.3): (0, 0.5, 4),
}
_DEAR = 64  # Columns, from which scoring costs far more than learning.


@dataclass(slots=True)
class _Factors:
    """Each class's covariance as eigenvalues and vectors, after dividing columns by `scale`."""

    columns: Flags
    scale: Floats
    means: Floats
    values: Floats
    vectors: Floats


class Correlated(View[Floats]):
    """The means and co-moments of the correlated columns, for each class."""

    def __init__(self, options: Options) -> None:
        self.plain, self.weighted = (1e-3, 0, 0), _WEIGHTED
        self._longest_wait = 16_384 if options.half_life is None else 128
        self.columns = Columns()
        self.settled = np.zeros((0, 3, 0, 0))
        self.recent = np.zeros((0, 3, 0, 0))
        self._settled_records = self._recent_records = 0
        self._factors: dict[bool, _Factors] = {}

    def grow(self, classes: int) -> None:
        shape = max(classes, len(self.settled)), 3, len(self.columns), len(self.columns)
        if shape != self.settled.shape:
            self.settled, self.recent = (
                enlarged(self.settled, *shape),
                enlarged(self.recent, *shape),
            )
            self._factors = {}

    def bind(self, data: Numbers, learned: Flags | None) -> Floats:
        if learned is not None:
            self.columns.add(data.names)
            self.grow(0)
        return self.columns.aligned(data)

    def sweep(self, bound: Floats, span: Span, first: int) -> None:
        start = span.start
        while start < span.stop:
            rest = slice(start, span.stop)
            is_learned = (span.steps[rest, LABEL] >= 0) & ~np.isnan(bound[rest]).all(axis=1)
            learned = start + np.flatnonzero(is_learned)[: self._records_to_wait()]
            stop = learned[-1] + 1 if len(learned) == self._records_to_wait() else span.stop
            scored = start + np.flatnonzero(span.steps[start:stop, SCORED])
            for k in range(len(self.settings) if len(scored) else 0):
                span.evidence[scored - span.start, first + k] += self._scores(bound[scored], k)
            labels = span.steps[learned, LABEL].astype(np.int64)
            for label in np.unique(labels):
                own = learned[labels == label]
                moments = _moments(bound[own], span.steps[own, GAIN])
                self.recent[label] = _combined(self.recent[label], moments)
            self._count(len(learned))
            start = stop

    def _records_to_wait(self) -> int:
        """At first each record counts at once. The wait grows with what a factorisation costs."""
        width = np.count_nonzero(self.settled[:, WEIGHT].diagonal(axis1=1, axis2=2).any(axis=0))
        wait = max(min(self._settled_records // 64, self._longest_wait), int(width) ** 2 // 128)
        return max(1, min(wait, self._settled_records) - self._recent_records)

    def _count(self, records: int) -> None:
        is_due = records >= self._records_to_wait()
        self._recent_records += records
        if is_due:
            self.settle()

    def settle(self) -> None:
        self.settled, self.recent = self.moments(), np.zeros_like(self.recent)
        self._settled_records += self._recent_records
        self._recent_records, self._factors = 0, {}

    def moments(self) -> Floats:
        """All that has been learned, as (classes, 3, columns, columns)."""
        moments = self.settled.copy()
        for label in np.flatnonzero(self.recent[:, WEIGHT].any(axis=(1, 2))):
            moments[label] = _combined(moments[label], self.recent[label])
        return moments

    def _scores(self, x: Floats, k: int) -> Floats:
        scores = np.stack([np.sum(part, axis=1) for part in self._parts(x, k, False)], axis=1)
        if not (nats := self.settings[k, 2]):
            return scores
        known = np.tile(self._known(), (len(x), 1))
        rein_in_terms(scores.reshape(len(x), 1, -1), known, 0, 1, nats)
        return scores

    def _known(self) -> Floats:
        return np.asarray(_diagonals(self.settled)[WEIGHT].any(axis=1), np.float64)

    @property
    def is_dear(self) -> bool:
        return bool(self._columns_in_use().sum() >= _DEAR)

    def _parts(self, x: Floats, k: int, by_column: bool) -> Iterator[Floats]:
        """For each class, (rows, columns) terms that add up to the log-density of what is given."""
        own, shared, _ = self.settings[k]
        if bool(own) not in self._factors:
            self._factors[bool(own)] = _factorised(self.settled, each_to_its_scale=bool(own))
        factors = self._factors[bool(own)]
        scaled = x[:, factors.columns] / factors.scale
        gaps = np.isnan(scaled)
        for mean, values, vectors in zip(
            factors.means, factors.values, factors.vectors, strict=True
        ):
            variances = values + own + shared
            deviations = np.where(gaps, 0.0, np.clip(scaled - mean, -1e100, 1e100))
            log_determinants = np.full(len(x), np.log(variances).sum())
            if gaps.any():
                _marginalise(deviations, log_determinants, gaps, (vectors / variances) @ vectors.T)
            rotated = deviations @ vectors
            weighted = rotated / variances
            squares = deviations * (weighted @ vectors.T) if by_column else rotated * weighted
            spread = ~gaps / np.maximum((~gaps).sum(axis=1, keepdims=True), 1)
            yield -0.5 * (squares + log_determinants[:, None] * spread)

    def shares(self, bound: Floats, span: Span, weights: Floats) -> tuple[list[str], Floats]:
        x, shares = (
            bound[span.start : span.start + 1],
            np.zeros((len(self.columns), len(self.settled))),
        )
        for k, weight in enumerate(weights):
            parts = np.vstack(list(self._parts(x, k, True))).T
            if nats := self.settings[k, 2]:
                parts = reined_shares(parts, self._known(), nats)
            shares[self._factors[bool(self.settings[k, 0])].columns] += weight * parts
        given = np.flatnonzero(~np.isnan(x))
        return [self.columns.names[column] for column in given], shares[given]

    def telling(self, inflation: Floats, top: int) -> Iterator[tuple[int, str, float]]:
        weight, mean, m2 = _diagonals(self.moments())
        pooled_mean, pooled_variance = _pooled(weight, mean, m2)
        pool = (np.ones_like(pooled_mean), pooled_mean, pooled_variance)
        weight, mean, m2 = map(np.vstack, zip(pool, (weight, mean, m2), strict=True))
        return telling_means(self.columns.names, weight, mean, m2, top)

    def absorb(self, other: Self, transfer: Transfer) -> None:
        self.columns.add(other.columns.names)
        self.grow(0)
        records = other._settled_records + other._recent_records
        if transfer.removes:
            self.settle()
            self._settled_records = max(self._settled_records - records, 0)
        into = self.settled if transfer.removes else self.recent
        for cells, theirs in self._paired(other, transfer):
            into[cells] = _combined(into[cells][0], theirs)
        if not transfer.removes:
            self._count(records)

    def check_removal(self, other: Self, transfer: Transfer) -> None:
        if (self.columns.find(other.columns.names) < 0).any():
            raise InputError("cannot unlearn correlated fields that were never learned")
        moments = self.moments()
        for cells, theirs in self._paired(other, transfer):
            ours = moments[cells][0]
            weight, mean, m2 = _diagonals(_combined(ours, theirs)[None])
            before = ours[COMOMENT].diagonal()
            overdrawn = ours[WEIGHT] + theirs[WEIGHT] < -ROUNDING * ours[WEIGHT]
            if overdrawn.any() or (m2 < -1e-6 * before).any():
                raise InputError("cannot unlearn correlated values that were never learned")
            if ((weight > 1.5) & (mean != 0) & (np.abs(m2) + weight * mean**2 < 1e-12 * before)
                    & (np.abs(mean) ** 2 > 1e-26 * before)).any():  # fmt: skip
                raise InputError("cannot unlearn so extreme a value: the others' precision is gone")

    def _paired(
        self, other: Self, transfer: Transfer
    ) -> Iterator[tuple[tuple[np.ndarray, ...], Floats]]:
        columns = self.columns.find(other.columns.names)
        for label, factor, theirs in zip(
            transfer.classes, transfer.factors, other.moments(), strict=True
        ):
            theirs[[WEIGHT, COMOMENT]] *= factor
            yield np.ix_([label], np.arange(3), columns, columns), theirs

    def vacated(self, taken: Self) -> set[str]:
        return {*compress(self.columns.names, ~self._columns_in_use())} & {*taken.columns.names}

    def _columns_in_use(self) -> Flags:
        weights = _diagonals(self.settled)[WEIGHT] + _diagonals(self.recent)[WEIGHT]
        return weights.any(axis=0)  # type: ignore[no-any-return]

    def rescale(self, factors: Floats) -> None:
        for moments in (self.settled, self.recent):
            moments[:, [WEIGHT, COMOMENT]] *= factors[:, None, None, None]

    @property
    def nbytes(self) -> int:
        return self.settled.nbytes + self.recent.nbytes

    def dump(self) -> Saved:
        used = self._columns_in_use()
        saved: Saved = {"columns": list(compress(self.columns.names, used))}
        for name, records, moments in (
            ("settled", self._settled_records, self.settled),
            ("recent", self._recent_records, self.recent),
        ):
            moments = moments if used.all() else moments[:, :, used][:, :, :, used]
            saved[name] = {"records": records} | pack_each(_MOMENTS, moments.swapaxes(0, 1))
        return saved

    def restore(self, saved: Saved, classes: int) -> None:
        self.columns = Columns(saved["columns"])
        parts = saved["settled"], saved["recent"]
        records = msgspec.convert([part["records"] for part in parts], tuple[int, int])
        shape = classes, len(self.columns), len(self.columns)
        self.settled, self.recent = (
            unpack_each(part, _MOMENTS, *shape, axis=1, least=-np.inf) for part in parts
        )
        lightest = min(moments[:, WEIGHT].min(initial=0) for moments in (self.settled, self.recent))
        if len(self.columns) > MAX_CORRELATED_COLUMNS or min(lightest, *records) < 0:
            raise ValueError("the correlated columns are too many, or a weight is negative")
        if (
            max(np.abs(own[:, MEAN]).max(initial=0) for own in (self.settled, self.recent))
            > 2 * MAX_MAGNITUDE
        ):
            raise ValueError("a mean is out of range")
        self._settled_records, self._recent_records = records


def _moments(x: Floats, weights: Floats) -> Floats:
    given = ~np.isnan(x)
    # Sums are taken about a value of each column, so that a large mean costs no precision.
    origin = np.nan_to_num(x[given.argmax(axis=0), np.arange(x.shape[1])])
    shifted = np.where(given, x - origin, 0.0)
    weighted = shifted.T * weights
    if given.all():
        weight, sums = np.array(weights.sum()), weighted.sum(axis=1, keepdims=True)
    else:
        weight, sums = (given.T * weights) @ given, weighted @ given
    means = sums / np.where(weight > 0, weight, 1.0)
    comoment = weighted @ shifted - sums * means.T
    return np.stack(np.broadcast_arrays(weight, (means + origin[:, None]) * (weight > 0), comoment))


def _diagonals(moments: Floats) -> Floats:
    return moments.diagonal(axis1=2, axis2=3).transpose(1, 0, 2)


def _pooled(weight: Floats, mean: Floats, m2: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and variance with every class that has seen it counted alike.

    Their weights cannot be compared, since each class inflates its own in order to forget.
    """
    seen = weight > 0
    classes = np.maximum(seen.sum(axis=0), 1)
    origin = mean[seen.argmax(axis=0), np.arange(mean.shape[1])]
    centre = origin + ((mean - origin) * seen).sum(axis=0) / classes
    spreads = m2 / np.where(seen, weight, 1.0) + (mean - centre) ** 2
    return centre, (spreads * seen).sum(axis=0) / classes


def _factorised(moments: Floats, each_to_its_scale: bool) -> _Factors:
    weight, mean, m2 = _diagonals(moments)
    pooled_mean, variance = _pooled(weight, mean, m2)
    used = variance > 1e-200
    variance, seen = variance[used], weight[:, used] > 0
    scale = np.sqrt(
        variance
        if each_to_its_scale
        else np.full_like(variance, variance.sum() / max(len(variance), 1))
    )
    pairs = moments[:, :, used][:, :, :, used]
    covariances = pairs[:, COMOMENT] / np.where(pairs[:, WEIGHT] > 0, pairs[:, WEIGHT], 1.0)
    diagonal = np.arange(len(variance))
    covariances[:, diagonal, diagonal] += ~seen * variance
    values, vectors = np.linalg.eigh(covariances / np.outer(scale, scale))
    means = np.where(seen, mean[:, used], pooled_mean[used]) / scale
    # Pairs that were measured on different records need not make a valid covariance.
    return _Factors(used, scale, means, np.maximum(values, 0.0), vectors)


def _marginalise(
    deviations: Floats, log_determinants: Floats, gaps: Flags, precision: Floats
) -> None:
    """Fill each gap with its likeliest value, which gives the density of the other columns."""
    patterns, owners = np.unique(gaps, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        rows, block = np.flatnonzero(owners == number), precision[np.ix_(pattern, pattern)]
        pulls = precision[pattern] @ deviations[rows].T
        deviations[np.ix_(rows, pattern)] = -np.linalg.solve(block, pulls).T
        log_determinants[rows] += np.linalg.slogdet(block).logabsdet
