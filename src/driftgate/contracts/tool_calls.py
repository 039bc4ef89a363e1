"""Tool calls in one shape, `{name, args}`, from the shapes that SDKs give them in."""

import contextlib
import re
from typing import Any

from driftgate.files.json_text import BadJson, parse, preview

# Keys are compared in lower case and without underscores.
_WRAPPERS = ("function", "custom", "functioncall", "tooluse", "toolcall", "toolinvocation", "params")
_NAMES = ("name", "toolname", "functionname", "tool", "function")
_ARGUMENTS = ("args", "arguments", "input", "toolinput", "toolargs", "toolkwargs", "kwargs", "parameters", "params")
_BARE_NAME = re.compile(r"\w[\w .:/-]*(?<! )")
_BOOKKEEPING = re.compile(r"(tool|tooluse|toolcall|call)?id|type|index|status|jsonrpc|method|meta|thought(signature)?")


def normal_calls(calls: Any) -> list[dict[str, Any]]:
    """Raises ValueError for what is no tool call.

    Arguments that are not valid JSON stay text. Those that may stand where we do not look are None, and never `{}`.
    """
    if isinstance(calls, str) and calls.lstrip().startswith(("[", "{")):
        calls = parse(calls)
    return [_normal(call) for call in (calls if isinstance(calls, list) else [calls])]


def _fields(call: dict[str, Any]) -> dict[str, Any]:
    fields = {str(key).lower().replace("_", ""): value for key, value in call.items()}
    if not any(isinstance(fields.get(key), str) for key in _NAMES):
        for key in _WRAPPERS:
            if isinstance(inner := fields.get(key), dict):
                return {other: value for other, value in fields.items() if other != key} | _fields(inner)
    return fields


def _normal(call: Any) -> dict[str, Any]:
    if isinstance(call, str) and _BARE_NAME.fullmatch(call):
        return {"name": call, "args": None}
    fields = _fields(call) if isinstance(call, dict) else {}
    name_key = next((key for key in _NAMES if fields.get(key) and isinstance(fields[key], str)), None)
    # A chat message may have a name too, and holds its calls.
    if name_key is None or "toolcalls" in fields:
        raise ValueError(f'expected tool calls such as [{{"name": "find", "args": {{}}}}], found {preview(call)}')
    name = fields.pop(name_key)
    given = [fields[key] for key in _ARGUMENTS if fields.get(key) is not None]
    arguments: Any = next((value for value in given if value not in ("", [], {})), {})
    if not given and any(value is not None and not _BOOKKEEPING.fullmatch(key) for key, value in fields.items()):
        arguments = None
    with contextlib.suppress(BadJson):
        arguments = parse(arguments) if isinstance(arguments, str) else arguments
    return {"name": name, "args": arguments}
