"""Listening on a port until told to stop."""

import socket
from pathlib import Path

import uvicorn

from driftgate.errors import DriftgateError
from driftgate.server.app import create_app
from driftgate.server.scoring import Scorer, ScoringLimits
from driftgate.server.watching import log
from driftgate.version import __version__
from driftgate.workspace.base import Workspace

# Below the ten seconds after which OpenTelemetry's exporters give up.
STORE_PATIENCE_S = 5
_SHUTDOWN_PATIENCE_S = 20


class Server:
    """It has its port from the start, so whoever connects before `run` only waits."""

    def __init__(
        self,
        workspace: Workspace,
        root: Path,
        host: str = "127.0.0.1",
        port: int = 0,
        limits: ScoringLimits | None = None,
    ) -> None:
        self.workspace = workspace
        workspace.database.patience_s = STORE_PATIENCE_S
        self._scorer = Scorer(workspace, limits or ScoringLimits())
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            raise DriftgateError(f"cannot listen on {host}, port {port}: {error.strerror}; see --port") from error
        # asyncio would do this only for a socket of its own making; without it, each reply waits 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        if ":" in shown:
            shown = f"[{shown}]"
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            create_app(workspace, root),
            interface="asgi3",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SHUTDOWN_PATIENCE_S,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Returns once the requests in hand are answered."""
        log.info("started", extra={"facts": {"url": self.url, "version": __version__}})
        try:
            with self._scorer:
                self._uvicorn.run([self._socket])
        finally:
            self.workspace.database.close()
            log.info("stopped")

    def stop(self) -> None:
        self._uvicorn.should_exit = True
