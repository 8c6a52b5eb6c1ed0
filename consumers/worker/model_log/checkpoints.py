"""The checkpoint file, and the dated copies of it that make a rollback possible."""

import glob
import logging
import time
from datetime import UTC, datetime
from pathlib import Path

from consumers.worker.ledger import NEW_GROUP, Ledger
from consumers.worker.model_log.fold import Fold
from consumers.worker.settings import WorkerSettings
from stream_nb.errors import ModelFileError, StreamNBError
from stream_nb.model import Model
from stream_nb.models import load_with_place
from stream_nb.storage.atomic import replacing
from stream_nb.storage.upgrades import NewerFormatError

log = logging.getLogger(__name__)

_DATE = "%Y%m%dT%H%M%SZ"
_ANY_DATE = "[0-9]" * 8 + "T" + "[0-9]" * 6 + "Z"


Checkpoint = tuple[Ledger, Model]


class CheckpointError(StreamNBError):
    """The checkpoint cannot be written, or is not this group's."""


class Checkpoints:
    """The reader and writer of one checkpoint file and its dated copies."""

    def __init__(self, path: Path, settings: WorkerSettings) -> None:
        self._path, self._settings = Path(path), settings
        self._saved_position = -1
        self._tried_at = 0.0
        #: When the file was last known to be up to date, in seconds since 1970.
        self.saved_at = 0.0

    def read(self) -> Checkpoint | None:
        """The file's ledger and model, or None if there is no file."""
        try:
            model, place = load_with_place(self._path)
            return Ledger.from_place(place, str(self._path)), model
        except FileNotFoundError:
            return None
        except OSError as error:
            raise CheckpointError(f"{self._path}: {error.strerror}") from None
        except NewerFormatError:
            raise
        except ModelFileError as error:
            raise ModelFileError(
                f"{error}; move it away, and the worker will load the model from Kafka"
            ) from None

    def check_owner(self, ledger: Ledger, group: str, topic: str, topic_id: str) -> None:
        """Raise CheckpointError unless the ledger is of this group and model topic."""
        if ledger.group != group:
            raise CheckpointError(
                f'{self._path} is the checkpoint of group "{ledger.group}", not "{group}"; name '
                "another --checkpoint, and give this one as --from-model if it is the seed"
            )
        if ledger.topic_ids.get(topic) != topic_id:
            raise CheckpointError(
                f"{self._path} comes from another {topic}: that topic was deleted and made again, "
                f"or this is another cluster; {NEW_GROUP} model"
            )

    def save_if_due(self, fold: Fold) -> None:
        """Save if --checkpoint-every has passed. A failure is only logged."""
        if time.monotonic() - self._tried_at >= self._settings.checkpoint_every:
            try:
                self.save(fold)
            except CheckpointError as error:
                # Kafka holds the model, so a full disk need not stop the answers.
                log.error("%s", error)

    def save(self, fold: Fold) -> None:
        """Write the committed model and its place, if the place has moved."""
        self._tried_at = time.monotonic()
        if fold.replica and fold.ledger.position != self._saved_position:
            data = fold.replica.committed.to_bytes(fold.place().to_place())
            try:
                self._write(self._path, data)
                self._keep_dated(data)
            except OSError as error:
                raise CheckpointError(
                    f"cannot write the checkpoint {self._path}: {error.strerror}; nothing is "
                    "lost, since Kafka holds the model; make room or name another --checkpoint"
                ) from None
            self._saved_position = fold.ledger.position
        self.saved_at = time.time()

    def _keep_dated(self, data: bytes) -> None:
        path, keep, now = self._path, self._settings.keep_dated, time.time()
        if not keep:
            return
        pattern = f"{glob.escape(path.stem)}.{_ANY_DATE}{glob.escape(path.suffix)}"
        dated = sorted(path.parent.glob(pattern))
        if dated and dated[-1] > self._dated(now - self._settings.dated_every):
            return
        self._write(self._dated(now), data)
        for old in sorted({*dated, self._dated(now)})[:-keep]:
            old.unlink(missing_ok=True)

    def _dated(self, moment: float) -> Path:
        path = self._path
        return path.with_name(
            f"{path.stem}.{datetime.fromtimestamp(moment, UTC):{_DATE}}{path.suffix}"
        )

    @staticmethod
    def _write(path: Path, data: bytes) -> None:
        with replacing(path) as file:
            file.write(data)
