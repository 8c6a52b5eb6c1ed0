"""How to reach Kafka: the options that `run`, `export`, `send` and `demo` share."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from consumers.cli.options import Command, option_group
from consumers.kafka import CLIENTS, connect
from consumers.kafka.properties import Properties, read_properties

if TYPE_CHECKING:
    from consumers.kafka.client import Client


@dataclass(frozen=True, repr=False)
class KafkaChoice:
    """The cluster, client and properties that the options name.

    `brokers` is None without -b, and `properties` may then name them.
    """

    brokers: str | None
    client: str
    properties: dict[str, str]

    def connect(self) -> Client:
        # Its log is tracebacks and retries. What matters in it comes out in the adapter's errors.
        """A client for the chosen cluster."""
        logging.getLogger("kafka").propagate = False
        return connect(Properties(self.brokers, self.properties), self.client)


def _choice(
    brokers: str | None,
    client: str,
    pairs: tuple[str, ...],
    property_file: Path | None,
    schema_registry: str | None = None,
) -> KafkaChoice:
    registry = {"schema.registry.url": schema_registry} if schema_registry else {}
    return KafkaChoice(brokers, client, read_properties(property_file, pairs) | registry)


_CONNECTION: list[Callable[[Command], Command]] = [
    click.option("-b", "--brokers", metavar="HOST:PORT", help="One or more, with commas."),
    click.option("--client", type=click.Choice(CLIENTS), default=CLIENTS[0], show_default=True),
    click.option(
        "-X",
        "--property",
        "pairs",
        metavar="KEY=VALUE",
        multiple=True,
        help="A Kafka client property, as kcat takes it.",
    ),
    click.option(
        "-F",
        "--property-file",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="A file of such properties: the place for secrets.",
    ),
]
_REGISTRY = click.option(
    "--schema-registry", metavar="URL", help="Read Avro, JSON Schema and Protobuf messages."
)

# Each of these gives a `kafka` argument.
kafka_options = option_group("kafka", _CONNECTION, _choice)
kafka_and_registry_options = option_group("kafka", [*_CONNECTION, _REGISTRY], _choice)
