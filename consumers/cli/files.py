"""The commands that work on files: learn, predict, evaluate and merge."""

import logging
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from consumers.cli.options import (
    answer_options,
    check_model_name,
    decision_options,
    model_options,
    record_options,
)
from consumers.cli.reading import reading_options
from consumers.files.readers.settings import ReadSettings
from consumers.model_choice import ModelChoice
from stream_nb.errors import InputError, OptionError, StreamNBError

if TYPE_CHECKING:
    from consumers.step import StepSettings
    from stream_nb.model import Model

log = logging.getLogger(__name__)

_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_MODEL = click.Path(exists=True, dir_okay=False)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)

_save = click.option("--save", metavar="MODEL", type=_OUTPUT, required=True, help="Where to save.")
_skip_bad_rows = click.option(
    "--skip-bad-rows", is_flag=True, help="List bad rows and carry on, instead of stopping."
)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_INPUT)
@_save
@click.option("--from-model", metavar="MODEL", type=_MODEL, help="Add to what this model knows.")
@click.option("--resume", is_flag=True, help="Carry on from where an interrupted run stopped.")
@click.option(
    "--checkpoint-every",
    metavar="SECONDS",
    type=click.FloatRange(0),
    default=10.0,
    show_default=True,
    help="How often to save MODEL.checkpoint, for --resume.",
)
@record_options
@model_options
@reading_options
@_skip_bad_rows
def learn(
    files: tuple[str, ...],
    save: Path,
    from_model: str | None,
    resume: bool,
    checkpoint_every: float,
    settings: StepSettings,
    model_choice: ModelChoice,
    reading: ReadSettings,
    skip_bad_rows: bool,
) -> None:
    """Learn a model from files.

    A FILE is CSV, TSV, JSON Lines or Parquet, gzipped or not; - is standard input.
    """
    from consumers.files.file_run import FileRun
    from consumers.files.learning import learn_files, resumed
    from stream_nb.models import load

    _check_output(save, files)
    check_model_name(save)
    _unwind_on_termination()
    bookmark = None
    if resume and (earlier := resumed(save, files, settings.label)):
        model, bookmark = earlier
        model_choice.check(model, "the run being resumed")
    elif from_model:
        model = model_choice.adopt(load(from_model), from_model)
    else:
        model = model_choice.build()
    run = FileRun(model, settings, reading, skip_bad_rows)
    learn_files(run, files, save, bookmark, checkpoint_every)
    _log_saved(model, save)


@click.command()
@click.argument("model_path", metavar="MODEL", type=_MODEL)
@click.argument("file", type=_INPUT)
@click.option("-o", "--output", metavar="FILE", type=_OUTPUT, help="[default: standard output]")
@click.option(
    "--output-format",
    type=click.Choice(["csv", "jsonl"]),
    help="[default: by the output's name, or csv]",
)
@click.option("--id-column", metavar="NAME", help="What to call the id or row number.")
@click.option("--prediction-column", metavar="NAME", default="prediction", show_default=True)
@click.option("--probabilities", is_flag=True, help="Add each class's probability to a CSV.")
@answer_options
@reading_options
@_skip_bad_rows
def predict(
    model_path: str,
    file: str,
    output: Path | None,
    output_format: str | None,
    id_column: str | None,
    prediction_column: str,
    probabilities: bool,
    settings: StepSettings,
    reading: ReadSettings,
    skip_bad_rows: bool,
) -> None:
    """Predict each record of a file. The model learns nothing."""
    from consumers.files.file_run import FileRun
    from consumers.files.predicting import Layout, predict_file
    from stream_nb.models import load
    from stream_nb.wording import shown

    output = None if output == Path("-") else output
    _check_output(output, [model_path, file])
    _unwind_on_termination()
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix if output else ""
    if not output_format and suffix in (".parquet", ".tsv", ".xlsx"):
        raise OptionError(f"predictions are written as .csv or .jsonl, not as {suffix}")
    output_format = output_format or ("jsonl" if "json" in suffix else "csv")
    model = load(model_path)
    if not model.records:
        raise InputError(f"{model_path} has learned nothing yet")
    for label in (*settings.decisions.thresholds, *(settings.prior or ())):
        if not model.has_class(label):
            raise OptionError(
                f"a threshold or prior names class {shown(label)}, which the model lacks; it has"
                f" {', '.join(map(shown, model.labels[:10]))}"
            )
    layout = Layout(output_format, id_column, prediction_column, probabilities)
    count = predict_file(FileRun(model, settings, reading, skip_bad_rows), file, output, layout)
    if output:
        log.info("wrote %s predictions to %s", f"{count:,}", output)


