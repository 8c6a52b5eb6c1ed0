"""Reading one partition up to a known offset."""

import time
from collections.abc import Callable, Iterator

from consumers.kafka.client import Consumer, Partition, Polled, TransientError

#: A dead writer's transaction blocks readers for its timeout plus the broker's sweep: 20 s.
STALL = 30.0
POLL_LIMIT = 200


def batches_until(
    consumer: Consumer,
    partition: Partition,
    position: int,
    end: int,
    pulse: Callable[[], None],
    patience: float = STALL,
) -> Iterator[Polled]:
    """The last batch may go past `end`. `pulse` is called before each, and may raise."""
    deadline = time.monotonic() + patience
    while position < end:
        pulse()
        batch = consumer.poll(POLL_LIMIT, 0.1)
        yield batch
        if (reached := batch.positions.get(partition, 0)) > position:
            position, deadline = reached, time.monotonic() + patience
        elif time.monotonic() > deadline:
            raise TransientError(f"{partition.topic} is held up at offset {position}")
