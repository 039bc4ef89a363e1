"""What becomes of each tool from one manifest to the next, and whether a recorded call survives that."""

from functools import cached_property
from typing import Any

import msgspec

from driftgate.agents.lost_parameters import LostParameters
from driftgate.agents.manifests import Manifest, Tool
from driftgate.agents.rules import Loops, Rule, places
from driftgate.agents.schema_diff import SchemaDiff, Severity
from driftgate.agents.schemas import Path, faults, spelled, validator_for

OPAQUE_ADVICE = (
    "only its hash is known; give the schema as `schema`, or with DecimalAI's SDK as `annotations.input_schema`"
)


class Change(msgspec.Struct, eq=False):
    type: str
    name: str
    severity: Severity
    detail: dict[str, Any]

    @property
    def path(self) -> str | None:
        return self.detail.get("path")


class ToolMove:
    """An old tool and its successor. `changes` is all that differs; `schema_changes` the part that bears on calls."""

    def __init__(self, old: Tool, new: Tool, *, both_declared: bool, from_traces: bool) -> None:
        self.old, self.new = old, new
        self.changes: list[Change] = []
        self.schema_changes: list[Change] = []
        self.rules: list[Rule] = []
        self._gone: list[Path] = []
        self._loops: Loops = {}
        self._lost: LostParameters | None = None
        is_known = both_declared or None not in (old.description, new.description)
        reworded = is_known and (old.description or "") != (new.description or "")
        if old.name != new.name:
            detail = {"old_name": old.name, "new_name": new.name, "summary": f"was {old.name}"}
            self.changes.append(Change("tool_renamed", new.name, "medium", detail))
            self.rules.append(Rule("tool_rename", old.name, (), new.name, "high" if new.renamed_from else "medium"))
        # A hash is as its sender gave it, and may be stale.
        differs = old.schema_hash != new.schema_hash or (
            None not in (old.schema, new.schema) and old.schema != new.schema
        )
        if differs and (both_declared or None not in (old.schema_hash, new.schema_hash)):
            reworded |= self._compare_schemas()
        self.changes += self.schema_changes
        # Stands for a change that the list lacks: it shows only if a call turns out not to validate.
        self.unplaced: Change | None = None
        if new.schema is not None and differs and (old.schema is not None or (from_traces and not old.schema_hash)):
            summary = "recorded calls do not fit the new schema"
            self.unplaced = Change("tool_schema_changed", new.name, "high", {"summary": summary})
        if reworded:
            self.changes.append(Change("tool_description_changed", new.name, "low", {"summary": "description changed"}))
        if old.output_hash != new.output_hash and (both_declared or None not in (old.output_hash, new.output_hash)):
            self.changes.append(Change("tool_output_changed", new.name, "medium", {"summary": "output schema changed"}))
        self.rules.sort(key=lambda rule: rule.order)
        self._argument_rules = [rule for rule in self.rules if rule.path]

    def _compare_schemas(self) -> bool:
        name, old, new = self.new.name, self.old.schema, self.new.schema
        if old is None or new is None:
            detail = {"summary": f"schema changed, but {OPAQUE_ADVICE}"}
            self.schema_changes = [Change("tool_schema_changed", name, "medium", detail)]
            return False
        diff = SchemaDiff(self.old.name, old, new)
        self.schema_changes = [
            Change(kind, name, severity, {"path": spelled(path) or None, "summary": summary})
            for kind, path, severity, summary in diff.differences
        ]
        self.rules += diff.rules
        self._gone, self._loops, self._lost = diff.gone, diff.loops, diff.lost
        return diff.reworded

    @cached_property
    def validator(self) -> Any:
        return validator_for(self.new.schema)

    def repaired(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], list[Rule]]:
        """A rewritten copy of the arguments, and the rules that altered them."""
        if not self._argument_rules:
            return arguments, []
        copy = msgspec.to_builtins(arguments)
        applied: set[Rule] = set()
        # In a recursive schema, each rename may open the way to the next level.
        renames = [rule for rule in self._argument_rules if rule.rule_type == "param_rename"] if self._loops else []
        while done := [rule for rule in renames if rule.apply(copy, self._loops)]:
            applied.update(done)
        return copy, [rule for rule in self._argument_rules if rule.apply(copy, self._loops) or rule in applied]

    def misfits(self, arguments: dict[str, Any]) -> list[tuple[Path, str]]:
        gone = [
            path for path in self._gone if any(key in holder for holder, key in places(arguments, path, self._loops))
        ]
        if self._lost:
            gone = list(dict.fromkeys([*gone, *self._lost.passed_in(arguments)]))
        found = [(path, "the tool no longer takes this parameter") for path in gone]
        if not self.validator.is_valid(arguments):
            found += [fault for fault in faults(self.validator, arguments) if fault[0] not in gone]
        return found

    def cause(self, path: str | None) -> Change:
        """The change nearest to a path, and the worst of those."""

        def rank(change: Change) -> tuple[bool, bool, bool, bool]:
            is_above = (path or "").startswith(change.path or "")
            return change.severity != "low", change.path == path, is_above, change.severity == "high"

        return max(self.schema_changes, key=rank)


def compare_tools(old: Manifest, new: Manifest) -> tuple[dict[str, ToolMove], list[Change]]:
    """The moves by old name, and every change to the tools."""
    removed = {name: tool for name, tool in old.tools.items() if name not in new.tools and new.is_declared}
    added = {name: tool for name, tool in new.tools.items() if name not in old.tools}
    successors = {name: new.tools[name] for name in old.tools if name in new.tools}
    for tool in list(added.values()):
        if tool.renamed_from in removed:
            successors[removed.pop(tool.renamed_from).name] = added.pop(tool.name)
    alike = [
        (a, b) for a in removed.values() for b in added.values() if a.schema_hash and a.schema_hash == b.schema_hash
    ]
    twins = [(a, b) for a, b in alike if a.description and a.description == b.description]
    for before, after in twins:
        if sum(before is pair[0] or after is pair[1] for pair in twins) == 1:
            successors[removed.pop(before.name).name] = added.pop(after.name)
    both_declared = old.is_declared and new.is_declared
    moves = {
        name: ToolMove(old.tools[name], tool, both_declared=both_declared, from_traces=old.is_from_traces)
        for name, tool in successors.items()
    }
    changes = [change for move in moves.values() for change in move.changes]
    for name in removed:
        maybe = next((after.name for before, after in alike if before.name == name and after.name in added), None)
        hint = f"; if it became {maybe}, give that tool `annotations: {{renamed_from: {name}}}`" if maybe else ""
        changes.append(Change("tool_removed", name, "high", {"summary": f"removed{hint}"}))
    if old.is_declared:
        changes += [Change("tool_added", name, "low", {"summary": "added"}) for name in added]
    return moves, changes
