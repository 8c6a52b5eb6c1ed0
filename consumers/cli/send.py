"""The command that feeds a topic from a file."""

import logging
from itertools import chain

import click

from consumers.cli.kafka_options import KafkaChoice, kafka_options
from consumers.cli.options import names_option
from consumers.cli.reading import reading_options
from consumers.files.readers.settings import Expected, ReadSettings
from stream_nb.kinds import Kind

log = logging.getLogger(__name__)


@click.command()
@click.argument("path", metavar="FILE")
@kafka_options
@click.option("--topic", required=True, help="Created if it is missing.")
@click.option(
    "--partitions", type=click.IntRange(1), help="Of a new topic. [default: the broker's]"
)
@click.option("--key", metavar="FIELD", help="The field to use as each message's key.")
@click.option("--label", metavar="FIELD", default="label", show_default=True)
@names_option("--category", "CSV columns to send as text, such as codes that look like numbers.")
@click.option(
    "--rate", metavar="N", type=click.FloatRange(0, min_open=True), help="Records a second."
)
@reading_options
def send(
    path: str,
    kafka: KafkaChoice,
    topic: str,
    partitions: int | None,
    key: str | None,
    label: str,
    category: tuple[str, ...],
    rate: float | None,
    reading: ReadSettings,
) -> None:
    """Put each record of a CSV, JSON Lines or Parquet FILE on a topic, as a JSON object.

    A FILE of - is standard input, and /dev/null only creates the topic.
    """
    from consumers import sending
    from consumers.files.readers.reader import json_messages

    client = kafka.connect()
    kinds = dict.fromkeys(category, Kind.CATEGORY)
    expected = Expected(label, [key] if key else [], category, kinds.get)
    read = json_messages(path, reading, expected)
    first = next(read, [])  # A file that cannot be read leaves no new topic.
    if key:
        sending.check_key(first, key)
    chunks = chain([first], read)
    count = sending.send(
        client, topic, sending.paced(chunks, rate) if rate else chunks, key, partitions
    )
    log.info("sent %s records to %s", f"{count:,}", topic)


COMMANDS = [send]
