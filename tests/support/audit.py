"""The checker of exactly-once. It reads the topics as a user would, and trusts no worker."""

import json
from collections import Counter

from tests.support.traffic import encoded


def notes_of(letter):
    """A dead letter's own headers, without their prefix."""
    own = (pair for pair in letter.headers() if pair[0].startswith("stream-nb."))
    return {name.removeprefix("stream-nb."): value.decode() for name, value in own}


def assert_each_answered_once(wire, group, source, output, bad):
    """Each input has one prediction, with its key and id; or, if it is in `bad`, one dead letter
    with its bytes. Returns how many there were of each.
    """
    bad = set(map(encoded, bad))
    wanted, found = Counter(), Counter()
    for message in wire.read(source):
        place, value = (message.partition(), message.offset(), message.key()), message.value()
        if value in bad:
            wanted["dead letter", *place, value] += 1
        elif value is not None:
            wanted["prediction", *place, json.loads(value)["id"]] += 1
    for message in wire.read(output):
        answer = json.loads(message.value())
        place = answer["source"]["partition"], answer["source"]["offset"], message.key()
        found["prediction", *place, answer["id"]] += 1
    for letter in wire.read(f"{group}.dead-letters"):
        notes = notes_of(letter)
        if notes["topic"] != f"{group}.labels":
            place = int(notes["partition"]), int(notes["offset"]), letter.key()
            found["dead letter", *place, letter.value()] += 1
    missing, extra = wanted - found, found - wanted
    if missing or extra:
        raise AssertionError(
            f"{missing.total():,} answers are missing and {extra.total():,} are too many, "
            f"such as {[*missing][:2]} and {[*extra][:2]}"
        )
    return Counter(kind for kind, *_ in found)
