"""Generated streams that hold every kind of field."""

import numpy as np

KINDS = {
    "numeric": {"numeric": ["amount", "vector"]},
    "counts": {"counts": ["clicks", "bag"]},
    "binary": {"binary": ["flag", "tags"]},
    "category": {"category": ["country", "tags"]},
    "text": {"text": ["note"], "word_pairs": True},
    "correlated": {"correlated": ["amount", "vector"]},
}
EVERY_KIND = {
    "numeric": ["amount"],
    "counts": ["clicks", "bag"],
    "binary": ["flag"],
    "category": ["country", "tags"],
    "text": ["note"],
    "correlated": ["vector"],
}


def only(kind):
    """Options for a model of one kind of field."""
    return {**KINDS[kind], "ignore": "*"}


def mixed(size, seed=0, gaps=0.15):
    """Records and their labels. A third class, and many words, first appear late."""
    random = np.random.default_rng(seed)
    labels = [int(random.integers(2 + (3 * row > size))) for row in range(size)]

    def word(label):
        return f"w{random.zipf(1.5) % 40 + 5 * label}"

    records = [
        {
            "amount": float(random.normal(label, 1 + label)),
            "vector": random.normal(label / 2, size=3).tolist(),
            "clicks": int(random.poisson(1 + label)),
            "bag": {word(label): int(random.integers(1, 4)) for _ in range(2)},
            "flag": bool(random.random() < 0.2 + 0.3 * label),
            "tags": sorted({word(label) for _ in range(2)}),
            "country": "ABCDE"[label + random.integers(3)],
            "note": " ".join(word(label) for _ in range(random.integers(1, 8))),
        }
        for label in labels
    ]
    records = [{k: v for k, v in own.items() if random.random() >= gaps} for own in records]
    return records, ["abc"[label] for label in labels]


def echoes(size, seed):
    """One weak signal told twenty times, which plain Naive Bayes takes for twenty."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=size)
    return (y + random.normal(size=size))[:, None] + random.normal(0, 0.1, (size, 20)), y
