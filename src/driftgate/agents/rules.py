"""Repair rules: rewrites after which a call means what the recorded one meant."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from driftgate.agents.schemas import Path, same, spelled

# Where a recursive schema repeats itself: what lies at the key is as what lies at the value, further up.
Loops = dict[Path, Path]
RULE_ORDER = ("tool_rename", "param_rename", "param_remove", "type_coerce", "enum_remap", "param_add_default")
_SCALARS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


class RuleView(msgspec.Struct):
    rule_type: str
    component_name: str
    confidence: str
    details: dict[str, Any]


class Rule(msgspec.Struct, frozen=True, eq=False):
    """`path` is in the new names. `operand` is what the type of rule needs; see `_rewrite`."""

    rule_type: str
    tool: str
    path: Path
    operand: Any
    confidence: Literal["high", "medium"] = "high"

    @property
    def order(self) -> tuple[str, int, str]:
        return self.tool, RULE_ORDER.index(self.rule_type), spelled(self.path)

    def view(self) -> RuleView:
        details: dict[str, Any] = {"path": spelled(self.path)}
        match self.rule_type:
            case "tool_rename":
                details = {"from": self.tool, "to": self.operand}
            case "param_rename":
                details = {"from": spelled((*self.path[:-1], self.operand)), "to": spelled(self.path)}
            case "type_coerce":
                details |= {"from": self.operand[0], "to": self.operand[1]}
            case "enum_remap":
                details["map"] = self.operand
            case "param_add_default":
                details["value"] = self.operand
        return RuleView(self.rule_type, self.tool, self.confidence, details)

    def apply(self, arguments: dict[str, Any], loops: Loops) -> bool:
        """Rewrite the arguments in place, and say whether they changed."""
        return sum(self._rewrite(holder, key) for holder, key in list(places(arguments, self.path, loops))) > 0

    def _rewrite(self, holder: Any, key: Any) -> bool:
        is_present = isinstance(holder, list) or key in holder
        if not is_present:
            if self.rule_type == "param_rename" and self.operand in holder:
                holder[key] = holder.pop(self.operand)
            elif self.rule_type == "param_add_default":
                holder[key] = msgspec.to_builtins(self.operand)
            return key in holder
        value = holder[key]
        # The operand lists the values that may go, or is None if any may.
        if self.rule_type == "param_remove" and (self.operand is None or any(same(value, v) for v in self.operand)):
            del holder[key]
            return True
        if self.rule_type == "type_coerce":
            holder[key] = _coerced(value, *self.operand)
        elif self.rule_type == "enum_remap":
            holder[key] = self.operand.get(enum_key(value), value)
        return holder[key] is not value


def enum_key(value: Any) -> str:
    """How a value is spelt as a key of `x-value-map`."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _coerced(value: Any, source: str, target: str) -> Any:
    if type(value) not in _SCALARS[source]:
        return value
    if target == "integer":
        try:
            return int(value) if str(int(value)) == value else value
        except ValueError:
            return value
    return [value] if target == "array" else str(value)


def coercion(old: set[str], new: set[str], new_items: set[str]) -> tuple[str, str] | None:
    lost = old - new - {"null"} - ({"integer"} if "number" in new else set())
    if len(lost) != 1 or (source := lost.pop()) not in _SCALARS:
        return None
    target = {"integer": "string", "string": "integer"}.get(source)
    if target and target in new:
        return source, target
    return (source, "array") if "array" in new and source in new_items else None


def places(value: Any, path: Path, loops: Loops, at: Path = ()) -> Iterator[tuple[Any, Any]]:
    """Each container in which the path ends, with the key or index there. The key itself may be absent."""
    at = loops.get(at, at)
    depth = len(at)
    if at == path[:-1] and isinstance(value, list if path[-1] is None else dict):
        yield from ((value, key) for key in (range(len(value)) if path[-1] is None else path[-1:]))
    for step in {way[depth] for way in (path[:-1], *loops) if len(way) > depth and way[:depth] == at}:
        if step is None and isinstance(value, list):
            for item in value:
                yield from places(item, path, loops, (*at, step))
        elif isinstance(value, dict) and step in value:
            yield from places(value[step], path, loops, (*at, step))
