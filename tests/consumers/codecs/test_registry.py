"""Messages are written by Confluent's serialisers, against a stand-in for the registry."""

import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from operator import itemgetter

import pytest
from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, text_format, timestamp_pb2
from google.protobuf.message_factory import GetMessageClass

from consumers.codecs.registry import Registry
from consumers.kafka import Properties, connect
from consumers.kafka.client import Accessors, Polled, RefusedError, TransientError
from stream_nb.errors import MissingExtraError, OptionError
from tests.support.fake_registry import FakeRegistry
from tests.support.round_trip import committed, put, readings, records_in, worker_on
from tests.support.waiting import eventually

AVRO = {
    "type": "record",
    "name": "Reading",
    "fields": [{"name": "size", "type": "double"}, {"name": "label", "type": ["null", "string"]}],
}
JSON_SCHEMA = {"title": "Reading", "type": "object", "properties": {"size": {"type": "number"}}}
PROTO_FILES = (
    """name: "place.proto" package: "shop" syntax: "proto3"
    message_type { name: "Place" field { name: "post_code" number: 1 type: TYPE_STRING } }""",
    """name: "reading.proto" package: "shop" syntax: "proto3"
    dependency: "place.proto" dependency: "google/protobuf/timestamp.proto"
    message_type { name: "Unused" }
    message_type { name: "Outer" nested_type { name: "Reading"
        field { name: "size" number: 1 type: TYPE_INT64 }
        field { name: "label" number: 2 type: TYPE_STRING }
        field { name: "place" number: 3 type_name: ".shop.Place" }
        field { name: "at" number: 4 type_name: ".google.protobuf.Timestamp" } } }""",
)
FORMATS = ("avro", "json", "protobuf")


def protobuf_class():
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in PROTO_FILES:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return GetMessageClass(pool.FindMessageTypeByName("shop.Outer.Reading"))


def written(url, kind, records, in_header=False):
    """Each record's value and headers."""
    client = sr.SchemaRegistryClient({"url": url})
    conf = {"subject.name.strategy": sr.topic_subject_name_strategy}
    conf |= {"schema.id.serializer": sr.header_schema_id_serializer} if in_header else {}
    if kind == "avro":
        write = AvroSerializer(client, json.dumps(AVRO), conf=conf)
    elif kind == "json":
        write = JSONSerializer(json.dumps(JSON_SCHEMA), client, conf=conf)
    else:
        reading = protobuf_class()
        write = ProtobufSerializer(reading, client, conf)
        records = [reading(**record) for record in records]
    contexts = [SerializationContext(kind, MessageField.VALUE, []) for _ in records]
    return [(write(r, c), c.headers) for r, c in zip(records, contexts, strict=True)]


def batch_of(messages):
    return Polled(messages, Accessors(*[None] * 4, itemgetter(0), itemgetter(1), None))


def reader_of(url, **given):
    named = {f"schema.registry.{name}": value for name, value in {"url": url, **given}.items()}
    return Registry(Properties("unused", named))


def read(url, messages):
    values, refused = reader_of(url).as_json(batch_of(messages))
    assert not refused
    return list(map(json.loads, values))


@pytest.fixture
def registry():
    with FakeRegistry() as running:
        yield running


@pytest.mark.parametrize("in_header", [False, True], ids=["id-in-value", "id-in-header"])
@pytest.mark.parametrize("kind", FORMATS)
def test_records_come_back_as_they_were_written(registry, kind, in_header):
    records = readings(6)  # The first has a size of 0, which Protobuf does not write.
    assert read(registry.url, written(registry.url, kind, records, in_header)) == records


def test_protobuf_imports_are_followed(registry):
    record = {"size": 2**40, "label": "big", "place": {"post_code": "01234"}}
    messages = written(registry.url, "protobuf", [record | {"at": {"seconds": 60}}])
    assert read(registry.url, messages) == [record | {"at": "1970-01-01T00:01:00Z"}]


def test_avro_imports_and_logical_types_are_read_as_confluent_reads_them(registry):
    client = sr.SchemaRegistryClient({"url": registry.url})

    def schema(name, fields, *imports):
        listed = [{"name": field, "type": kind} for field, kind in fields.items()]
        text = json.dumps({"type": "record", "name": name, "fields": listed})
        return sr.Schema(text, "AVRO", [sr.SchemaReference(each, each, 1) for each in imports])

    money = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    moment = {"type": "long", "logicalType": "timestamp-millis"}
    client.register_schema("Money", schema("Money", {"amount": money}))
    client.register_schema("Line", schema("Line", {"price": "Money"}, "Money"))
    fields = {"line": ["null", "Line"], "total": "Money", "at": moment}
    conf = {"subject.name.strategy": sr.topic_subject_name_strategy}
    write = AvroSerializer(client, schema("Order", fields, "Line", "Money"), conf=conf)
    price, at = {"amount": Decimal("12.50")}, datetime(2026, 5, 1, tzinfo=UTC)
    context = SerializationContext("orders", MessageField.VALUE)
    message = write({"line": {"price": price}, "total": price, "at": at}, context)
    (found,) = read(registry.url, [(message, [])])
    assert found | {"at": at} == AvroDeserializer(client, conf=conf)(message, context)
    assert (found["total"]["amount"], found["at"]) == (12.5, "2026-05-01T00:00:00Z")


