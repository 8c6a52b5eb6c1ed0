"""Files fed through the step that the worker uses, with every bad row accounted for."""

import fnmatch
import logging
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from consumers.codecs.json_input import JsonDecoder
from consumers.files.progress import progress_bar
from consumers.files.readers.chunks import Chunk, JsonChunk
from consumers.files.readers.columns import is_nearly_numbers
from consumers.files.readers.reader import read_ahead, read_chunks
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import Source, open_source, source_name
from consumers.step import Outcome, Step, StepSettings
from consumers.watches.spellings import Spellings
from stream_nb.errors import InputError, OptionError
from stream_nb.kinds import DECLARABLE, Kind
from stream_nb.model import Model
from stream_nb.records.table import Table, from_records
from stream_nb.wording import abridged, shown

log = logging.getLogger(__name__)

_VALUES_JUDGED = 100


class FileRun:
    """One model's pass over some files."""

    def __init__(
        self, model: Model, settings: StepSettings, reading: ReadSettings, skip_bad_rows: bool
    ) -> None:
        self.model = model
        self.settings = settings
        self.step = Step(model, settings)
        self.skipped = 0
        self.class_changes = 0  # From one learned row to the next.
        self._reading = reading
        self._skip_bad_rows = skip_bad_rows
        self._decoder = JsonDecoder(settings.root, (*settings.reserved, *settings.copy))
        self._spellings = Spellings()
        self._spellings.clash(model.labels)
        self._place = ""

    @contextmanager
    def open(self, path: str, labelled: bool) -> Iterator[Iterator[Chunk]]:
        """Yield a file's chunks. The caller must pass their refusals on to `refuse`."""
        with open_source(path) as source, progress_bar(source) as advance:
            read = read_chunks(source, self._reading, self._expected())

            def chunks() -> Generator[Chunk]:
                # A thread that waits on a pipe could not be stopped.
                for index, chunk in enumerate(read_ahead(read) if source.is_file else read):
                    self._place = f"{source.name}, {source.unit}"
                    if not (index or isinstance(chunk, JsonChunk)):
                        self._check_columns(source, chunk.names, labelled)
                    yield chunk
                    advance(len(chunk))

            with closing(chunks()) as opened:
                yield opened

    @contextmanager
    def reopen(self, path: str) -> Iterator[Iterator[Chunk]]:
        """Yield the chunks of a file that has been read before, without its notices."""
        notices = logging.getLogger(__package__)
        with ExitStack() as stack:
            stack.callback(notices.setLevel, notices.level)
            notices.setLevel(logging.ERROR)
            yield stack.enter_context(self.open(path, labelled=True))

    def _expected(self) -> Expected:
        settings = self.settings
        fields = [*self.model.kinds, *self._declared(), *settings.copy]
        return Expected(settings.label, settings.reserved[1:], fields, self.model.kind_of)

    def _declared(self) -> list[str]:
        """The names and patterns that the model's options give."""
        options = self.model.options
        names = [name for kind in (*DECLARABLE, "ignore") for name in getattr(options, kind)]
        return [*names, options.time] if options.time else names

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
        self._notice_absent(source, columns)

    def _notice_absent(self, source: Source, columns: list[str]) -> None:
        """Name the fields that the model has learned, or that an option names, and a file lacks."""
        used = [name for name, kind in self.model.kinds.items() if kind != Kind.IGNORED]
        present = {*columns}
        absent = [
            name
            for name in used or self._declared()
            if present.isdisjoint({name, name.partition(".")[0]})
            and (used or not fnmatch.filter(columns, name))
        ]
        if absent:
            listed = abridged(list(map(shown, absent)))
            log.warning("%s lacks %s, which the model expects", source.name, listed)

    def table(self, chunk: Chunk) -> Table:
        if not len(chunk):
            return from_records([])
        if isinstance(chunk, JsonChunk):
            return self._decoder.decode(chunk.lines)
        return chunk.table(self.settings.reserved)

    def process(self, chunk: Chunk, learn: bool, answer: bool) -> Outcome:
        table = self.table(chunk)
        known = self.model.kinds if isinstance(chunk, JsonChunk) else {}
        outcome = self.step.run(table, learn=learn, answer=answer)
        self.refuse(chunk.refused | refusals_by_place(chunk, outcome))
        if learn:
            labels = outcome.labels[outcome.labels >= 0]
            self.class_changes += int((labels[1:] != labels[:-1]).sum())
            as_they_came = dict.fromkeys(labels.tolist())
            self.check_spellings([outcome.classes[own] for own in as_they_came], chunk, table)
            if isinstance(chunk, JsonChunk):
                self._notice_quoted_numbers(table, known)
        return outcome

    def _notice_quoted_numbers(self, table: Table, known: Collection[str]) -> None:
        for name, kind in self.model.kinds.items():
            if kind == Kind.TEXT and name not in known and not self.model.options.kind_of(name):
                values = table.raw(name)[:_VALUES_JUDGED]
                if is_nearly_numbers(Counter(v for v in values if isinstance(v, str))):
                    log.warning(
                        "field %s is read as text, since its numbers are in quotes;"
                        " --numeric or --text settles it",
                        shown(name),
                    )

    def check_spellings(self, labels: Sequence[Any], chunk: Chunk, table: Table) -> None:
        """Stop if one of `labels`, which `table` brought, may be another's second spelling."""
        if not self.settings.classes and (clash := self._spellings.clash(labels)):
            given = table.raw(self.settings.label)
            place = chunk.places[given.index(clash[0]) if clash[0] in given else 0]
            raise InputError(
                f"{self._place} {place}: label {shown(clash[0])} is nearly the earlier"
                f" {shown(clash[1])};"
                " correct it or, if they are two classes, list all the classes in --classes"
            )

    def check_learned(self, path: str, labelled: int) -> None:
        """A model with no field would answer every record with the prior."""
        name, label = source_name(path), shown(self.settings.label)
        if not labelled:
            raise InputError(
                f"{name} has no usable record with a label in {label};"
                " if another field holds the class, name it with --label"
            )
        if set(self.model.kinds.values()) <= {Kind.IGNORED}:
            raise InputError(f"{name} has no field to learn from, beside {label}")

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
            hint = "; if a class is named like a missing value, such as NA, give --classes"
            log.warning(
                "rows with no %s: %s%s", shown(self.settings.label), f"{unlabelled:,}", hint
            )


def refusals_by_place(chunk: Chunk, outcome: Outcome) -> dict[int, str]:
    return {int(chunk.places[row]): reason for row, reason in outcome.refused.items()}
