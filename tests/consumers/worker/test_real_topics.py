"""Compression and envelopes."""

import pytest

from consumers.kafka import CLIENTS, Properties, connect
from tests.support.round_trip import committed, put, readings, records_in, worker_on

CODECS = ("gzip", "snappy", "lz4", "zstd")


def compressing(cluster, client_name, codec):
    return connect(Properties(cluster.address, {"compression.codec": codec}), client_name)


def test_every_codec_of_either_client_is_read(cluster, client_name, name):
    padded = [record | {"note": "much the same " * 20} for record in readings(10)]
    for writer in CLIENTS:
        for codec in CODECS:
            put(compressing(cluster, writer, codec), name, padded)
    client = compressing(cluster, client_name, "zstd")
    worker = worker_on(client, name)
    worker.run()
    assert len(records_in(client, f"{name}-out")) == worker.model.records == 80


@pytest.mark.parametrize(
    ("root", "wrap"),
    [
        ("payload", lambda row: {"schema": {"type": "struct"}, "payload": row}),
        ("payload.after", lambda row: {"payload": {"op": "c", "before": None, "after": row}}),
    ],
    ids=["connect", "debezium"],
)
def test_a_record_is_taken_from_its_envelope(cluster, name, root, wrap):
    client = connect(Properties(cluster.address))
    deletion_and_tombstone = [wrap(None), None]
    put(client, name, [*map(wrap, readings(30)), *deletion_and_tombstone, wrap({"size": 11})])
    worker = worker_on(client, name, root=root, copy=("size",))
    worker.run()
    answers = records_in(client, f"{name}-out")
    assert (len(answers), worker.model.records) == (31, 30)
    assert (answers[-1]["fields"], answers[-1]["prediction"]) == ({"size": 11}, "big")
    assert worker.status.records["tombstone"] == 1
    (letter,) = committed(client, f"{name}.dead-letters")
    assert root.encode() in dict(letter.headers())["stream-nb.reason"]
