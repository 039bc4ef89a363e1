"""Documents that share long texts, such as a system prompt, with each text stored once.

In a packed document a text's JSON is replaced by its hash between two NUL bytes, which JSON cannot hold.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from driftgate.files.json_text import encode
from driftgate.store import tables
from driftgate.store.database import in_batches, insert_rows, present

SHORTEST_SHARED = 200
_PROBE = 24
_decode = msgspec.json.Decoder().decode


class Packer:
    """Packs documents outside a transaction; `save` then stores their texts inside the one that stores them."""

    def __init__(self) -> None:
        self._markers: dict[bytes, bytes] = {}
        self._texts: dict[bytes, bytes] = {}

    def pack(self, data: bytes, shared: Iterable[Any]) -> bytearray:
        """A bytearray, which SQLite's driver takes without first looking for an adapter."""
        packed = bytearray(data)
        for content in map(encode, shared):
            if (marker := self._markers.get(content)) is None:
                digest = hashlib.sha256(content).hexdigest()[:32].encode()
                self._texts[digest] = content
                marker = self._markers[content] = b"\0%s\0" % digest
            # Searching for the whole text, as `replace` does, costs more than all the rest of packing.
            start, at = content[:_PROBE], 0
            while (at := packed.find(start, at) + 1) > 0:
                if packed.startswith(content, at - 1):
                    packed[at - 1 : at - 1 + len(content)] = marker
        return packed

    def document(self, body: bytes) -> dict[str, Any]:
        """What was packed here."""
        document: dict[str, Any] = _decode(_whole(body, self._texts.__getitem__))
        return document

    def save(self, connection: Connection) -> None:
        contents = {digest.decode(): content for digest, content in self._texts.items()}
        stored = present(connection, tables.texts.c.hash, contents)
        seq = connection.scalar(select(tables.writer.c.last_seq)) if contents else None
        insert_rows(connection, tables.texts, [(*row, seq) for row in contents.items() if row[0] not in stored])
        for batch in in_batches(stored):
            connection.execute(tables.texts.update().where(tables.texts.c.hash.in_(batch)).values(used_seq=seq))


class Unpacker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._text = lru_cache(1000)(self._read_text)

    def _read_text(self, digest: bytes) -> bytes:
        query = select(tables.texts.c.content).where(tables.texts.c.hash == digest.decode())
        return bytes(self._connection.execute(query).scalar_one())

    def data(self, body: bytes) -> bytes:
        return _whole(body, self._text)

    def document(self, body: bytes) -> dict[str, Any]:
        document: dict[str, Any] = _decode(self.data(body))
        return document


def _whole(body: bytes, text_with_hash: Callable[[bytes], bytes]) -> bytes:
    parts = body.split(b"\0")
    parts[1::2] = map(text_with_hash, parts[1::2])
    return b"".join(parts)


def hashes_in(body: bytes) -> list[str]:
    return [digest.decode() for digest in body.split(b"\0")[1::2]]
