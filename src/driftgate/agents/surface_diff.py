"""AgentVersion's diff of two contracts, a surface at a time."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec

from driftgate.agents.agentversion import PROMPT_SLOTS, block, by_name
from driftgate.agents.hashing import surface_hash
from driftgate.agents.manifests import model_family

Grade = Literal["minor", "moderate", "major"]
GRADES: tuple[Grade, ...] = ("minor", "moderate", "major")
# What differs, how much that matters, and whether it breaks.
_Rows = Iterator[tuple[str, Grade, bool]]
_Block = dict[str, Any]


class SurfaceChange(msgspec.Struct):
    surface: str
    change_type: Literal["breaking", "non_breaking"]
    severity: Grade
    details: list[str]


class DiffSummary(msgspec.Struct):
    breaking_surfaces: int
    non_breaking_surfaces: int
    max_severity: str


class ContractDiff(msgspec.Struct):
    old_manifest_id: str
    new_manifest_id: str
    changed_surfaces: list[SurfaceChange]
    summary: DiffSummary
    advice: Literal["keep", "repair", "replay"]
    kind: str = "manifest_diff"
    spec_version: str = "1.0.0"


def diff_contracts(old: _Block, new: _Block, old_id: str, new_id: str) -> ContractDiff:
    found = [diff_surface(surface, old.get(surface), new.get(surface)) for surface in sorted(old.keys() | new.keys())]
    changed = [change for change in found if change]
    breaking = [change.surface for change in changed if change.change_type == "breaking"]
    worst = max((change.severity for change in changed), key=GRADES.index) if changed else "none"
    summary = DiffSummary(len(breaking), len(changed) - len(breaking), worst)
    if not breaking:
        return ContractDiff(old_id, new_id, changed, summary, "keep")
    return ContractDiff(old_id, new_id, changed, summary, "repair" if breaking == ["output_contract"] else "replay")


def diff_surface(surface: str, old: Any, new: Any) -> SurfaceChange | None:
    old, new = old or {}, new or {}
    if surface_hash(surface, old) == surface_hash(surface, new):
        return None
    rows = list(_SURFACES.get(surface, _other)(old, new)) or [("contents changed", "minor", False)]
    breaks = surface in ("workflow", "subagents") or any(row[2] for row in rows)
    severity = max((row[1] for row in rows), key=GRADES.index)
    return SurfaceChange(surface, "breaking" if breaks else "non_breaking", severity, [row[0] for row in rows])


def _keys(old: _Block, new: _Block, grade: Grade, breaks: bool, *keys: str, of: str = "") -> _Rows:
    return ((f"{of}{key} changed", grade, breaks) for key in keys if old.get(key) != new.get(key))


def _members(old: Any, new: Any, added: Grade, removed: Grade, *keys: str) -> _Rows:
    before, after = by_name(old), by_name(new)
    yield from ((f"{name} added", added, False) for name in after if name not in before)
    for name, item in before.items():
        if name in after:
            yield from _keys(item, after[name], "moderate", False, *keys, of=f"{name}: ")
        else:
            yield f"{name} removed", removed, True


def _prompts(old: _Block, new: _Block) -> _Rows:
    for slot in PROMPT_SLOTS:
        yield from _keys(block(old, slot), block(new, slot), "moderate", False, "hash", of=f"{slot}: ")
    yield from _keys(old, new, "moderate", False, "reasoning_policy")


def _model(old: _Block, new: _Block) -> _Rows:
    yield from _keys(old, new, "major", True, "provider")
    is_kin = model_family(str(old.get("model"))) == model_family(str(new.get("model")))
    yield from _keys(old, new, "moderate" if is_kin else "major", True, "model")
    yield from _keys(old, new, "moderate", True, "tool_calling_mode")
    after = dict(_figures(block(new, "envelope"), "envelope"))
    for key, was in _figures(block(old, "envelope"), "envelope"):
        if key in after and ("cost" in key or "latency" in key):
            factor = max(was / after[key], after[key] / was)
            if factor >= 2:
                yield f"{key} moved {factor:.1f}x", "major" if "cost" in key and factor >= 10 else "moderate", False


def _figures(value: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        yield from (figure for key, item in value.items() for figure in _figures(item, f"{path}.{key}"))
    elif type(value) in (int, float) and value > 0:
        yield path, value


def _tools(old: _Block, new: _Block) -> _Rows:
    def stepped(registry: _Block) -> list[_Block]:
        tools = by_name(registry.get("tools"))
        return [
            tool | {"major version": str(tool.get("semantic_version")).partition(".")[0] if name in versioned else None}
            for name, tool in tools.items()
        ]

    before, after = (
        {n for n, t in by_name(side.get("tools")).items() if t.get("semantic_version")} for side in (old, new)
    )
    versioned = before & after
    keys = ("input_schema_hash", "output_schema_hash", "major version")
    for text, grade, _ in _members(stepped(old), stepped(new), "minor", "major", *keys):
        yield text, grade, grade != "minor"


def _skills(old: _Block, new: _Block) -> _Rows:
    yield from _members(old.get("skills"), new.get("skills"), "minor", "moderate", "hash")
    yield from _keys(old, new, "moderate", True, "selection_strategy")


def _workflow(old: _Block, new: _Block) -> _Rows:
    yield from _keys(old, new, "moderate", True, "graph_version", "routing_policy_version")
    yield from _keys(old, new, "major", True, "graph_hash")


def _output(old: _Block, new: _Block) -> _Rows:
    yield from _keys(old, new, "minor", True, "format")
    yield from _keys(old, new, "moderate", True, "schema_hash")
    yield from _keys(old, new, "major", True, "strict")


def _policy(old: _Block, new: _Block) -> _Rows:
    if not old:
        yield "introduced", "moderate", False
    elif not old.get("policy_hash") or old["policy_hash"] != new.get("policy_hash"):
        yield "changed" if new else "removed", "major", True


def _other(old: Any, new: Any) -> _Rows:
    yield ("changed" if old else "added", "moderate", False) if new else ("removed", "major", True)


_ENVIRONMENT = ("region", "infra_image_hash", "runtime_versions", "external_service_pins")
_SURFACES: dict[str, Callable[[Any, Any], _Rows]] = {
    "prompt_stack": _prompts,
    "model_runtime": _model,
    "tool_registry": _tools,
    "skill_registry": _skills,
    "workflow": _workflow,
    "subagents": lambda old, new: _members(old, new, "moderate", "major", "hash", "manifest_ref"),
    "output_contract": _output,
    "environment": lambda old, new: _keys(old, new, "moderate", False, *_ENVIRONMENT),
    "behavioral_policy": _policy,
}
