"""Grading a trace: what a transition does to it, and what it is still good for."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal

import msgspec

from driftgate.agents.calls import Call
from driftgate.agents.changes import Transition
from driftgate.agents.manifests import UNKNOWN_MODEL, Manifest, is_model
from driftgate.agents.policy import Action, Policy, Surface
from driftgate.agents.rules import Rule
from driftgate.agents.schemas import faults, spelled, validator_for
from driftgate.agents.shapes import Shape, quoted_prompts
from driftgate.agents.tool_moves import OPAQUE_ADVICE, Change, ToolMove
from driftgate.agents.traces import Trace
from driftgate.files.json_text import BadJson, parse

Impact = Literal["none", "low", "medium", "high"]
Verdict = Literal["keep", "repair", "replay", "drop"]
IMPACTS: tuple[Impact, ...] = ("none", "low", "medium", "high")
VERDICTS: tuple[Verdict, ...] = ("keep", "repair", "replay", "drop")
_IMPACT_RANKS = {impact: rank for rank, impact in enumerate(IMPACTS)}
_VERDICT_RANKS: dict[str, int] = {"flag": 0} | {verdict: rank for rank, verdict in enumerate(VERDICTS)}
_GRADE_OF_IMPACT = {"low": "minor", "medium": "moderate", "high": "major"}
_Outcome = tuple[Impact, Action]
_AS_PROMPT: dict[str, _Outcome] = {
    "minor": ("low", "keep"),
    "moderate": ("medium", "flag"),
    "major": ("medium", "replay"),
}
_AS_MODEL: dict[str, _Outcome] = _AS_PROMPT | {"major": ("high", "drop")}
_FIXED: dict[str, _Outcome] = {
    "tool_renamed": ("medium", "repair"),
    "tool_removed": ("high", "drop"),
    "tool_description_changed": ("low", "keep"),
    "tool_output_changed": ("medium", "flag"),
    "skill_removed": ("high", "replay"),
    "skill_modified": ("medium", "flag"),
    "subagent_removed": ("high", "drop"),
    "subagent_modified": ("medium", "flag"),
    "environment_changed": ("low", "keep"),
}
# By the first word of a change's type.
KINDS: dict[str, tuple[Surface, str]] = {
    "tool": ("tool_registry", "tool_schema_incompatible"),
    "prompt": ("prompt_stack", "prompt_policy_changed"),
    "model": ("model_runtime", "model_runtime_changed"),
    "output": ("output_contract", "output_contract_changed"),
    "skill": ("skill_registry", "skill_content_changed"),
    "subagent": ("subagents", "subagent_interface_changed"),
    "workflow": ("workflow", "workflow_surface_changed"),
    "guardrail": ("guardrails", "guardrail_policy_changed"),
    "context": ("context_config", "context_config_changed"),
    "behavioral": ("behavioral_policy", "behavioral_policy_changed"),
    "environment": ("environment", "environment_changed"),
}
_NOT_FROM_A_MODEL = ("distillation", "synthetic", "manual")


class Finding(msgspec.Struct, gc=False):
    """`call` counts the trace's tool calls from 0. `path` is the parameter at fault; `change_path` the changed one."""

    change: str
    component: str
    change_path: str | None
    impact: Impact
    verdict: Action
    reason_code: str
    message: str
    call: int | None = None
    path: str | None = None


class Graded(msgspec.Struct, gc=False):
    impact: Impact
    verdict: Verdict
    flagged: bool
    findings: list[Finding]


UNTOUCHED = Graded("none", "keep", False, [])


def output_faults(validator: Any, answer: str) -> list[str]:
    """How an answer breaks the output contract. Text that is not JSON counts as a string."""
    try:
        value = parse(answer)
    except BadJson:
        value = answer
    # A schema that names no type admits any text, as it does `true`, and says nothing by that.
    if validator.is_valid(answer) and not (isinstance(value, dict | list) and validator.is_valid(True)):
        return []
    return [f"{spelled(path)}: {message}" if path else message for path, message in faults(validator, value)]


