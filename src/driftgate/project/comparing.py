"""`compare`: several backends on one contract."""

from collections.abc import Sequence

from driftgate.contracts.contract import ContractSource, load_contract
from driftgate.contracts.datasets import DatasetSource
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError
from driftgate.project.job import Job, load_job
from driftgate.project.options import Options
from driftgate.project.running import run_each
from driftgate.runs.side_by_side import SideBySide, side_by_side


def load_rivals(source: ContractSource, names: Sequence[str], dataset: DatasetSource | None) -> list[Job]:
    """The named backends, or else all of the contract's."""
    if len(chosen := list(dict.fromkeys(names or load_contract(source).backends))) < 2:
        raise DriftgateError("`compare` needs two backends or more; name them under `backends` in the contract")
    return [load_job(source, dataset=dataset, backend=name) for name in chosen]


async def compare(jobs: list[Job], options: Options, watcher: Watcher) -> SideBySide:
    runs, errors = await run_each({job.backend_name: job for job in jobs}, options, watcher)
    return side_by_side(runs, errors, jobs[0].contract.terms.regression)
