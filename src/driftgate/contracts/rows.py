"""The rows of a cases file of any format, each able to say where it stands."""

from pathlib import Path
from typing import Any

from driftgate.contracts.cases import header_score
from driftgate.contracts.settings import Block, Reader, normal_key
from driftgate.errors import InvalidInput, Problem
from driftgate.files import json_text
from driftgate.files.documents import Document
from driftgate.files.json_text import KeyPath, dotted
from driftgate.files.text import TextFile, digest_of, read_bytes, read_text

_TABLES = (".csv", ".tsv", ".xlsx")
SUFFIXES = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", *_TABLES)


class _Lines(Document):
    """A file with one row to a line."""

    def __init__(self, name: str, rows: list[Any], lines: list[int]) -> None:
        super().__init__(name, rows)
        self._row_lines = lines

    def problem(self, path: KeyPath, message: str) -> Problem:
        line = self._row_lines[int(path[0])] if path else None
        return Problem(self.name, line, dotted(path[1:]), message)


def split_sheet(location: Path) -> tuple[Path, str | None]:
    """`cases.xlsx#Refunds` names one sheet of a workbook."""
    name, mark, sheet = location.name.partition("#")
    return (location.with_name(name), sheet) if mark and name.lower().endswith(".xlsx") else (location, None)


def is_table(location: Path) -> bool:
    return split_sheet(location)[0].suffix.lower() in _TABLES


def read_rows(location: Path, reader: Reader) -> tuple[Block, str]:
    """A block that holds the file's list of rows, and the file's digest."""
    path, sheet = split_sheet(location)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InvalidInput.at(path, None, f"unknown kind of file; its name must end in one of {' '.join(SUFFIXES)}")
    if suffix in _TABLES:
        document, digest = _read_table(path, sheet, reader)
    else:
        file = read_text(path)
        reader.notices += file.notices
        document = read_json_lines(file) if suffix in (".jsonl", ".ndjson") else Document.parse(file)
        digest = file.digest
    rows = reader.root_of(document)
    if isinstance(rows.value, dict) and "input" in rows.value:
        return rows.inner([rows.value]), digest
    if isinstance(rows.value, dict) and [normal_key(key) for key in rows.value] == ["cases"]:
        ((key, value),) = rows.value.items()
        return rows.inner(value, key), digest
    return rows, digest


def read_json_lines(file: TextFile) -> Document:
    rows, lines, faults = [], [], []
    # Only a newline ends a row: U+2028 and its kin are legal inside JSON strings.
    for number, line in enumerate(file.text.split("\n" if "\n" in file.text else "\r"), 1):
        if line and not line.isspace():
            try:
                rows.append(json_text.parse(line, unique_keys=True))
                lines.append(number)
            except json_text.BadJson as error:
                faults.append(Problem(str(file.path), number, "", f"not valid JSON: {error}"))
    if file.text.lstrip().startswith("[") and (faults or len(rows) == 1):
        raise InvalidInput.at(file.path, 1, "this is one JSON array, not one object a line; rename the file to .json")
    document = _Lines(str(file.path), rows, lines)
    document.faults = faults
    return document


def _read_table(path: Path, sheet: str | None, reader: Reader) -> tuple[Document, str]:
    from driftgate.files import tables

    try:
        if path.suffix.lower() == ".xlsx":
            from driftgate.files.workbooks import read_workbook

            data = read_bytes(path)
            table = read_workbook(path, data, sheet, header_score)
            digest = digest_of(data)
        else:
            file = read_text(path)
            reader.notices += file.notices
            table = tables.read_delimited(file, header_score)
            digest = file.digest
    except tables.NoHeader:
        message = "found no header row with an 'input' column; name the columns, for example: id,input,expected"
        raise InvalidInput.at(path, None, message) from None
    reader.notices += table.notices
    document = _Lines(str(path), list(table.rows), table.lines)
    document.faults = table.problems
    return document, digest
