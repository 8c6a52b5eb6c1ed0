"""Reading one partition up to a known offset."""

import time
from collections.abc import Callable, Iterator

from consumers.kafka.client import Consumer, Partition, Polled, TransientError

#: A dead writer's transaction blocks readers for its timeout plus the broker's sweep: 20 s.
STALL_TIMEOUT = 30.0
# A message of these topics can hold 900 kB, so this bounds both memory and the time between polls.
POLL_LIMIT = 200


def batches_until(
    consumer: Consumer,
    partition: Partition,
    position: int,
    end: int,
    on_progress: Callable[[], None],
    timeout: float = STALL_TIMEOUT,
) -> Iterator[Polled]:
    """Poll from `position` to `end`. The last batch may go past it.

    `on_progress` is called before each poll, and may raise. `timeout` bounds the time without
    progress.
    """
    deadline = time.monotonic() + timeout
    while position < end:
        on_progress()
        batch = consumer.poll(POLL_LIMIT, 0.1)
        yield batch
        if (reached := batch.positions.get(partition, 0)) > position:
            position, deadline = reached, time.monotonic() + timeout
        elif time.monotonic() > deadline:
            raise TransientError(f"{partition.topic} is held up at offset {position}")
