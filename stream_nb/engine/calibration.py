"""From priors and log-likelihoods to probabilities.

Naive Bayes counts correlated evidence many times over, so it is tempered. With `gap` the log-odds
by which a class trails the best one,

    P(class) ∝ exp(-strength * gap ** power)

A strength and a power of 1 are Bayes' rule. A lower power reins in extreme gaps the most. That
never changes which class is likeliest. But it waters down the prior too, which is wrong when one
class is rare; so a form may instead temper the likelihood alone, and multiply by the prior after.
"""

import numpy as np

from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store, where

# Each is (power, whether the prior is tempered too). The first is in use before any tuning.
FORMS = ((1.0, 0.0), (0.75, 0.0), (0.5, 0.0), (1.0, 1.0), (0.75, 1.0), (0.5, 1.0))

_ROWS_AT_ONCE = 256  # So that each pass finds them in the nearest cache.


@inlined
def set_gaps(gaps: Floats, bases: Floats, scores: Floats, priors: Floats, form: int) -> None:
    """Each row's probabilities are in proportion to bases * exp(-strength * gaps)."""
    power, tempers_prior = FORMS[form]
    for at in range(0, scores.size, LANES):
        score, prior = load(scores, at), load(priors, at)
        if tempers_prior:
            score, prior = score + lanes.log(prior), where(prior > 0, 1.0, 0.0)
        store(gaps, at, where(prior > 0, score, -np.inf))
        store(bases, at, prior)
    for i in range(len(scores)):
        best = -np.inf
        for c in range(gaps.shape[1]):
            best = gaps[i, c] if gaps[i, c] > best else best
        for c in range(gaps.shape[1]):
            gaps[i, c] = best - gaps[i, c] if bases[i, c] > 0 else 0.0
    for at in range(0, scores.size if power != 1 else 0, LANES):
        root = lanes.sqrt(load(gaps, at))
        store(gaps, at, root if power == 0.5 else root * lanes.sqrt(root))


@kernel
def set_probabilities(
    scores: Floats, priors: Floats, wanted_prior: Floats, order: Ints, out: Floats, strength: float,
    form: int, as_logs: bool, start: int, stop: int,
) -> None:  # fmt: skip
    """Column k of `out` is class `order[k]`. With no class learned yet, a row is all zeros."""
    work = np.empty((3, min(stop - start, _ROWS_AT_ONCE), scores.shape[1]))
    for first in range(start, stop, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, stop)
        _set_some(
            work, scores[first:last], priors[first:last], wanted_prior, order, out[first:last],
            strength, form, as_logs,
        )  # fmt: skip


@inlined
def _set_some(
    work: Floats, scores: Floats, priors: Floats, wanted_prior: Floats, order: Ints, out: Floats,
    strength: float, form: int, as_logs: bool,
) -> None:  # fmt: skip
    gaps, bases, weights = work[0], work[1], work[2]
    set_gaps(gaps, bases, scores, priors, form)
    for i in range(len(scores) if len(wanted_prior) else 0):
        _reweigh(bases[i], gaps[i], priors[i], wanted_prior)
    for at in range(0, scores.size, LANES):
        odds = lanes.exp(-strength * load(gaps, at))
        store(weights, at, load(bases, at) * odds)
    for i in range(len(scores)):
        total = 0.0
        for c in range(scores.shape[1]):
            total += weights[i, c]
        total = total or 1.0
        for k in range(len(order)):
            own = np.uint64(order[k])
            if as_logs:
                out[i, k] = np.log(bases[i, own] / total) - strength * gaps[i, own]
            else:
                out[i, k] = weights[i, own] / total


@inlined
def _reweigh(bases: Floats, gaps: Floats, learned: Floats, wanted: Floats) -> None:
    """Swap the learned prior for the wanted one. Classes that want NaN share what is left over."""
    left_over, others = 1.0, 0.0
    for c in range(len(bases)):
        if wanted[c] == wanted[c]:
            left_over -= wanted[c]
        else:
            others += learned[c]
    nearest = np.inf
    for c in range(len(bases)):
        if bases[c] > 0:
            is_named = wanted[c] == wanted[c]
            bases[c] *= wanted[c] / learned[c] if is_named else max(left_over, 1e-100) / others
            nearest = min(nearest, gaps[c]) if bases[c] > 0 else nearest
    for c in range(len(bases)):
        gaps[c] = gaps[c] - nearest if bases[c] > 0 else 0.0
