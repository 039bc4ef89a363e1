"""What is stored of a fuzz run: each changed request, its answer, and how that compares with the original's."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from driftgate.contracts.answers import CallError
from driftgate.contracts.properties import Fuzz, Properties, Relation
from driftgate.files.json_stream import Large
from driftgate.runs.checks import Level
from driftgate.runs.results import DecisionResult, Trial

Steps = list[dict[str, Any]]
# Each label as it was shown and as the contract has it, in the order sent.
Presentation = Sequence[tuple[str, str]]
ORIGINAL_ERROR = "original_error"


class Comparison(msgspec.Struct, gc=False):
    """For text, `selected` is the verdict. Without probabilities there are no distances."""

    tv_distance: float | None
    js_divergence: float | None
    max_abs_delta: float | None
    confidence_delta: float | None
    selected_before: str
    selected_after: str
    flipped: bool
    rank_changed: bool | None
    level_delta: float | None


class Example(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One changed request. A decision's answer is in `result`, and a text contract's in `answer`."""

    input: Any
    presentation: Presentation | None
    result: DecisionResult | None
    comparison: Comparison | None
    violations: Sequence[str]
    answer: Trial | None = None

    @property
    def outcome(self) -> DecisionResult | Trial | None:
        return self.result or self.answer

    @property
    def choice(self) -> str | None:
        return self.result.selected if self.result else self.answer.verdict if self.answer else None


class Reduced(Example, kw_only=True, omit_defaults=True, gc=False):
    """The same original with fewer changes."""

    steps: Steps
    backend_calls: int


class Shrunk(Example, kw_only=True, omit_defaults=True, gc=False):
    """A shorter original, and that text with the change."""

    original_input: Any
    original_result: DecisionResult | None
    original_answer: Trial | None = None
    backend_calls: int


class Pair(Example, omit_defaults=True, gc=False):
    id: str
    property: str
    case_id: str
    sample: int
    steps: Steps
    provenance: dict[str, Any]
    error: CallError | None
    reduced: Reduced | None
    shrunk: Shrunk | None = None


def is_failure(pair: Pair) -> bool:
    return bool(pair.violations or (pair.error and pair.error.kind != ORIGINAL_ERROR))


class Skipped(msgspec.Struct, gc=False):
    property: str
    case_id: str
    reason: str


class Summary(msgspec.Struct):
    property: str
    level: Level
    relation: Relation
    n_cases: int
    n_transformed: int
    n_skipped: int
    n_errors: int
    errors_by_kind: dict[str, int]
    n_evaluated: int
    n_violations: int
    violation_rate: float | None
    n_flips: int
    flip_rate: float | None
    mean_tv_distance: float | None
    max_tv_distance: float | None
    max_js_divergence: float | None
    max_abs_delta: float | None
    max_abs_confidence_delta: float | None
    max_level_decrease: float | None
    n_reduced: int


class PropertyRun(Large):
    seed: int
    fuzz: Fuzz
    config: Properties
    summaries: list[Summary]
    pairs: list[Pair]
    skipped: list[Skipped]


class Replayed(Example, kw_only=True, omit_defaults=True, gc=False):
    kind: Literal["transformed", "reduced"]
    stored_violations: Sequence[str]
    stored_error: CallError | None
    error: CallError | None
    reproduced: bool
    # It could not be judged, so it is not known to be fixed.
    inconclusive: bool = False
