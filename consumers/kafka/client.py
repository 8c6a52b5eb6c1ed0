"""What the worker needs from a Kafka client. Both adapters pass one contract suite."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

from consumers.kafka.properties import Properties
from stream_nb.errors import StreamNBError

#: The longest that any one call waits for the cluster, in seconds. It outlasts a change of leader
#: after a broker dies, which takes the 9 s of `broker.session.timeout.ms`.
DEADLINE = 12.0


class Partition(NamedTuple):
    """A topic's partition."""

    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


Offsets = dict[Partition, int]
Headers = Sequence[tuple[str, bytes | None]]


class TransientError(StreamNBError):
    """The call failed or its outcome is unknown. A fresh start may succeed."""


class OffsetLostError(TransientError):
    """A consumer's position is no longer in the log."""


class RefusedError(StreamNBError):
    """The cluster said no, and asking again will not change its mind."""


class FencedInstanceError(RefusedError):
    """The broker has given this member's `group.instance.id` to another member."""

    def __init__(self) -> None:
        super().__init__(
            "another worker has joined with this group.instance.id; give each worker its own"
        )


class Accessors(NamedTuple):
    """How to read each part of a client's own message type."""

    topic: Callable[[Any], Any]
    partition: Callable[[Any], Any]
    offset: Callable[[Any], Any]
    key: Callable[[Any], Any]
    value: Callable[[Any], Any]
    headers: Callable[[Any], Any]
    timestamp: Callable[[Any], Any]


class Polled:
    """Polled messages as columns. Each column is built when first asked for, in one C loop."""

    def __init__(self, messages: list[Any], read: Accessors) -> None:
        self._messages = messages
        self._read = read
        #: Where the consumer now stands. It passes markers and aborted records too, so a
        #: batch with no messages can still move it.
        self.positions: Offsets = {}

    def __len__(self) -> int:
        return len(self._messages)

    @cached_property
    def topics(self) -> list[str]:
        """Each message's topic."""
        return list(map(self._read.topic, self._messages))

    @cached_property
    def partitions(self) -> list[int]:
        """Each message's partition number."""
        return list(map(self._read.partition, self._messages))

    @cached_property
    def offsets(self) -> list[int]:
        """Each message's offset."""
        return list(map(self._read.offset, self._messages))

    @cached_property
    def keys(self) -> list[bytes | None]:
        """Each message's key."""
        return list(map(self._read.key, self._messages))

    @cached_property
    def values(self) -> list[bytes | None]:
        """Each message's value. A tombstone's is None."""
        return list(map(self._read.value, self._messages))

    @cached_property
    def timestamps(self) -> list[int]:
        """Each message's timestamp, in milliseconds since 1970."""
        return list(map(self._read.timestamp, self._messages))

    def headers(self, row: int) -> Headers:
        """One message's headers."""
        return self._read.headers(self._messages[row]) or []

    def origin(self, row: int) -> str:
        """Where one message lies, as `topic[partition]@offset`."""
        return f"{self.topics[row]}[{self.partitions[row]}]@{self.offsets[row]}"

    def select(self, rows: Iterable[int]) -> Polled:
        """A batch of these rows, without the positions."""
        return Polled([self._messages[row] for row in rows], self._read)

    def of_topic(self, topic: str) -> Polled:
        """A batch of one topic's messages, without the positions."""
        return Polled(list(compress(self._messages, map(topic.__eq__, self.topics))), self._read)


@dataclass(frozen=True, eq=False)
class Assignment:
    """One generation's share of the input. Every rebalance makes a new object.

    The broker checks a member's generation, not who owns a partition, so `membership` is taken
    when the partitions are assigned and never later.
    """

    partitions: tuple[Partition, ...]
    membership: Any


