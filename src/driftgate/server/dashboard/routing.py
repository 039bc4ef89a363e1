"""From a request to a page's function and back: the session, forged forms, and the headers of every reply."""

import hmac
import re
import threading
from collections.abc import Iterable
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote

from litestar import Response, Router, route
from litestar.handlers import HTTPRouteHandler

from driftgate.render.html.pages import CONTENT_POLICY, Pages
from driftgate.server.dashboard.visits import PAGE_SIZE, Download, Page, Redirect, Reply, View, Visit, href
from driftgate.server.desk import Call, Lane, bearer_of
from driftgate.server.refusals import as_refusal, refusal
from driftgate.workspace.base import IN_QUERY, Workspace, allows
from driftgate.workspace.keys import key_for
from driftgate.workspace.sessions import KEY_SESSION_SECONDS, name_in_session

MAX_FORM_BYTES = 64_000
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@cache
def _pages() -> Pages:
    pages = Pages(__package__, href=href, page_size=PAGE_SIZE)
    # Compiling a page's templates takes longer than all the rest of it, so the first visit readies the others.
    threading.Thread(target=pages.compile_all, daemon=True).start()
    return pages


def router(views: Iterable[View], workspace: Workspace, root: Path) -> Router:
    # Few threads, as a page of a large run holds that run in memory.
    lane = Lane(3)

    def handler(view: View) -> HTTPRouteHandler:
        async def handle(request: Call) -> Response[Any]:
            return await lane.run(partial(_answer, view, request, await request.body(), workspace, root))

        return route(view.path, http_method=view.method, name=f"{view.method} {view.path}")(handle)  # type: ignore[arg-type]

    return Router("/", route_handlers=[handler(view) for view in views], request_max_body_size=MAX_FORM_BYTES)


def missing_page() -> Response[Any]:
    """It needs no store, and so shows no sections."""
    page = _pages().render("pages/error.html", visit={"name": None}, title="Not found", message="there is no such page")
    return Response(page, status_code=404, media_type="text/html", headers=_HEADERS)


def _answer(view: View, call: Call, body: bytes, workspace: Workspace, root: Path) -> Response[Any]:
    query = dict(call.query_params.items())
    named = str(call.path_params.get("id", "")).removeprefix("/")
    named = query.get("id", "") if named == IN_QUERY else named
    is_secure = "https" in (call.scope["scheme"], call.headers.get("x-forwarded-proto"))
    origin = f"{'https' if is_secure else 'http'}://{call.headers.get('host', '')}"
    token = call.cookies.get(_cookie_name(call), "")
    visit = Visit(workspace, root, origin, quote(call.scope["path"]), named, query, token)
    try:
        visit.form = dict(parse_qsl(body.decode(errors="replace")))
        visit.name = _name(visit, call)
        if visit.name is None and not view.is_public:
            back = visit.here(**query) if view.method == "GET" and visit.path != "/" else None
            return _response(Redirect(href("sign-in", next=back)), visit, call)
        if view.method == "POST" and _is_forged(view, visit, call):
            raise refusal(403, "this form did not come from a page of this session; reload the page and try again")
        return _response(view.run(visit), visit, call)
    except Exception as error:
        told = as_refusal(error)
        title = HTTPStatus(told.status_code).phrase
        return _response(Page("error", told.status_code, title=title, message=told.detail), visit, call)


def _name(visit: Visit, call: Call) -> str | None:
    secret = bearer_of(call)
    key = key_for(visit.workspace, secret) if secret and call.method == "GET" else None
    if key and allows(key.role, "member"):
        return key.name
    return name_in_session(visit.workspace, visit.token) if visit.token else None


def _is_forged(view: View, visit: Visit, call: Call) -> bool:
    """Before there is a session, only the browser can say where a form came from."""
    if not view.is_public:
        return not hmac.compare_digest(visit.form.get("csrf", "").encode(), visit.csrf.encode())
    if site := call.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = call.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != call.headers.get("host")


def _cookie_name(call: Call) -> str:
    """Browsers share cookies between ports, and two servers on one machine must not sign each other out."""
    port = re.search(r":([0-9]+)$", call.headers.get("host", ""))
    return f"driftgate_session_{port[1]}" if port else "driftgate_session"


def _response(reply: Reply, visit: Visit, call: Call) -> Response[Any]:
    if isinstance(reply, Page):
        page = _pages().render(f"pages/{reply.template}.html", visit=visit, **reply.values)
        return Response(page, status_code=reply.status, media_type="text/html", headers=_HEADERS)
    if isinstance(reply, Download):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", reply.name)
        headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}.json"'}
        return Response(reply.json, media_type="application/json", headers=headers)
    response = Response(b"", status_code=303, media_type="text/plain", headers=_HEADERS | {"Location": reply.address})
    if reply.session is not None:
        is_secure = visit.origin.startswith("https:")
        age = KEY_SESSION_SECONDS if reply.session else 0
        # Lax, so that a link in a pull request opens signed in.
        response.set_cookie(
            _cookie_name(call), reply.session, max_age=age, secure=is_secure, httponly=True, samesite="lax"
        )
    return response
