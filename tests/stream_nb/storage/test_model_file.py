import contextlib
import copy
import random
import struct

import msgspec
import numpy as np
import pytest

from stream_nb import NaiveBayes, load
from stream_nb.errors import ModelFileError, StreamNBError
from stream_nb.models import from_bytes
from stream_nb.storage.sealing import sealed
from tests.support.streams import EVERY_KIND, mixed

X, Y = mixed(120)


@pytest.fixture(scope="module")
def data():
    return NaiveBayes(**EVERY_KIND, half_life=50).fit(X, Y).to_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "damaged"),
        (lambda data: data[:8] + b"\x63" + data[9:], "newer release.*upgrade stream-nb"),
        (lambda data: b"a,b\n1,2\n" * 9, "not a stream-nb model"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(tmp_path, data, damage, cause):
    (tmp_path / "bad.nb").write_bytes(damage(data))
    with pytest.raises(ModelFileError, match=f"bad.nb .*{cause}"):
        load(tmp_path / "bad.nb")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(value, choose):
    if isinstance(value, bytes) and len(value) >= 8 and choose.random() < 0.8:
        at = choose.randrange(len(value) // 8) * 8
        number = choose.choice([0, -1, 0.5, 1, 7, 1e9, 1e289, np.inf, np.nan])
        return value[:at] + struct.pack("<d", number) + value[at + 8 :]
    if isinstance(value, list | bytes) and choose.random() < 0.7:
        return choose.choice([value[:-1], value * 2, value[::-1]])
    return choose.choice([None, -1, 0, 3, 2**62, 1e300, "text", "numeric[4]", b"", [], {}, True])


def test_a_malformed_model_with_a_right_checksum_is_refused_or_safe_to_use(data):
    choose, refused, content = random.Random(0), 0, msgspec.msgpack.decode(data[16:])
    for _ in range(600):
        changed = copy.deepcopy(content)
        node, key = choose.choice(list(places(changed)))
        node[key] = mutated(node[key], choose)
        try:
            model, _ = from_bytes(sealed(changed))
        except ModelFileError:
            refused += 1
            continue
        with contextlib.suppress(StreamNBError), np.errstate(all="ignore"):
            assert len(model.test_then_train(X[:9], Y[:9])) == 9
            model.merge(model).predict(X[:9])
    assert refused > 300
