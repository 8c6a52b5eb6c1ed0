"""From priors and log-likelihoods to probabilities.

Naive Bayes counts correlated evidence many times over, so its likelihoods are tempered; its prior
is sound, and is left alone. With `gap` the log-likelihood by which a class trails the best one,

    P(class) ∝ prior × exp(-strength × gap ** power)

A strength and a power of 1 are Bayes' rule. A lower power reins in extreme gaps the most.
"""

import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.compiled import kernel

POWERS = (1.0, 0.75, 0.5)


@kernel
def shaped(gap: float, power: float) -> float:
    if power == 1.0:
        return gap
    root = float(np.sqrt(gap))
    return root if power == 0.5 else root * float(np.sqrt(root))


@kernel
def best_score(scores: Floats, priors: Floats) -> float:
    best = -np.inf
    for c in range(len(priors)):
        if priors[c] > 0:
            best = max(best, scores[c])
    return best


@kernel
def set_probabilities(
    scores: Floats, priors: Floats, order: Ints, out: Floats, strength: float, power: float,
    as_logs: bool, start: int, stop: int,
) -> None:  # fmt: skip
    """Column k of `out` is class `order[k]`. With no class learned yet, a row is all zeros."""
    for i in range(start, stop):
        best, total = best_score(scores[i], priors[i]), 0.0
        for k, c in enumerate(order):
            penalty = strength * shaped(best - scores[i, c], power) if priors[i, c] > 0 else np.inf
            weight = priors[i, c] * np.exp(-penalty) if penalty else priors[i, c]
            out[i, k] = np.log(priors[i, c]) - penalty if as_logs else weight
            total += weight
        for k in range(len(order) if total > 0 else 0):
            out[i, k] = out[i, k] - np.log(total) if as_logs else out[i, k] / total
