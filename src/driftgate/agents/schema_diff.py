"""How one tool's parameters changed, and the rules that carry a call across."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from driftgate.agents.lost_parameters import LostParameters
from driftgate.agents.references import bundled
from driftgate.agents.rules import Loops, Rule, coercion, enum_key
from driftgate.agents.schemas import Path, Schema, essence, modern, resolved, same, types_of, without_null

Severity = Literal["low", "medium", "high"]
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_DROPPABLE = (*_LOWER_BOUNDS, *_UPPER_BOUNDS, "pattern", "multipleOf", "uniqueItems")
_WALKED = ("type", "enum", "properties", "required", "items", "description", "default")
# References can unfold into more parameters than anyone could list. Beyond this many, validation alone decides.
_MAX_PARAMETERS = 20_000


class Difference(NamedTuple):
    type: str
    path: Path
    severity: Severity
    summary: str


class SchemaDiff:
    def __init__(self, tool: str, old: Schema, new: Schema) -> None:
        self.rules: list[Rule] = []
        # Parameters that the function no longer takes, whatever the new schema lets through.
        self.gone: list[Path] = []
        self.reworded = False
        self._found: dict[tuple[str, Path], Difference] = {}
        self.loops: Loops = {}
        self._tool = tool
        self._old_root = modern(bundled(old))
        self._new_root = modern(bundled(new))
        self._open: dict[tuple[int, int], Path] = {}
        self._visited = 0
        self._changed_within = False
        self._compare(self._old_root, self._new_root, ())
        self.differences = list(self._found.values())
        former = {str(rule.path[-1]): rule.operand for rule in self.rules if rule.rule_type == "param_rename"}
        # For what changed where no path leads, as in one member of a union.
        self.lost = LostParameters(self._old_root, self._new_root, former) if self._changed_within else None

    def _note(self, kind: str, path: Path, severity: Severity, summary: str) -> None:
        if earlier := self._found.get((kind, path)):
            summary = f"{earlier.summary}; {summary}"
        self._found[kind, path] = Difference(f"tool_schema_{kind}", path, severity, summary)

    def _scope(self, path: Path, is_wider: bool, summary: str) -> None:
        self._note("widened" if is_wider else "narrowed", path, "low" if is_wider else "high", summary)

    def _rule(self, kind: str, path: Path, operand: Any, *, inferred: bool = False) -> None:
        self.rules.append(Rule(kind, self._tool, path, operand, "medium" if inferred else "high"))

    def _compare(self, old_part: Any, new_part: Any, path: Path) -> None:
        pair = (id(old_part), id(new_part))
        self._visited += 1
        if self._visited == _MAX_PARAMETERS:
            self._scope((), False, "too large to compare")
            self._changed_within = True
        if pair in self._open and isinstance(old_part, dict):
            self.loops[path] = self._open[pair]
        if pair in self._open or self._visited >= _MAX_PARAMETERS:
            return
        self._open[pair] = path
        old, new = resolved(old_part, self._old_root), resolved(new_part, self._new_root)
        self.reworded |= old.get("description") != new.get("description")
        self._compare_types(old, new, path)
        self._compare_enums(old, new, path)
        self._compare_limits(old, new, path)
        if _both_admit("object", old, new):
            self._compare_properties(old, new, path)
        if _both_admit("array", old, new) and ("items" in old or "items" in new):
            self._compare(old.get("items"), new.get("items"), (*path, None))
        del self._open[pair]

    def _compare_types(self, old: Schema, new: Schema, path: Path) -> None:
        before, after = types_of(old), types_of(new)
        if before == after:
            return
        is_wider = after is None or (
            before is not None and before <= after | ({"integer"} if "number" in after else after)
        )
        names = [" or ".join(sorted(types or ["any"])) for types in (before, after)]
        self._scope(path, is_wider, f"type {names[0]} became {names[1]}")
        items = types_of(resolved(new.get("items"), self._new_root)) or before or set()
        if path and before and after and (conversion := coercion(before, after, items)):
            self._rule("type_coerce", path, conversion)

    def _compare_enums(self, old: Schema, new: Schema, path: Path) -> None:
        before, after = old.get("enum"), new.get("enum")
        if not isinstance(before, list) or not isinstance(after, list):
            if before != after:
                self._scope(path, after is None, "takes any value" if after is None else "takes only listed values")
            return
        was, now = ({(isinstance(v, str), enum_key(v)): v for v in values} for values in (before, after))
        if not (lost := [value for key, value in was.items() if key not in now]):
            if len(now) > len(was):
                self._scope(path, True, "takes more values")
            return
        self._scope(path, False, f"no longer takes {', '.join(map(enum_key, lost[:10]))}")
        hints = _mapping(new.get("x-value-map"))
        given = {key: hints[key] for key in map(enum_key, lost) if key in hints}
        by_case: dict[str, str] = {}
        for value in lost:
            if isinstance(value, str) and value not in given:
                matches = [other for other in after if isinstance(other, str) and other.casefold() == value.casefold()]
                by_case |= {value: matches[0]} if len(matches) == 1 else {}
        if path and (given or by_case):
            self._rule("enum_remap", path, given | by_case, inferred=bool(by_case))

    def _compare_limits(self, old: Schema, new: Schema, path: Path) -> None:
        def limits(schema: Schema, root: Schema) -> Any:
            rest = {key: value for key, value in schema.items() if key not in _WALKED}
            return {"additionalProperties": True} | essence(rest, root, ignoring=("description", "default"))

        before, after = limits(old, self._old_root), limits(new, self._new_root)
        for key in sorted(before.keys() | after.keys()):
            was, now = before.get(key), after.get(key)
            if same(was, now):
                continue
            self._changed_within |= isinstance(was, dict | list)
            if type(was) in (int, float) and type(now) in (int, float):
                is_wider = now < was if key in _LOWER_BOUNDS else key in _UPPER_BOUNDS and now > was
                self._scope(path, is_wider, f"{key} {was} became {now}")
            elif key == "additionalProperties":
                self._scope(path, now is True or was is False, "the rule for extra properties changed")
            else:
                verb = "dropped" if now is None else "added" if was is None else "changed"
                self._scope(path, now is None and key in _DROPPABLE, f"{key} {verb}")

    def _compare_properties(self, old: Schema, new: Schema, path: Path) -> None:
        was_required, is_required = _names(old.get("required")), _names(new.get("required"))
        before = dict.fromkeys(was_required, True) | _mapping(old.get("properties"))
        after = dict.fromkeys(is_required, True) | _mapping(new.get("properties"))
        takes_extras = new.get("additionalProperties", False) is not False
        former = {name: name for name in after if name in before}
        for source, name, inferred in self._renames(before, after):
            former[name] = source
            self._note("param_renamed", (*path, name), "medium", f"was {source}")
            self._rule("param_rename", (*path, name), source, inferred=inferred)
            self.gone.append((*path, source))
        for name in [name for name in before if name not in former.values()]:
            self._note("param_removed", (*path, name), "high", "removed")
            harmless = [None, *_default(resolved(before[name], self._old_root))]
            self._rule("param_remove", (*path, name), None if name in _names(new.get("x-dropped")) else harmless)
            self.gone += [] if takes_extras else [(*path, name)]
        for name, part in after.items():
            here, source = (*path, name), former.get(name, "")
            old_default = _default(resolved(before[source], self._old_root)) if name in former else []
            defaults = old_default + _default(resolved(part, self._new_root))
            became_required = name in is_required and source not in was_required
            default_moved = len(defaults) == 2 and not same(*defaults)
            if became_required:
                summary = "now required" + ("" if defaults else ", with no default")
                self._note("required_param_added", here, "medium" if defaults else "high", summary)
            elif name not in former:
                self._note("optional_param_added", here, "low", "added, optional")
            elif source in was_required and name not in is_required:
                self._scope(here, True, "no longer required")
            if default_moved:
                self._note("default_changed", here, "medium", "default {} became {}".format(*map(enum_key, defaults)))
            if default_moved or (became_required and defaults):
                self._rule("param_add_default", here, defaults[0])
            if name in former:
                self._compare(before[source], part, here)

    def _renames(self, before: Schema, after: Schema) -> Iterator[tuple[str, str, bool]]:
        removed = {name: resolved(part, self._old_root) for name, part in before.items() if name not in after}
        added = {name: resolved(part, self._new_root) for name, part in after.items() if name not in before}
        for name, part in list(added.items()):
            if isinstance(source := part.get("x-renamed-from"), str) and source in removed:
                del removed[source], added[name]
                yield source, name, False
        pairs = [
            (source, name)
            for source, old in removed.items()
            for name, new in added.items()
            if _folded(source) == _folded(name)
            or (old.get("description") and old["description"] == new.get("description"))
            if essence(without_null(old), self._old_root) == essence(without_null(new), self._new_root)
        ]
        for source, name in pairs:
            if sum(source == pair[0] or name == pair[1] for pair in pairs) == 1:
                yield source, name, True


def _both_admit(kind: str, *schemas: Schema) -> bool:
    return all(kind in (types_of(schema) or {kind}) for schema in schemas)


def _folded(name: str) -> str:
    return re.sub("[_-]", "", name.casefold())


def _default(schema: Schema) -> list[Any]:
    return [schema["default"]] if "default" in schema else []


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _names(value: Any) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []
