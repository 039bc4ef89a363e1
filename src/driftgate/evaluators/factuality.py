"""Whether an answer states the expected facts."""

from typing import TYPE_CHECKING, Literal

from driftgate.contracts.settings import NonNegative
from driftgate.evaluators.base import CannotJudge, Evaluator, Grade, Subject
from driftgate.evaluators.json_answers import value_of
from driftgate.evaluators.structure import Matching
from driftgate.files.json_text import BadJson

if TYPE_CHECKING:
    from driftgate.evaluators.facts import Finding


def grade_of(finding: "Finding") -> Grade:
    """What could not be established does not pass."""
    advice = (
        "; the rules cannot tell whether it means the same, and a judge could settle it"
        if finding.outcome == "open"
        else ""
    )
    return Grade(finding.outcome == "agrees", finding.reason + advice, finding.score)


class Factuality(Evaluator, frozen=True, kw_only=True):
    shorthand = "mode"
    mode: Literal["lenient", "strict", "json_structural"] = "lenient"
    tolerance: NonNegative = 0.0
    any_order: bool = False

    @property
    def needs_expected(self) -> bool:
        return True

    def finding(self, subject: Subject) -> "Finding":
        from driftgate.evaluators import facts

        case = subject.case
        if self.mode != "json_structural":
            return facts.compare(
                case.input,
                case.expected,
                subject.output,
                strict=self.mode == "strict",
                tolerance=self.tolerance,
                any_order=self.any_order,
            )
        try:
            wanted = value_of(case.expected)
        except BadJson as error:
            raise CannotJudge(f"`json_structural` needs an expected value that is JSON: {error}") from error
        return facts.compare_json(wanted, subject.output, Matching(False, self.any_order, self.tolerance))

    def grade(self, subject: Subject) -> Grade:
        return grade_of(self.finding(subject))
