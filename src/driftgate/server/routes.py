"""A route for each operation."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from litestar import Response, route
from litestar.background_tasks import BackgroundTask
from litestar.handlers import HTTPRouteHandler
from litestar.response import Stream
from litestar.types import ASGIApp, Receive, Scope, Send

from driftgate.errors import DriftgateError, suggest
from driftgate.server.desk import Call, Desk, Lane, json_reply, require_role
from driftgate.server.refusals import refusal
from driftgate.server.request_bodies import json_in
from driftgate.workspace.base import API_PATH, IN_QUERY, Operation, checked_request
from driftgate.workspace.dataset_files import jsonl_chunks, parquet_chunks
from driftgate.workspace.ingest import IngestTraces
from driftgate.workspace.runs import upload_run

ROWS_TYPE = "application/x-ndjson"
PARQUET_TYPE = "application/octet-stream"
_CHUNK_BYTES = 256_000
_AGENT_IN_PATH = re.compile(f"({API_PATH}/agents)/(.+/.*)/([^/]+)", re.DOTALL)


def operation_route(desk: Desk, operation: Operation[Any, Any]) -> HTTPRouteHandler:
    # Working a large run's verdict out again takes as long as a check.
    lane = "other" if operation is upload_run else ""

    def answer(call: Call, body: Callable[[], bytes]) -> Response[Any]:
        request = _request(operation, call, body())
        require_role(call, getattr(request, "least_role", operation.role))
        response = desk.workspace_for(call).call(operation, request)
        call.state.refused = len(getattr(response, "errors", ()))
        if operation.row_type is None:
            return json_reply(response, operation.status)
        is_parquet = getattr(request, "format", None) == "parquet"
        chunks = parquet_chunks(response) if is_parquet else jsonl_chunks(response)
        # The first rows are read now, while a fault can still be told by the status.
        stream = _stream(desk.lanes["other"], _gathered(chunks), chunks)
        # Ends the read of the store, also when the client has hung up.
        closing = BackgroundTask(response.close)
        return Stream(stream, media_type=PARQUET_TYPE if is_parquet else ROWS_TYPE, background=closing)

    async def handle(request: Call) -> Response[Any]:
        return await desk.serve(request, operation.role, partial(answer, request), lane)

    path = API_PATH + operation.path.replace("}", ":str}")
    return route(path, http_method=operation.method, name=operation.name, status_code=operation.status)(handle)  # type: ignore[arg-type]


def _request(operation: Operation[Any, Any], call: Call, body: bytes) -> Any:
    fields: dict[str, Any] = {}
    if operation.has_body and body.strip():
        document = _document(operation, body)
        if not operation.body and type(document) is not dict:
            raise refusal(422, "the body must be a JSON object")
        fields = {operation.body: document} if operation.body else document
    fields |= {name: call.query_params[name] for name in call.query_params}
    fields |= {name: value for name, value in call.path_params.items() if value != IN_QUERY or name not in fields}
    known = operation.request_type.__struct_fields__
    # Elsewhere a field of some other client's does no harm. Here a misspelt filter could delete everything.
    if operation.role == "admin" and (unknown := [name for name in fields if name not in known]):
        raise refusal(422, f"'{unknown[0][:100]}' is unknown; {suggest(unknown[0], known) if known else 'drop it'}")
    try:
        return checked_request(operation, fields, strict=False)
    except DriftgateError as error:
        raise refusal(422, str(error)) from error


class _Traces(msgspec.Struct):
    traces: list[msgspec.Raw]
    agent_name: str | None = None


def _document(operation: Operation[Any, Any], body: bytes) -> Any:
    if operation.request_type is IngestTraces:
        # Each trace is read by itself later, so that one that is nested too deeply is refused alone.
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            if operation.body:
                return msgspec.json.decode(body, type=list[msgspec.Raw])
            return msgspec.structs.asdict(msgspec.json.decode(body, type=_Traces))
    return json_in(body)


def _gathered(chunks: Iterator[bytes]) -> bytes:
    gathered = bytearray()
    for chunk in chunks:
        gathered += chunk
        if len(gathered) >= _CHUNK_BYTES:
            break
    return bytes(gathered)


async def _stream(lane: Lane, chunk: bytes, rest: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk:
        yield chunk
        chunk = await lane.run(partial(_gathered, rest))


def with_slashes_in_agent_names(app: ASGIApp) -> ASGIApp:
    """DecimalAI's client puts an agent's name into the path as it is."""

    async def rewritten(scope: Scope, receive: Receive, send: Send) -> None:
        if match := _AGENT_IN_PATH.fullmatch(scope.get("path", "")):
            scope["path"] = f"{match[1]}/{IN_QUERY}/{match[3]}"
            scope["query_string"] += f"&agent_name={quote(match[2])}".encode()
        await app(scope, receive, send)

    return rewritten