class Consumer(ABC):
    """A consumer that reads only committed records, and never resets or commits an offset."""

    #: None until the group has settled, and again during each rebalance.
    assignment: Assignment | None = None

    @abstractmethod
    def subscribe(self, topics: Sequence[str]) -> None:
        """Join the group. Each assignment gives no records until `seek` is called."""

    @abstractmethod
    def seek(self, offsets: Offsets) -> None:
        """Read these partitions from these offsets: the whole assignment, if subscribed."""

    @abstractmethod
    def poll(self, limit: int, timeout: float) -> Polled:
        """Up to `limit` messages, as soon as any is ready. Empty if the assignment changed."""

    @abstractmethod
    def committed(self, partitions: Sequence[Partition]) -> Offsets:
        """The group's offsets, where it has any, once pending transactions have ended."""

    @abstractmethod
    def close(self) -> None:
        """Leave the group, if it is a dynamic member, and close the connections."""


class Producer(ABC):
    """An idempotent producer, which is transactional if it was given an id.

    After any error a producer must be closed: what it still holds is unknown.
    """

    @abstractmethod
    def begin(self) -> None:
        """Begin a transaction."""

    @abstractmethod
    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers = (),
        partition: int | None = None,
    ) -> None:
        """Queue one message. Without a `partition`, its key picks one."""

    @abstractmethod
    def send_all(self, topic: str, values: Iterable[bytes], keys: Iterable[bytes | None]) -> None:
        """The same as `send` for each, at the least cost for each message."""

    @abstractmethod
    def flush(self) -> None:
        """Return once the brokers have acknowledged everything sent."""

    @abstractmethod
    def send_offsets(self, offsets: Offsets, assignment: Assignment) -> None:
        """Add the group's offsets to the transaction. A stale `assignment` is refused."""

    @abstractmethod
    def commit(self) -> None:
        """Commit, and raise `TransientError` even on success if a connection dropped meanwhile.

        The client then sent the request twice, and the first copy may still arrive and commit
        half of the next transaction. Only a new producer epoch shuts it out.
        """

    @abstractmethod
    def abort(self) -> None:
        """Abort the open transaction."""

    @abstractmethod
    def close(self) -> None:
        """Drop whatever is unsent, without waiting for the cluster."""


class Topic(NamedTuple):
    """A topic's identity and partitions."""

    #: The same text under both clients. It changes when the topic is deleted and made again.
    id: str
    partitions: tuple[Partition, ...]


#: Special times for `Admin.offsets`. LATEST is the true end, past open transactions too.
EARLIEST, LATEST = -2, -1


class Admin(ABC):
    """An admin client: topics, their settings and their offsets."""

    @abstractmethod
    def describe(self, topic: str) -> Topic | None:
        """The topic, or None if the broker knows of no such topic."""

    @abstractmethod
    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        """Create a topic with the broker's default replication, unless it exists."""

    @abstractmethod
    def config(self, topic: str) -> dict[str, str]:
        """All of a topic's settings, with the defaults."""

    def offsets(self, partitions: Sequence[Partition], time: int) -> Offsets:
        """The first offsets at or after a time in milliseconds; -1 where there is none."""
        found = self._ask_offsets(partitions, time) if partitions else {}
        least = 0 if time in (EARLIEST, LATEST) else -1
        for partition in partitions:
            # When a leader fails, librdkafka may give a placeholder and no error.
            if partition not in found or found[partition] < least:
                raise TransientError(f"the leader of {partition} gave no offset")
        return found

    @abstractmethod
    def _ask_offsets(self, partitions: Sequence[Partition], time: int) -> Offsets: ...

    @abstractmethod
    def trim(self, partition: Partition, offset: int) -> None:
        """Delete the records before an offset."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections."""


class Client(ABC):
    """A factory of consumers, producers and admin clients for one cluster."""

    def __init__(self, properties: Properties) -> None:
        self.properties = properties

    @abstractmethod
    def consumer(self, group: str, member: bool = False) -> Consumer:
        """A consumer in `group`. Only a `member` may subscribe, or use `group.instance.id`."""

    @abstractmethod
    def producer(self, topics: Sequence[str], transactional_id: str | None = None) -> Producer:
        """A producer that is ready to write to `topics`. It ends its id's open transaction."""

    @abstractmethod
    def admin(self) -> Admin:
        """An admin client."""
