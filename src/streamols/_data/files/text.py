"""A text file as lines of UTF-8, whatever its compression, encoding and line ends."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from streamols._data.files import layout
from streamols._data.files.part import Part
from streamols._extras import require

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_NARROW = (None, "utf-8", "utf-8-sig", "cp1252")  # these keep ASCII, so lines can be found before decoding
_ENCODINGS = [*_NARROW[1:], *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be"))]
_MISREAD = "\ufffd|[ÂÃ][^\\x00-\\x7f]|â[€‚ˆ„]|[^\\x00-\\x7f]{4}"  # UTF-8 or another script, taken for cp1252


class Block(NamedTuple):
    data: bytes
    progress: float
    is_last: bool


class Text:
    def __init__(self, part: Part) -> None:
        self._part, options = part, part.options
        with self._streams() as (stream, _):
            start = stream.read(1 << 16)
            while not start[-1:].isascii() and (more := stream.read(4)):  # to the end of a character
                start += more
        self._encoding = options.encoding or _encoding_of(start)
        self._is_narrow = options.encoding is None and self._encoding in _NARROW
        self._is_plain = self._is_narrow and not re.search(rb"\r[^\r\n]", start)
        self.start = start
        self.n_skipped = options.skip_rows or 0
        """The lines above those that are read."""

    @property
    def may_be_invalid(self) -> bool:
        """Whether a block may hold bytes that are no UTF-8: it was neither decoded nor found to be ASCII."""
        return self._is_narrow and self._encoding not in (None, "cp1252")

    def garbled(self, cells: pl.Series, text: bytes) -> str | None:
        is_western = self._encoding == "cp1252"
        suspects = cells.filter(cells.str.contains(_MISREAD if is_western else "\ufffd"))
        if not self._is_narrow or suspects.is_empty():
            return None
        # In UTF-8, the character that stands for bad bytes is also a good one.
        return str(suspects[0]) if is_western or text.decode(errors="replace").encode() != text else None

    @contextmanager
    def _streams(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The decompressed bytes, and the file under them."""
        with self._part.reading(EOFError, zlib.error, lzma.LZMAError), self._part.path.open("rb") as file:
            unpacked = (use(file) for magic, use in _DECOMPRESSORS.items() if re.match(magic, file.peek()))
            try:
                yield next(unpacked, file), file
            except UnicodeError:
                problem = f"{self._part.title} is not {self._encoding} text: correct the read option encoding"
                raise ValueError(problem) from None

    @contextmanager
    def _below_skipped(self) -> Iterator[tuple[IO[Any], IO[bytes]]]:
        """A stream of lines: bytes where polars can take them as they are, else text."""
        with self._streams() as (binary, file):
            stream: IO[Any] = binary
            if not self._is_plain:
                stream = io.TextIOWrapper(binary, "latin-1" if self._is_narrow else self._encoding)
            with stream:
                for _ in islice(stream, self.n_skipped):
                    pass
                yield stream, file

    def head_lines(self) -> list[str]:
        with self._below_skipped() as (stream, _):
            head = self._utf8(list(islice(stream, layout.HEAD_ROWS)))
        return split_lines(head)

    def blocks(self, size: int) -> Iterator[Block]:
        with self._below_skipped() as (stream, file):
            data = self._read_block(stream, size)
            while data:
                progress = file.tell() / self._part.size
                following = self._read_block(stream, size)
                # A short remainder joins the block before it, so that the last block holds any footer whole.
                if len(following) < min(size, 1 << 20):
                    yield Block(data + following, 1.0, True)
                    return
                yield Block(data, progress, False)
                data = following

    def _read_block(self, stream: IO[Any], least: int) -> bytes:
        if not isinstance(getattr(stream, "raw", None), io.FileIO):
            pieces = [self._utf8([stream.read(least), stream.readline()])]
        else:  # Finding the end of the line first saves a copy of the block.
            start = stream.tell()
            stream.seek(least, io.SEEK_CUR)
            size = least + len(stream.readline())
            stream.seek(start)
            pieces = [self._utf8([stream.read(size)])]
        # Read on to the end of a quoted field, but not for ever: the quote may be an inch mark.
        n_quotes, size = count(pieces[0], '"'), 0
        while n_quotes % 2 and size < 1 << 21 and (line := self._utf8([stream.readline()])):
            pieces.append(line)
            n_quotes, size = n_quotes + line.count(b'"'), size + len(line)
        return b"".join(pieces)

    def _utf8(self, lines: Sequence[Any]) -> bytes:
        """Lines as UTF-8. ASCII leaves the encoding open, until the first line that is not."""
        if not self._is_narrow:
            return "".join(lines).encode()
        data = b"".join(lines) if self._is_plain else "".join(lines).encode("latin-1")
        if self._encoding is None and (codes := np.frombuffer(data, np.uint8)).max(initial=0) > 127:
            start = data.rfind(b"\n", 0, int((codes > 127).argmax())) + 1
            self._encoding = _encoding_of(data[start : data.find(b"\n", start + (1 << 16)) + 1 or None])
        return data.decode("cp1252", "replace").encode() if self._encoding == "cp1252" else data


def _encoding_of(sample: bytes) -> str | None:
    """None for ASCII, which fits them all."""
    if sample.isascii() and b"\0" not in sample:
        return None
    detect = require("chardet", "files").detect
    return detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"] or "utf-8"


def split_lines(data: bytes) -> list[str]:
    text = data.decode(errors="replace").removeprefix("\ufeff")
    return io.StringIO(text.replace("\r\r\n", "\n"), newline=None).readlines()


def count(data: bytes, char: str) -> int:
    """Several times faster than `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(char))) if ord(char) in data else 0
