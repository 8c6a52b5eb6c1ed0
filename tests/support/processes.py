"""Workers as real processes, forked from a server that has already loaded the kernels."""

import faulthandler
import gc
import logging
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from consumers.cli import main
from consumers.kafka import Properties, connect
from consumers.worker import Worker
from consumers.worker.model_log import entries
from tests.support.traffic import new_model
from tests.support.tripwire import Tripwire, at

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preload"])


class Process:
    def __init__(self, log, target, *arguments):
        self._log = Path(log)
        self._log.touch()
        self._process = _CONTEXT.Process(target=_logged, args=(log, target, arguments), daemon=True)
        self._process.start()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def exit_code(self):
        return self._process.exitcode

    def signal(self, number):
        if self.exit_code is None:
            os.kill(self._process.pid, number)

    def wait(self, patience=120):
        self._process.join(patience)
        if self.exit_code is None:
            raise AssertionError(f"the worker is still running:\n{self.whereabouts()}")
        return self.exit_code

    def whereabouts(self):
        """The end of its log, with each thread's stack."""
        self.signal(signal.SIGUSR2)
        self._process.join(1)
        return self.log[-6000:]

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


def _logged(log, target, arguments):
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    faulthandler.register(signal.SIGUSR2)
    gc.freeze()
    target(*arguments)


def command(arguments):
    sys.argv = ["stream-nb", *map(str, arguments)]
    main()


def work_until(step, time, number, properties, client, settings, piece_bytes):
    """A worker that sends itself a signal at one step."""

    def strike():
        print("struck at", step, flush=True)
        os.kill(os.getpid(), number)

    logging.basicConfig()
    logging.getLogger("consumers").setLevel(logging.INFO)
    entries.PIECE_BYTES = piece_bytes
    client = Tripwire(connect(Properties(None, properties), client), at(step, strike, time))
    worker = Worker(client, settings, new_model())
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    worker.run()
