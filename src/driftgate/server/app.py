"""The server as an ASGI application."""

from pathlib import Path

from litestar import Litestar, Router
from litestar.types import ASGIApp

from driftgate.server import dashboard
from driftgate.server.desk import Desk, error_reply
from driftgate.server.openapi import openapi_document
from driftgate.server.otlp import otlp_route
from driftgate.server.routes import operation_route, with_slashes_in_agent_names
from driftgate.server.status import status_routes
from driftgate.server.uploads import upload_route
from driftgate.server.watching import watched
from driftgate.workspace.base import Workspace
from driftgate.workspace.operations import OPERATIONS


def create_app(workspace: Workspace, root: Path) -> ASGIApp:
    """`root` is the folder of the project that is served."""
    desk = Desk(workspace)
    routes = [operation_route(desk, operation) for operation in OPERATIONS.values()]
    routes += [otlp_route(desk), upload_route(desk), *status_routes(desk, openapi_document)]
    # The desk limits these bodies itself.
    api = Router("/", route_handlers=routes, request_max_body_size=None)
    app = Litestar(
        [api, *dashboard.handlers(workspace, root)],
        exception_handlers={Exception: error_reply},
        openapi_config=None,
        logging_config=None,
    )
    return watched(with_slashes_in_agent_names(app), desk.metrics)
