"""Evidence that can run to thousands of nats, brought to a size that a weight can be learned for.

A class that trails the best by a gap is put nats × log(1 + gap / nats) behind. That keeps the
classes' order, and leaves small gaps as they are.
"""

import numpy as np

from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Floats
from stream_nb.kernels.compiled import borrowing_kernel, inlined
from stream_nb.kernels.lanes import LANES, load, store, where


@inlined
def rein_in(evidence: Floats, known: Floats, nats: float, trust: float) -> None:
    """One term's, in place. A class whose `known` is 0 has no say, and gets the others' mean."""
    best, added, count = lanes.repeated(-1e300), lanes.repeated(0.0), lanes.repeated(0.0)
    for c in range(0, len(evidence), LANES):
        best = lanes.at_least(where(load(known, c) > 0, load(evidence, c), -1e300), best)
    top = lanes.largest(best)
    for c in range(0, len(evidence), LANES):
        gap = where(load(known, c) > 0, lanes.at_least(top - load(evidence, c), 0.0), 0.0)
        reined = -trust * nats * lanes.log(1 + gap * (1 / nats))
        store(evidence, c, reined)
        added += where(load(known, c) > 0, reined, 0.0)
        count += where(load(known, c) > 0, 1.0, 0.0)
    mean = lanes.total(added) / max(lanes.total(count), 1.0)
    for c in range(0, len(evidence), LANES):
        store(evidence, c, where(load(known, c) > 0, load(evidence, c), mean))


@borrowing_kernel
def rein_in_terms(evidence: Floats, known: Floats, first: int, last: int, nats: float) -> None:
    """Some terms of (rows, terms, classes), for as many rows as `known` has."""
    for i in range(len(known)):
        for term in range(first, last):
            rein_in(evidence[i, term], known[i], nats, 1.0)


def reined_shares(shares: Floats, known: Floats, nats: float, trust: float = 1.0) -> Floats:
    """(features, classes) parts of one term's evidence, shrunk so that they add up to it reined."""
    if not (len(shares) and known.any()):
        return shares * 0
    shares = shares - shares[:, [np.where(known > 0, shares.sum(axis=0), -np.inf).argmax()]]
    gaps = np.maximum(-shares.sum(axis=0), 1e-12)
    shares *= trust * nats * np.log1p(gaps / nats) / gaps
    shares[:, known == 0] = shares[:, known > 0].mean(axis=1, keepdims=True)
    return shares
