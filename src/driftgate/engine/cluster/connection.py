"""This process's one connection to Ray, which also carries the project's code there."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from driftgate.environment import set_variables
from driftgate.errors import DriftgateError, describe

LOCAL = "local"
# Besides what .gitignore and .rayignore name. The first is any hidden name, such as `.env` or `.ssh`.
_LEFT_BEHIND = [".?*", "*.env", "__pycache__"]
LOCAL_NODE: dict[str, Any] = {
    "include_dashboard": False,
    # Only batches of cases and answers pass through it.
    "object_store_memory": 100 * 2**20,
    # Ray asks the cloud's metadata service about any TPU that it finds.
    "resources": {"TPU": 0},
}
_CONNECT_TIMEOUT_S = 10


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        set_variables(before)


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray nodes that are started or joined in here have no address but 127.0.0.1, and report to nobody."""
    from unittest.mock import patch

    # Ray's name for "a node may have an outside address", on every system.
    with _environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"):
        from ray._private import node, ray_constants

        # With its dashboard and usage reports both off, Ray still starts the dashboard's process, which then asks
        # three cloud metadata services where it is. No setting prevents that.
        with patch.object(node.Node, "start_api_server"), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


class _Connection:
    """Made on first use, and kept for as long as anyone holds it."""

    def __init__(self) -> None:
        # The variables that were set when it was made.
        self._inherited: dict[str, str] = {}
        self._holders = 0
        self._made_for: tuple[str, Path | None] | None = None
        self._closing = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self._made_for = None
                self._closing.close()

    def changed_variables(self) -> set[str]:
        """Those that were set, changed or unset since, as the next contract's `.env` does."""
        return {name for name, _ in os.environ.items() ^ self._inherited.items()}

    def make(self, address: str, root: Path | None) -> None:
        if self._made_for == (address, root):
            return
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            raise DriftgateError(
                "this process is connected to Ray already, and a connection carries one project's code; "
                "end the other run, or call ray.shutdown(), first"
            )
        host = _reach(address) if address not in (LOCAL, "auto") else None
        with ExitStack() as stack:
            if address == LOCAL:
                # Whoever can call Ray can run code as this user, and other users can reach loopback too.
                stack.enter_context(_environment(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)))
                # Ray would run the work that the user is waiting for at a low priority.
                stack.enter_context(_environment(RAY_worker_niceness="0"))
                # Under `uv run`, Ray would have each worker resolve and install the environment again.
                stack.enter_context(_environment(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"))
            if address == LOCAL or host in ("127.0.0.1", "localhost"):
                stack.enter_context(on_loopback())
            _connect(address, root, stack)
            self._inherited = dict(os.environ)
            self._made_for = (address, root)
            self._closing = stack.pop_all()


def _reach(address: str) -> str:
    """The host, if it answers. Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port or parts.scheme not in ("", "ray") or parts.username is not None:
            raise ValueError
    except ValueError:
        raise DriftgateError("--ray takes `local`, `auto`, HOST:PORT or ray://HOST:PORT") from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
    except OSError as error:
        advice = "give the address that `ray start --head` printed, or `local`"
        raise DriftgateError(f"no Ray cluster answers at {address}: {error.strerror or error}; {advice}") from error
    return parts.hostname


def _connect(address: str, root: Path | None, stack: ExitStack) -> None:
    import ray
    from ray._private.authentication_test_utils import reset_auth_token_state

    # Ray keeps the token of an earlier connection.
    reset_auth_token_state()
    if threading.current_thread() is threading.main_thread():
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    node: dict[str, Any] = {}
    if address == LOCAL:
        # Ray's own folder, with its copy of the project, is open to every user. Sockets' paths must be short.
        parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if os.name == "posix" else None)
        folder = stack.enter_context(TemporaryDirectory(prefix="driftgate-", dir=parent, ignore_cleanup_errors=True))
        node = LOCAL_NODE | {"_temp_dir": folder}
    stack.callback(ray.shutdown, wait_for_processes=True)
    try:
        ray.init(
            address,
            runtime_env=root and _with_project(root),
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            **node,
        )
    except ray.exceptions.RuntimeEnvSetupError as error:
        advice = "name what workers do not need in a .rayignore file there"
        raise DriftgateError(f"cannot send '{root}' to Ray: {last_line(error)}; {advice}") from error
    except Exception as error:
        raise DriftgateError(f"cannot use Ray at '{address}': {describe(error).splitlines()[0]}") from error


def _with_project(root: Path) -> dict[str, Any]:
    environments = [f"/{marker.parent.name}" for marker in root.glob("*/pyvenv.cfg")]
    return {"working_dir": str(root), "excludes": _LEFT_BEHIND + environments}


def last_line(error: Exception) -> str:
    """Ray's errors carry whole tracebacks."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()


connection = _Connection()
