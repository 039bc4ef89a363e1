"""Commands on one contract, and on its reports."""

from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options, scaling
from driftgate.cli.groups import evaluators

_one_contract = options.together(
    click.argument("contract", type=options.FILE),
    options.dataset,
    options.backend,
    options.asking,
    scaling.ray,
    scaling.shard,
    options.reporting,
    click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="Seed of the changes; default: fuzz.seed."),
    click.option("--property", "-p", "properties", multiple=True, help="Only this property; repeatable."),
    click.option("--minimize/--no-minimize", default=None, help="Shrink what fails; default: fuzz.minimize."),
)


@click.command()
@click.option("--all", "with_properties", is_flag=True, help="Check the contract's properties too, as `fuzz` does.")
@_one_contract
def test(with_properties: bool, **arguments: Any) -> int:
    """Run one CONTRACT's cases and apply its gates."""
    return _test(mode="all" if with_properties else "test", **arguments)


@click.command()
@_one_contract
def fuzz(**arguments: Any) -> int:
    """Check that a CONTRACT's answers hold when inputs change harmlessly."""
    return _test(mode="fuzz", **arguments)


def _test(contract: Path, dataset: Path | None, backend: str | None, **arguments: Any) -> int:
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.job import load_job
    from driftgate.project.options import Options
    from driftgate.project.session import Session
    from driftgate.project.testing import run_test

    reporting = options.Reporting(arguments)
    chosen = Options(**arguments)
    job = load_job(contract, dataset=dataset, backend=backend)
    reporting.check_output(job.inputs)
    console.reserve_stdout()
    session = Session(job, chosen, watcher())
    record = asyncio.run(run_test(session))
    session.journal.discard()
    return reporting.deliver(record)


@click.command()
@click.argument("report")
@click.option("--contract", "-c", type=options.FILE, help="Apply this contract's gates to the stored answers.")
@options.reporting
def report(report: str, contract: Path | None, **arguments: Any) -> int:
    """Verify and show a stored REPORT, and exit with its status.

    REPORT is a file that any command wrote, or the start of a run's id.
    """
    from driftgate.project.reports import find_report, load_report

    reporting = options.Reporting(arguments)
    reporting.check_output([contract])
    return reporting.deliver(load_report(find_report(report), contract))


@click.command()
@click.argument("contract", type=options.FILE)
@click.option("--backend", "-b", "backends", multiple=True, help="A backend to compare; repeatable. Default: all.")
@options.dataset
@options.asking
@options.reporting
def compare(contract: Path, backends: tuple[str, ...], dataset: Path | None, **arguments: Any) -> int:
    """Run several backends on one CONTRACT, side by side.

    Exits 1 if any of them fails the contract's gates.
    """
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project import comparing
    from driftgate.project.options import Options

    reporting = options.Reporting(arguments)
    jobs = comparing.load_rivals(contract, backends, dataset)
    reporting.check_output(jobs[0].inputs)
    console.reserve_stdout()
    return reporting.deliver(asyncio.run(comparing.compare(jobs, Options(**arguments), watcher())))


@evaluators.command()
@click.argument("contract", type=options.FILE)
@options.dataset
@click.option("--label", default="label", help="The field of a case that holds your pass or fail. Default: label.")
@click.option("--evaluator", help="Measure only this evaluator. Default: the verdict of all together.")
@click.option("--min-kappa", type=click.FloatRange(-1, 1), help="Exit 1 below this.")
@click.option("--min-true-positive-rate", type=click.FloatRange(0, 1), help="The share of good answers it must pass.")
@click.option("--min-true-negative-rate", type=click.FloatRange(0, 1), help="The share of bad answers it must fail.")
@options.max_cost
@options.reporting
def agreement(
    contract: Path, dataset: Path | None, label: str, evaluator: str | None, max_cost: float | None, **arguments: Any
) -> int:
    """Measure a CONTRACT's evaluators against your own labels on recorded outputs."""
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.agreeing import measure_agreement
    from driftgate.project.job import RECORDED, load_job
    from driftgate.project.options import Options
    from driftgate.project.session import Session

    reporting = options.Reporting(arguments)
    job = load_job(contract, dataset=dataset, backend=RECORDED)
    reporting.check_output(job.inputs)
    console.reserve_stdout()
    session = Session(job, Options(max_cost=max_cost, repeats=1), watcher())
    limits = {gate: limit for gate, limit in arguments.items() if limit is not None}
    found = asyncio.run(measure_agreement(session, label, evaluator, limits))
    session.journal.discard()
    return reporting.deliver(found)
