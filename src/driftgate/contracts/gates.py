"""The limits that a contract can set. Each field is one gate; their order is the order of the checks."""

from typing import Annotated, Literal

from msgspec import Meta

from driftgate.contracts.settings import Count, Faults, Label, NonNegative, Probability, Settings, Text

Brier = Annotated[float, Meta(ge=0, le=2)]
SegmentSize = Annotated[int, Meta(ge=1)]
EVERY_LABEL = "*"
# Gates that hold however wrong the answers are.
_OPERATIONAL_GATES = {
    *("max_error_rate", "max_latency_p95_ms", "min_cases", "max_cost_usd", "max_duration_ms"),
    *("max_error_rate_increase", "max_latency_p95_increase_ms", "max_newly_errored", "min_matched_share"),
    *("min_coverage", "max_abstention_rate", "max_low_confidence_rate"),
}


class Limits(Settings, frozen=True):
    def limits(self) -> dict[str, float]:
        """The gates that are set."""
        values = {key: getattr(self, key) for key in self.__struct_fields__ if key.startswith(("min_", "max_"))}
        return {key: value for key, value in values.items() if value is not None and key != "min_segment_size"}

    @property
    def looks_at_answers(self) -> bool:
        return not self.limits().keys() <= _OPERATIONAL_GATES


class RunGates(Limits, frozen=True):
    min_accuracy: Probability | None = None
    min_macro_f1: Probability | None = None
    max_nll: NonNegative | None = None
    max_brier: Brier | None = None
    max_ece: Probability | None = None
    min_coverage: Probability | None = None
    max_abstention_rate: Probability | None = None
    min_selective_accuracy: Probability | None = None
    min_pass_rate: Probability | None = None
    min_score: Probability | None = None
    max_failed_cases: Count | None = None
    max_error_rate: Probability | None = None
    max_latency_p95_ms: NonNegative | None = None
    max_ordinal_mae: NonNegative | None = None
    min_cases: Count | None = None
    max_low_confidence_rate: Probability | None = None
    max_cost_usd: NonNegative | None = None


class EvaluatorGates(Limits, frozen=True):
    min_pass_rate: Probability | None = None
    min_score: Probability | None = None


class LabelGates(Limits, frozen=True):
    min_precision: Probability | None = None
    min_recall: Probability | None = None
    min_f1: Probability | None = None


class PerSegment(RunGates, frozen=True, kw_only=True):
    by: Annotated[list[Text], Meta(min_length=1)]
    min_segment_size: SegmentSize = 1

    def faults(self) -> Faults:
        if not self.limits():
            yield "", "checks nothing; set a gate such as min_accuracy"


class Gates(RunGates, frozen=True):
    max_duration_ms: NonNegative | None = None
    per_label: dict[str, LabelGates] = {}
    per_evaluator: dict[str, EvaluatorGates] = {}
    per_segment: PerSegment | None = None

    @property
    def sets_the_bar(self) -> bool:
        """For text: whether a gate says how many cases may fail."""
        return not {"min_pass_rate", "min_score", "max_failed_cases"}.isdisjoint(self.limits())

    @property
    def looks_at_answers(self) -> bool:
        parts = [*self.per_label.values(), *filter(None, [self.per_segment])]
        return super().looks_at_answers or any(part.looks_at_answers for part in parts)


SELECTIVE_GATES = {"min_coverage", "max_abstention_rate", "min_selective_accuracy"}
PROBABILITY_GATES = {"max_nll", "max_brier", "max_ece"} | SELECTIVE_GATES
PROBABILITY_GATES |= {"max_ece_increase", "max_brier_increase", "max_nll_increase"}
PROBABILITY_GATES |= {"max_mean_tv_distance", "max_mean_confidence_shift"}
DECISION_GATES = {"min_accuracy", "min_macro_f1", "max_ordinal_mae", "max_accuracy_drop", "max_macro_f1_drop"}
DECISION_GATES |= PROBABILITY_GATES
TEXT_GATES = {"min_pass_rate", "min_score", "max_score_drop", "max_relative_score_drop", "max_low_confidence_rate"}


class RegressionGates(Limits, frozen=True):
    max_answer_flip_rate: Probability | None = None
    max_accuracy_drop: Probability | None = None
    max_macro_f1_drop: Probability | None = None
    max_ece_increase: Probability | None = None
    max_brier_increase: Brier | None = None
    max_nll_increase: NonNegative | None = None
    max_mean_tv_distance: Probability | None = None
    max_mean_confidence_shift: Probability | None = None
    max_error_rate_increase: Probability | None = None
    max_latency_p95_increase_ms: NonNegative | None = None
    max_segment_accuracy_drop: Probability | None = None
    max_pass_rate_drop: Probability | None = None
    max_score_drop: Probability | None = None
    max_relative_score_drop: Probability | None = None
    max_broken_cases: Count | None = None
    max_newly_errored: Count | None = None
    min_matched_share: Probability | None = None
    # The largest relative fall in each evaluator's score.
    per_evaluator: dict[str, NonNegative] = {}


class Regression(RegressionGates, frozen=True):
    warnings: RegressionGates = RegressionGates()
    segment_by: list[Text] = []
    min_segment_size: SegmentSize = 5
    alpha: Annotated[float, Meta(gt=0, le=0.5)] = 0.025
    tolerance: Probability = 0.02
    retests: Annotated[int, Meta(ge=0, le=100)] = 8
    test_scores: bool = False
    baseline: Literal["auto", "pinned", "none"] = "auto"
    branch_aware: bool = True
    fallback_branch: Text = "main"
    # Score gates count cases that the baseline lacks.
    include_new_cases: bool = False
    # With false, the comparison is reported and decides nothing.
    gate: bool = True

    def faults(self) -> Faults:
        for prefix, gates in (("", self), ("warnings.", self.warnings)):
            if gates.max_segment_accuracy_drop is not None and not self.segment_by:
                yield f"{prefix}max_segment_accuracy_drop", "needs `segment_by`, the metadata keys to compare by"


class SegmentGates(Limits, frozen=True):
    min_accuracy: Probability | None = None
    max_error_rate: Probability | None = None
    max_ece: Probability | None = None
    max_brier: Brier | None = None
    max_nll: NonNegative | None = None
    min_threshold_coverage: Probability | None = None
    max_abstention_rate: Probability | None = None
    max_fallback_rate: Probability | None = None
    max_label_tv_distance: Probability | None = None
    min_records: Count | None = None


class ProductionGates(SegmentGates, frozen=True):
    max_confidence_tv_distance: Probability | None = None
    max_accuracy_drop: Probability | None = None
    max_ece_increase: Probability | None = None


class Production(Settings, frozen=True):
    segments: list[Label] = []
    requirements: ProductionGates = ProductionGates()
    warnings: ProductionGates = ProductionGates()
    segment_requirements: SegmentGates = SegmentGates()
    segment_warnings: SegmentGates = SegmentGates()
    min_segment_size: SegmentSize = 1
    max_invalid_records: Count = 0
    any_selection: bool = False

    def faults(self) -> Faults:
        if len(set(self.segments)) < len(self.segments):
            yield "segments", "a key is listed twice"
