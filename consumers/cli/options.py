"""The options that several commands share. Each group reaches its command as one argument."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumers.model_choice import ModelChoice
from stream_nb.errors import OptionError
from stream_nb.kinds import DECLARABLE, PRESETS

if TYPE_CHECKING:
    from consumers.step import StepSettings

Command = Callable[..., Any]

_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".gz")


class _Names(click.types.StringParamType):
    envvar_list_splitter = ","  # A name may hold a space.


def check_model_name(path: Path) -> None:
    """Refuse to save a model over a data file, as a slip of the tab key would."""
    if path.suffix.lower() in _DATA_SUFFIXES and path.is_file():
        raise OptionError(f"{path} looks like data, and would be overwritten; choose another name")


def _split(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(part.strip() for value in values for part in value.split(",") if part.strip())


def names_option(flag: str, description: str) -> Callable[[Command], Command]:
    """An option that takes names, with commas or by being repeated, and gives a tuple."""
    return click.option(
        flag,
        type=_Names(),
        metavar="NAMES",
        multiple=True,
        help=description,
        callback=lambda _c, _p, v: _split(v),
    )


def _shares(flag: str, description: str) -> Callable[[Command], Command]:
    def parse(_context: object, _option: object, values: Sequence[str]) -> dict[str, float]:
        try:
            pairs = [value.rsplit("=", 1) for value in values]
            return {label: float(share) for label, share in pairs}
        except ValueError:
            raise click.BadParameter("expected CLASS=NUMBER, such as fraud=0.02") from None

    return click.option(flag, metavar="CLASS=P", multiple=True, help=description, callback=parse)


def _smoothing(_context: object, _option: object, value: str | None) -> float | str | None:
    return value if value in (None, "auto") else click.FLOAT(value)


def option_group(
    argument: str, options: list[Callable[[Command], Command]], build: Callable[..., object]
) -> Callable[[Command], Command]:
    """A decorator that adds `options`, and passes what `build` makes of them as `argument`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def grouped(**arguments: Any) -> Any:
            own = {name: arguments.pop(name) for name in names}
            return command(**arguments, **{argument: build(**own)})

        earlier = len(getattr(grouped, "__click_params__", []))
        for option in reversed(options):
            option(grouped)
        names = [option.name for option in grouped.__click_params__[earlier:]]  # type: ignore[attr-defined]
        return grouped

    return decorate


def _model_choice(**given: Any) -> ModelChoice:
    return ModelChoice({name: value for name, value in given.items() if value not in (None, ())})


def _step_settings(
    threshold: dict[Any, float] | None = None,
    prior: dict[Any, float] | None = None,
    min_confidence: float = 0.0,
    min_records: int = 0,
    **rest: Any,
) -> StepSettings:
    from consumers.step import StepSettings
    from stream_nb.answers.decisions import Decisions

    decisions = Decisions(threshold or {}, min_confidence, min_records)
    return StepSettings(decisions=decisions, prior=prior or None, **rest)


_MODEL = [
    click.option("--preset", type=click.Choice(list(PRESETS)), help="A textbook model."),
    *(names_option(f"--{kind}", kind.traits.declares) for kind in DECLARABLE),
    names_option("--ignore", "Fields to leave out."),
    click.option("--word-pairs/--no-word-pairs", default=None, help="Count pairs of words too."),
    click.option("--smoothing", metavar="auto|N", callback=_smoothing, help="[default: auto]"),
    click.option("--calibrate/--no-calibrate", default=None, help="[default: calibrate]"),
    click.option(
        "--half-life", metavar="N|6h|auto", help="Forget by records, by time, or as suits."
    ),
    click.option("--time", metavar="FIELD", help="The event's time, for a half-life such as 6h."),
    click.option("--max-memory", metavar="SIZE", help="[default: 1GiB]"),
]
_RECORD = [
    click.option("--label", metavar="FIELD", default="label", show_default=True),
    click.option("--id", metavar="FIELD", help="The field that identifies a record."),
    click.option("--root", metavar="PATH", help="Where the record is in a JSON envelope."),
    names_option("--classes", "The only labels allowed; a record with another is refused."),
]
_DECISION = [
    _shares("--threshold", "Predict CLASS whenever its probability is at least P."),
    _shares("--prior", "CLASS's true share, if the model learned from a skewed sample."),
    click.option(
        "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Predict null below it."
    ),
    click.option(
        "--min-records",
        type=click.IntRange(0),
        default=0,
        help="Predict null until so many are learned.",
    ),
]
_ANSWER = [
    click.option("--reasons", type=click.IntRange(0), default=0, help="Attach this many reasons."),
    click.option("--top", type=click.IntRange(0), help="List only this many probabilities."),
    names_option("--copy", "Input fields to repeat in each prediction."),
]

model_options = option_group("model_choice", _MODEL, _model_choice)

# Each of these gives a `settings` argument: for a command that learns, scores, or writes answers.
record_options = option_group("settings", _RECORD, _step_settings)
decision_options = option_group("settings", _RECORD + _DECISION, _step_settings)
answer_options = option_group("settings", _RECORD + _DECISION + _ANSWER, _step_settings)
