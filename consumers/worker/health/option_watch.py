"""Options that look mistyped. No record need have a field, so only the stream can tell."""

import logging
from collections.abc import Iterator

from consumers.step import Outcome
from consumers.watches.spellings import Spellings
from consumers.worker.health.status import Status
from consumers.worker.settings import WorkerSettings
from stream_nb.model import Model
from stream_nb.wording import shown

log = logging.getLogger(__name__)

# Even a field that one record in a hundred has is all but sure to have come by then.
_ENOUGH_RECORDS = 1000


class OptionWatch:
    """A source of warnings about options that the stream never bears out. Each comes once."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings, self._spellings = settings, Spellings()
        self._has_seen_an_id = settings.step.id is None or not settings.output
        self._has_judged, self._classes = False, 0

    def observe(self, outcome: Outcome | None) -> None:
        """Note whether a batch had the id field."""
        if not self._has_seen_an_id and outcome and outcome.ids:
            self._has_seen_an_id = any(id_ is not None for id_ in outcome.ids)

    def warn(self, status: Status, model: Model, is_last: bool = False) -> None:
        """Log the warnings that are due. `is_last` judges even a short stream."""
        if len(model.labels) != self._classes and not self._settings.step.classes:
            self._classes = len(model.labels)
            while clash := self._spellings.clash(model.labels):
                log.warning(
                    "labels %s and %s are learned as two classes; --classes refuses all but"
                    " those that it lists", *map(shown, clash),
                )  # fmt: skip
        accepted = status.handled - status.records["dead_letter"] - status.records["tombstone"]
        if not self._has_judged and accepted >= (1 if is_last else _ENOUGH_RECORDS):
            self._has_judged = True
            for warning in self._warnings(status, model, accepted):
                log.warning("%s", warning)

    def _warnings(self, status: Status, model: Model, accepted: int) -> Iterator[str]:
        settings, step = self._settings, self._settings.step
        if not self._has_seen_an_id:
            yield f"no record so far has had the field {shown(step.id)}; check --id"
        if settings.follow or settings.label_topic:
            return
        if status.records["learned"]:
            for pattern in model.unmatched_declarations:
                yield f"no value so far has been learned for the declared field {shown(pattern)}"
        elif not model.records or (settings.from_model and accepted >= _ENOUGH_RECORDS):
            yield (
                f"nothing is learned: no record so far has had the field {shown(step.label)};"
                " check --label"
            )
