"""A sheet of an .xlsx workbook as a table."""

import datetime
import io
import posixpath
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

from driftgate.errors import InvalidInput, Problem, describe, suggest
from driftgate.files.tables import HeaderScore, Line, Table, find_header, table_of
from driftgate.files.text import MAX_FILE_BYTES

# A formula that gives an empty text is saved with t="str".
_VALUELESS = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?:[^>]* t="e"|(?![^>]* t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>)'
)


def read_workbook(path: Path, data: bytes, sheet_name: str | None, score: HeaderScore) -> Table:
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
    usable = [name for name, lines in sheets.items() if find_header(lines, score)[0]]
    if len(usable) > 1:
        message = f"several sheets could be meant ({', '.join(usable)}); name one, as in '{path.name}#{usable[0]}'"
        raise InvalidInput.at(path, None, message)
    table = table_of(str(path), sheets[usable[0]] if usable else [], score, None)
    for column, row in _valueless_cells(archive, usable[0]):
        advice = "the cell holds an error, or a formula that was never calculated; give it a value"
        table.problems.append(Problem(str(path), int(row), f"column {column.decode()}", advice))
    return table


def _valueless_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[tuple[bytes, bytes]]:
    """The column and row of cells that calamine reads as empty although they are not."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    (sheet,) = (each for each in sheets if each.get("name") == sheet_name)
    # The attribute's namespace differs between the strict and the transitional format.
    (link,) = (value for key, value in sheet.items() if key.endswith("}id"))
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
