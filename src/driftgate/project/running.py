"""`run`: every contract of a project, and one verdict for all of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from driftgate.contracts.contract import read_contract
from driftgate.contracts.regtrace.golden_sets import GENERATOR
from driftgate.contracts.settings import Reader
from driftgate.engine.executor import one_connection
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError, suggest
from driftgate.files.atomic import check_output
from driftgate.project.against import Against
from driftgate.project.baselines import ownerless, pinned_path
from driftgate.project.config import Project, load_project, project_around
from driftgate.project.job import Job, load_job
from driftgate.project.options import Options
from driftgate.project.selection import require_tags
from driftgate.project.session import Session
from driftgate.project.testing import run_test
from driftgate.redaction import Redactor
from driftgate.runs.project_record import ContractError, ProjectRun
from driftgate.runs.record import RunRecord, stamp

if TYPE_CHECKING:
    from driftgate.workspace.base import Client


def select_contracts(reference: str | None, start: Path = Path()) -> Project:
    """The whole project, or the one contract that a path, a name or a golden set's alias refers to."""
    if reference is None:
        return load_project(start)
    if (path := Path(reference)).is_file() and start == Path():
        return _only(path, project_around(path.parent))
    project = load_project(start)
    entries = project.regtrace.config.golden_sets if project.regtrace else []
    known = {entry.alias: project.root / entry.path for entry in entries if entry.alias and entry.enabled}
    if file := next((place for place in (project.root / path, path) if place.is_file()), None):
        known[reference] = file
    if reference not in known:
        known |= {read_contract(contract, Reader(), project.regtrace).name: contract for contract in project.contracts}
    if reference not in known:
        raise DriftgateError(
            f"'{reference}' is neither a file nor a contract of this project; {suggest(reference, known)}"
        )
    return _only(known[reference], project)


def _only(path: Path, project: Project) -> Project:
    """Regtrace's config says nothing of a contract that lies among its sets."""
    is_listed = path.resolve() in {contract.resolve() for contract in project.contracts}
    if project.regtrace and not is_listed and not read_contract(path, Reader()).origin:
        project = Project(project.root)
    return msgspec.structs.replace(project, contracts=[path], agents={}, is_whole=False)


async def run_project(
    project: Project, options: Options, watcher: Watcher, output: Path | None = None, server: "Client | None" = None
) -> ProjectRun:
    """Agents are checked against `server`, if there is one."""
    jobs, errors = load_jobs(project, generate=options.generate)
    if output:
        read = (file for job in jobs for file in (*job.inputs, pinned_path(job.contract)))
        check_output(output, [*project.contracts, *project.agents.values(), *read])
    tagged = {str(job.contract.path): job for job in jobs if job.cases_tagged(options.tags)}
    if not errors:
        require_tags(options.tags, jobs)
    outcome = ProjectRun(runs=[], errors=[])
    unchecked = list[ContractError]()
    # First, as a service that is not told of the test would store its runs as production.
    if project.agents:
        from driftgate.project.workspaces import check_agents

        outcome.agents, unchecked = check_agents(project, server)
    runs, stopped = await run_each({} if errors and options.bail else tagged, options, watcher, with_baselines=True)
    outcome.runs, outcome.errors = runs, errors + stopped + unchecked
    if not_run := len(tagged) - len(runs) - len(stopped):
        outcome.notices.append(f"--bail left {not_run} of the contracts unrun.")
    if project.is_whole and not errors:
        outcome.notices += ownerless(project, [job.contract for job in jobs], options.baseline_ref)
    outcome.conclude(outcome.verdict())
    return stamp(outcome)


async def run_each(
    jobs: Mapping[str, Job], options: Options, watcher: Watcher, *, with_baselines: bool = False
) -> tuple[list[RunRecord], list[ContractError]]:
    """One after another, on one budget. An error in one is kept under its key, and the others still run."""
    if options.shard:
        raise DriftgateError("shards are for `test` and `fuzz`, whose reports `merge` joins")
    runs, errors, sessions, budget = [], [], [], options.budget()
    with one_connection(options):
        for key, job in jobs.items():
            own = options if job.contract.terms.properties.enabled() else msgspec.structs.replace(options, mode="test")
            sessions.append(session := Session(job, own, watcher, budget=budget))
            try:
                runs.append(await run_test(session, against=Against(job, own) if with_baselines else None))
            except DriftgateError as error:
                errors.append(ContractError(key, Redactor().text(str(error)), run_id=session.stored_as))
            if options.bail and (errors or not runs[-1].passed):
                break
    # Only now: resuming after a stop in a later job must not pay for the earlier ones again.
    if not errors:
        for session in sessions:
            session.journal.discard()
    return runs, errors


def load_jobs(project: Project, *, generate: bool) -> tuple[list[Job], list[ContractError]]:
    jobs: dict[str, Job] = {}
    errors = []
    for path in project.contracts:
        try:
            job = load_job(path, project=project, backend=GENERATOR if generate else None)
            if (first := jobs.setdefault(job.contract.name, job)) is not job:
                raise DriftgateError(f"{path}: {first.contract.path} is named '{job.contract.name}' too; rename one")
        except DriftgateError as error:
            errors.append(ContractError(str(path), Redactor().text(str(error))))
    return list(jobs.values()), errors
