"""Who is signed in to the dashboard. A browser holds a random token and never a key; only its hash is stored."""

import secrets

from sqlalchemy import Connection

from driftgate.agents.traces import now
from driftgate.store.tables import sessions
from driftgate.workspace.base import Workspace
from driftgate.workspace.keys import Key, hashed, key_with_id

LINK_SECONDS = 30 * 60
KEY_SESSION_SECONDS = 14 * 86_400
# Shorter, as there is no key whose revoking would end it.
LINK_SESSION_SECONDS = 86_400


def _add(connection: Connection, seconds: int, key_id: str | None = None, *, is_link: bool = False) -> str:
    token = secrets.token_urlsafe(32)
    expires_at = now() + seconds * 1_000_000
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now()))
    connection.execute(
        sessions.insert().values(hash=hashed(token), key_id=key_id, is_link=is_link, expires_at=expires_at)
    )
    return token


def new_link_token(workspace: Workspace) -> str:
    with workspace.database.write() as connection:
        return _add(connection, LINK_SECONDS, is_link=True)


def session_for_link(workspace: Workspace, token: str) -> str | None:
    """None if the link is unknown, used or too old."""
    unused = sessions.c.hash == hashed(token), sessions.c.is_link, sessions.c.expires_at > now()
    # Anyone may try a link, and a wrong one must not take the writers' turn.
    with workspace.database.read() as connection:
        if connection.execute(sessions.select().where(*unused)).first() is None:
            return None
    with workspace.database.write() as connection:
        was_unused = connection.execute(sessions.delete().where(*unused)).rowcount
        return _add(connection, LINK_SESSION_SECONDS) if was_unused else None


def session_for_key(workspace: Workspace, key: Key) -> str:
    with workspace.database.write() as connection:
        return _add(connection, KEY_SESSION_SECONDS, key.id)


def name_in_session(workspace: Workspace, token: str) -> str | None:
    """Its key's name, or `operator` after a link. None once it has ended or its key is revoked."""
    live = sessions.c.hash == hashed(token), ~sessions.c.is_link, sessions.c.expires_at > now()
    with workspace.database.read() as connection:
        row = connection.execute(sessions.select().where(*live)).first()
    if row is None or row.key_id is None:
        return "operator" if row else None
    key = key_with_id(workspace, row.key_id)
    return key.name if key else None


def end_session(workspace: Workspace, token: str) -> None:
    with workspace.database.write() as connection:
        connection.execute(sessions.delete().where(sessions.c.hash == hashed(token)))
