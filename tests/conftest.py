import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "benchmarks"))

# A shell starts a background job with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

_OUTSIDE_SETTINGS = (
    "OPENAI_",
    "ANTHROPIC_",
    "GEMINI_",
    "GROQ_",
    "OLLAMA_",
    "GOOGLE_",
    "AWS_",
    "REGTRACE_",
    "DRIFTGATE_",
    "DECIMAL_",
    "GITHUB_",
    "FORCE_COLOR",
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, with no real key, proxy or CI setting in reach."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    environment = dict(os.environ)
    for name in environment:
        if name == "CI" or name.startswith(_OUTSIDE_SETTINGS) or name.lower().endswith("_proxy"):
            del os.environ[name]
    yield tmp_path
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def write(folder):
    """Write text (dedented), bytes, or data as JSON; a list goes into a .jsonl file a line at a time."""

    def write(name, content):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        elif not isinstance(content, bytes):
            rows = content if name.endswith(".jsonl") else [content]
            content = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes(content)
        return path

    return write


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    command = (sys.executable, "-m", "driftgate")

    def __call__(self, *arguments, env=None, cwd=None):
        return self.finish(self.start(*arguments, env=env, cwd=cwd))

    def start(self, *arguments, env=None, cwd=None):
        return subprocess.Popen(
            [*self.command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
            cwd=cwd,
        )

    def finish(self, process):
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        done = Done(process.returncode, out.decode(), err.decode())
        assert "internal error" not in done.err
        assert "Traceback" not in done.err
        return done


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def wait_until():
    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait_until


@dataclass
class Seen:
    path: str
    headers: dict
    body: object
    method: str
    at: float = field(default_factory=time.monotonic)


class Service(ThreadingHTTPServer):
    """On loopback. `respond(seen)` gives a body, `(status, body)`, `(status, body, headers)`, or None to hang up."""

    request_queue_size = 256

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.seen = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        given = {key.lower(): value for key, value in self.headers.items()}
        seen = Seen(self.path, given, json.loads(body or "null"), self.command)
        self.server.seen.append(seen)
        reply = self.server.respond(seen)
        if reply is None:
            self.close_connection = True
            return
        status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
        parts = body if hasattr(body, "__next__") else [body if isinstance(body, bytes) else json.dumps(body).encode()]
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in filter(None, parts):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PATCH = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve():
    servers = []

    def serve(respond):
        servers.append(Service(respond))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return servers[-1]

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
