"""A manifest: what an agent is made of at one moment."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec

from driftgate.agents.hashing import snapshot_hash

# PostgreSQL cannot index a long text.
Key = Annotated[str, msgspec.Meta(max_length=255)]
AgentName = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
SURFACES = {
    "tool": "tool_registry",
    "prompt": "prompt_stack",
    "model": "model_runtime",
    "output_schema": "output_contract",
    "subagent": "subagents",
    "workflow": "workflow",
    "skill": "skill_registry",
    "guardrail": "guardrails",
    "context_config": "context_config",
    "behavioral_policy": "behavioral_policy",
    "environment": "environment",
}
# The `detection_source` of an observed manifest that we drew from spans or a log, rather than were sent.
FROM_TRACES = "traces"
_DATE = r"-\d{4}-\d{2}(?:-\d{2})?|-\d{8}"
_RELEASE_ENDING = re.compile(rf"(?:{_DATE}|@\d{{8}}|-\d{{3,4}}|[-:]latest)$")
# The `model_name` of a call whose span names none.
UNKNOWN_MODEL = "unknown"
_FAMILY_ENDINGS = re.compile(f"(?:-mini|-latest|-preview|-turbo|{_DATE})+$")


class Component(msgspec.Struct):
    component_type: str
    component_name: str
    component_version: str | None = None
    content_hash: str | None = None
    schema_json: dict[str, Any] | None = None

    @property
    def details(self) -> dict[str, Any]:
        return self.schema_json or {}

    @property
    def model_id(self) -> str:
        return str(self.details.get("model") or self.component_version or self.component_name)


class Snapshot(msgspec.Struct, kw_only=True):
    """The one form in which manifests are kept. `contract` is there if it was given as an AgentVersion contract."""

    id: Key | None = None
    agent_name: AgentName
    version_label: str | None = None
    manifest_hash: Key | None = None
    detection_source: str | None = None
    is_closed_world: bool | None = None
    components: list[Component] = []
    contract: dict[str, Any] | None = None

    @property
    def is_declared(self) -> bool:
        """An observed manifest holds only what some run used, so what it lacks is unknown."""
        return bool(self.is_closed_world or self.version_label)


class Tool(NamedTuple):
    name: str
    description: str | None
    schema: dict[str, Any] | None
    schema_hash: str | None
    output_hash: str | None
    renamed_from: str | None


def _own_schema(component: Component) -> dict[str, Any] | None:
    details = component.details
    places = (details.get("input_schema"), _annotations(component).get("input_schema"))
    return next((schema for schema in (*places, details.get("input_schema_inline")) if isinstance(schema, dict)), None)


def _annotations(component: Component) -> dict[str, Any]:
    annotations = component.details.get("annotations")
    return annotations if isinstance(annotations, dict) else {}


def schemas_by_hash(snapshots: Iterable[Snapshot]) -> dict[str, dict[str, Any]]:
    """With these, a tool that was posted as a hash alone gets the schema that another manifest spelt out."""
    tools = (part for snapshot in snapshots for part in snapshot.components if part.component_type == "tool")
    return {snapshot_hash(schema): schema for tool in tools if (schema := _own_schema(tool)) is not None}


class Manifest:
    """A snapshot, arranged for comparing."""

    def __init__(self, snapshot: Snapshot, known_schemas: Callable[[], dict[str, Any]] = dict) -> None:
        self.snapshot = snapshot
        self.id = snapshot.id or ""
        self.is_declared = snapshot.is_declared
        self.is_from_traces = snapshot.detection_source == FROM_TRACES
        self.label = snapshot.version_label or "observed"
        self._known_schemas = known_schemas

    def parts(self, kind: str) -> dict[str, Component]:
        return {part.component_name: part for part in self.snapshot.components if part.component_type == kind}

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {name: self._tool(part) for name, part in self.parts("tool").items()}

    @cached_property
    def prompts(self) -> dict[str, str]:
        """Those whose text is known."""
        texts = {name: part.details.get("content") for name, part in self.parts("prompt").items()}
        return {name: text for name, text in texts.items() if isinstance(text, str) and text}

    @cached_property
    def model_ids(self) -> set[str]:
        return {part.model_id for part in self.parts("model").values()}

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        details = next((part.details for part in self.parts("output_schema").values()), {})
        return {key: value for key, value in details.items() if key != "modalities"} or None

    def has_model(self, used: str) -> bool:
        return any(is_model(used, model) for model in self.model_ids)

    def _tool(self, part: Component) -> Tool:
        def text(value: Any) -> str | None:
            return value if isinstance(value, str) else None

        schema = _own_schema(part)
        posted_hash = text(part.details.get("input_schema_hash"))
        return Tool(
            part.component_name,
            text(part.details.get("description")),
            self._known_schemas().get(posted_hash) if schema is None and posted_hash else schema,
            posted_hash or (None if schema is None else snapshot_hash(schema)),
            text(part.details.get("output_schema_hash")),
            text(_annotations(part).get("renamed_from")),
        )


def merged_view(observed: list[Snapshot]) -> Snapshot:
    """All that an agent was seen to use. `observed` runs from oldest to newest."""
    parts: dict[tuple[str, str], Component] = {}
    for part in (part for each in observed for part in each.components):
        key = part.component_type, part.component_name
        parts[key] = _filled_in(part, parts[key]) if key in parts and key[0] == "tool" else part
    source = FROM_TRACES if any(each.detection_source == FROM_TRACES for each in observed) else None
    return Snapshot(agent_name=observed[0].agent_name, detection_source=source, components=list(parts.values()))


def _filled_in(tool: Component, earlier: Component) -> Component:
    """What a later sight of a tool leaves out is as it was. A schema and its hash go together."""
    details = earlier.details
    if _own_schema(tool) is not None or tool.details.get("input_schema_hash") not in (
        None,
        details.get("input_schema_hash"),
    ):
        details = {key: value for key, value in details.items() if not key.startswith(("input_schema", "annotations"))}
    known = {key: value for key, value in tool.details.items() if value}
    return msgspec.structs.replace(tool, schema_json=details | known)


def registry_hash(components: Iterable[Component]) -> str:
    entries = [
        {"name": part.component_name, "hash": part.content_hash, "version": part.component_version}
        for part in sorted(components, key=lambda part: part.component_name)
    ]
    return snapshot_hash(entries)


def manifest_hash(components: list[Component]) -> str:
    by_surface: dict[str, list[Component]] = {}
    for part in components:
        by_surface.setdefault(SURFACES.get(part.component_type, part.component_type), []).append(part)
    return snapshot_hash({surface: registry_hash(parts) for surface, parts in by_surface.items()})


def model_family(model: str) -> str:
    return _FAMILY_ENDINGS.sub("", model)


@lru_cache(1000)
def is_model(used: str, model: str) -> bool:
    """Providers answer for `gpt-4o` as `gpt-4o-2024-08-06`, and routers call it `openai/gpt-4o`."""
    named = re.sub("[-:]latest$", "", model)
    pairs = [sorted((named, each), key=len) for each in (used, _RELEASE_ENDING.sub("", used))]
    return any(re.fullmatch(f"(?:.*[/:.])?{re.escape(shorter)}", longer) for shorter, longer in pairs)
