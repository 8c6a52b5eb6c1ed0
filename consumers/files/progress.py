"""A progress bar on standard error, if that is a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from consumers.files.readers.source import Source
from stream_nb.wording import escaped


@contextmanager
def progress_bar(source: Source) -> Iterator[Callable[[int], None]]:
    """Show a bar while a file is read. Yields a function that takes the records just read."""
    if not sys.stderr.isatty():
        yield lambda records: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    text = TextColumn("{task.description}: {task.fields[records]:,} records", markup=False)
    bar = Progress(
        *(text, BarColumn(), TimeRemainingColumn()),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(escaped(source.name), total=None, records=0)

    def advance(records: int) -> None:
        share = source.progress()
        records += bar.tasks[0].fields["records"]
        bar.update(task, total=None if share is None else 1, completed=share, records=records)

    terminal = sys.stderr
    handlers = [
        handler
        for handler in logging.getLogger().handlers
        if isinstance(handler, logging.StreamHandler) and handler.stream is terminal
    ]
    with bar:
        for handler in handlers:
            handler.setStream(sys.stderr)  # Now rich's stand-in, which writes above the bar.
        try:
            yield advance
        finally:
            for handler in handlers:
                handler.setStream(terminal)
