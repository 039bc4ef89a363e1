"""One HTTP attempt, with every fault turned into a `BackendError`. Deadlines and retries are the engine's."""

import contextlib
import os
import re
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from driftgate.contracts.endpoints import Endpoint, public_url, url_fault
from driftgate.errors import BackendError, DriftgateError, InvalidResponse
from driftgate.files import json_text
from driftgate.redaction import is_secret_name, remember_secret
from driftgate.version import __version__

_TOKEN = re.compile(r"(?=[a-zA-Z]*\d)[a-zA-Z\d]{12,}")

MAX_REPLY_BYTES = 64_000_000
_MAX_HEADER_BYTES = 65_536
_CONNECT_TIMEOUT_S = 10
# Below the five seconds after which common servers drop an idle connection.
_KEEP_ALIVE_S = 4


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        """Servers often name a charset that they do not use, so valid UTF-8 is taken as that."""
        named = re.findall(r'(?i)charset="?([\w-]+)', self.headers.get("content-type", ""))
        for encoding in ("utf-8-sig", *named):
            with contextlib.suppress(UnicodeError, LookupError):
                return self.body.decode(encoding)
        return self.body.decode("utf-8-sig", "replace")

    def json(self) -> Any:
        try:
            return json_text.parse(self.text)
        except json_text.BadJson as error:
            # The body itself is never shown.
            kind, why = self.headers.get("content-type", "no type"), str(error).partition(", near ")[0]
            raise InvalidResponse(f"the reply is not JSON ({kind}): {why}") from error


def from_environment(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise DriftgateError(f"the environment variable {variable} is not set; export it, or put it in a .env file")
    if not value.isprintable():
        raise DriftgateError(f"the environment variable {variable} holds a line break or another control character")
    return value


def credential(variable: str) -> str:
    value = from_environment(variable)
    # `Bearer abc` may be echoed as `abc`.
    for secret in (value, value.rpartition(" ")[2]):
        remember_secret(secret)
    return value


def resolve_url(settings: Endpoint) -> str | None:
    if not settings.url_env:
        return settings.url
    return checked_url(settings.url_env)


def checked_url(variable: str) -> str:
    url = from_environment(variable)
    if fault := url_fault(url):
        raise DriftgateError(f"the address in {variable}: {fault}")
    # A webhook's credential is its path.
    if _TOKEN.search(path := urllib.parse.urlsplit(url).path):
        remember_secret(path.strip("/"))
    return url


class Transport:
    """Connections to one service. Make it inside the event loop, and close it."""

    def __init__(self, url: str, settings: Endpoint, auth: Mapping[str, str]) -> None:
        self.url = url
        from_env = {name: credential(variable) for name, variable in settings.headers_from_env.items()}
        headers = {"user-agent": f"driftgate/{__version__}", "content-type": "application/json"}
        headers |= {name.lower(): value for name, value in {**auth, **settings.headers, **from_env}.items()}
        for name, value in settings.headers.items():
            if is_secret_name(name):
                remember_secret(value)
        # A header such as a tenant or a variant may change the answers; a new key does not.
        self.identity = [url, {name: value for name, value in from_env.items() if not is_secret_name(name)}]
        self._target = URL(url)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=headers,
            max_field_size=_MAX_HEADER_BYTES,
            timeout=aiohttp.ClientTimeout(connect=min(_CONNECT_TIMEOUT_S, settings.timeout_s * 0.9)),
        )
        self._proxy = _proxy_for(self._target)

    async def post(self, body: Any, headers: Mapping[str, str] | None = None) -> Response:
        return await self._send("POST", self._target, json_text.encode(body), self._proxy, headers)

    async def get(self, url: str) -> Response:
        return await self._send("GET", URL(url), None, _proxy_for(URL(url)))

    async def close(self) -> None:
        await self._session.close()

    async def _send(
        self, method: str, url: URL, body: bytes | None, proxy: str | None, headers: Mapping[str, str] | None = None
    ) -> Response:
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, proxy=proxy, allow_redirects=False
            ) as reply:
                parts, size = [], 0
                while part := await reply.content.readany():
                    parts.append(part)
                    if (size := size + len(part)) > MAX_REPLY_BYTES:
                        raise InvalidResponse(f"the reply is larger than the limit of {MAX_REPLY_BYTES:,} bytes")
                return Response(reply.status, reply.headers, b"".join(parts))
        except aiohttp.ConnectionTimeoutError as error:
            message = f"no connection to {public_url(str(url))} in time"
            raise BackendError(message, kind="timeout", retry=True, cause="unreachable") from error
        except aiohttp.ClientConnectorError as error:
            refused = isinstance(error.__cause__, ConnectionRefusedError)
            message = f"cannot reach {public_url(str(url))}: {'connection refused' if refused else error.__cause__}"
            raise BackendError(message, kind="unavailable", retry=True, cause="unreachable") from error
        except (aiohttp.ClientError, ConnectionError) as error:
            message = f"the connection to {public_url(str(url))} broke ({type(error).__name__})"
            raise BackendError(message, kind="unavailable", retry=True) from error


def _proxy_for(url: URL) -> str | None:
    """Looked up once: aiohttp's own `trust_env` does it for every request, and sends what `.netrc` holds."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
