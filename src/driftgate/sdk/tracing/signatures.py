"""A tool's description and JSON Schema, from its signature."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from driftgate.files.json_text import plain


def describe_tool(tool: Any) -> dict[str, Any]:
    """Of a function, one under `@driftgate.tool`, or a LangChain tool."""
    if (schema := getattr(tool, "tool_call_schema", None)) is not None:
        schema = schema if isinstance(schema, dict) else schema.model_json_schema()
        kept = {key: value for key, value in schema.items() if key not in ("title", "description")}
        return {"name": tool.name, "description": tool.description, "schema": kept}
    name = getattr(tool, "tool_name", None) or tool.__name__
    description = getattr(tool, "tool_description", None) or inspect.getdoc(tool)
    return {"name": name, "description": description, "schema": parameters_schema(tool)}


def _own_schema(kind: type) -> dict[str, Any]:
    """Pydantic's models describe themselves. Of any other class, nothing is asked."""
    return dict(getattr(kind, "model_json_schema", dict)()) or {"title": kind.__name__}


def _hoist(schema: Any, definitions: dict[str, Any]) -> None:
    """References are relative to the whole schema, so the definitions of its parts must stand at its top."""
    if isinstance(schema, dict):
        definitions |= schema.pop("$defs", {})
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _hoist(part, definitions)


def parameters_schema(function: Callable[..., Any]) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "object", "properties": {}, "required": []}
    hints: dict[str, Any] = {}
    # A hint may name a type that is imported only for type checking.
    with suppress(NameError, TypeError):
        hints = typing.get_type_hints(function, include_extras=True)
    definitions: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            schema["additionalProperties"] = True
        elif parameter.kind is not parameter.VAR_POSITIONAL and name not in ("self", "cls"):
            part: dict[str, Any] = schema["properties"].setdefault(name, {})
            with suppress(TypeError):
                part |= msgspec.json.schema(hints.get(name, Any), schema_hook=_own_schema)
            _hoist(part, definitions)
            if parameter.default is parameter.empty:
                schema["required"].append(name)
            else:
                with suppress(TypeError):
                    part["default"] = plain(parameter.default)
    return schema | ({"$defs": definitions} if definitions else {})
