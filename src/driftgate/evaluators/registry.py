"""The evaluators by name: reading them from a contract, and running them on an answer."""

from collections.abc import Sequence
from typing import NamedTuple

from driftgate.contracts.settings import Block, Reader, normal_key
from driftgate.errors import RunStopped, describe, suggest
from driftgate.evaluators import format, json_checks, judged, python, text, tool_args, tools
from driftgate.evaluators.base import CannotJudge, Check, Evaluation, Evaluator, Grade, Subject
from driftgate.files.json_text import as_text

EVALUATORS: dict[str, type[Evaluator]] = {
    "equals": text.Equals,
    "contains": text.Contains,
    "not_contains": text.NotContains,
    "regex_match": text.RegexMatch,
    "length_check": text.LengthCheck,
    "json_valid": json_checks.JsonValid,
    "json_schema": json_checks.JsonSchema,
    "json_match": json_checks.JsonMatch,
    "tool_calls": tools.ToolCalls,
    "tool_args_valid": tool_args.ToolArgsValid,
    "factuality": judged.JudgedFactuality,
    "faithfulness": judged.Faithfulness,
    "format": format.Format,
    "tone": judged.JudgedTone,
    "judge": judged.Rubric,
    "pairwise": judged.Pairwise,
    "python": python.PythonCheck,
}


class Listed(NamedTuple):
    """An evaluator as a contract or a case lists it."""

    name: str
    settings: Evaluator
    block: Block


def read_evaluators(block: Block, reader: Reader) -> list[Listed]:
    """Each item is a name, or `name: settings`."""
    is_list = isinstance(block.value, list)
    listed = []
    for item in [block.inner(value, index) for index, value in enumerate(block.value)] if is_list else [block]:
        is_mapping = isinstance(item.value, dict) and item.value
        for key, written in item.value.items() if is_mapping else [(as_text(item.value), None)]:
            name = normal_key(key)
            place = item.inner(written, key) if is_mapping else item
            if name not in EVALUATORS:
                owners = [other for other in item.value if normal_key(other) in EVALUATORS] if is_mapping else []
                advice = (
                    f"if it is a setting of '{owners[0]}', indent it under that"
                    if owners
                    else suggest(name, EVALUATORS)
                )
                reader.refuse(place, f"unknown evaluator '{key}'; {advice}")
            elif settings := reader.read(place.inner(EVALUATORS[name].expand(written)), EVALUATORS[name]):
                listed.append(Listed(settings.name or name, settings, place))
    return listed


async def evaluate(checks: Sequence[tuple[str, Check]], subject: Subject) -> list[Evaluation]:
    """Every check's result. Whatever goes wrong inside one is its error, never a score."""
    evaluations = []
    for name, check in checks:
        try:
            grade = check(subject)
            if not isinstance(grade, Grade):
                grade = await grade
        except RunStopped:
            raise
        except CannotJudge as error:
            evaluations.append(Evaluation(name, "errored", None, str(error), usage=error.usage))
        except Exception as error:
            evaluations.append(Evaluation(name, "errored", None, describe(error)))
        else:
            evaluations.append(_stored(name, grade))
    return evaluations


def _stored(name: str, grade: Grade) -> Evaluation:
    if grade.skipped and grade.passed:
        return Evaluation(name, "skipped", None, grade.reason)
    score = float(grade.passed) if grade.score is None else grade.score
    return Evaluation(
        name, "passed" if grade.passed else "failed", score, grade.reason, grade.judge, grade.confidence, grade.usage
    )
