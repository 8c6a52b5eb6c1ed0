"""The kinds of field: the one list of them, and what each takes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from stream_nb.limits import MAX_CORRELATED_COLUMNS, MAX_NUMERIC_COLUMNS


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the code that reads fields needs to know of a kind."""

    #: What its option says in `--help`. A kind without one cannot be declared.
    declares: str = ""
    #: Its values are numbers that stand in columns, of which a model has at most this many.
    most_columns: int | None = None
    #: A list of numbers is one vector, of a fixed length.
    takes_vectors: bool = False
    #: An object is one value, such as a map of counts, and its keys are not fields.
    takes_maps: bool = False
    #: Words such as "NA" and "null" are values like any other.
    takes_gap_words: bool = False
    #: What an error says to do about a value that does not fit.
    advice: str = "it takes a plain value or a list of them"


_REDECLARE = "declare it as a category or ignore it"


class Kind(StrEnum):
    """How a field's values are read. Its text is its name in options, in `kinds` and when stored.

    >>> Kind("counts").traits.takes_maps
    True
    """

    traits: Traits

    def __new__(cls, name: str, traits: Traits = Traits()) -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.traits = name, traits
        return kind

    NUMERIC = "numeric", Traits(
        declares="Fields that are measurements.",
        most_columns=MAX_NUMERIC_COLUMNS,
        takes_vectors=True,
        advice=_REDECLARE,
    )  # fmt: skip
    COUNTS = "counts", Traits(
        declares="Fields that are counts, or maps of counts.",
        takes_vectors=True,
        takes_maps=True,
        advice="a count is a number that is not negative",
    )  # fmt: skip
    BINARY = "binary", Traits(
        declares="Fields that are flags.", takes_vectors=True, advice=_REDECLARE
    )  # fmt: skip
    CATEGORY = "category", Traits(
        declares="Fields that are categories, or lists of tags.", takes_gap_words=True
    )  # fmt: skip
    TEXT = "text", Traits(declares="Fields that are prose.")
    CORRELATED = "correlated", Traits(
        declares="Measurements to model together, with a full covariance.",
        most_columns=MAX_CORRELATED_COLUMNS,
        takes_vectors=True,
        advice=_REDECLARE,
    )  # fmt: skip
    #: A binary field that holds a set of words or tags, and not one flag.
    PRESENCE = "presence", Traits(takes_maps=True)
    #: A timestamp, read as its hour and its weekday.
    TIME = "time"
    #: An array whose columns are fields of their own.
    COLUMNS = "columns"
    IGNORED = "ignored"


DECLARABLE = tuple(kind for kind in Kind if kind.traits.declares)

#: The kind that each textbook model gives to a number.
PRESETS = {
    "gaussian": Kind.NUMERIC,
    "multinomial": Kind.COUNTS,
    "bernoulli": Kind.BINARY,
    "complement": Kind.COUNTS,
    "categorical": Kind.CATEGORY,
}
