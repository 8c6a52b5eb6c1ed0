"""A file's predictions, written as CSV or as the worker's JSON messages."""

import gzip
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import msgspec
import numpy as np
import polars as pl

from consumers.codecs.json_output import encode_answers
from consumers.files.file_run import FileRun
from consumers.files.readers.source import source_name
from consumers.step import Outcome, StepSettings
from stream_nb.errors import InputError, OptionError
from stream_nb.records.labels import label_text
from stream_nb.storage.atomic import replacing
from stream_nb.wording import shown

# A spreadsheet runs a cell that starts so, unless it is only a number or a lone sign.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z|[+-]+\Z)([\t\r]|\s*[=+\-@])")


@dataclass(frozen=True)
class Layout:
    """The format of a file of predictions, and which columns it has under what names."""

    format: str = "csv"
    id_column: str | None = None
    prediction_column: str = "prediction"
    probabilities: bool = False


def predict_file(run: FileRun, path: str, output: Path | None, layout: Layout) -> int:
    """Write a prediction for each record of `path`, and return how many.

    With no `output`, they go to standard output.
    """
    seen = written = 0
    with _opened(output) as file, run.open(path, labelled=False) as chunks:
        for chunk in chunks:
            outcome = run.process(chunk, learn=False, answer=True)
            if outcome.ids is None:  # A bad row keeps its number, so that the others keep theirs.
                unread = np.searchsorted(sorted(chunk.refused), chunk.places[outcome.rows])
                outcome.ids = (seen + 1 + outcome.rows + unread).tolist()
            seen += len(chunk) + len(chunk.refused)
            if not len(outcome.rows):
                continue
            if not written and all(value is None for value in outcome.ids):
                raise InputError(f"no record has the field {shown(run.settings.id)}, named by --id")
            if layout.format == "jsonl":
                file.write(_json_lines(outcome, run.settings, layout))
            else:
                frame = _frame(outcome, run.settings, layout)
                file.write(frame.write_csv(include_header=not written).encode())
            written += len(outcome.rows)
        if not written:
            raise InputError(f"there is no usable record in {source_name(path)}")
    run.log_omissions()
    return written


@contextmanager
def _opened(output: Path | None) -> Iterator[IO[bytes]]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    is_stream = output.exists() and not output.is_file()  # A pipe or device cannot be replaced.
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(output.open("wb") if is_stream else replacing(output))
        if output.suffix.lower() == ".gz":
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(output.name, "wb", 6, file)))
        yield file


def _json_lines(outcome: Outcome, settings: StepSettings, layout: Layout) -> bytes:
    messages = encode_answers(outcome, settings.top)
    names = {"id": layout.id_column or "id", "prediction": layout.prediction_column}
    if any(old != new for old, new in names.items()):
        answers = [msgspec.json.decode(message) for message in messages]
        _check_distinct([names.get(key, key) for key in answers[0]])
        renamed = ({names.get(key, key): value for key, value in a.items()} for a in answers)
        messages = list(map(msgspec.json.encode, renamed))
    return b"\n".join([*messages, b""])


def _frame(outcome: Outcome, settings: StepSettings, layout: Layout) -> pl.DataFrame:
    labels = _text_column(layout.prediction_column, [*outcome.classes, None])
    columns = [
        _text_column(layout.id_column or settings.id or "row", outcome.ids or []),
        labels.gather(np.where(outcome.predicted < 0, len(outcome.classes), outcome.predicted)),
    ]
    if layout.probabilities or settings.top:
        chances = outcome.probabilities.copy()
        if settings.top:
            unlisted = np.argsort(-chances, axis=1, kind="stable")[:, settings.top :]
            np.put_along_axis(chances, unlisted, np.nan, axis=1)
        columns.append(pl.Series("confidence", outcome.confidence))
        columns += [
            pl.Series(f"p_{label_text(label)}", column, nan_to_null=True)
            for label, column in zip(outcome.classes, chances.T, strict=True)
        ]
    if outcome.reasons is not None:
        reasons = [
            "; ".join(f"{feature} ({share:+.2f})" for feature, share in shares.items()) or None
            for shares in outcome.reasons
        ]
        columns.append(_text_column("reasons", reasons))
    columns += [_text_column(name, values) for name, values in outcome.copied.items()]
    _check_distinct([column.name for column in columns])
    return pl.DataFrame(columns)


def _check_distinct(names: list[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise OptionError(
            f"two output columns would be named {shown(twice[0])};"
            " change --id-column, --prediction-column or --copy"
        )


def _text_column(name: str, values: list[Any]) -> pl.Series:
    if set(map(type, values)) == {int} and max(map(abs, values)) < 2**63:
        return pl.Series(_cell(name), values, pl.Int64)
    return pl.Series(_cell(name), list(map(_cell, values)), pl.String)


def _cell(value: Any) -> str | None:
    """A value as a spreadsheet should show it, and never run it.

    >>> [_cell(value) for value in ("=1+1", "-1", 3.0, True)]
    ["'=1+1", '-1', '3', 'true']
    """
    if value is None:
        return None
    if isinstance(value, bool | list | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text
