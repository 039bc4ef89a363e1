"""A stored run, read only as far as filtering its cases needs. Just those on the page are read whole."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from driftgate.contracts.answers import CallError
from driftgate.files.json_text import as_text
from driftgate.runs.pairs import Pair, PropertyRun
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult


class _Verdict(msgspec.Struct, gc=False):
    verdict: str | None = None
    name: str = ""


_verdicts_in = msgspec.json.Decoder(list[_Verdict]).decode


class SkimmedCase(msgspec.Struct, gc=False):
    case_id: str
    input: Any
    expected: Any
    error: CallError | None
    output: Any = None
    verdict: str | None = None
    tags: Sequence[str] = ()
    evaluations: msgspec.Raw = msgspec.Raw(b"[]")
    repeats: Sequence[_Verdict] = ()
    retests: Sequence[_Verdict] = ()

    ever_passed = CaseResult.ever_passed
    pass_share = CaseResult.pass_share

    def is_failed_by(self, evaluator: str) -> bool:
        return any(e.name == evaluator and e.verdict in ("failed", "errored") for e in _verdicts_in(self.evaluations))

    def mentions(self, folded: str) -> bool:
        values = self.input, self.output, self.case_id, self.expected, self.error and str(self.error)
        for value in values:  # noqa: SIM110
            if value is not None and folded in as_text(value).casefold():
                return True
        return False


class _Pair(msgspec.Struct, gc=False):
    violations: Sequence[str]
    sample: int
    error: CallError | None


class _Properties(PropertyRun):
    pairs: list[_Pair]  # type: ignore[assignment]


class _Record(RunRecord, kw_only=True):
    failures: msgspec.Raw = msgspec.Raw()  # type: ignore[assignment]
    results: list[SkimmedCase]  # type: ignore[assignment]
    properties: _Properties | None = None


class _RawPairs(msgspec.Struct):
    pairs: list[msgspec.Raw]


class _RawParts(msgspec.Struct):
    results: list[msgspec.Raw]
    properties: _RawPairs | None = None


class Skimmed:
    """`record` serves wherever a record's summary is wanted."""

    def __init__(self, data: bytes | msgspec.Raw) -> None:
        self.data = data
        self.record = msgspec.json.decode(data, type=_Record)

    @cached_property
    def _parts(self) -> _RawParts:
        return msgspec.json.decode(self.data, type=_RawParts)

    def case(self, position: int) -> CaseResult:
        return msgspec.json.decode(self._parts.results[position], type=CaseResult)

    def pairs(self, positions: Iterable[int]) -> list[tuple[Pair, CaseResult]]:
        """Each with its original case."""
        stored = self._parts.properties.pairs if self._parts.properties else []
        pairs = [msgspec.json.decode(stored[position], type=Pair) for position in positions]
        places = {case.case_id: place for place, case in enumerate(self.record.results)} if pairs else {}
        return [(pair, self.case(places[pair.case_id])) for pair in pairs]
