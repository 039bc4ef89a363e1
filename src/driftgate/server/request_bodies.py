"""A request's body: unpacked within the limit on size, and read as JSON."""

import gzip
import io
import zlib
from typing import Any

from driftgate.files.json_text import BadJson, parse
from driftgate.server.refusals import refusal
from driftgate.workspace.base import MAX_BODY_BYTES, TooLarge


def too_large() -> TooLarge:
    return TooLarge(f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes; send less at a time")


def decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    try:
        if encoding == "gzip":
            data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        elif encoding == "deflate":
            reader = zlib.decompressobj()
            data = reader.decompress(body, MAX_BODY_BYTES + 1)
            if not reader.eof and len(data) <= MAX_BODY_BYTES:
                raise EOFError
        else:
            raise refusal(415, "the body may be compressed with gzip or deflate, or not at all")
    except (OSError, EOFError, zlib.error):
        raise refusal(400, f"the body is not valid {encoding}") from None
    if len(data) > MAX_BODY_BYTES:
        raise too_large()
    return data


def json_in(body: bytes) -> Any:
    try:
        return parse(body.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise refusal(400, "the body is not UTF-8") from None
    except BadJson as error:
        raise refusal(400, f"the body is not valid JSON: {error}") from error
