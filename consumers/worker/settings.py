"""What a worker is told."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import msgspec

from consumers.step import StepSettings
from consumers.worker.ledger import GroupDefaults
from stream_nb.errors import OptionError
from stream_nb.records.labels import Label, label_key

# A day covers labels that come from a nightly job.
_USUAL_WAIT = 24 * 3600.0
_LEGAL_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
# Half the default transaction timeout, which leaves the other half for the commit.
_LONGEST_TRANSACTION = 5.0


def model_topic_of(group: str) -> str:
    """The name of a group's model topic."""
    return f"{group}.model"


def milliseconds_of(time: str) -> int:
    """An ISO 8601 time as milliseconds since 1970. It is in UTC unless it says otherwise.

    >>> milliseconds_of("1970-01-01T00:00:02")
    2000
    """
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        raise OptionError(
            "--start-at takes earliest, latest, model, group:NAME or a time such as "
            f'2026-05-01T09:30:00Z, not "{time}"'
        ) from None
    return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """A worker's options, named as those of `stream-nb run`. Times are in seconds.

    `output`, `label_wait` and the step's `id`, if left out, are what the group last ran with.
    """

    group: str
    input: str
    output: str | None = None
    step: StepSettings = field(default_factory=StepSettings)
    follow: str | None = None
    from_model: Path | None = None
    start_at: str | None = None
    exit_at_end: bool = False
    max_refused: float = 0.9

    label_topic: str | None = None
    label_wait: float | None = None
    default_label: Label | None = None
    label_memory: int = 1 << 30

    checkpoint: Path | None = None
    checkpoint_every: float = 30.0
    dated_every: float = 3 * 3600.0
    keep_dated: int = 8

    commit_every: float = 0.1
    #: The least replay cost of deltas, in bytes, that is worth replacing with a snapshot.
    snapshot_after: int = 4 << 20
    #: How long the other workers get to read what a snapshot replaces.
    trim_delay: float = 5.0

    def __post_init__(self) -> None:
        topics = [*self.sources, self.model_topic, self.join_topic, self.dead_letters]
        topics += [self.output] if self.output is not None else []
        topics += [model_topic_of(self.follow)] if self.follow is not None else []
        for topic in topics:
            if not _LEGAL_NAME.fullmatch(topic):
                raise OptionError(
                    f'"{topic}" cannot name a topic; use up to 249 letters, digits, ".", "_" or "-"'
                )
        if self.follow == self.group:
            raise OptionError("--follow names another group; give the followers their own --group")
        if len(set(topics)) < len(topics):
            raise OptionError(
                "the input, labels, output and the group's own topics must all differ"
            )
        if self.follow and (self.from_model or not self.output):
            raise OptionError("--follow only answers: it needs --output, and takes no --from-model")
        if self.from_model and not self.start_at:
            raise OptionError(
                "--from-model needs --start-at, since the model may have learned part of the "
                "topic already; give earliest, latest, model, group:NAME or a time"
            )
        if self.start_at == "model" and not self.from_model:
            raise OptionError("--start-at model needs --from-model")
        if self.start_at not in (None, "earliest", "latest", "model") and not self.start_group:
            milliseconds_of(str(self.start_at))
        if not 0 <= self.max_refused <= 1:
            raise OptionError(f"--max-refused must be from 0 to 1, not {self.max_refused}")
        if self.commit_every > _LONGEST_TRANSACTION:
            raise OptionError("--commit-every is at most 5s: an open transaction holds up readers")
        self._check_late_labels()

    def _check_late_labels(self) -> None:
        if self.label_topic is None:
            if self.default_label is not None:
                raise OptionError("--default-label needs --label-topic")
            return
        if self.step.id is None:
            raise OptionError(
                "--label-topic needs --id, the field by which a label finds its event"
            )
        if self.follow:
            raise OptionError("--follow learns nothing, so it takes no --label-topic")
        if self.wait <= 0 or self.label_memory < 1 << 16:
            raise OptionError("--label-wait must be over 0, and --label-memory at least 64KiB")
        if self.default_label is not None:
            try:
                if self.step.checked(self.default_label) is None:
                    raise ValueError(
                        "it must not be empty or, unless --classes lists it, a word like NA"
                    )
            except ValueError as error:
                raise OptionError(f"--default-label: {error}") from None

    @property
    def wait(self) -> float:
        """How long an event waits for its label, in seconds."""
        return _USUAL_WAIT if self.label_wait is None else self.label_wait

    @property
    def defaults(self) -> GroupDefaults:
        """The options that later workers take over, as far as they are given here."""
        return GroupDefaults(self.output, self.step.id, self.label_wait)

    def completed(self, group: GroupDefaults) -> Self:
        """These settings, with the group's defaults for those that were left out.

        Forgetting one of these would lose answers, learn ids as words, or end waits early.
        """
        output, id_, wait = msgspec.structs.astuple(group.updated(self.defaults))
        return replace(self, output=output, step=replace(self.step, id=id_), label_wait=wait)

    @property
    def sources(self) -> list[str]:
        """The topics that others write."""
        return [self.input] if self.label_topic is None else [self.input, self.label_topic]

    @property
    def subscription(self) -> list[str]:
        """The topics that the worker's group member reads."""
        return [*self.sources, self.join_topic] if self.label_topic else self.sources

    @property
    def written(self) -> list[str]:
        """The topics that the worker writes."""
        optional = [self.output, self.label_topic and self.join_topic]
        return [self.model_topic, self.dead_letters, *filter(None, optional)]

    @property
    def join_topic(self) -> str:
        """The topic in which events and late labels meet."""
        return f"{self.group}.join"

    @property
    def model_topic(self) -> str:
        """The topic that holds the group's model."""
        return model_topic_of(self.group)

    @property
    def dead_letters(self) -> str:
        """The topic for messages that cannot be used."""
        return f"{self.group}.dead-letters"

    @property
    def start_group(self) -> str | None:
        """The group named by `--start-at group:NAME`, if any."""
        kind, _, name = (self.start_at or "").partition(":")
        return name if kind == "group" else None

    @property
    def fixed_options(self) -> dict[str, str]:
        """What all of a group's workers must agree on, for ever."""
        fixed = {"--input": self.input}
        fixed |= {"--follow": self.follow} if self.follow else {"--label": self.step.label}
        if self.label_topic:
            fixed |= {"--label-topic": self.label_topic, "--id": str(self.step.id)}
        if self.default_label is not None:
            fixed["--default-label"] = str(label_key(self.default_label))
        return fixed
