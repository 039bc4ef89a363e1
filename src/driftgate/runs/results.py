"""What is stored of each case: the answers, and how they were judged."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from driftgate.contracts.answers import CallError
from driftgate.contracts.contract import MAX_REPEATS
from driftgate.contracts.settings import Probability
from driftgate.evaluators.base import Evaluation, Verdict
from driftgate.stats.summaries import mean


class DecisionResult(msgspec.Struct, gc=False):
    """One answer to a decision. A classifier that gives only a label has no probabilities and no confidence."""

    case_id: str
    decision: str
    decision_type: str
    labels: Sequence[str]
    probabilities: dict[str, float] | None
    selected: str
    confidence: float | None
    backend: str
    provider: str
    model: str | None
    model_version: str | None
    latency_ms: float
    metadata: dict[str, Any]


class TurnResult(msgspec.Struct, omit_defaults=True, gc=False):
    """Its evaluations are among its case's, marked with its number."""

    user: str
    expected: Any
    output: Any
    context: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None


class Trial(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One answer to a case. For a decision, `output` is the selected label and the rest is in `result`."""

    # None for a decision's case that has no expected label.
    verdict: Verdict | None = None
    output: Any = msgspec.UNSET
    result: DecisionResult | None
    error: CallError | None
    score: float | None = None
    evaluations: Sequence[Evaluation] = ()
    context: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    usage: dict[str, Any] | None = None
    latency_ms: float | None = None
    attempts: int = 1
    model_version: str | None = None
    answer_metadata: dict[str, Any] | None = None
    turns: Sequence[TurnResult] = ()


class Standing(msgspec.Struct, omit_defaults=True, gc=False):
    """What a baseline keeps of one case. `input` and `expected` are digests; an unlabelled decision has no `passed`."""

    case_id: str = msgspec.field(name="id")
    input: str
    expected: str | None = None
    # At any try.
    passed: bool | None = None
    # The rest is of its untouched first answer: the share of its answered repeats that passed, and its mean scores.
    first: Probability | None = None
    score: Probability | None = None
    scores: dict[str, float] = {}
    repeats: Annotated[int, msgspec.Meta(ge=2, le=MAX_REPEATS)] | None = None
    # Kept only for a contract with gates that compare them. With repeats, a list.
    answer: dict[str, float] | str | Annotated[list[dict[str, float] | str], msgspec.Meta(min_length=1)] | None = None
    latency_ms: float | None = None
    accepted: str | None = None


class CaseResult(Trial, omit_defaults=True, gc=False):
    """A case and its answer. With repeats, all answers are in `repeats` and the case shows its worst."""

    case_id: str
    input: Any
    expected: Any
    metadata: dict[str, Any]
    tags: Sequence[str] = ()
    weight: float | None = None
    critical: bool = False
    repeats: Sequence[Trial] = ()
    soft_label: dict[str, float] | None = None
    # Under `run`: further tries after a failure, and the same case in the baseline.
    retests: Sequence[Trial] = ()
    before: Standing | None = None

    @property
    def ever_passed(self) -> bool:
        return self.verdict == "passed" or any(trial.verdict == "passed" for trial in (*self.repeats, *self.retests))

    @property
    def mean_score(self) -> float | None:
        """`score` is the worst repeat's, which falls the more often a case is asked."""
        return mean([trial.score for trial in self.repeats if trial.score is not None]) if self.repeats else self.score

    @property
    def scores(self) -> dict[str, float]:
        """By evaluator, the mean over the repeats."""
        if not self.repeats:
            return _lowest_scores(self)
        each = [_lowest_scores(trial) for trial in self.repeats]
        names = dict.fromkeys(name for scores in each for name in scores)
        return {name: round(mean([scores[name] for scores in each if name in scores]) or 0.0, 4) for name in names}

    @property
    def choice(self) -> str | None:
        """What can flip: the selected label or, for text, the verdict. None after an error."""
        return None if self.error else self.result.selected if self.result else self.verdict

    @property
    def pass_share(self) -> float:
        if not self.repeats:
            return 1.0 if self.verdict == "passed" else 0.0
        return sum(trial.verdict == "passed" for trial in self.repeats) / len(self.repeats)

    @property
    def trials(self) -> Sequence[Trial]:
        return self.repeats or (self,)

    @property
    def failed_a_check(self) -> bool:
        """True even if an error elsewhere makes the verdict `errored`: an error budget must not hide a failure."""
        return self.verdict == "failed" or (self.verdict == "errored" and any(map(_failed_a_check, self.trials)))

    @property
    def outcomes(self) -> list[bool]:
        """Whether each first answer passed. A mere error is no outcome."""
        return [t.verdict == "passed" for t in self.trials if t.verdict == "passed" or _failed_a_check(t)]

    @property
    def answered_share(self) -> float | None:
        """As `pass_share`, but of the answers that have an outcome."""
        return mean(self.outcomes)


def _failed_a_check(trial: Trial) -> bool:
    return trial.verdict == "failed" or any(evaluation.verdict == "failed" for evaluation in trial.evaluations)


def _lowest_scores(trial: Trial) -> dict[str, float]:
    """By evaluator; of several with one name, the lowest."""
    scored = sorted((e.score, e.name) for e in trial.evaluations if e.score is not None)
    return {name: round(score, 4) for score, name in reversed(scored)}


def decision_verdict(result: DecisionResult | None, expected: str | None) -> Verdict | None:
    if result is None:
        return "errored"
    return None if expected is None else "passed" if result.selected == expected else "failed"


def text_outcome(evaluations: Sequence[Evaluation]) -> tuple[Verdict, float | None]:
    """A case passes when all of its evaluators that apply do, and at least one must. Its score is their mean."""
    evaluations = [evaluation for evaluation in evaluations if evaluation.verdict != "skipped"]
    scores = [evaluation.score for evaluation in evaluations if evaluation.score is not None]
    if not scores or len(scores) < len(evaluations):
        return "errored", None
    passed = all(evaluation.verdict == "passed" for evaluation in evaluations)
    return "passed" if passed else "failed", sum(scores) / len(scores)


def worst(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: {"errored": 0, "failed": 1}.get(trial.verdict or "", 2))
