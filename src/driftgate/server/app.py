"""The server as an ASGI application."""

from pathlib import Path
from typing import Any

from litestar import Litestar, Response, Router
from litestar.exceptions import NotFoundException
from litestar.types import ASGIApp

from driftgate.server import dashboard
from driftgate.server.dashboard.routing import missing_page
from driftgate.server.desk import Call, Desk, error_reply
from driftgate.server.openapi import openapi_document
from driftgate.server.otlp import otlp_route
from driftgate.server.routes import operation_route, with_slashes_in_agent_names
from driftgate.server.status import status_routes
from driftgate.server.uploads import upload_route
from driftgate.server.watching import watched
from driftgate.workspace.base import Workspace
from driftgate.workspace.operations import OPERATIONS


def _no_route(call: Call, error: NotFoundException) -> Response[Any]:
    return missing_page() if "text/html" in call.headers.get("accept", "") else error_reply(call, error)


def create_app(workspace: Workspace, root: Path) -> ASGIApp:
    """`root` is the folder of the project that is served."""
    desk = Desk(workspace)
    routes = [operation_route(desk, operation) for operation in OPERATIONS.values()]
    routes += [otlp_route(desk), upload_route(desk), *status_routes(desk, openapi_document)]
    # The desk limits these bodies itself.
    api = Router("/", route_handlers=routes, request_max_body_size=None)
    app = Litestar(
        [api, *dashboard.handlers(workspace, root)],
        exception_handlers={Exception: error_reply, NotFoundException: _no_route},
        openapi_config=None,
        logging_config=None,
    )
    return watched(with_slashes_in_agent_names(app), desk.metrics)
