"""One case, and how a row of any cases file becomes one."""

import math
import unicodedata
from collections.abc import Callable
from typing import Any

import msgspec

from driftgate.contracts.decisions import Decision
from driftgate.contracts.distributions import check_distribution, select
from driftgate.contracts.settings import BOOLEANS, normal_key
from driftgate.contracts.tool_calls import normal_calls
from driftgate.errors import MAX_PROBLEMS_SHOWN, InvalidResponse, nearest, suggest
from driftgate.files.json_text import BadJson, Spelled, as_text, parse, plain, preview


class Turn(msgspec.Struct, gc=False):
    """What the user says next in a conversation, and what should come of it."""

    user: str
    expected: Any = None
    output: Any = None
    tool_calls: list[dict[str, Any]] | None = None
    evaluators: Any = None


class Case(msgspec.Struct, gc=False):
    """One input and what should come of it. None means absent; `false`, `0`, `""` and `[]` are real values."""

    id: str
    input: Any
    expected: Any = None
    output: Any = None
    context: list[Any] | None = None
    system_prompt: str | None = None
    evaluators: Any = None
    weight: float = 1.0
    critical: bool = False
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}
    # Where `expected` was given as a probability for each label; `expected` is then the likeliest.
    soft_label: dict[str, float] | None = None
    # Recorded with `output`.
    tool_calls: list[dict[str, Any]] | None = None
    # For a conversation, `input` lists what the user says and `expected` what each turn expects.
    turns: list[Turn] | None = None


FIELDS = {name: name for name in Case.__struct_fields__ if name != "soft_label"} | {
    "case_id": "id",
    "expected_output": "expected",
    "actual_output": "output",
}
# Keys that mean a check. Anywhere but under `evaluators`, that check would silently not run.
_CHECKS_UNDER_INPUT = frozenset({"evaluators", "assert", "contains", "not_contains", "regex_match"})
_CHECKS = _CHECKS_UNDER_INPUT | {"checks", "equals", "length_check", "json_valid", "json_schema", "json_match"}
_CHECKS |= {"judge", "factuality", "faithfulness", "pairwise", "tool_args_valid", "not_contain", "assertions"}
_CALLS_WITHOUT_OUTPUT = "is a record that goes with `output`; to require these calls, list it under `evaluators`"
_NEAR_MISS = 0.8


class BadCase(ValueError):
    def __init__(self, faults: list[tuple[str, str]]) -> None:
        self.faults = faults


def header_score(cells: list[str]) -> int:
    """How many case fields a row of a table names; 0 without an input column."""
    fields = {FIELDS.get(normal_key(cell).partition(".")[0]) for cell in cells if len(cell) < 200} - {None}
    return len(fields) if fields & {"input", "turns"} else 0


