"""Kafka client properties, in librdkafka's spelling, as `-X` and `-F` give them."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from stream_nb.errors import OptionError

#: What the guarantee rests on. None marks those that the worker fills in itself.
OWNED: dict[str, str | None] = {
    "acks": "all",
    "allow.auto.create.topics": "false",
    "auto.offset.reset": "error",
    "delivery.report.only.error": "true",
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "enable.idempotence": "true",
    "enable.partition.eof": "true",
    "group.id": None,
    "group.protocol": "classic",
    "isolation.level": "read_committed",
    "log.connection.close": "true",
    "log.queue": "true",
    "log_level": "6",
    "partition.assignment.strategy": "range",
    "transactional.id": None,
}

DEFAULTS = {
    "client.id": "stream-nb",
    # A seek waits for the fetch in flight, which the default would hold for half a second.
    "fetch.wait.max.ms": "50",
    # The largest dead letter. Batches stay within batch.size, which any topic accepts.
    "message.max.bytes": str(64 << 20),
    # A broker that comes back is found within a second.
    "reconnect.backoff.max.ms": "1000",
    # A transaction that follows another at once is asked to retry, and waits this long.
    "retry.backoff.ms": "5",
    # A dead worker's partitions wait this long, and 45 s by default.
    "session.timeout.ms": "10000",
    # Added partitions go unnoticed for this long.
    "topic.metadata.refresh.interval.ms": "10000",
    # A dead worker's transaction holds up every reader of the model topic for this long.
    "transaction.timeout.ms": "10000",
}

_SYNONYMS = {
    "auto.commit.enable": "enable.auto.commit",
    "compression.codec": "compression.type",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "metadata.broker.list": "bootstrap.servers",
    "queue.buffering.max.ms": "linger.ms",
    "request.required.acks": "acks",
    "sasl.mechanisms": "sasl.mechanism",
}
_SECRET_NAME = re.compile(r"password|passphrase|secret|key\.pem|user\.info|token$|\.config$")
_FILE_NAME = re.compile(r"\.(ca|certificate|key)\.location$")
_LOGIN_IN_URL = re.compile(r"(?<=://)\S+(?=@)")
_REGISTRY = "schema.registry."


class Properties:
    """Checked properties. Neither `repr` nor any error shows a secret.

    >>> Properties("localhost:9092", {"sasl.password": "hunter2"})
    Properties({'bootstrap.servers': 'localhost:9092', 'sasl.password': '***'})
    """

    def __init__(self, brokers: str | None, given: Mapping[str, str] | None = None) -> None:
        self.given = {"bootstrap.servers": brokers or ""}
        #: The `schema.registry.*` properties, without that prefix.
        self.registry: dict[str, str] = {}
        self._secrets: list[str] = []
        for name, value in (given or {}).items():
            self._add(name, str(value))
        self.brokers = self.given["bootstrap.servers"] = brokers or self.given["bootstrap.servers"]
        if not self.brokers:
            raise OptionError("no broker is named; give -b HOST:PORT")

    def _add(self, name: str, value: str) -> None:
        if value and _SECRET_NAME.search(name):
            self._secrets.append(value)
        if _FILE_NAME.search(name) and value != "probe" and not os.path.exists(value):
            raise OptionError(f"{name}: there is no file {value}")
        if name.startswith(_REGISTRY):
            self.registry[name.removeprefix(_REGISTRY)] = value
            return
        # librdkafka also takes a topic's properties with "topic." before them.
        bare = name.removeprefix("topic.")
        if bare in OWNED or bare in _SYNONYMS:
            name = _SYNONYMS.get(bare, bare)
        if name not in OWNED:
            self.given[name] = value
        elif OWNED[name] != ("all" if (name, value) == ("acks", "-1") else value.lower()):
            own = f"must be {OWNED[name]}" if OWNED[name] else "follows from --group"
            raise OptionError(f"{name} {own}, since exactly-once rests on it; leave it out")

    def with_defaults(self) -> dict[str, str]:
        """The given properties, over the worker's defaults."""
        merged = DEFAULTS | self.given
        session = merged["session.timeout.ms"]
        if not session.isdecimal():
            raise OptionError(f'session.timeout.ms must be a whole number, not "{session}"')
        # Members hear of a rebalance through heartbeats, so these also bound each pause.
        merged.setdefault("heartbeat.interval.ms", str(min(500, int(session) // 4)))
        return merged

    def redact(self, text: str) -> str:
        """The text with every secret replaced by `***`."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _LOGIN_IN_URL.sub("***", text)

    def __repr__(self) -> str:
        shown = {name: self.redact(value) for name, value in self.given.items()}
        return f"Properties({shown})"


def read_properties(file: Path | None, pairs: Iterable[str]) -> dict[str, str]:
    """The `KEY=VALUE` lines of a file, then pairs that override them."""
    places = []
    if file is not None:
        try:
            lines = file.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise OptionError(f"{file}: cannot read the properties: {error}") from error
        places = [
            (f"{file}:{number}", line)
            for number, line in enumerate(map(str.strip, lines), 1)
            if line and not line.startswith(("#", "!"))
        ]
    places += [(f"-X number {number}", pair) for number, pair in enumerate(pairs, 1)]
    properties = {}
    for place, line in places:
        name, equals, value = line.partition("=")
        if not equals or not re.fullmatch(r"[\w.-]+", name.strip()):
            # The line itself is not shown: it may be a password.
            raise OptionError(f"{place}: expected KEY=VALUE")
        properties[name.strip()] = value.strip()
    return properties
