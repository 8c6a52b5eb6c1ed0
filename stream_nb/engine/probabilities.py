"""From priors and scores to probabilities, by Bayes' rule."""

import numpy as np

from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store

_ROWS_AT_ONCE = 256  # So that each pass finds them in the nearest cache.


@kernel
def set_probabilities(
    scores: Floats, priors: Floats, wanted_prior: Floats, order: Ints, out: Floats, as_logs: bool
) -> None:
    """Column k of `out` is class `order[k]`. With no class learned yet, a row is all zeros."""
    work = np.empty((3, min(len(scores), _ROWS_AT_ONCE), scores.shape[1]))
    for first in range(0, len(scores), _ROWS_AT_ONCE):
        last = first + _ROWS_AT_ONCE
        _set_some(
            work,
            scores[first:last],
            priors[first:last],
            wanted_prior,
            order,
            out[first:last],
            as_logs,
        )


@inlined
def _set_some(
    work: Floats, scores: Floats, priors: Floats, wanted_prior: Floats, order: Ints, out: Floats,
    as_logs: bool,
) -> None:  # fmt: skip
    gaps, bases, odds = work[0], work[1], work[2]
    for at in range(0, scores.size, LANES):
        store(bases, at, load(priors, at))
    for i in range(len(scores)):
        if len(wanted_prior):
            _reweigh(bases[i], wanted_prior)
        best = -np.inf
        for c in range(scores.shape[1]):
            best = scores[i, c] if scores[i, c] > best and bases[i, c] > 0 else best
        for c in range(scores.shape[1]):
            gaps[i, c] = scores[i, c] - best if bases[i, c] > 0 else 0.0
    for at in range(0, scores.size, LANES):
        store(odds, at, load(bases, at) * lanes.exp(load(gaps, at)))
    for i in range(len(scores)):
        total = 0.0
        for c in range(scores.shape[1]):
            total += odds[i, c]
        total = total or 1.0
        for k in range(len(order)):
            own = np.uint64(order[k])
            if as_logs:
                out[i, k] = np.log(bases[i, own] / total) + gaps[i, own]
            else:
                out[i, k] = odds[i, own] / total


@inlined
def _reweigh(prior: Floats, wanted: Floats) -> None:
    """Swap the learned prior for the wanted one. Classes that want NaN share what is left over."""
    left_over, others = 1.0, 0.0
    for c in range(len(prior)):
        if wanted[c] == wanted[c]:
            left_over -= wanted[c]
        else:
            others += prior[c]
    for c in range(len(prior)):
        if prior[c] > 0:
            is_named = wanted[c] == wanted[c]
            prior[c] = wanted[c] if is_named else prior[c] * max(left_over, 1e-100) / others
