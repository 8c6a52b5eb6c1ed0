"""Avro, JSON Schema and Protobuf messages as JSON, by Confluent's own deserialisers.

From there they take the same way as any other message, with the same envelopes and limits.
"""

import base64
import re
from collections.abc import Callable
from typing import Any

import msgspec

from consumers.kafka.client import Batch, RefusedError, TransientError
from consumers.kafka.properties import Properties
from stream_nb.errors import MissingExtraError, OptionError

_ID_HEADER = "__value_schema_id"
_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_CLIENT_DEFAULTS = {"timeout": 5, "max.retries": 0}  # The worker does the retrying.

Deserialiser = Callable[[bytes, Any], Any]


class Registry:
    def __init__(self, properties: Properties) -> None:
        try:
            import httpx
            from confluent_kafka import schema_registry, serialization
            from confluent_kafka.schema_registry import avro, json_schema, protobuf
        except ImportError:
            raise MissingExtraError("--schema-registry", "registry") from None
        self._properties = properties
        self._serialization = serialization
        self._library: Any = schema_registry
        self._protobuf: Any = protobuf
        self._outages = (httpx.HTTPError, OSError)
        numbers = {k: int(v) for k, v in properties.registry.items() if k in _CLIENT_DEFAULTS}
        try:
            self._client = self._library.SchemaRegistryClient(
                _CLIENT_DEFAULTS | properties.registry | numbers
            )
        except (ValueError, TypeError, OSError) as error:
            raise OptionError(self._without_secrets(f"Schema Registry: {error}")) from None
        self._by_type: dict[str, Deserialiser] = {
            "AVRO": avro.AvroDeserializer(self._client),
            "JSON": json_schema.JSONDeserializer(None, schema_registry_client=self._client),
        }
        self._by_id: dict[bytes, Deserialiser] = {}

    def as_json(self, batch: Batch) -> tuple[list[bytes], dict[int, str]]:
        """Each message as JSON, and the reasons for those that could not be read."""
        values, refused = [], {}
        field = self._serialization.MessageField.VALUE
        for row, value in enumerate(batch.values):
            value, headers = value or b"", batch.headers(row)
            in_header = dict(headers).get(_ID_HEADER)
            if in_header or value.startswith(b"\0"):
                context = self._serialization.SerializationContext(
                    batch.topics[row], field, headers if in_header else None
                )
                try:
                    value = _ENCODER.encode(self._deserialiser(in_header or value)(value, context))
                except Exception as error:  # Each format's parser fails in ways of its own.
                    self._raise_if_the_registry_failed(error)
                    refused[row] = f"cannot be read with its schema: {error!r}"
                    value = b"{}"
            values.append(value)
        return values, refused

    def _raise_if_the_registry_failed(self, error: BaseException) -> None:
        """A sound record must never become a dead letter."""
        status = getattr(error, "http_status_code", None)
        text = self._without_secrets(f"Schema Registry failed: {error}")
        if status in (401, 403):
            raise RefusedError(f"{text}; check the schema.registry.* properties") from None
        # A 404 without the registry's own code comes from a proxy or a wrong path.
        is_unknown_schema = getattr(error, "error_code", 0) // 100 == 404
        if isinstance(error, self._outages) or (status is not None and not is_unknown_schema):
            raise TransientError(text) from None
        if cause := error.__cause__ or error.__context__:
            self._raise_if_the_registry_failed(cause)

    def _without_secrets(self, text: str) -> str:
        return re.sub(r"//[^/@\s]*@", "//***@", self._properties.redact(text))

    def _deserialiser(self, framed: bytes) -> Deserialiser:
        import io

        found = self._library.serde.SchemaId("AVRO")
        found.from_bytes(io.BytesIO(framed))
        name = framed[:17] if found.guid else framed[:5]
        if name not in self._by_id:
            if found.guid:
                schema = self._client.get_schema_by_guid(str(found.guid))
            else:
                schema = self._client.get_schema(found.id)
            kind = schema.schema_type or "AVRO"
            self._by_id[name] = self._by_type.get(kind) or self._protobuf_reader(found)
        return self._by_id[name]
