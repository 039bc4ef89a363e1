"""Changing single values in a YAML file and nothing else: comments, order and spacing stay."""

import json
from typing import Any

import yaml


def with_value(text: str, path: list[str], value: str | None) -> str:
    """Missing mappings on the way are made. None removes a key that has a line to itself, and nulls any other."""
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for depth, name in enumerate(path):
        key, inner = next(((key, inner) for key, inner in node.value if key.value == name), (None, None))
        if key is None or inner is None:
            return text if value is None else _inserted(text, node, name, _nested(path[depth + 1 :], value))
        if not isinstance(inner, yaml.MappingNode):
            start, end = inner.start_mark.index, inner.end_mark.index
            if value is None and depth == len(path) - 1 and not node.flow_style and len(node.value) > 1:
                following = text.find("\n", end)
                return text[: key.start_mark.index - key.start_mark.column] + (
                    text[following + 1 :] if following >= 0 else ""
                )
            return f"{text[:start]}{' ' * (start == end)}{_nested(path[depth + 1 :], value)}{text[end:]}"
        node = inner
    return text


def _nested(path: list[str], value: Any) -> str:
    for name in reversed(path):
        value = {name: value}
    return json.dumps(value)


def _inserted(text: str, mapping: Any, name: str, written: str) -> str:
    if mapping.flow_style:
        at = text.index("{", mapping.start_mark.index) + 1
        return f'{text[:at]}"{name}": {written}{", " * bool(mapping.value)}{text[at:]}'
    first = mapping.value[0][0].start_mark
    newline = "\r\n" if "\r\n" in text else "\n"
    return f"{text[: first.index]}{name}: {written}{newline}{' ' * first.column}{text[first.index :]}"
