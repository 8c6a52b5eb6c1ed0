"""What the worker relies on, checked for both clients on a real broker."""

import time

import pytest

from consumers.kafka import CLIENTS, Properties, connect
from consumers.kafka.client import (
    EARLIEST,
    LATEST,
    FencedInstanceError,
    OffsetLostError,
    Partition,
    RefusedError,
    TransientError,
)
from consumers.kafka.topics import ensure
from tests.support.compression import skip_without_lz4
from tests.support.logging_states import silenced
from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka


@pytest.fixture
def admin(client, opened):
    return opened(client.admin())


@pytest.fixture
def partition(admin, name):
    return ensure(admin, name, 1).partitions[0]


def write(producer, partition, values):
    producer.send_all(partition.topic, values, [None] * len(values))
    producer.flush()


def read_until(consumer, partition, end):
    batches = []

    def arrived():
        batches.append(consumer.poll(100, 0.1))
        return batches[-1].positions.get(partition, -1) >= end

    eventually(arrived)
    return batches


def values_until(consumer, partition, end):
    return [value for batch in read_until(consumer, partition, end) for value in batch.values]


def joined(consumer, topic):
    consumer.subscribe([topic])

    def assigned():
        assert not consumer.poll(100, 0.1)
        return consumer.assignment

    return eventually(assigned)


def test_every_part_of_a_message_comes_back(client, opened, partition, name):
    producer = opened(client.producer([name]))
    producer.send(name, b"value", b"key", [("colour", b"red")], partition=0)
    producer.flush()
    consumer = opened(client.consumer(name))
    consumer.seek({partition: 0})
    (batch,) = filter(None, read_until(consumer, partition, 1))
    assert (batch.keys, batch.values) == ([b"key"], [b"value"])
    assert list(batch.headers(0)) == [("colour", b"red")]
    assert batch.origin(0) == f"{name}[0]@0"
    assert batch.timestamps[0] == pytest.approx(time.time() * 1000, abs=600_000)


def test_null_values_and_null_headers_can_be_sent(client, opened, partition, name):
    producer = opened(client.producer([name]))
    producer.send(name, None, None, [("empty", None)])
    producer.flush()
    consumer = opened(client.consumer(name))
    consumer.seek({partition: 0})
    assert values_until(consumer, partition, 1) == [None]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("reader", CLIENTS)
def test_each_compression_is_read_by_both_clients(
    cluster, client_name, opened, partition, codec, reader
):
    skip_without_lz4(codec, client_name, reader)
    properties = Properties(cluster.address, {"compression.codec": codec})
    values = [b"%d" % number * 20_000 for number in range(60)]
    write(opened(connect(properties, client_name).producer([partition.topic])), partition, values)
    consumer = opened(connect(properties, reader).consumer(partition.topic))
    consumer.seek({partition: 0})
    assert values_until(consumer, partition, 60) == values


def test_aborted_records_are_hidden_and_the_position_passes_them(
    client, opened, admin, partition, name
):
    first = opened(client.producer([name], name))
    first.begin()
    write(first, partition, [b"kept"])
    first.commit()
    first.begin()
    write(first, partition, [b"aborted"])
    assert admin.offsets([partition], LATEST) == {partition: 3}
    opened(client.producer([name], name))
    consumer = opened(client.consumer(name))
    consumer.seek({partition: 0})
    assert values_until(consumer, partition, 4) == [b"kept"]
    with pytest.raises(TransientError):
        first.commit()


def test_a_fenced_producer_that_is_still_logging_raises_a_plain_error(cluster, opened, name):
    client = connect(Properties(cluster.address, {"debug": "eos,broker,msg"}), "confluent-kafka")
    (partition,) = ensure(opened(client.admin()), name, 1).partitions
    fenced = opened(client.producer([name], name))
    fenced.begin()
    write(fenced, partition, [b"before"])
    opened(client.producer([name], name))
    fenced.send(name, b"after")
    time.sleep(0.5)  # For the refusal, and the lines logged after it, to be waiting.
    with pytest.raises(TransientError):
        fenced.flush()


def test_an_assignment_gives_nothing_until_it_is_told_where(client, opened, partition, name):
    write(opened(client.producer([name])), partition, [b"0", b"1", b"2"])
    consumer = opened(client.consumer(name, member=True))
    assert joined(consumer, name).partitions == (partition,)
    assert not consumer.poll(100, 0.3).positions
    for start in (2, 0, 1):
        consumer.seek({partition: start})
        assert values_until(consumer, partition, 3) == [b"0", b"1", b"2"][start:]


def test_offsets_commit_with_the_transaction(client, opened, partition, name):
    consumer = opened(client.consumer(name, member=True))
    assignment = joined(consumer, name)
    assert consumer.committed([partition]) == {}
    producer = opened(client.producer([name], name))
    producer.begin()
    producer.send_offsets({partition: 7}, assignment)
    producer.commit()
    assert consumer.committed([partition]) == {partition: 7}


def test_a_past_member_cannot_commit(client, opened, partition, name):
    zombie = client.consumer(name, member=True)
    stale = joined(zombie, name)
    zombie.close()
    joined(opened(client.consumer(name, member=True)), name)
    producer = opened(client.producer([name], name))
    producer.begin()
    with pytest.raises(TransientError):
        producer.send_offsets({partition: 7}, stale)


def test_a_static_member_learns_that_it_is_fenced_with_logging_off(
    cluster, client_name, opened, partition, name
):
    client = connect(Properties(cluster.address, {"group.instance.id": "twin"}), client_name)
    first, second = (opened(client.consumer(name, member=True)) for _ in range(2))
    joined(first, name)
    with silenced("disable"):
        joined(second, name)
        with pytest.raises(FencedInstanceError):
            eventually(lambda: first.poll(1, 0.1), patience=30)


def test_a_trimmed_offset_is_an_error_and_not_a_jump(client, opened, admin, partition, name):
    write(opened(client.producer([name])), partition, [b"0", b"1", b"2"])
    admin.trim(partition, 2)
    assert admin.offsets([partition], EARLIEST) == {partition: 2}
    consumer = opened(client.consumer(name))
    consumer.seek({partition: 1})
    with pytest.raises(OffsetLostError):
        read_until(consumer, partition, 3)
    consumer.seek({partition: 2})
    assert values_until(consumer, partition, 3) == [b"2"]


def test_offsets_are_found_by_time(client, opened, admin, partition, name):
    write(opened(client.producer([name])), partition, [b"0"])
    assert admin.offsets([partition], 1000) == {partition: 0}
    assert admin.offsets([partition], 2**42)[partition] < 0


def test_a_message_too_large_for_its_topic_is_refused(client, opened, partition, name):
    with pytest.raises(RefusedError):
        write(opened(client.producer([name])), partition, [bytes(2 << 20)])


def test_topics_are_described_alike_by_both_clients(cluster, opened, admin, name):
    assert admin.describe(name) is None
    topic = ensure(admin, name, 2, {"retention.ms": "-1"})
    admin.create(name, 5, {})
    assert topic.partitions == (Partition(name, 0), Partition(name, 1))
    assert admin.config(name)["retention.ms"] == "-1"
    for other in CLIENTS:
        assert opened(connect(Properties(cluster.address), other).admin()).describe(name) == topic
