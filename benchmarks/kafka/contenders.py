"""Runs a contender as its own process, checks what it wrote, and says how fast it was."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.kafka import checks
from benchmarks.kafka.peers.job import Job, Layout
from benchmarks.kafka.topics import Input, Topics
from benchmarks.kafka.workloads import WORKLOADS

STREAM_NB = (sys.executable, "-m", "consumers")
QUIX_PYTHON = Path(sys.prefix, "quix", "bin", "python")  # `make benchmark` installs it.
_ROOT = Path(__file__).parents[2]
_PATIENCE = 180.0


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[str, str, str], list[str]]  # From the brokers, the input and the output.
    only_copies: bool = False


def worker(*options: str) -> Contender:
    def command(brokers: str, source: str, output: str) -> list[str]:
        topics = ["--group", output, "--input", source, "--output", output]
        return [*STREAM_NB, "run", "-b", brokers, *topics, *options]

    return Contender(" ".join(("stream-nb", *options)), command)


def peer(
    name: str,
    module: str,
    layout: Layout,
    batch: int = 2000,
    registry: str | None = None,
    python: str = sys.executable,
    only_copies: bool = False,
) -> Contender:
    def command(brokers: str, source: str, output: str) -> list[str]:
        job = Job(brokers, source, output, layout, batch, registry)
        return [python, "-m", f"benchmarks.kafka.peers.{module}", json.dumps(asdict(job))]

    return Contender(name, command, only_copies)


@contextmanager
def running(command: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Ends it with SIGTERM, and shows its log if it or the benchmark failed."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=_ROOT)
        try:
            yield process
            process.terminate()
            if process.wait(_PATIENCE) > 0:
                raise subprocess.CalledProcessError(process.returncode, command)
        except BaseException:
            process.kill()
            process.wait()
            log.seek(0)
            sys.stderr.buffer.write(log.read()[-4000:])
            raise


def wait_for(condition: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError("a contender ended early or is stuck")
        time.sleep(0.05)


def seconds_to_finish(command: Sequence[str]) -> float:
    started = time.perf_counter()
    with running(command) as process:
        process.wait()
        return time.perf_counter() - started


def rate(
    topics: Topics, source: Input, contender: Contender, seconds: float = 2.0, copies: int = 1
) -> float:
    """Thousands of records a second, by the output's append times, without the first fifth."""
    with topics.new() as output:
        with ExitStack() as stack:
            command = contender.command(topics.address, source.topic, output)
            process, *_ = [stack.enter_context(running(command)) for _ in range(copies)]
            wait_for(lambda: topics.length(output), process)
            due = time.monotonic() + seconds
            wait_for(lambda: time.monotonic() > due or topics.length(output) > source.size, process)
            stopped = time.time() * 1000
        check = checks.copies if contender.only_copies else checks.answers
        times, verdict = check(topics, source, output)
    times = np.sort(times[times <= stopped])
    steady = times[len(times) // 5 :]
    # A slope, since batches arrive in steps and a window could start anywhere on one.
    slope = float(np.polyfit(steady - steady[0], np.arange(len(steady)), 1)[0])
    print(f"  {contender.name}: {slope:,.2f} k/s, {verdict}", file=sys.stderr)
    return slope


def warm_up(topics: Topics) -> None:
    """So that the broker's compiler is not at work during the first contender's run."""
    workload = WORKLOADS["10-numbers"]()
    with topics.filled(workload.messages(), workload.labels, 400_000) as source:
        rate(topics, source, worker())


def interleaved(
    topics: Topics, source: Input, turns: dict[Contender, int]
) -> dict[Contender, list[float]]:
    """The rates of each contender in as many runs as it has turns, a round at a time."""
    rates: dict[Contender, list[float]] = {contender: [] for contender in turns}
    for round_ in range(max(turns.values())):
        for contender in [each for each in turns if turns[each] > round_]:
            rates[contender].append(rate(topics, source, contender))
    return rates


def few(repeats: int) -> int:
    """The turns of a contender whose result is not close."""
    return max(1, repeats // 3)
