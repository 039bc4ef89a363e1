"""One decision that was made in production."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec

from driftgate.contracts.cases import Labels
from driftgate.contracts.decisions import Action, Decision
from driftgate.contracts.distributions import SLACK, check_distribution
from driftgate.contracts.settings import BOOLEANS, normal_key
from driftgate.errors import suggest
from driftgate.files.json_text import encode, parse, preview

_FINITE = msgspec.Meta(ge=0, le=1e300)


class Record(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    id: str | int | None = None
    timestamp: str | None = None
    decision: str
    input: Any = None
    probabilities: dict[str, float] | None = None
    selected: str | int | float | bool
    confidence: Annotated[float, msgspec.Meta(ge=0)] | None = None
    backend: str | None = None
    model: str | None = None
    model_version: str | None = None
    outcome: str | int | float | bool | None = None
    outcome_correct: bool | None = None
    latency_ms: Annotated[float, _FINITE] | None = None
    cost: Annotated[float, _FINITE] | None = None
    action: Action | None = None
    fallback: bool | None = None
    metadata: dict[str, Any] | None = None


decode_record = msgspec.json.Decoder(Record, strict=False).decode


def record_from(row: Any, spellings: Mapping[str, str]) -> Record:
    """From a row as a person or a spreadsheet spelt it: any letter case, `yes` for true, `metadata.city` columns.

    `spellings` has the contract's labels and segment keys, by their normal form.
    """
    if not isinstance(row, dict):
        raise ValueError(f"expected an object, found {preview(row)}")
    fields: dict[str, Any] = {}
    for key, value in row.items():
        head, _, part = key.partition(".")
        if (name := normal_key(head)) not in Record.__struct_fields__:
            raise ValueError(f"unknown field '{key}'; {suggest(name, Record.__struct_fields__)}")
        if name in fields and not (part and isinstance(fields[name], dict)):
            raise ValueError(f"'{name}' is given twice; remove one")
        if part:
            value = fields.get(name, {}) | {
                part if part in spellings.values() else spellings.get(normal_key(part), part): value
            }
        elif isinstance(value, str) and name in ("probabilities", "metadata"):
            value = parse(value)
        elif isinstance(value, str) and name in ("outcome_correct", "fallback", "action"):
            value = BOOLEANS.get(value.casefold(), normal_key(value))
        fields[name] = value
    return decode_record(encode(fields))


def _moment(written: str) -> datetime:
    try:
        return datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(f"timestamp: expected ISO 8601, as 2027-01-02T08:00:00Z, found {preview(written)}") from None


class Normaliser:
    """Checks a record against its contract, and fills in what follows from the rest. A fault is a ValueError."""

    def __init__(self, decision: Decision, tolerance: float, *, any_selection: bool) -> None:
        self._name = decision.name
        self._labels = decision.all_labels
        self._known: dict[Any, str] = {label: label for label in self._labels}
        self._find = Labels(decision).find
        self._needs_probabilities = decision.answers == "probabilities"
        self._tolerance = tolerance
        self._any_selection = any_selection
        self._ids: set[str] = set()

    def __call__(self, record: Record, position: int) -> None:
        if record.decision != self._name:
            raise ValueError(f"decision is '{record.decision}', but the contract is for '{self._name}'")
        selected = record.selected = self._known.get(record.selected) or self._find(record.selected)
        if record.probabilities is not None or self._needs_probabilities:
            odds = record.probabilities = check_distribution(record.probabilities, self._labels, self._tolerance)
            confidence = odds[selected]
            if confidence < 0.6 and confidence < max(odds.values()) and not self._any_selection:
                raise ValueError(
                    f"selected '{selected}' is not the likeliest label; production.any_selection allows that"
                )
            if record.confidence is not None and not abs(record.confidence - confidence) <= self._tolerance + SLACK:
                raise ValueError(
                    f"confidence is {record.confidence:g}, but '{selected}' has the probability {confidence:g}"
                )
            record.confidence = confidence
        elif (record.confidence or 0) > 1:
            raise ValueError(f"confidence is {record.confidence:g}; it must be from 0 to 1")
        if record.outcome is not None:
            record.outcome = self._known.get(record.outcome) or self._find(record.outcome)
            correct = record.outcome == selected
            if record.outcome_correct is (not correct):
                raise ValueError("outcome_correct contradicts `outcome` and `selected`")
            record.outcome_correct = correct
        if record.fallback is not None and record.action and record.fallback != (record.action == "fallback"):
            raise ValueError(f"fallback contradicts the action '{record.action}'")
        if record.timestamp is not None and (moment := _moment(record.timestamp)).tzinfo is None:
            record.timestamp = f"{moment.isoformat()}+00:00"
        name = record.id = f"record-{position}" if record.id is None else str(record.id)
        if not name or name in self._ids:
            raise ValueError(f"the id '{name}' is empty or was used before")
        self._ids.add(name)
        if record.metadata is None:
            record.metadata = {}
