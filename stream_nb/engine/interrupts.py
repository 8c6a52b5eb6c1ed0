"""Work that Ctrl-C cannot cut short.

Python raises KeyboardInterrupt, and whatever else a signal's handler raises, between any two
instructions of the main thread, and in no other thread. So the main thread hands the work to a
helper. `concurrent.futures` would not do: its own bookkeeping can be interrupted.
"""

import contextvars
import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


class _Job[Result]:
    result: Result

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, self._context = work, contextvars.copy_context()
        self.error: BaseException | None = None
        self.is_wanted = True
        self.running, self.finished = threading.Lock(), threading.Lock()
        self.finished.acquire()

    def run(self) -> None:
        with self.running:
            try:
                if self.is_wanted:
                    self.result = self._context.run(self._work)
            except BaseException as error:
                self.error = error
        self.finished.release()


@functools.cache
def _helper() -> SimpleQueue[_Job[Any]]:
    jobs = SimpleQueue[_Job[Any]]()

    def serve() -> None:
        while True:
            jobs.get().run()

    threading.Thread(target=serve, name="stream-nb", daemon=True).start()
    return jobs


if os.name == "posix":
    os.register_at_fork(after_in_child=_helper.cache_clear)


def uninterrupted[Result](work: Callable[[], Result]) -> Result:
    """Call `work`. An interrupt is raised before it starts or after it ends.

    A second interrupt stops the wait, but not the work.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    job = _Job(work)
    try:
        _helper().put(job)
        job.finished.acquire()
    except BaseException:
        with job.running:
            job.is_wanted = False
        raise
    if job.error is not None:
        raise job.error
    return job.result
