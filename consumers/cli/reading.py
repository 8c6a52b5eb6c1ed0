"""The options that say how a file is written. They reach a command as one `reading` argument."""

import io
from collections.abc import Callable
from typing import Any

import click

from consumers.cli.options import Command, option_group
from consumers.files.readers.settings import FORMATS, ReadSettings


def _separator(_context: object, _option: object, value: str | None) -> str | None:
    value = "\t" if value in ("tab", r"\t") else value
    if value is not None and (len(value) != 1 or value not in "\t\x1f,;|:^~#@!&*/\\"):
        raise click.BadParameter("expected one sign such as ';' or '|', or the word tab")
    return value


def _encoding(_context: object, _option: object, value: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), value or "utf-8")
    except LookupError:
        raise click.BadParameter(f"{value} is not a text encoding; try cp1252 or utf-16") from None
    return value


def _read_settings(**given: Any) -> ReadSettings:
    return ReadSettings(**given)


_OPTIONS: list[Callable[[Command], Command]] = [
    click.option("--format", type=click.Choice(FORMATS), help="[default: from the file]"),
    click.option("--encoding", metavar="NAME", callback=_encoding, help="[default: utf-8]"),
    click.option(
        "--separator", metavar="CHAR", callback=_separator, help="[default: from the file]"
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="[default: from the file]"),
    click.option("--quotes/--no-quotes", default=None, help='Whether " encloses a cell.'),
    click.option(
        "--header-line", metavar="N", type=click.IntRange(1), help="Skip what is above it."
    ),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        help="A cell that means no value. Replaces the usual ones, such as NA, ? and null.",
    ),
]

reading_options = option_group("reading", _OPTIONS, _read_settings)
