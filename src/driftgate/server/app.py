"""The server as an ASGI application."""

from pathlib import Path
from typing import Any

from litestar import Litestar, Response, Router, get
from litestar.types import ASGIApp

from driftgate.server import dashboard
from driftgate.server.desk import Desk, error_reply, json_reply
from driftgate.server.routes import operation_route, with_slashes_in_agent_names
from driftgate.workspace.base import Workspace
from driftgate.workspace.operations import OPERATIONS


@get("/healthz")
async def health() -> Response[Any]:
    return json_reply({"status": "ok"})


def create_app(workspace: Workspace, root: Path) -> ASGIApp:
    """`root` is the folder of the project that is served."""
    desk = Desk(workspace)
    routes = [operation_route(desk, operation) for operation in OPERATIONS.values()]
    # The desk limits these bodies itself.
    api = Router("/", route_handlers=routes, request_max_body_size=None)
    app = Litestar(
        [health, api, *dashboard.handlers(workspace, root)],
        exception_handlers={Exception: error_reply},
        openapi_config=None,
        logging_config=None,
    )
    return with_slashes_in_agent_names(app)
