"""Aligned columns for the terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from driftgate.render.ansi import literal, paint

SHORT_ID = 8


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], width: int = 70) -> Iterator[str]:
    """Numbers stand to the right, and None is a dash."""
    body = [list(row) for row in rows]
    cells = [[f"{v:,}" if type(v) is int else "-" if v is None else literal(v, width) for v in row] for row in body]
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    is_number = [all(type(row[index]) is int for row in body) for index in range(len(headers))]

    def line(texts: Sequence[str]) -> str:
        parts = (t.rjust(w) if right else t.ljust(w) for t, w, right in zip(texts, widths, is_number, strict=True))
        return f"  {'  '.join(parts)}".rstrip()

    yield paint(line(headers), "dim")
    yield from map(line, cells)


def short(identifier: str | None) -> str:
    """The start of a random id. Any other kind may not differ from its neighbours until its end."""
    text = identifier or "-"
    is_random = len(text) in (32, 36) and not text.strip("0123456789abcdef-") and not text.startswith("0000")
    return text[:SHORT_ID] if is_random else literal(text)


def minute(timestamp: str) -> str:
    return timestamp[:16].replace("T", " ")


def inert_json(text: str) -> str:
    """The same JSON, with what a terminal or a CI runner would obey written as escapes."""
    return re.sub(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]|(?<=##)\[", lambda match: f"\\u{ord(match[0]):04x}", text)
