"""The OpenAPI document, made from the operations' types."""

import inspect
from typing import Any

import msgspec

from driftgate.server.otlp import OTLP_PATH, PROTOBUF
from driftgate.server.routes import PARQUET_TYPE, ROWS_TYPE
from driftgate.server.status import VERIFY_PATH, Verified
from driftgate.server.uploads import UPLOAD_PATH
from driftgate.version import __version__
from driftgate.workspace.base import API_PATH, Operation, Role
from driftgate.workspace.importing import ImportReport
from driftgate.workspace.operations import OPERATIONS

Schema = dict[str, Any]
_JSON = "application/json"
_BYTES = {"type": "string", "format": "binary"}


class Refused(msgspec.Struct):
    detail: str


def openapi_document() -> Schema:
    types: list[Any] = [Refused, Verified, ImportReport]
    for each in OPERATIONS.values():
        types += [each.request_type, each.row_type or each.response_type]
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths = _other_paths(schemas)
    for each in OPERATIONS.values():
        request = components[schemas[each.request_type]["$ref"].rpartition("/")[2]]
        paths.setdefault(API_PATH + each.path, {})[each.method.lower()] = _described(each, request, schemas)
    refused = {"description": "Refused. After a 503, try again once Retry-After has passed."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Driftgate", "version": __version__},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": {"Refused": refused | _content({_JSON: schemas[Refused]})},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _content(by_type: dict[str, Schema]) -> Schema:
    return {"content": {name: {"schema": schema} for name, schema in by_type.items()}}


def _entry(name: str, role: Role, about: str, replies: dict[str, Schema], status: int = 200) -> Schema:
    done, refused = {"description": "Done."} | _content(replies), {"$ref": "#/components/responses/Refused"}
    return {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": f"{about}\n\nLeast role: {role}.".strip(),
        "x-least-role": role,
        "responses": {str(status): done, "default": refused},
    }


def _described(operation: Operation[Any, Any], request: Schema, schemas: dict[Any, Schema]) -> Schema:
    fields = dict(request["properties"])
    required = request["required"]
    about = "\n\n".join(filter(None, (inspect.getdoc(operation.run), request.get("description"))))
    replies = {ROWS_TYPE if operation.row_type else _JSON: schemas[operation.row_type or operation.response_type]}
    if operation.row_type and "format" in fields:
        replies[PARQUET_TYPE] = _BYTES
    entry = _entry(operation.name, operation.role, about, replies, operation.status)
    parameters = [_parameter(name, "path", fields.pop(name), True) for name in operation.path_fields]
    if operation.body:
        entry["requestBody"] = {"required": True} | _content({_JSON: fields.pop(operation.body)})
    elif operation.has_body:
        needed = [name for name in required if name in fields]
        body = {"type": "object", "properties": fields, "required": needed}
        entry["requestBody"] = {"required": bool(needed)} | _content({_JSON: body})
        fields = {}
    parameters += [_parameter(name, "query", schema, name in required) for name, schema in fields.items()]
    return entry | {"parameters": parameters}


def _parameter(name: str, place: str, schema: Schema, required: bool) -> Schema:
    """A query has no null; such a field is left out."""
    choices = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    return {"name": name, "in": place, "required": required, "schema": choices[0] if len(choices) == 1 else schema}


def _other_paths(schemas: dict[Any, Schema]) -> dict[str, Schema]:
    anything = {_JSON: {"type": "object"}}
    otlp = anything | {PROTOBUF: _BYTES}
    export = _entry("export_spans", "ingest", "OTLP/HTTP. The body may be gzipped.", otlp)
    export["responses"]["default"] = {"description": "Refused, with a google.rpc.Status."} | _content(otlp)
    form = {"type": "object", "properties": {"file": _BYTES, "agent_name": {"type": "string"}}, "required": ["file"]}
    upload = _entry("upload_traces", "ingest", "A JSONL file of traces.", {_JSON: schemas[ImportReport]})
    health = {"operationId": "health", "security": [], "responses": {"200": {"description": "The server is up."}}}
    return {
        OTLP_PATH: {"post": export | {"requestBody": _content(otlp)}},
        UPLOAD_PATH: {"post": upload | {"requestBody": _content({"multipart/form-data": form})}},
        VERIFY_PATH: {"get": _entry("verify_key", "ingest", "", {_JSON: schemas[Verified]})},
        "/metrics": {"get": _entry("metrics", "ingest", "For Prometheus.", {"text/plain": {"type": "string"}})},
        "/openapi.json": {"get": _entry("openapi", "ingest", "This document.", anything)},
        "/healthz": {"get": health},
    }
