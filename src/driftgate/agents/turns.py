"""Joining the copies of one turn, as a log with a row for each request holds it again and again, and ever longer.

A copy has a `row_id` if its row ended in that turn. Without one, it was only quoted on the way to a later turn.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from driftgate.agents.chat_logs import ENDING, FROM_MESSAGES, digest, said
from driftgate.agents.messages import Message, messages_in, reply_in
from driftgate.agents.traces import microseconds

Turn = dict[str, Any]
# With no id to go by, the same words after so long are taken for another conversation.
_LONGEST_PAUSE = 86_400_000_000


def _transcript(turn: Turn) -> list[Message]:
    if not turn.get("llm_calls"):
        return []
    last = turn["llm_calls"][-1]
    messages = [*messages_in(last.get("rendered_input")), reply_in(last.get("output"))]
    return [each for message in messages for each in said(message)]


def _are_copies(earlier: Turn, later: Turn) -> bool:
    ours, theirs = _transcript(earlier), _transcript(later)
    if any(left != right for left, right in zip(ours, theirs, strict=False)):
        return False
    if later.get("conversation_id") is not None:
        return True
    rows = earlier.get("row_id"), later.get("row_id")
    if len(ours) == len(theirs) and all(rows) and rows[0] != rows[1]:
        return False
    times = [microseconds(turn["started_at"]) for turn in (earlier, later) if turn.get("started_at")]
    return not times or max(times) - min(times) <= _LONGEST_PAUSE


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _joined(earlier: Turn, later: Turn) -> Turn:
    """The longer copy, with what only the other knows."""

    def rank(turn: Turn) -> tuple[int, bool]:
        return len(turn.get("llm_calls") or ()), bool(turn.get("row_id"))

    best, other = (later, earlier) if rank(later) > rank(earlier) else (earlier, later)
    calls = list(best.get("llm_calls") or ())
    for index, call in enumerate(other.get("llm_calls") or ()):
        records = max(calls[index].get("tool_calls"), call.get("tool_calls"), key=_results)
        calls[index] = calls[index] | _known(call) | _known(calls[index]) | {"tool_calls": records}
    left_behind = (*ENDING, "row_id") if rank(other)[0] < rank(best)[0] else ()
    joined = best | {key: value for key, value in _known(other).items() if key not in left_behind} | _known(best)
    if earlier.get("row_id") and earlier.get("started_at") and not joined.get("ended_at"):
        joined["started_at"] = earlier["started_at"]
    if joined.get("ended_at") and not best.get("ended_at"):
        del joined["ended_at"]
    return joined | {"llm_calls": calls}


def _results(records: list[dict[str, Any]] | None) -> int:
    return sum(record.get("result") is not None for record in records or ())


def join_turns(stored: Mapping[str, Turn], arriving: Iterable[tuple[str, Turn]]) -> dict[str, Turn]:
    """By id, the turns that are new or have grown. One that only shares another's id gets an id of its own."""
    changed: dict[str, Turn] = {}
    for key, turn in arriving:
        earlier = changed.get(key) or stored.get(key)
        if earlier is None:
            changed[key] = turn
        elif earlier.get("made_from") != FROM_MESSAGES or earlier == turn:
            continue
        elif not _are_copies(earlier, turn):
            row_id = turn.get("row_id")
            own = digest(key, row_id, None if row_id else turn.get("started_at"), _transcript(turn))
            changed.setdefault(own, turn | {"id": own})
        elif (joined := _joined(earlier, turn)) != earlier:
            changed[key] = joined
    return changed
