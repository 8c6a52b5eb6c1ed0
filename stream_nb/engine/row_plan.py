"""How to encode single records that have one set of keys, worked out once for them all."""

import math
import struct
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, Self

import numpy as np

from stream_nb.encoding import terms
from stream_nb.encoding.collecting import TOKENS, TOKENS_AND_PAIRS
from stream_nb.encoding.schema import Field
from stream_nb.encoding.terms import Presences, Terms
from stream_nb.engine.core import Core
from stream_nb.kinds import Kind
from stream_nb.limits import MAX_RECORD_BYTES
from stream_nb.records.paths import name_of
from stream_nb.records.table import Block
from stream_nb.records.values import to_category
from stream_nb.views.gaussian import Gaussian

Record = dict[Any, Any]

# Categories repeat, and to spell one anew takes as long as to score it.
_category = lru_cache(maxsize=4096)(to_category)
_ONE_ROW = np.zeros(1, np.int64)


class RowPlan:
    """Reading raises struct.error or TypeError at a value that is not plainly of its kind."""

    ignored: tuple[Any, ...]  # Keys. An object under one could hold a field that is not ignored.

    @classmethod
    def of(cls, keys: tuple[Any, ...], core: Core) -> Self | None:
        """None unless each field is ignored, or is known: a number or, in a plain model, also a
        text, a category or a flag.
        """
        schema, views = core.schema, core.submodels[0].views
        by_kind: dict[Field, Record] = {
            Field(k): {}
            for k in (Kind.NUMERIC, Kind.TEXT, Kind.CATEGORY, Kind.BINARY, Kind.IGNORED)
        }
        for key in keys:
            name = name_of(key)
            field = schema.fields.get(name) or (
                Field(Kind.IGNORED) if schema.ignores(name) else None
            )
            if field not in by_kind:
                return None
            if field.kind != Kind.IGNORED and field.kind not in views:
                return None
            if field.kind == Kind.CATEGORY and core.options.preset:  # Its numbers are codes.
                return None
            by_kind[field][name] = key
        numbers, texts, categories, flags, ignored = by_kind.values()
        if core.weights is not None and (texts or categories or flags or not numbers):
            return None
        plan = cls(core, keys, numbers, texts, categories, flags)
        plan.ignored = tuple(ignored.values())
        return plan if numbers.keys() <= set(plan.columns) else None

    def __init__(
        self,
        core: Core,
        keys: tuple[Any, ...],
        numbers: Record,
        texts: Record,
        categories: Record,
        flags: Record,
    ) -> None:
        """The last four map fields' names to their keys."""
        self._options, views = core.options, core.submodels[0].views
        numeric = views[Kind.NUMERIC] if numbers else None
        self.gaussian = numeric if isinstance(numeric, Gaussian) else Gaussian(core.options)
        if self.gaussian is not numeric:
            self.gaussian.score_with({}, by_field=False)
        self.columns: tuple[str, ...] = self.gaussian.columns.names
        self.numbers = _getter(self.columns, numbers, keys)
        self.pack = struct.Struct(f"{len(self.columns)}d").pack

        self.multinomial: Any = views[Kind.TEXT] if texts else None
        self._text_keys, self._text_cells = tuple(texts.values()), _cells(texts)
        # A record is usually predicted and then learned, and is tokenised once for both.
        self._last_read: tuple[list[str], Terms] | None = None

        self.categorical: Any = views[Kind.CATEGORY] if categories else None
        self._category_keys, self._category_cells = tuple(categories.values()), _cells(categories)

        self.bernoulli: Any = views[Kind.BINARY] if flags else None
        self._words: tuple[Any, ...] = ()
        self._flags = flags
        self._given, self._widths = (
            np.ones((1, len(flags)), np.bool_),
            np.ones(len(flags), np.int64),
        )

    def has_new_words(self) -> bool:
        """Whether the vocabularies have changed in size since the last call."""
        before, text, category = self._words, self.multinomial, self.categorical
        self._words = text and text.vocabulary.size, category and category.vocabulary.size
        return self._words != before

    def texts(self, x: Record) -> Terms:
        texts = []
        for key in self._text_keys:
            if type(x[key]) is not str or len(x[key]) > MAX_RECORD_BYTES:
                raise TypeError
            texts.append(x[key])
        read, options = self._last_read, self._options
        if read is None or read[0] != texts:
            found = terms.from_texts(
                self._text_cells,
                texts,
                TOKENS_AND_PAIRS if options.word_pairs else TOKENS,
                options.text_layers,
            )
            read = self._last_read = texts, found
        return read[1]

    def categories(self, x: Record) -> Terms:
        values = [x[key] for key in self._category_keys]
        if not all(map(_is_word, values)):
            raise TypeError
        return terms.from_words(self._category_cells, list(map(_category, values)))

    def flags(self, x: Record) -> Presences:
        flags = [x[key] for key in self._flags.values()]
        if set(map(type, flags)) != {bool}:
            raise TypeError
        block = Block(tuple(self._flags), _ONE_ROW, np.array([flags], np.float64))
        return Presences(
            terms.from_flags(1, block, self._options.binarize), self._given, self._widths
        )


def _cells(fields: Record) -> terms.Cells:
    each = np.arange(len(fields))
    return terms.Cells(1, tuple(fields), each * 0, each, each)


def _is_word(value: Any) -> bool:
    return (type(value) is str and len(value) < 256) or (type(value) is int and abs(value) < 10**15)


def _getter(
    columns: tuple[str, ...], key_of: Record, keys: tuple[Any, ...]
) -> Callable[[Record], Any]:
    wanted = tuple(key_of.get(name, name) for name in columns)
    if wanted == keys:
        return dict.values
    if len(key_of) == len(columns) > 1:
        return itemgetter(*wanted)
    return lambda x: [x.get(key, math.nan) for key in wanted]
