"""A service over HTTP: DecGuard's protocol, or any JSON API through `body` and `response`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from driftgate.backends import wire
from driftgate.backends.base import Backend
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.backends import HttpSettings, ResponsePaths
from driftgate.contracts.endpoints import public_url
from driftgate.contracts.placeholders import fill_body, pick, placeholders_in, values_of
from driftgate.contracts.under_test import traceparent
from driftgate.errors import DriftgateError, InvalidResponse
from driftgate.providers.statuses import UNAVAILABLE, status_error
from driftgate.providers.transport import Response, Transport, credential, resolve_url
from driftgate.runs.record import Health

S = TypeVar("S", bound=HttpSettings)


class HttpBackend(Backend[S]):
    retried = UNAVAILABLE

    async def open(self) -> None:
        settings = self.settings
        url = resolve_url(settings) or ""
        if fault := settings.health_fault(url):
            raise DriftgateError(f"health_url {fault}")
        auth = {"Authorization": f"Bearer {credential(settings.bearer_token_env)}"} if settings.bearer_token_env else {}
        self._transport = Transport(url, settings, auth)
        given = map(str.lower, (*settings.headers, *settings.headers_from_env))
        self._marks_tests = self.is_under_test and "traceparent" not in given

    @cached_property
    def _their_labels(self) -> dict[str, str]:
        return {ours: theirs for theirs, ours in self.settings.label_map.items()}

    @property
    def cannot_converse(self) -> str | None:
        body = self.settings.body
        if body is None or {"history", "messages", "conversation_id"}.intersection(placeholders_in(body)):
            return None
        return 'its body carries no conversation; use "{{messages}}", "{{history}}" or "{{conversation_id}}"'

    def spellings(self) -> dict[str, str] | None:
        body = self.settings.body
        return self._their_labels if body is None or "labels" in placeholders_in(body) else None

    async def close(self) -> None:
        await self._transport.close()

    def details(self) -> dict[str, Any]:
        is_custom = self.settings.body is not None or self.settings.response
        return {"url": public_url(self._transport.url), "protocol": "custom" if is_custom else wire.PROTOCOL}

    def identity(self) -> list[Any]:
        return [*super().identity(), self._transport.identity]

    async def health(self) -> Health:
        if not self.settings.health_url:
            return await super().health()
        return Health("ok", f"HTTP {self._accepted(await self._transport.get(self.settings.health_url)).status}")

    async def ask(self, request: Request) -> Answer:
        maps_labels = self._their_labels and not request.meanings
        labels = [self._their_labels.get(label, label) for label in request.labels] if maps_labels else request.labels
        answer = await self.exchange(request, labels)
        if maps_labels:
            answer.output = self._our_labels(answer.output)
        return answer

    async def post(self, body: Any) -> Response:
        mark = {"traceparent": traceparent()} if self._marks_tests else None
        return self._accepted(await self._transport.post(body, mark))

    def _accepted(self, response: Response) -> Response:
        if not response.ok:
            # The body is never shown: services echo credentials in it.
            raise status_error(response.status, response.headers, response.text, retried=self.retried)
        return response

    async def exchange(self, request: Request, labels: Sequence[str]) -> Answer:
        settings = self.settings
        if settings.body is None:
            body = wire.question(request, self.decision, self.model, labels)
        else:
            body = fill_body(
                settings.body, values_of(request) | {"labels": labels, "conversation_id": request.conversation_id()}
            )
        response = await self.post(body)
        if not settings.response:
            return wire.read_reply(response.json(), self.decision)
        answer = _picked(response, settings.response)
        # The case's own documents must not pass for what the service retrieved.
        if settings.response.context and answer.context is None and request.case.context:
            answer.context = []
        return answer

    def _our_labels(self, output: Any) -> Any:
        names = self.settings.label_map
        if not isinstance(output, dict):
            return names.get(output, output) if isinstance(output, str) else output
        mapped = {names.get(label, label): probability for label, probability in output.items()}
        if len(mapped) < len(output):
            raise InvalidResponse("two keys of the reply map to one label")
        return mapped


def _is_plain_text(response: Response) -> bool:
    """Flask and Express call any text HTML. A real page is more likely a login form than an answer."""
    kind = response.headers.get("content-type", "")
    return kind.startswith("text/plain") or (kind.startswith("text/html") and response.text.lstrip()[:1] not in '<{["')


def _picked(response: Response, paths: ResponsePaths) -> Answer:
    if paths.output == "." and _is_plain_text(response):
        return Answer(response.text)
    reply, fields = response.json(), {}
    for part, path in msgspec.structs.asdict(paths).items():
        try:
            fields[part] = pick(reply, path) if path else None
        except LookupError:
            # A reply that called no tool or retrieved nothing often leaves the key out.
            if part == "output":
                keys = f"; its keys are {', '.join(list(reply)[:10])}" if isinstance(reply, dict) else ""
                raise InvalidResponse(f"the reply has nothing at '{path}' (response.output){keys}") from None
    if not fields["output"]:
        for key in ("error", "errors"):
            wire.refuse_error(reply, key)
    return wire.to_answer(fields)
