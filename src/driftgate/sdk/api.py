"""The commands as functions. A gate that fails is in the result; only "could not evaluate" raises."""

import asyncio
import logging
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

import msgspec

from driftgate.contracts.contract import ContractSource
from driftgate.contracts.datasets import DatasetSource
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError
from driftgate.files.atomic import write_atomically
from driftgate.files.json_stream import json_chunks
from driftgate.production.report import CheckReport
from driftgate.project import comparing, merging, replaying, reports
from driftgate.project.checking import check_records
from driftgate.project.job import BackendChoice, load_job
from driftgate.project.options import Options
from driftgate.project.provenance import in_ci
from driftgate.project.running import run_project, select_contracts
from driftgate.project.session import Session
from driftgate.project.testing import run_test
from driftgate.redaction import Redactor
from driftgate.render.ansi import unpainted
from driftgate.render.documents import terminal_lines
from driftgate.runs.diff_record import Diff
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord, Verdicted
from driftgate.runs.replay_record import Replay
from driftgate.runs.side_by_side import SideBySide

T = TypeVar("T")
Location = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    """The command-line options of the same names."""

    max_concurrency: int
    repeats: int
    tags: Sequence[str]
    resume: bool
    cache: bool
    healthcheck: bool
    max_cost: float
    ray: str
    workers: int
    num_cpus: float
    num_gpus: float
    worker_env: Sequence[str]


class ProjectOptions(RunOptions, total=False):
    baseline: bool
    baseline_ref: str
    ci: bool


class FuzzOptions(RunOptions, total=False):
    mode: Literal["test", "fuzz", "all"]
    seed: int
    properties: Sequence[str]
    minimize: bool
    shard: str


class Logged(Watcher):
    def say(self, message: str) -> None:
        logging.getLogger("driftgate").warning(Redactor().text(message))


def _options(given: RunOptions) -> Options:
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise DriftgateError(f"invalid option: {error}") from error


def wait_for(work: Coroutine[Any, Any, T]) -> T:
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
    **options: Unpack[FuzzOptions],
) -> RunRecord:
    """As `test`, on the running event loop: for a backend whose clients belong to that loop."""
    session = Session(load_job(contract, dataset=dataset, backend=backend), _options(options), Logged())
    record = await run_test(session)
    session.journal.discard()
    return record


def test(
    contract: ContractSource,
    *,
    backend: BackendChoice = None,
    dataset: DatasetSource | None = None,
    **options: Unpack[FuzzOptions],
) -> RunRecord:
    """Run one contract against its gates.

    `contract` is a path or a dict. `backend` is the name of one of its backends, or any function of the input.
    `dataset` is a path or a list of cases. `mode="fuzz"` checks its properties instead, and `mode="all"` both.

        record = driftgate.test("contracts/support.yaml", backend=my_app.answer)
        assert record.passed, driftgate.summary(record)
    """
    return wait_for(test_async(contract, backend=backend, dataset=dataset, **options))


# pytest would otherwise collect these two from any module that imports them by name.
for _function in (test, test_async):
    vars(_function)["__test__"] = False


def run(project: Location = ".", *, contract: str | None = None, **options: Unpack[ProjectOptions]) -> ProjectRun:
    """Run the project that lies in or above a folder, or one contract of it."""
    selected = select_contracts(contract, Path(project))
    options.setdefault("ci", in_ci(selected))
    return wait_for(run_project(selected, _options(options), Logged()))


def merge(shards: Sequence[RunRecord | Location]) -> RunRecord:
    """Join the shards of one run, given as records, files or run ids, and apply the gates to all cases."""
    return merging.merge([_record_or_file(shard) for shard in shards])


def _record_or_file(run: RunRecord | Location) -> RunRecord | Path:
    return run if isinstance(run, RunRecord) else reports.find_report(os.fspath(run))


def load_report(report: Location, *, contract: ContractSource | None = None) -> Any:
    """A stored document of any kind, by file or run id, verified. With `contract`, its gates are applied again."""
    return reports.load_report(reports.find_report(os.fspath(report)), contract)


def save_report(report: Verdicted, path: Location) -> None:
    """Write a report as JSON, as `--output` does."""
    write_atomically(Path(path), json_chunks(report))


def summary(report: Verdicted, *, verbose: bool = False) -> str:
    """The text that the command line shows for a report."""
    return unpainted("\n".join(terminal_lines(report, verbose)))


def diff(
    baseline: RunRecord | Location,
    candidate: RunRecord | Location,
    *,
    contract: ContractSource | None = None,
    segment_by: Sequence[str] = (),
) -> Diff:
    """Compare two runs, given as records, files or run ids, under the contract's `regression` gates."""
    return reports.prepared_diff(_record_or_file(baseline), _record_or_file(candidate), contract, segment_by)()


def compare(
    contract: ContractSource,
    backends: Sequence[str] = (),
    *,
    dataset: DatasetSource | None = None,
    **options: Unpack[RunOptions],
) -> SideBySide:
    """Run several of a contract's backends, by default all, side by side."""
    return wait_for(comparing.compare(comparing.load_rivals(contract, backends, dataset), _options(options), Logged()))


def check(contract: ContractSource, dataset: Location, *, baseline: Location | None = None) -> CheckReport:
    """Hold a file of production records to the contract's `production` gates."""
    return check_records(contract, Path(dataset), None if baseline is None else Path(baseline), keep_records=True)


def replay(
    report: Location, *, ids: Sequence[str] = (), contract: ContractSource | None = None, backend: BackendChoice = None
) -> Replay:
    """Send the property failures of a stored run again."""
    return wait_for(replaying.replay(reports.find_report(os.fspath(report)), list(ids), contract, backend, Logged()))
