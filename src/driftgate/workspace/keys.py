"""The keys that open a server. Only their hashes are stored."""

import hashlib
import secrets
import uuid
from typing import Annotated, Any

import msgspec
from sqlalchemy import Connection

from driftgate.agents.traces import now, timestamp
from driftgate.store.database import Conflict, find_row
from driftgate.store.tables import keys
from driftgate.workspace.base import Role, Workspace, operation

# DecimalAI's SDK warns of a key that starts in any other way.
KEY_PREFIX = "dai_sk_"
_IN_FORCE = keys.select().where(keys.c.revoked_at.is_(None))


class Key(msgspec.Struct):
    id: str
    name: str
    role: Role
    created_at: str
    revoked_at: str | None


class NewKey(Key):
    """`key` is never shown again."""

    key: str


def _key(row: Any) -> Key:
    return Key(row.id, row.name, row.role, timestamp(row.created_at), row.revoked_at and timestamp(row.revoked_at))


def hashed(secret: str) -> str:
    """A key or a session's token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _in_force(workspace: Workspace, condition: Any) -> Key | None:
    with workspace.database.read() as connection:
        row = connection.execute(_IN_FORCE.where(condition)).first()
    return _key(row) if row else None


def key_for(workspace: Workspace, secret: str) -> Key | None:
    """None if the secret is unknown or revoked."""
    return _in_force(workspace, keys.c.hash == hashed(secret))


def key_with_id(workspace: Workspace, key_id: str) -> Key | None:
    """None once it is revoked."""
    return _in_force(workspace, keys.c.id == key_id)


def _add(connection: Connection, name: str, role: Role) -> NewKey:
    key_id = str(uuid.uuid4())
    secret = KEY_PREFIX + secrets.token_hex(32)
    created_at = now()
    connection.execute(
        keys.insert().values(id=key_id, name=name, role=role, hash=hashed(secret), created_at=created_at)
    )
    return NewKey(key_id, name, role, timestamp(created_at), None, secret)


def first_key(workspace: Workspace) -> NewKey | None:
    """An admin key, if the store has never had a key."""
    with workspace.database.write() as connection:
        return None if connection.execute(keys.select().limit(1)).first() else _add(connection, "admin", "admin")


class CreateKey(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    role: Role = "member"


@operation("POST", "/keys", "admin")
def create_key(workspace: Workspace, request: CreateKey) -> NewKey:
    """Keys may share a name, so that a new one can be rolled out before the old is revoked."""
    with workspace.database.write() as connection:
        return _add(connection, request.name, request.role)


class ListKeys(msgspec.Struct):
    pass


class KeyList(msgspec.Struct):
    keys: list[Key]


@operation("GET", "/keys", "admin")
def list_keys(workspace: Workspace, request: ListKeys) -> KeyList:
    with workspace.database.read() as connection:
        return KeyList([_key(row) for row in connection.execute(keys.select().order_by(keys.c.created_at))])


class KeyId(msgspec.Struct):
    """A key's name, its id, or the start of its id."""

    key_id: str


@operation("DELETE", "/keys/{key_id}", "admin")
def revoke_key(workspace: Workspace, request: KeyId) -> Key:
    """Every server refuses it from its next request on."""
    with workspace.database.write() as connection:
        named = connection.execute(keys.select().where(keys.c.name == request.key_id)).all()
        matches = [row for row in named if not row.revoked_at] or named[:1]
        if len(matches) > 1:
            raise Conflict(f"{len(matches)} keys are named '{request.key_id}'; give an id, from `keys list`")
        row = matches[0] if matches else find_row(connection, keys, request.key_id, "key")
        connection.execute(keys.update().where(keys.c.id == row.id).values(revoked_at=row.revoked_at or now()))
        return _key(find_row(connection, keys, row.id, "key"))
