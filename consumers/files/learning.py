"""Learning from files, with a checkpoint from which an interrupted run carries on."""

import hashlib
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from consumers.files.file_run import FileRun
from consumers.files.readers.chunks import Chunk
from consumers.files.readers.source import source_name
from consumers.files.retuning import retune_if_sorted
from stream_nb.errors import InputError, OptionError
from stream_nb.model import Model
from stream_nb.models import load_with_place

log = logging.getLogger(__name__)

_FINGERPRINT_BYTES = 2**20  # Thousands of rows at each end, yet instant for a file of any size.


class Bookmark(msgspec.Struct, forbid_unknown_fields=True):
    """How far a model has read. It is saved in the model's own file, so the two always agree."""

    label: str
    files: list[str | None]  # A fingerprint of each file begun, or None for a stream.
    place: int | None = None  # The last line learned of the last of them; None if it is done.
    learned: int = 0  # From these files. A model that began from another holds more.
    class_changes: int = 0


def checkpoint_path(save: Path) -> Path:
    """Where the checkpoint of a run that saves to `save` is kept."""
    return save.with_name(f"{save.name}.checkpoint")


def fingerprint(path: str) -> str | None:
    """A file's size and a hash of both its ends, which tell it wherever it has been moved.

    A stream has none.
    """
    if not os.path.isfile(path):
        return None
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        digest = hashlib.sha256(file.read(_FINGERPRINT_BYTES))
        file.seek(max(size - _FINGERPRINT_BYTES, 0))
        digest.update(file.read())
    return f"{size}:{digest.hexdigest()}"


def resumed(save: Path, paths: Sequence[str], label: str) -> tuple[Model, Bookmark] | None:
    """What an earlier run on these files left: its checkpoint, or else its finished model."""
    if streams := [path for path in paths if not os.path.isfile(path)]:
        raise OptionError(f"--resume needs files, and {source_name(streams[0])} is a stream")
    origin = next((path for path in (checkpoint_path(save), save) if path.exists()), None)
    if origin is None:
        log.info("there is no checkpoint, so learning starts at the beginning")
        return None
    model, place = load_with_place(origin)
    try:
        bookmark = msgspec.convert(place, Bookmark)
    except msgspec.ValidationError:
        bookmark = None
    if bookmark is None or bookmark.files != list(map(fingerprint, paths[: len(bookmark.files)])):
        raise InputError(
            f"{origin} was not learned from these files, in this order and unchanged; leave out"
            " --resume to start again, or use --from-model to add these files to a model"
        )
    if bookmark.label != label:
        raise OptionError(f"{origin} was learned with --label {bookmark.label}, not {label}")
    log.info("resuming from %s, with %s records learned", origin, f"{model.records:,}")
    return model, bookmark


def learn_files(
    run: FileRun, paths: Sequence[str], save: Path, start: Bookmark | None, interval: float
) -> None:
    """Learn the files in order, from `start` if it is given, and save the model.

    `save` is written only at the end. Until then, a checkpoint is, every `interval` seconds.
    """
    bookmark = start or Bookmark(run.settings.label, [])
    checkpoint, due = checkpoint_path(save), time.monotonic() + interval
    unlabelled, run.class_changes = 0, bookmark.class_changes
    for path in paths[len(bookmark.files) - (bookmark.place is not None) :]:
        learned_up_to, labelled = bookmark.place or 0, 0
        if bookmark.place is None:
            bookmark.files.append(fingerprint(path))
        with run.open(path, labelled=True) as chunks:
            for whole in chunks:
                chunk = _after(whole, learned_up_to)
                labels = run.process(chunk, learn=True, answer=False).labels
                learned = int((labels >= 0).sum())
                labelled, bookmark.learned = labelled + learned, bookmark.learned + learned
                unlabelled += len(labels) - learned
                bookmark.class_changes = run.class_changes
                if len(chunk) and time.monotonic() >= due and None not in bookmark.files:
                    bookmark.place = int(chunk.places[-1])
                    run.model.save(checkpoint, msgspec.to_builtins(bookmark))
                    due = time.monotonic() + interval
        run.check_learned(path, labelled or learned_up_to)
        bookmark.place = None
    if run.model.records == bookmark.learned:
        retune_if_sorted(run, paths)
    run.model.save(save, msgspec.to_builtins(bookmark))
    checkpoint.unlink(missing_ok=True)
    run.log_omissions(unlabelled)


def _after(chunk: Chunk, place: int) -> Chunk:
    if not place:
        return chunk
    rest = chunk.take(np.flatnonzero(chunk.places > place))
    rest.refused = {line: reason for line, reason in chunk.refused.items() if line > place}
    return rest
