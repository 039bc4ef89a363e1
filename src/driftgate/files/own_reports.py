"""Telling a file that Driftgate wrote from one of the user's."""

import re
from pathlib import Path

# How a report begins, in any format.
_OURS = r"""(?xs) \#+\ [^\w\s]+\ (PASS|WARN|FAIL|ERROR|SKIP)\b | ::(error|warning|notice)\ title=
    | <\?xml.*<testsuites\ name="driftgate" | (?i:<!doctype\ html>.*driftgate)
    | \{\s*"status":\ "\w+",\s*"exit_code": | \{.*"(driftgate_version|verdict_message|old_manifest_id)": """
_HEAD_BYTES = 1000


def holds_nothing_of_the_users(path: Path) -> bool:
    """It is a report, or is empty, as one is that a shell has just made for a command's output."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
    return not head or bool(re.match(_OURS, head))
