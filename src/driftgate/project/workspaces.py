"""A project's workspace, and the check of its agents against it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from driftgate.agents.reports import RegressionReport
from driftgate.contracts.judges import read_judge
from driftgate.contracts.settings import Reader
from driftgate.errors import DriftgateError
from driftgate.project.config import Project, load_dotenv
from driftgate.project.state import State
from driftgate.redaction import Redactor
from driftgate.workspace.base import Client, Workspace, connect, open_workspace
from driftgate.workspace.manifest_files import check_agent

if TYPE_CHECKING:
    from driftgate.runs.project_record import ContractError


def workspace_of(project: Project, store: str | os.PathLike[str] | None = None) -> Workspace:
    """On the project's store, with the project's judge."""
    workspace = open_workspace(State(project.root.absolute()), os.fspath(store or "") or project.settings.store)
    if project.settings.judge:
        reader = Reader()
        workspace.judge = read_judge(project.settings.judge, reader)
        reader.finish()
    return workspace


def client_of(project: Project, base_url: str | None = None, api_key: str | None = None) -> Client:
    load_dotenv(Path.cwd(), project.root)
    return connect(lambda: workspace_of(project), base_url, api_key)


def check_agents(project: Project, server: Client | None) -> tuple[list[RegressionReport], list["ContractError"]]:
    from driftgate.runs.project_record import ContractError

    reports, errors = [], []
    for name, path in project.agents.items():
        try:
            reports.append(check_agent(server or client_of(project), name, path))
        except DriftgateError as error:
            errors.append(ContractError(name, Redactor().text(str(error)), is_agent=True))
    return reports, errors
