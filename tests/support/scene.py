"""One group on a real broker: its input, its workers, and the check of what they did."""

import json
import signal
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from consumers.kafka import Properties, connect
from consumers.step import StepSettings
from consumers.worker import Worker, WorkerSettings, current_model
from consumers.worker.model_log import entries
from tests.support import processes
from tests.support.audit import assert_each_answered_once
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import Traffic, encoded, fitted, new_model
from tests.support.tripwire import Tripwire
from tests.support.waiting import eventually
from tests.support.wire import Wire


class Running:
    """A worker on a thread."""

    def __init__(self, worker):
        self.worker, self.status = worker, worker.status
        self._outcome = Future()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        try:
            self._outcome.set_result(self.worker.run())
        except BaseException as error:
            self._outcome.set_exception(error)

    @property
    def has_ended(self):
        return self._outcome.done()

    def until(self, condition):
        """Wait for a condition, but not once the worker has failed."""

        def checked():
            if self.has_ended:
                self.wait()
            return condition()

        return eventually(checked)

    def until_learned(self, records):
        self.until(lambda: self.status.is_ready and self.worker.model.records == records)

    def wait(self):
        """Returns the worker, or raises what it raised."""
        self._outcome.result(120)
        return self.worker

    def stop(self):
        self.worker.stop()
        return self.wait()


class Scene(ExitStack):
    def __init__(self, address, client_name, group, folder):
        super().__init__()
        self.wire, self.client_name, self.folder = Wire(address), client_name, folder
        self.group, self.input, self.output = group, f"{group}.in", f"{group}.out"
        self.model_topic, self.dead_letters = f"{group}.model", f"{group}.dead-letters"
        self.properties = {"bootstrap.servers": address, "session.timeout.ms": "6000"}
        self.traffic, self.records, self.bad = Traffic(), [], []
        self._processes = 0

    def send(self, messages, topic=None, partition=None):
        """Dicts, bytes or None, dealt out over the partitions of the input."""
        topic = topic or self.input
        if not self.wire.exists(topic):
            self.wire.create(topic, 3)
        count, producer = len(self.wire.offsets(topic)), self.wire.producer(topic)
        for number, message in enumerate(messages):
            chosen = number % count if partition is None else partition
            producer.produce(topic, encoded(message), b"k%d" % number, chosen)
        assert producer.flush(60) == 0

    def feed(self, count, bad=0, labelled=0.8):
        records = [self.traffic.record(labelled) for _ in range(count)]
        spoiled = [self.traffic.bad_message() for _ in range(bad)]
        self.records += records
        self.bad += spoiled
        self.send(self.traffic.random.sample(records + spoiled, count + bad))
        return records

    @property
    def labelled(self):
        return sum("label" in record for record in self.records)

    def client(self, **properties):
        named = {name.replace("_", "."): value for name, value in properties.items()}
        return connect(Properties(None, self.properties | named), self.client_name)

    def settings(self, **settings):
        usual = {"group": self.group, "input": self.input, "output": self.output}
        return WorkerSettings(**(usual | {"step": StepSettings(id="id")} | settings))

    def start(self, model=None, hook=None, client=None, **settings):
        client = client or self.client()
        client = Tripwire(client, hook) if hook else client
        model = new_model() if model is None else model
        running = Running(Worker(client, self.settings(**settings), model))

        @self.callback
        def stop():
            with suppress(Exception):
                running.stop()

        return running

    def run(self, **settings):
        return self.start(exit_at_end=True, **settings).wait()

    def spawn(self, *arguments, command="run"):
        """`stream-nb run` as a process."""
        usual = ["--client", self.client_name, "--group", self.group]
        usual += [f"-X{name}={value}" for name, value in self.properties.items()]
        if command == "run":
            usual += ["--input", self.input, "--output", self.output]
            usual += ["--id", "id", "--numeric", "amount"]
        return self._process(processes.command, [command, *usual, *arguments])

    def spawn_doomed(self, step, time=1, number=signal.SIGKILL, **settings):
        arguments = self.properties, self.client_name, self.settings(**settings)
        return self._process(
            processes.work_until, step, time, number, *arguments, entries.PIECE_BYTES
        )

    def _process(self, target, *arguments):
        self._processes += 1
        process = processes.Process(self.folder / f"{self._processes}.log", target, *arguments)
        self.callback(process.kill)
        return process

    def answers(self, topic=None):
        return [json.loads(message.value()) for message in self.wire.read(topic or self.output)]

    def model(self, group=None):
        return current_model(self.client(), group or self.group)[0]

    def check(self, *models):
        """One answer for each input, and the statistics of one offline fit in every model."""
        assert_each_answered_once(self.wire, self.group, self.input, self.output, self.bad)
        expected = fitted(self.records)
        for model in (self.model(), *models):
            assert_same_statistics(model, expected)
