"""The document that `diff` writes."""

from typing import Any, Literal

import msgspec

from driftgate.contracts.contract import EvaluationSettings
from driftgate.runs.checks import Check
from driftgate.runs.paired import PairedTest
from driftgate.runs.record import BackendInfo, ContractInfo, DatasetInfo, Verdicted
from driftgate.stats.intervals import Estimate


class Side(msgspec.Struct):
    path: str | None
    created_at: str
    mode: str
    contract_hash: str
    dataset: DatasetInfo
    backend: BackendInfo
    run_id: str | None = None


class DiffCounts(msgspec.Struct):
    baseline_cases: int
    candidate_cases: int
    matched: int
    only_in_baseline: int
    only_in_candidate: int
    compared: int
    answer_flips: int
    newly_wrong: int
    newly_correct: int
    newly_errored: int
    recovered: int
    still_errored: int


class Shift(msgspec.Struct):
    answer_flip_rate: float | None
    mean_tv_distance: float | None
    max_tv_distance: float | None
    mean_js_divergence: float | None
    mean_confidence_delta: float | None
    mean_abs_confidence_delta: float | None
    max_abs_confidence_delta: float | None


class MetricChange(msgspec.Struct):
    baseline: float | None
    candidate: float | None
    delta: float | None


class Change(msgspec.Struct, gc=False):
    """For text, `selected` is the verdict."""

    case_id: str
    kind: Literal["flip", "newly_errored", "recovered"]
    input: Any
    expected: Any
    baseline_selected: str | None
    candidate_selected: str | None
    baseline_confidence: float | None
    candidate_confidence: float | None
    tv_distance: float | None
    error: str | None
    baseline_output: Any = None
    candidate_output: Any = None


class Segment(msgspec.Struct):
    """For text, accuracy is the share of judged cases that passed."""

    key: str
    value: str
    matched: int
    compared: int
    baseline_accuracy: float | None
    candidate_accuracy: float | None
    accuracy_drop: float | None
    answer_flip_rate: float | None
    gated: bool


class Diff(Verdicted, kw_only=True):
    """How a candidate run differs from a baseline run, case by case."""

    diff_version: Literal["0.1"] = "0.1"
    contract: ContractInfo
    baseline: Side
    candidate: Side
    same_dataset: bool
    evaluation: EvaluationSettings
    counts: DiffCounts
    shift: Shift
    metrics: dict[str, MetricChange]
    intervals: dict[str, Estimate] = {}
    paired_test: PairedTest | None = None
    segments: list[Segment]
    checks: list[Check]
    changes: list[Change]
    # Case ids.
    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []
