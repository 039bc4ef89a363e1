"""The pages. They sign people in themselves, with a cookie."""

from pathlib import Path

from litestar.types import ControllerRouterHandler

from driftgate.workspace.base import Workspace


def handlers(workspace: Workspace, root: Path) -> list[ControllerRouterHandler]:
    return []


def sign_in_link(workspace: Workspace, base_url: str) -> str | None:
    """What `serve` prints for the person who started it."""
    return None
