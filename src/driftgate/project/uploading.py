"""`run --upload`: sending a project's runs to the team's server."""

import msgspec

from driftgate.errors import DriftgateError
from driftgate.files.json_stream import json_chunks
from driftgate.project.baselines import load_record
from driftgate.project.config import Project
from driftgate.project.state import State
from driftgate.project.workspaces import client_of
from driftgate.redaction import Redactor
from driftgate.runs.project_record import ContractError, ProjectRun
from driftgate.workspace.remote import Remote
from driftgate.workspace.runs import UploadRun, upload_run


def upload_target(project: Project, base_url: str | None, api_key: str | None) -> Remote:
    """Call this before the run, so that a missing address or key costs nothing."""
    client = client_of(project, base_url, api_key)
    if not isinstance(client, Remote):
        raise DriftgateError("--upload needs a server; give --base-url, or set DRIFTGATE_BASE_URL")
    return client


def upload(outcome: ProjectRun, server: Remote, project: Project) -> None:
    """The outcome gains a link to each run that arrived, and an error, so exit 2, if one did not."""
    failures: dict[str, list[str]] = {}
    unanswered = [load_record(State(project.root).find(error.run_id)) for error in outcome.errors if error.run_id]
    for record in (*outcome.runs, *unanswered):
        document = msgspec.json.decode(b"".join(json_chunks(record, pretty=False)))
        try:
            done = server.call(upload_run, UploadRun(document))
        except DriftgateError as error:
            failures.setdefault(Redactor().text(str(error)), []).append(record.contract.name)
        else:
            outcome.notices.append(f"{record.contract.name} is at {server.url}/runs/{done.run_id}")
    for cause, names in failures.items():
        outcome.errors.append(ContractError("upload", f"cannot upload {', '.join(names)}: {cause}", is_upload=True))
    outcome.conclude(outcome.verdict())
