"""Why a record got its prediction: each feature's share of the log-odds."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from stream_nb.engine.evidence import Evidence
from stream_nb.records.labels import Label
from stream_nb.wording import shortened

PRIOR = "(prior)"


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a record got its prediction and not the runner-up.

    `shares` add up to `log_odds`, largest first. A negative one speaks for the runner-up.
    A very long name is shortened, and features that then read alike have one share between them.
    """

    prediction: Label | None
    runner_up: Label | None
    log_odds: float
    shares: dict[str, float]


def explain(
    evidence: Evidence, labels: list[Label], order: list[int], winner: int | None = None
) -> Explanation:
    """Account for the likeliest of the classes in `order`, or for class number `winner`."""
    logs = evidence.posterior
    ranked = sorted((c for c in order if logs[c] > -np.inf), key=lambda c: -logs[c])
    if not ranked:
        return Explanation(None, None, 0.0, {})
    winner = ranked[0] if winner is None else winner
    rival = next((c for c in ranked if c != winner), None)
    if rival is None:
        return Explanation(labels[winner], None, 0.0, {})
    log_odds = float(logs[winner] - logs[rival])
    prior = float(evidence.prior[winner] - evidence.prior[rival])
    raw = evidence.scores[:, winner] - evidence.scores[:, rival]
    shares: dict[str, float] = defaultdict(float, {PRIOR: prior})
    for name, share in zip(evidence.features, raw.tolist(), strict=True):
        if share:
            shares[shortened(name)] += share
    ordered = dict(sorted(shares.items(), key=lambda item: -abs(item[1])))
    return Explanation(labels[winner], labels[rival], log_odds, ordered)
