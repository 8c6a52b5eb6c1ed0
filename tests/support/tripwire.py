"""A real client that reports each step of a commit or snapshot, for a test to strike there."""

from collections import Counter

from consumers.worker.model_log.entries import read_piece

COMMIT_STEPS = ("answers written", "delta written", "offsets sent", "delta committed")
SNAPSHOT_STEPS = (
    "snapshot part written",
    "snapshot part committed",
    "snapshot written",
    "snapshot committed",
    "trimmed",
)


def at(step, action, time=1):
    """A hook that acts the `time`th time that a step is reached."""
    seen = Counter()

    def hook(reached):
        seen[reached] += 1
        if (reached, seen[reached]) == (step, time):
            action()

    return hook


class _Wrapper:
    def __init__(self, inner, hook):
        self._inner, self._hook = inner, hook

    def __getattr__(self, name):
        return getattr(self._inner, name)


class Tripwire(_Wrapper):
    def producer(self, *arguments):
        return _Producer(self._inner.producer(*arguments), self._hook)

    def admin(self):
        return _Admin(self._inner.admin(), self._hook)


class _Admin(_Wrapper):
    def trim(self, partition, offset):
        self._inner.trim(partition, offset)
        self._hook("trimmed")


class _Producer(_Wrapper):
    _holds = "nothing"

    def begin(self):
        self._holds = "answers"
        self._inner.begin()

    def send(self, topic, value, *arguments, **options):
        if topic.endswith(".model"):
            piece = read_piece(value, topic)
            self._holds = piece.kind if piece.is_last else f"{piece.kind} part"
        self._inner.send(topic, value, *arguments, **options)

    def flush(self):
        self._inner.flush()
        self._hook(f"{self._holds} written")

    def send_offsets(self, offsets, assignment):
        self._inner.send_offsets(offsets, assignment)
        self._hook("offsets sent")

    def commit(self):
        self._inner.commit()
        self._hook(f"{self._holds} committed")
