"""The pages. They sign people in themselves, with a cookie."""

from pathlib import Path

from litestar.types import ControllerRouterHandler

from driftgate.server.dashboard import agents, runs, signing_in, traces
from driftgate.server.dashboard.routing import router
from driftgate.server.dashboard.visits import View
from driftgate.workspace.base import Workspace
from driftgate.workspace.sessions import new_link_token


def handlers(workspace: Workspace, root: Path) -> list[ControllerRouterHandler]:
    modules = (signing_in, runs, traces, agents)
    views = [value for module in modules for value in vars(module).values() if isinstance(value, View)]
    return [router(views, workspace, root)]


def sign_in_link(workspace: Workspace, base_url: str) -> str:
    """What `serve` prints for the person who started it."""
    return f"{base_url}/sign-in?token={new_link_token(workspace)}"
