"""What one batch comes to: messages for the transaction, and facts for the status."""

from collections import Counter
from dataclasses import dataclass, field

from consumers.step import Outcome
from consumers.worker.dead_letters import DeadLetter
from consumers.worker.ledger import Cut
from stream_nb.records.labels import Label


@dataclass(slots=True)
class Result:
    """The output of one batch: the messages to write, and the counts for the status."""

    outcome: Outcome | None = None
    answers: list[bytes] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    #: How many messages were "handled", how many of those were a "tombstone", and so on.
    counts: Counter[str] = field(default_factory=Counter)

    # The rest is for late labels.
    #: Messages for the join topic, each with its partition.
    forwarded: list[tuple[int, bytes]] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    #: Each newly known label, with the prediction that was published for its event.
    scored: list[tuple[Label, Label]] = field(default_factory=list)
    #: The model's own spelling of those labels.
    classes: list[Label] = field(default_factory=list)
