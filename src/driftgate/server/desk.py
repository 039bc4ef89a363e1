"""What every request goes through: its key, its turn, and taking its body in."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from litestar import Request, Response
from litestar.exceptions import InternalServerException

from driftgate.files.json_text import encode
from driftgate.redaction import remember_secret
from driftgate.server.refusals import as_refusal, busy, refusal
from driftgate.server.request_bodies import decompressed, too_large
from driftgate.server.watching import Metrics
from driftgate.workspace.base import MAX_BODY_BYTES, Role, Workspace, allows
from driftgate.workspace.keys import Key, key_for

T = TypeVar("T")
Call = Request[Any, Any, Any]
MAX_REQUESTS = 256
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
_BODY_PAUSE_S = 30


def json_reply(document: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response[bytes]:
    return Response(encode(document), status_code=status, media_type="application/json", headers=headers)


def error_reply(call: Call, error: Exception) -> Response[bytes]:
    told = as_refusal(error)
    return json_reply({"detail": told.detail}, told.status_code, told.headers)


class Lane:
    """Threads for one kind of work, and a bound on what may wait for them."""

    def __init__(self, threads: int) -> None:
        self.requests = 0
        self.held_bytes = 0
        self._threads = anyio.CapacityLimiter(threads)

    async def run(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._threads)

    @asynccontextmanager
    async def admitted(self, call: Call) -> AsyncIterator[Callable[[], bytes]]:
        """Takes the body in. What is yielded decompresses it, and is for a thread to call."""
        if int(call.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large()
        if self.requests >= MAX_REQUESTS:
            raise busy()
        self.requests += 1
        body, parts = bytearray(), call.stream()
        try:
            while part := await _next_part(parts):
                body += part
                self.held_bytes += len(part)
                if len(body) > MAX_BODY_BYTES:
                    raise too_large()
                if self.held_bytes > MAX_HELD_BYTES:
                    raise busy()
            yield lambda: decompressed(bytes(body), call.headers.get("content-encoding", "").strip().lower())
        finally:
            self.requests -= 1
            self.held_bytes -= len(body)


async def _next_part(parts: AsyncIterator[bytes]) -> bytes:
    with anyio.move_on_after(_BODY_PAUSE_S):
        try:
            return await anext(parts, b"")
        except InternalServerException:
            raise refusal(400, "the client hung up") from None
    raise refusal(408, f"no more of the body came for {_BODY_PAUSE_S} seconds")


class Desk:
    """Ingest has threads of its own, so that no check or export can keep it waiting."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.metrics = Metrics()
        self.lanes = {"ingest": Lane(2), "other": Lane(8)}
        self.quick = Lane(2)

    async def serve(self, call: Call, least: Role, answer: Callable[[Callable[[], bytes]], T], lane: str = "") -> T:
        """`answer` runs in a thread, and is given a function that returns the body."""
        await self.require(call, least)
        chosen = self.lanes[lane or ("ingest" if least == "ingest" else "other")]
        async with chosen.admitted(call) as body:
            return await chosen.run(lambda: answer(body))

    def workspace_for(self, call: Call) -> Workspace:
        return self.workspace.for_role(call.state.key.role)

    async def require(self, call: Call, least: Role) -> Key:
        secret = bearer_of(call)
        challenge = {"WWW-Authenticate": "Bearer"}
        if not secret:
            raise refusal(401, "this needs a key, in the header `Authorization: Bearer KEY`", challenge)
        key = await self.quick.run(lambda: key_for(self.workspace, secret))
        if key is None:
            raise refusal(401, "the key is unknown or revoked; `driftgate keys create` makes a new one", challenge)
        # In a trace, a key would be there for every member to read.
        remember_secret(secret)
        call.state.key = key
        require_role(call, least)
        return key


def require_role(call: Call, least: Role) -> None:
    if not allows(role := call.state.key.role, least):
        raise refusal(403, f"this needs a key with the role {least}, and this key's is {role}")


def bearer_of(call: Call) -> str:
    """Empty if the request names no key."""
    scheme, _, secret = call.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
