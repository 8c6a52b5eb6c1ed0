"""The benchmarks' data: public sets from the folder in STREAM_NB_DATA, and generated numbers.

Each public set is NAME.csv.gz, with a header and the class in `label`.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl

from stream_nb.kernels.arrays import Floats, Ints


def path(name: str) -> Path:
    if "STREAM_NB_DATA" not in os.environ:
        raise SystemExit("set STREAM_NB_DATA to the folder of data sets; see docs/performance.md")
    return Path(os.environ["STREAM_NB_DATA"], f"{name}.csv.gz")


def public(name: str, shuffled: bool = False) -> pl.DataFrame:
    frame = pl.read_csv(path(name), infer_schema_length=None, null_values="?")
    return frame.sample(fraction=1, shuffle=True, seed=0) if shuffled else frame


def numbers(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[Floats, Ints]:
    """Overlapping Gaussian classes, to four decimals as a sensor would send them."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    centres = random.normal(size=(classes, columns)) * 2 / columns**0.5
    return (centres[labels] + random.normal(size=(rows, columns))).round(4), labels
