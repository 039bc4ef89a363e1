"""A tool's description and JSON Schema, from its signature."""

import inspect
import sys
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from driftgate.errors import describe
from driftgate.files.json_text import plain
from driftgate.workspace.recording import log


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


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _hint(function: Callable[..., Any], parameter: inspect.Parameter, unknown: dict[str, Any]) -> Any:
    """A name that is imported only for type checking stands for any value, and is added to `unknown`."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
    function = inspect.unwrap(getattr(function, "func", function))
    names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    try:
        return typing.get_type_hints(holder, names, unknown, include_extras=True)["hint"]
    except NameError as error:
        if not error.name or error.name in unknown:
            raise
        unknown[error.name] = Any
        return _hint(function, parameter, unknown)


def _is_field(default: Any) -> bool:
    return isinstance(default, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


def _has_pydantic_limits(hint: Any) -> bool:
    package = type(hint).__module__.partition(".")[0]
    return package in ("pydantic", "annotated_types") or any(map(_has_pydantic_limits, typing.get_args(hint)))


def _schema_of(hint: Any) -> dict[str, Any]:
    if (pydantic := sys.modules.get("pydantic")) and _has_pydantic_limits(hint):
        return dict(pydantic.TypeAdapter(hint).json_schema())
    try:
        return msgspec.json.schema(hint, schema_hook=_own_schema)
    except TypeError:
        # msgspec takes only the unions that it can tell apart.
        if typing.get_origin(hint) not in (typing.Union, types.UnionType):
            raise
        return {"anyOf": [_schema_of(each) for each in typing.get_args(hint)]}


def _parameter_schema(function: Callable[..., Any], parameter: inspect.Parameter) -> dict[str, Any]:
    unknown: dict[str, Any] = {}
    try:
        hint = _hint(function, parameter, unknown)
        schema = _schema_of(typing.Annotated[hint, parameter.default] if _is_field(parameter.default) else hint)
        fault = unknown and f"{', '.join(unknown)} is not defined in its module when the program runs"
    except Exception as error:
        schema, fault = {}, describe(error)
    if fault:
        tool = getattr(function, "__name__", function)
        log.warning("Driftgate cannot fully check the parameter '%s' of the tool %s: %s", parameter.name, tool, fault)
    return schema


def parameters_schema(function: Callable[..., Any]) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "object", "properties": {}, "required": []}
    definitions: dict[str, Any] = {}
    for name, parameter in signature_of(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            schema["additionalProperties"] = True
        elif parameter.kind is not parameter.VAR_POSITIONAL and name not in ("self", "cls"):
            part = schema["properties"][name] = _parameter_schema(function, parameter)
            _hoist(part, definitions)
            default = parameter.default
            if default is parameter.empty or (_is_field(default) and default.is_required()):
                schema["required"].append(name)
            else:
                with suppress(TypeError):
                    part["default"] = plain(default.default if _is_field(default) else default)
    return schema | ({"$defs": definitions} if definitions else {})
