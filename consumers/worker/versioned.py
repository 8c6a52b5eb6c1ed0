"""The form of everything on a group's own topics: `[version, content]` in MessagePack."""

from typing import Any, Literal

import msgspec

from stream_nb.storage.upgrades import Format


class Versioned[Content]:
    """A codec for `content`, a struct or a union of tagged ones, that reads every release's."""

    def __init__(self, format_: Format, content: Any) -> None:
        self._format, version = format_, format_.version
        self._type: Any = tuple[Literal[version], content]  # type: ignore[valid-type]
        self._decoder = msgspec.msgpack.Decoder(self._type)

    def encode(self, content: Content) -> bytes:
        """The content in the current format."""
        return msgspec.msgpack.encode((self._format.version, content))

    def decode(self, data: bytes | memoryview, origin: str) -> Content:
        """The content, upgraded if it has an older format.

        Raises NewerFormatError for a later release's data, and ValueError for malformed data.
        """
        content: Content
        try:
            try:
                _, content = self._decoder.decode(data)
            except msgspec.ValidationError:
                # Only data of another format pays for being decoded twice.
                saved = self._format.upgraded(msgspec.msgpack.decode(data), origin)
                _, content = msgspec.convert(saved, self._type, builtin_types=(bytes,))
        except (msgspec.MsgspecError, TypeError, RecursionError) as error:
            raise ValueError(str(error)) from None
        return content
