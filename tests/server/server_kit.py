"""A server on loopback for a test: in a thread, or as the real command."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import requests

from driftgate.contracts.judges import read_judge
from driftgate.contracts.settings import Block, Reader
from driftgate.files.documents import Document
from driftgate.project.state import State
from driftgate.server.running import Server
from driftgate.workspace.base import open_workspace
from driftgate.workspace.keys import CreateKey, create_key
from driftgate.workspace.remote import Remote

SUPPORT = Path(__file__).parent.parent / "fixtures" / "agents" / "support-agent"


class Served:
    """`keys` has one of each role. `http` carries the admin's, and `client` calls operations with it."""

    def __init__(self, url, workspace):
        self.url, self.workspace = url, workspace
        self.keys = {role: self.new_key(role).key for role in ("admin", "member", "ingest")}
        self.client = Remote(url, self.keys["admin"])
        self.env = {"DRIFTGATE_BASE_URL": url, "DRIFTGATE_API_KEY": self.keys["admin"]}
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.headers["Authorization"] = f"Bearer {self.keys['admin']}"

    def new_key(self, role):
        return self.workspace.call(create_key, CreateKey(role, role))

    def api(self, method, path, body=None, status=200, **query):
        reply = self.http.request(method, f"{self.url}/api/v1{path}", json=body, params=query, timeout=60)
        assert reply.status_code == status, reply.text
        return reply.json()

    def load_support(self):
        """The support agent's first manifest, its traces, and then its second. Returns the two ids."""
        old = self.api("POST", "/manifests", json.loads((SUPPORT / "v1.json").read_text("utf-8")))
        rows = (SUPPORT / "traces.jsonl").read_text("utf-8").splitlines()
        self.api("POST", "/traces/ingest", {"traces": [json.loads(row) for row in rows]})
        new = self.api("POST", "/manifests", json.loads((SUPPORT / "v2.json").read_text("utf-8")))
        return old["manifest_id"], new["manifest_id"]


def judge_settings(service, **settings):
    return {"provider": "openai", "url": service.url, "model": "m", "max_retries": 0} | settings


def judge_at(service, **settings):
    document = Document("judge", judge_settings(service, **settings))
    return read_judge(Block(document.value, document, ()), Reader())


def ruling(score):
    content = json.dumps({"reason": "So it is.", "pass": score >= 0.7, "score": score, "confidence": 1})
    choice = {"message": {"content": content}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 1000}}


def workspace_in(folder, store=None):
    """On the store that commands run in `folder` use, or on a database URL."""
    return open_workspace(State(Path(folder).absolute()), store)


@contextmanager
def serving(folder, store=None, judge=None, **settings):
    """In a thread of this process, for the project in `folder`."""
    workspace = workspace_in(folder, store)
    workspace.judge = judge
    server = Server(workspace, Path(folder).absolute(), **settings)
    # The keys come first, so that they wait for no writer of the server's.
    served = Served(server.url, workspace)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        with served.http:
            yield served
    finally:
        server.stop()
        thread.join(60)


def run_server(folder, pipe):
    """For a child process, which sends its URL down the pipe."""
    server = Server(workspace_in(folder), folder)
    pipe.send(server.url)
    server.run()


@contextmanager
def serve_command(folder, *arguments, env=None):
    """The process of `driftgate serve`, with its `url` and what it `printed`. Its log is `server.log`."""
    command = [sys.executable, "-m", "driftgate", "serve", "--port", "0", *map(str, arguments)]
    with (
        Path(folder, "server.log").open("ab") as log,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | (env or {}), stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            process.printed = ""
            while not (found := re.search(r"^Serving .* at (\S+)\n", process.printed, re.MULTILINE)):
                line = process.stdout.readline()
                assert line, Path(folder, "server.log").read_text("utf-8")
                process.printed += line
            process.url = found[1]
            yield process
        finally:
            process.kill()
