"""The routes that tell of the server itself."""

from collections.abc import Callable
from typing import Any, get_args

import msgspec
import prometheus_client as prometheus
from litestar import Response, get, route
from litestar.handlers import HTTPRouteHandler
from sqlalchemy import func, select

from driftgate.server.desk import Call, Desk, json_reply
from driftgate.store.tables import unscored
from driftgate.workspace.base import API_PATH, Role, allows
from driftgate.workspace.spending import spent_today

VERIFY_PATH = f"{API_PATH}/auth/verify"


class Verified(msgspec.Struct):
    """`scope` is the key's role, and `permissions` the roles that it includes. A server has one workspace."""

    scope: Role
    permissions: list[Role]
    status: str = "ok"
    api_key_valid: bool = True
    require_manifest_on_ingest: bool = False
    workspace_id: str = "default"
    project_id: None = None


def status_routes(desk: Desk, openapi_document: Callable[[], Any]) -> list[HTTPRouteHandler]:
    @route("/healthz", http_method=["GET", "HEAD"])
    async def health() -> Response[bytes]:
        return json_reply({"status": "ok"})

    @get(VERIFY_PATH)
    async def verify(request: Call) -> Response[bytes]:
        role = (await desk.require(request, "ingest")).role
        return json_reply(Verified(role, [each for each in get_args(Role) if allows(role, each)]))

    def measured() -> Response[bytes]:
        with desk.workspace.database.read() as connection:
            desk.metrics.unscored.set(connection.execute(select(func.count()).select_from(unscored)).scalar_one())
            desk.metrics.spent.set(spent_today(connection))
        for name, lane in desk.lanes.items():
            desk.metrics.in_hand.labels(name).set(lane.requests)
        return Response(prometheus.generate_latest(desk.metrics.registry), media_type="text/plain; version=0.0.4")

    @get("/metrics")
    async def metrics(request: Call) -> Response[bytes]:
        await desk.require(request, "ingest")
        return await desk.quick.run(measured)

    @get("/openapi.json")
    async def openapi(request: Call) -> Response[bytes]:
        return await desk.serve(request, "ingest", lambda _: json_reply(openapi_document()), lane="other")

    return [health, verify, metrics, openapi]