class Grader:
    def __init__(
        self,
        transition: Transition,
        policy: Policy,
        manifest_of: Callable[[str], Manifest],
        ignored: Collection[str] = (),
    ) -> None:
        """`ignored` holds keys of `KINDS`. Calls that a rule can repair are never ignored."""
        self.transition = transition
        self._policy, self._ignored = policy, ignored
        self._changes = [change for change in transition.changes if not change.type.startswith("tool_")]
        self._removed = {change.name: change for change in transition.changes if change.type == "tool_removed"}
        self._examined = {
            name: move
            for name, move in transition.tools.items()
            if any(change.severity != "low" for change in move.schema_changes)
        }
        self._doubted = {name: move for name, move in transition.tools.items() if move.unplaced}
        self._manifest_of = manifest_of
        self._validators_then: dict[tuple[str | None, str], Any] = {}
        self._output = next((change for change in self._changes if change.type == "output_contract_changed"), None)
        self._output_validator = validator_for(transition.new.output_schema) if self._output else None
        self._prompts_matter = len(transition.old.prompts) > 1 and any(
            c.type.startswith("prompt") for c in self._changes
        )
        self._by_shape: dict[Shape, list[Finding]] = {}
        self._causes: dict[tuple[str, str | None], Change] = {}

    def changes_with_policy(self) -> list[Change]:
        """Those of prompts and models say what the policy does with the traces that they touch."""
        changes = []
        for change in self.transition.changes:
            if outcomes := {"prompt_section_rewritten": _AS_PROMPT, "model_changed": _AS_MODEL}.get(change.type):
                action = self._finding(change, outcomes[change.detail["grade"]]).verdict
                implies = "block" if outcomes[change.detail["grade"]][0] == "high" else "warn"
                policy = {"name": self._policy.preset, "disposition": action, "implies": implies}
                change = msgspec.structs.replace(change, detail=change.detail | {"policy": policy})
            changes.append(change)
        return changes

    def needs_calls(self, shape: Shape) -> bool:
        return not (shape.tools.isdisjoint(self._examined) and shape.tools.isdisjoint(self._doubted))

    def needs_trace(self, shape: Shape) -> bool:
        return self._output_validator is not None or (self._prompts_matter and shape.prompts is None)

    def grade(self, shape: Shape, calls: Sequence[Call] = (), trace: Trace | None = None) -> Graded:
        """`calls` and `trace` may be left out where the shape does not need them."""
        if trace and self._prompts_matter and shape.prompts is None:
            shape = msgspec.structs.replace(shape, prompts=quoted_prompts(self.transition.old, trace.quotes))
        if (findings := self._by_shape.get(shape)) is None:
            findings = self._by_shape[shape] = [*self._of_tools(shape), *self._of_other_changes(shape)]
            findings += self._of_missing_parts(shape, findings) if shape.incomplete else ()
        findings = findings.copy()
        for index, call in enumerate(calls):
            if move := self._examined.get(call.name):
                findings += self._of_call(move, call, index, shape)
            elif move := self._doubted.get(call.name):
                findings += self._of_doubted_call(move, call, index, shape)
        if self._output:
            findings.append(self._of_answer(self._output, trace))
        impact = verdict = 0
        flagged = False
        for finding in findings:
            impact = max(impact, _IMPACT_RANKS[finding.impact])
            verdict = max(verdict, _VERDICT_RANKS[finding.verdict])
            flagged = flagged or finding.verdict == "flag"
        if VERDICTS[verdict] == "replay" and not shape.has_input:
            message = "it needs a replay, but no input was recorded"
            lacking = Finding("no_input", "trace", None, "low", "drop", "missing_artifacts", message)
            return Graded(IMPACTS[impact], "drop", flagged, [*findings, lacking])
        return Graded(IMPACTS[impact], VERDICTS[verdict], flagged, findings)

    def can_repair(self, calls: Sequence[Call]) -> bool:
        """Whether every call to a changed tool would fit afterwards, even one that grading had no cause to examine."""
        for call in calls:
            if call.name in self._removed:
                return False
            if (move := self.transition.tools.get(call.name)) and (move.rules or move.schema_changes):
                arguments = call.arguments(move.old)
                if move.validator is None or arguments is None:
                    if call.name in self._examined:
                        return False
                elif move.misfits(move.repaired(arguments)[0]):
                    return False
        return True

    def rules_needed(self, calls: Sequence[Call]) -> set[Rule]:
        needed: set[Rule] = set()
        for call in calls:
            if move := self.transition.tools.get(call.name):
                needed.update(rule for rule in move.rules if not rule.path)
                needed.update(move.repaired(call.arguments(move.old) or {})[1])
        return needed

    def _finding(self, change: Change, outcome: _Outcome, message: str = "", code: str = "") -> Finding:
        impact, action = outcome
        kind = change.type.partition("_")[0]
        surface, usual_code = KINDS[kind]
        grade = kind != "output" and change.detail.get("grade")
        action = self._policy.action(surface, grade or _GRADE_OF_IMPACT[impact], action)
        if kind in self._ignored:
            action = "repair" if outcome[1] == "repair" else "keep"
        message = message or change.detail["summary"]
        return Finding(change.type, change.name, change.path, impact, action, code or usual_code, message)

    def _of_tools(self, shape: Shape) -> Iterator[Finding]:
        old, new = self.transition.old, self.transition.new
        for name in sorted(shape.tools):
            if removal := self._removed.get(name):
                yield self._finding(removal, _FIXED[removal.type], "the tool was removed", "tool_missing")
            elif move := self.transition.tools.get(name):
                yield from (self._finding(c, _FIXED[c.type]) for c in move.changes if c.type in _FIXED)
                if move.schema_changes and name not in self._examined:
                    yield self._finding(move.schema_changes[0], ("low", "keep"))
            elif name not in new.tools and old.is_declared and new.is_declared:
                unknown = Change("tool_unknown", name, "low", {"summary": "neither manifest has this tool"})
                yield self._finding(unknown, ("low", "drop"), code="tool_missing")

    def _of_missing_parts(self, shape: Shape, found: list[Finding]) -> list[Finding]:
        """What was lost of a trace may have used any tool, model, prompt, skill or subagent."""
        message = "cannot be checked: part of the trace is missing or unreadable"
        settled = {(finding.change, finding.component) for finding in found}
        return [
            self._finding(change, ("medium", "replay"), message, "insufficient_confidence")
            for change in self.transition.changes
            if change.severity != "low" and change is not self._output and (change.type, change.name) not in settled
            if change.type != "model_changed" or shape.source_type not in _NOT_FROM_A_MODEL
        ]

    def _was_invalid(self, move: ToolMove, arguments: dict[str, Any], shape: Shape) -> bool:
        """By the schema that the trace itself shows. What other runs showed says nothing of this one."""
        if (key := (shape.observed_id, move.old.name)) not in self._validators_then:
            shown = self._manifest_of(shape.observed_id).tools.get(move.old.name) if shape.observed_id else None
            schema = shown.schema if shown else None
            if schema is None and (self.transition.old.is_declared or not shape.observed_id):
                schema = move.old.schema
            self._validators_then[key] = validator_for(schema)
        return (validator := self._validators_then[key]) is not None and not validator.is_valid(arguments)

    def _of_doubted_call(self, move: ToolMove, call: Call, index: int, shape: Shape) -> Iterator[Finding]:
        """No listed change could break this call, so it has a finding only if it is seen to break."""
        arguments = call.arguments(move.old if move.old.schema else move.new)
        if move.unplaced is None or move.validator is None or arguments is None:
            return
        if (misfits := move.misfits(arguments)) and not self._was_invalid(move, arguments, shape):
            for path, message in misfits[:10]:
                finding = self._finding(move.unplaced, ("high", "replay"), message)
                yield msgspec.structs.replace(finding, call=index, path=spelled(path) or None)

    def _of_call(self, move: ToolMove, call: Call, index: int, shape: Shape) -> list[Finding]:
        def found(path: str | None, outcome: _Outcome, message: str, code: str = "") -> Finding:
            if (cause := self._causes.get((call.name, path))) is None:
                cause = self._causes[call.name, path] = move.cause(path)
            finding = self._finding(cause, outcome, message, code)
            finding.call, finding.path = index, path
            return finding

        arguments = call.arguments(move.old)
        if move.validator is None or arguments is None:
            why = "the new schema is not valid JSON Schema" if move.new.schema else f"of the new schema {OPAQUE_ADVICE}"
            why = why if move.validator is None else "the recorded arguments are cut off or unreadable"
            return [found(None, ("medium", "replay"), f"cannot be checked: {why}", "insufficient_confidence")]
        repaired, applied = move.repaired(arguments)
        if misfits := move.misfits(repaired):
            if self._was_invalid(move, arguments, shape):
                return [found(spelled(misfits[0][0]) or None, ("low", "replay"), "the call was invalid before, too")]
            return [found(spelled(path) or None, ("high", "replay"), message) for path, message in misfits[:10]]
        if applied:
            return [found(spelled(rule.path), ("medium", "repair"), f"fits after {rule.rule_type}") for rule in applied]
        return [found(None, ("low", "keep"), "the call still fits")]

    def _of_other_changes(self, shape: Shape) -> Iterator[Finding]:
        for change in self._changes:
            if change is not self._output and self._touches(change, shape):
                by_grade = _AS_MODEL if change.type == "model_changed" else _AS_PROMPT
                yield self._finding(change, _FIXED.get(change.type) or by_grade[change.detail["grade"]])

    def _touches(self, change: Change, shape: Shape) -> bool:
        old = self.transition.old
        kind = change.type.partition("_")[0]
        if kind == "prompt":
            text = old.prompts.get(change.name)
            return text is None or "{" in text or not shape.prompts or change.name in shape.prompts
        if kind == "model":
            used = any(is_model(model, change.detail["old_model"]) for model in shape.models)
            is_sole = len(old.parts("model")) == 1
            may_be_any = not shape.models or UNKNOWN_MODEL in shape.models
            return shape.source_type not in _NOT_FROM_A_MODEL and (used or is_sole or may_be_any)
        if kind in ("skill", "subagent"):
            return change.type in _FIXED and change.name in (shape.skills if kind == "skill" else shape.subagents)
        return True

    def _of_answer(self, change: Change, trace: Trace | None) -> Finding:
        if not self.transition.new.parts("output_schema"):
            return self._finding(change, ("low", "keep"), "any answer is allowed now")
        if self._output_validator is None or trace is None or trace.answer_is_cut:
            message = "cannot be checked: the answer is cut off, or the schema unknown"
            return self._finding(change, ("medium", "replay"), message, "insufficient_confidence")
        if broken := output_faults(self._output_validator, trace.answer):
            return self._finding(change, ("high", "replay"), broken[0])
        return self._finding(change, ("low", "keep"), "the answer still fits")
