"""Writing a large document as JSON a piece at a time, so that its text never stands in memory whole."""

import weakref
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import msgspec

from driftgate.files.json_text import encode, indent

_BATCH = 200


class Large(msgspec.Struct):
    """A document, or a part of one, that may hold long lists."""


class Spool(Collection[msgspec.Raw]):
    """A list that is kept in a temporary file until it is written out."""

    def __init__(self) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._length = 0
        weakref.finalize(self, self._file.close)

    def extend(self, items: list[Any]) -> None:
        self._file.write(msgspec.json.Encoder().encode_lines(items))
        self._length += len(items)

    def __iter__(self) -> Iterator[msgspec.Raw]:
        self._file.seek(0)
        return (msgspec.Raw(line[:-1]) for line in self._file)

    def __len__(self) -> int:
        return self._length

    def __contains__(self, item: object) -> bool:
        return any(item == stored for stored in self)


def json_chunks(document: Any, *, pretty: bool = True) -> Iterator[bytes]:
    yield from _chunks(document, 0, pretty)
    yield b"\n"


def _chunks(value: Any, depth: int, pretty: bool) -> Iterator[bytes]:
    outer, inner = (b"\n" + b"  " * depth, b"\n" + b"  " * (depth + 1)) if pretty else (b"", b"")
    if isinstance(value, Large) or (isinstance(value, dict) and value):
        fields = msgspec.structs.asdict(value) if isinstance(value, Large) else value
        for index, (key, item) in enumerate(fields.items()):
            yield (b"," if index else b"{") + inner + encode(key) + (b": " if pretty else b":")
            yield from _chunks(item, depth + 1, pretty)
        yield outer + b"}"
    elif isinstance(value, list) and value and isinstance(value[0], Large | dict):
        for index, item in enumerate(value):
            yield (b"," if index else b"[") + inner
            yield from _chunks(item, depth + 1, pretty)
        yield outer + b"]"
    elif isinstance(value, list | Spool):
        items, opening = iter(value), b"["
        while batch := list(islice(items, _BATCH)):
            yield opening
            yield _at_depth(batch, depth, pretty)[1 : -len(outer) - 1]
            opening = b","
        yield outer + b"]" if value else b"[]"
    else:
        yield _at_depth(value, depth, pretty)


def _at_depth(value: Any, depth: int, pretty: bool) -> bytes:
    if not pretty:
        return encode(value)
    # Wrapped in lists, the value is indented for its depth by the library; the wrapping is then cut off.
    for _ in range(depth):
        value = [value]
    text = indent(encode(value))
    return text[depth * (depth + 3) : len(text) - depth * (depth + 1)]
