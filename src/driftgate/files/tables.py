"""CSV, TSV and spreadsheets as people save them: any common separator, titles above the header, empty rows."""

import csv
import datetime
import io
import itertools
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from driftgate.errors import InvalidInput, Problem, describe, suggest
from driftgate.files.text import MAX_FILE_BYTES, TextFile

SEPARATORS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 50
# A formula that gives an empty text is saved with t="str".
_VALUELESS = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?:[^>]* t="e"|(?![^>]* t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>)'
)

Line = tuple[int, list[str]]
# How much a row looks like the header; 0 if it cannot be.
HeaderScore = Callable[[list[str]], int]


class Table(NamedTuple):
    rows: list[dict[str, str]]
    lines: list[int]
    problems: list[Problem]
    notices: list[str]


class NoHeader(ValueError):
    """No row near the top can be the header."""


def read_delimited(file: TextFile, score: HeaderScore) -> Table:
    csv.field_size_limit(MAX_FILE_BYTES)

    def lines(separator: str, *, strict: bool) -> Iterator[Line]:
        reader = csv.reader(
            io.StringIO(file.text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
        )
        start = 1
        try:
            for cells in reader:
                yield start, [cell.strip() for cell in cells]
                start = reader.line_num + 1
        except csv.Error as error:
            advice = 'a quote is left open or stands inside a cell; quote the whole cell and write " in it as ""'
            raise InvalidInput.at(file.path, start, advice) from error

    separator = max(SEPARATORS, key=lambda candidate: _find_header(lines(candidate, strict=False), score)[0])
    return _table(str(file.path), list(lines(separator, strict=True)), score, separator)


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Two stray quotes join the rows between them into one cell. Each of its lines then has a whole row's cells."""
    text = separator.join(cells)
    if "\n" not in text or len(cells) < 2:
        return False
    # After a comma in prose comes a space.
    is_prose = separator != "\t" and any(f"{separator} " in cell for cell in cells if "\n" in cell)
    return not is_prose and all(line.count(separator) == len(cells) - 1 for line in text.splitlines() if line)


def read_workbook(path: Path, data: bytes, sheet_name: str | None, score: HeaderScore) -> Table:
    import python_calamine as calamine

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
            raise InvalidInput.at(path, None, f"the workbook unpacks to more than {MAX_FILE_BYTES:,} bytes")
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet_name is not None and sheet_name not in book.sheet_names:
            raise InvalidInput.at(path, None, f"no sheet '{sheet_name}'; {suggest(sheet_name, book.sheet_names)}")
        names = [sheet_name] if sheet_name else book.sheet_names
        sheets = {name: _sheet_lines(book.get_sheet_by_name(name, load_merged_cells=True)) for name in names}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InvalidInput.at(path, None, f"not a readable .xlsx workbook ({describe(error)})") from error
    usable = [name for name, lines in sheets.items() if _find_header(lines, score)[0]]
    if len(usable) > 1:
        message = f"several sheets could be meant ({', '.join(usable)}); name one, as in '{path.name}#{usable[0]}'"
        raise InvalidInput.at(path, None, message)
    table = _table(str(path), sheets[usable[0]] if usable else [], score, None)
    for column, row in _valueless_cells(archive, usable[0]):
        advice = "the cell holds an error, or a formula that was never calculated; give it a value"
        table.problems.append(Problem(str(path), int(row), f"column {column.decode()}", advice))
    return table


def _valueless_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[tuple[bytes, bytes]]:
    """The column and row of cells that calamine reads as empty although they are not."""
    from xml.etree import ElementTree

    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    (link,) = (
        id for sheet in sheets if sheet.get("name") == sheet_name for key, id in sheet.items() if key[-3:] == "}id"
    )
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (target,) = (each.attrib["Target"] for each in links if each.get("Id") == link)
    return _VALUELESS.findall(archive.read(posixpath.join("/xl", target).lstrip("/")))


def _sheet_lines(sheet: Any) -> list[Line]:
    rows = [[_cell_text(cell) for cell in cells] for cells in sheet.to_python(skip_empty_area=False)]
    # A cell merged over several rows is shown in each of them, and stored in the first alone.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return list(enumerate(rows, 1))


def _cell_text(cell: Any) -> str:
    """The text that the same cell has in a CSV export."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    return str(cell).strip()


def _find_header(lines: Iterable[Line], score: HeaderScore) -> tuple[int, int]:
    """The best score near the top, and the position of the first row that has it."""
    scores = [score(cells) for _, cells in itertools.islice(lines, MAX_ROWS_ABOVE_HEADER + 1)] or [0]
    return max(scores), scores.index(max(scores))


def _table(name: str, lines: list[Line], score: HeaderScore, separator: str | None) -> Table:
    best, position = _find_header(lines, score)
    if not best:
        raise NoHeader
    header_line, header = lines[position]
    table = Table([], [], [], [])
    if any(any(cells) for _, cells in lines[:position]):
        table.notices.append(f"{name}: the header is on line {header_line}; the rows above it were skipped.")
    columns = [(index, title) for index, title in enumerate(header) if title]
    for title in {title for _, title in columns if header.count(title) > 1}:
        table.problems.append(Problem(name, header_line, title, "two columns have this name; rename one"))
    # A first column with no name is a row number, as pandas and R write it.
    unnamed = [index for index, title in enumerate(header) if not title and index]
    rows = [(number, cells) for number, cells in lines[position + 1 :] if any(cells) and cells != header]

    @cache
    def is_always_filled(index: int) -> bool:
        filled = [bool(cells[index]) for _, cells in rows if index < len(cells)]
        return bool(filled) and all(filled)

    for number, cells in rows:
        if any(cells[len(header) :]) or any(cells[index] for index in unnamed if index < len(cells)):
            advice = f", or put quotes around text that holds {separator!r}" if separator else ""
            table.problems.append(Problem(name, number, "", f"a value has no column name; name its column{advice}"))
        elif len(cells) == 1 < len(columns) or (len(cells) < len(header) and is_always_filled(len(cells))):
            count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
            message = f"the row {cells[0][:40]!r} has {count} for {len(columns)} columns divided by {separator!r}"
            advice = f"complete the row, with a {separator!r} for each empty cell, or remove it"
            table.problems.append(Problem(name, number, "", f"{message}; {advice}"))
        elif separator and _swallows_rows(cells, separator):
            advice = 'a quote here takes the next rows into one cell; quote the whole cell and write " in it as ""'
            table.problems.append(Problem(name, number, "", advice))
        else:
            table.rows.append({title: cells[index] for index, title in columns if index < len(cells) and cells[index]})
            table.lines.append(number)
    return table
