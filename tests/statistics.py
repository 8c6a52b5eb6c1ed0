"""A model's statistics keyed by name, so that models can be compared whatever their order."""

import numpy as np
import pytest

from stream_nb.labels import label_key
from stream_nb.likelihoods.correlated import Correlated
from stream_nb.likelihoods.counted import Counted
from stream_nb.likelihoods.gaussian import Gaussian


def statistics(model):
    """(kind, class, feature, statistic) to value, without the zeros."""
    memory = model.core.memories[0]
    found = {}
    for label, c in zip(model.core.classes, model.core.order.tolist(), strict=True):
        key, inflation = label_key(label), memory.inflation[c]
        found["class", key, "", "weight"] = memory.weights.state[0, c]
        for kind, likelihood in memory.likelihoods.items():
            for feature, name, value in _of_class(likelihood, c, inflation):
                found[kind, key, feature, name] = value
    return {key: float(value) for key, value in found.items() if value}


def _of_class(likelihood, c, inflation):
    if isinstance(likelihood, Counted):
        words = likelihood.vocabulary.words
        table = likelihood.table[: len(words.keys), :, c]
        for row, layer in zip(*np.nonzero(table), strict=True):
            yield words.name(row), f"layer {layer}", table[row, layer] / inflation
        for field, totals in zip(words.fields, likelihood.totals[:, :, c], strict=True):
            yield field, "total", totals[0] / inflation
        return
    names = likelihood.columns.names
    if isinstance(likelihood, Gaussian):
        features, moments = names, likelihood.moments[c + 1, :3]
    else:
        assert isinstance(likelihood, Correlated)
        features = [(first, second) for first in names for second in names]
        moments = likelihood.moments()[c].reshape(3, -1)
    for feature, weight, mean, m2 in zip(features, *moments, strict=True):
        yield feature, "weight", weight / inflation
        yield feature, "mean", mean
        yield feature, "m2", m2 / inflation


def assert_same_statistics(actual, expected, tolerance=1e-9):
    ours, theirs = statistics(actual), statistics(expected)
    assert actual.records == expected.records
    for key in ours.keys() | theirs.keys():
        wanted = pytest.approx(theirs.get(key, 0), rel=tolerance, abs=tolerance)
        assert ours.get(key, 0) == wanted, key
