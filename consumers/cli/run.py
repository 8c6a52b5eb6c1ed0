"""The commands that work on a group: run and export."""

import gc
import json
import logging
import re
import signal
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumers.cli.json_logs import JsonFormatter
from consumers.cli.kafka_options import KafkaChoice, kafka_and_registry_options, kafka_options
from consumers.cli.options import Command, answer_options, check_model_name, model_options
from consumers.model_choice import ModelChoice
from stream_nb.errors import OptionError, StreamNBError
from stream_nb.options import byte_count, seconds

if TYPE_CHECKING:
    from consumers.step import StepSettings

log = logging.getLogger(__name__)

_FILE = click.Path(dir_okay=False, path_type=Path)


def _parsed_by(convert: Callable[[str], float]) -> Callable[..., float | None]:
    def parse(_context: object, _option: object, value: str | None) -> float | None:
        try:
            return None if value is None else convert(value)
        except OptionError as error:
            raise click.BadParameter(str(error)) from None

    return parse


def _duration(flag: str, default: str | None, description: str) -> Callable[[Command], Command]:
    parse = _parsed_by(seconds)
    return click.option(
        flag, metavar="TIME", default=default, show_default=True, callback=parse, help=description
    )


def _label(_context: object, _option: object, value: str | None) -> object:
    """0 and false mean what they would in a message."""
    return (
        json.loads(value) if value and re.fullmatch(r"true|false|0|-?[1-9][0-9]*", value) else value
    )


def _address(_context: object, _option: object, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    host, _, port = value.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise click.BadParameter("expected PORT or HOST:PORT, such as 0.0.0.0:9100")
    return host or "127.0.0.1", int(port)


@click.command()
@kafka_and_registry_options
@click.option("--group", metavar="NAME", required=True, help="Names the model.")
@click.option("--input", metavar="TOPIC", required=True)
@click.option("--output", metavar="TOPIC", help="For predictions. [default: the group's, if any]")
@click.option("--follow", metavar="GROUP", help="Answer with that group's model; learn nothing.")
@click.option("--from-model", metavar="FILE", type=_FILE, help="What a new group starts from.")
@click.option(
    "--start-at",
    metavar="PLACE",
    help="Where a new group starts: earliest (the default), latest, a time, group:NAME, "
    "or model, the place of the checkpoint given as --from-model.",
)
@click.option("--exit-at-end", is_flag=True, help="Stop once the present input is covered.")
@click.option(
    "--max-refused",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    default=0.9,
    show_default=True,
    help="Stop if more of the recent records than this are dead letters.",
)
@click.option("--label-topic", metavar="TOPIC", help="Where labels come later. Needs --id.")
@_duration(
    "--label-wait",
    None,
    "How long an event waits. [default: the group's last, or 24h]",
)
@click.option(
    "--default-label",
    metavar="CLASS",
    callback=_label,
    help="For events that get none. Each event is then learned when its wait ends.",
)
@click.option(
    "--label-memory",
    metavar="SIZE",
    default="1GiB",
    show_default=True,
    callback=_parsed_by(byte_count),
    help="The most that the group's waiting events may take.",
)
@click.option("--checkpoint", metavar="FILE", type=_FILE, help="Keep the model in this file too.")
@_duration("--checkpoint-every", "30s", "How often to write it.")
@_duration("--dated-every", "3h", "How often to keep a dated copy of it.")
@click.option(
    "--keep-dated", type=click.IntRange(0), default=8, show_default=True, help="How many to keep."
)
@_duration("--commit-every", "100ms", "The longest that a transaction gathers records.")
@answer_options
@model_options
@click.option(
    "--metrics",
    metavar="[HOST:]PORT",
    callback=_address,
    help="Serve /metrics, /live and /ready, on 127.0.0.1 unless told otherwise.",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
def run(
    kafka: KafkaChoice,
    settings: StepSettings,
    model_choice: ModelChoice,
    metrics: tuple[str, int] | None,
    log_format: str,
    **options: Any,
) -> None:
    """Answer every record of a topic, and learn those with a label, exactly once.

    Start the same command again to add a worker. Ctrl-C or SIGTERM stops it cleanly.
    """
    if log_format == "json":
        for handler in logging.getLogger().handlers:
            handler.setFormatter(JsonFormatter())
    try:
        _work(kafka, {"step": settings, **options}, model_choice, metrics)
    except StreamNBError as error:
        if log_format == "text":
            raise
        log.error("%s", error)
        raise click.exceptions.Exit(2 if isinstance(error, OptionError) else 1) from None


def _work(
    kafka: KafkaChoice,
    options: dict[str, Any],
    model_choice: ModelChoice,
    metrics: tuple[str, int] | None,
) -> None:
    from consumers.worker import Worker, WorkerSettings

    settings = WorkerSettings(**options)
    worker = Worker(kafka.connect(), settings, model_choice)

    def stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process, which is safe too.
        worker.stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    # A batch is thousands of short-lived objects without cycles: collecting them is wasted time.
    gc.freeze()
    gc.set_threshold(200_000)
    with ExitStack() as stack:
        if metrics:
            from consumers.worker.health.monitoring import serving

            port = stack.enter_context(serving(worker.status, *metrics))
            log.info("metrics are at http://%s:%d/metrics", metrics[0], port)
        worker.run()


@click.command()
@kafka_options
@click.option("--group", metavar="NAME", required=True)
@click.option("--save", metavar="MODEL", type=_FILE, required=True, help="Where to save.")
def export(kafka: KafkaChoice, group: str, save: Path) -> None:
    """Save a group's current model from its topic. The group may be running."""
    from consumers.worker import current_model

    check_model_name(save)
    model, ledger = current_model(kafka.connect(), group)
    model.save(save, ledger.to_place())
    log.info("saved %s: %s records learned", save, f"{model.records:,}")


COMMANDS = [run, export]
