"""What each feature of one record says about each class."""

import numpy as np

from stream_nb.engine.calibration import set_probabilities
from stream_nb.engine.submodel import Sweep
from stream_nb.kernels.arrays import Floats


class Evidence:
    """The evidence on a sweep's next record, as it stands before that record is learned.

    Attributes:
        features: The record's features, by name.
        likelihoods: Their log-likelihoods, of shape (features, classes).
        prior, posterior: Each class's log-probability without the features, and with them.
    """

    def __init__(self, sweep: Sweep, row: int) -> None:
        submodel = sweep.submodel
        self.features: list[str] = []
        parts = [np.empty((0, submodel.classes))]
        for kind, bound in sweep.bound.items():
            view = submodel.views[kind]
            names, part = view.shares(bound, row, submodel.inflation, submodel.choice(kind))
            self.features += names
            parts.append(part)
        self.likelihoods = np.concatenate(parts)
        learned, tuner = submodel.class_counts.prior(), submodel.tuner

        def log_probabilities(scores: Floats) -> Floats:
            logs = np.empty_like(learned)
            set_probabilities(
                scores[None], learned, sweep.fixed_prior, np.arange(submodel.classes), logs,
                tuner.strength, tuner.form, True, 0, 1,
            )  # fmt: skip
            return logs[0]  # type: ignore[no-any-return]

        self.prior = log_probabilities(np.zeros(submodel.classes))
        self.posterior = log_probabilities(self.likelihoods.sum(axis=0))
