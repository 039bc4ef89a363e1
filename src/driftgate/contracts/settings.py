"""Reads what a person wrote into typed settings, collecting every problem rather than stopping at the first."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta, inspect

from driftgate.errors import InvalidInput, Problem, nearest, suggest
from driftgate.files.documents import Document
from driftgate.files.json_text import KeyPath, Spelled, as_text, plain, preview

Probability = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]
Text = Annotated[str, Meta(min_length=1)]
_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"
_TRIMMED = r"^\S([\s\S]*\S)?$"
_FUNCTION = r"^[\w.-]+:[\w.]+$"
Name = Annotated[str, Meta(pattern=_NAME)]
Label = Annotated[str, Meta(pattern=_TRIMMED)]
FunctionName = Annotated[str, Meta(pattern=_FUNCTION)]
_PATTERN_MEANINGS = {
    _NAME: "a name of letters, digits, '_', '.' and '-'",
    _TRIMMED: "text that is not empty and has no space at either end",
    _FUNCTION: "'module:function', such as 'app.bot:answer'",
}
BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)
_INVALID: Any = object()

# A key (dotted, or empty for the whole block) and what is wrong with it.
Faults = Iterator[tuple[str, str]]
T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # An unknown key is only noted, unless it looks like one of `never_misspelt`.
    tolerates_unknown: ClassVar[bool] = False
    never_misspelt: ClassVar[tuple[str, ...]] = ()

    def faults(self) -> Faults:
        """What is wrong across fields, once each field is right by itself."""
        yield from ()


class Block:
    """Settings whose type depends on their content, such as a backend's. They are read when they are needed."""

    def __init__(self, value: Any, document: Document, at: KeyPath) -> None:
        self.value = value
        self.document = document
        self.at = at

    def inner(self, value: Any, *keys: str | int) -> "Block":
        return Block(value, self.document, (*self.at, *keys))


def normal_key(key: str) -> str:
    """`Max Retries` and `max-retries` both mean `max_retries`."""
    return re.sub(r"[\s-]+", "_", key.strip().casefold())


class Reader:
    """Reads any number of blocks, from any number of files, into one list of problems."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.notices: list[str] = []

    def root_of(self, document: Document) -> Block:
        """The whole document as a block. The faults that its parser noted join the problems."""
        self.problems += document.faults
        return Block(document.value, document, ())

    def refuse(self, block: Block, message: str, key: str = "") -> Any:
        keys = [int(part) if part.isdigit() else part for part in key.split(".") if part]
        self.problems.append(block.document.problem((*block.at, *keys), message))
        return _INVALID

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Add the problems of a file that cannot be read at all to the list, and go on."""
        try:
            yield
        except InvalidInput as error:
            self.problems += error.problems

    def finish(self) -> None:
        if self.problems:
            files = list(dict.fromkeys(problem.file for problem in self.problems))
            unique = dict.fromkeys(self.problems)
            raise InvalidInput(sorted(unique, key=lambda problem: (files.index(problem.file), problem.line or 0)))

    def read(self, block: Block, kind: type[T]) -> T | None:
        """The block as `kind`, or None if it has problems."""
        value = self._value(block, _type_info(kind))
        return None if value is _INVALID else value

    def read_partly(self, block: Block, kind: type[T]) -> tuple[T, set[str]]:
        """For a type whose fields are all optional: the fields that could be read, and the names of the others."""
        if not isinstance(block.value, dict):
            found = "nothing" if block.value is None else preview(block.value)
            self.refuse(block, f"expected keys and values ('key: value'), found {found}")
            self.finish()
        fields = self._fields(block, _type_info(kind))
        invalid = {name for name, value in fields.items() if value is _INVALID}
        return kind(**{name: value for name, value in fields.items() if name not in invalid}), invalid

    def check(self, block: Block, faults: Iterable[tuple[str, str]]) -> bool:
        """Refuse each fault, and say whether there was none."""
        found = list(faults)
        for key, message in found:
            self.refuse(block, message, key)
        return not found

    def _value(self, block: Block, info: Any) -> Any:
        value = block.value
        match info:
            case inspect.Metadata():
                return self._value(block, info.type)
            case inspect.AnyType():
                return plain(value)
            case inspect.CustomType():
                return block
            case inspect.UnionType():
                if value is None and info.includes_none:
                    return None
                members = [member for member in info.types if not isinstance(member, inspect.NoneType)]
                return self._value(block, next((m for m in members if _same_shape(value, m)), members[0]))
            case _ if value is None or not _same_shape(value, info):
                return self._mismatch(block, info)
            case inspect.StructType():
                fields = self._fields(block, info)
                if any(item is _INVALID for item in fields.values()):
                    return _INVALID
                settings: Any = info.cls(**fields)
                return settings if self.check(block, settings.faults()) else _INVALID
            case inspect.ListType():
                items = [self._value(block.inner(item, index), info.item_type) for index, item in enumerate(value)]
                if not (info.min_length or 0) <= len(items) <= (info.max_length or len(items)):
                    return self._mismatch(block, info)
                return _INVALID if any(item is _INVALID for item in items) else items
            case inspect.DictType():
                keys = [self._value(block.inner(key, key), info.key_type) for key in value]
                items = [self._value(block.inner(item, key), info.value_type) for key, item in value.items()]
                return (
                    _INVALID if any(part is _INVALID for part in keys + items) else dict(zip(keys, items, strict=True))
                )
        try:
            return _scalar(value, info)
        except (ValueError, KeyError, OverflowError):
            return self._mismatch(block, info)

    def _fields(self, block: Block, info: Any) -> dict[str, Any]:
        known = {field.encode_name: field for field in info.fields}
        fields: dict[str, Any] = {}
        seen: set[str] = set()
        meant: set[str | None] = set()
        for key, value in block.value.items():
            inner, name = block.inner(value, key), normal_key(key)
            if name not in known and info.cls.tolerates_unknown and not nearest(name, info.cls.never_misspelt, 0.75):
                self.notices.append(
                    str(inner.document.problem(inner.at, f"unknown key, ignored; {suggest(name, known)}"))
                )
            elif name not in known:
                self.refuse(inner, f"unknown key; {suggest(name, known)}" if known else "unknown key; remove it")
                meant.add(nearest(name, known))
            elif name in seen:
                self.refuse(inner, "given twice; remove one")
            # An empty section is the same as none, but null is a value where the type allows it.
            elif value is not None or known[name].required or getattr(known[name].type, "includes_none", False):
                fields[known[name].name] = self._value(inner, known[name].type)
            seen.add(name)
        for name, field in known.items():
            if name in meant and name not in seen:
                fields[field.name] = _INVALID
            elif field.required and name not in seen:
                fields[field.name] = self.refuse(block, f"missing; expected {_wanted(field.type)}", name)
        return fields

    def _mismatch(self, block: Block, info: Any) -> Any:
        found = "nothing" if block.value is None else preview(block.value)
        message = f"expected {_wanted(info)}, found {found}"
        choices = info.values if isinstance(info, inspect.LiteralType) and block.value is not None else ()
        if match := nearest(as_text(block.value), map(str, choices)):
            message += f"; did you mean '{match}'?"
        return self.refuse(block, message)


