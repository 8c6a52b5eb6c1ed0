"""Notices one class under two spellings, which would otherwise be learned or scored as two."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from stream_nb.records.labels import label_key


class Spellings:
    """The labels met so far, among which a second spelling of one is looked for."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._by_folded: dict[str, str] = {}

    def clash(self, labels: Iterable[Any]) -> tuple[str, str] | None:
        """The first label that is an earlier one but for case, spaces or a full stop, and that one.

        >>> Spellings().clash(["ham", "a", "A", 1, "Ham."])
        ('Ham.', 'ham')
        """
        for label in labels:
            if isinstance(label, str) and label not in self._seen:
                self._seen.add(label)
                folded = unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")
                known = self._by_folded.setdefault(folded, label)
                # The case of a lone letter is what a letter recogniser is asked for.
                if len(folded) > 1 and label_key(known) != label_key(label):
                    return label, known
        return None
