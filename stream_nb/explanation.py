"""Why a record got its prediction: each feature's share of the log-odds."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from stream_nb import priors
from stream_nb.calibration import best_score, set_probabilities
from stream_nb.labels import Label
from stream_nb.memory import Passage

PRIOR = "(prior)"


@dataclass(frozen=True, slots=True)
class Explanation:
    """`shares` add up to `log_odds`, largest first. A negative one speaks for the runner-up."""

    prediction: Label | None
    runner_up: Label | None
    log_odds: float
    shares: dict[str, float]


class Evidence:
    """What each feature of a passage's next record says about each class."""

    def __init__(self, passage: Passage, row: int) -> None:
        memory = passage.memory
        self._names: list[str] = []
        parts = [np.empty((0, memory.classes))]
        for kind, bound in passage.bound.items():
            likelihood = memory.likelihoods[kind]
            names, part = likelihood.shares(bound, row, memory.inflation, memory.choice(kind))
            self._names += names
            parts.append(part)
        self._shares = np.concatenate(parts)
        self._prior = np.empty(memory.classes)
        priors.set_prior(
            self._prior, memory.weights.state, passage.fixed_prior, memory.weights.half_life
        )
        self._scores = self._shares.sum(axis=0)
        self._logs = np.empty(memory.classes)
        set_probabilities(
            self._scores[None], self._prior[None], np.arange(memory.classes), self._logs[None],
            memory.tuner.strength, memory.tuner.power, True, 0, 1,
        )  # fmt: skip

    def explain(
        self, labels: list[Label], order: list[int], winner: int | None = None
    ) -> Explanation:
        """`winner` is the class to account for, if not the likeliest."""
        if best_score(self._scores, self._prior) == -np.inf:
            return Explanation(None, None, 0.0, {})
        ranked = sorted((c for c in order if self._prior[c] > 0), key=lambda c: -self._logs[c])
        winner = ranked[0] if winner is None else winner
        rival = next((c for c in ranked if c != winner), None)
        if rival is None:
            return Explanation(labels[winner], None, 0.0, {})
        log_odds = float(self._logs[winner] - self._logs[rival])
        prior = float(np.log(self._prior[winner] / self._prior[rival]))
        raw = self._shares[:, winner] - self._shares[:, rival]
        # Calibration tempers the evidence as a whole, so each share shrinks in proportion.
        tempering = (log_odds - prior) / raw.sum() if abs(raw.sum()) > 1e-12 else 1.0
        shares: dict[str, float] = defaultdict(float, {PRIOR: prior})
        for name, share in zip(self._names, (raw * tempering).tolist(), strict=True):
            if share:
                shares[name] += share
        ordered = dict(sorted(shares.items(), key=lambda item: -abs(item[1])))
        return Explanation(labels[winner], labels[rival], log_odds, ordered)
