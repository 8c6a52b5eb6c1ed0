"""Keeps the vocabularies within a model's memory by dropping the words that are met least."""

from typing import Any

import numpy as np

from stream_nb.engine.interrupts import uninterrupted
from stream_nb.engine.submodel import Submodel
from stream_nb.views.counted import Counted

# A model may fill this share of `max_memory`. The rest is for its copies: the one made while a
# table grows or is saved, and a worker's second, which holds what is not yet committed.
MODEL_SHARE = 0.25

# Evicting well below the cap makes each pass over the vocabulary pay for many new words.
_KEPT_SHARE = 0.7


def evict(submodel: Submodel, budget: float, classes: int) -> int:
    """Make a submodel of that many classes fit `budget` bytes. Returns the words dropped."""
    used = 0
    for own in submodel.views.values():
        used += own.evictable_bytes(classes)
    return uninterrupted(lambda: _evict(submodel, budget, classes)) if used > budget else 0


def _evict(submodel: Submodel, budget: float, classes: int) -> int:
    tables: list[Counted[Any]] = [
        own for _, own in sorted(submodel.views.items()) if isinstance(own, Counted)
    ]
    mentions, sizes = zip(*(table.usefulness(classes) for table in tables), strict=True)
    # Among equals the oldest go first: they have had the longest to come up again.
    ages = np.concatenate([np.linspace(0, 0.5, len(own), dtype=np.float32) for own in mentions])
    best_first = np.argsort(np.concatenate(mentions) + ages, kind="stable")[::-1]
    kept = np.zeros(len(ages), np.bool_)
    kept[best_first] = np.concatenate(sizes)[best_first].cumsum() <= budget * _KEPT_SHARE
    bounds = np.cumsum([len(own) for own in mentions])[:-1]
    for table, part in zip(tables, np.split(kept, bounds), strict=True):
        table.keep(part)
    return int(len(kept) - kept.sum())
