"""Which view learns each kind of field."""

from collections.abc import Callable
from typing import Any

from stream_nb.kinds import Kind
from stream_nb.options import Options
from stream_nb.views.base import View
from stream_nb.views.bernoulli import Bernoulli
from stream_nb.views.correlated import Correlated
from stream_nb.views.gaussian import Gaussian
from stream_nb.views.multinomial import Multinomial, NormalisedComplement


def _multinomial(kind: Kind) -> Callable[[Options], View[Any]]:
    return lambda options: (NormalisedComplement if options.norm else Multinomial)(options, kind)


_VIEWS: dict[Kind, Callable[[Options], View[Any]]] = {
    Kind.NUMERIC: Gaussian,
    Kind.CORRELATED: Correlated,
    Kind.BINARY: Bernoulli,
    Kind.COUNTS: _multinomial(Kind.COUNTS),
    Kind.CATEGORY: _multinomial(Kind.CATEGORY),
    Kind.TEXT: _multinomial(Kind.TEXT),
}


def view_for(kind: Kind, options: Options) -> View[Any]:
    """A view of all the fields of one kind, which has learned nothing."""
    return _VIEWS[kind](options)
