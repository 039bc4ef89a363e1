"""The rows of a JSON or JSONL file of any size, gzipped or not, each with its line."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from driftgate.errors import InvalidInput

MAX_ROW_BYTES = 64_000_000
_CHUNK = 1 << 20
_SPACE = re.compile(r"\s*")
_scan = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


def json_rows(path: Path, *, by_line: bool, wrappers: tuple[str, ...]) -> Iterator[tuple[int, bytes]]:
    """Each row's text. Unless `by_line`, rows are the items of an array, or of one under a key in `wrappers`."""
    try:
        with io.BufferedReader(io.FileIO(path), _CHUNK) as raw:
            file = io.BufferedReader(gzip.GzipFile(fileobj=raw), _CHUNK) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise InvalidInput.at(path, None, "the file is UTF-16; save it as UTF-8")
            if file.peek(3)[:3] == codecs.BOM_UTF8:
                file.read(3)
            is_array = file.peek(100)[:1000].lstrip()[:1] == b"["
            yield from _lines(path, file) if by_line and not is_array else _Values(path, file, wrappers).rows()
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput.unreadable(path, error) from error


def _lines(path: Path, file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_ROW_BYTES + 1), b""), 1):
        if len(line) > MAX_ROW_BYTES:
            raise InvalidInput.at(path, number, f"the line is longer than the limit of {MAX_ROW_BYTES:,} bytes")
        if not line.isspace():
            yield number, line


class _Values:
    """Finds where each value ends. A fault in the syntax ends the file, as nothing after it can be told apart."""

    def __init__(self, path: Path, file: IO[bytes], wrappers: tuple[str, ...]) -> None:
        self._path, self._wrappers = path, wrappers
        self._file = io.TextIOWrapper(file, "utf-8", "surrogateescape")
        self._text, self._at, self._line = "", 0, 1

    def rows(self) -> Iterator[tuple[int, bytes]]:
        opening = re.compile(rf'\{{\s*"(?:{"|".join(self._wrappers)})"\s*:\s*(?=\[)')
        while start := self._next():
            if start == "[":
                yield from self._items()
            elif wrapper := opening.match(self._text, self._at):
                self._advance(wrapper.end())
                yield from self._items()
                while self._take(",}") == ",":
                    self._value()
                    self._take(":")
                    self._value()
            else:
                yield self._value()

    def _items(self) -> Iterator[tuple[int, bytes]]:
        self._take("[")
        while self._next() != "]":
            yield self._value()
            if self._take(",]") == "]":
                return
        self._take("]")

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _next(self) -> str:
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, allowed: str) -> str:
        if not (found := self._next()) or found not in allowed:
            raise self._fault(self._line, f"expected {' or '.join(map(repr, allowed))}")
        self._at += 1
        return found

    def _value(self) -> tuple[int, bytes]:
        self._next()
        while True:
            try:
                end = _scan(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._at, error.pos)
                if len(self._text) - self._at > MAX_ROW_BYTES:
                    raise self._fault(line, f"{error.msg.lower()}, or a row above {MAX_ROW_BYTES:,} bytes") from error
                if not self._read_more():
                    raise self._fault(line, error.msg.lower().removesuffix(" at")) from error
            except RecursionError as error:
                raise self._fault(self._line, "nested too deeply") from error
            else:
                row = self._line, self._text[self._at : end].encode("utf-8", "surrogateescape")
                self._advance(end)
                return row

    def _fault(self, line: int, message: str) -> InvalidInput:
        return InvalidInput.at(self._path, line, f"not valid JSON: {message}; nothing after it was read")
