"""What a user would write instead of the file commands: chunks of a CSV into scikit-learn.

It is told the classes and the column types, looks for no missing value and keeps the garbage
collector quiet. Its test-then-train goes by chunks, which is less work than going by records.
"""

import gc
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.naive_bayes import GaussianNB

CHUNK_ROWS = 100_000
CLASSES = 5

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]


def with_pandas(path: str) -> Chunks:
    import pandas as pd

    gc.freeze()
    for frame in pd.read_csv(path, chunksize=CHUNK_ROWS, dtype=np.float64, na_filter=False):
        labels = frame.pop("label").to_numpy(np.int64)
        yield frame.to_numpy(), labels


def with_polars(path: str) -> Chunks:
    import polars as pl

    gc.freeze()
    for frame in pl.scan_csv(path).collect_batches(chunk_size=CHUNK_ROWS):
        yield frame.drop("label").to_numpy(), frame["label"].to_numpy()


def learn(chunks: Chunks, save: str) -> None:
    model = GaussianNB()
    for features, labels in chunks:
        model.partial_fit(features, labels, classes=range(CLASSES))
    Path(save).write_bytes(pickle.dumps(model))


def evaluate(chunks: Chunks) -> None:
    model, right, loss, scored = GaussianNB(), 0, 0.0, 0
    for index, (features, labels) in enumerate(chunks):
        if index == 0:  # With nothing learned there is no prediction.
            model.partial_fit(features[:1000], labels[:1000], classes=range(CLASSES))
            features, labels = features[1000:], labels[1000:]
        logs = model.predict_log_proba(features)
        right += (logs.argmax(axis=1) == labels).sum()
        loss -= logs[np.arange(len(labels)), labels].sum()
        scored += len(labels)
        model.partial_fit(features, labels)
    print(right / scored, loss / scored)


def predict(chunks: Chunks, saved: str, output: str) -> None:
    model, row = pickle.loads(Path(saved).read_bytes()), 1
    with open(output, "w") as file:
        file.write("row,prediction\n")
        for features, _ in chunks:
            labels = model.predict(features).tolist()
            file.write("".join([f"{n},{label}\n" for n, label in enumerate(labels, row)]))
            row += len(labels)


if __name__ == "__main__":
    reader, job, path, *rest = sys.argv[1:]
    read = {"pandas": with_pandas, "polars": with_polars}[reader]
    {"learn": learn, "evaluate": evaluate, "predict": predict}[job](read(path), *rest)
