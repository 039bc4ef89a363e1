"""Reading a manifest in any of its three forms: a snapshot, an AgentVersion contract, or the plain form."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from driftgate.agents.agentversion import contract_components
from driftgate.agents.hashing import contract_hash, prepared_model, snapshot_hash
from driftgate.agents.manifests import SURFACES, AgentName, Component, Key, Snapshot, manifest_hash
from driftgate.agents.schemas import schema_fault
from driftgate.errors import DriftgateError, suggest
from driftgate.redaction import Redactor, hide_named

_Described = list[dict[str, Any] | str] | None
_SCHEMA_KEYS = ("schema", "input_schema", "parameters", "inputSchema")


class _Plain(msgspec.Struct):
    agent_name: AgentName
    version_label: str | int | float | None = None
    contract_mode: str = "closed"
    tools: _Described = None
    prompts: dict[str, str] | None = None
    models: dict[str, dict[str, Any] | str] | None = None
    output_schema: dict[str, Any] | None = None
    subagents: _Described = None
    skills: _Described = None
    guardrails: _Described = None
    workflow: dict[str, Any] | None = None
    context_config: dict[str, Any] | None = None
    behavioral_policy: dict[str, Any] | None = None
    environment: dict[str, Any] | None = None


class _Contract(msgspec.Struct):
    agent_name: AgentName
    contract: dict[str, Any]
    manifest_id: Key | None = None
    version_label: str | None = None


def read_manifest(document: Any) -> Snapshot:
    if not isinstance(document, dict):
        raise DriftgateError("a manifest is an object with `agent_name`, and `tools`, `prompts` or `models`")
    try:
        if "components" in document:
            snapshot = msgspec.convert(document, Snapshot)
        elif "contract" in document:
            snapshot = _from_contract(msgspec.convert(document, _Contract))
        else:
            snapshot = _from_plain(document)
    except msgspec.ValidationError as error:
        raise DriftgateError(f"not a valid manifest: {error}") from error
    if not snapshot.agent_name.strip():
        raise DriftgateError("not a valid manifest: `agent_name` is blank")
    for (kind, name), count in Counter((p.component_type, p.component_name) for p in snapshot.components).items():
        if count > 1:
            raise DriftgateError(f"not a valid manifest: the {kind} '{name}' is listed {count} times; keep one")
    snapshot.manifest_hash = snapshot.manifest_hash or manifest_hash(snapshot.components)
    _hide_credentials(snapshot)
    return snapshot


def _hide_credentials(snapshot: Snapshot) -> None:
    """After hashing, and of every manifest that is read, so that a stored one and a candidate stay comparable."""
    redactor = Redactor()

    def hidden(surface: str | None, value: Any) -> Any:
        # In a schema, `password` names a parameter and holds none.
        return redactor.value(value if surface in ("tool_registry", "output_contract") else hide_named(value))

    for part in snapshot.components:
        part.schema_json = hidden(SURFACES.get(part.component_type), part.schema_json)
    if snapshot.contract:
        snapshot.contract = {surface: hidden(surface, value) for surface, value in snapshot.contract.items()}


def _from_contract(given: _Contract) -> Snapshot:
    return Snapshot(
        id=given.manifest_id,
        agent_name=given.agent_name,
        version_label=given.version_label,
        manifest_hash=contract_hash(given.contract),
        detection_source="agentversion",
        is_closed_world=True,
        components=list(contract_components(given.contract)),
        contract=given.contract,
    )


def _from_plain(document: dict[str, Any]) -> Snapshot:
    for key in document:
        if key not in _Plain.__struct_fields__:
            raise DriftgateError(f"not a valid manifest: unknown key '{key}'; {suggest(key, _Plain.__struct_fields__)}")
    plain = msgspec.convert(document, _Plain)
    if plain.contract_mode not in ("closed", "descriptive"):
        raise DriftgateError("not a valid manifest: `contract_mode` is 'closed' or 'descriptive'")
    return Snapshot(
        agent_name=plain.agent_name,
        version_label=None if plain.version_label is None else str(plain.version_label),
        detection_source="sdk",
        is_closed_world=plain.contract_mode == "closed",
        components=list(_components(plain)),
    )


def _named(items: _Described, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for index, item in enumerate(items or []):
        item = {"name": item} if isinstance(item, str) else item
        # A tool as OpenAI's API takes it.
        item = item["function"] if isinstance(item.get("function"), dict) else item
        if not isinstance(item.get("name"), str) or not item["name"]:
            raise DriftgateError(f"not a valid manifest: {key}[{index}] has no `name`")
        yield item["name"], item


def _version(item: dict[str, Any]) -> str | None:
    return None if item.get("version") is None else str(item["version"])


def _tool(name: str, item: dict[str, Any]) -> Component:
    schema = next((item[key] for key in _SCHEMA_KEYS if item.get(key) is not None), None)
    if schema is None:
        for key in item.keys() - {"annotations", "output_schema", *_SCHEMA_KEYS}:
            if isinstance(item[key], dict) and "properties" in item[key]:
                raise DriftgateError(f"not a valid manifest: tool '{name}' has its schema under '{key}'; use `schema`")
    elif fault := schema_fault(schema):
        raise DriftgateError(f"not a valid manifest: the schema of tool '{name}' cannot be used: {fault}")
    details = {
        "input_schema": schema,
        "input_schema_hash": None if schema is None else snapshot_hash(schema),
        "output_schema_hash": snapshot_hash(item["output_schema"]) if item.get("output_schema") else None,
        **{key: item.get(key) for key in ("description", "annotations", "stability")},
    }
    return Component("tool", name, _version(item), snapshot_hash(item), details)


def _components(plain: _Plain) -> Iterator[Component]:
    yield from (_tool(name, item) for name, item in _named(plain.tools, "tools"))
    for name, text in (plain.prompts or {}).items():
        yield Component("prompt", name, None, snapshot_hash(text), {"content": text})
    for name, config in (plain.models or {}).items():
        config = {"model": config} if isinstance(config, str) else config
        if not isinstance(config.get("model"), str):
            raise DriftgateError(f"not a valid manifest: models.{name} has no `model`")
        yield Component("model", name, config["model"], snapshot_hash(prepared_model(config)), config)
    if plain.output_schema:
        yield Component("output_schema", "output", None, snapshot_hash(plain.output_schema), plain.output_schema)
    for name, item in _named(plain.subagents, "subagents"):
        yield Component("subagent", name, _version(item), snapshot_hash(item))
    for kind, items in (("skill", plain.skills), ("guardrail", plain.guardrails)):
        for name, item in _named(items, f"{kind}s"):
            yield Component(kind, name, _version(item), str(item.get("hash") or snapshot_hash(item)), item)
    for kind, name, block in (
        ("workflow", str((plain.workflow or {}).get("name") or "graph"), plain.workflow),
        ("context_config", "context", plain.context_config),
        ("behavioral_policy", "behavioral_policy", plain.behavioral_policy),
        ("environment", "environment", plain.environment),
    ):
        if block:
            yield Component(kind, name, None, str(block.get("policy_hash") or snapshot_hash(block)), block)
