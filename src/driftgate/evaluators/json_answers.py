"""Finds the JSON in an answer, alone or inside prose."""

import re
from contextlib import suppress
from typing import Any

from driftgate.files.json_text import BadJson, parse, unfence


def value_of(answer: Any) -> Any:
    """The JSON that is the whole answer, fenced or not. Raises `BadJson`."""
    return parse(unfence(answer), unique_keys=True) if isinstance(answer, str) else answer


def container_of(answer: Any) -> dict[str, Any] | list[Any] | None:
    """The object or array that is the whole answer, if it is one."""
    if isinstance(answer, str) and not answer.lstrip().startswith(("{", "[", "```")):
        return None
    with suppress(BadJson):
        if isinstance(value := value_of(answer), dict | list):
            return value
    return None


def containers_inside(text: str) -> list[Any]:
    """The JSON in each code fence or, without one, from the first bracket to the last."""
    pieces = [f"```{block}```" for block in text.split("```")[1::2]]
    if not pieces and (opener := re.search(r"[{\[]", text)):
        pieces = [text[opener.start() : text.rfind("}" if opener[0] == "{" else "]") + 1]]
    return [value for value in map(container_of, pieces) if value is not None]
