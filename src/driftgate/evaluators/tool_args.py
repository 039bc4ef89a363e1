"""Whether the tool calls behind an answer had valid arguments."""

from functools import partial
from typing import Any

from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.manifests import Manifest
from driftgate.agents.messages import read_arguments
from driftgate.agents.schemas import faults, schema_fault, spelled, validator_for
from driftgate.contracts.settings import Faults, Text
from driftgate.evaluators.base import CannotJudge, Check, Evaluator, Grade, Resources, Subject
from driftgate.evaluators.json_checks import unknown_keywords
from driftgate.evaluators.structure import summarise
from driftgate.evaluators.tools import require_arguments


class ToolArgsValid(Evaluator, frozen=True, kw_only=True):
    """The share of calls that are valid under a manifest file's tools, or under `schemas` by tool name."""

    shorthand = "manifest"
    manifest: Text | None = None
    schemas: dict[str, Any] | None = None

    def faults(self) -> Faults:
        if (self.manifest is None) == (self.schemas is None):
            yield "", "give either `manifest` (a file) or `schemas`"
        for name, schema in (self.schemas or {}).items():
            for fault in filter(None, (schema_fault(schema), *unknown_keywords(schema))):
                yield "schemas", f"the schema of '{name}' cannot be used: {fault}"

    def bind(self, resources: Resources) -> Check:
        schemas = self.schemas or {}
        if self.manifest:
            tools = Manifest(read_manifest(resources.document(self.manifest))).tools
            schemas = {name: tool.schema for name, tool in tools.items()}
        return partial(grade_calls, {name: validator_for(schema) for name, schema in schemas.items()})


def call_faults(validators: dict[str, Any], name: str, arguments: dict[str, Any] | None) -> list[str] | None:
    """None if the call cannot be checked."""
    if name not in validators:
        return [f"there is no tool '{name}'"]
    if validators[name] is None or arguments is None:
        return None
    return [f"{name}({spelled(path)}): {message}" for path, message in faults(validators[name], arguments)]


def grade_calls(validators: dict[str, Any], subject: Subject) -> Grade:
    if subject.tool_calls is None:
        raise CannotJudge("the answer does not say which tools were called; return a driftgate.Answer with tool_calls")
    checked = []
    for call in subject.tool_calls:
        name, written = call["name"], call["args"]
        arguments = read_arguments(written)
        is_garbled = arguments is None and written is not None
        found = (
            [f"{name}: the arguments are not a JSON object"] if is_garbled else call_faults(validators, name, arguments)
        )
        checked += [] if found is None else [found]
    broken = [fault for found in checked for fault in found]
    if not broken:
        require_arguments(subject.tool_calls)
    if subject.tool_calls and not checked:
        raise CannotJudge("no tool that was called has a known schema")
    share = checked.count([]) / len(checked) if checked else 1.0
    return Grade(
        not broken, summarise(broken) or f"{len(checked)} of {len(subject.tool_calls)} calls checked, all valid", share
    )
