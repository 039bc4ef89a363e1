"""`run`: every contract of a project, and one verdict for all of them."""

from pathlib import Path

import msgspec

from driftgate.contracts.contract import read_contract
from driftgate.contracts.settings import Reader
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError, suggest
from driftgate.files.atomic import check_output
from driftgate.project.config import Project, load_project, root_for
from driftgate.project.job import Job, load_job
from driftgate.project.session import Options, Session
from driftgate.project.testing import no_such_tags, run_test
from driftgate.redaction import Redactor
from driftgate.runs.project_record import ContractError, ProjectRun
from driftgate.runs.record import stamp


def select_contracts(reference: str | None, start: Path = Path()) -> Project:
    """The whole project, or the one contract that a path or a name refers to."""
    if reference is None:
        return load_project(start)
    if (path := Path(reference)).is_file():
        return Project(root_for(path.parent), [path])
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        raise DriftgateError(f"{reference}: there is no such file")
    project = load_project(start)
    names = {read_contract(contract, Reader()).name: contract for contract in project.contracts}
    if reference not in names:
        raise DriftgateError(
            f"'{reference}' is neither a file nor a contract of this project; {suggest(reference, names)}"
        )
    return Project(project.root, [names[reference]])


async def run_project(project: Project, options: Options, watcher: Watcher, output: Path | None = None) -> ProjectRun:
    jobs, errors = _load_all(project)
    if output:
        check_output(output, [*project.contracts, *(file for job in jobs for file in job.files)])
    tagged = [job for job in jobs if job.cases_tagged(options.tags)]
    if not tagged and not errors:
        raise no_such_tags(options.tags, {tag for job in jobs for case in job.dataset.cases for tag in case.tags})
    sessions, runs = [Session(_held_strictly(job), options, watcher) for job in tagged], []
    for session in sessions:
        try:
            runs.append(await run_test(session))
        except DriftgateError as error:
            errors.append(ContractError(str(session.job.contract.path), Redactor().text(str(error))))
    # Only now: resuming after a stop in a later contract must not pay for the earlier ones again.
    for session in sessions if not errors else ():
        session.journal.discard()
    outcome = ProjectRun(runs=runs, errors=errors)
    outcome.conclude(outcome.verdict())
    return stamp(outcome)


def _load_all(project: Project) -> tuple[list[Job], list[ContractError]]:
    jobs: dict[str, Job] = {}
    errors = []
    for path in project.contracts:
        try:
            job = load_job(path, root=project.root)
            if (first := jobs.setdefault(job.contract.name, job)) is not job:
                raise DriftgateError(f"{path}: {first.contract.path} is named '{job.contract.name}' too; rename one")
        except DriftgateError as error:
            errors.append(ContractError(str(path), Redactor().text(str(error))))
    return list(jobs.values()), errors


def _held_strictly(job: Job) -> Job:
    """In a project's verdict, a decision with no requirement on its answers must get every case right."""
    terms = job.contract.terms
    if terms.decision and not terms.requirements.looks_at_answers:
        job.requirements = msgspec.structs.replace(terms.requirements, min_accuracy=1.0)
    return job
