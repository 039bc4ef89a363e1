"""Answers kept from run to run, by the key of the whole request."""

import sqlite3
from pathlib import Path

import msgspec

from driftgate.contracts.answers import Reply
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode

_BUSY_TIMEOUT_S = 30
_decode_reply = msgspec.json.Decoder(Reply).decode


class Cache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute("CREATE TABLE IF NOT EXISTS replies_v1 (key TEXT PRIMARY KEY, reply BLOB NOT NULL)")

    def get(self, key: str) -> Reply | None:
        row = self._execute("SELECT reply FROM replies_v1 WHERE key = ?", key).fetchone()
        return _decode_reply(row[0]) if row else None

    def put(self, key: str, reply: Reply) -> None:
        self._execute("INSERT OR REPLACE INTO replies_v1 VALUES (?, ?)", key, encode(reply))

    def close(self) -> None:
        self._database.close()

    def _execute(self, statement: str, *values: str | bytes) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise DriftgateError(f"cannot use the cache {self._path}: {error}; it is safe to delete") from error
