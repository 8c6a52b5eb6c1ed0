"""The chaos run with a rolling upgrade in the middle of it."""

import io
import os
import re
import signal
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

from tests.chaos.run import SESSION, WORKERS, Chaos
from tests.support.processes import Process

STEPS = ("upgrade_the_first", "restart_the_old", "upgrade_the_next", "upgrade_the_next")
#: What an old worker says at a new entry of the model topic, and at a new join record.
REFUSAL = re.compile(r"^Error: .*(upgrade stream-nb|not a sound join record)", re.MULTILINE)
_OLD_WORKER = """
import faulthandler, os, signal
import consumers, stream_nb
from tests.chaos.workers import work
assert all(each.__file__.startswith(os.getcwd()) for each in (consumers, stream_nb))
faulthandler.register(signal.SIGUSR2)
work(*{!r})
"""


def _become_an_old_worker(source, *arguments):
    os.chdir(source)
    command = [sys.executable, "-c", _OLD_WORKER.format(arguments)]
    os.execve(sys.executable, command, os.environ | {"PYTHONPATH": source})


class RollingUpgrade(Chaos):
    """Workers of the commit `ref` meet the first third of the faults, and this tree's the rest.

    `ref` must have an older stored format, since its workers must stop by themselves.
    """

    def __init__(self, cluster, group, folder, *, ref, **options):
        super().__init__(cluster, group, folder, **options)
        self._source = str(folder.resolve() / "old-source")
        archive = subprocess.check_output(["git", "archive", ref], cwd=Path(__file__).parents[2])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(self._source)
        #: The workers that still run the old source, in the order in which they are upgraded.
        self._old = self._chance.sample(range(WORKERS), WORKERS)
        third = len(self._faults) // 3
        self._faults[third:third] = STEPS

    def _start_all(self):
        for number in range(WORKERS):
            self._start(number)
            # The first compiles the old source's kernels for the others.
            self._wait_for(self._workers[number].has_started)

    def _launch(self, number, log, arguments, step):
        if number not in self._old:
            return super()._launch(number, log, arguments, step)
        arguments = list(map(str, arguments))
        return Process(log, _become_an_old_worker, self._source, arguments, step, self._sabotage)

    def _may_exit(self, number):
        return number in self._old and len(self._old) < WORKERS

    @contextmanager
    def _upgrade_the_first(self):
        """The others are left running. One is frozen, and wakes to find the new format."""
        self._wait_for(lambda: all(worker.has_started() for worker in self._workers.values()))
        number = self._old.pop(0)
        self._workers[number].signal(signal.SIGTERM)
        assert self._workers[number].wait() == 0, self._workers[number].log[-2000:]
        self._start(number)
        with self._paused(self._workers[self._old[-1]].signal, 2 * SESSION):
            yield
        for number in self._old:
            self._await_refusal(number)

    @contextmanager
    def _restart_the_old(self):
        """As a supervisor would."""
        for number in self._old:
            self._start(number)
        yield
        for number in self._old:
            self._await_refusal(number)

    @contextmanager
    def _upgrade_the_next(self):
        self._start(self._old.pop(0))
        yield

    def _await_refusal(self, number):
        worker = self._workers[number]
        code, refusal = worker.wait(), REFUSAL.search(worker.own_log())
        assert (code, bool(refusal)) == (1, True), f"old worker {number}:\n{worker.log[-2000:]}"
        print(f"        old worker {number} stopped: {refusal[0]}", flush=True)
