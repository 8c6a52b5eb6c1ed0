"""Reaching a cluster, and finding or making the topics that a command needs."""

import logging
import time
from collections.abc import Mapping

from consumers.kafka.client import (
    DEADLINE,
    LATEST,
    Admin,
    Client,
    Partition,
    RefusedError,
    Topic,
    TransientError,
)
from stream_nb.errors import StreamNBError

log = logging.getLogger(__name__)


class TopicError(StreamNBError):
    """A topic is missing, or is not fit for its job."""


def reach(client: Client, topic: str) -> Admin:
    """An admin client that has had an answer. Only this first contact gives up."""
    try:
        admin = client.admin()
        try:
            admin.describe(topic)
        except StreamNBError:
            admin.close()
            raise
    except TransientError as error:
        raise StreamNBError(
            f"no answer from Kafka at {client.properties.brokers}: {error}; "
            "check -b and the security properties"
        ) from None
    return admin


def find(admin: Admin, topic: str, timeout: float = 2.0) -> Topic | None:
    """Describe a topic, allowing for a broker that has not yet heard of a new one."""
    deadline = time.monotonic() + timeout
    while (found := admin.describe(topic)) is None and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def require(admin: Admin, topic: str, way_out: str) -> Topic:
    """Describe a topic that must exist. `way_out` is the advice given if it does not."""
    if found := find(admin, topic):
        return found
    raise TopicError(f'topic "{topic}" does not exist; {way_out}')


def ensure(
    admin: Admin, topic: str, partitions: int | None = None, config: Mapping[str, str] | None = None
) -> Topic:
    """Create a topic if it is missing, and wait until its partitions' leaders serve it."""
    if found := admin.describe(topic):
        return found
    admin.create(topic, partitions, config or {})
    deadline = time.monotonic() + DEADLINE
    while True:
        try:
            if found := admin.describe(topic):
                admin.offsets(found.partitions, LATEST)
                return found
        except TransientError:
            pass
        if time.monotonic() > deadline:
            raise TransientError(f'topic "{topic}" was created, but no broker serves it yet')
        time.sleep(0.05)


def trim_if_allowed(admin: Admin, partition: Partition, offset: int) -> None:
    """Delete the records before an offset, or else warn.

    A topic that is not trimmed only grows, which is no reason to stop.
    """
    try:
        admin.trim(partition, offset)
    except (RefusedError, TransientError) as error:
        log.warning("%s; it will keep growing until a later trim succeeds", error)
