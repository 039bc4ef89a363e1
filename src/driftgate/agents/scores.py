"""Scores on a trace, and what they add up to."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

Quality = Literal["pass", "fail", "review"]
Unit = Annotated[float, msgspec.Meta(ge=0, le=1)]
BUILT_IN = "built_in"
# The source of the scores that stored evaluators give.
EVALUATOR = "evaluator"
HUMAN = "human"
DROP_BELOW = 0.4


class GivenScore(msgspec.Struct, gc=False):
    """With neither `score` nor `passed`, it records that a judge could not answer, unless its category is `label`.

    A label, such as a rating on another scale, is kept in `reason` and counts towards nothing.
    """

    name: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    score: Unit | None = None
    passed: bool | None = None
    reason: str | None = None
    source: Annotated[str, msgspec.Meta(max_length=255)] | None = None
    category: str | None = None

    def settled(self, source: str) -> "Score":
        score = float(self.passed) if self.score is None and self.passed is not None else self.score
        passed = score >= 0.5 if self.passed is None and score is not None else self.passed
        is_apart = self.category == "compatibility" or (self.category == "label" and score is None)
        category = str(self.category) if is_apart else "quality"
        return Score(self.source or source, self.name, score, passed, self.reason, category)


class Score(msgspec.Struct, gc=False):
    source: str
    name: str
    score: float | None
    passed: bool | None
    reason: str | None = None
    category: str = "quality"


def roll_up(is_complete: bool, scores: Sequence[Score]) -> tuple[Quality | None, float | None]:
    """The quality verdict and average. `is_complete` stands for the two built-in scores that can fail a trace."""
    counted = [score for score in scores if score.category == "quality" and score.source != BUILT_IN]
    values = [score.score for score in counted if score.score is not None]
    average = sum(values) / len(values) if values else None
    if not is_complete or any(score.passed is False for score in counted):
        return "fail", average
    if len(values) < len(counted):
        return "review", average
    return ("pass" if values else None), average


def built_in_scores(
    succeeded: bool, answered: bool, worked: Sequence[bool], seconds: float, tokens: int
) -> list[Score]:
    return [
        Score(BUILT_IN, "completion", float(succeeded), succeeded),
        Score(BUILT_IN, "has_output", float(answered), answered),
        Score(BUILT_IN, "tool_compliance", sum(worked) / len(worked) if worked else 1.0, True),
        Score(BUILT_IN, "latency", max(0.0, 1 - seconds / 10), True),
        Score(BUILT_IN, "token_efficiency", max(0.0, 1 - tokens / 5000), True),
    ]


def decide(verdict: str, quality_average: float | None) -> str:
    """What to do with a trace, given its compatibility verdict."""
    is_poor = quality_average is not None and quality_average < DROP_BELOW
    return "drop" if is_poor and verdict != "replay" else verdict
