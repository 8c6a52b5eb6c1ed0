"""The join's state, without a broker."""

import math
import random
import tracemalloc

import msgspec
import pytest

from consumers.worker.late_labels.records import Event, Events, LateLabel, packed, unpacked
from consumers.worker.late_labels.window import Changes, Window
from consumers.worker.ledger import HistoryError, Ledger


def label(id_, value):
    return LateLabel(id_, b"", value, None, "labels", 0, 0, 0)


def add(window, message, offset, changes):
    adder = window.add_events if isinstance(message[0], Event) else window.add_labels
    adder(message, offset, offset, changes)


def state_of(window):
    return list(window.events.items()), list(window.labels.items()), window.nbytes


@pytest.mark.parametrize("takes_corrections", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_a_replay_from_the_ledger_rebuilds_the_same_window(seed, takes_corrections):
    """With ids that are used again, and a wait and a bound that keep changing."""
    chance, window, log = random.Random(seed), Window(0, takes_corrections), []
    ledger = Ledger(group="g", fixed_options={}, topic_ids={}, covered={})
    for offset in range(300):
        ids = [str(chance.randrange(40)) for _ in range(chance.randint(1, 3))]
        events = [Event(id_, b"{}", label=chance.choice([None, None, "a"])) for id_ in ids]
        log.append(chance.choice([events, [label(id_, chance.choice("ab")) for id_ in ids]]))
        add(window, log[-1], offset, Changes())
        deadline, bound = offset - chance.randint(5, 60), chance.randint(3000, 20_000)
        if chance.random() < 0.3 and (cut := window.cut(offset, deadline, bound, Changes())):
            assert window.nbytes <= bound
            ledger.advance([], [cut])

        replayed, cuts = Window(0, takes_corrections), {cut.at: cut for cut in ledger.cuts}
        for earlier in range(ledger.replay_from(0), offset + 1):
            add(replayed, log[earlier], earlier, Changes())
            if earlier in cuts:
                replayed.repeat(cuts[earlier])
        assert state_of(replayed) == state_of(window)
    assert ledger.replay_from(0) > 200
    assert len(ledger.cuts) < 30


def test_a_flood_of_events_does_not_push_out_early_labels():
    window, changes = Window(0, True), Changes()
    add(window, [label("last", "fraud")], 0, changes)
    for offset in range(1, 1000):
        add(window, [Event(str(offset), b"{}")], offset, changes)
        window.cut(offset, -math.inf, 10_000, changes)
    add(window, [Event("last", b"{}")], 1000, changes)
    assert [name for _, name in changes.labelled] == ["fraud"]
    assert changes.counts["evicted"] == len(changes.ended) > 900


def test_the_charge_for_each_event_and_label_covers_what_it_takes():
    events = [Event(f"p{n}", b"x" * 100, "ok", time=float(n)) for n in range(22_000)]
    messages = [message for _, message in packed(Events, events, 1)]
    labels = msgspec.msgpack.encode([label(event.id, "fraud") for event in events])
    tracemalloc.start()
    try:
        window = Window(0, True)
        for offset, message in enumerate(messages, start=1000):
            add(window, unpacked(message, "").records(), offset, Changes())
        assert tracemalloc.get_traced_memory()[0] < window.nbytes
        add(window, msgspec.msgpack.decode(labels, type=list[LateLabel]), 5000, Changes())
        assert tracemalloc.get_traced_memory()[0] < window.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("value", [None, b"", b"hello", b"\x92\xa6Events\x91\x91\x01"])
def test_a_strangers_record_is_refused(value):
    with pytest.raises(HistoryError, match="not a sound join record"):
        unpacked(value, "g.join[0]@0")
