"""The failures that a user can act on. Each message says what, where and what to do."""


class StreamNBError(Exception):
    """The base of them all. The command line prints it as one line and exits with 1."""


class InputError(StreamNBError, ValueError):
    """A record or file cannot be used. The model is unchanged."""


class UnknownFieldsError(InputError):
    """A record that is only to be answered has values, but none of the model's fields."""


class OptionError(StreamNBError, ValueError):
    """Options are invalid, or contradict each other or a stored model. The exit code is 2."""


class ModelFileError(StreamNBError):
    """A model file or a record of a model topic is damaged, foreign or too new."""


class MissingExtraError(StreamNBError, ImportError):
    """A feature needs a library that is not installed by default."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra; in a clone of stream-nb, run: '
            f'pip install ".[{extra}]"'
        )
