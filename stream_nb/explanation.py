"""Why a record got its prediction: each feature's share of the log-odds."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from stream_nb.arrays import Floats
from stream_nb.calibration import set_probabilities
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
        learned, tuner = memory.weights.prior(), memory.tuner

        def log_probabilities(scores: Floats) -> Floats:
            logs = np.empty_like(learned)
            set_probabilities(
                scores[None], learned, passage.fixed_prior, np.arange(memory.classes), logs,
                tuner.strength, tuner.form, True, 0, 1,
            )  # fmt: skip
            return logs[0]  # type: ignore[no-any-return]

        self._before = log_probabilities(np.zeros(memory.classes))
        self._logs = log_probabilities(self._shares.sum(axis=0))

    def explain(
        self, labels: list[Label], order: list[int], winner: int | None = None
    ) -> Explanation:
        """`winner` is the class to account for, if not the likeliest."""
        ranked = sorted((c for c in order if self._logs[c] > -np.inf), key=lambda c: -self._logs[c])
        if not ranked:
            return Explanation(None, None, 0.0, {})
        winner = ranked[0] if winner is None else winner
        rival = next((c for c in ranked if c != winner), None)
        if rival is None:
            return Explanation(labels[winner], None, 0.0, {})
        log_odds = float(self._logs[winner] - self._logs[rival])
        prior = float(self._before[winner] - self._before[rival])
        raw = self._shares[:, winner] - self._shares[:, rival]
        # Calibration tempers the evidence as a whole, so each share shrinks in proportion.
        tempering = (log_odds - prior) / raw.sum() if abs(raw.sum()) > 1e-12 else 1.0
        shares: dict[str, float] = defaultdict(float, {PRIOR: prior})
        for name, share in zip(self._names, (raw * tempering).tolist(), strict=True):
            if share:
                shares[name] += share
        ordered = dict(sorted(shares.items(), key=lambda item: -abs(item[1])))
        return Explanation(labels[winner], labels[rival], log_odds, ordered)
