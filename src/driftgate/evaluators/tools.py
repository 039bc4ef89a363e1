"""Checks on the tools that the app really called."""

from collections.abc import Iterator
from typing import Any

from driftgate.contracts.settings import Count, Faults, Settings, Text
from driftgate.evaluators.base import CannotJudge, Evaluator, Grade, Subject
from driftgate.evaluators.structure import Matching, differences, summarise, unmatched
from driftgate.files.json_text import as_text

_LOOSELY = Matching(extra_keys=True)


class Call(Settings, frozen=True):
    """`args` need only be among the call's arguments."""

    name: Text
    args: dict[str, Any] = {}


def _patterns(calls: list[Text | Call]) -> list[dict[str, Any]]:
    return [
        {"name": c} if isinstance(c, str) else {"name": c.name} | ({"args": c.args} if c.args else {}) for c in calls
    ]


def _shown(call: dict[str, Any]) -> str:
    return f"{call['name']}({as_text(call['args']) if call.get('args') else ''})"


def _fits(pattern: dict[str, Any], call: dict[str, Any]) -> bool:
    # Arguments that cannot be read may be the very ones that are forbidden.
    return not any(differences(pattern, call, _LOOSELY)) or (
        pattern["name"] == call["name"] and isinstance(call["args"], str)
    )


class ToolCalls(Evaluator, frozen=True, kw_only=True):
    shorthand = "includes"
    includes: list[Text | Call] = []
    never: list[Text | Call] = []
    in_order: bool = False
    only: bool = False
    max_calls: Count | None = None

    def faults(self) -> Faults:
        if not (self.includes or self.never or self.only) and self.max_calls is None:
            yield "", "checks nothing; set `includes`, `never` or `max_calls`"

    def grade(self, subject: Subject) -> Grade:
        if (calls := subject.tool_calls) is None:
            raise CannotJudge("the backend did not say which tools it called; give `tool_calls`, and [] for none")
        faults, made = list(self._faults(calls)), summarise([_shown(call) for call in calls]) or "no tool"
        return Grade(not faults, f"{summarise(faults)}. It called {made}" if faults else f"called {made}")

    def _faults(self, calls: list[dict[str, Any]]) -> Iterator[str]:
        wanted = _patterns(self.includes)
        missing = unmatched(wanted, calls, _LOOSELY)
        yield from (f"did not call {_shown(call)}" for call in missing)
        yield from (
            f"must never call {_shown(p)}" for p in _patterns(self.never) if any(_fits(p, call) for call in calls)
        )
        remaining = iter(calls)
        if (
            self.in_order
            and not missing
            and not all(any(not any(differences(p, c, _LOOSELY)) for c in remaining) for p in wanted)
        ):
            yield "the calls are in another order"
        if self.only and (others := len(calls) - len(wanted) + len(missing)):
            yield f"made {others} other calls"
        if self.max_calls is not None and len(calls) > self.max_calls:
            yield f"made {len(calls)} calls, more than {self.max_calls}"
