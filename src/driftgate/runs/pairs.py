"""What is stored of a fuzz run: each changed request, its answer, and how that compares with the original's."""

from collections.abc import Sequence
from functools import lru_cache
from sys import intern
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

    def __post_init__(self) -> None:
        """Pairs read from a report repeat much. Sharing it as each is read saves two fifths of their memory."""
        if (result := self.result) and result.case_id is not self.id and result.case_id == self.id:
            result.case_id = self.id
            result.labels = _shared(*result.labels)
            result.decision, result.decision_type = intern(result.decision), intern(result.decision_type)
            result.backend, result.provider = intern(result.backend), intern(result.provider)
            self.property, self.case_id = intern(self.property), intern(self.case_id)
            self.presentation = self.presentation and _shared(*self.presentation)
            self.input = intern(self.input) if type(self.input) is str else self.input


@lru_cache(4096)
def _shared(*items: Any) -> list[Any]:
    return list(items)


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


class Framing(msgspec.Struct, omit_defaults=True, gc=False):
    """What a case sends beside its input, so that a report can be replayed without the cases."""

    system_prompt: str | None = None
    context: list[Any] | None = None


class PropertyRun(Large):
    seed: int
    fuzz: Fuzz
    config: Properties
    summaries: list[Summary]
    pairs: list[Pair]
    skipped: list[Skipped]
    # By case id, for the cases of a decision that have one.
    framings: dict[str, Framing] = {}


class Replayed(Example, kw_only=True, omit_defaults=True, gc=False):
    kind: Literal["transformed", "reduced"]
    stored_violations: Sequence[str]
    stored_error: CallError | None
    error: CallError | None
    reproduced: bool
    # It could not be judged, so it is not known to be fixed.
    inconclusive: bool = False
