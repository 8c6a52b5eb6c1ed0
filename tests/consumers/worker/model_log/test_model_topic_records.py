"""The fold of the model topic, without a broker: stored records, order, and damage."""

import json
import random
import zlib
from contextlib import suppress

import msgspec
import numpy as np
import pytest

from consumers.kafka.client import Partition
from consumers.worker.ledger import Cut, HistoryError, Range
from consumers.worker.model_log import entries
from consumers.worker.model_log.entries import Assembler, Delta, pieces_of, read_piece
from consumers.worker.model_log.fold import Fold, starting_point
from stream_nb.errors import InputError, ModelFileError
from stream_nb.storage.upgrades import PIECE, NewerFormatError
from tests.stored.make_stored_records import STORED, write_records
from tests.support.statistics import assert_same_statistics
from tests.support.traffic import fitted

RELEASED = {path.parent.name: path for path in STORED.glob("*/entries")}
INPUT = Partition("in", 0)


@pytest.fixture(scope="module", params=[*sorted(RELEASED), "current"])
def folder(request, tmp_path_factory):
    """Each released format's records, and this tree's."""
    if request.param in RELEASED:
        return RELEASED[request.param]
    write_records(fresh := tmp_path_factory.mktemp("entries"))
    return fresh


def stored(folder):
    return [path.read_bytes() for path in sorted(folder.glob("*.bin"))]


def whole(message):
    return Assembler(kept=("base", "snapshot", "delta")).add(read_piece(message, "t"), 0)


def folded(first, *rest):
    gathered = whole(first)
    if gathered is None or gathered.kind not in ("base", "snapshot"):
        raise HistoryError("no model to start from")
    fold = Fold(*starting_point(gathered, 0, "t"))
    for message in rest:
        fold.add(message, fold.cursor, "t")
    return fold


def delta(folder, start, end):
    """The stored delta's learning, said to come from other offsets."""
    learned = whole(stored(folder)[2]).decode("t").learned
    return list(pieces_of(Delta("other", [Range(*INPUT, start, end)], learned)))


def test_stored_records_still_give_their_predictions(folder):
    base, declaration, learned, snapshot = stored(folder)
    expected = json.loads((folder / "expected.json").read_text())
    for fold in (folded(base, declaration, learned, snapshot), folded(snapshot)):
        model = fold.replica.committed
        assert_same_statistics(model, fitted(expected["records"]))
        # Format 1's calibration curve is not kept, so only the classes are the same.
        answers = model.predict_proba(expected["questions"])
        assert np.array_equal(answers.argmax(1), np.argmax(expected["probabilities"], 1))
        assert (fold.ledger.next_offset(INPUT), fold.ledger.cuts) == (30, [Cut(0, 5, 3, 2, 1)])


def test_a_delta_that_is_wholly_covered_and_a_second_base_are_skipped(folder):
    base, declaration, learned, _ = stored(folder)
    assert folded(base, declaration, learned, learned, base).replica.committed.records == 29


@pytest.mark.parametrize("start", [29, 31])
def test_a_gap_or_a_partial_overlap_is_a_stop(folder, start):
    with pytest.raises(HistoryError, match=f"from offset {start}, but the model stands at 30"):
        folded(*stored(folder), *delta(folder, start, 40))


def test_a_place_saved_between_interleaved_pieces_loses_and_repeats_nothing(folder, monkeypatch):
    monkeypatch.setattr(entries, "PIECE_BYTES", 500)
    (first, *middle, last), (other_first, *other_rest) = (
        delta(folder, 30, 40),
        delta(folder, 40, 50),
    )
    topic = [*stored(folder), first, other_first, *middle, last, *other_rest]
    for stop in range(4, len(topic)):
        saved = folded(*topic[:stop])
        fold = Fold(saved.place(), saved.replica.committed)
        for offset in range(fold.cursor, len(topic)):
            fold.add(topic[offset], offset, "t")
        assert fold.replica.committed.records == 3 * 29
    with pytest.raises(HistoryError, match="lost a piece"):
        folded(*stored(folder), first, last)


def sealed(body):
    return zlib.crc32(body).to_bytes(4, "little") + body


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(NewerFormatError, match=r"newer release.*upgrade stream-nb"):
        read_piece(sealed(msgspec.msgpack.encode([PIECE.version + 1, "anything"])), "t")


def test_any_flipped_byte_or_cut_is_refused(folder):
    for message in stored(folder):
        for place in range(0, len(message), 7):
            flipped = message[:place] + bytes([message[place] ^ 1]) + message[place + 1 :]
            for damaged in (flipped, message[:place]):
                with pytest.raises(ModelFileError):
                    read_piece(damaged, "t")


STRANGE = (None, True, -1, 0, 1, 7, 2**31, 2**63 - 1, 1e300, float("nan"), "", "x", b"", [], {})


def mutated(value, chance):
    """Change one thing, however deep, and make every checksum around it right again."""
    if isinstance(value, bytes) and value.startswith(b"STREAMNB") and chance.random() < 0.95:
        body = remade(value[16:], chance)
        return value[:12] + sealed(body)
    if isinstance(value, dict | list) and value and chance.random() < 0.93:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        sizes = [len(msgspec.msgpack.encode(value[key])) ** 0.5 for key in keys]
        (key,), copy = chance.choices(keys, sizes), value.copy()
        copy[key] = mutated(value[key], chance)
        if chance.random() < 0.03:
            del copy[key]
        return copy
    if isinstance(value, bytes) and value and chance.random() < 0.8:
        place = chance.randrange(len(value))
        return value[:place] + chance.randbytes(chance.choice([0, 1, 1, 1, 8])) + value[place + 1 :]
    return chance.choice(STRANGE)


def remade(data, chance):
    return msgspec.msgpack.encode(mutated(msgspec.msgpack.decode(data), chance))


def with_replaced(value, old, new):
    if isinstance(value, dict):
        return {key: with_replaced(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [with_replaced(each, old, new) for each in value]
    return new if value == old else value


@pytest.mark.parametrize("victim", range(4), ids=["base", "declaration", "delta", "snapshot"])
def test_a_malformed_record_is_refused_or_gives_a_model_that_works(folder, victim):
    chance, refusals = random.Random(victim), 0
    questions = json.loads((folder / "expected.json").read_text())["questions"]
    for _ in range(600):
        topic = stored(folder)
        piece = msgspec.msgpack.decode(topic[victim][4:])
        if chance.random() < 0.9:
            data = read_piece(topic[victim], "t").data
            piece = with_replaced(piece, data, remade(data, chance))
        else:
            piece = mutated(piece, chance)
        topic[victim] = sealed(msgspec.msgpack.encode(piece))
        try:
            fold = folded(topic[3]) if victim == 3 else folded(*topic)
        except ModelFileError, HistoryError:
            refusals += 1
            continue
        if fold.replica:
            with suppress(InputError):  # A field may have been given another kind.
                assert np.isfinite(fold.replica.live.test_then_train(questions, ["ok"] * 5)).all()
    assert 200 < refusals < 600
