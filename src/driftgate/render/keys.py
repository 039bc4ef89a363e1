"""What `keys` shows in a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from driftgate.render.ansi import literal
from driftgate.render.tables import minute, short, table

if TYPE_CHECKING:
    from driftgate.workspace.keys import Key, KeyList


def key_list(listed: "KeyList") -> Iterator[str]:
    if not listed.keys:
        yield "No keys. `driftgate keys create NAME` makes one."
        return
    rows = (
        (short(key.id), key.name, key.role, minute(key.created_at), key.revoked_at and minute(key.revoked_at))
        for key in listed.keys
    )
    yield from table(("id", "name", "role", "created (UTC)", "revoked"), rows)


def key_revoked(key: "Key") -> Iterator[str]:
    yield f"Revoked the key '{literal(key.name)}' ({short(key.id)})."
