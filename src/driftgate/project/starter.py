"""`init`: a small project that runs as it is."""

from pathlib import Path

from driftgate.contracts.backends import read_backend
from driftgate.contracts.settings import Block, Reader
from driftgate.errors import DriftgateError
from driftgate.files.atomic import write_atomically
from driftgate.files.documents import Document
from driftgate.files.json_stream import json_chunks
from driftgate.files.json_text import encode
from driftgate.project.config import PROJECT_FILE, other_project_file
from driftgate.project.schema import contract_schema
from driftgate.project.state import State

CONTRACT = "contracts/support.yaml"
CASES = "contracts/support.csv"

_PROJECT = """\
# `driftgate run` checks every contract listed here.
contracts:
  - contracts/*.yaml
"""
_CONTRACT = """\
# yaml-language-server: $schema=../.driftgate/contract.schema.json
name: support

{backend}
dataset: support.csv

evaluators:
{evaluators}  - not_contains: as an AI

# Every case must pass, unless you allow less:
# requirements:
#   min_pass_rate: 0.95
"""
_MOCK = """\
# A stand-in, so that this runs offline. Put your own app in its place:
#   backend: {provider: python, function: "app:answer"}
backend:
  provider: mock
  rules:
    - {contains: refund, output: You can ask for a refund within 30 days.}
    - {contains: open, output: We are open Monday to Friday.}
    - {contains: ship, output: Yes. We ship to Canada in about a week.}
"""
_MOCK_EVALUATORS = "  - contains  # the answer contains the case's `expected`\n"
_OWN_EVALUATORS = """\
  # Once every case has an `expected`, switch this on:
  # - contains  # the answer contains the case's `expected`
  - length_check: {min: 1}
"""
_HTTP_SHAPE = """\
  # Change these two to what your API takes and gives.
  body: {input: "{{input}}"}
  response: {output: output}
"""
_CASES = [
    ("refund", "How long do I have to get a refund?", "30 days"),
    ("hours", "When are you open?", "Monday to Friday"),
    ("shipping", "Do you ship to Canada?", "We ship to Canada"),
]


def initialise(folder: Path, *, python: str | None, url: str | None, model: str | None, force: bool) -> list[Path]:
    """Write the project, and return its files."""
    backend = _own_backend(python, url, model)
    rows = (f"{name},{question},{'' if backend else expected}\n" for name, question, expected in _CASES)
    files = {
        folder / PROJECT_FILE: _PROJECT,
        folder / CONTRACT: _CONTRACT.format(
            backend=backend or _MOCK, evaluators=_OWN_EVALUATORS if backend else _MOCK_EVALUATORS
        ),
        folder / CASES: "id,input,expected\n" + "".join(rows),
    }
    if not force and (present := [str(path) for path in files if path.exists()]):
        raise DriftgateError(f"refusing to replace {', '.join(present)}; --force does")
    if not force and (other := other_project_file(folder)):
        raise DriftgateError(
            f"`driftgate run` already runs {other}, and a new {PROJECT_FILE} would take its place; "
            "with --force, list what should still run under its `contracts`"
        )
    for path, text in files.items():
        write_atomically(path, [text.encode()])
    if (state := State(folder)).create():
        write_atomically(state.folder / "contract.schema.json", json_chunks(contract_schema()))
    _ignore_dotenv(folder / ".gitignore")
    return list(files)


def _own_backend(python: str | None, url: str | None, model: str | None) -> str | None:
    if python and (url or model):
        raise DriftgateError("give --python, or --url, or --model (with --url for your own model server)")
    given = {key: value for key, value in {"function": python, "model": model, "url": url}.items() if value is not None}
    if not given:
        return None
    provider = "python" if "function" in given else "openai" if "model" in given else "http"
    reader = Reader()
    read_backend(Block({"provider": provider} | given, Document("init", None), ()), None, reader)
    reader.finish()
    settings = "".join(f"  {key}: {encode(value).decode()}\n" for key, value in given.items())
    return f"backend:\n  provider: {provider}\n{settings}" + (_HTTP_SHAPE if provider == "http" else "")


def _ignore_dotenv(path: Path) -> None:
    present = path.read_bytes() if path.is_file() else b""
    if not {b".env", b".env*", b"*.env", b"/.env"}.intersection(present.split()):
        write_atomically(path, [present, b"\n" if present and not present.endswith(b"\n") else b"", b".env\n"])
