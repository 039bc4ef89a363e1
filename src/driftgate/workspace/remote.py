"""Carrying operations out on a server."""

import gzip
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import urlencode, urlsplit

import msgspec

from driftgate.agents.traces import BadTrace
from driftgate.contracts.endpoints import url_fault
from driftgate.errors import DriftgateError
from driftgate.files.json_text import as_text, encode
from driftgate.redaction import Redactor, remember_secret
from driftgate.store.database import Conflict, NotFound
from driftgate.store.traces import refuse_large
from driftgate.version import __version__
from driftgate.workspace.base import (
    API_PATH,
    IN_QUERY,
    MAX_BODY_BYTES,
    Operation,
    Request,
    Response,
    ServerUnavailable,
    TooLarge,
)
from driftgate.workspace.ingest import Ingested, IngestTraces, Refusal, ingest_traces, read_row

_REPLY_TIMEOUT_S = 3600
_INGEST_TIMEOUT_S = 60
_BUSY_PATIENCE_S = 30
_COMPRESSED_ABOVE = 100_000
_PART_BYTES = 4_000_000


_ERRORS: dict[int, type[DriftgateError]] = {404: NotFound, 409: Conflict, 413: TooLarge}
_ERRORS |= dict.fromkeys((429, 502, 503, 504), ServerUnavailable)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the key along."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Remote:
    def __init__(self, base_url: str, api_key: str | None) -> None:
        if fault := url_fault(base_url):
            raise DriftgateError(f"the server's address: {'holds a credential' if 'credential' in fault else fault}")
        self.url = urlsplit(base_url)._replace(query="", fragment="").geturl().rstrip("/").removesuffix(API_PATH)
        if not (api_key := (api_key or "").strip()):
            raise DriftgateError(f"the server {self.url} needs a key; give --api-key, or set DRIFTGATE_API_KEY")
        remember_secret(api_key)
        if not (api_key.isascii() and api_key.isprintable()):
            raise DriftgateError("the API key holds a character that no key has; copy it again")
        self._headers = {
            "Authorization": f"Bearer {api_key}",
            "Content-Type": "application/json",
            "User-Agent": f"driftgate/{__version__}",
        }
        self._opener = urllib.request.build_opener(_NoRedirects)

    def call(self, operation: Operation[Request, Response], request: Request) -> Response:
        if operation.name == ingest_traces.name:
            return cast(Response, self._ingest(cast(IngestTraces, request)))
        return cast(Response, self._rows(operation, request) if operation.row_type else self._one(operation, request))

    def _one(self, operation: Operation[Any, Any], request: Any) -> Any:
        with self._translating(), self._send(operation, request) as reply:
            return msgspec.json.decode(reply.read(), type=operation.response_type)

    def _rows(self, operation: Operation[Any, Any], request: Any) -> Iterator[Any]:
        decode = msgspec.json.Decoder(operation.row_type).decode
        rest = b""
        with self._translating(), self._send(operation, request) as reply:
            # `readline` would take a reply that breaks off for one that has ended.
            while part := reply.read(1 << 20):
                *lines, rest = (rest + part).split(b"\n")
                yield from map(decode, lines)
            if rest or reply.length:
                raise http.client.IncompleteRead(rest)

    def _ingest(self, request: IngestTraces) -> Ingested:
        """In parts that a server takes quickly. A row that is not JSON is kept back, as it would spoil its part."""
        total, size = Ingested(0, 0, 0, [], []), 0
        part: dict[int, msgspec.Raw] = {}
        for index, row in enumerate(request.traces):
            try:
                data = encode(read_row(bytes(row)) if type(row) is msgspec.Raw else row)
                refuse_large(data)
                part[index], size = msgspec.Raw(data), size + len(data)
            except BadTrace as error:
                total.errors.append(Refusal(index, str(error)))
            if part and (size > _PART_BYTES or index == len(request.traces) - 1):
                done = self._one(ingest_traces, IngestTraces([*part.values()], request.agent_name))
                indices = [*part]
                total.imported_count += done.imported_count
                total.skipped_count += done.skipped_count
                total.trace_ids += done.trace_ids
                total.errors += [Refusal(indices[each.index], each.error) for each in done.errors]
                part, size = {}, 0
        total.errors.sort(key=lambda refusal: refusal.index)
        total.error_count = len(total.errors)
        return total

    def _prepared(self, operation: Operation[Any, Any], request: Any) -> urllib.request.Request:
        fields, body = msgspec.structs.asdict(request), None
        path = operation.path.format_map(dict.fromkeys(operation.path_fields, IN_QUERY))
        if operation.body:
            body = encode(fields.pop(operation.body))
        elif operation.has_body:
            body = encode(request)
            fields = {name: fields[name] for name in operation.path_fields}
        # Only this process knows its own secrets.
        if body and (redactor := Redactor()).suspects(msgspec.Raw(body)):
            body = encode(redactor.value(msgspec.json.decode(body)))
        if len(body or b"") > MAX_BODY_BYTES:
            raise TooLarge(f"the request is larger than a server's limit of {MAX_BODY_BYTES:,} bytes")
        given = {name: as_text(value) for name, value in fields.items() if value is not None}
        url = f"{self.url}{API_PATH}{path}?{urlencode(given, errors='backslashreplace')}".removesuffix("?")
        headers = self._headers
        if body and len(body) > _COMPRESSED_ABOVE:
            body = gzip.compress(body, 1)
            headers = headers | {"Content-Encoding": "gzip"}
        return urllib.request.Request(url, body, headers, method=operation.method)

    def _send(self, operation: Operation[Any, Any], request: Any) -> http.client.HTTPResponse:
        prepared = self._prepared(operation, request)
        deadline = time.monotonic() + _BUSY_PATIENCE_S
        timeout = _INGEST_TIMEOUT_S if operation.role == "ingest" else _REPLY_TIMEOUT_S
        while True:
            try:
                return cast(http.client.HTTPResponse, self._opener.open(prepared, timeout=timeout))
            except urllib.error.HTTPError as refusal:
                with refusal:
                    error = self._error(refusal)
                    wait = refusal.headers.get("Retry-After", "")
                if refusal.code not in (429, 503) or not wait.isdecimal() or time.monotonic() + int(wait) > deadline:
                    raise error from None
                time.sleep(int(wait))

    def _error(self, refusal: urllib.error.HTTPError) -> DriftgateError:
        try:
            message = str(msgspec.json.decode(refusal.read(1 << 20), type=dict[str, Any])["detail"])
        except (msgspec.DecodeError, UnicodeError, KeyError):
            return _ERRORS.get(refusal.code, DriftgateError)(
                f"{self.url} answered {refusal.code} {refusal.reason}; is that the address of a Driftgate server?"
            )
        return _ERRORS.get(refusal.code, DriftgateError)(message)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except urllib.error.URLError as error:
            raise ServerUnavailable(f"cannot reach the server {self.url}: {error.reason}") from error
        except (OSError, http.client.HTTPException) as error:
            raise ServerUnavailable(f"the connection to the server {self.url} broke off") from error
        except (msgspec.DecodeError, UnicodeError) as error:
            raise DriftgateError(
                f"cannot read the reply of {self.url} ({error}); is that a Driftgate server of this version?"
            ) from error
