"""Made-up records for the examples, on standard output: `python data.py NAME`."""

import csv
import json
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

Record = dict[str, Any]

COMMON = "the a you your we for to today now please this week"
PHRASES = {
    "work": "meeting agenda review draft budget lunch notes deadline",
    "scam": "winner prize claim urgent bitcoin lottery account verify",
    "club": "garden club newsletter tulips compost seedlings pruning",
}


def mails() -> Iterator[Record]:
    """Labelled by an old filter, which takes the garden club's newsletter for spam."""
    for number in range(1500):
        topic = list(PHRASES)[number % 3]
        words = random.choices(PHRASES[topic].split(), k=5) + random.choices(COMMON.split(), k=7)
        yield {
            "id": f"{topic}-{number}",
            "body": " ".join(random.sample(words, len(words))),
            "label": "ham" if topic == "work" else "spam",
        }


def corrections() -> Iterator[Record]:
    return ({"id": mail["id"], "label": "ham"} for mail in mails() if "club" in mail["id"])


def payments(numbers: range) -> Iterator[Record]:
    """One in fifty is fraud. Half are labelled by the time that they are sent."""
    for number in numbers:
        is_fraud = random.random() < 0.02
        label = "fraud" if is_fraud else "ok"
        yield {
            "id": f"p{number}",
            "amount": round(random.lognormvariate(5.5 if is_fraud else 3.5, 0.7), 2),
            "country": random.choices(["NZ", "AU", "XX"], [2, 2, 6] if is_fraud else [70, 29, 1])[
                0
            ],
            "new_card": random.random() < (0.7 if is_fraud else 0.05),
            "label": label if number % 2 else None,
        }


def readings(gain: float) -> Iterator[Record]:
    """Of a pump. A `gain` other than 1 is a sensor that has been knocked out of true."""
    for _ in range(12_000):
        state, level = random.choice([("idle", 1), ("running", 2), ("jammed", 4)])
        yield {
            "vibration": round(random.gauss(level * gain, 0.3), 3),
            "current": round(random.gauss(level * 3, 2), 3),
            "label": state,
        }


def print_json(records: Iterable[Record]) -> None:
    for record in records:
        print(json.dumps(record))


def print_csv(records: list[Record]) -> None:
    writer = csv.DictWriter(sys.stdout, records[0])
    writer.writeheader()
    writer.writerows(records)


if __name__ == "__main__":
    random.seed(sys.argv[1])
    {
        "mails": lambda: print_json(mails()),
        "corrections": lambda: print_json(corrections()),
        "history": lambda: print_csv([p for p in payments(range(20_000)) if p["label"]]),
        "payments": lambda: print_json(payments(range(20_000, 30_000))),
        "readings": lambda: print_json(readings(gain=1)),
        "drifted-readings": lambda: print_json(readings(gain=2)),
    }[sys.argv[1]]()
