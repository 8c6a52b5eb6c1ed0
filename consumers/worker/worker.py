"""The worker's life: start, loop, recover, finish."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from consumers.codecs.registry import Registry
from consumers.kafka.client import (
    LATEST,
    Assignment,
    Client,
    FencedInstanceError,
    Offsets,
    Partition,
    Polled,
    TransientError,
)
from consumers.kafka.topics import reach, require
from consumers.model_choice import ModelChoice
from consumers.warm_up import warm_up
from consumers.watches.drift import DriftWatch
from consumers.watches.fields import FieldWatch
from consumers.worker.health.option_watch import OptionWatch
from consumers.worker.health.status import LABEL_OUTCOMES, Status
from consumers.worker.inputs import Inputs
from consumers.worker.late_labels import Forwarder, Join
from consumers.worker.late_labels.learning import Learner
from consumers.worker.ledger import GroupDefaults, Ledger
from consumers.worker.model_log.checkpoints import Checkpoints
from consumers.worker.model_log.entries import Declaration, pieces_of
from consumers.worker.model_log.snapshots import Snapshots
from consumers.worker.processor import Processor
from consumers.worker.result import Result
from consumers.worker.settings import WorkerSettings
from consumers.worker.startup.group_topics import check_identities, payload_limit
from consumers.worker.startup.startup import Startup
from consumers.worker.transaction import Transaction
from stream_nb.model import Model
from stream_nb.storage.upgrades import ENTRY

log = logging.getLogger(__name__)

# Each check costs a request for each topic, which is too much for every commit.
_CHECK_TOPICS_EVERY = 2.0
# Work resumes soon after an outage, which is not flooded with retries meanwhile.
_LONGEST_BACKOFF = 2.0
# A rejoin pauses the whole group, so it waits until the backoff has reached its longest.
_FAILURES_BEFORE_REJOINING = 10
# A dead worker's open transaction may not use up the 10 s that Docker allows after SIGTERM.
_EXIT_TIMEOUT = 5.0


class _StopRequestedError(Exception):
    """Ends a long read of the model topic."""


class _NewDefaultsError(Exception):
    """The worker has taken over an option from its group, and must be set up again."""


class Worker:
    """One member of a group. `run` blocks; `stop` may come from a signal or another thread.

    `model` is what a new group starts from, by default `NaiveBayes()`. An existing group's model
    must have the same options.
    """

    def __init__(
        self, client: Client, settings: WorkerSettings, model: Model | ModelChoice | None = None
    ) -> None:
        self.settings = self._given = settings
        self.status = Status(FieldWatch())
        self._client, self._undeclared = client, settings.defaults
        self._join: Join | None = None
        choice = ModelChoice.exactly(model) if isinstance(model, Model) else model
        self._choice = choice or ModelChoice()
        self._choice.build()  # Options that cannot work are refused before any topic is made.
        path = settings.checkpoint
        self._checkpoints = Checkpoints(path, settings) if path else None
        self._is_stopping = self._is_finishing = False
        self._failures = 0
        self._topics_checked_at = 0.0

    @property
    def model(self) -> Model:
        """The group's committed model, as far as this worker has read. Use it after `run`."""
        return self._topics.replica.committed

    def stop(self) -> None:
        """Ask `run` to commit what it has and return."""
        self._is_stopping = True

    def run(self) -> None:
        """Work until stopped. Raises `StreamNBError` only for what retrying cannot mend."""
        while True:
            with ExitStack() as stack, suppress(_NewDefaultsError):
                with suppress(_StopRequestedError):
                    self._start(stack)
                    self._work()
                    self._finish()
                return

    def _work(self) -> None:
        with suppress(_StopRequestedError):
            while not self._is_stopping and not self._has_reached_the_end():
                try:
                    self._poll_once()
                except TransientError as error:
                    self._recover(error)
                except FencedInstanceError as error:
                    self._inputs.note_fence(error)
                    self._recover(TransientError("the broker has fenced this group.instance.id"))

    def _poll_once(self) -> None:
        self.status.mark_alive()
        inputs, transaction = self._inputs, self._transaction
        if inputs.must_rejoin:
            inputs.rejoin()
        assignment = inputs.assignment
        if assignment is not None and assignment is not inputs.resumed:
            self._resume(assignment)
        batch = inputs.poll(transaction.poll_timeout())
        self.status.is_ready = assignment is not None and assignment is inputs.assignment
        if assignment is None or not self.status.is_ready:
            self._check_topics_if_due(())
            return

        for topic in self._topics.each:
            topic.follow()
        transaction.add(self._process(batch, assignment) if batch else None, batch.positions)
        if transaction.is_due(input_is_idle=not batch):
            self._commit(assignment)
        if not transaction.is_open:
            self._maintain(assignment)

    def _process(self, batch: Polled, assignment: Assignment) -> Result:
        started = time.monotonic()
        declare = partial(self._declare, assignment=assignment)
        if self._join is None:
            result = self._processor.process(batch, declare)
        else:
            # Declaring may commit, so it comes before anything is learned.
            events, labels, joined = map(batch.of_topic, self.settings.subscription)
            result = self._forwarder.events(events, declare) if events else Result()
            self._forwarder.labels(labels, result)
            self._join.process(joined, result)
        self.status.note(result)
        self._option_watch.observe(result.outcome)
        seconds = time.monotonic() - started
        self.status.on_timing("batch", seconds)
        self._inputs.adjust_batch_size(len(batch), seconds)
        return result

    def _declare(self, kinds: dict[str, str], assignment: Assignment) -> None:
        """Another worker may be declaring the same fields. Whoever is first in the topic wins."""
        if self._transaction.is_open:
            self._commit(assignment)
        self._transaction.publish(pieces_of(Declaration(kinds)))
        self._topics.own.catch_up()

    def _commit(self, assignment: Assignment) -> None:
        self._check_topics_if_due(assignment.partitions)
        started, fold = time.monotonic(), self._topics.own.fold
        learned = fold.replica.take_delta() if fold.replica else b""
        self._transaction.commit(fold.writer, learned, assignment)
        self.status.on_timing("commit", time.monotonic() - started)
        self.status.commit()
        self._failures = 0

    def _maintain(self, assignment: Assignment) -> None:
        self._check_topics_if_due(assignment.partitions)
        if self._join:
            self._join.maintain(self._topics.own.fold.ledger)
        if (self.settings.input, 0) in assignment.partitions:
            self._snapshots.advance()
        if self._checkpoints:
            self._checkpoints.save_if_due(self._topics.answering.fold)
        self.status.report()
        self._option_watch.warn(self.status, self.model)

    def _check_topics_if_due(self, partitions: Sequence[Partition]) -> None:
        """Also before a commit: a paused worker may wake to a topic that was made again."""
        if time.monotonic() - self._topics_checked_at >= _CHECK_TOPICS_EVERY:
            started = time.monotonic()
            check_identities(self._admin, self._topics.topic_ids)
            self._update_status(self._admin.offsets(partitions, LATEST))
            self._topics_checked_at = started

    def _update_status(self, ends: Offsets) -> None:
        status, ledger = self.status, self._topics.own.fold.ledger
        status.lag = {
            p.number if p.topic == self.settings.input else str(p): max(
                0, end - ledger.next_offset(p)
            )
            for p, end in ends.items()
        }
        if self._join:
            status.waiting_events = self._join.waiting_events
            status.waiting_bytes = self._join.waiting_bytes
        status.model_bytes, status.model_records = self.model.nbytes, self.model.records
        status.model_version = self._topics.answering.fold.ledger.position
        status.checkpoint_at = self._checkpoints.saved_at if self._checkpoints else 0.0

    def _resume(self, assignment: Assignment) -> None:
        """The one way back to work, after a rebalance and after any failure."""
        self.status.is_ready = False
        if self._transaction.is_open:
            self._drop_uncommitted()
        self._snapshots.abandon()
        check_identities(self._admin, self._topics.topic_ids)
        for topic in self.settings.written:
            require(self._admin, topic, "it was deleted; start the worker again to create it")
        self._transaction.reopen()
        starts = self._inputs.resume(assignment, self._catch_up)
        self._take_over_defaults()
        if self._join:
            self._join.restore(starts, self._topics.own.fold.ledger, self._on_progress)
        self._transaction.start_from(starts)
        places = ", ".join(f"{partition}@{offset}" for partition, offset in starts.items())
        log.info("reading %s", places or "nothing: other workers hold every partition")

    def _catch_up(self) -> Ledger:
        for topic in self._topics.each:
            topic.catch_up()
        return self._topics.own.fold.ledger

    def _drop_uncommitted(self) -> None:
        self._transaction.abandon()
        self._topics.own.fold.forget_uncommitted()
        self._snapshots.abandon()
        self.status.abandon()

    def _recover(self, error: TransientError) -> None:
        self.status.is_ready = False
        self.status.recoveries += 1
        self._drop_uncommitted()
        for topic in self._topics.each:
            topic.invalidate_position()
        self._inputs.resumed = None
        self._back_off(error)
        self._inputs.must_rejoin |= self._failures % _FAILURES_BEFORE_REJOINING == 0
        with suppress(TransientError, FencedInstanceError):
            # The failure may have been a rebalance, which only a poll lets go ahead.
            self._inputs.poll(0.1)

    def _back_off(self, error: TransientError) -> None:
        log.warning("%s; going back to the last commit", error)
        self._failures += 1
        self._on_progress()
        time.sleep(min(0.02 * 2 ** min(self._failures, 10), _LONGEST_BACKOFF))

    def _on_progress(self) -> None:
        self.status.mark_alive()
        if self._is_stopping and not self._is_finishing:
            raise _StopRequestedError

    def _start(self, stack: ExitStack) -> None:
        client, settings = self._client, self.settings
        registry = Registry(client.properties) if client.properties.registry else None
        self._admin = stack.enter_context(closing(reach(client, settings.input)))
        self._transaction = stack.enter_context(closing(Transaction(client, settings)))
        self._option_watch, self.status.fields.unwatched = (
            OptionWatch(settings),
            settings.step.reserved,
        )
        startup = Startup(
            client,
            self._admin,
            settings,
            self._transaction,
            self._checkpoints,
            self._choice,
            self._on_progress,
        )
        while True:
            try:
                with ExitStack() as attempt:
                    self._topics = attempt.enter_context(closing(startup.open()))
                    self._take_over_defaults()
                    self._declare_defaults()
                    self._get_ready(registry)
                    self._declare_format()
                    inputs = Inputs(client, self._admin, settings.group, settings.subscription)
                    self._inputs = attempt.enter_context(closing(inputs))
                    stack.enter_context(attempt.pop_all())
                    return
            except TransientError as error:
                self._transaction.abandon()
                self._back_off(error)

    def _take_over_defaults(self) -> None:
        """Also on each resume, since a worker that joins may have brought an output."""
        completed = self._given.completed(self._topics.own.fold.ledger.defaults)
        if completed != self.settings:
            log.info("running as the group last did, with %s", completed.defaults)
            self.settings, self.status.is_ready = completed, False
            raise _NewDefaultsError

    def _declare_defaults(self) -> None:
        """Once in a worker's life, or an old worker would undo a newer one's."""
        defaults = self._topics.own.fold.ledger.defaults
        if defaults.updated(self._undeclared) != defaults:
            self._transaction.publish(pieces_of(Declaration({}, self._undeclared)))
        self._undeclared = GroupDefaults()

    def _declare_format(self) -> None:
        """Stop the workers of an older release, just before this one is ready to take over.

        They would stop at a new join record too, but would take it for damage and not say to
        upgrade.
        """
        if self._topics.own.fold.ledger.topic_format < ENTRY.version:
            self._transaction.publish(pieces_of(Declaration({}, topic_format=ENTRY.version)))

    def _get_ready(self, registry: Registry | None) -> None:
        """The slow things, done before the group can be kept waiting for them."""
        settings, topics = self.settings, self._topics
        source = require(self._admin, settings.input, "create it again")
        self._ends = self._admin.offsets(source.partitions, LATEST)
        self._snapshots = Snapshots(topics.own, self._transaction.publish, self._admin, settings)
        if self._checkpoints:
            self._checkpoints.save(topics.answering.fold)
        room = payload_limit(self._admin, settings.output) if settings.output else 0
        self._transaction.dead_letter_limit = payload_limit(self._admin, settings.dead_letters)
        self._processor = Processor(settings, topics, registry, room)
        warm_up(self._processor.step.model.options, self._processor.step.settings)
        if settings.label_topic:
            partitions = topics.own.fold.ledger.join_partitions
            learner = Learner(settings, self._processor, topics)
            self._forwarder = Forwarder(settings, self._processor, partitions)
            self._join = Join(
                self._client, self._admin, settings, self._transaction, learner, partitions
            )
            self.status.labels.update(dict.fromkeys(LABEL_OUTCOMES, 0))
        if settings.output and not settings.follow:
            self.status.drift = DriftWatch()
        log.info(
            'group "%s" has learned %s records', topics.answering.group, f"{self.model.records:,}"
        )

    def _has_reached_the_end(self) -> bool:
        ledger = self._topics.own.fold.ledger
        if self._join:
            return self._join.has_reached_the_end(ledger)
        return self.settings.exit_at_end and ledger.covers(self._ends)

    def _finish(self) -> None:
        self._is_finishing, self.status.is_ready = True, False
        assignment = self._inputs.resumed
        try:
            if self._transaction.is_open and assignment and assignment is self._inputs.assignment:
                self._commit(assignment)
            if (assignment or self._checkpoints) and not self._transaction.is_open:
                for topic in self._topics.each:
                    topic.catch_up_past_trims(_EXIT_TIMEOUT)
                if assignment and (self.settings.input, 0) in assignment.partitions:
                    self._snapshots.finish()
        except (TransientError, FencedInstanceError) as error:
            log.warning("%s; the next worker will carry on from the last commit", error)
        if self._checkpoints:
            self._checkpoints.save(self._topics.answering.fold)
        self._update_status(
            {p: self._ends.get(p, 0) for p in assignment.partitions} if assignment else {}
        )
        self.status.report(is_last=True)
        self._option_watch.warn(self.status, self.model, is_last=True)
