"""What a peer is told, and the tuning that every peer gets."""

import gc
import json
import signal
import sys
import threading
from dataclasses import dataclass

COMMIT_EVERY = 0.1  # The worker's default.

CONSUMER = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 50}
PRODUCER = {"retry.backoff.ms": 5, "queue.buffering.max.messages": 2**31 - 1}


@dataclass(frozen=True)
class Layout:
    """The fields of a workload. Peers are told them; stream-nb has to work them out."""

    classes: list[str]
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    text: str | None = None
    counts: str | None = None  # An array.
    vector: str | None = None  # An array of measurements.


@dataclass(frozen=True)
class Job:
    brokers: str
    input: str
    output: str  # Also names the group.
    layout: Layout
    batch: int = 2000
    registry: str | None = None


def given_job() -> Job:
    given = json.loads(sys.argv[1])
    return Job(**given | {"layout": Layout(**given["layout"])})


def start_working() -> threading.Event:
    """Tune the collector as the worker does. The event is set when it is time to stop."""
    gc.freeze()
    gc.set_threshold(200_000)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    return stop
