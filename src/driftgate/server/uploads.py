"""Importing a file of traces that is sent as a form."""

import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import multipart
from litestar import Response, post
from litestar.handlers import HTTPRouteHandler

from driftgate.server.desk import Call, Desk, json_reply
from driftgate.server.refusals import refusal
from driftgate.server.request_bodies import decompressed
from driftgate.workspace.base import API_PATH, MAX_BODY_BYTES
from driftgate.workspace.importing import import_files

UPLOAD_PATH = f"{API_PATH}/traces/import"
_GZIP = b"\x1f\x8b"


def upload_route(desk: Desk) -> HTTPRouteHandler:
    def answer(call: Call, body: Callable[[], bytes]) -> Response[bytes]:
        form = _form(call.headers.get("content-type", ""), body())
        if "file" not in form:
            raise refusal(422, "the form needs a part named `file`, with a trace on each line")
        # Unpacked here, where the limit on size holds.
        data = decompressed(form["file"], "gzip") if form["file"].startswith(_GZIP) else form["file"]
        if data.startswith(_GZIP):
            raise refusal(400, "the file is compressed twice")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "file")
            path.write_bytes(data)
            agent_name = form.get("agent_name", b"").decode(errors="replace") or None
            report = import_files(desk.workspace_for(call), [path], agent_name)
        call.state.refused = report.error_count
        for error in report.errors:
            error.file = "file"
        if not (report.imported_count or report.skipped_count):
            first = report.errors[0]
            raise refusal(400, f"no trace could be imported; line {first.line or 1}: {first.error}")
        return json_reply(report)

    @post(UPLOAD_PATH, name="upload_traces")
    async def upload(request: Call) -> Response[bytes]:
        return await desk.serve(request, "ingest", partial(answer, request), lane="other")

    return upload


def _form(content_type: str, body: bytes) -> dict[str, bytes]:
    kind, options = multipart.parse_options_header(content_type)
    if kind != "multipart/form-data" or not options.get("boundary"):
        raise refusal(415, "send the file as multipart/form-data")
    try:
        limits = {"spool_limit": MAX_BODY_BYTES, "memory_limit": MAX_BODY_BYTES}
        parts = multipart.MultipartParser(io.BytesIO(body), options["boundary"], **limits)
        return {part.name or "": part.raw for part in parts}
    except multipart.MultipartError as error:
        raise refusal(400, f"the form cannot be read: {error}") from error
