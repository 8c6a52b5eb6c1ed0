"""Making a group's topics, and checking that they stay the ones that its model knows."""

from collections.abc import Mapping

from consumers.kafka.client import Admin, Topic
from consumers.kafka.topics import TopicError, ensure, find, require
from consumers.worker.ledger import NEW_GROUP, HistoryError
from consumers.worker.settings import WorkerSettings

_KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Trimming frees disk a whole segment at a time.
_MODEL_CONFIG = _KEEP_EVERYTHING | {"segment.bytes": str(16 << 20)}
# A dead letter is its input uncompressed, plus headers.
_LEAST_DEAD_LETTER_BYTES = 8 << 20


def prepare_topics(admin: Admin, settings: WorkerSettings) -> Topic:
    """Make what is missing. Returns the input, which must exist."""
    source = require(admin, settings.input, "create it, or fill it with stream-nb send")
    ensure(admin, settings.model_topic, 1, _MODEL_CONFIG)
    config = admin.config(settings.model_topic)
    for name, value in _KEEP_EVERYTHING.items():
        if config.get(name, value) != value:
            raise TopicError(
                f"{settings.model_topic} has {name}={config[name]}, under which Kafka would "
                f"delete part of the model; set it to {value}"
            )
    if settings.output:
        ensure(admin, settings.output, len(source.partitions))
    if admin.describe(settings.dead_letters) is None:
        largest = int(admin.config(settings.input).get("max.message.bytes", 0)) + (64 << 10)
        limit = str(max(largest, _LEAST_DEAD_LETTER_BYTES))
        ensure(admin, settings.dead_letters, 1, {"max.message.bytes": limit})
    return source


def check_identities(admin: Admin, topic_ids: Mapping[str, str]) -> None:
    for name, known in topic_ids.items():
        found = find(admin, name)
        if found is None or found.id != known:
            fate = "deleted" if found is None else "deleted and made again"
            raise HistoryError(
                f'topic "{name}" was {fate}, so the model\'s offsets no longer apply; {NEW_GROUP}'
            )
