"""Tool calls in one shape, `{name, args}`, from the shapes that SDKs give them in."""

import contextlib
import re
from typing import Any

from driftgate.files.json_text import BadJson, parse, preview

# Keys are compared in lower case and without underscores.
_WRAPPERS = ("function", "custom", "functioncall", "tooluse", "toolcall", "toolinvocation", "params")
_NAMES = ("name", "toolname", "functionname", "tool", "function")
_ARGUMENTS = ("args", "arguments", "input", "toolinput", "toolargs", "toolkwargs", "kwargs", "parameters", "params")
_BOOKKEEPING = re.compile(r"(tool|tooluse|toolcall|call)?id|type|index|status|jsonrpc|method|meta|thought(signature)?")


def normal_calls(calls: Any) -> list[dict[str, Any]]:
    """Raises ValueError for what is no tool call.

    Arguments that are not valid JSON stay text. Those that may stand where we do not look are None, and never `{}`.
    """
    return [_normal(call) for call in (calls if isinstance(calls, list) else [calls])]


def _fields(call: dict[str, Any]) -> dict[str, Any]:
    fields = {str(key).lower().replace("_", ""): value for key, value in call.items()}
    if not any(isinstance(fields.get(key), str) for key in _NAMES):
        for key in _WRAPPERS:
            if isinstance(inner := fields.get(key), dict):
                return {other: value for other, value in fields.items() if other != key} | _fields(inner)
    return fields


def _normal(call: Any) -> dict[str, Any]:
    if isinstance(call, str):
        return {"name": call, "args": None}
    fields = _fields(call) if isinstance(call, dict) else {}
    name_key = next((key for key in _NAMES if fields.get(key) and isinstance(fields[key], str)), None)
    if name_key is None:
        raise ValueError(f"a tool call needs a `name`, found {preview(call)}")
    name = fields.pop(name_key)
    given = [fields[key] for key in _ARGUMENTS if fields.get(key) is not None]
    arguments: Any = next((value for value in given if value not in ("", [], {})), {})
    if not given and any(value is not None and not _BOOKKEEPING.fullmatch(key) for key, value in fields.items()):
        arguments = None
    with contextlib.suppress(BadJson):
        arguments = parse(arguments) if isinstance(arguments, str) else arguments
    return {"name": name, "args": arguments}
