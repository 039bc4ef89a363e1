"""What a page's function is given, and what it may give back."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from driftgate.errors import DriftgateError, field_fault
from driftgate.workspace.base import IN_QUERY, Workspace

T = TypeVar("T")
PAGE_SIZE = 50
PageNumber = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
_FIT_FOR_A_PATH = re.compile(r"\w[\w.:@-]*", re.ASCII)


def href(section: str, name: str | None = None, /, **query: Any) -> str:
    """The address of a section, or of one thing in it. A name that a path could not carry goes into the query."""
    if name and not _FIT_FOR_A_PATH.fullmatch(name):
        name, query = IN_QUERY, {"id": name} | query
    return with_query(f"/{section}/{name}" if name else f"/{section}", query)


def with_query(path: str, query: dict[str, Any]) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='backslashreplace')}" if given else path


class Paged(NamedTuple, Generic[T]):
    """`total` is None where counting would cost too much."""

    items: Sequence[T]
    number: int
    has_more: bool
    total: int | None = None


def page_of(items: Sequence[T], number: int) -> Paged[T]:
    end = number * PAGE_SIZE
    return Paged(items[end - PAGE_SIZE : end], number, len(items) > end, len(items))


def fetched(fetch: Callable[[int, int], Sequence[T]], number: int) -> Paged[T]:
    """`fetch` takes a limit and an offset."""
    items = fetch(PAGE_SIZE + 1, (number - 1) * PAGE_SIZE)
    return Paged(items[:PAGE_SIZE], number, len(items) > PAGE_SIZE)


@dataclass
class Visit:
    """`id` is the thing that the address names, and `name` the person who is signed in."""

    workspace: Workspace
    root: Path
    origin: str
    path: str
    id: str
    query: dict[str, str]
    token: str
    name: str | None = None
    form: dict[str, str] = field(default_factory=dict)

    @property
    def csrf(self) -> str:
        """Only a page of this session can know it."""
        return hashlib.sha256(f"csrf {self.token}".encode(errors="replace")).hexdigest()

    def asked(self, kind: type[T]) -> T:
        """The query and the form, in which an empty field counts as not given."""
        given = {key: value for key, value in (self.query | self.form).items() if value}
        try:
            return msgspec.convert(given, kind, strict=False)
        except msgspec.ValidationError as error:
            raise DriftgateError(f"this request cannot be read: {field_fault(error)}") from error

    def here(self, **changes: Any) -> str:
        """This address with other values, on its first page unless one is named."""
        return with_query(self.path, self.query | {"page": None, "before": None} | changes)


class Page:
    def __init__(self, template: str, status: int = 200, /, **values: Any) -> None:
        self.template, self.status, self.values = template, status, values


class Redirect(NamedTuple):
    """`session` begins one, or ends it if it is empty."""

    address: str
    session: str | None = None


class Download(NamedTuple):
    name: str
    json: bytes


Reply = Page | Redirect | Download


class View(NamedTuple):
    path: str
    method: str
    is_public: bool
    run: Callable[[Visit], Reply]


def view(path: str, method: str = "GET", *, is_public: bool = False) -> Callable[[Callable[[Visit], Reply]], View]:
    return lambda run: View(path, method, is_public, run)
