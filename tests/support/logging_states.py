"""Ways in which an application turns logging off."""

import logging
import logging.config
from contextlib import contextmanager


def _loggers():
    known = list(logging.root.manager.loggerDict.values())
    return [each for each in known if isinstance(each, logging.Logger)]


def _refuse(record):
    return False


SILENCERS = {
    "disable": logging.disable,
    # By default it disables every logger that exists.
    "dictConfig": lambda: logging.config.dictConfig({"version": 1}),
    "filters": lambda: [logger.addFilter(_refuse) for logger in _loggers()],
}


@contextmanager
def silenced(how):
    """Apply one of `SILENCERS`, or "nothing", and undo it at the end."""
    if how != "nothing":
        SILENCERS[how]()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        for logger in _loggers():
            logger.disabled = False
            logger.removeFilter(_refuse)
