"""The command that shows the worker at work."""

import logging
from functools import partial

import click

from consumers.cli.kafka_options import KafkaChoice, kafka_options
from consumers.kafka import CLIENTS


@click.command()
@kafka_options
def demo(kafka: KafkaChoice) -> None:
    """Run a worker on sample data, on a built-in broker unless -b names a cluster.

    On a cluster it leaves four small topics, whose names start with stream-nb-demo.
    """
    from consumers.demo import show
    from consumers.kafka.builtin_broker import BuiltinBroker

    worker_log = logging.getLogger("consumers.worker")
    click.get_current_context().call_on_close(partial(worker_log.setLevel, worker_log.level))
    worker_log.setLevel(logging.WARNING)
    if kafka.brokers or kafka.properties:
        show(kafka.connect(), click.echo)
    elif kafka.client == CLIENTS[0]:
        show(BuiltinBroker(), click.echo)
    else:
        raise click.UsageError(f"the built-in broker is {CLIENTS[0]}'s; give -b for {kafka.client}")


COMMANDS = [demo]
