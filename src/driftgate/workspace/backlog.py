"""Scoring the traces that wait for it. What is left to do is in the store, so any server can carry on."""

import hashlib
from typing import Any

from sqlalchemy import Connection, select

from driftgate.agents.scores import EVALUATOR, Score
from driftgate.agents.traces import days_ago, now
from driftgate.errors import DriftgateError
from driftgate.redaction import Redactor
from driftgate.store.database import StoreUnavailable
from driftgate.store.scores import forget_evaluator_scores, put_scores, scores_of
from driftgate.store.tables import traces, unscored
from driftgate.workspace.base import Workspace
from driftgate.workspace.evaluating import RunEvaluators, chosen_evaluators, score_traces
from driftgate.workspace.spending import budget_for

_AT_ONCE = 50
# In microseconds.
_TAKEN_FOR = 900_000_000
_FIRST_RETRY = 60_000_000
RETRY_DAYS = 3


def is_sampled(trace_id: str, rate: float) -> bool:
    """By the id alone, so that every server and every restart agrees."""
    return int.from_bytes(hashlib.sha256(trace_id.encode()).digest()[:6]) < rate * 2**48


def make_all_due(workspace: Workspace) -> None:
    """For a server that starts: it may have died with traces in hand, or have a better judge now."""
    with workspace.database.write() as connection:
        connection.execute(unscored.update().where(unscored.c.due_at > now()).values(due_at=now()))


def _take(workspace: Workspace) -> list[Any]:
    due = select(unscored.c.seq).where(unscored.c.due_at <= now()).order_by(unscored.c.due_at).limit(_AT_ONCE)
    with workspace.database.read() as connection:
        if not connection.execute(due).first():
            return []
    with workspace.database.write() as connection:
        seqs = connection.scalars(due).all()
        connection.execute(unscored.update().where(unscored.c.seq.in_(seqs)).values(due_at=now() + _TAKEN_FOR))
        facts = select(traces.c.seq, traces.c.id, traces.c.agent_name, traces.c.created_at)
        return list(connection.execute(facts.where(traces.c.seq.in_(seqs))))


async def score_some(workspace: Workspace, sample_rate: float) -> tuple[int, list[str]]:
    """How many traces were taken up, and what kept a judge from answering."""
    if not (taken := _take(workspace)):
        return 0, []
    sampled = [row for row in taken if is_sampled(row.id, sample_rate)]
    faults: dict[tuple[str, str], str] = {}
    judges: dict[str, list[str]] = {}
    for agent_name in {row.agent_name for row in sampled}:
        with workspace.database.read() as connection:
            chosen = chosen_evaluators(connection, agent_name, RunEvaluators())
        judges[agent_name] = [each.name for each in chosen if each.eval_type == "llm_judge"]
        rules = [each.name for each in chosen if each.eval_type != "llm_judge"]
        seqs = [row.seq for row in sampled if row.agent_name == agent_name]
        # Each judge goes by itself, so that one that stops costs no other score.
        for names in filter(None, [rules, *([name] for name in judges[agent_name])]):
            try:
                await score_traces(workspace, seqs, RunEvaluators(names=names), budget_for(workspace))
            except StoreUnavailable:
                raise
            except DriftgateError as error:
                faults |= {(agent_name, name): Redactor().text(str(error)) for name in names}
    with workspace.database.write() as connection:
        _settle(connection, taken, {row.seq: judges[row.agent_name] for row in sampled}, faults)
    return len(taken), sorted(set(faults.values()))


def _settle(
    connection: Connection, taken: list[Any], judges: dict[int, list[str]], faults: dict[tuple[str, str], str]
) -> None:
    current = select(traces.c.seq, traces.c.created_at).where(traces.c.seq.in_([row.seq for row in taken]))
    arrivals = {row.seq: row.created_at for row in connection.execute(current)}
    given, done = scores_of(connection, judges), []
    for row in taken:
        if arrivals.get(row.seq) != row.created_at:
            # More of it came while it was being scored, and it is waiting again.
            forget_evaluator_scores(connection, [row.seq])
            put_scores(connection, row.seq, [])
            continue
        scored = {each.name for each in given.get(row.seq, ()) if each.source == EVALUATOR and each.score is not None}
        missing = [name for name in judges.get(row.seq, ()) if name not in scored]
        # Recorded, so that the trace does not pass on its other scores alone.
        told = [(name, fault) for name in missing if (fault := faults.get((row.agent_name, name)))]
        if told:
            put_scores(connection, row.seq, [Score(EVALUATOR, name, None, None, fault) for name, fault in told])
        if missing and row.created_at > days_ago(RETRY_DAYS):
            due_at = now() + max(_FIRST_RETRY, now() - row.created_at)
            connection.execute(unscored.update().where(unscored.c.seq == row.seq).values(due_at=due_at))
        else:
            done.append(row.seq)
    connection.execute(unscored.delete().where(unscored.c.seq.in_(done)))
