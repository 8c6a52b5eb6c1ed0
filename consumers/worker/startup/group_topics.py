"""Making a group's topics, and checking that they stay the ones that its model knows."""

from collections.abc import Mapping

from consumers.kafka.client import Admin, Topic
from consumers.kafka.topics import TopicError, ensure, find, require
from consumers.worker.ledger import NEW_GROUP, HistoryError
from consumers.worker.settings import WorkerSettings

_KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Trimming frees disk a whole segment at a time.
_TRIMMED = _KEEP_EVERYTHING | {"segment.bytes": str(16 << 20)}
# For topics that hold input messages, uncompressed: the largest record, and then some.
_LARGE_MESSAGES = {"max.message.bytes": str(32 << 20)}
# Kafka's default `max.message.bytes`, for a broker that does not say.
_KAFKA_MESSAGE_BYTES = 1 << 20


def prepare_topics(admin: Admin, settings: WorkerSettings) -> dict[str, Topic]:
    """Make what is missing. Returns the topics that the group reads."""
    advice = "create it, or fill it with stream-nb send"
    read = {name: require(admin, name, advice) for name in settings.sources}
    partitions = len(read[settings.input].partitions)
    _ensure_lasting(admin, settings.model_topic, 1, _TRIMMED)
    if settings.label_topic:
        join = settings.join_topic
        read[join] = _ensure_lasting(admin, join, partitions, _TRIMMED | _LARGE_MESSAGES)
    if settings.output:
        ensure(admin, settings.output, partitions)
    ensure(admin, settings.dead_letters, 1, _LARGE_MESSAGES)
    return read


def _ensure_lasting(admin: Admin, name: str, partitions: int, wanted: Mapping[str, str]) -> Topic:
    topic = ensure(admin, name, partitions, wanted)
    config = admin.config(name)
    for setting, value in _KEEP_EVERYTHING.items():
        if config.get(setting, value) != value:
            raise TopicError(
                f"{name} has {setting}={config[setting]}, under which Kafka would delete "
                f"records that the group needs; set it to {value}"
            )
    return topic


def payload_limit(admin: Admin, topic: str) -> int:
    """How many bytes of an input message fit in a message of this topic, with what is added."""
    limit = int(admin.config(topic).get("max.message.bytes", _KAFKA_MESSAGE_BYTES))
    # The rest is for what is added: an answer's probabilities, or a dead letter's headers.
    return limit - min(limit // 2, 64 << 10)


def check_identities(admin: Admin, topic_ids: Mapping[str, str]) -> None:
    """Raise HistoryError if a topic is gone, or no longer has its known id."""
    for name, known in topic_ids.items():
        found = find(admin, name)
        if found is None or found.id != known:
            fate = "deleted" if found is None else "deleted and made again"
            raise HistoryError(
                f'topic "{name}" was {fate}, so the model\'s offsets no longer apply; {NEW_GROUP}'
            )
