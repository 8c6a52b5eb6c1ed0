"""A model's statistics keyed by name, so that models can be compared whatever their order."""

import numpy as np
import pytest

from stream_nb.records.labels import label_key
from stream_nb.views.correlated import Correlated
from stream_nb.views.counted import Counted
from stream_nb.views.gaussian import Gaussian
from stream_nb.views.registry import VIEWS


def statistics(model):
    """(kind, class, feature, statistic) to value in the plain views, without the zeros."""
    submodel = model._core.submodels[0]
    found = {}
    for label, c in zip(model._core.classes, model._core.order.tolist(), strict=True):
        key, inflation = label_key(label), submodel.inflation[c]
        found["class", key, "", "weight"] = submodel.class_counts.state[0, c]
        for kind, view in submodel.views.items():
            if not VIEWS[kind].is_plain:
                continue
            for feature, name, value in _of_class(view, c, inflation):
                found[kind, key, feature, name] = value
    return {key: float(value) for key, value in found.items() if value}


def _of_class(view, c, inflation):
    if isinstance(view, Counted):
        words = view.vocabulary.words
        table = view.table[: len(words.keys), :, c]
        for row, layer in zip(*np.nonzero(table), strict=True):
            yield words.name(row), f"layer {layer}", table[row, layer] / inflation
        for field, totals in zip(words.fields, view.totals[:, :, c], strict=True):
            yield field, "total", totals[0] / inflation
        return
    names = view.columns.names
    if isinstance(view, Gaussian):
        features, moments = names, view.moments[c + 1, :3]
    else:
        assert isinstance(view, Correlated)
        features = [(first, second) for first in names for second in names]
        moments = view.moments()[c].reshape(3, -1)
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
