"""Finds each message's schema in a Schema Registry, and a deserialiser for it."""

import base64
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from fastavro import parse_schema, schemaless_reader
from fastavro.schema import SchemaParseException, UnknownType
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from consumers.kafka.client import RefusedError, TransientError
from consumers.kafka.properties import Properties
from stream_nb.errors import InputError, OptionError
from stream_nb.wording import escaped

Reader = Callable[[bytes], Any]

# The worker does the retrying, and must not be kept from polling for long.
_DEFAULTS = {"timeout": "5", "max.retries": "0"}
_NUMBERS = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")
# A record is read with the schema that wrote it, so its subject is never looked up.
_NO_SUBJECT = {"subject.name.strategy": lambda context, name: None}
_DESCRIPTORS = "serialized"  # Protobuf schemas as descriptors: their text would need protoc.
_ID_BYTES, _GUID_BYTES = 5, 17  # A magic byte, and then the id or the GUID.
_UNUSABLE = (ValueError, TypeError, KeyError, DecodeError, SchemaParseException, UnknownType)


class Schemas:
    """A Schema Registry's schemas, each fetched once and kept as a reader of messages."""

    def __init__(self, properties: Properties) -> None:
        self._properties = properties
        try:
            given = _DEFAULTS | properties.registry
            self._client = SchemaRegistryClient(
                {name: int(value) if name in _NUMBERS else value for name, value in given.items()}
            )
        except (ValueError, TypeError, OSError) as error:
            raise OptionError(properties.redact(f"schema.registry properties: {error}")) from None
        self._readers: dict[bytes, Reader] = {}
        self._unknown: set[bytes] = set()

    def read(self, framed: bytes) -> Any:
        """The record in a message that starts with its schema's id or GUID."""
        name = framed[: _GUID_BYTES if framed[0] else _ID_BYTES]
        if name not in self._readers:
            self._readers[name] = self._reader(name)
        return self._readers[name](framed)

    def forget_unknown(self) -> None:
        """Ask again for the schemas that the registry lacked, since they may have come."""
        self._unknown.clear()

    def _reader(self, name: bytes) -> Reader:
        found = SchemaId("AVRO")
        found.from_bytes(io.BytesIO(name))
        with self._asking():
            schema = None if name in self._unknown else self._fetch(found)
            imports = self._imports_of(schema, {}) if schema else {}
        if schema is None:
            self._unknown.add(name)
            raise InputError(f"the registry has no schema {found.guid or found.id}")
        try:
            return self._reader_of(schema, imports, len(name))
        except _UNUSABLE as error:
            hint = f"; the registry must serve it with format={_DESCRIPTORS}"
            raise RefusedError(
                f"cannot use schema {found.guid or found.id}: {escaped(str(error))}"
                + (hint if schema.schema_type == "PROTOBUF" else "")
            ) from None

    def _reader_of(self, schema: Schema, imports: dict[str, Schema], prefix: int) -> Reader:
        if schema.schema_type == "PROTOBUF":
            return _ProtobufReader(schema, imports)
        if schema.schema_type == "JSON":
            # Validating would fetch whatever address a schema refers to.
            conf = {**_NO_SUBJECT, "validate": False}
            return JSONDeserializer(None, schema_registry_client=self._client, conf=conf)  # type: ignore[no-any-return]
        # Confluent's deserialiser ends in this same call, but walks the schema for every message.
        named: dict[str, Any] = {}
        for each in (*imports.values(), schema):
            parsed = parse_schema(json.loads(each.schema_str or ""), named)
        return lambda framed: schemaless_reader(io.BytesIO(framed[prefix:]), parsed, None)

    def _fetch(self, found: SchemaId) -> Schema | None:
        try:
            if found.guid:
                return self._client.get_schema_by_guid(str(found.guid), _DESCRIPTORS)
            return self._client.get_schema(found.id or 0, fmt=_DESCRIPTORS)
        except SchemaRegistryError as error:
            if error.http_status_code != 404:
                raise
        # A proxy or a wrong path answers 404 too, but would do so for this as well.
        self._client.get_schema_types()
        return None

    def _imports_of(self, schema: Schema, found: dict[str, Schema]) -> dict[str, Schema]:
        """Each after those that it needs. They are cached, so no deserialiser asks again."""
        references: list[Any] = schema.references or []
        for each in references:
            if each.name not in found:
                own = self._client.get_version(each.subject, each.version, True, _DESCRIPTORS)
                self._imports_of(own.schema, found)[each.name] = own.schema
        return found

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The network, TLS, a login service or a proxy's error page.
            text = escaped(self._properties.redact(f"Schema Registry failed: {error}"))
            if getattr(error, "http_status_code", None) in (401, 403):
                raise RefusedError(f"{text}; check the schema.registry.* properties") from None
            raise TransientError(text) from None


class _ProtobufReader:
    """Confluent's deserialiser needs a compiled class, so one is built from the schema."""

    def __init__(self, schema: Schema, imports: dict[str, Schema]) -> None:
        self._imports = imports
        self._pool = descriptor_pool.DescriptorPool()
        self._deserialisers: dict[tuple[int, ...], Any] = {}
        self._added: set[str] = set()
        self._file = self._add("", schema)

    def _add(self, name: str, schema: Schema | None) -> Any:
        if schema:
            content = base64.b64decode(schema.schema_str or "", validate=True)
        else:  # Well-known types are imported without a reference.
            content = descriptor_pool.Default().FindFileByName(name).serialized_pb
        file = FileDescriptorProto.FromString(content)
        file.name = name or "default"
        self._added.add(name)
        for needed in file.dependency:
            if needed not in self._added:
                self._add(needed, self._imports.get(needed))
        self._pool.Add(file)
        return file

    def __call__(self, framed: bytes) -> Any:
        found = SchemaId("PROTOBUF")
        found.from_bytes(io.BytesIO(framed))
        path = tuple(found.message_indexes or ())
        if path not in self._deserialisers:
            self._deserialisers[path] = ProtobufDeserializer(self._class_at(path), _NO_SUBJECT)
        # Protobuf leaves zeros off the wire and its JSON quotes large integers. Both are numbers.
        return MessageToDict(
            self._deserialisers[path](framed),
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
            unquote_int64_if_possible=True,
        )

    def _class_at(self, path: tuple[int, ...]) -> Any:
        names, messages = [self._file.package], self._file.message_type
        for index in path:
            if not 0 <= index < len(messages):
                raise InputError(f"the schema has no message number {index}")
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))
