"""The schedule of faults, and the check that follows it."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

from confluent_kafka import KafkaException

from consumers.kafka import CLIENTS
from consumers.kafka.client import Partition
from consumers.worker.ledger import Ledger
from stream_nb import load
from stream_nb.models import load_with_place
from tests.chaos.feed import LABEL_PARTITIONS, SLICES, Feed
from tests.chaos.workers import work
from tests.support.audit import assert_each_answered_once
from tests.support.processes import Process
from tests.support.statistics import assert_same_statistics, statistics
from tests.support.traffic import fitted
from tests.support.tripwire import COMMIT_STEPS
from tests.support.waiting import eventually
from tests.support.wire import Wire

WORKERS, PARTITIONS, BROKERS = 3, 6, 3
SESSION = 3.0
WORKER_FAULTS = ("kill_in_a_commit", "pause_past_the_session", "kill", "pause_briefly")
FAULTS = (*WORKER_FAULTS, "kill_a_broker", "pause_a_broker")


class Chaos:
    """The seed fixes the records and the faults. Their timing is the machine's."""

    def __init__(
        self, cluster, group, folder, *, seed, records, faults,
        client=None, late_labels=False, default_label=None, sabotage=None, kinds=FAULTS,
    ):  # fmt: skip
        self._cluster, self._group, self._folder = cluster, group, folder
        self._records, self._client, self._sabotage = records, client, sabotage
        self._label_wait = "60s" if late_labels else None
        self._default_label = default_label
        self._chance = random.Random(seed)
        self._faults = [kinds[number % len(kinds)] for number in range(faults)]
        self._chance.shuffle(self._faults)
        self._wire, self._input = Wire(cluster.address), f"{group}.in"
        self._wire.create(self._input, PARTITIONS)
        if late_labels:
            self._wire.create(f"{group}.labels", LABEL_PARTITIONS)
        self._feed = Feed(self._wire, group, seed, late_labels, default_label)
        self._workers = {}

    def run(self):
        started = time.monotonic()
        with ExitStack() as stack:
            stack.callback(lambda: [worker.kill() for worker in self._workers.values()])
            self._start_all()
            for number, fault in enumerate(self._faults, 1):
                share = self._records * number // len(self._faults)
                self._round(fault, share - len(self._feed.records) - len(self._feed.bad))
                print(f"{time.monotonic() - started:4.0f} s  {number}: {fault}", flush=True)
            self._drain()
        self._check()

    def _round(self, fault, records):
        """Strike while records flow, and go on once they flow again."""
        moment, before = self._chance.randrange(2, SLICES // 2), self._progress()
        with ExitStack() as healing:
            for number, messages in enumerate(self._feed.slices(records)):
                self._feed.send(messages)
                if number == moment:
                    healing.enter_context(getattr(self, f"_{fault}")())
                time.sleep(0.08)
        self._feed.flush()
        self._wait_for(lambda: self._progress() > before)

    def _progress(self):
        def offsets():
            with suppress(KafkaException):
                return [self._wire.group_offsets(self._group, self._input)]

        return sum(eventually(offsets)[0].values())

    def _wait_for(self, condition):
        def checked():
            for number, worker in self._workers.items():
                is_well = worker.exit_code is None or self._may_exit(number)
                assert is_well, f"worker {number} exited:\n{worker.log[-2000:]}"
            time.sleep(0.1)
            return condition()

        try:
            eventually(checked, patience=240)
        except AssertionError as failure:
            failure.add_note("\n".join(worker.whereabouts() for worker in self._workers.values()))
            raise

    def _may_exit(self, number):
        return False

    def _checkpoint(self, number):
        return self._folder / f"{self._group}-{number}.nb"

    def _start_all(self):
        for number in range(WORKERS):
            self._start(number)

    def _start(self, number):
        group = self._group
        arguments = [
            *("run", "-b", self._cluster.address, "--client", self._client or CLIENTS[number % 2]),
            *("--group", group, "--input", self._input, "--output", f"{group}.out"),
            *("--id", "id", "--numeric", "amount"),
            *("--checkpoint", self._checkpoint(number), "--checkpoint-every", "1s"),
            f"-Xsession.timeout.ms={SESSION * 1000:.0f}",
            f"-Xtransaction.timeout.ms={SESSION * 2000:.0f}",
        ]
        if number == 0:
            arguments.append("-Xgroup.instance.id=static")
        if self._label_wait:
            arguments += ["--label-topic", f"{group}.labels", "--label-wait", self._label_wait]
        if self._default_label:
            arguments += ["--default-label", self._default_label]
        # Any step before the commit itself is one at which a worker has something to lose.
        step = self._chance.choice(COMMIT_STEPS[:-1] if self._sabotage else COMMIT_STEPS)
        log = self._folder / f"{group}-{number}.log"
        seen = len(log.read_text()) if log.exists() else 0
        worker = self._workers[number] = self._launch(number, log, arguments, step)
        worker.own_log = lambda: worker.log[seen:]
        worker.has_started = lambda: "reading" in worker.own_log()

    def _launch(self, number, log, arguments, step):
        return Process(log, work, arguments, step, self._sabotage)

    def _victim(self):
        number = self._chance.randrange(WORKERS)
        return number, self._workers[number]

    def _replace(self, number):
        self._workers[number].kill()
        assert self._workers[number].exit_code == -signal.SIGKILL, self._workers[number].log[-2000:]
        if self._chance.random() < 0.3:
            self._checkpoint(number).unlink(missing_ok=True)
        self._start(number)

    @contextmanager
    def _kill(self):
        self._replace(self._victim()[0])
        yield

    @contextmanager
    def _kill_in_a_commit(self):
        number, worker = self._victim()
        self._wait_for(worker.has_started)
        worker.signal(signal.SIGUSR1)
        yield
        self._replace(number)

    @contextmanager
    def _paused(self, send, seconds):
        send(signal.SIGSTOP)
        wakes_at = time.monotonic() + seconds
        try:
            yield
            time.sleep(max(0, wakes_at - time.monotonic()))
        finally:
            send(signal.SIGCONT)

    def _pause_briefly(self):
        return self._paused(self._victim()[1].signal, 0)

    def _pause_past_the_session(self):
        return self._paused(self._victim()[1].signal, SESSION * self._chance.uniform(1.3, 2.5))

    def _pause_a_broker(self):
        node, seconds = self._chance.randrange(BROKERS), self._chance.uniform(2, 7)
        self._wait_for(self._is_replicated)
        return self._paused(lambda number: self._cluster.send_signal(node, number), seconds)

    @contextmanager
    def _kill_a_broker(self):
        node = self._chance.randrange(BROKERS)
        self._wait_for(self._is_replicated)
        self._cluster.kill(node)
        yield
        self._cluster.start(node)

    def _is_replicated(self):
        """Kafka itself promises nothing once two of three copies are gone."""
        with suppress(KafkaException):
            topics = self._wire.admin.list_topics(timeout=5).topics.values()
            return all(len(p.isrs) == BROKERS for t in topics for p in t.partitions.values())

    def _drain(self):
        if self._label_wait:
            self._label_wait = "1ms"  # Every label has been sent, so end the remaining waits.
            for number in range(WORKERS):
                self._replace(number)
        self._wait_for(lambda: all(map(self._has_saved_everything, range(WORKERS))))
        self._wait_for(lambda: all(worker.has_started() for worker in self._workers.values()))
        for worker in self._workers.values():
            worker.signal(signal.SIGTERM)
        for worker in self._workers.values():
            assert worker.wait() == 0, worker.log[-2000:]

    def _has_saved_everything(self, number):
        with suppress(FileNotFoundError, KafkaException):
            ledger = Ledger.from_place(load_with_place(self._checkpoint(number))[1], "checkpoint")
            for name in ledger.covered:
                ends = self._wire.offsets(name)
                if [ledger.next_offset(Partition(name, n)) for n in range(len(ends))] != ends:
                    return False
            # No event is left waiting once each join partition's last cut needs nothing older.
            last = {cut.partition: cut.replay_from > cut.at for cut in ledger.cuts}
            return sum(last.values()) == ledger.join_partitions

    def _check(self):
        feed, group = self._feed, self._group
        found = assert_each_answered_once(self._wire, group, self._input, f"{group}.out", feed.bad)
        assert found == Counter({"prediction": len(feed.records), "dead letter": len(feed.bad)})
        expected = fitted(feed.records, feed.truth)
        for number in range(WORKERS):
            model = load(self._checkpoint(number))
            assert model.records == expected.records, (
                f"worker {number} learned {model.records:,} records, not {expected.records:,}"
            )
            assert_same_statistics(model, expected)
            assert counts_of(model) == counts_of(expected), f"worker {number}'s counts differ"
        print(
            f"{found['prediction']:,} predictions and {found['dead letter']:,} dead letters, one "
            f"for each input; {WORKERS} models equal to one fit on {expected.records:,} records"
        )


def counts_of(model):
    """Whole numbers, which must be equal with no tolerance at all."""
    return {k: v for k, v in statistics(model).items() if k[3] in ("weight", "layer 0")}
