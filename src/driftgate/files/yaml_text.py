"""YAML to plain values, keeping what the author meant.

Keys are always text. `no`, `010` and `12:30` are text. A number or boolean that would not be written back
the same way, such as `1.10`, is `Spelled`. The tree is built from parser events, without recursion, so that
deep nesting and alias bombs are refused before they cost anything.
"""

import re
from typing import Any

import yaml

from driftgate.files.json_text import MAX_DEPTH, KeyPath, Spelled

MAX_ALIASED_VALUES = 10_000_000
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")
_WORDS: dict[str, Any] = {"true": True, "false": False} | dict.fromkeys(["", "~", "null", "Null", "NULL"])
_WORDS |= {word: Spelled(word, word[0] == "T") for word in ("True", "TRUE", "False", "FALSE")}
_NO_KEY: Any = object()


class BadYaml(ValueError):
    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


class _Open:
    """A list or mapping whose end has not been reached."""

    __slots__ = ("anchor", "is_inline", "key", "merged", "size_before", "value")

    def __init__(self, value: Any, anchor: str | None, size_before: int) -> None:
        self.value = value
        self.anchor = anchor
        self.size_before = size_before
        self.is_inline = False
        self.key = _NO_KEY
        self.merged: list[dict[str, Any]] = []


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    if text in _WORDS:
        return _WORDS[text]
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match.lastindex else int(text)
        return number if repr(number) == text else Spelled(text, number)
    return text


def _hashes_before_digits(text: str) -> set[tuple[int, int]]:
    """The line and column of each " #" that has a digit after it."""
    lines = text.split("\n") if re.search(r" #\d", text) else []
    return {(number, match.start()) for number, line in enumerate(lines) for match in re.finditer(r" #\d", line)}


def _check_unquoted(event: Any, parent: _Open, hashes: set[tuple[int, int]]) -> None:
    """Refuse the two ways in which YAML silently cuts short a text that lacks quotes."""
    end = event.end_mark
    if type(parent.value) is dict and parent.is_inline and not event.value:
        raise BadYaml(f"'{parent.key}' has no value; inside braces, put quotes around text with a comma", end.line + 1)
    if (end.line, end.column) in hashes and (not event.value or isinstance(_scalar(event), str)):
        raise BadYaml("' #' starts a comment, which cuts this text short; put quotes around the text", end.line + 1)


class Tree:
    """One YAML document: its `value`, the keys that it `repeats`, and, if asked for, the `lines` of its parts."""

    def __init__(self, text: str, *, with_lines: bool = False) -> None:
        self.repeats: list[tuple[KeyPath, int]] = []
        self.lines: dict[KeyPath, int] = {}
        self._with_lines = with_lines
        self._stack = [_Open([], None, 0)]
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0
        try:
            self._read(text)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            near = text.split("\n")[mark.line].strip()[:40] if mark and mark.line <= text.count("\n") else ""
            message = f"not valid YAML: {error.problem}" + (f", near {near!r}" if near else "")
            raise BadYaml(message, mark.line + 1 if mark else None) from error
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise BadYaml(f"not valid YAML: {error.reason}; use an escape in double quotes", line) from error
        documents = [document for document in self._stack[0].value if document is not None]
        if len(documents) > 1:
            raise BadYaml("the file holds several documents divided by '---'; keep one", None)
        self.value: Any = documents[0] if documents else None

    def _read(self, text: str) -> None:
        stack = self._stack
        hashes = _hashes_before_digits(text)
        event: Any
        for event in iter(_Loader(text).get_event, None):
            kind, top = type(event), stack[-1]
            if kind is yaml.ScalarEvent:
                if event.tag:
                    self._check_tag(event)
                is_key = top.key is _NO_KEY and type(top.value) is dict
                value = event.value if is_key else _scalar(event)
                if not is_key and not event.style and (hashes or top.is_inline):
                    _check_unquoted(event, top, hashes)
                self._size += 1 + len(event.value) // 100
                if event.anchor:
                    self._anchors[event.anchor] = (value, 1 + len(event.value) // 100)
                self._add(top, value, event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if event.tag:
                    self._check_tag(event)
                if len(stack) > MAX_DEPTH:
                    raise BadYaml(f"nested more than {MAX_DEPTH} levels deep", event.start_mark.line + 1)
                self._note_line(event)
                self._size += 1
                stack.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, self._size))
                stack[-1].is_inline = event.flow_style
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                stack.pop()
                for merged in top.merged:
                    top.value.update({key: item for key, item in merged.items() if key not in top.value})
                if top.anchor:
                    self._anchors[top.anchor] = (top.value, self._size - top.size_before + 1)
                self._add(stack[-1], top.value, event)
            elif kind is yaml.AliasEvent:
                self._add(top, self._follow(event), event)

    def _add(self, parent: _Open, value: Any, event: Any) -> None:
        if type(parent.value) is list:
            self._note_line(event)
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            if type(value) is not str:
                raise BadYaml("a key must be text; put quotes around values like {{input}}", event.start_mark.line + 1)
            parent.key = value
            self._note_line(event)
            if value in parent.value:
                self.repeats.append((self._path(), event.start_mark.line + 1))
        else:
            if parent.key == "<<":
                sources = value if type(value) is list else [value]
                if not all(type(source) is dict for source in sources):
                    raise BadYaml("'<<' merges mappings only", event.start_mark.line + 1)
                parent.merged += sources
            else:
                parent.value[parent.key] = value
            parent.key = _NO_KEY

    def _follow(self, event: Any) -> Any:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            raise BadYaml(f"'*{event.anchor}' names no earlier anchor; quote text that starts with '*'", line)
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise BadYaml(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values", line)
        return value

    @staticmethod
    def _check_tag(event: Any) -> None:
        if event.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "int", "float", "bool", "null", "map", "seq"):
            message = f"the tag '{event.tag}' is not supported; quote text that starts with '!'"
            raise BadYaml(message, event.start_mark.line + 1)

    def _path(self) -> KeyPath:
        return tuple(len(part.value) if type(part.value) is list else part.key for part in self._stack[1:])

    def _note_line(self, event: Any) -> None:
        if self._with_lines:
            self.lines.setdefault(self._path(), event.start_mark.line + 1)
