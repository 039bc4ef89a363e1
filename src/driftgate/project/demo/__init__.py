"""`demo`: one change to a small support agent, weighed against each kind of evidence."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftgate.agents.reports import RegressionReport
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError, cannot_write
from driftgate.project import pinning
from driftgate.project.config import Project, load_project
from driftgate.project.job import load_job
from driftgate.project.options import Options
from driftgate.project.running import run_project
from driftgate.project.session import Session
from driftgate.project.testing import run_test
from driftgate.project.workspaces import workspace_of
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord
from driftgate.workspace.manifest_files import read_manifest_file
from driftgate.workspace.regression import RegressionCheck, regression_check

AGENT, MANIFEST, FUZZED = "support", "agent.yaml", "contracts/routing.yaml"
_MODULE = "shop_agent"
# These would send the made-up traces to the user's own store, server or collector.
_OUTSIDE_SETTINGS = ("DRIFTGATE_STORE", "DRIFTGATE_BASE_URL", "DRIFTGATE_API_KEY", "DECIMAL_", "OTEL_")


class Edit(NamedTuple):
    file: str
    old: str
    new: str


CHANGE = (
    Edit(MANIFEST, "amount: {type: integer, maximum: 500}", "amount: {type: integer, maximum: 200}"),
    Edit(f"{_MODULE}.py", "REFUND_LIMIT = 500", "REFUND_LIMIT = 200"),
    Edit(f"{_MODULE}.py", r'words = re.findall(r"\w+", message.lower())', r'words = re.findall(r"\w+", message)'),
)


class Demo(NamedTuple):
    folder: Path
    before: ProjectRun
    cases: ProjectRun
    variants: RunRecord
    traces: RegressionReport


def run_demo(folder: Path | None) -> Demo:
    """The folder is left with the change made. This process forgets the settings of any other store."""
    folder = _make(folder)
    for name in [name for name in os.environ if name.startswith(_OUTSIDE_SETTINGS)]:
        del os.environ[name]
    with contextlib.chdir(folder):
        project = msgspec.structs.replace(load_project(), agents={})
        with subprocess.Popen([sys.executable, "-B", "traffic.py"], stderr=subprocess.PIPE, text=True) as traffic:
            before = _run(project, Options(mode="all"))
            pinning.pin(project, None)
            complaint = traffic.communicate()[1]
        if traffic.returncode:
            raise DriftgateError(f"the demo's traffic failed: {complaint.strip()}")
        for file, old, new in CHANGE:
            Path(file).write_text(Path(file).read_text("utf-8").replace(old, new), "utf-8")
        del sys.modules[_MODULE]
        cases = _run(project, Options())
        session = Session(load_job(Path(FUZZED)), Options(mode="fuzz"), Watcher())
        variants = asyncio.run(run_test(session))
        session.journal.discard()
        check = RegressionCheck(agent_name=AGENT, candidate=read_manifest_file(Path(MANIFEST), AGENT))
        return Demo(folder, before, cases, variants, workspace_of(project).call(regression_check, check))


def _make(folder: Path | None) -> Path:
    try:
        folder = folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="driftgate-demo-"))
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise DriftgateError(f"{folder} is in use; name a new or empty folder, or leave --dir out")
        files = Path(__file__).with_name("files")
        for source in (*files.glob("*.py"), *files.rglob("*.yaml")):
            (target := folder / source.relative_to(files)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    except OSError as error:
        raise cannot_write(error.filename, error) from error
    return folder


def _run(project: Project, options: Options) -> ProjectRun:
    found = asyncio.run(run_project(project, options, Watcher()))
    if found.errors:
        raise DriftgateError(f"the demo could not run: {found.errors[0].error}")
    return found
