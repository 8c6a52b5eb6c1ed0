"""What each feature of one record says about each class."""

import numpy as np

from stream_nb.engine.probabilities import set_probabilities
from stream_nb.engine.sweep import Sweep
from stream_nb.kernels.arrays import Floats


class Evidence:
    """The evidence on a sweep's next record, as it stands before that record is learned.

    Attributes:
        features: The record's features, by name. A name may come more than once.
        scores: What each adds to each class's score, of shape (features, classes).
        prior, posterior: Each class's log-probability without the features, and with them.
    """

    def __init__(self, sweep: Sweep, row: int) -> None:
        learned, leaning = sweep.next_prior()
        shares = list(sweep.shares(row))
        self.features = [name for names, _ in shares for name in names]
        self.scores = np.concatenate([leaning[:0], *(scores for _, scores in shares)])

        def log_probabilities(scores: Floats) -> Floats:
            logs, order = np.empty_like(learned), np.arange(learned.size)
            set_probabilities(scores, learned, sweep.fixed_prior, order, logs, True)
            return logs[0]  # type: ignore[no-any-return]

        self.prior = log_probabilities(leaning)
        self.posterior = log_probabilities(leaning + self.scores.sum(axis=0))
