"""A golden set and its config as the terms of a contract."""

from typing import Annotated, Any, Literal

import msgspec

from driftgate.contracts.gates import EvaluatorGates, Gates, Regression, RegressionGates
from driftgate.contracts.regtrace.config import Config, Lenient, NfrGates, Regtrace
from driftgate.contracts.settings import Block, Probability, Reader, Settings, Text, normal_key
from driftgate.errors import InvalidInput, nearest, suggest
from driftgate.files.json_text import encode

GENERATOR = "generator"
_AS_THEY_ARE = {"id", "input", "expected_output", "actual_output", "system_prompt", "tags", "weight"}
_CASE_KEYS = {*_AS_THEY_ARE, "description", "metrics", "thresholds", "context"}


class GoldenSet(Lenient, frozen=True):
    test_cases: Block
    name: Text | None = None
    version: str = ""
    description: str | None = None
    author: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    interaction_type: Literal["single_turn", "rag"] = "single_turn"
    tags: list[str] = []


class Origin(msgspec.Struct, frozen=True):
    """What is kept of a golden set beside its terms."""

    regtrace: Regtrace
    version: str


def is_golden_set(value: Any) -> bool:
    return isinstance(value, dict) and "test_cases" in map(normal_key, value)


class _Thresholds(Settings, frozen=True):
    factuality: Probability | None = None
    format: Probability | None = None
    tone: Probability | None = None


class _Scoring(Settings, frozen=True):
    metrics: Annotated[list[Literal["factuality", "format", "tone", "regression"]], msgspec.Meta(min_length=1)]
    thresholds: _Thresholds = _Thresholds()


class _Cases:
    """Golden cases as rows that the case reader takes."""

    def __init__(self, golden: GoldenSet, config: Config, reader: Reader) -> None:
        self.used: set[str] = set()
        self._golden = golden
        self._metrics = config.metrics
        self._reader = reader
        self._switched_off: set[str] = set()
        self._unknown: dict[str, None] = {}
        self._evaluators: dict[bytes, list[Any]] = {}

    def rows(self) -> Block:
        block = self._golden.test_cases
        if not isinstance(block.value, list):
            return block
        rows = [self._row(case, index) if type(case) is dict else case for index, case in enumerate(block.value)]
        name = block.document.name
        self._reader.notices += [
            f"{name}: cases have the unknown key '{key}'; {suggest(key, _CASE_KEYS)}" for key in self._unknown
        ]
        if self._switched_off:
            self._reader.notices.append(
                f"Not checked, as metrics.enabled leaves it out: {', '.join(sorted(self._switched_off))}."
            )
        return block.inner(rows)

    def _row(self, case: dict[str, Any], index: int) -> dict[str, Any]:
        if not case.keys() <= _CASE_KEYS:
            case = {normal_key(key): value for key, value in case.items()}
            for key in case.keys() - _CASE_KEYS:
                if nearest(key, ["thresholds"], 0.8):
                    self._refuse(index, key, "unknown key; did you mean 'thresholds'?")
                elif key == "evaluators":
                    self._refuse(index, key, "would not run in a golden set, which has `metrics`; use a contract")
                self._unknown[key] = None
        row = {key: value for key, value in case.items() if key in _AS_THEY_ARE}
        row["metadata.description"], row["metadata.thresholds"] = case.get("description"), case.get("thresholds")
        if isinstance(row.get("tags"), list | None):
            row["tags"] = [*(row.get("tags") or ()), *self._golden.tags]
        context = case.get("context")
        row["context"] = context.get("documents") if isinstance(context, dict) else context
        if row["context"] is None and self._golden.interaction_type == "rag":
            self._refuse(index, "context", "missing; a `rag` set gives each case its documents")
        scoring = {key: case[key] for key in ("metrics", "thresholds") if key in case}
        kind = encode([scoring, row["context"] is None])
        if not self._evaluators.get(kind):
            read = self._reader.read(self._golden.test_cases.inner(scoring, index), _Scoring)
            self._evaluators[kind] = self._listed(read, has_context=row["context"] is not None) if read else []
            if read and not self._evaluators[kind]:
                self._refuse(index, "metrics", "nothing checks this case, as metrics.enabled has none of these")
        # A case that was refused needs no second complaint.
        row["evaluators"] = self._evaluators[kind] or ["json_valid"]
        if row.get("expected_output") in (None, "") and any("format" in e or "tone" in e for e in row["evaluators"]):
            self._refuse(index, "expected_output", "missing or empty; `format` and `tone` compare the answer with it")
        return row

    def _refuse(self, index: int, key: str, message: str) -> None:
        self._reader.refuse(self._golden.test_cases.inner(None, index), message, key)

    def _listed(self, scoring: _Scoring, *, has_context: bool) -> list[Any]:
        metrics = self._metrics
        listed: list[Any] = []
        self._switched_off |= set(scoring.metrics) - {*metrics.enabled, "regression"}
        # By itself, `regression` has no score to follow, so it gets the facts'.
        for name in ["factuality"] if scoring.metrics == ["regression"] else dict.fromkeys(scoring.metrics):
            # Every case is compared with the baseline, so `regression` needs no evaluator.
            if name == "regression" or name not in metrics.enabled:
                continue
            self.used.add(name)
            own = getattr(scoring.thresholds, name)
            settings = {"threshold": metrics.default_threshold if own is None else own}
            if name == "format":
                listed.append({name: msgspec.to_builtins(metrics.format) | settings})
            elif name == "tone":
                tone = msgspec.to_builtins(metrics.tone)
                listed.append({name: {"profile": tone.pop("tone_profile") or None} | tone | settings})
            else:
                depth = {"depth": "deep" if metrics.factuality.claim_extraction_depth == "deep" else "rules"}
                if metrics.factuality.rag_faithfulness_only and has_context:
                    listed.append({"faithfulness": {"name": name} | depth | settings})
                else:
                    listed.append({name: {"mode": metrics.factuality.mode} | depth | settings})
        return listed


