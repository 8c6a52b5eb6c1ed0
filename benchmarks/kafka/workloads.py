"""The records that go on the input topic. A topic repeats them until it is long enough."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks import data
from benchmarks.kafka.peers.job import Layout

_POOL = 20_000


@dataclass(frozen=True)
class Workload:
    frame: pl.DataFrame
    layout: Layout
    size: int  # Enough for the worker to be busy for a few seconds.

    @property
    def labels(self) -> list[str]:
        return self.frame["label"].to_list()

    def messages(self, labelled: float = 1.0) -> list[bytes]:
        records = self.frame.to_dicts()
        for row in np.flatnonzero(np.random.default_rng(0).random(len(records)) >= labelled):
            del records[row]["label"]
        return list(map(orjson.dumps, records))


def _workload(frame: pl.DataFrame, size: int, **fields: Any) -> Workload:
    frame = frame.head(_POOL).with_columns(pl.col("label").cast(pl.String))
    return Workload(frame, Layout(frame["label"].unique().sort().to_list(), **fields), size)


def numbers(columns: int, classes: int, size: int) -> Workload:
    x, y = data.numbers(_POOL, columns, classes)
    names = tuple(f"x{column}" for column in range(columns))
    frame = pl.DataFrame(x, names).with_columns(label=pl.Series([f"c{each}" for each in y]))
    return _workload(frame, size, numbers=names)


def _mnist() -> Workload:
    frame = data.public("mnist-test").select("label", pixels=pl.concat_list(pl.exclude("label")))
    return _workload(frame, 150_000, counts="pixels")


def _adult() -> Workload:
    frame = data.public("adult-train")
    kinds = frame.drop("label").schema
    return _workload(
        frame,
        700_000,
        numbers=tuple(name for name, kind in kinds.items() if kind.is_numeric()),
        categories=tuple(name for name, kind in kinds.items() if not kind.is_numeric()),
    )


def _text(name: str, size: int) -> Workload:
    frame = data.public(name, shuffled=True).with_columns(pl.col("text").fill_null(""))
    return _workload(frame, size, text="text")


def _payments() -> Workload:
    random = np.random.default_rng(1)
    x, y = data.numbers(_POOL, 5, 3, seed=1)
    names = ("amount", "balance", "distance", "velocity", "tenure")
    sizes = {"merchant": 800, "country": 60, "device": 8}
    categories = {
        name: [f"{name}{code}" for code in (random.zipf(1.3, _POOL) + y) % size]
        for name, size in sizes.items()
    }
    words = (random.zipf(1.2, (_POOL, 8)) + 3 * y[:, None]) % 20_000
    memos = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    frame = pl.DataFrame(x, names).hstack(pl.DataFrame({**categories, "memo": memos, "label": y}))
    return _workload(frame, 600_000, numbers=names, categories=tuple(sizes), text="memo")


def _embeddings() -> Workload:
    x, y = data.numbers(_POOL, 256, 5, seed=2)
    return _workload(pl.DataFrame({"embedding": x, "label": y}), 200_000, vector="embedding")


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "10-numbers": lambda: numbers(10, 2, 1_200_000),
    "100-numbers": lambda: numbers(100, 20, 250_000),
    "mnist": _mnist,
    "adult": _adult,
    "sms": lambda: _text("sms-spam", 800_000),
    "20news": lambda: _text("20news-train", 80_000),
}
#: Never profiled or tuned for, so that they show whether the gains carry over.
HELD_ASIDE: dict[str, Callable[[], Workload]] = {"payments": _payments, "embeddings": _embeddings}
