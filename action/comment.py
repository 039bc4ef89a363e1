"""The action's comment. It needs no library, so that it can also say that the install failed."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

NOT_RUN = "## ⛔ ERROR: Driftgate could not be run; see the log\n"
PAGE_SIZE = 100
TIMEOUT_S = 30


def api(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    data = json.dumps(body).encode() if body else None
    request = Request(os.environ["GITHUB_API_URL"] + path, data, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['COMMENT_TOKEN']}")
    with urlopen(request, timeout=TIMEOUT_S) as response:
        return json.load(response)


def own_comments(path: str) -> Iterator[dict[str, Any]]:
    """Anyone can paste the marker into a comment of their own."""
    try:
        login = api("GET", "/user")["login"]
    except HTTPError:
        # A workflow's or an app's token is no user.
        login = None
    for number in itertools.count(1):
        page = api("GET", f"{path}?per_page={PAGE_SIZE}&page={number}")
        authors = ((comment, comment["user"] or {}) for comment in page)
        yield from (c for c, user in authors if (user.get("login") == login if login else user.get("type") == "Bot"))
        if len(page) < PAGE_SIZE:
            return


def post(pull: dict[str, Any]) -> None:
    env, commit = os.environ, pull["head"]["sha"]
    repository = f"/repos/{env['GITHUB_REPOSITORY']}"
    if api("GET", f"{repository}/pulls/{pull['number']}")["head"]["sha"] != commit:
        print("The pull request has a newer commit, whose run will comment.")
        return
    # Each use of the action has a comment of its own, so that one's pass never covers another's failure.
    key = "\n".join(env[name] for name in ("GITHUB_WORKFLOW", "GITHUB_JOB", "COMMENT_KEY"))
    marker = f"<!-- driftgate {hashlib.sha256(key.encode()).hexdigest()[:12]} -->"
    report = Path(env["COMMENT_REPORT"]).read_text("utf-8") if env["COMMENT_REPORT"] else NOT_RUN
    log = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
    body = {"body": f"{marker}\n\n{report}\n<sub>Driftgate, at {commit}. [Log]({log})</sub>"}
    comments = f"{repository}/issues/{pull['number']}/comments"
    if earlier := next((c for c in own_comments(comments) if c["body"].startswith(marker)), None):
        api("PATCH", f"{repository}/issues/comments/{earlier['id']}", body)
    else:
        api("POST", comments, body)


def main() -> None:
    if pull := json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request"):
        try:
            post(pull)
        except OSError as error:
            advice = "It needs `pull-requests: write`, which a fork's run never has. The job's summary has the report."
            print(f"::warning title=Driftgate::The comment could not be written ({error}). {advice}")


if __name__ == "__main__":
    main()
