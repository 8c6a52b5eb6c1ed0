"""From priors and log-likelihoods to probabilities.

Naive Bayes counts correlated evidence many times over, so it is tempered. With `gap` the log-odds
by which a class trails the best one,

    P(class) ∝ exp(-strength * gap ** power)

A strength and a power of 1 are Bayes' rule. A lower power reins in extreme gaps the most. That
never changes which class is likeliest. But it waters down the prior too, which is wrong when one
class is rare; so a form may instead temper the likelihood alone, and multiply by the prior after.
"""

import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.compiled import fast_log, kernel

# Each is (power, whether the prior is tempered too). The first is in use before any tuning.
FORMS = ((1.0, 0.0), (0.75, 0.0), (0.5, 0.0), (1.0, 1.0), (0.75, 1.0), (0.5, 1.0))


@kernel
def set_gaps(
    gaps: Floats, bases: Floats, scores: Floats, priors: Floats, i: int, form: int
) -> None:
    """Row i's probabilities are in proportion to bases * exp(-strength * gaps)."""
    power, tempers_prior = FORMS[form]
    best = -np.inf
    for c in range(len(gaps)):
        gaps[c], bases[c] = scores[i, c], priors[i, c]
        if bases[c] > 0:
            if tempers_prior:
                gaps[c], bases[c] = gaps[c] + fast_log(bases[c]), 1.0
            best = max(best, gaps[c])
    for c in range(len(gaps)):
        gaps[c] = best - gaps[c] if bases[c] > 0 else 0.0
        if power != 1:
            root = np.sqrt(gaps[c])
            gaps[c] = root if power == 0.5 else root * np.sqrt(root)


@kernel
def set_probabilities(
    scores: Floats, priors: Floats, wanted_prior: Floats, order: Ints, out: Floats, strength: float,
    form: int, as_logs: bool, start: int, stop: int,
) -> None:  # fmt: skip
    """Column k of `out` is class `order[k]`. With no class learned yet, a row is all zeros."""
    work = np.empty((2, scores.shape[1]))
    gaps, bases = work[0], work[1]
    for i in range(start, stop):
        set_gaps(gaps, bases, scores, priors, i, form)
        if len(wanted_prior):
            reweigh(bases, gaps, priors[i], wanted_prior)
        total = 0.0
        for k in range(len(order)):
            base, penalty = bases[order[k]], strength * gaps[order[k]]
            weight = base * np.exp(-penalty) if penalty else base
            out[i, k] = np.log(base) - penalty if as_logs else weight
            total += weight
        for k in range(len(order) if total > 0 else 0):
            out[i, k] = out[i, k] - np.log(total) if as_logs else out[i, k] / total


@kernel
def reweigh(bases: Floats, gaps: Floats, learned: Floats, wanted: Floats) -> None:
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
