"""What only a fresh process shows: start-up time, compile time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.results import Row, show

_FIRST_ANSWER = "from {} import GaussianNB; GaussianNB().fit([[0], [1]], [0, 1]).predict([[1]])"
_WORKER_KERNELS = """
from consumers.step import StepSettings
from consumers.warm_up import warm_up
from stream_nb import NaiveBayes
warm_up(NaiveBayes().options, StepSettings())
"""
_TEN_MILLION_WORDS = """
from stream_nb import NaiveBayes
model = NaiveBayes(max_memory="{}MiB")
for start in range(0, 10_000_000, 10_000):
    words = [f"w{{number}}" for number in range(start, start + 10_000)]
    texts = [" ".join(words[at::1000]) for at in range(1000)]
    model.partial_fit(texts, [0, 1] * 500)
assert model.evicted_words
# Not getrusage, whose peak includes that of the parent.
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
_CONSTANT_MIB = 250  # Python, numpy, numba and the batch.


def run(repeats: int) -> list[Row]:
    _python("-c", _WORKER_KERNELS)
    commands = {
        "help": ("-m", "consumers", "--help"),
        "ours": ("-c", _FIRST_ANSWER.format("stream_nb")),
        "theirs": ("-c", _FIRST_ANSWER.format("sklearn.naive_bayes")),
    }
    runs = [{name: _python(*own)[0] for name, own in commands.items()} for _ in range(repeats + 1)]
    seconds = {name: [own[name] for own in runs[1:]] for name in commands}
    rows = [
        Row("Start-up", "`stream-nb --help`", "s", seconds["help"], target=0.3),
        Row(
            "Start-up",
            "Import, learn and predict",
            "s",
            seconds["ours"],
            "scikit-learn",
            seconds["theirs"],
            1,
        ),
    ]
    for name, code in {"prediction": commands["ours"][1], "worker": _WORKER_KERNELS}.items():
        with tempfile.TemporaryDirectory() as empty:
            compiling = _python("-c", code, NUMBA_CACHE_DIR=empty)[0]
        rows.append(
            Row("Start-up", f"Compiling for the first-ever {name}", "s", [compiling], target=15)
        )
    for cap in (256, 1024):
        peak = int(_python("-c", _TEN_MILLION_WORDS.format(cap))[1]) / 1024
        name = f"Ten million distinct words, `max_memory` {cap:,} MiB"
        rows.append(Row("Peak memory", name, "MiB", [peak], target=cap + _CONSTANT_MIB))
    return rows


def _python(*arguments: str, **environment: str) -> tuple[float, bytes]:
    """Seconds, and what it printed."""
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments], env=os.environ | environment)
    return time.perf_counter() - started, printed


if __name__ == "__main__":
    show(run(repeats=3))
