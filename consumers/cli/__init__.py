"""The `stream-nb` command. Each command imports what it needs when it runs, so help is quick."""

import atexit
import gc
import logging
import os
import sys
from typing import Any

import click

from consumers.cli import demo, files, inspect, run, send
from consumers.cli.text_logs import TextFormatter
from stream_nb.errors import OptionError, StreamNBError
from stream_nb.wording import escaped

_COMMANDS = [*run.COMMANDS, *send.COMMANDS, *demo.COMMANDS, *files.COMMANDS, *inspect.COMMANDS]


class _Misuse(click.ClickException):
    exit_code = 2


class _Program(click.Group):
    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        for option in cmd.params:
            if isinstance(option, click.Option) and option.envvar is None:
                flag = max(option.opts, key=len).lstrip("-")
                option.envvar = f"STREAM_NB_{flag.upper().replace('-', '_')}"
        super().add_command(cmd, name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(escaped(error.format_message()), error.ctx) from None
        except OptionError as error:
            raise _Misuse(escaped(str(error))) from None
        except StreamNBError as error:
            raise click.ClickException(escaped(str(error))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            raise click.ClickException(escaped(f"{place}{error.strerror or error}")) from None


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream-nb", message="%(package)s %(version)s")
def program() -> None:
    """Naive Bayes that learns continuously from Kafka, or from files.

    Any option can also come from the environment: --half-life from STREAM_NB_HALF_LIFE.
    """


for _command in _COMMANDS:
    program.add_command(_command)


def main() -> None:
    """Set up the process and its log, and run the command that was asked for."""
    # Together these save a third of a short command: collections that find nothing while numba
    # loads, a last one at exit, and BLAS threads that spin with no work.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(TextFormatter())
    logging.basicConfig(handlers=[handler])
    for package in ("stream_nb", "consumers"):
        logging.getLogger(package).setLevel(logging.INFO)
    program(prog_name="stream-nb")
