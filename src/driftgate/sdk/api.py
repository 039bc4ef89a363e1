"""The commands as functions. A gate that fails is in the result; only "could not evaluate" raises."""

import asyncio
import logging
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import msgspec

from driftgate.contracts.contract import ContractSource
from driftgate.contracts.datasets import DatasetSource
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError
from driftgate.files.atomic import write_atomically
from driftgate.files.json_stream import json_chunks
from driftgate.project import reports
from driftgate.project.job import BackendChoice, load_job
from driftgate.project.running import ProjectRun, run_project, select_contracts
from driftgate.project.session import Options, Session
from driftgate.project.testing import run_test
from driftgate.redaction import Redactor
from driftgate.render.ansi import unpainted
from driftgate.render.run import project_lines, run_lines
from driftgate.runs.record import RunRecord

T = TypeVar("T")


class RunOptions(TypedDict, total=False):
    """The command-line options of the same names."""

    max_concurrency: int
    repeats: int
    tags: Sequence[str]
    resume: bool
    cache: bool
    healthcheck: bool


class _Logged(Watcher):
    def say(self, message: str) -> None:
        logging.getLogger("driftgate").warning(Redactor().text(message))


def _options(given: RunOptions) -> Options:
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise DriftgateError(f"invalid option: {error}") from error


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook already runs a loop in this thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


async def test_async(
    contract: ContractSource,
    *,
    backend: BackendChoice = None,
    dataset: DatasetSource | None = None,
    **options: Unpack[RunOptions],
) -> RunRecord:
    """As `test`, on the running event loop: for a backend whose clients belong to that loop."""
    session = Session(load_job(contract, dataset=dataset, backend=backend), _options(options), _Logged())
    record = await run_test(session)
    session.journal.discard()
    return record


def test(
    contract: ContractSource,
    *,
    backend: BackendChoice = None,
    dataset: DatasetSource | None = None,
    **options: Unpack[RunOptions],
) -> RunRecord:
    """Run one contract against its gates.

    `contract` is a path or a dict. `backend` is the name of one of its backends, or any function of the input.
    `dataset` is a path or a list of cases.

        record = driftgate.test("contracts/support.yaml", backend=my_app.answer)
        assert record.passed, driftgate.summary(record)
    """
    return _wait_for(test_async(contract, backend=backend, dataset=dataset, **options))


# pytest would otherwise collect these two from any module that imports them by name.
for _function in (test, test_async):
    vars(_function)["__test__"] = False


def run(
    project: str | os.PathLike[str] = ".", *, contract: str | None = None, **options: Unpack[RunOptions]
) -> ProjectRun:
    """Run the project that lies in or above a folder, or one contract of it."""
    return _wait_for(run_project(select_contracts(contract, Path(project)), _options(options), _Logged()))


def load_report(report: str | os.PathLike[str], *, contract: ContractSource | None = None) -> RunRecord:
    """A stored run, by file or id, verified. With `contract`, its gates are applied to the stored answers."""
    return reports.load_report(reports.find_report(os.fspath(report)), contract)


def save_report(report: RunRecord | ProjectRun, path: str | os.PathLike[str]) -> None:
    """Write a report as JSON, as `--output` does."""
    write_atomically(Path(path), json_chunks(report))


def summary(report: RunRecord | ProjectRun, *, verbose: bool = False) -> str:
    """The text that the command line shows for a report."""
    lines = run_lines(report, verbose) if isinstance(report, RunRecord) else project_lines(report, verbose)
    return unpainted("\n".join(lines))
