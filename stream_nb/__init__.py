"""Naive Bayes for streams: exact at any batch size, mergeable, and compiled."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_nb.models import (
        BernoulliNB,
        CategoricalNB,
        ComplementNB,
        GaussianNB,
        MultinomialNB,
        NaiveBayes,
        load,
    )

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
    "load",
]


def __getattr__(name: str) -> object:
    # Importing numba takes longer than `stream-nb --help` may, so it waits for the first use.
    if name not in __all__:
        raise AttributeError(f"module 'stream_nb' has no attribute {name!r}")
    return getattr(import_module("stream_nb.models"), name)
