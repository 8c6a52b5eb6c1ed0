"""Logs as plain text, one line to a message."""

import logging

from stream_nb.wording import escaped


class TextFormatter(logging.Formatter):
    """Writes each message on one line, so that no name in it can forge a line or drive a terminal.

    A traceback keeps its lines.
    """

    def formatMessage(self, record: logging.LogRecord) -> str:
        """The message alone, escaped."""
        return escaped(record.message)

    def format(self, record: logging.LogRecord) -> str:
        """The message and any traceback, escaped."""
        return "\n".join(map(escaped, super().format(record).split("\n")))
