"""Bytes on disk to text."""

import hashlib
import math
from pathlib import Path
from typing import NamedTuple

from driftgate.errors import InvalidInput

MAX_FILE_BYTES = 1_000_000_000
# Left to choose among all code pages, the detector reads short Western text as Baltic or Korean.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MAX_CHAOS = 0.2


class TextFile(NamedTuple):
    path: Path
    text: str
    digest: str
    notices: list[str]


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InvalidInput.at(path, None, f"the file is larger than the limit of {limit:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput.unreadable(path, error) from error


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> TextFile:
    import charset_normalizer

    data = read_bytes(path, limit)
    matches = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    # Valid Unicode is taken however odd it looks; a code page only if the text makes sense in it.
    match = min(matches, key=lambda found: found.encoding == "cp1252", default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MAX_CHAOS):
        raise InvalidInput.at(path, None, "the encoding is not UTF-8, UTF-16 or Windows-1252; save the file as UTF-8")
    guessed = f"{path} is not UTF-8 and was read as Windows-1252. If letters look wrong, save it as UTF-8."
    return TextFile(path, str(match), digest_of(data), [guessed] if match.encoding == "cp1252" else [])
