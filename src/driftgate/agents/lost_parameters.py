"""Walking a call's arguments beside two schemas, to find removed parameters within unions, maps and tuples."""

from collections.abc import Iterator
from typing import Any

from driftgate.agents.schemas import Path, Schema, target_of, validator_for


class _Side:
    """One of the schemas, as `bundled` made it."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._validators: dict[int, Any] = {}

    def _admits(self, part: Any, value: Any) -> bool:
        if id(part) not in self._validators:
            self._validators[id(part)] = validator_for({"allOf": [part], "$defs": self.root["$defs"]})
        return (validator := self._validators[id(part)]) is None or bool(validator.is_valid(value))

    def applying(self, parts: list[Any], value: Any, above: frozenset[int] = frozenset()) -> list[Schema]:
        """These parts and all that they bring to bear on the value. Of a union, that is the member that suits best."""
        found = []
        for part in parts:
            if not isinstance(part, dict) or id(part) in above:
                continue
            within = above | {id(part)}
            inner = [target_of(part.get("$ref"), self.root), *_listed(part, "allOf")]
            if "if" in part:
                inner.append(part.get("then" if self._admits(part["if"], value) else "else"))
            if isinstance(value, dict):
                inner += [each for name, each in _by_name(part, "dependentSchemas").items() if name in value]
            found += [part, *self.applying(inner, value, within)]
            for key in ("anyOf", "oneOf"):
                members = [member for member in _listed(part, key) if self._admits(member, value)]
                options = [self.applying([member], value, within) for member in members]
                found += max(options, key=lambda option: _named_keys(option, value), default=[])
        return found


def _listed(part: Schema, key: str) -> list[Any]:
    return part[key] if isinstance(part.get(key), list) else []


def _by_name(part: Schema, key: str) -> dict[str, Any]:
    return part[key] if isinstance(part.get(key), dict) else {}


def _named_keys(parts: list[Schema], value: Any) -> int:
    return sum(bool(_declared(parts, name)) for name in value) if isinstance(value, dict) else 0


def _declared(parts: list[Schema], name: str) -> list[Any]:
    return [
        _by_name(part, "properties").get(name, True)
        for part in parts
        if name in _by_name(part, "properties") or name in _listed(part, "required")
    ]


def _extras(parts: list[Schema], name: str) -> list[Any]:
    """What the schema says outright of a key that it does not name."""
    found = [part.get(key, False) for part in parts for key in ("additionalProperties", "unevaluatedProperties")]
    for pattern, inner in (each for part in parts for each in _by_name(part, "patternProperties").items()):
        if (validator := validator_for({"pattern": pattern})) and validator.is_valid(name):
            found.append(inner)
    return [part for part in found if part is not False]


def _items(parts: list[Schema], index: int) -> list[Any]:
    return [first[index] if index < len(first := _listed(part, "prefixItems")) else part.get("items") for part in parts]


class LostParameters:
    def __init__(self, old: Schema, new: Schema, former_names: dict[str, str]) -> None:
        self._old = _Side(old)
        self._new = _Side(new)
        self._former_names = former_names

    def passed_in(self, arguments: dict[str, Any]) -> list[Path]:
        return list(self._walk(arguments, [self._old.root], [self._new.root], ()))

    def _walk(self, value: Any, old: list[Any], new: list[Any], path: Path) -> Iterator[Path]:
        if not isinstance(value, dict | list) or not any(isinstance(part, dict) for part in old):
            return
        old, new = self._old.applying(old, value), self._new.applying(new, value)
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._walk(item, _items(old, index), _items(new, index), (*path, None))
            return
        for name, item in value.items():
            before = _declared(old, name) or _declared(old, self._former_names.get(name, ""))
            if after := _declared(new, name) or _extras(new, name):
                yield from self._walk(item, before or _extras(old, name), after, (*path, name))
            elif before and any("properties" in part or "type" in part for part in new):
                yield (*path, name)
