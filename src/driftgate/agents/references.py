"""Following the references within a schema: pointers, `$anchor` and `$id`."""

from typing import Any
from urllib.parse import unquote, urljoin

from driftgate.agents.schemas import Schema, map_subschemas

_NAMING = ("$id", "$anchor", "$defs", "definitions")


def _address(base: str, reference: str) -> tuple[str, str]:
    document, _, fragment = reference.partition("#")
    try:
        return urljoin(base, document), unquote(fragment)
    except ValueError:
        return document, fragment


def _pointed_at(target: Any, pointer: str) -> Any:
    for part in pointer.split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target


def bundled(root: Schema) -> Schema:
    """The same schema with each reference as `#/$defs/N`, so that any part means the same beside these `$defs`."""
    bases: dict[int, str] = {}
    named: dict[tuple[str, str], Any] = {("", ""): root}
    numbers: dict[int, str] = {}
    targets: list[Any] = []

    def index(part: Any, base: str) -> None:
        if isinstance(part, dict):
            if isinstance(part.get("$id"), str):
                base = _address(base, part["$id"])[0]
                named.setdefault((base, ""), part)
            for key in ("$anchor", "$dynamicAnchor"):
                if isinstance(part.get(key), str):
                    named.setdefault((base, part[key]), part)
            bases[id(part)] = base
        for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
            index(inner, base)

    def rewritten(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        copy = map_subschemas({key: value for key, value in part.items() if key not in _NAMING}, rewritten)
        for key in ("$ref", "$dynamicRef"):
            if ("$ref" in copy and key != "$ref") or not isinstance(copy.get(key), str):
                continue
            document, fragment = _address(bases[id(part)], copy[key])
            is_pointer = fragment.startswith("/")
            target = _pointed_at(named.get((document, "")), fragment) if is_pointer else named.get((document, fragment))
            if target is not None:
                if id(target) not in numbers:
                    numbers[id(target)] = str(len(targets))
                    targets.append(target)
                del copy[key]
                copy["$ref"] = f"#/$defs/{numbers[id(target)]}"
        return copy

    index(root, "")
    top: Schema = rewritten(root)
    # The list grows while it is read.
    return top | {"$defs": {str(number): rewritten(target) for number, target in enumerate(targets)}}