def test_an_infinity_does_not_pass_for_a_gap(registry):
    records = [{"size": size, "label": "big"} for size in (-math.inf, math.nan)]
    found = read(registry.url, written(registry.url, "avro", records))
    assert [record["size"] for record in found] == ["-inf", None]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_bad_message_spoils_no_other(registry, kind):
    ((good, _),) = written(registry.url, kind, readings(2)[1:])
    unknown = b"\0\xff\xff\xff\xff" + good[5:]
    values = [good[:-2], good, b"\0\0", unknown, unknown, b'{"plain": 1}']
    found, refused = reader_of(registry.url).as_json(batch_of([(each, []) for each in values]))
    assert sorted(refused) == [0, 2, 3, 4]
    assert "no schema 4294967295" in refused[3]
    assert registry.requests.count("/schemas/ids/4294967295") == 1
    assert [json.loads(found[row]) for row in (1, 5)] == [readings(2)[1], {"plain": 1}]


@pytest.mark.parametrize("failing", ["/", "/subjects/"], ids=["schema", "import"])
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((503, b""), TransientError),
        ((429, b'{"error_code": 42901}'), TransientError),
        ((404, b"<html>no such route</html>"), TransientError),
        ((200, b"<html>please log in</html>"), TransientError),
        ((401, b'{"error_code": 401}'), RefusedError),
    ],
)
def test_a_message_is_never_blamed_for_the_registry(registry, failing, reply, error):
    batch = batch_of(written(registry.url, "protobuf", readings(2)))
    reader = reader_of(registry.url)
    registry.fault = lambda path: reply if path.startswith(failing) else None
    with pytest.raises(error, match="Schema Registry failed"):
        reader.as_json(batch)
    registry.fault = lambda path: None
    assert reader.as_json(batch)[1] == {}


def test_a_registry_that_is_down_is_retried_and_its_password_not_shown():
    with FakeRegistry() as registry:
        batch = batch_of(written(registry.url, "avro", readings(1)))
    with pytest.raises(TransientError) as caught:
        reader_of(registry.url.replace("//", "//ann:hunter2@")).as_json(batch)
    assert "hunter2" not in str(caught.value)


def test_protobuf_served_only_as_text_stops_the_worker(registry):
    batch = batch_of(written(registry.url, "protobuf", readings(1)))
    text = {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3"; message Reading {}'}
    registry.fault = lambda path: (200, json.dumps(text).encode())
    with pytest.raises(RefusedError, match="format=serialized"):
        reader_of(registry.url).as_json(batch)


@pytest.mark.parametrize("given", [{"timeout": "soon"}, {"colour": "red"}, {"url": "nowhere"}])
def test_mistaken_properties_are_misuse(registry, given):
    with pytest.raises(OptionError, match=r"schema\.registry"):
        reader_of(**{"url": registry.url} | given)


def test_without_the_extra_the_error_says_how_to_get_it(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "consumers.codecs.schemas", None)
    with pytest.raises(MissingExtraError, match=r"\.\[registry\]"):
        reader_of(registry.url)


def test_a_worker_outlasts_an_outage_with_no_dead_letters(cluster, client_name, registry, name):
    given = {"schema.registry.url": registry.url}
    client = connect(Properties(cluster.address, given), client_name)
    for kind in FORMATS:
        put(client, name, written(registry.url, kind, readings(10), in_header=kind == "json"))
    registry.fault = lambda path: (503, b"")
    worker = worker_on(client, name)
    with ThreadPoolExecutor() as pool:
        working = pool.submit(worker.run)
        try:
            eventually(lambda: worker.status.recoveries >= 2 or working.done())
            registry.fault = lambda path: None
            eventually(working.done)
        finally:
            worker.stop()
    working.result()
    answers = records_in(client, f"{name}-out")
    assert [answer["source"]["offset"] for answer in answers] == list(range(30))
    assert (worker.model.records, committed(client, f"{name}.dead-letters")) == (30, [])
