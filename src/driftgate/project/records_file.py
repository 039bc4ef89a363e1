"""The rows of a file of production records, in any format."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from driftgate.contracts.settings import normal_key
from driftgate.errors import InvalidInput
from driftgate.files import json_text
from driftgate.files.text import read_text
from driftgate.production.population import Row

_READ_BYTES = 1 << 20


class RecordsFile:
    """JSONL is streamed. Other formats are read whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.digest = ""
        # In a JSON list, records are counted rather than lines.
        self.has_lines = path.suffix.lower() != ".json"

    def rows(self) -> Iterable[Row]:
        suffix = self.path.suffix.lower()
        if suffix in (".jsonl", ".ndjson"):
            return self._lines()
        if suffix not in (".json", ".csv", ".tsv"):
            raise InvalidInput.at(
                self.path, None, "unknown kind of file; its name must end in .jsonl, .json, .csv or .tsv"
            )
        file = read_text(self.path)
        self.digest = file.digest
        if suffix == ".json":
            try:
                rows = json_text.parse(file.text)
            except json_text.BadJson as error:
                raise InvalidInput.at(self.path, error.line, f"not valid JSON: {error}") from error
            if not isinstance(rows, list):
                raise InvalidInput.at(self.path, None, "expected a list of records")
            return enumerate(map(json_text.encode, rows), 1)
        from driftgate.files import tables

        try:
            table = tables.read_delimited(file, lambda cells: int("selected" in map(normal_key, cells)))
        except tables.NoHeader:
            raise InvalidInput.at(self.path, None, "found no header row with a 'selected' column") from None
        if table.problems:
            raise InvalidInput(table.problems)
        return zip(table.lines, table.rows, strict=True)

    def _lines(self) -> Iterator[Row]:
        digest, number = hashlib.sha256(), 1
        try:
            with self.path.open("rb") as file:
                is_utf_16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                while chunk := file.read() if is_utf_16 else file.read(_READ_BYTES) + file.readline():
                    digest.update(chunk)
                    utf_8 = chunk.decode("utf-16", "replace").encode() if is_utf_16 else chunk
                    lines = utf_8.removeprefix(codecs.BOM_UTF8).splitlines()
                    yield from [row for row in enumerate(lines, number) if row[1] and not row[1].isspace()]
                    number += len(lines)
        except OSError as error:
            raise InvalidInput.unreadable(self.path, error) from error
        self.digest = f"sha256:{digest.hexdigest()}"
