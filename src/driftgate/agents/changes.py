"""The list of changes between two manifests."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from driftgate.agents.manifests import SURFACES, Component, Manifest, model_family
from driftgate.agents.schema_diff import Severity
from driftgate.agents.surface_diff import Grade, diff_surface
from driftgate.agents.tool_moves import Change, ToolMove, compare_tools

SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")
_MEANINGFUL = re.compile(
    r"\b(?:no|not|never|none|nor|neither|nothing|nobody|cannot|without)\b|n['’]t\b|\d+(?:[.,]\d+)*"
)


class Transition:
    """From one manifest to another: the changes, worst first, and what becomes of each old tool."""

    def __init__(self, old: Manifest, new: Manifest) -> None:
        self.old, self.new = old, new
        self.tools: dict[str, ToolMove]
        self.tools, changes = compare_tools(old, new)
        changes += [*self._prompts(), *self._models(), *self._members(), *self._whole_surfaces()]
        self.changes = sorted(changes, key=lambda c: (-SEVERITIES.index(c.severity), c.name, c.type, c.path or ""))
        self.rules = sorted((rule for move in self.tools.values() for rule in move.rules), key=lambda rule: rule.order)

    def not_compared(self) -> list[str]:
        """The surfaces, and the schemas of tools, of which an observed old manifest knows nothing."""
        if self.old.is_declared:
            return []
        surfaces = [surface for kind, surface in SURFACES.items() if self.new.parts(kind) and not self.old.parts(kind)]
        unknown = [move.new.name for move in self.tools.values() if move.new.schema_hash and not move.old.schema_hash]
        return [*surfaces, *(f"the schema of {name}" for name in sorted(unknown))]

    def _differing(self, kind: str) -> Iterator[tuple[str, Component | None, Component | None]]:
        before, after = self.old.parts(kind), self.new.parts(kind)
        for name in sorted(before.keys() | after.keys()):
            old, new = before.get(name), after.get(name)
            if old and new:
                if old.content_hash != new.content_hash:
                    yield name, old, new
            elif (self.new if old else self.old).is_declared:
                yield name, old, new

    def _prompts(self) -> Iterator[Change]:
        for name, old, new in self._differing("prompt"):
            before, after = self.old.prompts.get(name), self.new.prompts.get(name)
            share: float | None = 100.0
            grade: Grade = "major"
            if before and after:
                share, grade = grade_prompt(before, after)
                summary = f"{share:g}% of the words changed"
            elif old and new:
                share, grade, summary = None, "moderate", "changed; its text is not known"
            else:
                summary = "removed" if old else "added"
            detail = {"diff_pct": share, "grade": grade, "summary": summary}
            yield Change("prompt_section_rewritten", name, "low" if grade == "minor" else "medium", detail)

    def _models(self) -> Iterator[Change]:
        after = self.new.parts("model")
        for name, old in self.old.parts("model").items():
            new = after.get(name)
            if new is None and after and self.new.is_declared:
                renamed = [each for each in after.values() if each.model_id == old.model_id]
                renamed.sort(key=lambda each: each.content_hash != old.content_hash)
                new = renamed[0] if renamed else after.get("default") or after[min(after)]
            if new and (change := self._model_change(old, new)):
                yield change

    def _model_change(self, old: Component, new: Component) -> Change | None:
        providers = old.details.get("provider"), new.details.get("provider")
        severity: Severity
        if all(providers) and providers[0] != providers[1]:
            severity, grade, kind = "high", "major", "provider_change"
        elif model_family(old.model_id) != model_family(new.model_id):
            severity, grade, kind = "high", "major", "family_change"
        elif old.model_id != new.model_id:
            severity, grade, kind = "medium", "moderate", "version_bump"
        elif old.content_hash != new.content_hash and self.old.is_declared and self.new.is_declared:
            severity, grade, kind = "low", "minor", "config_change"
        else:
            return None
        names = [old.model_id, new.model_id]
        if kind == "provider_change":
            names = [f"{provider}/{name}" for provider, name in zip(providers, names, strict=True)]
        detail: dict[str, Any] = {
            "grade": grade,
            "change_kind": kind,
            "old_model": old.model_id,
            "new_model": new.model_id,
            "old_provider": providers[0],
            "new_provider": providers[1],
            "summary": "settings changed" if grade == "minor" else " became ".join(names),
        }
        return Change("model_changed", new.component_name, severity, detail)

    def _members(self) -> Iterator[Change]:
        for kind in ("skill", "subagent"):
            for name, old, new in self._differing(kind):
                verb = "modified" if old and new else "removed" if old else "added"
                severity: Severity = "medium" if old and new else "high" if old else "low"
                yield Change(f"{kind}_{verb}", name, severity, {"summary": verb})

    def _whole_surfaces(self) -> Iterator[Change]:
        for kind in ("output_schema", "workflow", "guardrail", "context_config", "behavioral_policy", "environment"):
            for name, old, new in self._differing(kind):
                found = diff_surface(SURFACES[kind], _as_surface(old), _as_surface(new))
                grade = found.severity if found else "moderate"
                is_low = kind == "environment" or (grade == "minor" and kind != "output_schema")
                detail = {"grade": grade, "summary": "changed" if old and new else "removed" if old else "added"}
                change_type = "output_contract_changed" if kind == "output_schema" else f"{kind}_changed"
                yield Change(change_type, name, "low" if is_low else "medium", detail)


def _as_surface(part: Component | None) -> dict[str, Any]:
    if part is None:
        return {}
    # A contract's own fields say how a workflow changed; of a snapshot's, only the hash is known.
    if part.component_type == "workflow" and "graph_name" in part.details:
        return part.details
    key = {"workflow": "graph_hash", "output_schema": "schema_hash"}.get(part.component_type, "hash")
    return part.details | {key: part.content_hash}


def grade_prompt(old: str, new: str) -> tuple[float, Grade]:
    """The percentage of words that changed, and its grade. One "not" or one number can reverse a prompt."""
    before, after = old.split(), new.split()
    share = 100 * (1 - difflib.SequenceMatcher(None, before, after, autojunk=False).ratio())
    if (share := round(share, 6)) > 30:
        return round(share, 1), "major"
    return round(share, 1), "moderate" if share > 5 or _meaning(before) != _meaning(after) else "minor"


def _meaning(words: list[str]) -> list[str]:
    return _MEANINGFUL.findall(" ".join(words).casefold())


class DiffCounts(msgspec.Struct):
    changes: list[Change]
    total_changes: int
    high_severity_changes: int
    medium_severity_changes: int
    low_severity_changes: int
    first_run: bool = False


def count_changes(changes: list[Change], *, first_run: bool = False) -> DiffCounts:
    counts = Counter(change.severity for change in changes)
    return DiffCounts(changes, len(changes), counts["high"], counts["medium"], counts["low"], first_run)
