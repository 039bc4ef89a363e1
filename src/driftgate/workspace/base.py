"""A workspace, and how an operation on it is declared."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Generic, Literal, Protocol, TypeVar

import msgspec

from driftgate.contracts.judges import JudgeSettings
from driftgate.errors import DriftgateError
from driftgate.store.database import Database

Request = TypeVar("Request", bound=msgspec.Struct)
Response = TypeVar("Response")
Role = Literal["ingest", "member", "admin"]
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Days = Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]


class Operation(Generic[Request, Response]):
    """`path` follows `/api/v1`, and its `{names}` are fields of the request. `role` is the least that may call it.

    A response of type `Iterator[...]` is a stream, which reads the store as it is consumed.
    """

    def __init__(self, method: str, path: str, role: Role, run: Callable[["Workspace", Request], Response]) -> None:
        self.method, self.path, self.role, self.run = method, path, role, run
        self.name = run.__name__
        self.request_type: type[Request] = run.__annotations__["request"]
        self.response_type: object = run.__annotations__["return"]


def operation(
    method: str, path: str, role: Role = "member"
) -> Callable[[Callable[["Workspace", Request], Response]], Operation[Request, Response]]:
    return lambda run: Operation(method, path, role, run)


class Client(Protocol):
    """Whatever carries operations out. Commands and the SDK need no more than this."""

    def call(self, operation: Operation[Request, Response], request: Request) -> Response: ...


class Workspace:
    def __init__(self, database: Database) -> None:
        self.database = database
        # Only the operator's project file sets it, and no request can.
        self.judge: JudgeSettings | None = None

    def call(self, operation: Operation[Request, Response], request: Request) -> Response:
        return operation.run(self, request)


class StateFolder(Protocol):
    folder: Path

    def create(self) -> bool: ...


def open_workspace(state: StateFolder, store: str | None = None) -> Workspace:
    """On `DRIFTGATE_STORE`, else `store`, else `store.db` in the state folder. Nothing is opened until it is used."""
    if chosen := os.environ.get("DRIFTGATE_STORE"):
        return Workspace(Database(chosen))
    if store:
        return Workspace(Database(store if "://" in store else state.folder.parent / store))
    return Workspace(Database(state.folder / "store.db", state.create))


def server_settings(base_url: str | None, api_key: str | None) -> tuple[str | None, str | None]:
    def first(given: str | None, names: Iterable[str]) -> str | None:
        return given or next(filter(None, map(os.environ.get, names)), None)

    return (
        first(base_url, ("DRIFTGATE_BASE_URL", "DECIMAL_BASE_URL")),
        first(api_key, ("DRIFTGATE_API_KEY", "DECIMAL_API_KEY")),
    )


def connect(local: Callable[[], Workspace], base_url: str | None = None, api_key: str | None = None) -> Client:
    """The server that the arguments or the environment name, or else the local workspace."""
    base_url, api_key = server_settings(base_url, api_key)
    if api_key and not base_url:
        raise DriftgateError(
            "an API key is set but no server is; give --base-url, or unset DRIFTGATE_API_KEY and DECIMAL_API_KEY "
            "to use the local store"
        )
    if base_url:
        raise DriftgateError(
            "this version cannot talk to a server; drop --base-url, DRIFTGATE_BASE_URL and DECIMAL_BASE_URL "
            "to use the local store, or share one through DRIFTGATE_STORE"
        )
    return local()
