"""The file commands as whole processes, from start to exit, on generated CSV."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.data import numbers
from benchmarks.files_peer import CLASSES
from benchmarks.results import Row, show

COLUMNS = 20
USUAL_ROWS = 100_000
GIGABYTE_ROWS = 7_000_000

_OURS = [sys.executable, "-m", "consumers"]
_PEER = [sys.executable, "-m", "benchmarks.files_peer"]
_PANDAS, _POLARS = "pandas chunks, scikit-learn", "polars batches, scikit-learn"
# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak / 1e6)
"""


class Costs(NamedTuple):
    seconds: Sequence[float]
    cpu_seconds: Sequence[float]
    megabytes: Sequence[float]


def run(repeats: int = 3) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [*_learning(folder, repeats), *_answering(folder, repeats)]


def _learning(folder: Path, repeats: int) -> list[Row]:
    def learn(data: Path, *readers: str) -> list[Costs]:
        peers = ([*_PEER, reader, "learn", data, folder / "peer"] for reader in readers)
        return _interleaved(repeats, [*_OURS, "learn", data, "--save", folder / "ours"], *peers)

    _cost([*_OURS, "learn", _csv(folder, USUAL_ROWS), "--save", folder / "ours"])  # Compiles.
    small, large = _csv(folder, GIGABYTE_ROWS // 10), _csv(folder, GIGABYTE_ROWS)
    tenth, pandas_tenth = learn(small, "pandas")
    ours, pandas, polars = learn(large, "pandas", "polars")
    group = f"`learn` on a CSV of {COLUMNS} numbers and {CLASSES} classes"
    size, small_size = (f"{path.stat().st_size / 1e6:,.0f} MB" for path in (large, small))
    growth = [big / little for big, little in zip(ours.megabytes, tenth.megabytes, strict=True)]
    return [
        Row(group, size, "s", ours.seconds, _PANDAS, pandas.seconds, target=2),
        Row(group, size, "s", ours.seconds, _POLARS, polars.seconds),
        Row(group, f"{size}, CPU time", "s", ours.cpu_seconds, _PANDAS, pandas.cpu_seconds),
        Row(group, small_size, "s", tenth.seconds, _PANDAS, pandas_tenth.seconds),
        Row(group, f"{size}, peak memory", "MB", ours.megabytes, target=500),
        Row(group, f"{small_size}, peak memory", "MB", tenth.megabytes, target=500),
        Row(group, "Peak memory for ten times the rows", "times", growth, target=1.05),
    ]


def _answering(folder: Path, repeats: int) -> list[Row]:
    """`predict` uses the models that `_learning` left."""
    _cost([*_OURS, "evaluate", _csv(folder, USUAL_ROWS)])  # Compiles.
    rows, output = [], folder / "predictions.csv"
    for size in (USUAL_ROWS, 10 * USUAL_ROWS):
        data = _csv(folder, size)
        jobs = {
            "evaluate": ([data], []),
            "predict": ([folder / "ours", data, "-o", output], [folder / "peer", output]),
        }
        for job, (own, theirs) in jobs.items():
            ours, pandas = _interleaved(
                repeats, [*_OURS, job, *own], [*_PEER, "pandas", job, data, *theirs]
            )
            group, name = "`evaluate` and `predict` on the same CSV", f"`{job}`, {size:,} rows"
            rows.append(Row(group, name, "s", ours.seconds, _PANDAS, pandas.seconds))
    return rows


def _csv(folder: Path, rows: int) -> Path:
    """One block of `USUAL_ROWS`, repeated: a reader gains nothing from that, and it is quick."""
    features, labels = numbers(USUAL_ROWS, COLUMNS, CLASSES)
    frame = pl.DataFrame(features, [f"x{i}" for i in range(COLUMNS)]).with_columns(label=labels)
    header, _, block = frame.write_csv().encode().partition(b"\n")
    path = folder / f"{rows}.csv"
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[block] * (rows // USUAL_ROWS)])
    return path


def _interleaved(repeats: int, *commands: Sequence[object]) -> list[Costs]:
    rounds = [list(map(_cost, commands)) for _ in range(repeats)]
    return [Costs(*zip(*runs, strict=True)) for runs in zip(*rounds, strict=True)]


def _cost(command: Sequence[object]) -> list[float]:
    measured = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(measured, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if done.returncode:
        raise SystemExit(done.stderr)
    return list(map(float, done.stdout.split()))


if __name__ == "__main__":
    show(run())
