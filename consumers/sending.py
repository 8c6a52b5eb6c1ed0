"""Puts JSON messages on a topic."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import repeat
from time import monotonic, sleep

import msgspec

from consumers.kafka.client import Client
from consumers.kafka.topics import ensure, reach
from stream_nb.errors import InputError, StreamNBError
from stream_nb.records.paths import dig
from stream_nb.wording import shown

_TICKS_A_SECOND = 100  # A paced feed looks even, and each sleep is long enough to be kept.
_MOST_UNCONFIRMED = 8 << 20  # Bytes. Each wait for the brokers leaves this process idle.
_FEW = 100  # A slow feed should not take hours to notice that nothing arrives.


def send(
    client: Client,
    topic: str,
    chunks: Iterable[list[bytes]],
    key: str | None = None,
    partitions: int | None = None,
) -> int:
    """Send the messages, and return how many the brokers confirmed. A missing topic is created."""
    with closing(reach(client, topic)) as admin:
        ensure(admin, topic, partitions)
    sent = confirmed = unconfirmed_bytes = 0
    with closing(client.producer([topic])) as producer:
        try:
            try:
                for messages in chunks:
                    keys = (_key_of(each, key) for each in messages) if key else repeat(None)
                    producer.send_all(topic, messages, keys)
                    sent += len(messages)
                    unconfirmed_bytes += sum(map(len, messages))
                    if unconfirmed_bytes > _MOST_UNCONFIRMED or len(messages) < _FEW:
                        producer.flush()
                        confirmed, unconfirmed_bytes = sent, 0
            except InputError:
                producer.flush()
                raise
            producer.flush()
        except InputError as error:
            raise InputError(f"{error}; the {sent:,} records before it were sent") from None
        except StreamNBError as error:
            raise StreamNBError(
                f"{error}; the first {confirmed:,} records were sent, and maybe some of the rest"
            ) from None
    return sent


def paced(chunks: Iterable[list[bytes]], rate: float) -> Iterator[list[bytes]]:
    """The same messages, at no more than `rate` a second."""
    size, due = max(1, int(rate / _TICKS_A_SECOND)), monotonic()
    for messages in chunks:
        for start in range(0, len(messages), size):
            sleep(max(0, due - monotonic()))
            yield (few := messages[start : start + size])
            due += len(few) / rate


def check_key(messages: list[bytes], field: str) -> None:
    """Refuse a key field that none of the first messages has, as it is probably misspelled."""
    if len(messages) > 1 and all(_key_of(message, field) is None for message in messages):
        raise InputError(f"none of the first records has the field {shown(field)}, named by --key")


def _key_of(message: bytes, field: str) -> bytes | None:
    try:
        value = dig(msgspec.json.decode(message), field)
    except ValueError, RecursionError:
        return None  # It is sent as it is, and a worker will say what is wrong with it.
    if value is None:
        return None
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)
