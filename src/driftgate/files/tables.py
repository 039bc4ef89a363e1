"""CSV, TSV and other tables as people save them: any common separator, titles above the header, empty rows."""

import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from driftgate.errors import InvalidInput, Problem
from driftgate.files.text import MAX_FILE_BYTES, TextFile

SEPARATORS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 50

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

    separator = max(SEPARATORS, key=lambda candidate: find_header(lines(candidate, strict=False), score)[0])
    return table_of(str(file.path), list(lines(separator, strict=True)), score, separator)


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Two stray quotes join the rows between them into one cell. Each of its lines then has a whole row's cells."""
    text = separator.join(cells)
    if "\n" not in text or len(cells) < 2:
        return False
    # After a comma in prose comes a space.
    is_prose = separator != "\t" and any(f"{separator} " in cell for cell in cells if "\n" in cell)
    return not is_prose and all(line.count(separator) == len(cells) - 1 for line in text.splitlines() if line)


def find_header(lines: Iterable[Line], score: HeaderScore) -> tuple[int, int]:
    """The best score near the top, and the position of the first row that has it."""
    scores = [score(cells) for _, cells in itertools.islice(lines, MAX_ROWS_ABOVE_HEADER + 1)] or [0]
    return max(scores), scores.index(max(scores))


def table_of(name: str, lines: list[Line], score: HeaderScore, separator: str | None) -> Table:
    best, position = find_header(lines, score)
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
            count = f"{len(cells)} cells" if len(cells) > 1 else "1 cell"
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
