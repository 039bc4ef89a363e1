"""The document that `replay` writes."""

from typing import Literal

import msgspec

from driftgate.contracts.answers import CallError
from driftgate.runs.pairs import Replayed
from driftgate.runs.record import BackendInfo, Verdicted
from driftgate.runs.results import DecisionResult


class ReplayOutcome(msgspec.Struct):
    id: str
    property: str
    case_id: str
    # Whether the stored seed still makes this very request. None for paraphrases.
    regenerated: bool | None
    original: DecisionResult | None
    original_error: CallError | None
    examples: list[Replayed]
    reproduced: bool


class Replay(Verdicted, kw_only=True):
    """Whether stored property failures still happen."""

    replay_version: Literal["0.1"] = "0.1"
    source: str
    contract_path: str | None
    contract_hash: str
    contract_changed: bool
    backend: BackendInfo
    outcomes: list[ReplayOutcome]

    def verdict(self) -> Literal["pass", "fail", "error"]:
        if any(outcome.reproduced for outcome in self.outcomes):
            return "fail"
        return "error" if any(e.inconclusive for outcome in self.outcomes for e in outcome.examples) else "pass"
