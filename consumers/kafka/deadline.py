"""Client calls that may never return, whatever timeout they are given.

kafka-python's transactional calls take no timeout. librdkafka's `send_offsets_to_transaction`
outlasts its own if the group's coordinator fails at the wrong moment. A worker stuck in one would
still send heartbeats, and so hold up its whole group.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from consumers.kafka.client import DEADLINE

#: A little over the clients' own, since their errors say more.
LAST_DEADLINE = DEADLINE + 2


class DeadlineThread:
    """A daemon thread that makes calls, each with a deadline.

    A stuck call can be left behind, where an executor's thread is waited for at exit.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        for call, result in iter(self._calls.get, None):
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

    def __call__[Result](
        self, call: Callable[[], Result], timeout: float = LAST_DEADLINE
    ) -> Result:
        """Make the call and return its result.

        Raises TimeoutError if it has not returned in time. It may yet take effect.
        """
        result: Future[Result] = Future()
        self._calls.put((call, result))
        return result.result(timeout)

    def close(self) -> None:
        """End the thread once its calls have returned."""
        self._calls.put(None)
