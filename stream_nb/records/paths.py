"""The names of fields. A nested one is named by the keys on its way, joined with dots."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_nb.records.values import plain

_TEXT = frozenset({str})


def name_of(key: Any) -> str:
    """The name of a dict's key, which in Python need not be text."""
    return key if type(key) is str else str(plain(key))


def parents(name: str) -> Iterator[str]:
    """The objects that a field may be in. A key can hold dots itself, so any dot may part two.

    >>> list(parents("http.req.code"))
    ['http', 'http.req']
    """
    at = -1
    while (at := name.find(".", at + 1)) >= 0:
        yield name[:at]


def dig(record: Any, name: str) -> Any:
    """The value of a field that may be nested, or None.

    >>> dig({"card": {"country": "NZ"}}, "card.country"), dig({"a.b": {0: 7}}, "a.b.0")
    ('NZ', 7)
    """
    if type(record) is not dict and not isinstance(record, Mapping):
        return None
    if name in record:
        return record[name]
    if "." in name:
        for outer in parents(name):
            if (
                outer in record
                and (found := dig(record[outer], name[len(outer) + 1 :])) is not None
            ):
                return found
    if _TEXT.issuperset(map(type, record)):
        return None
    return dig({name_of(key): value for key, value in record.items()}, name)


def dig_columns(columns: Mapping[str, list[Any]], name: str, size: int) -> list[Any]:
    """A nested field's value in each of `size` rows, from the columns that may hold it."""
    values: list[Any] = [None] * size
    for outer in parents(name):
        if outer in columns:
            inner, pairs = name[len(outer) + 1 :], zip(values, columns[outer], strict=True)
            values = [dig(own, inner) if value is None else value for value, own in pairs]
    return values
