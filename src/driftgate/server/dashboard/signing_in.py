"""Signing in, by key or by one-time link, and out."""

import re

from driftgate.server.dashboard.visits import Page, Redirect, Reply, Visit, view
from driftgate.workspace import sessions
from driftgate.workspace.base import allows
from driftgate.workspace.keys import key_for

_OWN_ADDRESS = re.compile(r"/(?!/)[\w/.~%?&=+:@-]*", re.ASCII)


def _destination(visit: Visit) -> str:
    wanted = visit.query.get("next", "")
    return wanted if _OWN_ADDRESS.fullmatch(wanted) else "/"


@view("/sign-in", is_public=True)
def sign_in(visit: Visit) -> Reply:
    token = visit.query.get("token")
    if token and (session := sessions.session_for_link(visit.workspace, token)):
        return Redirect(_destination(visit), session)
    if visit.name:
        return Redirect(_destination(visit))
    stale = "That link has been used, or is too old. Use a key, or start the server again for a new link."
    return Page("sign_in", problem=token and stale)


@view("/sign-in", "POST", is_public=True)
def sign_in_with_key(visit: Visit) -> Reply:
    if (key := key_for(visit.workspace, visit.form.get("key", "").strip())) is None:
        return Page("sign_in", 403, problem="That key is unknown or revoked.")
    if not allows(key.role, "member"):
        return Page("sign_in", 403, problem="That key may only send data. Use one with the role member or admin.")
    return Redirect(_destination(visit), sessions.session_for_key(visit.workspace, key))


@view("/sign-out", "POST")
def sign_out(visit: Visit) -> Reply:
    sessions.end_session(visit.workspace, visit.token)
    return Redirect("/sign-in", "")
