"""Tool calls in one shape, `{name, args}`, from the shapes that SDKs give them in."""

import contextlib
from typing import Any

from driftgate.files.json_text import BadJson, parse, preview


def normal_calls(calls: Any) -> list[dict[str, Any]]:
    """Raises ValueError for what is no tool call. Arguments that are not valid JSON stay text."""
    return [_normal(call) for call in (calls if isinstance(calls, list) else [calls])]


def _normal(call: Any) -> dict[str, Any]:
    fields: Any = {"name": call} if isinstance(call, str) else call if isinstance(call, dict) else {}
    fields = fields["function"] if isinstance(fields.get("function"), dict) else fields
    name = fields.get("name") or fields.get("tool_name") or fields.get("tool")
    if not isinstance(name, str):
        raise ValueError(f"a tool call needs a `name`, found {preview(call)}")
    arguments: Any = next(
        (fields[key] for key in ("args", "arguments", "input", "parameters", "params") if fields.get(key) is not None),
        {},
    )
    with contextlib.suppress(BadJson):
        arguments = parse(arguments or "{}") if isinstance(arguments, str) else arguments
    return {"name": name, "args": arguments}
