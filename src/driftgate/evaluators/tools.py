"""Checks on the tools that the app really called."""

from collections.abc import Iterable, Iterator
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


def require_arguments(calls: Iterable[dict[str, Any]]) -> None:
    for call in calls:
        if call["args"] is None:
            raise CannotJudge(f"the arguments of {call['name']} were not found; give them as `args`, and {{}} for none")


def _patterns(calls: list[Text | Call]) -> list[dict[str, Any]]:
    return [
        {"name": c} if isinstance(c, str) else {"name": c.name} | ({"args": c.args} if c.args else {}) for c in calls
    ]


def _shown(call: dict[str, Any]) -> str:
    return f"{call['name']}({as_text(call['args']) if call.get('args') else ''})"


def _fits(pattern: dict[str, Any], call: dict[str, Any]) -> bool:
    # Arguments that cannot be read may be the very ones that are forbidden.
    is_garbled = not isinstance(call["args"], dict | None)
    return _holds(call, pattern) or (pattern["name"] == call["name"] and is_garbled)


def _holds(got: Any, forbidden: Any) -> bool:
    """What is forbidden is found however it is typed, and among other items."""
    if isinstance(forbidden, list):
        return all(_holds(got, item) for item in forbidden) if forbidden else bool(got == [])
    if isinstance(got, list):
        return any(_holds(item, forbidden) for item in got)
    if isinstance(forbidden, dict):
        return isinstance(got, dict) and all(key in got and _holds(got[key], item) for key, item in forbidden.items())
    return as_text(got) == as_text(forbidden) or not any(differences(forbidden, got, _LOOSELY))


def _in_order(wanted: list[dict[str, Any]], calls: list[dict[str, Any]]) -> bool:
    """A step may be repeated, and may not come before its turn."""
    done = 0
    for call in calls:
        steps = [at for at, pattern in enumerate(wanted) if not any(differences(pattern, call, _LOOSELY))]
        if steps and steps[0] > done:
            return False
        done += done in steps
    return done == len(wanted)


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
        compared = {call.name for call in (*self.includes, *self.never) if isinstance(call, Call) and call.args}
        require_arguments(call for call in calls if call["name"] in compared)
        faults = list(self._faults(calls))
        made = summarise([_shown(call) for call in calls]) or "no tool"
        return Grade(not faults, f"{summarise(faults)}. It called {made}" if faults else f"called {made}")

    def _faults(self, calls: list[dict[str, Any]]) -> Iterator[str]:
        wanted = _patterns(self.includes)
        missing = unmatched(wanted, calls, _LOOSELY)
        yield from (f"did not call {_shown(call)}" for call in missing)
        yield from (
            f"must never call {_shown(p)}" for p in _patterns(self.never) if any(_fits(p, call) for call in calls)
        )
        if self.in_order and not missing and not _in_order(wanted, calls):
            yield "the calls are in another order"
        if self.only and (others := len(calls) - len(wanted) + len(missing)):
            yield f"made {others} other calls"
        if self.max_calls is not None and len(calls) > self.max_calls:
            yield f"made {len(calls)} calls, more than {self.max_calls}"
