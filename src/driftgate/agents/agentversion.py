"""AgentVersion contracts, to and from the components of a snapshot."""

from collections.abc import Iterator
from typing import Any

import msgspec

from driftgate.agents.hashing import surface_hash
from driftgate.agents.manifests import Component, Manifest, registry_hash

PROMPT_SLOTS = {"system_prompt": ("system",), "developer_prompt": ("developer", "instructions")}
_WHOLE_SURFACES = {
    "workflow": ("workflow", "graph"),
    "guardrails": ("guardrail", "bundle"),
    "context_config": ("context_config", "context"),
    "behavioral_policy": ("behavioral_policy", "behavioral_policy"),
    "environment": ("environment", "environment"),
}
_GENERATION = ("temperature", "top_p", "max_tokens", "response_format")


def block(holder: dict[str, Any], key: str) -> dict[str, Any]:
    return msgspec.convert(holder.get(key) or {}, dict[str, Any])


def by_name(items: Any) -> dict[str, dict[str, Any]]:
    return {str(item.get("name")): item for item in msgspec.convert(items or [], list[dict[str, Any]])}


def _bare(digest: Any) -> str | None:
    return None if digest is None else str(digest).removeprefix("sha256:")


def _tagged(digest: str | None) -> str | None:
    return digest and f"sha256:{digest}"


def contract_components(contract: dict[str, Any]) -> Iterator[Component]:
    def whole(surface: str, value: Any) -> str | None:
        return _bare(surface_hash(surface, value))

    for name, tool in by_name(block(contract, "tool_registry").get("tools")).items():
        hashes = {key: _bare(tool.get(key)) for key in ("input_schema_hash", "output_schema_hash")}
        yield Component("tool", name, None, _bare(tool.get("hash")), tool | hashes)
    prompts = block(contract, "prompt_stack")
    for slot, names in PROMPT_SLOTS.items():
        if prompt := block(prompts, slot):
            yield Component("prompt", names[0], None, _bare(prompt.get("hash")))
    if policy := prompts.get("reasoning_policy"):
        yield Component("prompt", "reasoning_policy", None, whole("prompt_stack", policy))
    if model := block(contract, "model_runtime"):
        yield Component("model", "default", None, whole("model_runtime", model), model)
    if (output := block(contract, "output_contract")) and output.get("format") != "none":
        shape = {key: output.get(key) for key in ("schema_hash", "format", "strict")}
        yield Component("output_schema", "output", None, whole("output_contract", shape))
    for name, skill in by_name(block(contract, "skill_registry").get("skills")).items():
        yield Component("skill", name, None, _bare(skill.get("hash")), skill)
    for name, subagent in by_name(contract.get("subagents")).items():
        yield Component("subagent", name, None, whole("subagents", subagent))
    for surface, (kind, name) in _WHOLE_SURFACES.items():
        if value := block(contract, surface):
            yield Component(kind, name, None, whole(surface, value), value)


def to_contract(manifest: Manifest) -> tuple[dict[str, Any], list[str]]:
    """The contract, and the prompts and models for which a contract has no room."""
    if manifest.snapshot.contract is not None:
        return manifest.snapshot.contract, []

    def entry(part: Component) -> dict[str, Any]:
        return {"name": part.component_name, "hash": _tagged(part.content_hash), "version": part.component_version}

    def registry(kind: str) -> dict[str, Any]:
        return {"registry_version": "1", "registry_hash": _tagged(registry_hash(manifest.parts(kind).values()))}

    prompts = manifest.parts("prompt")
    models = [part for _, part in sorted(manifest.parts("model").items())]
    slots = {slot: next((prompts.pop(n) for n in names if n in prompts), None) for slot, names in PROMPT_SLOTS.items()}
    slots = {slot: part or (prompts.pop(min(prompts)) if prompts else None) for slot, part in slots.items()}
    output = manifest.parts("output_schema").get("output")
    contract: dict[str, Any] = {
        "prompt_stack": {
            slot: {"id": part.component_name, "version": "1", "hash": _tagged(part.content_hash)}
            for slot, part in slots.items()
            if part
        },
        "model_runtime": _model_runtime(models[0]) if models else {"provider": "unknown", "model": "unknown"},
        "tool_registry": registry("tool")
        | {
            "tools": [
                entry(part)
                | {"input_schema_hash": _tagged(tool.schema_hash), "output_schema_hash": _tagged(tool.output_hash)}
                for part, tool in zip(manifest.parts("tool").values(), manifest.tools.values(), strict=True)
            ]
        },
        "workflow": {"graph_name": "default"},
        "output_contract": {"version": "1", "schema_hash": _tagged(output.content_hash), "format": "json"}
        if output
        else {"version": "0", "format": "none"},
    }
    for name, part in manifest.parts("workflow").items():
        contract["workflow"] = {"graph_name": name, "graph_hash": _tagged(part.content_hash)}
    if skills := manifest.parts("skill"):
        contract["skill_registry"] = registry("skill") | {"skills": [entry(part) for part in skills.values()]}
    if subagents := manifest.parts("subagent"):
        contract["subagents"] = [entry(part) for part in subagents.values()]
    if guardrails := manifest.parts("guardrail"):
        contract["guardrails"] = {"bundle_version": "1", "bundle_hash": _tagged(registry_hash(guardrails.values()))}
    for kind in ("context_config", "behavioral_policy", "environment"):
        for part in manifest.parts(kind).values():
            contract[kind] = part.details
    lost = [f"prompt '{name}'" for name in prompts] + [f"model '{part.component_name}'" for part in models[1:]]
    return contract, lost


def _model_runtime(model: Component) -> dict[str, Any]:
    return {
        "provider": model.details.get("provider", "unknown"),
        "model": model.model_id,
        "model_config_hash": _tagged(model.content_hash),
        "generation_config": {key: model.details[key] for key in _GENERATION if key in model.details},
    }