def fold(text: str) -> str:
    """Text with letter case and Unicode spelling set aside."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


class Labels:
    """Finds the label that a value means: `Billing` for `billing`, `2.0` for `2`, `true` for a yes."""

    def __init__(self, decision: Decision) -> None:
        self.labels = decision.all_labels
        folded = [fold(label) for label in self.labels]
        self._meanings: dict[str, str] = {}
        self._advised = 0
        if decision.type == "noul":
            # Labels that are themselves truth words keep their meaning in either order.
            yes, no = self.labels[::-1] if BOOLEANS.get(folded[1]) else self.labels
            self._meanings = {"true": yes, "false": no}
        self._meanings |= {key: label for key, label in zip(folded, self.labels, strict=True) if folded.count(key) == 1}
        self._meanings |= {label: label for label in self.labels}

    def find(self, value: Any) -> str:
        text = as_text(value)
        label = (
            self._meanings.get(text) or self._meanings.get(fold(text)) or self._meanings.get(text.removesuffix(".0"))
        )
        if label is None:
            raise ValueError(f"{preview(value)} is not a label; {self._advice(text)}")
        return label

    def _advice(self, text: str) -> str:
        # Looking for a near label is slow, and only so many problems are shown.
        self._advised += 1
        return suggest(text, self.labels) if self._advised <= MAX_PROBLEMS_SHOWN else "see the contract's labels"


class CaseMaker:
    """Turns rows into cases. `from_table` says that every value is the text of a cell."""

    def __init__(self, decision: Decision | None, *, from_table: bool = False) -> None:
        self.extra_columns: dict[str, None] = {}
        self._from_table = from_table
        self._layouts: dict[tuple[str, ...], list[tuple[str, str, str | None]]] = {}
        self.is_text = decision is None
        self._labels = decision and Labels(decision)
        self._readers: dict[str, Callable[[Any], Any]] = {
            "id": _identifier,
            "input": self._input,
            "expected": self._label if decision else _value,
            "output": self._structured if decision else _value,
            "context": self._context,
            "system_prompt": _text,
            "evaluators": self._evaluators,
            "weight": _weight,
            "critical": _flag,
            "tags": self._tags,
            "metadata": self._metadata,
            "tool_calls": self._tool_calls,
            "turns": self._turns,
        }

    def make(self, row: Any, position: int) -> Case:
        if type(row) is not dict:
            raise BadCase([("", f"expected a case with an 'input', found {preview(row)}")])
        keys = tuple(row)
        layout = self._layouts.get(keys) or self._lay_out(keys)
        fields: dict[str, Any] = {}
        faults = []
        for key, name, part in layout:
            if (value := row[key]) is None:
                continue
            try:
                if part is None:
                    fields[name] = self._readers[name](value)
                else:
                    fields[name] = fields.get(name, {}) | {part: _value(value)}
            except ValueError as error:
                faults.append((key, str(error)))
        if turns := fields.get("turns"):
            misplaced = fields.keys() & {"input", "expected", "output", "tool_calls"}
            faults += [(key, "a conversation has this on each of its turns") for key in misplaced]
            expected = [turn.expected for turn in turns]
            fields |= {
                "input": [turn.user for turn in turns],
                "expected": expected if any(e is not None for e in expected) else None,
            }
        elif "tool_calls" in fields and "output" not in fields:
            faults.append(("tool_calls", _CALLS_WITHOUT_OUTPUT))
        if faults or "input" not in fields:
            raise BadCase(faults or [("input", "missing or empty; every case needs one")])
        if self._labels and type(soft_label := fields.get("expected")) is dict:
            fields |= {"expected": select(soft_label), "soft_label": soft_label}
        if "id" not in fields:
            fields["id"] = f"case-{position}"
        return Case(**fields)

    def _lay_out(self, keys: tuple[str, ...]) -> list[tuple[str, str, str | None]]:
        """For each key, the field that it fills and, for `input.city` or an extra column, the part of that field."""
        layout: list[tuple[str, str, str | None]] = []
        faults = []
        named = {FIELDS.get(normal_key(key)) for key in keys}
        for key in keys:
            head, _, part = key.partition(".")
            name = FIELDS.get(normal_key(key))
            parent = FIELDS.get(normal_key(head))
            if name and any(other == name and inner is None for _, other, inner in layout):
                faults.append((key, f"'{name}' is given twice; remove one"))
            elif name:
                layout.append((key, name, None))
            elif parent == "metadata" or (parent == "input" and "input" not in named):
                layout.append((key, parent, part))
            elif fault := _misplaced(key, named):
                faults.append((key, fault))
            else:
                layout.append((key, "metadata", key))
                self.extra_columns[key] = None
        if faults:
            raise BadCase(faults)
        # Whole fields first, so that parts are added to them.
        self._layouts[keys] = sorted(layout, key=lambda entry: entry[2] is not None)
        return self._layouts[keys]

    def _structured(self, value: Any) -> Any:
        """In a cell, a list or an object is written as JSON."""
        if self._from_table and value.startswith(("{", "[")):
            try:
                return parse(value, unique_keys=True)
            except BadJson as error:
                raise ValueError(f"starts like JSON but is not: {error}") from error
        return _value(value)

    def _label(self, value: Any) -> str | dict[str, float]:
        assert self._labels
        if type(value) is dict or (self._from_table and value.startswith('{"')):
            shares = {self._labels.find(label): share for label, share in self._structured(value).items()}
            try:
                return check_distribution(dict.fromkeys(self._labels.labels, 0) | shares, self._labels.labels, 0.02)
            except InvalidResponse as error:
                raise ValueError(str(error).partition("; ")[0]) from error
        return self._labels.find(value)

    def _input(self, value: Any) -> Any:
        if type(value) is str:
            return value
        if self.is_text and type(value) is dict:
            for key in _CHECKS_UNDER_INPUT.intersection(value):
                raise ValueError(f"holds '{key}', which looks like a check; put checks in `evaluators`, beside `input`")
        return plain(value) if isinstance(value, dict | list) else as_text(value)

    def _tool_calls(self, value: Any) -> list[dict[str, Any]]:
        return normal_calls(self._structured(value))

    def _turns(self, value: Any) -> list[Turn]:
        written = self._structured(value) if self._from_table else value
        if not self.is_text or not isinstance(written, list) or not written:
            raise ValueError(
                "expected a list of turns, each with `user`" if self.is_text else "a decision has no turns"
            )
        return [_turn(turn, number) for number, turn in enumerate(written, 1)]

    def _context(self, value: Any) -> list[Any]:
        documents = self._structured(value) if as_text(value).startswith(('["', "[{", "[]")) else _value(value)
        return documents if isinstance(documents, list) else [documents]

    def _evaluators(self, value: Any) -> Any:
        if not self.is_text:
            raise ValueError("a decision is judged by its label; remove `evaluators`")
        if not self._from_table:
            return value
        from driftgate.files.yaml_text import Tree

        return Tree(value).value

    def _tags(self, value: Any) -> tuple[str, ...]:
        tags = self._structured(value)
        if not isinstance(tags, list):
            tags = _text(tags).replace(";", ",").split(",")
        return tuple(filter(None, (_text(tag).strip() for tag in tags)))

    def _metadata(self, value: Any) -> dict[str, Any]:
        metadata = self._structured(value)
        if type(metadata) is not dict:
            raise ValueError(f"expected keys and values, found {preview(value)}")
        return metadata


def _turn(written: Any, number: int) -> Turn:
    given = written if isinstance(written, dict) else {"user": written}
    fields = {FIELDS.get(name := normal_key(key), name): value for key, value in given.items() if value is not None}
    for name in fields.keys() - Turn.__struct_fields__:
        raise ValueError(f"turn {number} has the unknown key '{name}'; {suggest(name, Turn.__struct_fields__)}")
    if "user" not in fields:
        raise ValueError(f"turn {number} needs `user`, what the user says")
    if "tool_calls" in fields and "output" not in fields:
        raise ValueError(f"turn {number}: tool_calls {_CALLS_WITHOUT_OUTPUT}")
    calls = normal_calls(plain(fields["tool_calls"])) if "tool_calls" in fields else None
    return Turn(
        _text(fields["user"]),
        _value(fields.get("expected")),
        _value(fields.get("output")),
        calls,
        fields.get("evaluators"),
    )


def _misplaced(key: str, named: set[str | None]) -> str | None:
    name = normal_key(key)
    if name in _CHECKS:
        return "looks like a check; list it under `evaluators`"
    absent = [field for field, meaning in FIELDS.items() if meaning not in named and meaning not in ("id", "turns")]
    match = "expected" if name.startswith("expect") and "expected" in absent else nearest(name, absent, _NEAR_MISS)
    return match and f"unknown field; did you mean '{FIELDS[match]}'? To keep it as data, name it 'metadata.{key}'"


def _value(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, Spelled):
        return value.value if isinstance(value.value, bool) else value.text
    return plain(value)


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"expected text, found {preview(value)}")
    return as_text(value)


def _identifier(value: Any) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    if not (text := value if type(value) is str else _text(value)):
        raise ValueError("is empty; give an id or leave the field out")
    return text


def _weight(value: Any) -> float:
    try:
        weight = float(_text(value))
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= 1e12:
        raise ValueError(f"expected a number from 0 to 1e12, such as 1.5, found {preview(value)}")
    return weight


def _flag(value: Any) -> bool:
    if (flag := BOOLEANS.get(fold(_text(value)))) is None:
        raise ValueError(f"expected true or false, found {preview(value)}")
    return flag
