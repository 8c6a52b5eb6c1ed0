"""Recovery from a kill, start-up and memory on a long stream, and a second worker.

The broker has its default settings.
"""

import time
from collections.abc import Collection, Iterator

import numpy as np
import psutil

from benchmarks.kafka.command import main
from benchmarks.kafka.contenders import rate, running, seconds_to_finish, wait_for, worker
from benchmarks.kafka.topics import Input, Topics, broker
from benchmarks.kafka.workloads import WORKLOADS, numbers
from benchmarks.results import Row
from consumers.kafka.client import Consumer

_GROUP = "A worker in production"
_MILLION = 1_000_000
_IN_FLIGHT = 0.3  # Seconds in which a dead worker's last writes may still be appended.


def _recovery(topics: Topics, repeats: int) -> Iterator[Row]:
    workload = numbers(10, 2, 500_000)
    with topics.filled(workload.messages(), workload.labels, workload.size) as source:
        for name, options in (
            ("Predictions flow again after SIGKILL", ()),
            ("The same, with `group.instance.id`", ("-X", "group.instance.id=one")),
        ):
            runs = [_seconds_to_recover(topics, source, options) for _ in range(repeats)]
            yield Row(_GROUP, name, "s", runs, target=25)


def _seconds_to_recover(topics: Topics, source: Input, options: tuple[str, ...]) -> float:
    """Killed while busy, it leaves a transaction open that holds up its successor's readers."""
    with topics.new() as output, topics.reader(output) as answers:
        command = worker(*options).command(topics.address, source.topic, output)
        with running(command) as victim:
            wait_for(lambda: topics.length(output) > 50_000, victim)
            victim.kill()
            killed = time.time()
        with running(command) as heir:
            wait_for(lambda: _has_answer_since(answers, killed + _IN_FLIGHT), heir)
            return time.time() - killed


def _has_answer_since(answers: Consumer, moment: float) -> bool:
    return max(answers.poll(100_000, 0.05).timestamps, default=0) > moment * 1000


def _long_stream(topics: Topics, repeats: int) -> Iterator[Row]:
    """The same messages over and over, so the vocabulary is the same. No checkpoint file."""
    workload = WORKLOADS["sms"]()
    messages, to_the_end = workload.messages(), worker("--exit-at-end")
    with (
        topics.filled(messages, workload.labels, _MILLION) as young,
        topics.filled(messages, workload.labels, 10 * _MILLION) as old,
        topics.new() as young_output,
        topics.new() as old_output,
    ):
        young_run = to_the_end.command(topics.address, young.topic, young_output)
        old_run = to_the_end.command(topics.address, old.topic, old_output)
        seconds_to_finish(young_run)
        peaks = np.zeros(11)  # During each million.
        with running(old_run) as process:
            while process.poll() is None:
                million = topics.length(old_output) // _MILLION
                peaks[million] = max(peaks[million], psutil.Process(process.pid).memory_info().rss)
                time.sleep(0.1)
        if topics.length(old_output) < old.size:
            raise RuntimeError("wrong output: the worker stopped short")
        runs = [list(map(seconds_to_finish, (old_run, young_run))) for _ in range(repeats)]
    late, early = zip(*runs, strict=True)
    name = "Start, catch up and exit after 10 million records"
    yield Row(_GROUP, name, "s", late, "after 1 million", early, round(1 / 1.5, 2))
    name, peaks = "Peak memory in the tenth million", peaks / 2**20
    yield Row(_GROUP, name, "MiB", [peaks[9]], "in the second", [peaks[1]], 0.9)


def _two_workers(topics: Topics, repeats: int) -> Iterator[Row]:
    """Giving reasons makes the worker the bottleneck, and leaves the broker little to do."""
    workload = numbers(10, 2, 1_000_000)
    heavy = worker("--reasons", "3")
    with topics.filled(workload.messages(), workload.labels, workload.size) as source:
        runs = [[rate(topics, source, heavy, 5, n) for n in (2, 1)] for _ in range(repeats)]
    two, one = zip(*runs, strict=True)
    name = "Two workers, 10 numbers with `--reasons 3`"
    yield Row(_GROUP, name, "k records/s", two, "one worker", one, 1.6)


_PARTS = {"recovery": _recovery, "long-stream": _long_stream, "two-workers": _two_workers}


def run(repeats: int, only: Collection[str] = ()) -> list[Row]:
    with broker(is_default=True) as topics:
        return [row for part in only or _PARTS for row in _PARTS[part](topics, repeats)]


if __name__ == "__main__":
    main(run, _PARTS)