def _regression(config: Config, used: set[str]) -> Regression:
    """A fall in score past `tolerance` warns, and one past `critical_threshold` fails."""
    theirs = config.metrics.regression
    by_metric = sorted(used) if theirs.metric_tolerances else []
    tolerated = {name: theirs.metric_tolerances.get(name, theirs.tolerance) for name in by_metric}
    return Regression(
        max_relative_score_drop=None if by_metric else max(theirs.critical_threshold, theirs.tolerance),
        per_evaluator={name: max(theirs.critical_threshold, tolerance) for name, tolerance in tolerated.items()},
        warnings=RegressionGates(
            max_relative_score_drop=None if by_metric else theirs.tolerance, per_evaluator=tolerated
        ),
        baseline="auto" if theirs.enabled else "none",
        branch_aware=theirs.branch_aware,
        fallback_branch=theirs.fallback_baseline or "main",
        include_new_cases=not theirs.exclude_new_test_cases,
        gate=config.quality_gates.regression_gate,
    )


def golden_terms(root: Block, regtrace: Regtrace, reader: Reader) -> tuple[dict[str, Any], Origin]:
    """The fields of the contract's `Terms`."""
    golden = reader.read(root, GoldenSet)
    if golden is None:
        raise InvalidInput(reader.problems)
    config = regtrace.config
    cases = _Cases(golden, regtrace.config, reader)
    terms: dict[str, Any] = {"name": golden.name, "description": golden.description, "cases": cases.rows()}
    if judge := config.judge:
        options = {"assumed_confidence": 0.5, "fallback": judge.fallback and judge.fallback.as_backend()}
        terms["judge"] = regtrace.root.inner(judge.primary.as_backend() | options, "judge", "primary")
    if generator := config.generator or (judge and judge.primary):
        terms["backends"] = {GENERATOR: regtrace.root.inner(generator.as_backend(), GENERATOR)}
    quality = config.quality_gates
    nfr = config.nfr_gates or NfrGates()
    for name in sorted(quality.metric_score_minimums.keys() - cases.used):
        reader.notices.append(f"No case is scored by '{name}', so its entry in metric_score_minimums checks nothing.")
    terms["requirements"] = Gates(
        min_score=quality.suite_score_minimum,
        max_failed_cases=quality.max_failed_test_cases,
        max_low_confidence_rate=quality.max_low_confidence_ratio,
        max_duration_ms=nfr.max_latency_ms,
        max_cost_usd=nfr.max_cost_usd,
        min_pass_rate=nfr.min_coverage,
        per_evaluator={
            name: EvaluatorGates(min_score=least)
            for name, least in quality.metric_score_minimums.items()
            if name in cases.used
        },
    )
    terms["regression"] = _regression(config, cases.used)
    reader.notices += regtrace.notices
    return terms, Origin(regtrace, golden.version)
