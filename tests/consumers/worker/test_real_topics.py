"""Compression and envelopes."""

from itertools import product

import pytest

from consumers.kafka import CLIENTS, Properties, connect
from consumers.kafka.client import RefusedError
from stream_nb.errors import OptionError
from tests.support.compression import skip_without_lz4
from tests.support.round_trip import committed, put, readings, records_in, worker_on

pytestmark = pytest.mark.kafka

CODECS = ("gzip", "snappy", "lz4", "zstd")


def compressing(cluster, client_name, codec):
    return connect(Properties(cluster.address, {"compression.codec": codec}), client_name)


def padded():
    return [record | {"note": "much the same " * 20} for record in readings(10)]


def test_every_codec_of_either_client_is_read(cluster, client_name, name, subtests):
    sent = 0
    for writer, codec in product(CLIENTS, CODECS):
        with subtests.test(writer=writer, codec=codec):
            skip_without_lz4(codec, writer, client_name)
            put(compressing(cluster, writer, codec), name, padded())
            sent += 10
    client = compressing(cluster, client_name, "zstd")
    worker = worker_on(client, name)
    worker.run()
    assert len(records_in(client, f"{name}-out")) == worker.model.records == sent


def test_without_lz4_kafka_python_stops_and_names_the_way_out(cluster, name, monkeypatch):
    monkeypatch.setattr("kafka.codec.lz4", None)
    put(compressing(cluster, "confluent-kafka", "lz4"), name, padded())
    way_out = r"lz4.*use --client confluent-kafka"
    with pytest.raises(OptionError, match=way_out):
        worker_on(compressing(cluster, "kafka-python", "lz4"), name).run()
    with pytest.raises(RefusedError, match=way_out):
        worker_on(compressing(cluster, "kafka-python", "none"), name).run()
    worker = worker_on(compressing(cluster, "confluent-kafka", "lz4"), name)
    worker.run()
    assert worker.model.records == 10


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
