"""Avro, JSON Schema and Protobuf messages as JSON.

From there they take the same way as any other message, with the same envelopes and limits.
"""

import math
from typing import Any

import msgspec

from consumers.kafka.client import Polled, RefusedError, TransientError
from consumers.kafka.properties import Properties
from stream_nb.errors import MissingExtraError
from stream_nb.wording import escaped, shortened

_ID_HEADER = "__value_schema_id"
_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")


class Registry:
    """Turns messages that were written with a Schema Registry's schemas into JSON."""

    def __init__(self, properties: Properties) -> None:
        try:
            from consumers.codecs.schemas import Schemas
        except ImportError:
            raise MissingExtraError("--schema-registry", "registry") from None
        self._schemas = Schemas(properties)

    def as_json(self, batch: Polled) -> tuple[list[bytes], dict[int, str]]:
        """Each message as JSON, and the reasons for those that could not be read.

        A message is never blamed for a fault of the registry: that is raised instead.
        """
        self._schemas.forget_unknown()
        values, refused = [], {}
        for row, value in enumerate(batch.values):
            # The header holds what would otherwise come before the payload.
            headers = batch.headers(row)
            prefix = (headers and dict(headers).get(_ID_HEADER)) or b""
            value = prefix + (value or b"")
            if prefix or value.startswith(b"\0"):
                try:
                    value = _json_of(self._schemas.read(value))
                except TransientError, RefusedError:
                    raise
                except Exception as error:  # Each format's parser fails in ways of its own.
                    reason = escaped(shortened(str(error) or repr(error)))
                    refused[row] = f"cannot be read with its schema: {reason}"
                    value = b"{}"
            values.append(value)
        return values, refused


def _json_of(record: Any) -> bytes:
    encoded = _ENCODER.encode(record)
    return _ENCODER.encode(_with_infinities_spelled(record)) if b"null" in encoded else encoded


def _with_infinities_spelled(value: Any) -> Any:
    """JSON has no infinity. As text, a model refuses it; as null, it would pass for a gap."""
    if isinstance(value, dict):
        return {name: _with_infinities_spelled(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_infinities_spelled, value))
    return str(value) if isinstance(value, float) and math.isinf(value) else value
