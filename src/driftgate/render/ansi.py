"""Colour for our words, and none for anyone else's."""

import re
from typing import Any

from driftgate.files.json_text import as_text

_CODES = {"pass": "1;32", "warn": "1;33", "fail": "1;31", "error": "1;35", "bold": "1", "dim": "2"}
# Control characters, line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def paint(text: str, style: str) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def unpainted(text: str) -> str:
    return re.sub("\x1b\\[[0-9;]*m", "", text)


def literal(value: Any, width: int | None = None) -> str:
    """Someone's text on one line, with nothing in it that a terminal or a CI runner would obey."""
    text = as_text(value)
    if width and len(text) > width:
        text = f"{text[: width - 1]}…"
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text).replace("##[", "##\\[")


def literal_lines(text: str) -> str:
    """As `literal`, for a message of several lines."""
    return "\n".join(re.sub(r"^(\s*)::", r"\1\\::", literal(line)) for line in text.split("\n"))
