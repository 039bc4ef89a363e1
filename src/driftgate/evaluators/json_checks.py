"""Checks on answers that should be JSON."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from driftgate.contracts.settings import Faults, NonNegative, Text
from driftgate.errors import DriftgateError, nearest
from driftgate.evaluators.base import CannotJudge, Check, Evaluator, Grade, Resources, Subject
from driftgate.evaluators.structure import Matching, differences, summarise
from driftgate.files.json_text import BadJson, dotted, parse, unfence

_SUBSCHEMAS = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_SUBSCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SUBSCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_KEYWORDS = {*_SUBSCHEMAS, *_SUBSCHEMA_LISTS, *_SUBSCHEMA_MAPS} | set(
    re.findall(
        r"\S+",
        """$schema $id $ref $anchor $comment $dynamicRef $dynamicAnchor $vocabulary type enum const multipleOf maximum
        minimum exclusiveMaximum exclusiveMinimum maxLength minLength pattern maxItems minItems uniqueItems maxContains
        minContains maxProperties minProperties required dependentRequired dependencies additionalItems format title
        description default deprecated readOnly writeOnly examples example unevaluatedItems unevaluatedProperties
        contentEncoding contentMediaType contentSchema discriminator nullable id""",
    )
)
_MISPLACED = (("properties", "array"), ("required", "array"), ("items", "object"))
# OpenAPI's and pydantic's, which describe a value without restricting it.
_NOTED_FORMATS = dict.fromkeys(
    ("int32", "int64", "float", "double", "byte", "binary", "password", "path"), lambda _: True
)


class _JsonCheck(Evaluator, frozen=True, kw_only=True):
    allow_fence: bool = False

    def grade(self, subject: Subject) -> Grade:
        return self.on_json(self.grade_value, subject)

    def on_json(self, grade_value: Any, subject: Subject) -> Grade:
        value = subject.output
        if isinstance(value, str):
            if not self.allow_fence and unfence(value) != value:
                return Grade(False, "not JSON: it is inside a code fence; `allow_fence: true` would allow that")
            try:
                value = parse(unfence(value), unique_keys=True)
            except BadJson as error:
                return Grade(False, f"not JSON: {error}")
        grade: Grade = grade_value(value, subject)
        return grade

    def grade_value(self, value: Any, subject: Subject) -> Grade:
        return Grade(True, "valid JSON")


class JsonValid(_JsonCheck, frozen=True, kw_only=True):
    pass


class JsonMatch(_JsonCheck, frozen=True, kw_only=True):
    shorthand = "value"
    value: Any = None
    extra_keys: bool = False
    any_order: bool = False
    tolerance: NonNegative = 0.0

    @property
    def needs_expected(self) -> bool:
        return self.value is None

    def grade_value(self, value: Any, subject: Subject) -> Grade:
        wanted = subject.case.expected if self.value is None else self.value
        try:
            wanted = parse(wanted, unique_keys=True) if isinstance(wanted, str) else wanted
        except BadJson as error:
            raise CannotJudge(f"the expected value is not JSON: {error}") from error
        faults = list(differences(wanted, value, Matching(self.extra_keys, self.any_order, self.tolerance)))
        return Grade(not faults, summarise(faults) or "matches the expected JSON")


class JsonSchema(_JsonCheck, frozen=True, kw_only=True):
    shorthand = "file"
    schema: dict[str, Any] | None = None
    file: Text | None = None

    @classmethod
    def expand(cls, written: Any) -> Any:
        if isinstance(written, dict) and "schema" not in written and not _KEYWORDS.isdisjoint(written):
            return {"schema": written}
        return super().expand(written)

    def faults(self) -> Faults:
        if bool(self.schema) == bool(self.file):
            yield "", "give either `schema` or `file`"

    def bind(self, resources: Resources) -> Check:
        validator = compile_schema(resources.document(self.file) if self.file else self.schema)

        def grade_value(value: Any, subject: Subject) -> Grade:
            faults = [
                f"{dotted(('$', *error.instance_path))}: {error.message}" for error in validator.iter_errors(value)
            ]
            return Grade(not faults, summarise(faults) or "valid under the schema")

        return partial(self.on_json, grade_value)


def compile_schema(schema: Any) -> Any:
    import jsonschema_rs

    if not isinstance(schema, dict) or not schema:
        raise DriftgateError("the schema is empty or not an object, and would check nothing")
    for fault in unknown_keywords(schema):
        raise DriftgateError(fault)
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=True, ignore_unknown_formats=False, formats=_NOTED_FORMATS, offline=True
        )
    except ValueError as error:
        raise DriftgateError(f"not a valid JSON Schema: {str(error).splitlines()[0]}") from error


def unknown_keywords(schema: Any) -> Iterator[str]:
    """JSON Schema ignores what it does not know, so a misspelt keyword would let every answer pass."""
    if not isinstance(schema, dict):
        return
    for key, value in schema.items():
        if (key not in _KEYWORDS and not key.startswith("x-")) or (key == "id" and not isinstance(value, str)):
            match = nearest(key, _KEYWORDS - {"id", "$id"}, 0.75)
            advice = f"did you mean '{match}'?" if match else "put fields under `properties`, and start notes with 'x-'"
            yield f"'{key}' is not a JSON Schema keyword; {advice}"
        elif (key, schema.get("type")) in _MISPLACED:
            yield f"'{key}' checks nothing beside `type: {schema['type']}`; it belongs at another level"
        elif key in _SUBSCHEMAS:
            yield from unknown_keywords(value)
        elif key in _SUBSCHEMA_LISTS and isinstance(value, list):
            yield from (fault for item in value for fault in unknown_keywords(item))
        elif key in _SUBSCHEMA_MAPS and isinstance(value, dict):
            yield from (fault for item in value.values() for fault in unknown_keywords(item))
