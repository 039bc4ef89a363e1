"""Storing and reading traces' scores, and the quality that they add up to."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.scores import EVALUATOR, Score, roll_up
from driftgate.store.database import in_batches, insert_rows
from driftgate.store.tables import scores, storable, traces

# A trace's verdict and average.
Quality = tuple[str | None, float | None]


def latest_scores(given: Iterable[Score]) -> list[Score]:
    return list({(storable(score.source), storable(score.name)): score for score in given}.values())


def score_row(seq: int, score: Score) -> tuple[Any, ...]:
    return (seq, *(storable(value) if type(value) is str else value for value in msgspec.structs.astuple(score)))


def scores_of(connection: Connection, seqs: Iterable[int]) -> dict[int, list[Score]]:
    found: dict[int, list[Score]] = {}
    for batch in in_batches(seqs):
        query = scores.select().where(scores.c.seq.in_(batch)).order_by(scores.c.source, scores.c.name)
        for seq, *fields in connection.execute(query):
            found.setdefault(seq, []).append(Score(*fields))
    return found


def put_scores(connection: Connection, seq: int, given: Sequence[Score]) -> Quality:
    """Each replaces the trace's score of the same source and name."""
    return put_many_scores(connection, {seq: given}).get(seq, (None, None))


def put_many_scores(connection: Connection, given: Mapping[int, Sequence[Score]]) -> dict[int, Quality]:
    """As `put_scores`, for each of these traces that is still there."""
    qualities: dict[int, Quality] = {}
    for batch in in_batches(given):
        stored, rows = scores_of(connection, batch), []
        alike: dict[Quality, list[int]] = {}
        for seq, is_complete in connection.execute(
            select(traces.c.seq, traces.c.is_complete).where(traces.c.seq.in_(batch))
        ).all():
            current = latest_scores([*stored.get(seq, []), *given[seq]])
            rows += [score_row(seq, score) for score in current]
            qualities[seq] = roll_up(is_complete, current)
            alike.setdefault(qualities[seq], []).append(seq)
        connection.execute(scores.delete().where(scores.c.seq.in_(batch)))
        insert_rows(connection, scores, rows)
        for (quality, average), seqs in alike.items():
            update = traces.update().where(traces.c.seq.in_(seqs))
            connection.execute(update.values(quality=quality, quality_avg=average))
    return qualities


def forget_evaluator_scores(connection: Connection, seqs: Iterable[int]) -> None:
    for batch in in_batches(seqs):
        connection.execute(scores.delete().where(scores.c.seq.in_(batch), scores.c.source == EVALUATOR))