@click.command()
@click.argument("file", type=_INPUT)
@click.option("--test", metavar="FILE", type=_INPUT, help="Learn FILE, then score this one.")
@click.option(
    "--split",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Hold out a random share of FILE, such as 0.3.",
)
@click.option("--shuffle", is_flag=True, help="Learn in random order. Holds FILE in memory.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For --split and --shuffle.")
@click.option(
    "--label-delay",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="Learn each record only after N more have been predicted.",
)
@click.option(
    "--positive", metavar="CLASS", help="Which of two classes is sought. [default: rarer]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--report", metavar="FILE.html", type=_OUTPUT, help="Also write a page of charts.")
@decision_options
@model_options
@reading_options
@_skip_bad_rows
def evaluate(
    file: str,
    test: str | None,
    split: float | None,
    shuffle: bool,
    seed: int,
    label_delay: int,
    positive: str | None,
    as_json: bool,
    report: Path | None,
    settings: StepSettings,
    model_choice: ModelChoice,
    reading: ReadSettings,
    skip_bad_rows: bool,
) -> None:
    """Measure how well a model learns a file.

    Each record is predicted and then learned, unless --test or --split holds some out.
    """
    import msgspec

    from consumers.files.evaluating import Evaluator, Plan
    from consumers.files.file_run import FileRun
    from consumers.files.report.summary_tables import summary_text
    from stream_nb.storage.atomic import replacing

    plan = Plan(file, test, split, shuffle, seed, label_delay)
    _check_output(report, filter(None, [file, test]))
    if report:  # Before the work, in case the extra is missing.
        from consumers.files.report.page import report_page

    run = FileRun(model_choice.build(), settings, reading, skip_bad_rows)
    evaluator = Evaluator(run, plan, watch_drift=report is not None)
    summary = evaluator.evaluate().summary(positive)
    if report:
        page = report_page(plan, summary, run.model, evaluator.drifts)
        with replacing(report) as page_file:
            page_file.write(page.encode(errors="replace"))
        log.info("wrote %s", report)
    if as_json:
        omitted = {"skipped": run.skipped, "unlabelled": evaluator.unlabelled}
        click.echo(msgspec.json.encode(msgspec.to_builtins(summary) | omitted))
    else:
        click.echo(summary_text(summary))


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=_MODEL)
@_save
def merge(models: tuple[str, ...], save: Path) -> None:
    """Combine models into the one that all their records would give."""
    from stream_nb.models import load

    _check_output(save, [])
    check_model_name(save)
    if len({Path(path).resolve() for path in models}) < len(models):
        raise OptionError("a model is given twice, so its records would be counted twice")
    merged = load(models[0])
    for path in models[1:]:
        other = load(path)
        try:
            merged.merge(other)
        except StreamNBError as error:
            raise type(error)(f"{path} does not merge with {models[0]}: {error}") from None
    merged.save(save)
    _log_saved(merged, save)


def _check_output(output: Path | None, inputs: Iterable[str]) -> None:
    """Fail before the work, and not after it."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise OptionError(f"cannot write {output}: there is no folder {output.parent}")
    if output.is_file() and any(path != "-" and output.samefile(path) for path in inputs):
        raise OptionError(f"{output} is an input, and would be overwritten; choose another name")


def _log_saved(model: Model, path: Path) -> None:
    log.info("saved %s: %s records, %d classes", path, f"{model.records:,}", len(model.classes_))


def _unwind_on_termination() -> None:
    """Make SIGTERM unwind the stack as Ctrl-C does, so that a draft of the output is removed."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))


COMMANDS = [learn, predict, evaluate, merge]
