"""The document that `check` writes, and how its gates are applied."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, Literal

import msgspec

from driftgate.contracts.contract import EvaluationSettings
from driftgate.contracts.gates import Production
from driftgate.production.population import Population, segment_value
from driftgate.production.tally import ProductionMetrics, measure
from driftgate.runs.checks import Check, Figures, Status, close_calls, worst_status
from driftgate.runs.record import ContractInfo, Verdicted
from driftgate.stats.distances import between_counts
from driftgate.stats.intervals import of_difference, wilson

_LARGE_LABEL_DRIFT = 0.2


class RecordsInfo(msgspec.Struct):
    path: str
    hash: str
    n_records: int = 0
    n_outcomes: int = 0
    n_correctness: int = 0
    n_invalid: int = 0


class SegmentMix(msgspec.Struct):
    key: str
    value: Any
    label_mix: dict[str, int]


class Baseline(msgspec.Struct):
    source: Literal["dataset", "report"]
    path: str
    hash: str
    n_records: int
    metrics: ProductionMetrics
    segments: list[SegmentMix] = []


class Drift(msgspec.Struct):
    confidence_mean_delta: float | None = None
    confidence_tv_distance: float | None = None
    accuracy_drop: float | None = None
    ece_increase: float | None = None
    label_tv_distance: float | None = None


class Segment(msgspec.Struct):
    key: str
    value: Any
    metrics: ProductionMetrics
    checks: list[Check]
    status: Status
    gated: bool = True
    label_tv_distance: float | None = None


class CheckReport(Verdicted, kw_only=True):
    """Production records against a contract's `production` gates."""

    check_version: Literal["0.1"] = "0.1"
    contract: ContractInfo
    evaluation: EvaluationSettings
    config: Production
    dataset: RecordsInfo
    baseline: Baseline | None
    metrics: ProductionMetrics
    drift: Drift
    segments: list[Segment]
    checks: list[Check]
    records: Collection[msgspec.Raw]


class Analysis(msgspec.Struct):
    contract: ContractInfo
    evaluation: EvaluationSettings
    config: Production

    def baseline(
        self, population: Population, source: Literal["dataset", "report"], path: str, digest: str
    ) -> Baseline:
        metrics = measure(population.tallies, self.contract.labels, self.evaluation, Figures())
        mixes = []
        for key, value, tallies in population.segments():
            mix = Counter[str]()
            for kind, count in (entry for tally in tallies for entry in tally.kinds.items()):
                mix[kind[0]] += count
            mixes.append(SegmentMix(key, value, dict(mix)))
        return Baseline(source, path, digest, metrics.counts.total, metrics, mixes)

    def report(self, population: Population, dataset: RecordsInfo, baseline: Baseline | None) -> CheckReport:
        config = self.config
        figures = Figures(on_bound=self.evaluation.gate_on == "bound")
        metrics = measure(population.tallies, self.contract.labels, self.evaluation, figures)
        drift = self._drift(metrics, baseline.metrics, figures) if baseline else Drift()
        segments = list(self._segments(population, baseline))
        checks = figures.check(config.requirements.limits(), "requirement") + figures.check(
            config.warnings.limits(), "warning"
        )
        checks += [check for segment in segments for check in segment.checks]
        if segments and not any(segment.gated for segment in segments):
            checks += Figures("segment[none].").check(config.segment_requirements.limits(), "requirement")
        counts = metrics.counts
        report = CheckReport(
            contract=self.contract,
            evaluation=self.evaluation,
            config=config,
            dataset=msgspec.structs.replace(
                dataset, n_records=counts.total, n_outcomes=counts.with_outcome, n_correctness=counts.with_correctness
            ),
            baseline=baseline,
            metrics=metrics,
            drift=drift,
            segments=segments,
            checks=checks,
            records=[],
        )
        report.conclude(worst_status(checks))
        report.notices = [*_notices(report), *close_calls(checks)]
        return report

    def _label_drift(self, now: dict[str, int], was: dict[str, int]) -> float | None:
        return between_counts(*([mix.get(label, 0) for label in self.contract.labels] for mix in (now, was)))

    def _drift(self, now: ProductionMetrics, was: ProductionMetrics, figures: Figures) -> Drift:
        def minus(left: float | None, right: float | None) -> float | None:
            return None if left is None or right is None else left - right

        def drop_interval() -> Any:
            return of_difference(*(wilson(side.outcomes.accuracy or 0, side.outcomes.n) for side in (now, was)))

        return Drift(
            minus(now.confidence.mean, was.confidence.mean),
            figures.add("confidence_tv_distance", between_counts(now.confidence.histogram, was.confidence.histogram)),
            figures.add("accuracy_drop", minus(was.outcomes.accuracy, now.outcomes.accuracy), drop_interval),
            figures.add("ece_increase", minus(now.calibration.ece, was.calibration.ece)),
            figures.add("label_tv_distance", self._label_drift(now.label_mix, was.label_mix)),
        )

    def _segments(self, population: Population, baseline: Baseline | None) -> Iterator[Segment]:
        config = self.config
        earlier = {(mix.key, segment_value(mix.value)): mix.label_mix for mix in baseline.segments} if baseline else {}
        for key, value, tallies in population.segments():
            prefix = f"segment[{key}={'<missing>' if value is None else value}]."
            figures = Figures(prefix, on_bound=self.evaluation.gate_on == "bound")
            metrics = measure(tallies, self.contract.labels, self.evaluation, figures)
            drift = figures.add(
                "label_tv_distance", self._label_drift(metrics.label_mix, earlier.get((key, segment_value(value)), {}))
            )
            gated = metrics.counts.total >= config.min_segment_size
            checks = []
            if gated:
                checks += figures.check(config.segment_requirements.limits(), "requirement")
                checks += figures.check(config.segment_warnings.limits(), "warning")
            yield Segment(key, value, metrics, checks, worst_status(checks), gated, drift)


def _notices(report: CheckReport) -> Iterator[str]:
    config = report.config
    if not any(check.level == "requirement" for check in report.checks):
        yield "No requirement applies, so any records pass. Set production.requirements."
    if not config.segments and (config.segment_requirements.limits() or config.segment_warnings.limits()):
        yield "Segment gates check nothing until production.segments names a metadata key."
    for key in config.segments:
        if [segment.value for segment in report.segments if segment.key == key] == [None]:
            yield f"No record has the metadata key '{key}', so it divides nothing."
    unmeasured = [segment for segment in report.segments if any(check.value is None for check in segment.checks)]
    for segment in unmeasured[:5]:
        counts = segment.metrics.counts
        yield (
            f"Segment {segment.key}={segment.value} could not be measured: it has {counts.total} records, "
            f"{counts.with_correctness} with an outcome. production.min_segment_size leaves small segments out."
        )
    if small := sum(not segment.gated for segment in report.segments):
        yield f"{small} of {len(report.segments)} segments are too small to gate."
    drift_gates = {f"max_{name}" for name in Drift.__struct_fields__}
    if not report.baseline and any(check.gate in drift_gates for check in report.checks):
        yield "Drift gates need --baseline."
    if (report.drift.label_tv_distance or 0) >= _LARGE_LABEL_DRIFT:
        yield f"The label mix moved by {report.drift.label_tv_distance:.0%}; max_label_tv_distance gates that."
    if report.dataset.n_invalid:
        yield f"{report.dataset.n_invalid:,} invalid records were left out."
