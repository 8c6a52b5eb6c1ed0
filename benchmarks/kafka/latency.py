"""From the sending of a record until a read_committed consumer has its prediction."""

import time
from collections.abc import Collection

import numpy as np

from benchmarks.kafka.checks import record_number
from benchmarks.kafka.command import main
from benchmarks.kafka.contenders import running, worker
from benchmarks.kafka.topics import Input, Topics, broker
from benchmarks.kafka.workloads import WORKLOADS
from benchmarks.results import Row
from consumers.kafka.client import Consumer
from stream_nb.kernels.arrays import Floats

#: A name, records a second, seconds, the percentile and its target in milliseconds.
_CASES = {
    "busy": ("99th percentile at 10,000 records a second", 10_000, 3, 99, 150),
    "lone": ("Median for a lone record", 8, 2, 50, 25),
}
_PATIENCE = 120.0


class Prober:
    """Sends records at a steady rate, and times their answers."""

    def __init__(self, topics: Topics, source: Input, answers: Consumer) -> None:
        self._topics, self._source, self._answers = topics, source, answers
        self._next = 0

    def delays(self, rate: float, count: int) -> Floats:
        """In seconds, counted from when each record was due, so a slow sender hides nothing."""
        first, started = self._next, time.perf_counter()
        answered_at = np.full(count, np.nan)
        while np.isnan(answered_at).any():
            elapsed = time.perf_counter() - started
            if elapsed > count / rate + _PATIENCE:
                raise RuntimeError("a record was never answered")
            due = first + min(count, int(elapsed * rate) + 1)
            self._topics.append(self._source, range(self._next, due))
            self._next = due
            rows = [record_number(each) - first for each in self._answers.poll(5000, 0.002).values]
            if min(rows, default=0) < 0 or not np.isnan(answered_at[rows]).all():
                raise RuntimeError("a record was answered twice")
            answered_at[rows] = time.perf_counter() - started
        return answered_at - np.arange(count) / rate


def run(repeats: int, only: Collection[str] = ()) -> list[Row]:
    workload, rows = WORKLOADS["10-numbers"](), []
    with (
        broker() as topics,
        topics.filled(workload.messages(), workload.labels, 0) as source,
        topics.new() as output,
        topics.reader(output) as answers,
        running(worker().command(topics.address, source.topic, output)),
    ):
        prober = Prober(topics, source, answers)
        prober.delays(10_000, 1)
        prober.delays(10_000, 30_000)  # The broker compiles its own code meanwhile.
        for name, rate, seconds, percentile, target in map(_CASES.__getitem__, only or _CASES):
            runs = [prober.delays(rate, rate * seconds) * 1000 for _ in range(repeats)]
            figures = np.percentile(runs, percentile, axis=1).tolist()
            rows.append(Row("Input to committed prediction", name, "ms", figures, target=target))
    return rows


if __name__ == "__main__":
    main(run, _CASES)
