"""Generated records, and files of them."""

import csv
import json

import numpy as np


def orders(count, seed=0):
    """Every kind of field, with gaps."""
    random = np.random.default_rng(seed)
    records = []
    for number in range(count):
        fraud = bool(random.random() < 0.3)
        record = {
            "id": f"{number:05}",
            "amount": float(random.normal(50 + 20 * fraud, 15)),
            "items": int(random.poisson(2 + fraud)),
            "country": str(random.choice(["nz", "de", "br"][fraud:])),
            "gift": bool(random.random() < 0.2 + 0.4 * fraud),
            "note": " ".join(random.choice(["rush,", "please", '"now"', "a\nb"][fraud:], 3)),
            "label": "fraud" if fraud else "fine",
        }
        if number % 7 == 3:
            record[str(random.choice(["amount", "country", "gift"]))] = None
        records.append(record)
    return records


def write_csv(path, records):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)


def write_json_lines(path, records):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def features_and_labels(records):
    features = [{k: v for k, v in record.items() if k != "label"} for record in records]
    return features, [record["label"] for record in records]
