"""Every view, by the name under which it is stored. They sweep and refit in this order."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from stream_nb.encoding.encoder import PIECES, VALUES, WORD_PAIRS
from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.views.base import View
from stream_nb.views.bernoulli import Bernoulli
from stream_nb.views.buckets import BUCKETS, Buckets
from stream_nb.views.correlated import Correlated
from stream_nb.views.covariance import Covariance
from stream_nb.views.gaussian import Gaussian
from stream_nb.views.multinomial import multinomial
from stream_nb.views.pairs import Pairs


class Entry(NamedTuple):
    """How to make a view, and what it is given."""

    make: Callable[[Options], View[Any]]
    #: The parts of a batch that it reads. With more than one, it gets them as a dict.
    reads: tuple[str, ...]
    #: Whether plain Naive Bayes has it too. Only those views can refuse to unlearn.
    is_plain: bool = True


VIEWS: dict[str, Entry] = {
    Kind.NUMERIC.value: Entry(Gaussian, (Kind.NUMERIC,)),
    Kind.CORRELATED.value: Entry(Correlated, (Kind.CORRELATED,)),
    Kind.BINARY.value: Entry(Bernoulli, (Kind.BINARY,)),
    Kind.COUNTS.value: Entry(partial(multinomial, Kind.COUNTS), (Kind.COUNTS,)),
    Kind.CATEGORY.value: Entry(partial(multinomial, Kind.CATEGORY), (Kind.CATEGORY,)),
    Kind.TEXT.value: Entry(partial(multinomial, Kind.TEXT), (Kind.TEXT,)),
    VALUES: Entry(partial(multinomial, VALUES), (VALUES,), False),
    WORD_PAIRS: Entry(partial(multinomial, WORD_PAIRS), (WORD_PAIRS,), False),
    PIECES: Entry(partial(multinomial, PIECES), (PIECES,), False),
    BUCKETS: Entry(Buckets, (Kind.NUMERIC,), False),
    "covariance": Entry(Covariance, (Kind.NUMERIC,), False),
    "pairs": Entry(Pairs, (Kind.NUMERIC, Kind.CATEGORY, VALUES), False),
}
