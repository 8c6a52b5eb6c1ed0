"""The chaos run's input, and the truth about it."""

import zlib

from tests.support.traffic import CLASSES, Traffic, encoded

LABEL_PARTITIONS = 4
SLICES = 20


class Feed:
    def __init__(self, wire, group, seed, late_labels, default_label):
        self._traffic, self._late_labels = Traffic(seed), late_labels
        self._default_label = default_label
        self._input, self._labels = f"{group}.in", f"{group}.labels"
        self._producer = wire.producer(self._input, {"queue.buffering.max.messages": 2_000_000})
        self._failures = []
        self.records, self.truth, self.bad = [], [], []

    def slices(self, count):
        """Messages in the order of sending. An event's labels are in the slices around it."""
        chance, slices = self._traffic.random, [[] for _ in range(SLICES)]
        for _ in range(count):
            now = chance.randrange(SLICES)
            if chance.random() < 0.005:
                self.bad.append(self._traffic.bad_message())
                slices[now].append((self._input, self.bad[-1], None, chance.randrange(6)))
                continue
            record = self._traffic.record()
            label = record.get("label")
            if self._late_labels:
                record.pop("label", None)
                story = self._story(label) if label else []
                # One partition for each id, so that a correction follows what it corrects.
                partition = zlib.adler32(record["id"].encode()) % LABEL_PARTITIONS
                for when, told in zip(
                    sorted(chance.choices(range(SLICES), k=len(story))), story, strict=True
                ):
                    message = encoded({"id": record["id"], "label": told})
                    slices[when].append((self._labels, message, None, partition))
                label = label or self._default_label
            slices[now].append((self._input, encoded(record), record["id"], chance.randrange(6)))
            self.records.append(record)
            self.truth.append(label)
        return slices

    def _story(self, label):
        chance = self._traffic.random
        wrong = chance.choice([other for other in CLASSES if other != label])
        stories = [label], [label, label], [wrong, label], [label, wrong, wrong, label]
        return chance.choices(stories, (85, 6, 6, 3))[0]

    def send(self, messages):
        for message in messages:
            self._producer.produce(*message, on_delivery=self._delivered)
        self._producer.poll(0)

    def _delivered(self, error, _message):
        self._failures += [error] if error else []

    def flush(self):
        unsent = self._producer.flush(120)
        if unsent or self._failures:
            raise RuntimeError(f"the input could not be sent: {unsent} left, {self._failures[:1]}")
