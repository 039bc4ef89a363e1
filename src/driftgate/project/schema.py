"""The JSON Schema of a contract, for editors. It is made from the same types that contracts are read into."""

from typing import Any

import msgspec

from driftgate.contracts.backends import PROVIDERS
from driftgate.contracts.cases import Case
from driftgate.contracts.contract import Terms
from driftgate.evaluators.registry import EVALUATORS

Schema = dict[str, Any]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _by_provider(kinds: dict[str, Any]) -> Schema:
    # Any other name may be a plugin's.
    return {
        "type": "object",
        "required": ["provider"],
        "properties": {"provider": {"anyOf": [{"enum": list(kinds)}, {"type": "string"}]}},
        "allOf": [
            {"if": {"required": ["provider"], "properties": {"provider": {"const": name}}}, "then": _ref(kind.__name__)}
            for name, kind in kinds.items()
        ],
    }


def _evaluators() -> Schema:
    short = {"not": {"type": "object"}}
    forms = {name: {"anyOf": [_ref(kind.__name__), short]} for name, kind in EVALUATORS.items()}
    forms["json_schema"]["anyOf"].append({"type": "object", "not": {"required": ["schema"]}})
    item = {
        "anyOf": [{"enum": list(EVALUATORS)}, {"type": "object", "properties": forms, "additionalProperties": False}]
    }
    return {"anyOf": [{"type": "array", "items": item}, item]}


def contract_schema() -> Schema:
    kinds = [Terms, Case, *PROVIDERS.values(), *EVALUATORS.values()]
    # Blocks whose type depends on their content are filled in below.
    _, definitions = msgspec.json.schema_components(kinds, schema_hook=lambda kind: {"$comment": "any value"})
    terms: Schema = definitions.pop("Terms")
    definitions |= {"Backend": _by_provider(PROVIDERS), "Evaluators": _evaluators()}
    terms["properties"] |= {"backend": _ref("Backend"), "evaluators": _ref("Evaluators")}
    terms["properties"] |= {"cases": {"type": "array", "items": _ref("Case")}, "schema_version": {"enum": ["0.1", 0.1]}}
    terms["properties"]["backends"]["additionalProperties"] = _ref("Backend")
    definitions["Decision"]["properties"]["levels"] = {"type": "array", "minItems": 2}
    terms["properties"]["judge"] = {"type": "object", "required": ["provider", "model"]}
    definitions["Turn"]["properties"]["evaluators"] = _ref("Evaluators")
    del definitions["Case"]["properties"]["soft_label"]
    definitions["Case"] |= {"required": [], "anyOf": [{"required": ["input"]}, {"required": ["turns"]}]}
    definitions["Case"]["properties"] |= {"id": {"type": ["string", "integer"]}, "evaluators": _ref("Evaluators")}
    definitions["Case"]["properties"] |= {"context": {}, "tags": {"type": ["array", "string"]}}
    title = {"title": "Driftgate contract", "description": "What must stay true of one AI feature."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | terms | title | {"$defs": definitions}
