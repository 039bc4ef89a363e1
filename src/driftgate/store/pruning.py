"""Deleting traces, and all that only they needed, without keeping other writers waiting."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from driftgate.agents.traces import days_ago
from driftgate.store.bodies import hashes_in
from driftgate.store.database import Database, streamed, take_seqs
from driftgate.store.held_spans import HELD_DAYS
from driftgate.store.tables import (
    annotations,
    bodies,
    dataset_rows,
    held_spans,
    revisions,
    scores,
    texts,
    traces,
    unscored,
)


def _delete(connection: Connection, seqs: list[int]) -> None:
    for table in (traces, bodies, scores, revisions, unscored, annotations):
        connection.execute(table.delete().where(table.c.seq.in_(seqs)))


def _unused_texts(connection: Connection) -> set[str]:
    unused = set(connection.scalars(select(texts.c.hash)))
    for table in (bodies, revisions, dataset_rows):
        for (body,) in streamed(connection, select(table.c.body)):
            if not unused:
                return unused
            unused.difference_update(hashes_in(body))
    return unused


def delete_traces(database: Database, seqs: Sequence[int]) -> None:
    """A prompt may hold a person's details, so it goes when the last trace that quotes it does."""
    database.in_turns(seqs, _delete)
    with database.write() as connection:
        connection.execute(held_spans.delete().where(held_spans.c.created_at < days_ago(HELD_DAYS)))
        # Whatever is stored during the search marks its texts with at least this.
        not_used_since = texts.c.used_seq < take_seqs(connection, 1)
    with database.read() as connection:
        unused = _unused_texts(connection)
    deletion = texts.delete().where(not_used_since)
    database.in_turns(unused, lambda connection, hashes: connection.execute(deletion.where(texts.c.hash.in_(hashes))))
