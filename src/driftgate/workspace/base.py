"""A workspace, and how an operation on it is declared."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Protocol, TypeVar, get_args, get_origin

import msgspec

from driftgate.contracts.judges import JudgeSettings
from driftgate.errors import DriftgateError, field_fault
from driftgate.store.database import Database, StoreUnavailable

Request = TypeVar("Request", bound=msgspec.Struct)
Response = TypeVar("Response")
Role = Literal["ingest", "member", "admin"]
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Days = Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]
API_PATH = "/api/v1"
# In a path, this says that the value is in the query, where it may be any text.
IN_QUERY = "-"
MAX_BODY_BYTES = 64 * 2**20


class TooLarge(DriftgateError):
    """The request is more than a server takes at once."""


class ServerUnavailable(StoreUnavailable):
    """The server is out of reach, or has been busy for too long."""


def allows(role: Role, least: Role) -> bool:
    return get_args(Role).index(role) >= get_args(Role).index(least)


class Operation(Generic[Request, Response]):
    """`path` follows `/api/v1`, and its `{names}` are fields of the request. `role` is the least that may call it.

    The other fields are a JSON body, or for GET and DELETE the query. If `body` names a field, that one is the
    whole body. A response of type `Iterator[...]` is a stream, which reads the store as it is consumed.
    """

    def __init__(
        self,
        method: str,
        path: str,
        role: Role,
        body: str | None,
        status: int,
        run: Callable[["Workspace", Request], Response],
    ) -> None:
        self.method, self.path, self.role, self.body, self.run = method, path, role, body, run
        self.name, self.status = run.__name__, status
        self.path_fields: list[str] = re.findall(r"\{(\w+)\}", path)
        self.has_body = method not in ("GET", "DELETE")
        self.request_type: type[Request] = run.__annotations__["request"]
        self.response_type: Any = run.__annotations__["return"]
        self.row_type: Any = get_args(self.response_type)[0] if get_origin(self.response_type) is Iterator else None


def operation(
    method: str, path: str, role: Role = "member", body: str | None = None, status: int = 200
) -> Callable[[Callable[["Workspace", Request], Response]], Operation[Request, Response]]:
    return lambda run: Operation(method, path, role, body, status, run)


def checked_request(operation: Operation[Request, Any], fields: dict[str, Any], *, strict: bool = True) -> Request:
    try:
        return msgspec.convert(fields, operation.request_type, strict=strict)
    except msgspec.ValidationError as error:
        raise DriftgateError(field_fault(error)) from error


class Client(Protocol):
    """Whatever carries operations out. Commands and the SDK need no more than this."""

    def call(self, operation: Operation[Request, Response], request: Request) -> Response: ...


class Workspace:
    def __init__(self, database: Database) -> None:
        self.database = database
        # Only the operator's project file sets it, and no request can.
        self.judge: JudgeSettings | None = None
        # What that judge may cost in a day.
        self.daily_usd: float | None = None
        self.role: Role = "admin"

    def for_role(self, role: Role) -> "Workspace":
        """The same workspace, for one request's key."""
        limited = copy.copy(self)
        limited.role = role
        return limited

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
        from driftgate.workspace.remote import Remote

        return Remote(base_url, api_key)
    return local()