_type_info: Callable[[Any], Any] = cache(inspect.type_info)


def _same_shape(value: Any, info: Any) -> bool:
    if isinstance(info, inspect.StructType | inspect.DictType):
        return isinstance(value, dict)
    return isinstance(value, list) if isinstance(info, inspect.ListType) else not isinstance(value, dict | list)


def _scalar(value: Any, info: Any) -> Any:
    text = as_text(value)
    match info:
        case inspect.StrType():
            if len(text) < (info.min_length or 0) or (info.pattern and not re.fullmatch(info.pattern, text)):
                raise ValueError
            return text
        case inspect.LiteralType():
            return {normal_key(str(choice)): choice for choice in info.values}[normal_key(text)]
        case inspect.BoolType():
            return BOOLEANS[text.strip().casefold()]
    raw = value.value if isinstance(value, Spelled) else value
    # JSON has no infinity, so "no limit" is stored as the largest number.
    raw = sys.float_info.max if text.lower() == ".inf" else raw
    number = int(text) if re.fullmatch(r"[-+]?\d+", text) else float(raw)
    low, high = _bounds(info)
    if not math.isfinite(number) or not low <= number <= high or number == info.gt or number == info.lt:
        raise ValueError
    if isinstance(info, inspect.FloatType):
        return float(number)
    if number != int(number):
        raise ValueError
    return int(number)


def _bounds(info: Any) -> tuple[float, float]:
    low = next((bound for bound in (info.ge, info.gt) if bound is not None), -math.inf)
    return low, next((bound for bound in (info.le, info.lt) if bound is not None), math.inf)


def _wanted(info: Any) -> str:
    match info:
        case inspect.Metadata():
            return _wanted(info.type)
        case inspect.UnionType():
            return " or ".join(_wanted(member) for member in info.types if not isinstance(member, inspect.NoneType))
        case inspect.StrType():
            return _PATTERN_MEANINGS.get(info.pattern or "", "text that is not empty" if info.min_length else "text")
        case inspect.LiteralType():
            return "one of " + ", ".join(map(str, info.values))
        case inspect.BoolType():
            return "true or false"
        case inspect.ListType():
            amount = "exactly" if info.max_length else "at least"
            return f"a list of {amount} {info.min_length}" if info.min_length else "a list"
        case inspect.IntType() | inspect.FloatType():
            limits = (("above", info.gt), ("at least", info.ge), ("at most", info.le))
            noun = "a whole number" if isinstance(info, inspect.IntType) else "a number"
            stated = " and ".join(f"{words} {bound:,}" for words, bound in limits if bound is not None)
            return f"{noun} that is {stated}" if stated else noun
        case inspect.AnyType():
            return "a value"
    return "keys and values"
