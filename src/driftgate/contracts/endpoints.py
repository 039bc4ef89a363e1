"""Settings shared by everything that is called, and the rules that keep credentials out of contracts."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import parse_qsl, urlsplit

from msgspec import Meta

from driftgate.contracts.decisions import Decision
from driftgate.contracts.settings import Block, Faults, Reader, Settings, Text, normal_key
from driftgate.errors import suggest
from driftgate.files.json_text import as_text
from driftgate.redaction import is_secret_name

_SECRET_QUERY_KEYS = {"api_key", "apikey", "access_token", "token", "key", "signature", "auth", "password"}
_SECRET_HEADERS = {"authorization", "proxy-authorization", "x-api-key", "api-key"}

T = TypeVar("T", bound=Settings)


class BackendSettings(Settings, frozen=True, kw_only=True):
    # Settings that cannot change an answer. All others, a new one included, are part of the cache key.
    harmless: ClassVar[set[str]] = {"timeout_s", "max_retries", "retry_backoff_s", "health_url"}
    provider: str
    model: Text | None = None

    def notices(self) -> list[str]:
        return []

    def faults_for(self, decision: Decision | None) -> Faults:
        """What is wrong for this kind of contract."""
        yield from ()


class Retrying(BackendSettings, frozen=True, kw_only=True):
    timeout_s: Annotated[float, Meta(gt=0, le=600)] = 30.0
    max_retries: Annotated[int, Meta(ge=0, le=20)] = 0
    retry_backoff_s: Annotated[float, Meta(ge=0, le=60)] = 0.5


class Endpoint(Retrying, frozen=True, kw_only=True):
    url: Text | None = None
    url_env: Text | None = None
    headers: dict[Text, str] = {}
    headers_from_env: dict[Text, Text] = {}

    def faults(self) -> Faults:
        if self.url and self.url_env:
            yield "url_env", "give `url` or `url_env`, not both"
        if self.url and (fault := url_fault(self.url)):
            yield "url", fault
        for block, headers in (("headers", self.headers), ("headers_from_env", self.headers_from_env)):
            for name, value in headers.items():
                if not re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", name) or not value.isprintable():
                    yield f"{block}.{name}", "is not a valid header"
                elif block == "headers" and name.lower() in _SECRET_HEADERS:
                    yield f"{block}.{name}", "holds a credential; name its variable under `headers_from_env`"

    def notices(self) -> list[str]:
        return [
            f"The header {name} looks like a credential; use `headers_from_env`."
            for name in self.headers
            if is_secret_name(name)
        ]


def url_fault(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return "expected an address that starts with http:// or https:// and names a host"
    except ValueError:
        return "has an invalid host or port"
    if parts.username is not None or any(key.lower() in _SECRET_QUERY_KEYS for key, _ in parse_qsl(parts.query, True)):
        return "holds a credential; send it in a header, through `bearer_token_env` or `headers_from_env`"
    return None


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def public_url(url: str) -> str:
    """The address without its query, which is all that is ever stored or shown."""
    return urlsplit(url)._replace(query="", fragment="").geturl()


def read_by_provider(block: Block, kinds: Mapping[str, type[T]], reader: Reader) -> T | None:
    """Read a block whose `provider` key says which settings it takes."""
    given = {normal_key(key): key for key in block.value} if isinstance(block.value, dict) else {}
    if "provider" not in given:
        reader.refuse(block, f"needs a `provider`, one of: {', '.join(kinds)}")
        return None
    written = as_text(block.value[given["provider"]])
    if (name := normal_key(written)) not in kinds:
        reader.refuse(block, f"unknown provider '{written}'; {suggest(name, kinds)}", given["provider"])
        return None
    return reader.read(block.inner(block.value | {given["provider"]: name}), kinds[name])
