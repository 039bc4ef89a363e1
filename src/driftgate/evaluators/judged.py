"""Checks that ask a judge: always, or for what the rules leave open."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from driftgate.contracts.settings import Probability, Text
from driftgate.contracts.usage import add_usage
from driftgate.evaluators.base import CannotJudge, Check, Evaluator, Grade, Judge, JudgeUse, Resources, Subject
from driftgate.evaluators.factuality import Factuality, grade_of
from driftgate.evaluators.rulings import Preference, Ruling
from driftgate.evaluators.tone import Tone
from driftgate.files.json_text import as_text

if TYPE_CHECKING:
    from driftgate.evaluators.facts import Finding

# `rules` never asks a judge, `auto` asks one if there is one, and `deep` leaves everything to it.
Depth = Literal["rules", "auto", "deep"]
_USES: dict[Depth, JudgeUse] = {"rules": "never", "auto": "if_there", "deep": "chat"}
_PASS_MARK = 0.7
_FACTS = (
    'Does "output" state the facts of "expected" in answer to "input"? Wording, order, language and formatting do '
    "not matter. It fails if a number, unit, date, name or negation differs, if it leaves out something that was asked "
    'for and that "expected" gives, or if it refuses.'
)
_NO_EXTRAS = ' It also fails if it adds a claim that neither "expected" nor "context" supports.'
_SUPPORT = (
    'Is every claim in "output" supported by "context"? Use nothing that you know yourself. It fails if any claim is '
    "contradicted or cannot be verified from the context; say which of the two."
)


def _material(subject: Subject) -> dict[str, Any]:
    case = subject.case
    return {
        "history": subject.history,
        "input": case.input,
        "context": subject.context,
        "expected": case.expected,
        "output": subject.output,
    }


async def _ruled(judge: Judge, task: str, material: dict[str, Any], threshold: float | None) -> Grade:
    ruling, name, usage = await judge.ask(task, material, Ruling)
    score = float(bool(ruling.passed)) if ruling.score is None else ruling.score
    if threshold is None and ruling.passed is not None:
        passed = ruling.passed
    else:
        passed = ruling.passed is not False and score >= (_PASS_MARK if threshold is None else threshold)
    reason = ruling.reason or ruling.explanation or f"the judge scored it {score:g}"
    if (confidence := ruling.confidence) is None:
        confidence = judge.assumed_confidence
        reason += " (the judge did not say how sure it is)"
    return Grade(passed, reason, score, judge=name, confidence=confidence, usage=usage)


def _marked(grade: Grade, threshold: float | None) -> Grade:
    """A threshold can fail what the rules passed, and never the reverse."""
    if grade.passed and grade.score is not None and grade.score < (threshold or 0):
        return msgspec.structs.replace(
            grade, passed=False, reason=f"{grade.reason}; {grade.score:.2f} is below {threshold:g}"
        )
    return grade


class Rubric(Evaluator, frozen=True, kw_only=True):
    shorthand = "rubric"
    rubric: Text
    threshold: Probability | None = None

    @property
    def judge_use(self) -> JudgeUse:
        return "chat"

    def bind(self, resources: Resources) -> Check:
        return self.judged_by(resources.judge)

    def judged_by(self, judge: Judge) -> Check:
        task = f'Does "output" meet this rubric?\n\n{self.rubric}'
        return lambda s: _ruled(judge, task, _material(s) | {"tool_calls": s.tool_calls or None}, self.threshold)


def _settling(evaluator: "JudgedFactuality | Faithfulness", judge: Judge, task: str, hidden: dict[str, None]) -> Check:
    """Rules first: what they decide stands, and what they leave open goes to the judge."""

    async def by_entailment(finding: "Finding") -> Grade:
        from driftgate.evaluators.facts import settle

        chances, name = await judge.infer(finding.doubts)
        return msgspec.structs.replace(
            _marked(grade_of(settle(finding, lambda _: chances)), evaluator.threshold), judge=name
        )

    def check(subject: Subject) -> Grade | Awaitable[Grade]:
        # An empty answer contradicts nothing, which a judge may take for a pass.
        if evaluator.depth != "deep" or not as_text(subject.output).strip():
            finding = evaluator.finding(subject)
            if finding.outcome == "open" and evaluator.depth == "auto" and judge.kind == "nli" and finding.doubts:
                return by_entailment(finding)
            if finding.outcome != "open" or evaluator.depth == "rules" or judge.kind != "chat":
                return _marked(grade_of(finding), evaluator.threshold)
        return _ruled(judge, task, _material(subject) | hidden, evaluator.threshold)

    return check


class JudgedFactuality(Factuality, frozen=True, kw_only=True):
    depth: Depth = "auto"
    threshold: Probability | None = None

    @property
    def judge_use(self) -> JudgeUse:
        return "never" if self.mode == "json_structural" else _USES[self.depth]

    def bind(self, resources: Resources) -> Check:
        if self.mode == "json_structural":
            return self.grade
        settle = _settling(self, resources.judge, _FACTS + (_NO_EXTRAS if self.mode == "strict" else ""), {})

        def check(subject: Subject) -> Grade | Awaitable[Grade]:
            if isinstance(expected := subject.case.expected, str) and not expected.strip():
                raise CannotJudge("`expected` is empty, so there are no facts to look for; use `equals`")
            return settle(subject)

        return check


class Faithfulness(Evaluator, frozen=True, kw_only=True):
    depth: Depth = "auto"
    threshold: Probability | None = None

    @property
    def judge_use(self) -> JudgeUse:
        return _USES[self.depth]

    def finding(self, subject: Subject) -> "Finding":
        from driftgate.evaluators.facts import supported_by

        return supported_by(subject.context or [], subject.case.input, subject.output)

    def bind(self, resources: Resources) -> Check:
        return self.judged_by(resources.judge)

    def judged_by(self, judge: Judge) -> Check:
        # The expected answer is no evidence of what the documents say.
        settle = _settling(self, judge, _SUPPORT, {"expected": None})

        def check(subject: Subject) -> Grade | Awaitable[Grade]:
            subject.required_context()
            return settle(subject)

        return check


class JudgedTone(Tone, frozen=True, kw_only=True):
    shorthand = "profile"
    profile: Text | None = None

    @property
    def _weights(self) -> dict[str, float]:
        weights = msgspec.structs.asdict(self.sub_dimension_weights)
        return {name: weight for name, weight in weights.items() if weight and getattr(self.sub_dimensions, name)}

    @property
    def judge_use(self) -> JudgeUse:
        return "if_there" if self._weights else "never"

    @property
    def needs_chat_judge(self) -> bool:
        return bool(self.profile and self._weights)

    def bind(self, resources: Resources) -> Check:
        target = (
            f"this tone: {self.profile}" if self.profile else 'the tone of "expected", or else a civil and helpful one'
        )
        aspects = ", ".join(f"{name.replace('_', ' ')} (weight {weight:g})" for name, weight in self._weights.items())
        task = f'Does "output" have {target}? Judge tone alone, and not facts. Consider: {aspects}.'

        def check(subject: Subject) -> Grade | Awaitable[Grade]:
            if aspects and resources.judge.kind == "chat":
                return _ruled(resources.judge, task, _material(subject) | {"context": None}, self.threshold)
            grade = self.grade(subject)
            if self.profile and aspects:
                grade.reason += "; only a judge can read `profile`"
            return grade

        return check


class Pairwise(Evaluator, frozen=True, kw_only=True):
    """The output against the expected answer, asked in both orders because judges favour a position."""

    shorthand = "criterion"
    criterion: Text = "more correct and more helpful"
    allow_tie: bool = True

    @property
    def needs_expected(self) -> bool:
        return True

    @property
    def judge_use(self) -> JudgeUse:
        return "chat"

    def bind(self, resources: Resources) -> Check:
        task = f'"A" and "B" both answer "input". Which is better by this criterion?\n\n{self.criterion}'

        async def check(subject: Subject) -> Grade:
            shared = _material(subject)
            ours, theirs = shared.pop("output"), shared.pop("expected")
            first, name, used = await resources.judge.ask(task, shared | {"A": ours, "B": theirs}, Preference)
            second, _, more = await resources.judge.ask(task, shared | {"A": theirs, "B": ours}, Preference)
            points = ({"A": 1, "tie": 0.5, "B": 0}[first.winner], {"B": 1, "tie": 0.5, "A": 0}[second.winner])
            if set(points) == {0, 1}:
                said = f"the judge chose {first.winner} in both orders, so it shows no real preference"
            elif min(points) == 0:
                said = f"the expected answer is better: {(first, second)[points.index(0)].reason}"
            else:
                said = f"{'better than' if max(points) == 1 else 'as good as'} the expected answer: {first.reason}"
            passed = min(points) > 0 and (self.allow_tie or max(points) == 1)
            return Grade(passed, said, sum(points) / 2, judge=name, usage=add_usage(used, more))

        return check
