"""A file or standard input, gzipped or not, as blocks of whole lines."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import cast

from stream_nb.errors import InputError
from stream_nb.limits import MAX_RECORD_BYTES

STDIN = "-"


@dataclass
class Source:
    """An open input: its name for messages, its bytes, and how far they have been read."""

    name: str
    stream: io.BufferedReader
    stored: io.BufferedReader  # The bytes as they are on disk, before any gunzip.
    is_file: bool
    unit: str = "line"  # What a record's place counts.
    share_read: float | None = None  # Set by a reader that does not go through `stream`.

    @property
    def is_plain_file(self) -> bool:
        """Whether it is a file that is not gzipped, and so can be read by its path."""
        return self.is_file and self.stream is self.stored

    def progress(self) -> float | None:
        """How much has been read, from 0 to 1, if that can be known."""
        if self.share_read is None and self.is_file:
            return self.stored.tell() / max(os.path.getsize(self.name), 1)
        return self.share_read

    def text_blocks(self, size: int, encoding: str | None) -> Iterator[bytes]:
        """Blocks in UTF-8 whose every line ends with a line feed."""
        if encoding or b"\n" not in self.stream.peek(1):  # Lines may end with a lone CR.
            return self._decoded_blocks(size, encoding)
        return self._checked_blocks(size)

    def _checked_blocks(self, size: int) -> Iterator[bytes]:
        """UTF-8 is passed on as it is: to decode and encode it takes longer than to parse it."""
        for block in self.raw_blocks(size):
            if b"\r" in block and len(block) <= size + MAX_RECORD_BYTES:  # Or it ends mid-line.
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            try:
                if not block.isascii():
                    block.decode()
            except UnicodeDecodeError as error:
                yield block[: block.rfind(b"\n", 0, error.start) + 1]
                raise UndecodableError from None
            yield block if block.endswith(b"\n") else block + b"\n"

    def _decoded_blocks(self, size: int, encoding: str | None) -> Iterator[bytes]:
        # Bytes that do not decode are kept until `encode`, whose error tells their exact place.
        text = io.TextIOWrapper(self.stream, encoding or "utf-8", "surrogateescape")
        try:
            block = text.read(size).removeprefix("\ufeff")
            while block:
                block += text.readline(MAX_RECORD_BYTES + 1)
                yield (block if block.endswith("\n") else block + "\n").encode()
                block = text.read(size)
        except UnicodeEncodeError as error:
            yield block[: block.rfind("\n", 0, error.start) + 1].encode()
            raise UndecodableError from None
        except UnicodeError:
            raise UndecodableError from None
        finally:
            if not text.closed:
                text.detach()

    def raw_blocks(self, size: int, promptly: bool = False) -> Iterator[bytes]:
        """Blocks that are not decoded, so that one bad line spoils no other.

        `promptly` gives the lines that a pipe has, and does not wait for it to fill a block.
        """
        is_live = promptly and not self.is_file and self.stream is self.stored
        read, mark = self.stream.read1 if is_live else self.stream.read, codecs.BOM_UTF8
        while block := read(size):
            if not block.endswith(b"\n"):
                block += self.stream.readline(MAX_RECORD_BYTES + 1)
            yield block.removeprefix(mark)
            mark = b""

    def undecodable(self, line: int, encoding: str | None) -> InputError:
        """The error for a line that is not in the encoding."""
        return InputError(
            f"{self.name}, line {line}: this is not {encoding or 'UTF-8'} text;"
            " name the file's encoding, as in --encoding cp1252 or --encoding utf-16"
        )

    def too_long(self, line: int, hint: str) -> InputError:
        """The error for a record that is over the size limit."""
        return InputError(
            f"{self.name}, line {line}: a record is over {MAX_RECORD_BYTES >> 20} MiB; {hint}"
        )


class UndecodableError(Exception):
    """The line after the last block is not in the encoding. Its reader knows the line's number."""


def source_name(path: str) -> str:
    """What a message calls this input."""
    return "standard input" if path == STDIN else path


@contextmanager
def open_source(path: str) -> Iterator[Source]:
    """Open a path, or - for standard input. Gzip is told by its first bytes, not by the name."""
    name = source_name(path)
    with ExitStack() as stack:
        file = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb", 2**16))
        stored = stream = cast(io.BufferedReader, file)
        if not hasattr(stored, "peek"):
            stream = io.BufferedReader(stored)
            stack.callback(stream.detach)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = cast(io.BufferedReader, stack.enter_context(gzip.GzipFile(fileobj=stream)))
        try:
            yield Source(name, stream, stored, path != STDIN and os.path.isfile(path))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name}: the gzip data is damaged or cut short ({error})") from None
