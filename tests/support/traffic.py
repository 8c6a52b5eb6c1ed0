"""Seeded payments: numbers, a category, text, a nested field, gaps, and a few bad messages."""

import json
import random

from stream_nb import NaiveBayes

CLASSES = ("fraud", "ok", "review")
COUNTRIES = ("nz", "br", "jp", "ke", "de", "in")
BAD = (b"{not json", b"[1, 2]", b"", b'{"id": "%s", "amount": "n/a yet", "label": "ok"}')


def new_model(**options):
    """A bad amount could be the first that a worker sees, so that field's kind is declared."""
    return NaiveBayes(numeric=["amount"], **options)


def fitted(records, labels=None):
    """One offline `fit` on the labelled records."""
    labels = [record.get("label") for record in records] if labels is None else labels
    pairs = [pair for pair in zip(records, labels, strict=True) if pair[1] is not None]
    features = [{k: v for k, v in x.items() if k not in ("id", "label")} for x, _ in pairs]
    return new_model().fit(features, [y for _, y in pairs])


class Traffic:
    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self._count = 0

    def record(self, labelled=0.8):
        chance, kind = self.random, self.random.choice((0, 1, 1, 1, 2))
        self._count += 1
        words = (
            f"w{int(chance.expovariate(0.02)) + 20 * kind}" for _ in range(chance.randint(1, 6))
        )
        record = {
            "id": f"p{self._count}",
            "amount": round(chance.gauss(100 + 40 * kind, 25), 2),
            "country": chance.choice(COUNTRIES[kind : kind + 4]),
            "note": " ".join(words),
            "card": {"age": chance.randint(18, 60) + 5 * kind, "chip": chance.random() < 0.7},
        }
        if chance.random() < 0.1:
            del record[chance.choice(("amount", "country", "note", "card"))]
        if chance.random() < labelled:
            record["label"] = CLASSES[kind]
        return record

    def bad_message(self):
        return self.random.choice(BAD).replace(b"%s", b"bad%d" % self.random.getrandbits(40))


def encoded(message):
    return json.dumps(message).encode() if isinstance(message, dict) else message
