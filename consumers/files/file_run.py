"""Files fed through the step that the worker uses, with every bad row accounted for."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from consumers.files.chunks import Chunk, FrameChunk, JsonChunk
from consumers.files.progress import progress_bar
from consumers.files.reader import read_chunks
from consumers.files.settings import Expected, ReadSettings
from consumers.files.source import Source, open_source
from consumers.json_input import JsonDecoder
from consumers.step import Outcome, Step, StepSettings
from stream_nb.encoding.values import shown
from stream_nb.errors import InputError, OptionError
from stream_nb.model import Model
from stream_nb.options import KINDS
from stream_nb.table import Table, from_frame

log = logging.getLogger(__name__)


class FileRun:
    """One model's pass over some files."""

    def __init__(
        self, model: Model, settings: StepSettings, reading: ReadSettings, skip_bad_rows: bool
    ) -> None:
        self.model = model
        self.settings = settings
        self.step = Step(model, settings)
        self.skipped = 0
        self._reading = reading
        self._skip_bad_rows = skip_bad_rows
        self._decoder = JsonDecoder(settings.root, (*settings.reserved, *settings.copy))
        self._place = ""

    @contextmanager
    def open(self, path: str, labelled: bool) -> Iterator[Iterator[Chunk]]:
        """Yield a file's chunks. The caller must pass their refusals on to `refuse`."""
        with open_source(path) as source, progress_bar(source) as advance:

            def chunks() -> Iterator[Chunk]:
                for chunk in read_chunks(source, self._reading, self._expected()):
                    self._place = f"{source.name}, {source.unit}"
                    if isinstance(chunk, FrameChunk):
                        self._check_columns(source, chunk.frame.columns, labelled)
                    yield chunk
                    advance(len(chunk))

            yield chunks()

    def _expected(self) -> Expected:
        options, settings = self.model.options, self.settings
        declared = [name for kind in (*KINDS, "ignore") for name in getattr(options, kind)]
        fields = [*self.model.kinds, *declared, *settings.copy, *filter(None, [options.time])]
        return Expected(settings.label, settings.reserved[1:], fields, self.model.kind_of)

    def _check_columns(self, source: Source, columns: list[str], labelled: bool) -> None:
        settings = self.settings
        if settings.root is not None:
            raise OptionError(f"--root is for JSON Lines, and {source.name} is a table")
        wanted = [("--label", settings.label)] if labelled else []
        wanted += [("--id", name) for name in settings.reserved[1:]]
        wanted += [("--copy", name) for name in settings.copy]
        for option, name in wanted:
            if name not in columns and name.partition(".")[0] not in columns:
                listed = list(map(shown, columns))
                listed[6:-6] = ["..."] if len(listed) > 20 else listed[6:-6]
                raise InputError(
                    f"{source.name} has no column {shown(name)}; with {option}, choose one of"
                    f" {', '.join(listed)}; or, if that is not the header, give --header-line"
                )

    def table(self, chunk: Chunk) -> Table:
        if isinstance(chunk, JsonChunk):
            return self._decoder.decode(chunk.lines)
        return from_frame(chunk.frame_with_strays())

    def process(self, chunk: Chunk, learn: bool, answer: bool) -> Outcome:
        outcome = self.step.run(self.table(chunk), learn=learn, answer=answer)
        self.refuse(chunk.refused | refusals_by_place(chunk, outcome))
        return outcome

    def refuse(self, reasons: Mapping[int, str]) -> None:
        """Stop at the first of these places in the open file or, if told to skip, list them."""
        for place, reason in sorted(reasons.items()):
            problem = f"{self._place} {place}: {reason}"
            if not self._skip_bad_rows:
                raise InputError(f"{problem} (--skip-bad-rows leaves such rows out)")
            log.warning("skipped %s", problem)
            self.skipped += 1

    def log_omissions(self, unlabelled: int = 0) -> None:
        if self.skipped:
            log.warning("bad rows skipped: %s", f"{self.skipped:,}")
        if unlabelled:
            log.warning("rows with no %s: %s", shown(self.settings.label), f"{unlabelled:,}")


def refusals_by_place(chunk: Chunk, outcome: Outcome) -> dict[int, str]:
    return {int(chunk.places[row]): reason for row, reason in outcome.refused.items()}
