"""JSON Schema as tools use it: validating a value, and seeing through `$ref` and "X or null"."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from driftgate.files.json_text import encode

Schema = dict[str, Any]
# The way to a parameter. None stands for each item of an array.
Path = tuple[str | None, ...]

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE |= {"unevaluatedProperties", "unevaluatedItems", "allOf", "anyOf", "oneOf", "prefixItems", "additionalItems"}
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NO_EFFECT = {"title", "examples", "example", "format", "deprecated", "readOnly", "writeOnly", "$comment", "$schema"}
_NO_EFFECT |= {"$dynamicAnchor", "$defs"}
_MAX_REFS = 32
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", type(None): "null"}


def spelled(path: Path) -> str:
    return "".join("[]" if part is None else f".{part}" for part in path).removeprefix(".")


def same(left: Any, right: Any) -> bool:
    """Equal as JSON, where `true` is not 1."""
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def map_subschemas(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    def mapped(key: str, value: Any) -> Any:
        if key in _BY_NAME and isinstance(value, dict):
            return {name: change(item) for name, item in value.items()}
        if key in _ONE:
            return [change(item) for item in value] if isinstance(value, list) else change(value)
        return value

    return {key: mapped(key, value) for key, value in schema.items()}


def _admitting_null(schema: Schema) -> Schema:
    schema = {key: value for key, value in schema.items() if key != "nullable"}
    if "type" not in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema | {"type": sorted((types_of(schema) or set()) | {"null"})}


def modern(schema: Any) -> Any:
    """With what draft 7, OpenAPI 3.0 and Gemini spell otherwise as 2020-12 spells it."""
    if not isinstance(schema, dict):
        return schema
    schema = map_subschemas(schema, modern)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema | {"type": schema["type"].lower()} if isinstance(schema.get("type"), str) else schema


def _standard(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    schema = map_subschemas(schema, _standard)
    return _admitting_null(schema) if schema.get("nullable") is True else schema


def _compile(schema: Schema) -> Any:
    import jsonschema_rs

    standard = {key: value for key, value in _standard(modern(schema)).items() if key != "$schema"}
    return jsonschema_rs.Draft202012Validator(standard, validate_formats=False, offline=True)


def schema_fault(schema: Any) -> str | None:
    if not isinstance(schema, dict):
        return "it is not an object"
    try:
        _compile(schema)
    except ValueError as error:
        return str(error).splitlines()[0]
    return None


def validator_for(schema: Schema | None) -> Any:
    """None if the schema is unknown, invalid, or needs another document."""
    try:
        return None if schema is None else _compile(schema)
    except ValueError:
        return None


def _within_optionals(errors: Iterable[Any]) -> Iterator[Any]:
    """Of "X or null", what is wrong with the value as an X."""
    for error in errors:
        members = getattr(error.kind, "context", ())
        others = [each for each in members if [list(getattr(e.kind, "types", ())) for e in each] != [["null"]]]
        yield from _within_optionals(others[0]) if len(others) == 1 and others[0] else [error]


def faults(validator: Any, value: Any) -> list[tuple[Path, str]]:
    found = []
    for error in _within_optionals(validator.iter_errors(value)):
        path = tuple(None if isinstance(part, int) else part for part in error.instance_path)
        named = getattr(error.kind, "property", None) or next(iter(getattr(error.kind, "unexpected", ())), None)
        found.append(((*path, named) if isinstance(named, str) else path, error.message[:300]))
    return found


def types_of(schema: Schema) -> set[str] | None:
    written = schema.get("type")
    return None if written is None else {str(name) for name in (written if isinstance(written, list) else [written])}


def target_of(reference: Any, root: Schema) -> Any:
    """`root`, here and below, is a schema that `bundled` made."""
    return root["$defs"].get(reference.removeprefix("#/$defs/")) if isinstance(reference, str) else None


def resolved(schema: Any, root: Schema) -> Schema:
    """One level of a schema with its reference followed, and "X or null" as X with null among its types."""
    if not isinstance(schema, dict):
        return {"not": {}} if schema is False else {}
    for _ in range(_MAX_REFS):
        key, inner = _stands_for(schema, root)
        rest = {name: value for name, value in schema.items() if name != key}
        clashes = {name for name in rest.keys() & (inner or {}).keys() if rest[name] != (inner or {})[name]}
        if inner is None or clashes - _NO_EFFECT - {"description", "default", "nullable"}:
            break
        is_nullable = key != "$ref" and any(map(_is_null, schema[key]))
        schema = inner | rest | ({"nullable": True} if is_nullable else {})
    if "const" in schema and "enum" not in schema:
        schema = {key: value for key, value in schema.items() if key != "const"} | {"enum": [schema["const"]]}
    if "type" not in schema and isinstance(values := schema.get("enum"), list) and values:
        schema = schema | {"type": sorted({_TYPE_NAMES.get(type(value), "object") for value in values})}
    return _admitting_null(schema) if schema.get("nullable") is True and "type" in schema else schema


def without_null(schema: Schema) -> Schema:
    """X, of what `resolved` made of "X or null"."""
    kept = {key: value for key, value in schema.items() if key != "nullable" and (key, value) != ("default", None)}
    if isinstance(kept.get("enum"), list):
        kept["enum"] = [value for value in kept["enum"] if value is not None]
    return kept | {"type": sorted(types - {"null"})} if (types := types_of(schema)) else kept


def _is_null(part: Schema) -> bool:
    return types_of(part) == {"null"} or part.get("enum", [part.get("const", 0)]) == [None]


def _stands_for(schema: Schema, root: Schema) -> tuple[str, Schema | None]:
    if isinstance(target := target_of(schema.get("$ref"), root), dict):
        return "$ref", target
    for key in ("allOf", "anyOf", "oneOf"):
        options = schema.get(key)
        if isinstance(options, list) and all(isinstance(option, dict) for option in options):
            # Zod writes "or absent" as a member that nothing fits.
            others = [each for each in options if key == "allOf" or not (_is_null(each) or each == {"not": {}})]
            if len(others) == 1:
                return key, others[0]
    return "", None


def essence(schema: Any, root: Schema, *, ignoring: tuple[str, ...] = ()) -> Any:
    """A form in which two schemas that mean the same are equal. Each reference is spelt out once."""
    seen: dict[str, int] = {}

    def reduce(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        kept = {
            key: sorted(value, key=encode) if key in ("required", "enum", "type") and isinstance(value, list) else value
            for key, value in sorted(part.items())
            if key not in _NO_EFFECT and key not in ignoring and not key.startswith("x-")
        }
        if (target := target_of(reference := kept.get("$ref"), root)) is not None:
            is_new = reference not in seen
            number = seen.setdefault(str(reference), len(seen))
            kept["$ref"] = reduce(target) if is_new else number
        return map_subschemas(kept, reduce)

    return reduce(schema)
