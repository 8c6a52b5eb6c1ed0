"""Everything that comes before joining the group: topics, the base, the model, the checks."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from consumers.kafka.client import Admin, Client, Topic, TransientError
from consumers.kafka.topics import TopicError
from consumers.model_choice import ModelChoice
from consumers.worker.ledger import NEW_GROUP, GapError, retry_on_gap
from consumers.worker.model_log.checkpoints import Checkpoint, Checkpoints
from consumers.worker.model_log.model_topic import ModelTopic, ModelTopics
from consumers.worker.model_log.snapshots import piece_batches
from consumers.worker.settings import WorkerSettings, model_topic_of
from consumers.worker.startup.group_topics import check_identities, prepare_topics
from consumers.worker.startup.seeding import new_base
from consumers.worker.transaction import Transaction
from stream_nb.errors import OptionError

# Long enough for a group that was started at the same moment to write its base.
_FOLLOW_TIMEOUT = 15.0


@dataclass(frozen=True)
class Startup:
    """The steps that take a worker from its settings to a model that is up to date."""

    client: Client
    admin: Admin
    settings: WorkerSettings
    transaction: Transaction
    checkpoints: Checkpoints | None
    choice: ModelChoice
    on_progress: Callable[[], None]

    def open(self) -> ModelTopics:
        """Load the model, seeding the group first if it is new. It is safe to try again."""
        settings = self.settings
        checkpoint = self.checkpoints.read() if self.checkpoints else None
        with ExitStack() as undo:

            def topic_of(group: str) -> ModelTopic:
                topic = ModelTopic(self.client, self.admin, group, settings.group, self.on_progress)
                return undo.enter_context(closing(topic))

            follow = settings.follow
            followed = self._followed(follow, topic_of, checkpoint) if follow else None
            read = prepare_topics(self.admin, settings)
            self.transaction.reopen()
            own = topic_of(settings.group)
            if not followed:
                self._check_owner(checkpoint, own)
            if not own.load(None if followed else checkpoint):
                with closing(self.client.consumer(settings.group)) as consumer:
                    has_run = bool(consumer.committed(read[settings.input].partitions))
                # Offsets first: a worker that started alongside may have seeded since the load.
                if has_run:
                    retry_on_gap(lambda: self._reload(own))
                elif not own.load():
                    self._seed(own, read)

            topics = ModelTopics(own, followed or own)
            self._check(topics)
            for topic in topics.each:
                topic.catch_up()
            undo.pop_all()
        return topics

    def _reload(self, own: ModelTopic) -> None:
        if not own.load():
            raise GapError(
                f'group "{own.group}" has offsets, but {own.name} is empty: it was deleted, or '
                f"the group is another program's; {NEW_GROUP}"
            )

    def _seed(self, own: ModelTopic, read: dict[str, Topic]) -> None:
        base = new_base(self.client, self.admin, self.settings, read, own.id, self.choice)
        for pieces in piece_batches(base):
            self.on_progress()
            self.transaction.publish(pieces)
        if not own.load():
            raise TransientError(f"{own.name} does not show the group's base yet")

    def _followed(
        self, group: str, topic_of: Callable[[str], ModelTopic], checkpoint: Checkpoint | None
    ) -> ModelTopic:
        """The group may have been started at the same moment as its followers."""
        deadline = time.monotonic() + _FOLLOW_TIMEOUT
        while not self.admin.describe(model_topic_of(group)) and time.monotonic() < deadline:
            self._pause()
        topic = topic_of(group)
        self._check_owner(checkpoint, topic)
        while not (is_seeded := topic.load(checkpoint)) and time.monotonic() < deadline:
            self._pause()
        if not (is_seeded and topic.fold.replica):
            raise TopicError(f'group "{group}" has no model; follow one that learns')
        return topic

    def _pause(self) -> None:
        self.on_progress()
        time.sleep(0.2)

    def _check_owner(self, checkpoint: Checkpoint | None, topic: ModelTopic) -> None:
        if self.checkpoints and checkpoint:
            self.checkpoints.check_owner(checkpoint[0], topic.group, topic.name, topic.id)

    def _check(self, topics: ModelTopics) -> None:
        stored, given = topics.own.fold.ledger.fixed_options, self.settings.fixed_options
        if stored != given:
            was, now = (" ".join(f"{k} {v}" for k, v in each.items()) for each in (stored, given))
            raise OptionError(
                f'group "{self.settings.group}" was started with {was}, not {now}; '
                f"give the same options, or {NEW_GROUP}"
            )
        check_identities(self.admin, topics.topic_ids)
        self.choice.check(topics.replica.committed, "the group's model")
