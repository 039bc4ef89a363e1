"""A service over HTTP: DecGuard's protocol, or any JSON API through `body` and `response`."""

import uuid
from typing import Any

import msgspec

from driftgate.backends import wire
from driftgate.backends.base import Backend
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.backends import HttpSettings, ResponsePaths
from driftgate.contracts.endpoints import public_url
from driftgate.contracts.placeholders import fill_body, pick, values_of
from driftgate.errors import DriftgateError, InvalidResponse
from driftgate.providers.statuses import UNAVAILABLE, status_error
from driftgate.providers.transport import Response, Transport, credential, resolve_url
from driftgate.runs.record import Health


class HttpBackend(Backend[HttpSettings]):
    async def open(self) -> None:
        settings = self.settings
        url = resolve_url(settings) or ""
        if fault := settings.health_fault(url):
            raise DriftgateError(f"health_url {fault}")
        auth = {"Authorization": f"Bearer {credential(settings.bearer_token_env)}"} if settings.bearer_token_env else {}
        self._their_labels = {ours: theirs for theirs, ours in settings.label_map.items()}
        self._transport = Transport(url, settings, auth)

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
        return Health("ok", f"HTTP {_accepted(await self._transport.get(self.settings.health_url)).status}")

    async def ask(self, request: Request) -> Answer:
        settings = self.settings
        labels = [self._their_labels.get(label, label) for label in request.labels]
        if settings.body is None:
            body = wire.question(request, self.decision, self.model, labels)
        else:
            body = fill_body(
                settings.body, values_of(request) | {"labels": labels, "conversation_id": str(uuid.uuid4())}
            )
        response = _accepted(await self._transport.post(body))
        if settings.response:
            answer = _picked(response, settings.response)
        else:
            answer = wire.read_reply(response.json(), self.decision)
        if settings.label_map:
            answer.output = self._our_labels(answer.output)
        return answer

    def _our_labels(self, output: Any) -> Any:
        names = self.settings.label_map
        if not isinstance(output, dict):
            return names.get(output, output) if isinstance(output, str) else output
        mapped = {names.get(label, label): probability for label, probability in output.items()}
        if len(mapped) < len(output):
            raise InvalidResponse("two keys of the reply map to one label")
        return mapped


def _accepted(response: Response) -> Response:
    if not response.ok:
        # The body is never shown: services echo credentials in it.
        raise status_error(response.status, response.headers, response.text, retried=UNAVAILABLE)
    return response


def _picked(response: Response, paths: ResponsePaths) -> Answer:
    if paths.output == "." and response.headers.get("content-type", "").startswith("text/plain"):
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
    return wire.to_answer(fields)
