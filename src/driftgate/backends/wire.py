"""Requests and answers as JSON, for backends that talk to someone else's code."""

from collections.abc import Iterable
from typing import Any

import msgspec

from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.decisions import Decision
from driftgate.contracts.tool_calls import normal_calls
from driftgate.errors import BackendError, InvalidResponse, field_fault
from driftgate.files.json_text import preview

PROTOCOL = "decguard.http/0.1"


def to_answer(fields: dict[str, Any]) -> Answer:
    """An answer from JSON values that someone else's code gave."""
    if (context := fields.get("context")) is not None and not isinstance(context, list):
        fields = fields | {"context": [context]}
    try:
        if (calls := fields.get("tool_calls")) is not None:
            fields = fields | {"tool_calls": normal_calls(calls)}
        return msgspec.convert(fields, Answer)
    except ValueError as error:
        raise InvalidResponse(field_fault(error)) from error


def question(request: Request, decision: Decision | None, model: str | None, labels: Iterable[str]) -> dict[str, Any]:
    """A request as the `http` and `command` backends send it."""
    case = request.case
    asked: dict[str, Any] = {"protocol": PROTOCOL, "case_id": case.id, "model": model}
    if decision:
        asked["decision"] = {"name": decision.name, "type": decision.type, "labels": list(labels)}
    asked["input"] = case.input
    if case.system_prompt is not None:
        asked["system_prompt"] = case.system_prompt
    if case.context is not None:
        asked["context"] = case.context
    if request.conversation:
        asked |= {"conversation_id": request.conversation.id, "history": request.history}
    return asked


def refuse_error(reply: Any, key: str = "error") -> None:
    """Some services report a failure with status 200, beside an empty or stand-in answer."""
    if type(reply) is dict and reply.get(key):
        raise BackendError(f"the reply has `{key}`: {preview(reply[key], 200)}")


def read_reply(reply: Any, decision: Decision | None) -> Answer:
    """The answer in a reply to `question`."""
    key = "probabilities" if decision and decision.answers == "probabilities" else "output"
    refuse_error(reply)
    if type(reply) is not dict or key not in reply:
        found = f"the keys {', '.join(list(reply)[:10])}" if type(reply) is dict and reply else "no keys"
        raise InvalidResponse(f"expected an object with '{key}', got {found}")
    return to_answer(reply | {"output": reply[key]})
