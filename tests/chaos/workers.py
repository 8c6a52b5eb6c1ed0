"""`stream-nb run`, with a way to kill it at an exact step, and ways to break it."""

import os
import signal

from consumers.cli.kafka_options import KafkaChoice
from consumers.worker.transaction import Transaction
from stream_nb.replica import Replica
from tests.support.processes import command
from tests.support.tripwire import Tripwire


def _answer_outside_the_transaction():
    add, producers = Transaction.add, []

    def leaky_add(self, result, positions):
        if result and result.answers:
            output = self._settings.output
            producers[:] = producers or [self._client.producer([output])]
            producers[0].send_all(output, result.answers, result.keys)
            producers[0].flush()
            result.answers = []
        add(self, result, positions)

    Transaction.add = leaky_add


def _lose_one_deltas_learning():
    take_delta = Replica.take_delta

    def lose(self):
        if self.committed.records and take_delta(self):
            Replica.take_delta = take_delta
            self.discard()
            return b""
        return take_delta(self)

    Replica.take_delta = lose


SABOTAGE = {"answers": _answer_outside_the_transaction, "learning": _lose_one_deltas_learning}


def work(arguments, fatal_step, sabotage):
    """After SIGUSR1, the process kills itself when it next reaches `fatal_step`."""
    armed, connect = [], KafkaChoice.connect

    def hook(step):
        if armed and step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGUSR1, lambda *_: armed.append(True))
    KafkaChoice.connect = lambda self: Tripwire(connect(self), hook)
    if sabotage:
        SABOTAGE[sabotage]()
    command(arguments)
